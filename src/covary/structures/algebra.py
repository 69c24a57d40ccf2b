"""Every covariance, split into three parts: white + features + the rest."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from covary.compiled.layouts import Blocks
from covary.inputs.arrays import Array
from covary.parameters import value_of
from covary.structures.accumulation import AugmentedSDE
from covary.structures.dynamics import Dynamics, ProductSDE
from covary.structures.features import ConstantFeature, Features, side_by_side
from covary.structures.formulas import Covariance, Move, on_columns, total

MAX_STATE_SIZE = 96  # the filters keep a few state-sized matrices on a thread's stack


@dataclass(eq=False, slots=True)
class MarkovComponent:
    """A Markov process in one input column, times features: one independent copy a feature.

    `weights` is the observation matrix H: for each of the first `observed_size` entries of the
    state in turn, one feature a copy.
    """

    dynamics: Dynamics
    weights: Features
    column: int = 0
    observed_size: int = 1

    @property
    def copies(self) -> int:
        return self.weights.rank // self.observed_size

    @property
    def blocks(self) -> Blocks:
        observed = self.observed_size
        return ((self.dynamics.size, observed),) * (self.weights.rank // observed)

    def weights_at(self, points: Array) -> Array:
        """Shape (observed_size, copies, points). The last axis is 1 long if they are constant."""
        return self.weights.values(points).reshape(self.observed_size, self.copies, -1)

    def variance_bound(self, last: float) -> float:
        """An upper bound on its variance until the `last` time, if one is at hand."""
        if not (levels := self.weights.levels):
            return math.inf
        level = levels[0] if len(levels) == 1 else sum(levels)
        return value_of(level) * self.dynamics.variance_bound(last)

    def magnitude(self, weights: Array, t: Array) -> Array:
        """The variance, were the state's entries independent. Shape (1,) if it never changes."""
        weights = weights.reshape(self.observed_size, self.copies, -1)
        if isinstance(self.dynamics, AugmentedSDE):
            state_variance = self.dynamics.magnitudes(t)
        else:
            state_variance = self.dynamics.covariance(t).diagonal().T[: self.observed_size]
        return np.einsum("icn,icn,in->n", weights, weights, state_variance)


@dataclass(eq=False, slots=True)
class Structure:
    """A covariance as the sum of up to three parts.

    Attributes
    ----------
    white
        The part that is zero between distinct points.
    features
        The part of finite rank.
    full_rank
        All else.
    components
        That again, as a sum of Markov processes, if it is one.
    obstacle
        Otherwise, why it is not.
    known_psd
        Whether the covariance is valid by construction.
    leading
        The column to sort points by, if there are no components.
    """

    white: Covariance | None = None
    features: Features | None = None
    full_rank: Covariance | None = None
    components: tuple[MarkovComponent, ...] = ()
    obstacle: str = ""
    known_psd: bool = True
    leading: int = 0

    @property
    def rank(self) -> int:
        return self.features.rank if self.features else 0

    @property
    def state_size(self) -> int:
        return sum(component.dynamics.size * component.copies for component in self.components)

    @property
    def blocks(self) -> Blocks:
        """Of the state: the size of each, and how many of its entries are observed."""
        blocks: Blocks = ()
        for component in self.components:
            blocks += component.blocks
        return blocks

    @property
    def shape(self) -> tuple[object, ...]:
        """All that a solver's set-up may rely on."""
        rank = self.features.rank if self.features else 0
        return rank, self.full_rank is None, self.known_psd, self.blocks

    @property
    def time_column(self) -> int:
        return self.components[0].column if self.components else self.leading

    @property
    def correlated(self) -> Covariance | None:
        """Everything but the white part."""
        return total([self.features.formula if self.features else None, self.full_rank])

    @property
    def total(self) -> Covariance:
        return total([self.white, self.correlated]) or ConstantFeature(0.0).formula

    def after(self, move: Move, chosen: Sequence[int] | None = None) -> Structure:
        """This structure, applied to moved points. Markov components keep their times."""
        return replace(
            self,
            white=self.white and self.white.after(move, chosen),
            features=self.features and self.features.after(move, chosen),
            full_rank=self.full_rank and self.full_rank.after(move, chosen),
            components=tuple(
                replace(c, weights=c.weights.after(move, chosen)) for c in self.components
            ),
        )

    def on(self, columns: Sequence[int], count: int) -> Structure:
        """This structure, applied to some columns of points that have `count` of them."""
        moved = self.after(on_columns(columns), columns)
        components = tuple(
            replace(component, column=columns[component.column]) for component in moved.components
        )
        moved = replace(moved, components=components)
        if moved.white and len(columns) < count:
            ties = "a White term on only some columns ties distinct points together"
            return add(
                [replace(moved, white=None), Structure(full_rank=moved.white, obstacle=ties)]
            )
        return moved


def add(terms: Sequence[Structure]) -> Structure:
    """The rule for sums: each part adds to its like, and states lie side by side."""
    white, features, full_rank, components = [], [], [], list[MarkovComponent]()
    for term in terms:
        white.append(term.white)
        full_rank.append(term.full_rank)
        components += term.components
        if term.features:
            features.append(term.features)
    joined = side_by_side(features) if features else None
    return _inherit(Structure(total(white), joined, total(full_rank), tuple(components)), terms)


def multiply(a: Structure, b: Structure) -> Structure:
    """The rule for products: white absorbs everything, and features and states multiply out."""
    components = [
        replace(component, weights=component.weights * other.features)
        for this, other in ((a, b), (b, a))
        if other.features
        for component in this.components
    ]
    components += [
        MarkovComponent(
            ProductSDE(left.dynamics, right.dynamics),
            left.weights * right.weights,
            left.column,
        )
        for left in a.components
        for right in b.components
    ]
    white = [(a.white, b.total), (a.correlated, b.white)]
    full_rank = [
        (a.full_rank, b.correlated),
        (a.features.formula if a.features else None, b.full_rank),
    ]
    if not b.features:  # as one product, it may separate
        full_rank = [(a.correlated, b.full_rank)]
    return _inherit(
        Structure(
            white=total(f * g for f, g in white if f and g),
            features=a.features and b.features and a.features * b.features,
            full_rank=total(f * g for f, g in full_rank if f and g),
            components=tuple(components),
        ),
        [a, b],
    )


def _inherit(result: Structure, sources: Sequence[Structure]) -> Structure:
    """Pass on what the sources say of themselves. Keep a state-space form only if all have one."""
    obstacle = ""
    for source in sources:
        obstacle = obstacle or source.obstacle
        result.known_psd &= source.known_psd
    if not obstacle and len({each.time_column for each in sources if each.components}) > 1:
        obstacle = "its Markov terms run along different input columns"
    if not obstacle and result.state_size > MAX_STATE_SIZE:
        obstacle = f"its state would have more than {MAX_STATE_SIZE} entries"
    if result.full_rank and obstacle:
        result.components, result.obstacle = (), obstacle
    return result
