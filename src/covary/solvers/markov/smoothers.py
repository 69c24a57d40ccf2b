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
from covary.inputs import EPSILON, Array
from covary.solvers.markov.timeline import Run, Timeline
from covary.solvers.protocol import Predictor
from covary.structures.matrices import new_matrix, variances
from covary.threads import prefetch

# Bryson-Frazier's relative error grows as the square of the ratio of variance to noise.
_DELICATE = 1e-4


def smoother_for(data: Timeline, points: Array) -> Predictor:
    delicate = any(
        data.has_little_noise(span, data.weights_at(span), _DELICATE) for span in data.spans
    )
    return (_RootSmoother if delicate else _BrysonFrazier)(data, points)


class _Smoother(ABC):
    def __init__(self, data: Timeline, points: Array) -> None:
        self.data, self.points = data, points
        count, both = len(data.points), np.concatenate([data.points, points])
        order = both[:, data.structure.time_column].argsort(kind="stable")  # which merges two runs
        self.is_new, merged = order >= count, both.take(order, axis=0)
        self.new, self.old = self.is_new.nonzero()[0], (~self.is_new).nonzero()[0]
        noise = np.full(len(merged), np.inf)
        noise[self.old] = data.noise
        self.timeline = Timeline(data.structure, merged, noise)
        self.scale = np.empty(len(merged))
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
        own = self.timeline
        parts = [own.rounding(run, own.floor(run)) for run in map(own.factored_run, own.spans)]
        return np.concatenate(parts)[self.old]

    def magnitude(self) -> Array:
        assert self.data.structure.rest
        return self.data.resolution**2 / EPSILON * variances(self.data.structure.rest, self.points)

    @abstractmethod
    def forward(self, paths: Array) -> list[Array]:
        """Filter the paths. Returns what the way back needs of each run."""

    @abstractmethod
    def backward_means(self, paths: Array, states: Array) -> None: ...

    @abstractmethod
    def backward_variances(self, out: Array) -> None: ...


class _BrysonFrazier(_Smoother):
    def forward(self, paths: Array) -> list[Array]:
        crosses = []
        for run, cross, _ in self.timeline.filter(paths, self.scale):
            crosses.append(cross)
            self._last_run = run
        return crosses

    def backward_means(self, paths: Array, states: Array) -> None:
        for span, gains in self._backwards():
            self.timeline.sweep(smooth_means, gains, span, states, paths)

    def backward_variances(self, out: Array) -> None:
        timeline = self.timeline
        loop = tuned(smooth_variances, timeline.blocks, len(out))
        adjoint = np.zeros((timeline.size, timeline.size))
        for span, (A, weights, cross, scale) in self._backwards():
            loop(timeline.layout, A, weights, cross, scale, adjoint, out[span])

    def _backwards(self) -> Iterator[tuple[slice, tuple[Array, ...]]]:
        def again(span: slice) -> Run:
            return self._last_run if span == self._last_run.span else self.timeline.run(span)

        runs = prefetch(again, self.timeline.spans[::-1])
        for run, cross in zip(runs, self.kept[::-1], strict=True):
            yield run.span, (run.A, run.weights, cross, self.scale[run.span])


class _RootSmoother(_Smoother):
    """It keeps only each run's first root, and filters that run again on the way back."""

    def forward(self, paths: Array) -> list[Array]:
        passes = self.timeline.filter(paths, self.scale, rooted=True)
        return [start.state for _, _, start in passes]

    def backward_means(self, paths: Array, states: Array) -> None:
        for span, back in self._backwards():
            self.timeline.sweep(root_smooth_means, (back,), span, states, paths)

    def backward_variances(self, out: Array) -> None:
        for _ in self._second_moments(out):
            pass

    def covariance(self) -> Array:
        size, row = self.timeline.size, len(self.points)
        out, carry, later = new_matrix(row, row), np.eye(size), np.zeros((size, row))
        self.kept = self.kept or self.forward(np.zeros((1, len(self.is_new))))
        for span, back, with_errors in self._second_moments(np.empty(len(self.is_new))):
            noise = self.timeline.noise[span]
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
        timeline = self.timeline

        def record(start: tuple[slice, Array]) -> tuple[slice, Array]:
            span, root = start
            back = np.empty((span.stop - span.start, *back_shape(timeline.size)))
            run, none, scale = timeline.run(span), np.empty((0, 0)), np.empty(len(back))
            timeline.advance(run, True, root.copy(), none, none, 0, scale, back=back)
            return span, back

        return prefetch(record, list(zip(timeline.spans, self.kept, strict=True))[::-1])
