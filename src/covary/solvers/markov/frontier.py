"""All that later times need of a series: its last state, together with the features' weights."""

from dataclasses import dataclass, replace

import numpy as np

from covary.inputs import Array
from covary.solvers.low_rank import LowRank, base_of
from covary.solvers.markov import Markov
from covary.solvers.markov.timeline import Past, Timeline
from covary.solvers.protocol import Solver, Whitened, from_innovations
from covary.structures import Chain, Structure, features_of
from covary.structures.algebra import MAX_STATE_SIZE
from covary.structures.dynamics import Still


@dataclass(frozen=True)
class Frontier:
    """The weights are further entries of the state, which never move."""

    structure: Structure
    past: Past

    @classmethod
    def of(cls, solver: Solver, path: Array) -> "Frontier | None":
        """After one path, of shape (1, n). None if the solver is not a Markov one."""
        base = base_of(solver)
        rank = solver.rank if isinstance(solver, LowRank) else 0
        if not isinstance(base, Markov) or base.structure.state_size + rank > MAX_STATE_SIZE:
            return None
        timeline = Timeline(base.structure, base.points, base.diagonal)
        if not isinstance(solver, LowRank):
            return cls(base.structure, _through(timeline, path.copy())[1])
        (weights,), spread = solver.regress(path.copy())[0], solver.constraints.free_spread
        rows = np.vstack([path - weights @ solver.values, solver.values])
        time, own, means = _through(timeline, rows)[1]
        size = timeline.size
        root = np.zeros((size + rank,) * 2)
        root[:size, :size] = own
        root[:, size : size + len(spread)] = (spread @ np.hstack([-means[1:], np.eye(rank)])).T
        root = np.linalg.qr(root.T).R.T.copy()  # the filter takes a triangle
        still = Chain(Still(), features_of(rank, solver.at), base.structure.time_column)
        structure = replace(base.structure, chains=(*base.structure.chains, still))
        return cls(structure, Past(time, root, np.append(means[0], weights)[None]))

    def whiten(self, points: Array, diagonal: Array, paths: Array) -> tuple[Whitened, "Frontier"]:
        """Later observations, which are overwritten. Also the frontier after them."""
        past = self.past._replace(means=self.past.means.repeat(len(paths), axis=0))
        scale, end = _through(Timeline(self.structure, points, diagonal, past), paths)
        return from_innovations(paths, scale), replace(self, past=end)

    def forecast(self, points: Array) -> tuple[Array, Array]:
        """The mean and the variance at later points."""
        timeline = Timeline(self.structure, points, np.full(1, np.inf), self.past)
        errors, (scale, variance) = np.zeros((1, len(points))), np.empty((2, len(points)))
        seen = np.concatenate(
            [
                start + np.arange(count)
                for start, (_, count) in zip(timeline.layout[0], timeline.blocks, strict=False)
            ]
        )
        for run, cross, _ in timeline.filter(errors, scale):
            variance[run.span] = np.einsum("in,ni->n", run.weights, cross[:, seen])
        return -errors[0], np.maximum(variance, 0)


def _through(timeline: Timeline, paths: Array) -> tuple[Array, Past]:
    scale = np.empty(paths.shape[1])
    for _ in timeline.filter(paths, scale, wants_end=True):
        pass
    return scale, timeline.end
