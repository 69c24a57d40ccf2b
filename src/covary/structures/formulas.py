"""Covariance formulas and features, each with the rule that takes a derivative back through it."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product
from typing import NamedTuple, TypeVar

import numpy as np

from covary.devices import beside, on_host
from covary.inputs import Array
from covary.parameters import Gradient
from covary.readings import Axes

Formula = Callable[[Array, Array], Array]
"""Covariances between points of shape (..., d) that broadcast against each other."""

Move = Callable[[Array], Array]

Part = TypeVar("Part")


def inner(a: Array, b: Array) -> float:
    """The sum of a * b. Unlike a dot product, it leaves BLAS's threads asleep."""
    if a.shape != b.shape:
        a, b = np.broadcast_arrays(a, b)
    axes = "ijklmn"[: a.ndim]
    return float(np.einsum(f"{axes},{axes}", a, b))


def _nowhere(points: Array, spans: Array) -> Array:
    return points[:, :0]


def _flat(*axes: Axes) -> None:
    """The derivatives of what does not vary. Kernels refuse those that they lack before this."""


def _splits(axes: Axes) -> Iterator[tuple[Axes, Axes]]:
    """Every way to share some differentiations between two factors."""
    for sides in product((0, 1), repeat=len(axes)):
        first, second = (
            tuple(a for a, side in zip(axes, sides, strict=True) if side == k) for k in (0, 1)
        )
        yield first, second


def _among(chosen: Sequence[int] | None, axes: Axes) -> Axes:
    return axes if chosen is None else tuple(map(chosen.index, axes))


class Pinned(NamedTuple):
    """Of a process in one column that is 0 at `origin`, and has stationary increments.

    `increments(step)` is their covariance, at lags that are counted in steps.
    """

    origin: float
    increments: Callable[[float], "Covariance"]


@dataclass(frozen=True)
class Covariance:
    """A formula, and what is known of its form.

    Attributes
    ----------
    pull
        `pull(s, t, weights, gradient)` adds the gradient of sum(weights * formula).
    columns
        Those that it depends on. None stands for all.
    summands, factors
        If it is a sum or a product.
    placed
        `placed(points, spans)` gives coordinates in which near points are the most correlated.
        `spans` are the data's widths, for a kernel with no scale of its own.
    differentiate
        The rule for `derivative`.
    """

    formula: Formula
    pull: Callable[[Array, Array, Array, Gradient], None]
    stationary: bool = False
    pinned: Pinned | None = None
    columns: frozenset[int] | None = None
    summands: tuple["Covariance", ...] = ()
    factors: Callable[[], Sequence["Covariance"]] | None = None
    placed: Callable[[Array, Array], Array] = _nowhere
    differentiate: Callable[[Axes, Axes], "Covariance | None"] = _flat

    def __call__(self, s: Array, t: Array) -> Array:
        return self.formula(s, t)

    def depends_on(self, column: int) -> bool:
        return self.columns is None or column in self.columns

    def derivative(self, a: Axes, b: Axes) -> "Covariance | None":
        """Along the axes `a` of the first point and `b` of the second. None if that is zero."""
        if not all(map(self.depends_on, a + b)):
            return None
        return self.differentiate(a, b) if a or b else self

    @property
    def terms(self) -> tuple["Covariance", ...]:
        return self.summands or (self,)

    def __add__(self, other: "Covariance") -> "Covariance":
        def pull(s: Array, t: Array, weights: Array, gradient: Gradient) -> None:
            self.pull(s, t, weights, gradient)
            other.pull(s, t, weights, gradient)

        return Covariance(
            lambda s, t: self(s, t) + other(s, t),
            pull,
            self.stationary and other.stationary,
            columns=self._columns_with(other),
            summands=self.terms + other.terms,
            placed=self._placed_with(other),
            differentiate=lambda a, b: total(each.derivative(a, b) for each in (self, other)),
        )

    def __mul__(self, other: "Covariance") -> "Covariance":
        def pull(s: Array, t: Array, weights: Array, gradient: Gradient) -> None:
            self.pull(s, t, weights * other(s, t), gradient)
            other.pull(s, t, weights * self(s, t), gradient)

        def leibniz(a: Axes, b: Axes) -> Covariance | None:
            ways = product(_splits(a), _splits(b))
            pairs = ((self.derivative(i, k), other.derivative(j, m)) for (i, j), (k, m) in ways)
            return total(left * right for left, right in pairs if left and right)

        scale, scaled = (other, self) if other.columns == frozenset() else (self, other)
        is_scaled, own = scale.columns == frozenset(), scaled.pinned
        return Covariance(
            lambda s, t: self(s, t) * other(s, t),
            pull,
            self.stationary and other.stationary,
            Pinned(own.origin, lambda step: scale * own.increments(step))
            if is_scaled and own
            else None,
            self._columns_with(other),
            tuple(scale * term for term in scaled.summands) if is_scaled else (),
            lambda: [*self._as_factors(), *other._as_factors()],
            self._placed_with(other),
            leibniz,
        )

    def after(self, move: Move, chosen: Sequence[int] | None = None) -> "Covariance":
        """For points that are shifted, or of which the `chosen` columns are taken."""

        def differentiate(a: Axes, b: Axes) -> Covariance | None:
            own = self.derivative(_among(chosen, a), _among(chosen, b))
            return own and own.after(move, chosen)

        columns = self.columns
        if chosen is not None:
            columns = frozenset(chosen if columns is None else (chosen[j] for j in columns))
        return Covariance(
            lambda s, t: self(move(s), move(t)),
            lambda s, t, weights, gradient: self.pull(move(s), move(t), weights, gradient),
            self.stationary,
            None if chosen is None else self.pinned,
            columns,
            tuple(term.after(move, chosen) for term in self.summands),
            self.factors and (lambda: [each.after(move, chosen) for each in self._as_factors()]),
            lambda x, spans: self.placed(move(x), spans if chosen is None else move(spans)),
            differentiate,
        )

    def separated(self, count: int) -> list["Covariance"] | None:
        """As a product of one covariance for each of `count` columns, if it is one."""
        groups: list[list[Covariance]] = [[] for _ in range(count)]
        for factor in self._as_factors():
            if factor.columns is None or len(factor.columns) > 1:
                return None
            groups[min(factor.columns, default=0)].append(factor)
        return [reduce(Covariance.__mul__, group or [constant(1.0).formula]) for group in groups]

    def _as_factors(self) -> Sequence["Covariance"]:
        return self.factors() if self.factors else [self]

    def _placed_with(self, other: "Covariance") -> Callable[[Array, Array], Array]:
        # Squared distances add, so the shortest scale in each direction counts the most.
        return lambda x, spans: np.hstack([self.placed(x, spans), other.placed(x, spans)])

    def _columns_with(self, other: "Covariance") -> frozenset[int] | None:
        return (
            None if self.columns is None or other.columns is None else self.columns | other.columns
        )


def on_columns(chosen: Sequence[int]) -> Move:
    return lambda x: x[..., list(chosen)]


def total(terms: Iterable[Covariance | None]) -> Covariance | None:
    present = [term for term in terms if term]
    return combined(Covariance.__add__, present) if present else None


def combined(combine: Callable[[Part, Part], Part], parts: Sequence[Part]) -> Part:
    """As `reduce`. Many are halved first, or their formulas would nest too deeply to call."""
    if (half := len(parts) // 2) < 8:
        return reduce(combine, parts)
    return combine(combined(combine, parts[:half]), combined(combine, parts[half:]))


@dataclass(frozen=True)
class Features:
    """A covariance of finite rank: the sum over j of values_j(s) values_j(t).

    Attributes
    ----------
    values
        Maps points (n, d) to shape (rank, n), or (rank, 1) if they are constant.
    pull
        `pull(points, weights, gradient)` adds the gradient of sum(weights * values).
    levels
        Each feature's square, if they are constant.
    differentiate
        The rule for `derivative`.
    """

    rank: int
    values: Callable[[Array], Array]
    pull: Callable[[Array, Array, Gradient], None]
    formula: Covariance
    levels: tuple[float, ...] | None = None
    differentiate: Callable[[Axes], "Features | None"] = _flat

    def derivative(self, axes: Axes) -> "Features | None":
        """Of each feature. None if all are zero."""
        if not all(map(self.formula.depends_on, axes)):
            return None
        return self.differentiate(axes) if axes else self

    def at(self, points: Array) -> Array:
        return np.ascontiguousarray(np.broadcast_to(self.values(points), (self.rank, len(points))))

    def after(self, move: Move, chosen: Sequence[int] | None = None) -> "Features":
        def differentiate(axes: Axes) -> Features | None:
            own = self.derivative(_among(chosen, axes))
            return own and own.after(move, chosen)

        return Features(
            self.rank,
            lambda x: self.values(move(x)),
            lambda x, weights, gradient: self.pull(move(x), weights, gradient),
            self.formula.after(move, chosen),
            self.levels,
            differentiate,
        )

    def __mul__(self, other: "Features") -> "Features":
        rank = self.rank * other.rank

        def values(x: Array) -> Array:
            return (self.values(x)[:, None] * other.values(x)[None]).reshape(rank, -1)

        def pull(x: Array, weights: Array, gradient: Gradient) -> None:
            table = weights.reshape(self.rank, other.rank, -1)
            self.pull(x, (table * other.values(x)[None]).sum(axis=1), gradient)
            other.pull(x, (table * self.values(x)[:, None]).sum(axis=0), gradient)

        def leibniz(axes: Axes) -> Features | None:
            pairs = ((self.derivative(i), other.derivative(j)) for i, j in _splits(axes))
            return summed(left * right for left, right in pairs if left and right)

        levels = self.levels and other.levels and [a * b for a in self.levels for b in other.levels]
        formula = self.formula * other.formula
        return Features(rank, values, pull, formula, tuple(levels) if levels else None, leibniz)


def features_of(
    rank: int,
    values: Callable[[Array], Array],
    pull: Callable[[Array, Array, Gradient], None] = lambda x, weights, gradient: None,
    differentiate: Callable[[Axes], Features | None] = _flat,
    columns: frozenset[int] | None = None,
) -> Features:
    """Features whose formula is found from their values."""

    def at(x: Array) -> Array:
        rows = on_host(x).reshape(-1, x.shape[-1])
        return np.broadcast_to(values(rows), (rank, len(rows))).T.reshape(*x.shape[:-1], rank)

    def pull_pairs(s: Array, t: Array, weights: Array, gradient: Gradient) -> None:
        for own, other in ((s, t), (t, s)):
            spread = on_host(weights)[..., None] * at(other)
            spread = spread.sum(axis=tuple(np.flatnonzero(np.equal(own.shape[:-1], 1))))
            pull(on_host(own).reshape(-1, own.shape[-1]), spread.reshape(-1, rank).T, gradient)

    def formula(s: Array, t: Array) -> Array:
        return beside(np.einsum("...j,...j", at(s), at(t)), s)

    return Features(
        rank, values, pull, Covariance(formula, pull_pairs, columns=columns), None, differentiate
    )


def summed(terms: Iterable[Features]) -> Features | None:
    """Each feature is the sum of its like, as in the derivative of a product."""
    if len(parts := list(terms)) < 2:
        return parts[0] if parts else None

    def pull(x: Array, weights: Array, gradient: Gradient) -> None:
        for part in parts:
            part.pull(x, weights, gradient)

    return features_of(parts[0].rank, lambda x: reduce(np.add, (p.values(x) for p in parts)), pull)


def side_by_side(terms: Sequence[Features]) -> Features | None:
    """The features of a sum."""
    formula = total(term.formula for term in terms)
    if formula is None or len(terms) == 1:
        return terms[0] if terms else None

    def pull(x: Array, weights: Array, gradient: Gradient) -> None:
        for term in terms:
            term.pull(x, weights[: term.rank], gradient)
            weights = weights[term.rank :]

    rank = sum(term.rank for term in terms)
    levels = tuple(level for term in terms for level in term.levels or ())
    return Features(
        rank,
        lambda x: np.concatenate([term.at(x) for term in terms]),
        pull,
        formula,
        levels if len(levels) == rank else None,
    )


def constant(variance: float) -> Features:
    value = np.array([[math.sqrt(variance)]])
    formula = Covariance(
        lambda s, t: np.full(
            np.broadcast_shapes(s.shape[:-1], t.shape[:-1]), float(variance), like=s
        ),
        lambda s, t, weights, gradient: gradient.add(
            variance, float(weights.sum()) * float(variance)
        ),
        stationary=True,
        columns=frozenset(),
    )

    def pull(x: Array, weights: Array, gradient: Gradient) -> None:
        gradient.add(variance, 0.5 * value.item() * weights.sum())

    return Features(1, lambda x: value, pull, formula, (variance,))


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
