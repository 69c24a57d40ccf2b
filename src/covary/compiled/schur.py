"""Schur's recursion, which factors a Toeplitz matrix and whitens paths as it goes."""

from covary.compiled.jit import Out1, Out2, compiled, fma, inlined


@inlined
def _reflect(ahead: Out1, behind: Out1, reflection: float) -> None:
    for k in range(len(ahead)):
        forward, backward = ahead[k], behind[k]
        ahead[k] = fma(-reflection, backward, forward)
        behind[k] = fma(-reflection, forward, backward)


@compiled
def schur_steps(forward: Out2, backward: Out2, upper: Out2, lower: Out2, variances: Out1) -> None:
    """Each row holds a sequence's forward and backward prediction errors. Row 0 is the covariance.

    `forward` ends up with the innovations, whose `variances` are written too. `upper` and `lower`
    get the rows of the matrix of polynomials that does all the steps at once. They come as zeros.
    """
    count = len(variances)
    upper[0, 0] = lower[1, count] = 1.0
    for step in range(count):
        reflection = forward[0, step] / backward[0, 0]
        for row in range(len(forward)):
            _reflect(forward[row, step:], backward[row], reflection)
        for row in range(2):
            _reflect(upper[row, : step + 1], lower[row, count - step :], reflection)
        variances[step] = backward[0, 0]
