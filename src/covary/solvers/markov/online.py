"""All that later times need of a series: its last state, together with the features' weights."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from covary.inputs.arrays import Array
from covary.solvers.markov.state_space import FilterState, StateSpaceModel
from covary.solvers.markov.timeline import Timeline
from covary.solvers.protocol import FeatureWeights, Whitened, from_innovations
from covary.structures import MarkovComponent, Structure, features_of
from covary.structures.algebra import MAX_STATE_SIZE
from covary.structures.dynamics import StaticState


@dataclass(frozen=True)
class OnlineFilter:
    """A square-root Kalman filter, stopped at `time`."""

    structure: Structure
    time: float
    state: FilterState

    @classmethod
    def after(
        cls, model: StateSpaceModel, state: FilterState, paths: Array, inverse_std: Array
    ) -> OnlineFilter:
        """Filter the paths, in place, from `state`."""
        for _ in model.filter(state, paths, inverse_std):
            pass
        state.to_square_root()
        return cls(model.structure, float(model.timeline.times[-1]), state)

    def with_features(
        self, at: Callable[[Array], Array], weights: FeatureWeights
    ) -> OnlineFilter | None:
        """The weights become further entries of the state, which never move."""
        (mean,), spread, means = weights.mean, weights.spread, self.state.means
        size, rank = self.structure.state_size, len(mean)
        if size + rank > MAX_STATE_SIZE:
            return None
        root = np.zeros((size + rank,) * 2)
        root[:size, :size] = self.state.covariance
        root[:, size : size + len(spread)] = (spread @ np.hstack([-means[1:], np.eye(rank)])).T
        root = np.linalg.qr(root.T).R.T.copy()  # the filter takes a triangle
        static = MarkovComponent(StaticState(), features_of(rank, at), self.structure.time_column)
        structure = replace(self.structure, components=(*self.structure.components, static))
        state = FilterState(root, np.append(means[0], mean)[None], square_root=True)
        return OnlineFilter(structure, self.time, state)

    def whiten(self, points: Array, diagonal: Array, paths: Array) -> tuple[Whitened, OnlineFilter]:
        state, inverse_std = self.state.copy(), np.empty(len(points))
        state.means = state.means.repeat(len(paths), axis=0)
        later = self.after(self._model(points, diagonal), state, paths, inverse_std)
        return from_innovations(paths, inverse_std), later

    def forecast(self, points: Array) -> tuple[Array, Array]:
        model = self._model(points, np.full(1, np.inf))
        errors, (inverse_std, variance) = np.zeros((1, len(points))), np.empty((2, len(points)))
        pairs = zip(model.timeline.layout[0], model.timeline.blocks, strict=False)
        observed = np.concatenate([start + np.arange(count) for start, (_, count) in pairs])
        for chunk, PH in model.filter(self.state.copy(), errors, inverse_std):
            variance[chunk.span] = np.einsum("in,ni->n", chunk.H, PH[:, observed])
        return -errors[0], np.maximum(variance, 0)

    def _model(self, points: Array, noise: Array) -> StateSpaceModel:
        structure = self.structure
        timeline = Timeline(structure.blocks, points, structure.time_column, self.time)
        return StateSpaceModel(timeline, structure, noise, continues=True)
