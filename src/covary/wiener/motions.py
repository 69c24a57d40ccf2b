"""The processes of Monte Carlo work, in their usual terms. Each is drawn exactly at any times."""

import math
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from covary.errors import InputError
from covary.inputs.arrays import Array, as_floats
from covary.inputs.frames import axes_of, columns_of
from covary.kernels import Wiener
from covary.kernels.leaf import FormulaKernel
from covary.parameters import instant, parameter, parametrised, positive
from covary.process import GP
from covary.structures import Structure
from covary.structures.dynamics import MaternSDEFromZero
from covary.wiener.crossings import BrownianPaths
from covary.wiener.paths import Paths

_ROUNDING = 1e-10


@dataclass(frozen=True, eq=False)
class Motion:
    """A process that is `initial` at the time `start`. Call it on times, to draw its paths there.

    With a `correlation` matrix, or lists of values, it has several components, and a path has shape
    (times, components). With dates, the unit of time is the day.
    Left out, `start` is 0, or the first date.
    """

    _: KW_ONLY
    volatility: ArrayLike = 1.0
    initial: ArrayLike = 0.0
    correlation: ArrayLike | None = None
    start: Any = None

    _each: ClassVar[tuple[str, ...]] = ("volatility", "initial")

    def __post_init__(self) -> None:
        if self.start is not None:
            instant(self.start, "start")
        given = [getattr(self, name) for name in (*self._each, "correlation")]
        indexes = [axis.index for each in given for axis in axes_of(each)]
        orders = {tuple(each) for each in (*indexes, *map(columns_of, given)) if each is not None}
        if len(set(map(frozenset, orders))) < len(orders):
            raise InputError("The parameters' labels are in different orders. Give all in one.")
        for name in self._each:
            values = as_floats(getattr(self, name), name)
            if values.ndim > 1 or not values.size or not np.isfinite(values).all():
                raise InputError(f"{name} must be a finite number, or one for each component.")
            object.__setattr__(self, name, values.tolist())
        if np.asarray(self.volatility).min() < 0:
            raise InputError(f"volatility must be at least 0; got {self.volatility}.")
        self._mix  # noqa: B018

    def __call__(self, t: ArrayLike, *, device: str | None = None) -> Paths:
        """The distribution of the process at the times `t`.

        Parameters
        ----------
        t
            Times or dates, none before `start`. Shape (n,).
        device
            "cpu" (the default) or "cuda".

        Returns
        -------
        Paths
            Its `sample` and `batches` draw paths of shape (n,), or (n, m) for m components.

        Examples
        --------
        >>> import covary as cv
        >>> cv.MeanReversion(rate=2)([1, 2, 3]).sample(10, rng=0).shape
        (10, 3)
        """
        return Paths(self, t, device)

    @cached_property
    def components(self) -> tuple[int, ...]:
        """The shape of one value."""
        shapes = [np.shape(getattr(self, name)) for name in self._each]
        sizes = {shape[0] for shape in (*shapes, np.shape(self.correlation)) if shape}  # type: ignore[arg-type]
        if len(sizes) > 1:
            raise InputError(
                f"The parameters are for different numbers of components: {sorted(sizes)}."
            )
        return tuple(sizes)

    @cached_property
    def _mix(self) -> Array:
        """Takes independent components of unit volatility to these."""
        count = math.prod(self.components)
        root = np.eye(count) if self.correlation is None else _root_of(self.correlation, count)
        return root * np.asarray(self.volatility, dtype=float)

    def _standard(self) -> GP:
        """One component of unit volatility, less its mean, in the time since the start."""
        return GP(Wiener())

    def _centre(self, elapsed: Array) -> Array:
        """The mean of what `_show` takes, with one row a time."""
        raise NotImplementedError

    def _show(self, heights: Array) -> None:
        """Turn Gaussian values into the process's, in place."""


def _root_of(correlation: ArrayLike, count: int) -> Array:
    matrix = as_floats(correlation, "correlation")
    if matrix.shape != (count, count) or np.ndim(correlation) == 0:
        raise InputError("correlation must be a square matrix, as in [[1, 0.5], [0.5, 1]].")
    if not abs(np.append(matrix - matrix.T, matrix.diagonal() - 1)).max() <= _ROUNDING:
        raise InputError("correlation must be symmetric, with 1 on its diagonal.")
    values, vectors = np.linalg.eigh(matrix)
    if values[0] < -_ROUNDING:
        raise InputError(
            f"No components can have this correlation: it has the eigenvalue {values[0]:.3g}."
        )
    return vectors * np.sqrt(np.where(values > 1e-15 * count, values, 0)) @ vectors.T


@dataclass(frozen=True, eq=False, kw_only=True)
class BrownianMotion(Motion):
    """Brownian motion with drift: ``dX = drift dt + volatility dW``, for a Wiener process W.

    Call it on times to get an object that draws paths there, with no discretisation error. With a
    `correlation` matrix, or a list for a parameter, it has m components, and a path has shape
    (times, m). With dates, the unit of time is the day. All arguments are keyword-only.

    Parameters
    ----------
    volatility
        The standard deviation of the change over one unit of time, at least 0.
    initial
        The value at the time `start`.
    correlation
        The correlation matrix of the Wiener processes that drive m components, of shape (m, m). By
        default they are independent.
    start
        The time at which the process starts. By default 0, or the first date if the times are
        dates.
    drift
        The mean change per unit of time.

    Examples
    --------
    >>> import covary as cv
    >>> pair = cv.BrownianMotion(drift=[0, 1], correlation=[[1, 0.5], [0.5, 1]])
    >>> pair([1, 2, 3]).sample(100, rng=0).shape
    (100, 3, 2)
    """

    drift: ArrayLike = 0.0

    _each = (*Motion._each, "drift")

    def __call__(self, t: ArrayLike, *, device: str | None = None) -> BrownianPaths:
        """The distribution of the process at the times `t`.

        Parameters
        ----------
        t
            Times or dates, none before `start`. Shape (n,).
        device
            "cpu" (the default) or "cuda".

        Returns
        -------
        BrownianPaths
            It draws paths of shape (n,), or (n, m) for m components. For one component, it also
            gives their extremes and first passage times.

        Examples
        --------
        >>> import covary as cv
        >>> cv.BrownianMotion(drift=2, volatility=0)([1, 2, 3]).sample(rng=0)
        array([2., 4., 6.])
        """
        return BrownianPaths(self, t, device)

    def _centre(self, elapsed: Array) -> Array:
        return np.add(self.initial, np.multiply(elapsed[:, None], self.drift))

    def _heights(self, values: Array, name: str) -> Array:
        """The inverse of `_show`."""
        return values


@dataclass(frozen=True, eq=False, kw_only=True)
class GeometricBrownianMotion(BrownianMotion):
    """Geometric Brownian motion: ``dS = drift S dt + volatility S dW``, for a Wiener process W.

    This is the Black-Scholes model of a price S. A time t after the start, S is log-normal with
    mean ``initial * exp(drift * t)``.

    Call it on times to get an object that draws paths there, with no discretisation error. With a
    `correlation` matrix, or a list for a parameter, it has m components, and a path has shape
    (times, m). With dates, the unit of time is the day. All arguments are keyword-only.

    Parameters
    ----------
    volatility
        The standard deviation of the change in log S over one unit of time, at least 0.
    initial
        The value at the time `start`, which must be positive.
    correlation
        The correlation matrix of the Wiener processes that drive m components, of shape (m, m). By
        default they are independent.
    start
        The time at which the process starts. By default 0, or the first date if the times are
        dates.
    drift
        The growth rate of the mean, continuously compounded, per unit of time.

    Examples
    --------
    >>> import covary as cv
    >>> price = cv.GeometricBrownianMotion(initial=100, drift=0.05, volatility=0.2)
    >>> round(float(price([1.0]).sample(10_000, rng=0, antithetic=True).mean()))
    105
    """

    initial: ArrayLike = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._heights(as_floats(self.initial, "initial"), "initial")

    def _centre(self, elapsed: Array) -> Array:
        growth = np.subtract(self.drift, 0.5 * np.square(self.volatility))
        return np.log(self.initial) + elapsed[:, None] * growth

    def _show(self, heights: Array) -> None:
        np.exp(heights, out=heights)

    def _heights(self, values: Array, name: str) -> Array:
        if values.size and values.min() <= 0:
            raise InputError(f"{name} must be positive, for a geometric Brownian motion.")
        return np.log(values)


@dataclass(frozen=True, eq=False, kw_only=True)
class MeanReversion(Motion):
    """An Ornstein-Uhlenbeck process from a given initial value, as in the Vasicek model.

    It solves ``dX = rate (level - X) dt + volatility dW``, where W is a Wiener process.

    Call it on times to get an object that draws paths there, with no discretisation error. With a
    `correlation` matrix, or a list for a parameter, it has m components, and a path has shape
    (times, m). With dates, the unit of time is the day. All arguments are keyword-only.

    Parameters
    ----------
    volatility
        The scale of the random term, at least 0. The long-run variance is
        ``volatility**2 / (2 * rate)``.
    initial
        The value at the time `start`.
    correlation
        The correlation matrix of the Wiener processes that drive m components, of shape (m, m). By
        default they are independent.
    start
        The time at which the process starts. By default 0, or the first date if the times are
        dates.
    rate
        The speed of mean reversion per unit of time: one positive number for all components.
    level
        The long-run mean.

    Examples
    --------
    >>> import covary as cv
    >>> cv.MeanReversion(rate=1, level=1, volatility=0)([0, 1, 10]).sample(rng=0).round(3)
    array([0.   , 0.632, 1.   ])
    """

    rate: float = 1.0
    level: ArrayLike = 0.0

    _each = (*Motion._each, "level")

    def __post_init__(self) -> None:
        super().__post_init__()
        positive(self.rate, "rate")

    def _standard(self) -> GP:
        return GP(_Reverting(rate=self.rate))

    def _centre(self, elapsed: Array) -> Array:
        return self.initial - np.subtract(self.level, self.initial) * np.expm1(
            -self.rate * elapsed[:, None]
        )


@parametrised
class _Reverting(FormulaKernel):
    """Ornstein-Uhlenbeck with unit volatility, from 0 at time 0."""

    rate: float = parameter(positive, default=1.0)

    why_valid = "it is the covariance of the solution of a stochastic differential equation"

    def formula(self, s: Array, t: Array) -> Array:
        shared, gap = np.minimum(s, t)[..., 0], abs(s - t)[..., 0]
        return np.exp(-self.rate * gap) * -np.expm1(-2 * self.rate * shared) / (2 * self.rate)

    def structure(self, columns: int) -> Structure:
        return self.markov(MaternSDEFromZero(1, self.rate), 0.5 / self.rate)
