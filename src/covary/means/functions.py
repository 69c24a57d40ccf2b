"""The mean function of a process: a constant, a user's function, or a trend."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from covary.errors import InputError
from covary.inputs.arrays import ZERO, Array
from covary.inputs.functionals import Axes
from covary.inputs.points import Points
from covary.means.calls import Function, as_given, call, transform_mean
from covary.means.regressors import Regressors
from covary.means.trend import Trend
from covary.parameters import LeftOut, read_marked, real
from covary.structures import ConstantFeature, Features, features_of
from covary.structures.differences import derivative

MeanLike = float | Function | Trend
"""A mean as users write it."""


class MeanFunction(ABC):
    """A known part, plus any terms whose coefficients are integrated out.

    Attributes
    ----------
    given
        As the user wrote it.
    level
        Its value, if that is known and the same everywhere.
    trend
        Its unknown part, if it has one.
    """

    given: MeanLike
    level: float | None = None
    trend: Trend | None = None

    @abstractmethod
    def at(self, points: Points) -> Array:
        """The known part at each row, with shape (1,) if it is the same at all."""

    def regressors(
        self, points: Points, outputs: Sequence[str] = (), globe: Sequence[int] = ()
    ) -> Regressors | None:
        """The terms of the unknown part."""
        return Regressors(self.trend, points, outputs, globe) if self.trend else None


class ConstantMean(MeanFunction):
    level: float

    def __init__(self, level: float) -> None:
        self.given = self.level = level

    def at(self, points: Points) -> Array:
        if not self.level:
            return ZERO
        if (operator := points.operator).is_plain:
            return np.array([self.level])
        return self.level * transform_mean(ConstantFeature(1.0), operator, points.rows)[0]


class TrendMean(MeanFunction):
    def __init__(self, trend: Trend) -> None:
        self.given = self.trend = trend

    def at(self, points: Points) -> Array:
        return ZERO


class CallableMean(MeanFunction):
    given: Function

    def __init__(self, function: Function) -> None:
        self.given = function

    def at(self, points: Points) -> Array:
        if (operator := points.operator).is_plain:
            return self._values(points.as_given)

        def values(rows: Array, *, strict: bool = True) -> Array:
            x = as_given(rows, points.columns.origin, points.flat)
            return np.broadcast_to(self._values(x, strict=strict), (1, len(rows)))

        def derived(axes: Axes) -> Features:
            lenient = partial(values, strict=False)
            return features_of(1, lambda x: derivative(lenient, x, axes, "mean"))

        features = features_of(1, values, differentiate=derived)
        return transform_mean(features, operator, points.rows)[0]

    def _values(self, x: Array, *, strict: bool = True) -> Array:
        values = call(self.given, x, "mean", strict=strict)
        if values.shape not in ((), (len(x),), (len(x), 1)):
            raise InputError(
                f"mean gave shape {values.shape} for {len(x)} points. Give one number a point."
            )
        return values.flatten()


def as_mean(mean: Any) -> MeanFunction:
    """Read `mean=`."""
    if mean is Trend:
        raise InputError("Write Trend with its degree, as in mean=Trend(1).")
    if isinstance(mean, Trend):
        return TrendMean(mean)
    if callable(mean):
        return CallableMean(mean)
    if not isinstance(mean, float) and np.ndim(getattr(mean, "value", mean)) > 0:
        raise InputError("mean must be a number or a function of the points, not an array.")
    return ConstantMean(read_marked(real, mean, "mean", 0.0))


def combination(*terms: tuple[float, MeanFunction]) -> MeanLike:
    """The sum of some multiples of means."""
    given = [(factor, mean) for factor, mean in terms if not isinstance(mean.given, LeftOut)]
    if not given:
        return terms[0][1].given
    if len(given) == 1 and given[0][0] == 1:
        return given[0][1].given
    functions = [(factor, mean) for factor, mean in given if isinstance(mean, CallableMean)]
    if trends := {mean.trend for factor, mean in given if factor and mean.trend}:
        if len(trends) > 1 or functions:
            raise InputError("A Trend can be added only to a number, or to the same Trend.")
        return trends.pop()  # whose unknown coefficients absorb any factor and level
    level = sum(factor * (mean.level or 0.0) for factor, mean in given)
    return partial(_sum_of_means, level, functions) if functions else level


def _sum_of_means(level: float, terms: list[tuple[float, CallableMean]], x: Array) -> Any:
    return level + sum(factor * mean._values(x) for factor, mean in terms)
