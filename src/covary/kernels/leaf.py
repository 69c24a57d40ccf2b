"""All that an elementary kernel gets from its formula: a structure, and its gradients."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar, Self

from covary import structures
from covary.errors import InputError
from covary.inputs.arrays import Array
from covary.inputs.functionals import Axes
from covary.inputs.points import Points
from covary.kernels.base import Kernel, Leaf
from covary.kernels.differencing import central_difference
from covary.parameters import (
    VARIANCE,
    Gradient,
    instant,
    is_dual,
    is_left_out,
    non_negative,
    numbers_in,
    parameter,
    parametrised,
    searches,
    since,
    value_of,
    with_values,
)
from covary.structures import Covariance, MarkovComponent, Structure, inner
from covary.structures.dynamics import Dynamics
from covary.structures.formulas import on_columns


@parametrised
class FormulaKernel(Leaf):
    """An elementary kernel that needs only a `formula`. Overriding more makes it faster.

    While a gradient is taken, its free hyperparameters are dual numbers in `structure`. Every other
    method is called on a copy that has floats.
    """

    separable: ClassVar[bool] = False
    """Whether it is the product of its own kind on each column."""

    lag_scale: ClassVar[str] = ""
    """A parameter that only divides the lag, if any. Its gradient then follows from `along_lag`."""

    @property
    def is_even(self) -> bool:
        """Whether it depends only on the size of the difference in each column."""
        return self.stationary

    def structure(self, columns: int) -> Structure:
        covariance = self.covariance
        if self.separable and self.is_even and columns > 1:
            covariance.factors = lambda: [self._on_column(column) for column in range(columns)]
        obstacle = f"{type(self).__name__} has no state-space form"
        return Structure(full_rank=covariance, obstacle=obstacle, known_psd=bool(self.why_valid))

    def markov(self, dynamics: Dynamics, variance: float) -> Structure:
        """The structure of `variance` times the first entry of an SDE's state."""
        component = MarkovComponent(dynamics, structures.ConstantFeature(variance))
        return Structure(None, None, self.covariance, (component,))

    @property
    def covariance(self) -> Covariance:
        """The formula, as solvers take it."""
        return Covariance(
            lambda s, t: self.with_floats().formula(s, t),
            self.vjp,
            self.is_even,
            placed=lambda points, spans: self.with_floats().placed(points, spans),
            differentiate=self._differentiated,
        )

    def with_floats(self) -> Self:
        """This kernel, with the value of each dual number."""
        if not hasattr(self, "_undifferentiated"):
            floats = {
                name: tuple(map(value_of, value)) if isinstance(value, tuple) else value_of(value)
                for name, value in vars(self).items()
                if is_dual(value)
            }
            twin = with_values(self, floats) if floats else None  # not itself, which would leak
            object.__setattr__(self, "_undifferentiated", twin)
        return self._undifferentiated or self  # type: ignore[attr-defined]

    def placed(self, points: Array, spans: Array) -> Array:
        """Coordinates in which near points are the most correlated, for Vecchia's neighbours."""
        return points / spans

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

    def slopes(self, name: str, s: Array, t: Array, value: Array) -> Iterable[Array]:
        """The derivative of the formula, which is `value`, in the logarithm of a parameter.

        It may come in one part for each column, and must if the parameter does. Where a kernel
        has no rule, or the parameter is 0, central differences give about ten digits.
        """
        if name == "variance":
            return [value]
        return self._log_differences(name, lambda kernel: kernel.formula(s, t))

    def weighted_derivatives(
        self, name: str, s: Array, t: Array, value: Array, weights: Array
    ) -> Iterable[float]:
        """The sum of `weights` times each of the `slopes`."""
        return [inner(weights, slope) for slope in self.slopes(name, s, t, value)]

    def vjp(self, s: Array, t: Array, weights: Array, gradient: Gradient) -> None:
        """Add the gradient of sum(weights * formula) in the free hyperparameters."""
        if (kernel := self.with_floats()) is not self:
            value = kernel.formula(s, t)
            parts = partial(kernel.weighted_derivatives, s=s, t=t, value=value, weights=weights)
            self._add_gradient(parts, lambda other: other.formula(s, t), weights, gradient)

    def _differentiated(self, a: Axes, b: Axes) -> Covariance:
        formula = partial(self.with_floats().partial, a, b)
        return Covariance(formula, partial(self._partial_vjp, a, b))

    def _partial_vjp(
        self, a: Axes, b: Axes, s: Array, t: Array, weights: Array, gradient: Gradient
    ) -> None:
        kernel = self.with_floats()
        whole = inner(weights, kernel.partial(a, b, s, t))

        def formula(other: Self) -> Array:
            return other.partial(a, b, s, t)

        def stretches() -> Iterator[float]:
            # A longer scale has the same shape at a longer lag, and gentler derivatives.
            along, sign = kernel.lag_derivatives(s, t), (-1) ** len(b)
            for j in range(s.shape[-1]):
                further = inner(weights * along((j, *a, *b)), s[..., j] - t[..., j])
                yield -(a + b).count(j) * whole - sign * further

        def parts(name: str) -> Iterable[float]:
            if name == "variance":
                return [whole]
            if self.is_even and name == self.lag_scale:
                return stretches()
            return (inner(weights, change) for change in kernel._log_differences(name, formula))

        self._add_gradient(parts, formula, weights, gradient)

    def _add_gradient(
        self,
        log_derivatives: Callable[[str], Iterable[float]],
        formula: Callable[[Self], Array],
        weights: Array,
        gradient: Gradient,
    ) -> None:
        for name in searches(type(self)):
            if not is_dual(numbers := numbers_in(getattr(self, name))):
                continue
            if all(numbers):
                for column, part in enumerate(log_derivatives(name)):
                    gradient.add_logarithmic(numbers[column % len(numbers)], part)
            else:  # 0 has no logarithm
                changes = self.with_floats()._differences(name, formula)
                for number, change in zip(numbers, changes, strict=True):
                    gradient.add(number, inner(weights, change))

    def _log_differences(self, name: str, formula: Callable[[Self], Array]) -> list[Array]:
        pairs = zip(numbers_in(getattr(self, name)), self._differences(name, formula), strict=True)
        return [float(number) * change for number, change in pairs]

    def _differences(self, name: str, formula: Callable[[Self], Array]) -> list[Array]:
        """The derivative of a formula in each number of a parameter."""
        given = getattr(self, name)
        numbers = [float(number) for number in numbers_in(given)]
        is_signed = searches(type(self))[name][0].is_signed

        def moved(column: int, number: float) -> Array:
            listed = (*numbers[:column], number, *numbers[column + 1 :])
            return formula(
                with_values(self, {name: listed if isinstance(given, tuple) else number})
            )

        return [
            central_difference(partial(moved, column), number, is_scale=not is_signed)
            for column, number in enumerate(numbers)
        ]

    def _on_column(self, column: int) -> Covariance:
        """One factor of a separable kernel. The first has the variance."""
        listed = {
            name: value[column] for name, value in vars(self).items() if isinstance(value, tuple)
        }
        factor = with_values(self, listed | {"variance": 1.0} if column else listed)
        return factor.covariance.after(on_columns([column]), [column])


@parametrised
class Scaled(FormulaKernel):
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
