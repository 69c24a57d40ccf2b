"""Prediction. New points join the data on one timeline, as observations with infinite noise."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from covary.compiled.kalman import smooth_means, smooth_variances
from covary.compiled.layouts import tuned
from covary.compiled.square_root import (
    back_shape,
    root_smooth_covariances,
    root_smooth_means,
    root_smooth_variances,
)
from covary.inputs.arrays import EPSILON, Array
from covary.runtime.threads import prefetch
from covary.solvers.markov.state_space import Chunk, FilterState, StateSpaceModel
from covary.solvers.markov.timeline import Timeline
from covary.solvers.protocol import Predictor
from covary.structures.matrices import new_matrix, variances

# Bryson-Frazier's relative error grows as the square of the ratio of variance to noise.
_ILL_CONDITIONED = 1e-4


def smoother_for(data: StateSpaceModel, points: Array) -> Predictor:
    spans = data.timeline.spans
    ill_conditioned = any(data.has_little_noise(span, _ILL_CONDITIONED) for span in spans)
    return (_RootSmoother if ill_conditioned else _BrysonFrazier)(data, points)


class _Smoother(ABC):
    def __init__(self, data: StateSpaceModel, points: Array) -> None:
        self.data, self.points = data, points
        count, both = len(data.timeline.points), np.concatenate([data.timeline.points, points])
        order = both[:, data.structure.time_column].argsort(
            kind="stable"
        )  # which merges two sorted lists
        self.is_new, merged = order >= count, both.take(order, axis=0)
        self.new, self.old = self.is_new.nonzero()[0], (~self.is_new).nonzero()[0]
        noise = np.full(len(merged), np.inf)
        noise[self.old] = data.noise
        self.timeline = Timeline(data.timeline.blocks, merged, data.structure.time_column)
        self.model = StateSpaceModel(self.timeline, data.structure, noise)
        self.inverse_std = np.empty(len(merged))
        self.kept: list[Array] = []

    def mean(self, paths: Array) -> Array:
        values = np.zeros((len(paths), len(self.is_new)))
        for row, path in zip(values, paths, strict=True):
            row[self.old] = path
        self.kept = self.forward(values)
        self.backward_means(values, np.zeros((len(paths), self.timeline.size)))
        return values.take(self.new, axis=1)

    def variance(self) -> Array:
        out = np.zeros(len(self.is_new))
        self.kept = self.kept or self.forward(out[None])
        self.backward_variances(out)
        return out[self.new]

    def covariance(self) -> Array:
        return _RootSmoother(self.data, self.points).covariance()

    def rounding(self) -> Array:
        if self.data.noise.all():  # only noise-free values are given any
            return np.zeros(1)
        parts = [
            self.model.rounding(chunk, self.model.floor(chunk))
            for chunk in map(self.model.factored_chunk, self.timeline.spans)
        ]
        return np.concatenate(parts)[self.old]

    def magnitude(self) -> Array:
        assert self.data.structure.full_rank
        return (
            self.data.resolution**2
            / EPSILON
            * variances(self.data.structure.full_rank, self.points)
        )

    @abstractmethod
    def forward(self, paths: Array) -> list[Array]:
        """Filter the paths. Returns what the way back needs of each chunk."""

    @abstractmethod
    def backward_means(self, paths: Array, states: Array) -> None: ...

    @abstractmethod
    def backward_variances(self, out: Array) -> None: ...


class _BrysonFrazier(_Smoother):
    def forward(self, paths: Array) -> list[Array]:
        PHs = []
        state = self.model.initial_state(len(paths))
        for chunk, PH in self.model.filter(state, paths, self.inverse_std):
            PHs.append(PH)
            self._last_chunk = chunk
        return PHs

    def backward_means(self, paths: Array, states: Array) -> None:
        for span, gains in self._backwards():
            self.model.sweep(smooth_means, gains, span, states, paths)

    def backward_variances(self, out: Array) -> None:
        loop = tuned(smooth_variances, self.timeline.blocks, len(out))
        adjoint = np.zeros((self.timeline.size, self.timeline.size))
        for span, (A, weights, PH, inverse_std) in self._backwards():
            loop(self.timeline.layout, A, weights, PH, inverse_std, adjoint, out[span])

    def _backwards(self) -> Iterator[tuple[slice, tuple[Array, ...]]]:
        def again(span: slice) -> Chunk:
            return self._last_chunk if span == self._last_chunk.span else self.model.chunk(span)

        chunks = prefetch(again, self.timeline.spans[::-1])
        for chunk, PH in zip(chunks, self.kept[::-1], strict=True):
            yield chunk.span, (chunk.A, chunk.H, PH, self.inverse_std[chunk.span])


class _RootSmoother(_Smoother):
    """It keeps only each chunk's first root, and filters that chunk again on the way back."""

    def forward(self, paths: Array) -> list[Array]:
        state, checkpoints = self.model.initial_state(len(paths), True), list[FilterState]()
        for _ in self.model.filter(state, paths, self.inverse_std, checkpoints):
            pass
        return [checkpoint.covariance for checkpoint in checkpoints]

    def backward_means(self, paths: Array, states: Array) -> None:
        for span, back in self._backwards():
            self.model.sweep(root_smooth_means, (back,), span, states, paths)

    def backward_variances(self, out: Array) -> None:
        for _ in self._second_moments(out):
            pass

    def covariance(self) -> Array:
        size, row = self.timeline.size, len(self.points)
        out, carry, later = new_matrix(row, row), np.eye(size), np.zeros((size, row))
        self.kept = self.kept or self.forward(np.zeros((1, len(self.is_new))))
        for span, back, with_errors in self._second_moments(np.empty(len(self.is_new))):
            noise = self.model.noise[span]
            row = root_smooth_covariances(back, noise, with_errors, row, carry, later, out)
        return out

    def _second_moments(self, out: Array) -> Iterator[tuple[slice, Array, Array]]:
        loop = tuned(root_smooth_variances, self.timeline.blocks, len(out))
        root = np.eye(self.timeline.size)
        for span, back in self._backwards():
            with_errors = np.empty((len(back), len(root)))
            loop(self.timeline.layout, back, root, out[span], with_errors)
            yield span, back, with_errors

    def _backwards(self) -> Iterator[tuple[slice, Array]]:

        def record(start: tuple[slice, Array]) -> tuple[slice, Array]:
            span, root = start
            back = np.empty((span.stop - span.start, *back_shape(self.timeline.size)))
            chunk = self.model.chunk(span)
            none = np.empty((0, 0))
            inverse_std = np.empty(len(back))
            self.model.advance(
                chunk, FilterState(root.copy(), none, True), none, 0, inverse_std, back=back
            )
            return span, back

        return prefetch(record, list(zip(self.timeline.spans, self.kept, strict=True))[::-1])
