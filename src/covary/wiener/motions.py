"""Solutions of linear SDEs, in their usual terms. Each is exact at any times."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from covary.errors import InputError
from covary.inputs.arrays import Array, as_floats
from covary.inputs.frames import axes_of, columns_of
from covary.inputs.points import as_dates
from covary.parameters import Fixed, Instant, Param, instant
from covary.process import GP
from covary.process.arithmetic import Summable
from covary.wiener import coefficients
from covary.wiener.coefficients import CoefficientLike
from covary.wiener.crossings import BrownianPaths
from covary.wiener.equation import Coefficient, Equation, Solution, combined
from covary.wiener.paths import Paths


@dataclass(frozen=True, eq=False, repr=False)
class Motion(Summable[GP]):
    """A process that is `initial` at the time `start`. Call it on times, for its paths there.

    With a `correlation` matrix, or lists of values, it has several components, and a path has shape
    (times, components). Left out, `start` is 0, or the first date.
    """

    _: KW_ONLY
    volatility: CoefficientLike = 1.0
    initial: Any = 0.0
    correlation: Any = None
    start: Any = None
    time_unit: Any = None
    names: Sequence[str] | None = None

    _each: ClassVar[tuple[str, ...]] = ("volatility", "initial")
    _is_geometric: ClassVar[bool] = False
    marks: ClassVar[dict[str, Fixed | Param]]
    """The parameters that were given as a `Fixed` or a `Param`."""

    def __post_init__(self) -> None:
        marks: dict[str, Fixed | Param] = {}
        for name in (*self._each, "correlation"):
            if isinstance(mark := getattr(self, name), Fixed | Param):
                marks[name] = mark
                vars(self)[name] = getattr(type(self), name) if mark.value is None else mark.value
        vars(self)["marks"] = marks
        if self.start is not None:
            instant(self.start, "start")
        given = [getattr(self, name) for name in (*self._each, "correlation")]
        indexes = [axis.index for each in given for axis in axes_of(each)]
        orders = {tuple(each) for each in (*indexes, *map(columns_of, given)) if each is not None}
        if len(set(map(frozenset, orders))) < len(orders):
            raise InputError("The parameters' labels are in different orders. Give all in one.")
        labels = [order for order in orders if all(isinstance(label, str) for label in order)]
        if self.names is not None or len(labels) == 1:
            vars(self)["names"] = tuple(map(str, labels[0] if self.names is None else self.names))
        for name in self._each:
            vars(self)[name] = coefficients.read(getattr(self, name), name, 1 + (name == "matrix"))
        self._root, self._unit  # noqa: B018 (which checks them)

    def __repr__(self) -> str:
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        given = (f"{name}={_shown(value)}" for name, value in values.items() if value is not None)
        return f"{type(self).__name__}({', '.join(given)})"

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
            It has moments, a density and draws of shape (n,), or (n, m) for m components.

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
        given = [getattr(self, name) for name in self._each]
        sizes = {len(each) for each in given if isinstance(each, list)}
        sizes |= {*np.shape(self.correlation)[:1], *([len(self.names)] if self.names else [])}
        if len(sizes) > 1:
            raise InputError(
                f"The parameters are for different numbers of components: {sorted(sizes)}."
            )
        return tuple(sizes)

    @property
    def gp(self) -> GP:
        """The same process as a `GP` on numbers, with its parameters held."""
        if self.components or self._is_geometric:
            raise InputError(f"{self!r} is not a Gaussian process of one component.")
        if any(isinstance(mark, Param) for mark in self.marks.values()):
            raise InputError(
                "As a GP, a motion holds its parameters. To fit them to noisy values, take a "
                "kernel such as Wiener() or OrnsteinUhlenbeck()."
            )
        if self.time_unit is not None or self.start not in (None, 0):
            raise InputError("As a GP, a motion starts at 0 and has no time_unit.")
        equation = self._equation(0.0)
        return GP(Solution(equation=equation), equation.mean_at)

    def __add__(self, other: Motion | GP | float) -> GP:
        return self.gp + (other.gp if isinstance(other, Motion) else other)

    def __mul__(self, factor: float) -> GP:
        return self.gp * factor

    @cached_property
    def _unit(self) -> float:
        return coefficients.days_in(self.time_unit)

    @cached_property
    def _root(self) -> Array:
        """Takes independent Wiener processes to those that drive the components."""
        count = math.prod(self.components)
        if self.correlation is None:
            return np.eye(count)
        return coefficients.root_of(self.correlation, count)

    def _equation(self, clock: float) -> Equation:
        """In the time since the start, at which the coefficients' `clock` has this value."""
        count, correlation = len(self._root), self._root @ self._root
        read = {
            name: coefficients.as_coefficient(
                coefficients.shifted(getattr(self, name), clock),
                name,
                (count,) * (1 + (name == "matrix")),
            )
            for name in self._each
            if name != "initial"
        }
        with np.errstate(over="ignore", under="ignore"):  # draws can do without the squares
            intensity = combined(partial(_intensity, correlation), read["volatility"])
        initial = self._heights(np.zeros(count) + self.initial, "initial")
        return Equation(*self._drift(read), intensity, initial)

    def _drift(self, read: dict[str, Coefficient]) -> tuple[Coefficient, Coefficient]:
        """The matrix and the constant in the drift of the Gaussian process behind it."""
        raise NotImplementedError

    def _restarted(self, start: Any, initial: Array, clock: float) -> Self:
        """From another value and time. Its coefficients' clock is put forward by `clock`."""
        changes = {name: coefficients.shifted(getattr(self, name), clock) for name in self._each}
        changes["initial"] = initial.reshape(self.components)
        return replace(self, start=start, **changes)

    def _show(self, heights: Array) -> None:
        """Turn Gaussian values into the process's, in place."""
        if self._is_geometric:
            np.exp(heights, out=heights)

    def _heights(self, values: Array, name: str) -> Array:
        """The inverse of `_show`."""
        if not self._is_geometric:
            return values
        if (values <= 0).any():
            raise InputError(f"{name} must be positive, for a geometric Brownian motion.")
        return np.log(values)


def _intensity(correlation: Array, volatility: Array) -> Array:
    return correlation * volatility[..., None] * volatility[..., None, :]


def _log_drift(drift: Array, volatility: Array) -> Array:
    """By Itô's lemma."""
    return drift - 0.5 * volatility**2


def _decay(rate: Array) -> Array:
    return -rate[..., None] * np.eye(rate.shape[-1])


def _shown(value: Any) -> str:
    if isinstance(value, Instant) and value.is_zoned is not None:
        return str(np.datetime_as_string(as_dates(value, value.remainder), "auto"))
    value = value.tolist() if isinstance(value, np.ndarray) else value
    return getattr(value, "__name__", None) or repr(value)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BrownianMotion(Motion):
    """Brownian motion with drift: ``dX = drift dt + volatility dW``, for a Wiener process W.

    Call it on times to get its distribution there, with no discretisation error. Each coefficient
    may be a function of time. With a `correlation` matrix, or a list for a parameter, it has m
    components, and a path has shape (times, m). All arguments are keyword-only.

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
    time_unit
        The time that the coefficients are per: "year", "month", "week", "day", "hour", "minute",
        "second", or a duration, for dates; or a number. By default 1, or with dates a day.
    names
        Of the components, by which the columns of a data frame are matched. By default, any labels
        of the parameters.
    drift
        The mean change per unit of time.

    Examples
    --------
    >>> import covary as cv
    >>> pair = cv.BrownianMotion(drift=[0, 1], correlation=[[1, 0.5], [0.5, 1]])
    >>> pair([1, 2, 3]).sample(100, rng=0).shape
    (100, 3, 2)
    """

    drift: CoefficientLike = 0.0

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

    def _drift(self, read: dict[str, Coefficient]) -> tuple[Coefficient, Coefficient]:
        drift = read["drift"]
        if self._is_geometric:
            drift = combined(_log_drift, drift, read["volatility"])
        return np.zeros(self._root.shape), drift


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GeometricBrownianMotion(BrownianMotion):
    """Geometric Brownian motion: ``dS = drift S dt + volatility S dW``, for a Wiener process W.

    This is the Black-Scholes model of a price S. A time t after the start, S is log-normal with
    mean ``initial * exp(drift * t)``.

    Call it on times to get its distribution there, with no discretisation error. Each coefficient
    may be a function of time. With a `correlation` matrix, or a list for a parameter, it has m
    components, and a path has shape (times, m). All arguments are keyword-only.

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
    time_unit
        The time that the coefficients are per: "year", "month", "week", "day", "hour", "minute",
        "second", or a duration, for dates; or a number. By default 1, or with dates a day.
    names
        Of the components, by which the columns of a data frame are matched. By default, any labels
        of the parameters.
    drift
        The growth rate of the mean, continuously compounded, per unit of time.

    Examples
    --------
    >>> import covary as cv
    >>> price = cv.GeometricBrownianMotion(initial=100, drift=0.05, volatility=0.2)
    >>> round(float(price([1.0]).sample(10_000, rng=0, antithetic=True).mean()))
    105
    """

    initial: Any = 1.0

    _is_geometric = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._heights(as_floats(self.initial, "initial"), "initial")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MeanReversion(Motion):
    """An Ornstein-Uhlenbeck process from a given initial value, as in the Vasicek model.

    With a `level` that depends on time, it is the Hull-White model.

    It solves ``dX = rate (level - X) dt + volatility dW``, where W is a Wiener process.

    Call it on times to get its distribution there, with no discretisation error. Each coefficient
    may be a function of time. With a `correlation` matrix, or a list for a parameter, it has m
    components, and a path has shape (times, m). All arguments are keyword-only.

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
    time_unit
        The time that the coefficients are per: "year", "month", "week", "day", "hour", "minute",
        "second", or a duration, for dates; or a number. By default 1, or with dates a day.
    names
        Of the components, by which the columns of a data frame are matched. By default, any labels
        of the parameters.
    rate
        The speed of mean reversion per unit of time: positive, and shared or one a component.
    level
        The long-run mean.

    Examples
    --------
    >>> import covary as cv
    >>> cv.MeanReversion(rate=1, level=1, volatility=0)([0, 1, 10]).sample(rng=0).round(3)
    array([0.   , 0.632, 1.   ])
    """

    rate: CoefficientLike = 1.0
    level: CoefficientLike = 0.0

    _each = (*Motion._each, "rate", "level")

    def _drift(self, read: dict[str, Coefficient]) -> tuple[Coefficient, Coefficient]:
        matrix = combined(_decay, read["rate"])
        return matrix, combined(np.multiply, read["rate"], read["level"])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LinearSDE(Motion):
    """The solution of ``dX = (matrix X + drift) dt + volatility dW``, for Wiener processes W.

    Components may drive one another. One with no volatility can be the integral of another, which
    makes a discount factor or a time average exact.

    Call it on times to get its distribution there, with no discretisation error. Each coefficient
    may be a function of time. With a `correlation` matrix, or a list for a parameter, it has m
    components, and a path has shape (times, m). All arguments are keyword-only.

    Parameters
    ----------
    volatility
        The scale of each component's random term, at least 0.
    initial
        The value at the time `start`.
    correlation
        The correlation matrix of the Wiener processes that drive m components, of shape (m, m). By
        default they are independent.
    start
        The time at which the process starts. By default 0, or the first date if the times are
        dates.
    time_unit
        The time that the coefficients are per: "year", "month", "week", "day", "hour", "minute",
        "second", or a duration, for dates; or a number. By default 1, or with dates a day.
    names
        Of the components, by which the columns of a data frame are matched. By default, any labels
        of the parameters.
    matrix
        Entry (i, j) is the effect of component j on the drift of i. Shape (m, m), or a
        number for one component.
    drift
        The part of the drift that does not depend on X.

    Examples
    --------
    >>> import covary as cv
    >>> integral = cv.LinearSDE(matrix=[[0, 0], [1, 0]], volatility=[1, 0])
    >>> integral([3]).var.round(6)
    array([[3., 9.]])
    """

    matrix: CoefficientLike = 0.0
    drift: CoefficientLike = 0.0

    _each = (*Motion._each, "matrix", "drift")

    def __post_init__(self) -> None:
        super().__post_init__()
        rows, count = self.matrix, len(self._root)
        if isinstance(rows, list):
            is_square = all(isinstance(row, list) and len(row) == count for row in rows)
        else:
            is_square = count == 1 or callable(rows) or rows == 0
        if not is_square:
            raise InputError(f"matrix must have shape ({count}, {count}), one row a component.")

    def _drift(self, read: dict[str, Coefficient]) -> tuple[Coefficient, Coefficient]:
        return read["matrix"], read["drift"]
