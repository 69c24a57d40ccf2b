"""What every solver does.

A solver holds a zero-mean Gaussian vector at distinct, sorted points: a correlated part, plus
independent values whose variances are `diagonal`, of shape (n,) or (1,). Paths are rows.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from covary.inputs.arrays import Array, Index
from covary.parameters import Gradient


class Whitened(NamedTuple):
    """Paths with their covariance divided out.

    Attributes
    ----------
    residuals
        Each row's squared length is that path's Mahalanobis distance.
    log_det
        Of the covariance of the points that are not determined.
    determined
        The points whose values follow from the others'.
    misfit
        How far each path is from those values: shape (paths, determined).
    slack
        At each determined point, the largest standard deviation that would have counted as zero.
    """

    residuals: Array
    log_det: float
    determined: Index
    misfit: Array
    slack: Array


class Sensitivity(NamedTuple):
    """With P the inverse of the covariance: P times each path, and the diagonal of P.

    Both are 0 at determined points. The derivative of the log density in the covariance is
    (solved' solved - P) / 2. For an approximation, `excess` is added to P's diagonal in that.
    """

    solved: Array
    precision: Array
    excess: Array = np.zeros(1)


Backward = Callable[[Array | None, Gradient], Sensitivity]
"""`backward(mix, gradient)` takes that derivative, for `mix @ paths`, to the parameters."""


class Predictor(Protocol):
    """The correlated part at new points, given the whole vector at the solver's own."""

    def mean(self, paths: Array) -> Array:
        """Shape (paths, new points). `paths` is left as it is."""

    def variance(self) -> Array: ...

    def covariance(self) -> Array:
        """Only the upper triangle need be right."""

    def rounding(self) -> Array:
        """Any variance that `mean` allows the observations for their rounding."""

    def magnitude(self) -> Array:
        """The variances that `covariance` subtracts from, which set its rounding error."""


class Sampler(Protocol):
    def draw(self, out: Array, key: int, first: int) -> None:
        """Fill `out` with paths number `first`, `first` + 1, and so on."""


class Solver(Protocol):
    def whiten(self, paths: Array) -> Whitened:
        """May overwrite `paths`."""

    def linearise(self, paths: Array) -> tuple[Whitened, Backward]:
        """Whiten a few paths, which are left as they are. Going back may use the solver up."""

    def predictor(self, points: Array) -> Predictor:
        """`points` are distinct and sorted, as the solver's own are."""


def from_innovations(innovations: Array, scale: Array, slack: Array | None = None) -> Whitened:
    """From prediction errors times `scale`, or the plain errors where that is 0. Uses both up."""
    determined = (scale == 0).nonzero()[0]
    misfit = innovations.take(determined, axis=1)
    if len(determined):
        innovations[:, determined], scale[determined] = 0, 1
    log_det = -2 * float(np.log(scale, out=scale).sum())
    slack = np.zeros(len(determined)) if slack is None else slack[determined]
    return Whitened(innovations, log_det, determined, misfit, slack)


def mixed(mix: Array | None, paths: Array) -> Array:
    """`mix @ paths` in a new array. With no `mix`, a copy."""
    return paths.copy() if mix is None else np.einsum("ij,jn->in", mix, paths, order="C")


def tie_breaks(count: int) -> Array:
    """Factors just above 1 that make pivoting prefer the earlier of two equally good points."""
    return 1 + 1e-9 * np.arange(count) / count
