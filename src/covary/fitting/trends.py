"""What a fit reports of its trend, in forms that depend on no origin and no covariate's units."""

import math
from collections.abc import Sequence

import numpy as np

from covary.inputs.arrays import ignore_underflow
from covary.inputs.points import Points
from covary.kernels import Constant, Coregional, Kernel, Wiener
from covary.kernels.base import leaf_names
from covary.kernels.terms import leaves_of, terms_of
from covary.parameters import is_left_out
from covary.process import GP, Posterior


def coefficients(
    posterior: Posterior, given: Kernel, points: Points, names: Sequence[str]
) -> dict[str, tuple[float, float]]:
    """Each term's estimate and standard error, for a fit of the `given` kernel at `points`.

    A Wiener term whose start was left out could start anywhere before the data. Its way from there
    to the first time cannot be told from the constant, so it counts as part of that.
    """
    found = posterior.coefficients(names)
    if not found:
        return found
    kernel, outputs = posterior.prior.kernel, max(1, len(posterior.outputs))
    spare = np.zeros(outputs)
    for name, column in _wiener_terms(given, len(names)):
        lower = points.corners[0]
        first = lower.take(np.array([lower.from_origin[:, column].argmin()]))
        spare += GP(kernel).component(name)(first).var.ravel()
    for term, variance in zip(list(found)[:: len(found) // outputs], spare.tolist(), strict=True):
        estimate, error = found[term]
        found[term] = estimate, math.sqrt(max(0.0, error**2 - variance))
    return found


def _wiener_terms(kernel: Kernel, columns: int) -> list[tuple[str, int]]:
    """The name and the column of each that has no start, and no factor that varies."""
    leaves = list(kernel.leaves(range(columns)))
    varies = [not isinstance(leaf, Constant | Coregional) for leaf, _ in leaves]
    multiplied = {n for term in terms_of(kernel) if sum(varies[n] for n in term) > 1 for n in term}
    return [
        (name, seen[0])
        for number, (name, (leaf, seen)) in enumerate(
            zip(leaf_names(leaves_of(kernel)), leaves, strict=True)
        )
        if isinstance(leaf, Wiener) and is_left_out(leaf.start) and number not in multiplied
    ]


@ignore_underflow
def profiled(log_likelihood: float, posterior: Posterior) -> float:
    """From the restricted likelihood, to one that integrates out only the constant.

    The other coefficients are at their estimates. So it is a density of the same contrasts of y
    under every trend, which information criteria can compare.
    """
    prior, outputs = posterior.data.prior, max(1, len(posterior.outputs))
    if not (basis := prior.binding.basis) or len(basis.values) == outputs:
        return log_likelihood
    _, spread, proper = prior.factor.feature_weights(posterior.data.residuals)
    root = spread[:, proper:]
    is_constant = np.arange(root.shape[1]) % (root.shape[1] // outputs) == 0
    deviations = np.linalg.svd(root[:, ~is_constant], compute_uv=False)
    volume = np.log(math.sqrt(math.tau) * deviations[deviations > 0]).sum() - basis.log_scale
    return log_likelihood - float(volume)
