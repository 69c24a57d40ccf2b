"""What every solver does.

A solver factors the covariance K of a zero-mean Gaussian vector at distinct, sorted points. K is a
correlated part plus a `diagonal`, of shape (n,) or (1,). Vectors come as the rows of an array,
which are called paths. A point is determined if its value follows from the others'.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from covary.compiled.sums import log_sum, sum_squares
from covary.inputs.arrays import ZERO, Array, Index
from covary.parameters import Gradient, NoGradient
from covary.structures import Structure

NO_POINTS: Index = np.empty(0, dtype=np.intp)
_NO_SLACK = np.empty(0)


class Whitened:
    """Paths times the inverse of a square root of K.

    Attributes
    ----------
    residuals
        Shape (paths, any). They are standard normal, if the paths have the covariance K.
    log_det
        Of the covariance of the points that are not determined.
    determined
        The numbers of the other points.
    misfit
        How far each path is from the values that those must have: shape (paths, determined).
    slack
        At each determined point, the largest standard deviation that would have counted as zero.
    """

    __slots__ = ("_misfit", "_squares", "determined", "log_det", "residuals", "slack")

    def __init__(
        self,
        residuals: Array,
        log_det: float,
        determined: Index = NO_POINTS,
        misfit: Array | None = None,
        slack: Array = _NO_SLACK,
        squares: Array | None = None,
    ) -> None:
        self.residuals, self.log_det = residuals, log_det
        self.determined, self._misfit, self.slack = determined, misfit, slack
        self._squares = squares

    @property
    def misfit(self) -> Array:
        return self.residuals[:, :0] if self._misfit is None else self._misfit

    @property
    def squares(self) -> Array:
        """Each path's squared Mahalanobis distance, y' K⁻¹ y."""
        if self._squares is None:
            self._squares = np.empty(len(self.residuals))
            sum_squares(np.ascontiguousarray(self.residuals), self._squares)
        return self._squares

    def of_paths(self, rows: slice) -> Whitened:
        misfit = None if self._misfit is None else self._misfit[rows]
        return Whitened(self.residuals[rows], self.log_det, self.determined, misfit, self.slack)


class Sensitivity(NamedTuple):
    """`solved` is K⁻¹ times each path, and `precision` is the diagonal of K⁻¹.

    Both are 0 at determined points. The derivative of the log density in K is
    (solved' solved - K⁻¹) / 2. For an approximation, `excess` is added to the diagonal in that.
    The caller may overwrite the first two.
    """

    solved: Array
    precision: Array
    excess: Array = ZERO


Backward = Callable[[Array | None, Gradient], Sensitivity]
"""`backward(mix, gradient)` adds the log density's gradient for the paths `mix @ paths`."""


class FeatureWeights(NamedTuple):
    """Their posterior, for each path: `mean` + u @ `spread`, where u is standard normal.

    The first `proper` are the kernel's, and the others are the trend's.
    """

    mean: Array
    spread: Array
    proper: int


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


class Online(Protocol):
    """A summary of some data that is all that later times need."""

    @property
    def time(self) -> float:
        """The last of the data's."""

    def whiten(self, points: Array, diagonal: Array, paths: Array) -> tuple[Whitened, Online]:
        """Later observations, which are overwritten. Also gives the summary after them."""

    def forecast(self, points: Array) -> tuple[Array, Array]:
        """The mean and the variance at later points."""

    def with_features(self, at: Callable[[Array], Array], weights: FeatureWeights) -> Online | None:
        """For a summary of a residual and then of each feature: that of the path itself."""


class Sampler(Protocol):
    def draw(self, out: Array, key: int, first: int) -> None:
        """Fill `out` with paths number `first`, `first` + 1, and so on."""


class Factor(ABC):
    """A factorisation of K. A solver writes the first three methods, and may speed up the rest."""

    @abstractmethod
    def whiten(self, paths: Array) -> Whitened:
        """May overwrite `paths`."""

    @abstractmethod
    def vjp(self, paths: Array) -> tuple[Whitened, Backward]:
        """Whiten a few paths, which are left as they are, and give the backward pass.

        That may overwrite the factor.
        """

    @abstractmethod
    def predictor(self, points: Array) -> Predictor:
        """For new points, which are distinct and sorted."""

    def solve(self, paths: Array) -> Array:
        """K⁻¹ times each path, from the points that are not determined. Nothing is overwritten."""
        return self.vjp(paths)[1](None, NoGradient()).solved

    @property
    def base(self) -> Factor:
        """That of K without any features that are kept apart."""
        return self

    def feature_weights(self, paths: Array) -> FeatureWeights:
        """Of the features that are kept apart, and of a trend."""
        return FeatureWeights(paths[:, :0], np.eye(0), 0)

    def online(self, paths: Array) -> Online | None:
        """A summary of the paths, if later points can be taken in without the earlier ones."""
        return None

    def can_extend(self, structure: Structure) -> bool:
        """Whether it is worth keeping, to be extended to more points of this structure."""
        return False

    def excess(
        self, points: Array | None, noise: Array, factor: int, tried: int
    ) -> tuple[Array, int] | None:
        """How much too large an approximation's variances are. None if it is exact."""
        return None


def from_innovations(
    innovations: Array, inverse_std: Array, slack: Array | None = None
) -> Whitened:
    """From prediction errors times `inverse_std`, or the plain errors where that is 0.

    Both arrays are overwritten.
    """
    if (total := log_sum(inverse_std)) == total:
        return Whitened(innovations, -2 * total)
    determined = (inverse_std == 0).nonzero()[0]
    misfit = innovations.take(determined, axis=1)
    innovations[:, determined], inverse_std[determined] = 0, 1
    log_det = -2 * float(np.log(inverse_std, out=inverse_std).sum())
    slack = np.zeros(len(determined)) if slack is None else slack[determined]
    return Whitened(innovations, log_det, determined, misfit, slack)


def mixed(mix: Array | None, paths: Array) -> Array:
    """`mix @ paths` in a new array. With no `mix`, a copy."""
    return paths.copy() if mix is None else np.einsum("ij,jn->in", mix, paths, order="C")


def tie_breaks(count: int) -> Array:
    """Factors just above 1 that make pivoting prefer the earlier of two equally good points."""
    return 1 + 1e-9 * np.arange(count) / count
