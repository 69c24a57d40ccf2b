"""Covariance formulas, each with the rule that takes a derivative back through it."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from itertools import product
from typing import NamedTuple

import numpy as np

from covary.inputs.arrays import Array
from covary.inputs.functionals import Axes
from covary.parameters import Gradient, value_of
from covary.runtime.devices import device_of

Formula = Callable[[Array, Array], Array]
"""Covariances between points of shape (..., d) that broadcast against each other."""

Move = Callable[[Array], Array]


def inner(a: Array, b: Array) -> float:
    """The sum of a * b. Unlike a dot product, it leaves BLAS's threads asleep."""
    if a.shape != b.shape:
        a, b = np.broadcast_arrays(a, b)
    axes = "ijklmn"[: a.ndim]
    return float(np.einsum(f"{axes},{axes}", a, b))


def _nowhere(points: Array, spans: Array) -> Array:
    return points[:, :0]


def flat(*axes: Axes) -> None:
    """The derivatives of what does not vary. Kernels refuse those that they lack before this."""


def splits(axes: Axes) -> Iterator[tuple[Axes, Axes]]:
    """Every way to share some differentiations between two factors."""
    for sides in product((0, 1), repeat=len(axes)):
        first, second = (
            tuple(a for a, side in zip(axes, sides, strict=True) if side == k) for k in (0, 1)
        )
        yield first, second


def among(chosen: Sequence[int] | None, axes: Axes) -> Axes:
    return axes if chosen is None else tuple(map(chosen.index, axes))


class Pinned(NamedTuple):
    """Of a process in one column that is 0 at `origin`, and has stationary increments.

    `increments(step)` is their covariance, at lags that are counted in steps.
    """

    origin: float
    increments: Callable[[float], Covariance]


@dataclass(eq=False, slots=True)
class Covariance:
    """A formula, and what is known of its form.

    Attributes
    ----------
    vjp
        `vjp(s, t, weights, gradient)` adds the gradient of sum(weights * formula).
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
    vjp: Callable[[Array, Array, Array, Gradient], None]
    stationary: bool = False
    pinned: Pinned | None = None
    columns: frozenset[int] | None = None
    summands: tuple[Covariance, ...] = ()
    factors: Callable[[], Sequence[Covariance]] | None = None
    placed: Callable[[Array, Array], Array] = _nowhere
    differentiate: Callable[[Axes, Axes], Covariance | None] = flat

    def __call__(self, s: Array, t: Array) -> Array:
        return self.formula(s, t)

    def depends_on(self, column: int) -> bool:
        return self.columns is None or column in self.columns

    def derivative(self, a: Axes, b: Axes) -> Covariance | None:
        """Along the axes `a` of the first point and `b` of the second. None if that is zero."""
        if not all(map(self.depends_on, a + b)):
            return None
        return self.differentiate(a, b) if a or b else self

    @property
    def terms(self) -> tuple[Covariance, ...]:
        return self.summands or (self,)

    def __add__(self, other: Covariance) -> Covariance:
        return _Sum((self, other))

    def __mul__(self, other: Covariance) -> Covariance:
        def vjp(s: Array, t: Array, weights: Array, gradient: Gradient) -> None:
            self.vjp(s, t, weights * other(s, t), gradient)
            other.vjp(s, t, weights * self(s, t), gradient)

        def leibniz(a: Axes, b: Axes) -> Covariance | None:
            ways = product(splits(a), splits(b))
            pairs = ((self.derivative(i, k), other.derivative(j, m)) for (i, j), (k, m) in ways)
            return total(left * right for left, right in pairs if left and right)

        scale, scaled = (other, self) if other.columns == frozenset() else (self, other)
        is_scaled, pinned = scale.columns == frozenset(), scaled.pinned
        return Covariance(
            lambda s, t: self(s, t) * other(s, t),
            vjp,
            self.stationary and other.stationary,
            Pinned(pinned.origin, lambda step: scale * pinned.increments(step))
            if is_scaled and pinned
            else None,
            _columns_of((self, other)),
            tuple(scale * term for term in scaled.summands) if is_scaled else (),
            lambda: [*self._as_factors(), *other._as_factors()],
            partial(_placed_by, (self, other)),
            leibniz,
        )

    def after(self, move: Move, chosen: Sequence[int] | None = None) -> Covariance:
        """For points that are shifted, or of which the `chosen` columns are taken."""

        def differentiate(a: Axes, b: Axes) -> Covariance | None:
            inner = self.derivative(among(chosen, a), among(chosen, b))
            return inner and inner.after(move, chosen)

        columns = self.columns
        if chosen is not None:
            columns = frozenset(chosen if columns is None else (chosen[j] for j in columns))
        return Covariance(
            lambda s, t: self(move(s), move(t)),
            lambda s, t, weights, gradient: self.vjp(move(s), move(t), weights, gradient),
            self.stationary,
            None if chosen is None else self.pinned,
            columns,
            tuple(term.after(move, chosen) for term in self.summands),
            self.factors and (lambda: [each.after(move, chosen) for each in self._as_factors()]),
            lambda x, spans: self.placed(move(x), spans if chosen is None else move(spans)),
            differentiate,
        )

    def separated(self, count: int) -> list[Covariance] | None:
        """As a product of one covariance for each of `count` columns, if it is one."""
        groups: list[list[Covariance]] = [[] for _ in range(count)]
        for factor in self._as_factors():
            if factor.columns is None or len(factor.columns) > 1:
                return None
            groups[min(factor.columns, default=0)].append(factor)
        return [reduce(Covariance.__mul__, group or [level(1.0)]) for group in groups]

    def _as_factors(self) -> Sequence[Covariance]:
        return self.factors() if self.factors else [self]


class _Sum(Covariance):
    """What is known of its form is found on demand, as a Markov solver never asks."""

    def __init__(self, parts: Sequence[Covariance]) -> None:
        self._parts = parts
        self.pinned = self.factors = None

    def formula(self, s: Array, t: Array) -> Array:
        return reduce(operator.add, (part.formula(s, t) for part in self._parts))

    def vjp(self, s: Array, t: Array, weights: Array, gradient: Gradient) -> None:
        for part in self._parts:
            part.vjp(s, t, weights, gradient)

    def placed(self, points: Array, spans: Array) -> Array:
        return _placed_by(self._parts, points, spans)

    def differentiate(self, a: Axes, b: Axes) -> Covariance | None:
        return total(part.derivative(a, b) for part in self._parts)

    @cached_property
    def stationary(self) -> bool:  # type: ignore[override]
        return all(part.stationary for part in self._parts)

    @cached_property
    def columns(self) -> frozenset[int] | None:  # type: ignore[override]
        return _columns_of(self._parts)

    @cached_property
    def summands(self) -> tuple[Covariance, ...]:  # type: ignore[override]
        return tuple(term for part in self._parts for term in part.terms)


def _placed_by(parts: Sequence[Covariance], points: Array, spans: Array) -> Array:
    # Squared distances add, so the shortest scale in each direction counts the most.
    return np.hstack([part.placed(points, spans) for part in parts])


def _columns_of(parts: Sequence[Covariance]) -> frozenset[int] | None:
    known = [part.columns for part in parts if part.columns is not None]
    return frozenset().union(*known) if len(known) == len(parts) else None


def on_columns(chosen: Sequence[int]) -> Move:
    return lambda x: x[..., list(chosen)]


def total(terms: Iterable[Covariance | None]) -> Covariance | None:
    present = [term for term in terms if term]
    return _Sum(present) if len(present) > 1 else present[0] if present else None


def combined[Part](combine: Callable[[Part, Part], Part], parts: Sequence[Part]) -> Part:
    """As `reduce`. Many are halved first, or their formulas would nest too deeply to call."""
    if (half := len(parts) // 2) < 8:
        return reduce(combine, parts)
    return combine(combined(combine, parts[:half]), combined(combine, parts[half:]))


def level(variance: float) -> Covariance:
    """The same for every pair."""

    def formula(s: Array, t: Array) -> Array:
        shape = np.broadcast_shapes(s.shape[:-1], t.shape[:-1])
        return device_of(s).xp.full(shape, float(value_of(variance)))

    def vjp(s: Array, t: Array, weights: Array, gradient: Gradient) -> None:
        gradient.add(variance, float(weights.sum()))

    return Covariance(formula, vjp, stationary=True, columns=frozenset())
