"""A conformance test for new kernels, built on the public API alone."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import cho_solve, cholesky

from covary.api import GP, Fixed, Grid, InputError, Kernel, KernelError, Likelihood, MethodError

__all__ = ["check_kernel"]

Array = NDArray[np.floating[Any]]

_METHODS = ("dense", "diagonal", "low_rank", "markov", "kronecker", "toeplitz")
_POINTS, _NEW_POINTS, _GRID_SHAPE = 24, 7, (5, 4, 2)
_MOST_COLUMNS = 8
_SPAN = 4.0
_NOISE_RATIO = 0.1  # of the mean variance: it bounds the condition number, and so the rounding
_FINE_STEP, _COARSE_STEP = 1e-5, 2e-4


def check_kernel(
    kernel: Kernel, x: ArrayLike | None = None, *, rtol: float = 1e-6, seed: int = 0
) -> list[str]:
    """Assert that a kernel's fast methods and gradients agree with its formula.

    The reference is the dense matrix ``kernel(x)``, factored by SciPy. Noisy data are drawn at
    unevenly spaced points, and at evenly spaced ones, which form a grid on several columns. Every
    exact method that applies must give the reference's log density, posterior mean and posterior
    variance. Its `Likelihood` must give that density too, with a gradient that matches central
    differences, both at its start and at a second set of parameters.

    Gradients are in `Likelihood`'s coordinates, such as the logarithm of a positive parameter.
    Only the parameters that `fit` would learn are varied, so give an optional one as a `Param`.
    Draws, derivative observations and kernels with several outputs are not covered.

    Parameters
    ----------
    kernel
        The kernel to check.
    x
        The unevenly spaced points: a few dozen numbers, of shape (n,) or (n, d). The other points
        lie within their range. By default they span up to 4 units of the kernel's domain, on each
        of the two smallest numbers of columns that it accepts. Give `x` if the kernel varies on a
        much longer or shorter scale.
    rtol
        The error allowed, relative to the reference value or to its natural scale, whichever is
        larger. That scale is n for the log density and its gradient, and the prior's standard
        deviation or variance for the posterior.
    seed
        Seeds the points, the data and the second set of parameters.

    Returns
    -------
    list of str
        The methods that applied and were checked.

    Raises
    ------
    AssertionError
        At the first disagreement, with the method, the quantity or parameter, and the size of the
        error. Also if the formula's matrix is not a covariance matrix.
    InputError
        If `x` is unsuitable, or is left out and no points are found in the kernel's domain, or if
        the kernel has several outputs.

    Examples
    --------
    >>> import covary as cv
    >>> from covary.testing import check_kernel
    >>> check_kernel(cv.Matern(nu=1.5, lengthscale=0.7))
    ['dense', 'markov', 'toeplitz']
    """
    if GP(kernel).outputs:
        raise InputError("check_kernel takes one output. Check the kernel without its Coregional.")
    if not 0 < rtol < 1:
        raise InputError(f"rtol must lie strictly between 0 and 1; got {rtol}.")
    rng = np.random.default_rng(seed)
    checked = set()
    for points in _default_points(kernel, rng) if x is None else [_as_rows(x)]:
        for case in _cases(kernel, points, rng, rtol):
            for method in _METHODS:
                # MethodError says that it does not apply. A NaN shows up as a disagreement.
                with suppress(MethodError), np.errstate(all="ignore"):
                    case.check_posterior(method)
                    checked.add(method)
                    case.check_likelihood(method)
    return [method for method in _METHODS if method in checked]


@dataclass(frozen=True)
class _Case:
    """Data `y` at the points `x`, which `rows` lists, and `new` points to predict at."""

    kernel: Kernel
    label: str
    x: Array | Grid
    rows: Array
    new: Array
    y: Array
    noise: float
    rtol: float
    seed: int

    def check_posterior(self, method: str) -> None:
        """Compare the log density and the posterior, at the kernel's own parameters."""
        marginal = GP(self.kernel)(self.x, noise=self.noise, method=method)
        logpdf = marginal.logpdf(self.y)
        self._compare(method, "the log density", logpdf, self._logpdf(self.kernel), len(self.y))

        cross, prior = self.kernel(self.rows, self.new), self.kernel(self.new).diagonal()
        weights = cho_solve(self._factor(self.kernel), cross)
        mean, variance = self.y @ weights, prior - (cross * weights).sum(axis=0)
        posterior, scale = marginal.condition(self.y)(self.new), self.noise / _NOISE_RATIO
        self._compare(method, "the posterior mean", posterior.mean, mean, math.sqrt(scale))
        self._compare(method, "the posterior variance", posterior.var, variance, scale)

    def check_likelihood(self, method: str) -> None:
        """Compare the value and gradient at two points, since a value such as 1 can hide errors."""
        gp, count = GP(self.kernel, mean=0), len(self.y)
        likelihood = Likelihood(gp, self.x, self.y, noise=Fixed(self.noise), method=method)
        # Under overwhelming noise the data's term is a known constant, which isolates any priors.
        huge = 1e30 * self.noise
        priors = Likelihood(gp, self.x, self.y, noise=Fixed(huge), method="dense")
        constant = -0.5 * count * math.log(math.tau * huge)

        def reference(theta: Array) -> float:
            return self._logpdf(likelihood.gp(theta).kernel)

        shift = np.random.default_rng(self.seed).uniform(0.2, 0.5, len(likelihood.names))
        axes = np.eye(len(shift))
        for theta in likelihood.start + shift, likelihood.start:
            at = f"at {likelihood.params(theta)}"
            expected = reference(theta) + priors(theta) - constant
            self._compare(method, f"Likelihood's value {at}", likelihood(theta), expected, count)
            value, gradient = likelihood.value_and_grad(theta)
            if not math.isfinite(value):  # which is how Likelihood reports a NaN in the gradient
                raise AssertionError(
                    f"With method={method!r} on {self.label}, the gradient {at} is not finite."
                )
            self._compare(method, f"value_and_grad's value {at}", value, expected, count)
            gradient = gradient - priors.value_and_grad(theta)[1]
            for name, slope, axis in zip(likelihood.names, gradient, axes, strict=True):
                fine, coarse = (
                    (reference(theta + step * axis) - reference(theta - step * axis)) / (2 * step)
                    for step in (_FINE_STEP, _COARSE_STEP)
                )
                # Near a kink in the formula, the differences are only as good as their agreement.
                what = f"the gradient in {name} {at}"
                self._compare(method, what, slope, fine, count, slack=abs(fine - coarse))

    def _factor(self, kernel: Kernel) -> tuple[Array, bool]:
        return cholesky(kernel(self.rows) + self.noise * np.eye(len(self.y)), lower=True), True

    def _logpdf(self, kernel: Kernel) -> float:
        factor = self._factor(kernel)
        squares = self.y @ cho_solve(factor, self.y)
        log_determinant = 2 * np.log(factor[0].diagonal()).sum()
        return -0.5 * float(squares + log_determinant + len(self.y) * math.log(math.tau))

    def _compare(
        self,
        method: str,
        what: str,
        actual: Array | float,
        expected: Array | float,
        scale: float,
        slack: float = 0.0,
    ) -> None:
        actual, expected = np.broadcast_arrays(np.ravel(actual), expected)
        errors = abs(actual - expected)
        allowed = self.rtol * np.maximum(abs(expected), scale) + slack
        worst = np.argmax(errors / allowed)  # a NaN comes first
        if not errors[worst] <= allowed[worst]:
            raise AssertionError(
                f"With method={method!r} on {self.label}, {what} is {actual[worst]:.8g}, but the "
                f"formula of {self.kernel!r} gives {expected[worst]:.8g}. They differ by "
                f"{errors[worst]:.2g}, where {allowed[worst]:.2g} is allowed."
            )


def _cases(kernel: Kernel, points: Array, rng: np.random.Generator, rtol: float) -> Iterator[_Case]:
    """Data at these points, and at evenly spaced ones over their range."""
    low, high, columns = points.min(axis=0), points.max(axis=0), points.shape[1]
    shape = (_POINTS,) if columns == 1 else (*_GRID_SHAPE, *[1] * columns)[:columns]
    axes = [np.unique(np.linspace(*axis)) for axis in zip(low, high, shape, strict=True)]
    mesh = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, columns)
    layouts: list[tuple[str, Array | Grid, Array]] = [
        (f"uneven points of shape {points.shape}", points, points),
        (f"even points of shape {mesh.shape}", mesh if columns == 1 else Grid(*axes), mesh),
    ]
    for label, x, rows in layouts:
        matrix = kernel(rows, rows)
        _require_covariance(matrix, f"The matrix of {kernel!r} on {label}", rtol)
        noise = _NOISE_RATIO * float(matrix.diagonal().mean() or 1)
        y = np.linalg.cholesky(matrix + noise * np.eye(len(rows))) @ rng.normal(size=len(rows))
        # One new point is among the data, so that a white term shows in the posterior.
        new = np.vstack([rng.uniform(low, high, (_NEW_POINTS, columns)), rows[-1]])
        yield _Case(kernel, label, x, rows, new, y, noise, rtol, int(rng.integers(2**32)))


def _require_covariance(matrix: Array, subject: str, rtol: float) -> None:
    if not np.isfinite(matrix).all():
        raise AssertionError(f"{subject} is not finite.")
    allowed = rtol * abs(matrix).max()
    if (asymmetry := abs(matrix - matrix.T).max()) > allowed:
        raise AssertionError(f"{subject} differs from its transpose by {asymmetry:.2g}.")
    if (lowest := np.linalg.eigvalsh(matrix)[0]) < -allowed:
        raise AssertionError(f"{subject} has the negative eigenvalue {lowest:.2g}.")


def _as_rows(x: ArrayLike) -> Array:
    points = np.asarray(x)
    if points.dtype.kind not in "iuf" or points.ndim not in (1, 2):
        raise InputError("x must be an array of numbers, of shape (n,) or (n, d).")
    if len(np.unique(points, axis=0)) < 3 or not np.isfinite(points).all():
        raise InputError("x must be finite, with at least 3 different points.")
    return points.astype(np.float64).reshape(len(points), -1)


def _default_points(kernel: Kernel, rng: np.random.Generator) -> list[Array]:
    """Random points near 0 in the domain, for the first two numbers of columns that have any."""
    ladder = np.geomspace(1e-3, 1e6, 91)
    candidates = np.unique([*-ladder, *np.linspace(-10, 10, 81), *ladder])
    found: list[Array] = []
    for columns in range(1, _MOST_COLUMNS + 1):
        inside = [value for value in candidates if _accepts(kernel, np.full((1, columns), value))]
        if len(inside) > 1:
            low = max(inside[0], min(0.0, inside[-1] - _SPAN))
            found.append(rng.uniform(low, min(low + _SPAN, inside[-1]), (_POINTS, columns)))
        if len(found) == 2:
            break
    if not found:
        raise InputError(f"No points were found in the domain of {kernel!r}. Give some as x.")
    return found


def _accepts(kernel: Kernel, points: Array) -> bool:
    try:
        with np.errstate(all="ignore"):
            kernel(points)
    except KernelError:
        return False
    return True
