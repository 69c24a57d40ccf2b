"""Every covariance, split into three parts: white + features + the rest."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from covary.inputs import Array
from covary.structures.dynamics import Dynamics, Kronecker

Formula = Callable[[Array, Array], Array]
"""Covariances between points of shape (..., d) that broadcast against each other."""

MAX_STATE_SIZE = 96  # the filters keep a few state-sized matrices on a thread's stack


@dataclass(frozen=True)
class Features:
    """A covariance of finite rank: the sum over j of values_j(s) values_j(t).

    `values` maps points (n, d) to shape (rank, n), or (rank, 1) if they are constant.
    """

    rank: int
    values: Callable[[Array], Array]
    formula: Formula

    def at(self, points: Array) -> Array:
        return np.ascontiguousarray(np.broadcast_to(self.values(points), (self.rank, len(points))))


@dataclass(frozen=True)
class Chain:
    """A Markov process in one input column, times features: one independent copy a feature."""

    dynamics: Dynamics
    weights: Features
    column: int = 0

    @property
    def blocks(self) -> tuple[int, ...]:
        return (self.dynamics.size,) * self.weights.rank

    def variance(self, weights: Array, t: Array) -> Array:
        """At times where the weights have these values. Shape (1,) if it never changes."""
        return (weights * weights).sum(axis=0) * self.dynamics.covariance(t)[0, 0]


@dataclass(frozen=True)
class Structure:
    """A covariance as the sum of up to three parts.

    Attributes
    ----------
    white
        The part that is zero between distinct points.
    features
        The part of finite rank.
    rest
        All else.
    chains
        The rest again, as a sum of Markov processes, if it is one.
    obstacle
        Otherwise, why it is not.
    proven
        Whether the covariance is valid by construction.
    """

    white: Formula | None = None
    features: Features | None = None
    rest: Formula | None = None
    chains: tuple[Chain, ...] = ()
    obstacle: str = ""
    proven: bool = True

    @property
    def rank(self) -> int:
        return self.features.rank if self.features else 0

    @property
    def state_size(self) -> int:
        return sum(chain.dynamics.size * chain.weights.rank for chain in self.chains)

    @property
    def time_column(self) -> int:
        return self.chains[0].column if self.chains else 0

    @property
    def correlated(self) -> Formula | None:
        """Everything but the white part."""
        return _add_formulas([self.features.formula if self.features else None, self.rest])

    @property
    def total(self) -> Formula:
        return _add_formulas([self.white, self.correlated]) or constant(0.0).formula

    def after(self, move: Callable[[Array], Array]) -> "Structure":
        """This structure, applied to moved points. Chains keep their times."""

        def formula(inner: Formula) -> Formula:
            return lambda s, t: inner(move(s), move(t))

        def features(inner: Features) -> Features:
            return Features(inner.rank, lambda x: inner.values(move(x)), formula(inner.formula))

        return replace(
            self,
            white=formula(self.white) if self.white else None,
            features=features(self.features) if self.features else None,
            rest=formula(self.rest) if self.rest else None,
            chains=tuple(replace(chain, weights=features(chain.weights)) for chain in self.chains),
        )

    def on(self, columns: Sequence[int], total: int) -> "Structure":
        """This structure, applied to some columns of points that have `total` of them."""
        moved = self.after(lambda x: x[..., list(columns)])
        chains = tuple(replace(chain, column=columns[chain.column]) for chain in moved.chains)
        moved = replace(moved, chains=chains)
        if moved.white and len(columns) < total:
            ties = "a White term on only some columns ties distinct points together"
            return add([replace(moved, white=None), Structure(rest=moved.white, obstacle=ties)])
        return moved


def constant(variance: float) -> Features:
    value = np.full((1, 1), math.sqrt(variance))
    return Features(
        1,
        lambda x: value,
        lambda s, t: np.full(np.broadcast_shapes(s.shape[:-1], t.shape[:-1]), variance),
    )


def add(terms: Sequence[Structure]) -> Structure:
    """The rule for sums: each part adds to its like, and states lie side by side."""
    return _settle(
        Structure(
            white=_add_formulas(term.white for term in terms),
            features=_add_features([term.features for term in terms if term.features]),
            rest=_add_formulas(term.rest for term in terms),
            chains=tuple(chain for term in terms for chain in term.chains),
        ),
        terms,
    )


def multiply(a: Structure, b: Structure) -> Structure:
    """The rule for products: white absorbs everything, and features and states multiply out."""
    chains = [
        Chain(chain.dynamics, _multiply_features(chain.weights, other.features), chain.column)
        for own, other in ((a, b), (b, a))
        if other.features
        for chain in own.chains
    ]
    chains += [
        Chain(
            Kronecker(left.dynamics, right.dynamics),
            _multiply_features(left.weights, right.weights),
            left.column,
        )
        for left in a.chains
        for right in b.chains
    ]
    white = [(a.white, b.total), (a.correlated, b.white)]
    rest = [(a.rest, b.correlated), (a.features.formula if a.features else None, b.rest)]
    return _settle(
        Structure(
            white=_add_formulas(_multiply_formulas(f, g) for f, g in white if f and g),
            features=a.features and b.features and _multiply_features(a.features, b.features),
            rest=_add_formulas(_multiply_formulas(f, g) for f, g in rest if f and g),
            chains=tuple(chains),
        ),
        [a, b],
    )


def _settle(result: Structure, sources: Sequence[Structure]) -> Structure:
    """Pass on what the sources say of themselves, and keep the chains only if they are whole."""
    obstacles = [source.obstacle for source in sources if source.obstacle]
    if len({source.time_column for source in sources if source.chains}) > 1:
        obstacles.append("its Markov terms run along different input columns")
    if result.state_size > MAX_STATE_SIZE:
        obstacles.append(f"its state would have more than {MAX_STATE_SIZE} entries")
    if result.rest and obstacles:
        result = replace(result, chains=(), obstacle=obstacles[0])
    return replace(result, proven=all(source.proven for source in sources))


def _add_formulas(formulas: Iterable[Formula | None]) -> Formula | None:
    terms = [formula for formula in formulas if formula]
    if len(terms) < 2:
        return terms[0] if terms else None
    return lambda s, t: sum((term(s, t) for term in terms[1:]), terms[0](s, t))


def _multiply_formulas(f: Formula, g: Formula) -> Formula:
    return lambda s, t: f(s, t) * g(s, t)


def _add_features(terms: Sequence[Features]) -> Features | None:
    formula = _add_formulas(term.formula for term in terms)
    if formula is None or len(terms) == 1:
        return terms[0] if terms else None
    rank = sum(term.rank for term in terms)
    return Features(rank, lambda x: np.concatenate([term.at(x) for term in terms]), formula)


def _multiply_features(a: Features, b: Features) -> Features:
    def values(x: Array) -> Array:
        return (a.values(x)[:, None] * b.values(x)[None]).reshape(a.rank * b.rank, -1)

    return Features(a.rank * b.rank, values, _multiply_formulas(a.formula, b.formula))
