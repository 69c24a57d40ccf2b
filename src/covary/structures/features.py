"""Covariances of finite rank, as the functions that they are sums of."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from covary.inputs.arrays import Array
from covary.inputs.functionals import Axes
from covary.parameters import Gradient, value_of
from covary.runtime.devices import on_host, to_device_of
from covary.runtime.threads import TILE, for_each, slices
from covary.structures.formulas import Covariance, Move, among, flat, level, splits, total


@dataclass(eq=False)
class Features:
    """A covariance of finite rank: the sum over j of values_j(s) values_j(t).

    Attributes
    ----------
    values
        Maps points (n, d) to shape (rank, n), or (rank, 1) if they are constant.
    vjp
        `vjp(points, weights, gradient)` adds the gradient of sum(weights * values).
    levels
        Each feature's square, if they are constant.
    differentiate
        The rule for `derivative`.
    """

    rank: int
    values: Callable[[Array], Array]
    vjp: Callable[[Array, Array, Gradient], None]
    formula: Covariance
    levels: tuple[float, ...] | None = None
    differentiate: Callable[[Axes], Features | None] = flat

    def derivative(self, axes: Axes) -> Features | None:
        """Of each feature. None if all are zero."""
        if not all(map(self.formula.depends_on, axes)):
            return None
        return self.differentiate(axes) if axes else self

    def at(self, points: Array) -> Array:
        return np.ascontiguousarray(np.broadcast_to(self.values(points), (self.rank, len(points))))

    def fill(self, out: Array, points: Array) -> None:
        """The same in pieces, on all threads."""

        def work(span: slice) -> None:
            out[:, span] = self.values(points[span])

        for_each(work, slices(len(points), max(256, TILE // self.rank)))

    def after(self, move: Move, chosen: Sequence[int] | None = None) -> Features:
        def differentiate(axes: Axes) -> Features | None:
            inner = self.derivative(among(chosen, axes))
            return inner and inner.after(move, chosen)

        return Features(
            self.rank,
            lambda x: self.values(move(x)),
            lambda x, weights, gradient: self.vjp(move(x), weights, gradient),
            self.formula.after(move, chosen),
            self.levels,
            differentiate,
        )

    def __mul__(self, other: Features) -> Features:
        rank = self.rank * other.rank

        def values(x: Array) -> Array:
            return (self.values(x)[:, None] * other.values(x)[None]).reshape(rank, -1)

        def vjp(x: Array, weights: Array, gradient: Gradient) -> None:
            table = weights.reshape(self.rank, other.rank, -1)
            self.vjp(x, (table * other.values(x)[None]).sum(axis=1), gradient)
            other.vjp(x, (table * self.values(x)[:, None]).sum(axis=0), gradient)

        def leibniz(axes: Axes) -> Features | None:
            pairs = ((self.derivative(i), other.derivative(j)) for i, j in splits(axes))
            return summed(left * right for left, right in pairs if left and right)

        levels = self.levels and other.levels and [a * b for a in self.levels for b in other.levels]
        formula = self.formula * other.formula
        return Features(rank, values, vjp, formula, tuple(levels) if levels else None, leibniz)


def features_of(
    rank: int,
    values: Callable[[Array], Array],
    vjp: Callable[[Array, Array, Gradient], None] = lambda x, weights, gradient: None,
    differentiate: Callable[[Axes], Features | None] = flat,
    columns: frozenset[int] | None = None,
) -> Features:
    """Features whose formula is found from their values."""

    def at(x: Array) -> Array:
        rows = on_host(x).reshape(-1, x.shape[-1])
        return np.broadcast_to(values(rows), (rank, len(rows))).T.reshape(*x.shape[:-1], rank)

    def pairs_vjp(s: Array, t: Array, weights: Array, gradient: Gradient) -> None:
        for side, other in ((s, t), (t, s)):
            spread = on_host(weights)[..., None] * at(other)
            spread = spread.sum(axis=tuple(np.flatnonzero(np.equal(side.shape[:-1], 1))))
            vjp(on_host(side).reshape(-1, side.shape[-1]), spread.reshape(-1, rank).T, gradient)

    def formula(s: Array, t: Array) -> Array:
        return to_device_of(np.einsum("...j,...j", at(s), at(t)), s)

    return Features(
        rank, values, vjp, Covariance(formula, pairs_vjp, columns=columns), None, differentiate
    )


def summed(terms: Iterable[Features]) -> Features | None:
    """Each feature is the sum of its like, as in the derivative of a product."""
    if len(parts := list(terms)) < 2:
        return parts[0] if parts else None

    def vjp(x: Array, weights: Array, gradient: Gradient) -> None:
        for part in parts:
            part.vjp(x, weights, gradient)

    return features_of(parts[0].rank, lambda x: reduce(np.add, (p.values(x) for p in parts)), vjp)


def side_by_side(terms: Sequence[Features]) -> Features | None:
    """The features of a sum."""
    formula = total(term.formula for term in terms)
    if formula is None or len(terms) == 1:
        return terms[0] if terms else None

    def vjp(x: Array, weights: Array, gradient: Gradient) -> None:
        for term in terms:
            term.vjp(x, weights[: term.rank], gradient)
            weights = weights[term.rank :]

    rank = sum(term.rank for term in terms)
    levels = tuple(level for term in terms for level in term.levels or ())
    return Features(
        rank,
        lambda x: np.concatenate([term.at(x) for term in terms]),
        vjp,
        formula,
        levels if len(levels) == rank else None,
    )


class ConstantFeature(Features):
    """One feature, which is the square root of a variance everywhere."""

    rank = 1
    levels: tuple[float]

    def __init__(self, variance: float) -> None:
        self.levels = (variance,)
        self.differentiate = flat

    def values(self, points: Array) -> Array:
        return np.array(math.sqrt(value_of(self.levels[0])), ndmin=2)

    def vjp(self, points: Array, weights: Array, gradient: Gradient) -> None:
        (variance,) = self.levels
        total = float(np.add.reduce(weights, None))
        gradient.add_logarithmic(variance, 0.5 * math.sqrt(value_of(variance)) * total)

    @cached_property
    def formula(self) -> Covariance:  # type: ignore[override]
        return level(self.levels[0])


class Basis(NamedTuple):
    """Features whose weights have a flat prior, scaled to about 1 at some data.

    Attributes
    ----------
    values, at
        With shape (rank, n): at the data, and as a function of other points.
    log_scale
        The sum of the logarithms of what they were divided by.
    """

    values: Array
    at: Callable[[Array], Array]
    log_scale: float
