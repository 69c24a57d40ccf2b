"""All that later times need of a series: its last state, together with the features' weights."""

from dataclasses import dataclass, replace

import numpy as np

from covary.inputs.arrays import Array
from covary.solvers.low_rank import LowRank, base_of
from covary.solvers.markov import Markov
from covary.solvers.markov.state_space import FilterState, StateSpaceModel
from covary.solvers.protocol import Solver, Whitened, from_innovations
from covary.structures import MarkovComponent, Structure, features_of
from covary.structures.algebra import MAX_STATE_SIZE
from covary.structures.dynamics import StaticState


@dataclass(frozen=True)
class OnlineFilter:
    """The weights are further entries of the state, which never move."""

    structure: Structure
    initial: FilterState

    @classmethod
    def of(cls, solver: Solver, path: Array) -> "OnlineFilter | None":
        """After one path, of shape (1, n). None if the solver is not a Markov one."""
        base = base_of(solver)
        rank = solver.rank if isinstance(solver, LowRank) else 0
        if not isinstance(base, Markov) or base.structure.state_size + rank > MAX_STATE_SIZE:
            return None
        state_space = StateSpaceModel(base.structure, base.points, base.diagonal)
        if not isinstance(solver, LowRank):
            return cls(base.structure, _through(state_space, path.copy())[1])
        (weights,), spread = solver.regress(path.copy())[0], solver.constraints.free_spread
        rows = np.vstack([path - weights @ solver.values, solver.values])
        time, state_root, means = _through(state_space, rows)[1]
        size = state_space.size
        root = np.zeros((size + rank,) * 2)
        root[:size, :size] = state_root
        root[:, size : size + len(spread)] = (spread @ np.hstack([-means[1:], np.eye(rank)])).T
        root = np.linalg.qr(root.T).R.T.copy()  # the filter takes a triangle
        still = MarkovComponent(
            StaticState(), features_of(rank, solver.at), base.structure.time_column
        )
        structure = replace(base.structure, components=(*base.structure.components, still))
        return cls(structure, FilterState(time, root, np.append(means[0], weights)[None]))

    def whiten(
        self, points: Array, diagonal: Array, paths: Array
    ) -> tuple[Whitened, "OnlineFilter"]:
        """Later observations, which are overwritten. Also the frontier after them."""
        initial = self.initial._replace(means=self.initial.means.repeat(len(paths), axis=0))
        inverse_std, end = _through(
            StateSpaceModel(self.structure, points, diagonal, initial), paths
        )
        return from_innovations(paths, inverse_std), replace(self, initial=end)

    def forecast(self, points: Array) -> tuple[Array, Array]:
        """The mean and the variance at later points."""
        state_space = StateSpaceModel(self.structure, points, np.full(1, np.inf), self.initial)
        errors = np.zeros((1, len(points)))
        (inverse_std, variance) = np.empty((2, len(points)))
        observed_size = np.concatenate(
            [
                start + np.arange(count)
                for start, (_, count) in zip(
                    state_space.layout[0], state_space.blocks, strict=False
                )
            ]
        )
        for chunk, PH, _ in state_space.filter(errors, inverse_std):
            variance[chunk.span] = np.einsum("in,ni->n", chunk.weights, PH[:, observed_size])
        return -errors[0], np.maximum(variance, 0)


def _through(state_space: StateSpaceModel, paths: Array) -> tuple[Array, FilterState]:
    inverse_std = np.empty(paths.shape[1])
    for _ in state_space.filter(paths, inverse_std, wants_end=True):
        pass
    return inverse_std, state_space.end
