"""Every covariance, split into three parts: white + features + the rest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from covary.compiled.layouts import Blocks
from covary.inputs import Array
from covary.structures.accumulation import Accumulating
from covary.structures.dynamics import Dynamics, Kronecker
from covary.structures.features import Features, constant, side_by_side
from covary.structures.formulas import Covariance, Move, on_columns, total

MAX_STATE_SIZE = 96  # the filters keep a few state-sized matrices on a thread's stack


@dataclass(frozen=True)
class Chain:
    """A Markov process in one input column, times features: one independent copy a feature.

    If more of its state is `seen` than the first entry, `weights` has each entry's in turn.
    """

    dynamics: Dynamics
    weights: Features
    column: int = 0
    seen: int = 1

    @property
    def copies(self) -> int:
        return self.weights.rank // self.seen

    @property
    def blocks(self) -> Blocks:
        return ((self.dynamics.size, self.seen),) * self.copies

    def weights_at(self, points: Array) -> Array:
        """Shape (seen, copies, points). The last axis has length 1 if they are constant."""
        return self.weights.values(points).reshape(self.seen, self.copies, -1)

    def magnitude(self, weights: Array, t: Array) -> Array:
        """The variance, were the state's entries independent. Shape (1,) if it never changes."""
        if isinstance(self.dynamics, Accumulating):
            own = self.dynamics.magnitudes(t)
        else:
            own = self.dynamics.covariance(t).diagonal().T[: self.seen]
        return np.einsum("icn,icn,in->n", weights, weights, own)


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
    leading
        The column to sort points by, if there are no chains.
    """

    white: Covariance | None = None
    features: Features | None = None
    rest: Covariance | None = None
    chains: tuple[Chain, ...] = ()
    obstacle: str = ""
    proven: bool = True
    leading: int = 0

    @property
    def rank(self) -> int:
        return self.features.rank if self.features else 0

    @property
    def state_size(self) -> int:
        return sum(chain.dynamics.size * chain.copies for chain in self.chains)

    @property
    def time_column(self) -> int:
        return self.chains[0].column if self.chains else self.leading

    @property
    def correlated(self) -> Covariance | None:
        """Everything but the white part."""
        return total([self.features.formula if self.features else None, self.rest])

    @property
    def total(self) -> Covariance:
        return total([self.white, self.correlated]) or constant(0.0).formula

    def after(self, move: Move, chosen: Sequence[int] | None = None) -> "Structure":
        """This structure, applied to moved points. Chains keep their times."""
        return replace(
            self,
            white=self.white and self.white.after(move, chosen),
            features=self.features and self.features.after(move, chosen),
            rest=self.rest and self.rest.after(move, chosen),
            chains=tuple(replace(c, weights=c.weights.after(move, chosen)) for c in self.chains),
        )

    def on(self, columns: Sequence[int], count: int) -> "Structure":
        """This structure, applied to some columns of points that have `count` of them."""
        moved = self.after(on_columns(columns), columns)
        chains = tuple(replace(chain, column=columns[chain.column]) for chain in moved.chains)
        moved = replace(moved, chains=chains)
        if moved.white and len(columns) < count:
            ties = "a White term on only some columns ties distinct points together"
            return add([replace(moved, white=None), Structure(rest=moved.white, obstacle=ties)])
        return moved


def add(terms: Sequence[Structure]) -> Structure:
    """The rule for sums: each part adds to its like, and states lie side by side."""
    return _settle(
        Structure(
            white=total(term.white for term in terms),
            features=side_by_side([term.features for term in terms if term.features]),
            rest=total(term.rest for term in terms),
            chains=tuple(chain for term in terms for chain in term.chains),
        ),
        terms,
    )


def multiply(a: Structure, b: Structure) -> Structure:
    """The rule for products: white absorbs everything, and features and states multiply out."""
    chains = [
        replace(chain, weights=chain.weights * other.features)
        for own, other in ((a, b), (b, a))
        if other.features
        for chain in own.chains
    ]
    chains += [
        Chain(
            Kronecker(left.dynamics, right.dynamics),
            left.weights * right.weights,
            left.column,
        )
        for left in a.chains
        for right in b.chains
    ]
    white = [(a.white, b.total), (a.correlated, b.white)]
    rest = [(a.rest, b.correlated), (a.features.formula if a.features else None, b.rest)]
    if not b.features:  # as one product, it may separate
        rest = [(a.correlated, b.rest)]
    return _settle(
        Structure(
            white=total(f * g for f, g in white if f and g),
            features=a.features and b.features and a.features * b.features,
            rest=total(f * g for f, g in rest if f and g),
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
    return result if all(source.proven for source in sources) else replace(result, proven=False)
