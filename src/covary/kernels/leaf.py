"""What an elementary kernel is, and all that it gets from its formula."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import field, replace
from functools import partial
from typing import ClassVar

import numpy as np

from covary import structures
from covary.errors import DomainError, InputError, KernelError
from covary.inputs.arrays import Array
from covary.inputs.functionals import Axes
from covary.inputs.points import Points, as_dates
from covary.kernels.base import Kernel
from covary.parameters import (
    VARIANCE,
    Gradient,
    describe,
    instant,
    is_left_out,
    is_tracked,
    non_negative,
    numbers_in,
    parameter,
    parametrised,
    read_parameters,
    searches,
    since,
    with_values,
)
from covary.structures import Covariance, MarkovComponent, Structure, inner
from covary.structures.dynamics import Dynamics
from covary.structures.formulas import on_columns


@parametrised
class Leaf(Kernel):
    """An elementary kernel. Its fields are its parameters."""

    name: str | None = field(default=None, kw_only=True)

    stationary: ClassVar[bool] = False
    separable: ClassVar[bool] = False
    max_columns: ClassVar[float] = math.inf
    why_valid: ClassVar[str] = ""
    """Why this is a covariance function. Empty if that is not known."""

    def __post_init__(self) -> None:
        read_parameters(self)

    def __repr__(self) -> str:
        return describe(self)

    @property
    def interval(self) -> tuple[float, float]:
        """The times at which a kernel of one column is defined."""
        return -math.inf, math.inf

    @property
    def smoothness(self) -> tuple[float, str]:
        """How many derivatives its paths have, and why no more can be taken."""
        return 0, "its paths have no slope" if self.why_valid else "its derivatives are not known"

    def along_lag(self, axes: Axes, s: Array, t: Array) -> Array:
        """A stationary formula's derivative in s - t.

        It is asked for one more than twice the `smoothness`, which may be anything finite at lag 0.
        """
        raise NotImplementedError

    def lag_derivatives(self, s: Array, t: Array) -> Callable[[Axes], Array]:
        """`along_lag` at these points, for a kernel whose derivatives can share their work."""
        return lambda axes: self.along_lag(axes, s, t)

    def partial(self, a: Axes, b: Axes, s: Array, t: Array) -> Array:
        """The formula's derivative along the axes `a` of s and `b` of t."""
        value = self.along_lag(a + b, s, t)
        return -value if len(b) % 2 else value

    def length_of(self, name: str, columns: int) -> int | None:
        """How many numbers `fit` finds for a parameter that is given as one, if it makes a list."""
        is_open = searches(type(self))[name][1] and is_left_out(getattr(self, name))
        return columns if is_open and columns > 1 and not getattr(self, "lonlat", None) else None

    def as_state_space(self) -> "Leaf":
        """The same covariance, with a state-space form in place of any features that vary."""
        return self

    def structure(self, columns: int) -> Structure:
        obstacle = f"{type(self).__name__} has no state-space form"
        if self.separable and self.is_even and columns > 1:
            return self.unstructured(obstacle, self.by_column(columns))
        return self.unstructured(obstacle)

    def unstructured(self, obstacle: str, full_rank: Covariance | None = None) -> Structure:
        return Structure(
            full_rank=full_rank or self.covariance,
            obstacle=obstacle,
            known_psd=bool(self.why_valid),
        )

    def by_column(self, columns: int) -> Covariance:
        """The covariance of a kernel that is the product of its own kind on each column."""

        def factor(column: int) -> Covariance:
            listed = {
                name: value[column]
                for name, value in vars(self).items()
                if isinstance(value, tuple)
            }
            on_column = with_values(self, listed | {"variance": 1.0} if column else listed)
            return on_column.covariance.after(on_columns([column]), [column])

        return replace(self.covariance, factors=lambda: list(map(factor, range(columns))))

    def markov(self, dynamics: Dynamics, variance: float) -> Structure:
        component = MarkovComponent(dynamics, structures.constant(variance))
        return Structure(full_rank=self.covariance, components=(component,))

    def leaves(self, columns: Sequence[int]) -> Iterator[tuple["Leaf", Sequence[int]]]:
        yield self, columns

    def rebuilt(self, change: Callable[["Leaf"], "Leaf"]) -> Kernel:
        return change(self)

    def is_stationary(self, columns: int) -> bool:
        return self.stationary

    def anchored(self, start: float, remoteness: float) -> "Leaf":
        """For use beside an unknown level: with this `start`, if it has one that was left out.

        `remoteness` is the first time in the data, divided by their span.
        """
        return self

    def started_at(self, first_date: float) -> "Leaf":
        """With this `start`, if it has one that was left out."""
        return self

    @property
    def covariance(self) -> Covariance:
        return Covariance(
            self.formula,
            self.vjp,
            self.is_even,
            placed=self.placed,
            differentiate=self._differentiated,
        )

    def _differentiated(self, a: Axes, b: Axes) -> Covariance:
        return Covariance(partial(self.partial, a, b), partial(self._partial_vjp, a, b))

    def _partial_vjp(
        self, a: Axes, b: Axes, s: Array, t: Array, weights: Array, gradient: Gradient
    ) -> None:
        whole = inner(weights, self.partial(a, b, s, t))

        def stretches() -> Iterator[float]:
            # A longer scale has the same shape at a longer lag, and gentler derivatives.
            along, sign = self.lag_derivatives(s, t), (-1) ** len(b)
            for j in range(s.shape[-1]):
                further = inner(weights * along((j, *a, *b)), s[..., j] - t[..., j])
                yield -(a + b).count(j) * whole - sign * further

        def parts(name: str) -> Iterable[float]:
            if name == "variance":
                return [whole]
            if self.is_even and searches(type(self))[name][0].kind in ("length", "period"):
                return stretches()
            changes = self._differenced(name, lambda leaf: leaf.partial(a, b, s, t))
            return (inner(weights, change) for change in changes)

        self._add_parts(parts, gradient)

    @property
    def is_even(self) -> bool:
        """Whether it depends only on the size of the difference in each column."""
        return self.stationary

    def placed(self, points: Array, spans: Array) -> Array:
        """Coordinates in which near points are the most correlated."""
        return points / spans

    def vjp(self, s: Array, t: Array, weights: Array, gradient: Gradient) -> None:
        """Add the gradient of sum(weights * formula) in the parameters that are tracked."""
        if any(is_tracked(getattr(self, name)) for name in searches(type(self))):
            value = self.formula(s, t)
            self._add_parts(
                lambda name: self.weighted_derivatives(name, s, t, value, weights), gradient
            )

    def _add_parts(self, parts: Callable[[str], Iterable[float]], gradient: Gradient) -> None:
        for name in searches(type(self)):
            numbers = numbers_in(getattr(self, name))
            for column, part in enumerate(parts(name) if is_tracked(numbers) else ()):
                gradient.add(numbers[column % len(numbers)], part)

    def weighted_derivatives(
        self, name: str, s: Array, t: Array, value: Array, weights: Array
    ) -> Iterable[float]:
        return [inner(weights, slope) for slope in self.slopes(name, s, t, value)]

    def slopes(self, name: str, s: Array, t: Array, value: Array) -> Iterable[Array]:
        """The derivative of the formula, which is `value`, in the logarithm of a parameter.

        It may come in one part for each column, and must if the parameter does. Where a kernel
        has no rule, central differences of its formula give about ten digits.
        """
        if name == "variance":
            return [value]
        return self._differenced(name, lambda leaf: leaf.formula(s, t))

    def _differenced(self, name: str, formula: Callable[["Leaf"], Array]) -> list[Array]:
        given = getattr(self, name)

        def change(column: int, step: float) -> Array:
            sides = []
            for factor in (math.exp(step), math.exp(-step)):
                numbers = [float(number) for number in numbers_in(given)]
                numbers[column] *= factor
                moved = tuple(numbers) if isinstance(given, tuple) else numbers[0]
                sides.append(formula(with_values(self, {name: moved})))
            return (sides[0] - sides[1]) / (2 * step)

        columns = range(len(numbers_in(given)))
        return [(4 * change(column, 1e-4) - change(column, 2e-4)) / 3 for column in columns]

    def require_columns(self, count: int) -> None:
        kind = type(self).__name__
        if count > self.max_columns:
            most = "one input column" if self.max_columns == 1 else f"{self.max_columns} columns"
            raise DomainError(
                f"{kind} is a covariance function on at most {most}, but the points have {count}. "
                f"Choose columns with .on(), as in {kind}().on(0)."
            )
        for name, value in vars(self).items():
            if isinstance(value, tuple) and len(value) != count:
                raise KernelError(
                    f"{kind} has {len(value)} values of {name}, but sees {count} input "
                    "columns. Give one number, or one per column."
                )

    def require_times(self, points: Points, columns: Sequence[int], name: str) -> None:
        (start, end), column = self.interval, columns[0]
        if (start, end) == (-math.inf, math.inf):
            return
        origin = 0.0 if points.columns.origin is None else points.columns.origin[column]
        times, dated = points.from_origin[:, column], points.columns.dated[column]
        first, last = since(origin, start), since(origin, end)

        def show(time: float) -> str:
            return str(np.datetime_as_string(as_dates(time), "auto")) if dated else f"{time:.16g}"

        if times.min() < first:
            row, remedy = np.argmax(times < first), "start="
            where = f"before its start, {show(start)}" if start or dated else "at negative time"
        elif end < math.inf and times.max() > last:
            row, remedy = np.argmax(times > last), "end="
            where = f"after its end, {show(end)}"
        else:
            return
        raise DomainError(
            f"The {type(self).__name__} process is not defined {where}, but {name} is "
            f"{show(points.values[row, column])} in row {row}. Shift the times, or set {remedy}."
        )


@parametrised
class Scaled(Leaf):
    """An elementary kernel with a `variance` factor."""

    variance: float = parameter(non_negative, VARIANCE, default=1.0)


@parametrised
class Started(Scaled):
    """One that counts every column from `start`."""

    start: float = parameter(instant, default=0.0)

    def started_at(self, first_date: float) -> Leaf:
        return replace(self, start=first_date) if is_left_out(self.start) else self

    def require_times(self, points: Points, columns: Sequence[int], name: str) -> None:
        is_zoned = bool(points.columns.zone)
        for field_name in ("start", "end") if points.columns.dated[columns[0]] else ():
            if getattr(getattr(self, field_name, None), "is_zoned", None) is (not is_zoned):
                raise InputError(
                    f"Only one of {name} and {field_name}= has a time zone. Give both one."
                )
        super().require_times(points, columns, name)

    def measured_from(self, origin: Array) -> Kernel:
        if len(origin) > 1:
            return super().measured_from(origin)
        return with_values(self, {"start": since(float(origin[0]), self.start)})


@parametrised
class Constant(Leaf):
    """The constant (bias) kernel: one unknown level, shared by all points.

    For any points s and t::

        k(s, t) = v

    Multiplying a kernel by a number multiplies it by a `Constant`. For a level with a flat prior,
    use a `Trend`.

    Parameters
    ----------
    variance : float, default 1
        v, the prior variance of the level. At least 0.
    name : str, optional
        The kernel's name in the results of `fit`, and as a component of a sum.

    Examples
    --------
    >>> import covary as cv
    >>> cv.Constant(4)([0, 10])
    array([[4., 4.],
           [4., 4.]])
    """

    variance: float = parameter(non_negative, VARIANCE, default=1.0, kw_only=False)

    stationary = True
    why_valid = "it is the covariance of one random level"
    smoothness = math.inf, ""

    def formula(self, s: Array, t: Array) -> Array:
        return structures.constant(self.variance).formula(s, t)

    def structure(self, columns: int) -> Structure:
        return Structure(features=structures.constant(self.variance))
