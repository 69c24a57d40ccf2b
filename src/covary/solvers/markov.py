"""Sums of Markov processes along one column, by Kalman filtering and smoothing: O(n + m).

Time is taken in runs. Other threads work out the next runs' transitions while the recursion,
which cannot be shared, goes through the present one.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from covary.compiled import kalman
from covary.compiled.kalman import Loop
from covary.compiled.normals import Stream, add_normals, standard_normals
from covary.compiled.threads import TILE, for_each, prefetch, row_groups, slices
from covary.compiled.transitions import cholesky
from covary.inputs import EPSILON, Array
from covary.solvers.protocol import Predictor, Whitened, from_innovations
from covary.structures import Structure
from covary.structures.matrices import covariance_matrix

_DELICATE = 1e-6  # below this ratio of noise to variance, the plain filter loses too many digits
_RESOLUTION = 16 * EPSILON  # a standard deviation this far below the prior's is rounding error
_WORTH_UNROLLING = 100_000  # steps; shorter jobs share one loop and so never wait for a compiler
_LARGEST_UNROLLED = 12


class _Run(NamedTuple):
    """Consecutive time steps, in the form that the loops in `kalman` take."""

    span: slice
    A: Array
    Q: Array
    weights: Array
    noise: Array
    variance: Array


class Markov:
    def __init__(self, structure: Structure, points: Array, diagonal: Array) -> None:
        self.structure, self.points, self.diagonal = structure, points, diagonal
        self.times = points[:, structure.time_column]
        self.blocks = sum((chain.blocks for chain in structure.chains), ())
        self.layout = kalman.layout_of(self.blocks)
        # The odd length keeps the rows of A and Q from competing for the same cache lines.
        self.spans = slices(len(points), max(256, 2 * TILE // int(self.layout[1, -1] + 2)) | 8)

    def draw(self, out: Array, key: int, first: int) -> None:
        paths, count = out.shape
        states = [np.zeros((paths, size)) for size in self.blocks]

        def simulate(run: _Run, rows: slice) -> None:
            for block, size in enumerate(self.blocks):
                entries = slice(*self.layout[1, block : block + 2])
                start = ((first + rows.start) * count + run.span.start) * size
                wanted = out[rows, run.span].size * size
                _for_size(kalman.simulate, (size,), out.size)(
                    kalman.layout_of((size,)),
                    run.A[entries],
                    run.Q[entries],
                    run.weights[block],
                    standard_normals(key, Stream.STATES + block, start, wanted),
                    run.span.start,
                    block == 0,
                    states[block][rows],
                    out[rows],
                )

        # A group's normals must adjoin in their stream: whole paths, or a part of one.
        groups = row_groups(paths, count) if len(self.spans) == 1 else slices(paths, 1)
        for run in prefetch(lambda span: self._factor_steps(self.run(span)), self.spans):
            for_each(partial(simulate, run), groups)
        if self.diagonal.any():
            add_normals(out, self.diagonal, key, Stream.WHITE, first)

    def whiten(self, paths: Array) -> Whitened:
        scale, slack = np.empty(len(self.points)), None
        for run, _ in self.filter(paths, scale):
            if sum(self.blocks) > 1 and not scale[run.span].all():
                slack = np.zeros(len(scale)) if slack is None else slack
                slack[run.span] = _RESOLUTION * np.sqrt(run.variance)
        return from_innovations(paths, scale, slack)

    def predictor(self, points: Array) -> Predictor:
        return _Smoother(self, points)

    def run(self, span: slice) -> _Run:
        points, t = self.points[span], self.times[span]
        s = self.times[span.start - 1 : span.stop - 1] if span.start else np.append(t[0], t[:-1])
        A, Q = np.empty((2, self.layout[1, -1], len(t)))
        weights, variance, block = np.empty((len(self.blocks), len(t))), np.zeros(1), 0
        for chain in self.structure.chains:
            dynamics, copies = chain.dynamics, chain.weights.rank
            entries = slice(self.layout[1, block], self.layout[1, block + copies])
            a, q = (M[entries].reshape(copies, dynamics.size, dynamics.size, -1) for M in (A, Q))
            dynamics.step(s, t, a[0], q[0])
            if span.start == 0:  # the state starts at zero, and its first step is to the prior
                q[0, :, :, :1] = dynamics.covariance(t[:1])
            a[1:], q[1:] = a[0], q[0]
            weights[block : block + copies] = values = chain.weights.values(points)
            variance = variance + (values * values).sum(axis=0) * dynamics.covariance(t)[0, 0]
            block += copies
        noise = self.diagonal[span] if len(self.diagonal) > 1 else np.full(len(t), self.diagonal[0])
        return _Run(span, A, Q, weights, noise, variance)

    def filter(self, paths: Array, scale: Array) -> Iterator[tuple[_Run, Array]]:
        """Replace one or more paths by their innovations and fill `scale`, yielding each `cross`."""
        size, steps = sum(self.blocks), len(self.points)
        state, means, rooted = np.zeros((size, size)), np.zeros((len(paths), size)), False
        for run, delicate in prefetch(self._run_and_caution, self.spans):
            span, cross = run.span, np.empty((len(run.noise), size))
            model = (self.layout, run.A, run.Q, run.weights, run.noise)
            if delicate and not rooted:
                cholesky(state[:, :, None])
                state, rooted = np.tril(state), True
            if rooted:
                self._factor_steps(run)
                floor = np.full(len(cross), _RESOLUTION**2 * run.variance)
                _for_size(kalman.root_filter, self.blocks, steps)(
                    *model, floor, state, cross, scale[span]
                )
            else:
                _for_size(kalman.covariance_filter, self.blocks, steps)(
                    *model, state, means[0], cross, scale[span], paths[0, span]
                )
            left = slice(0 if rooted else 1, None)
            self.sweep(kalman.innovate, run, cross, scale[span], means[left], paths[left])
            yield run, cross

    def sweep(
        self, loop: Loop, run: _Run, cross: Array, scale: Array, states: Array, paths: Array
    ) -> None:
        """Take all paths through a run, by `kalman.innovate` or `kalman.smooth_means`."""
        model = (self.layout, run.A, run.weights, cross, scale, run.span.start)
        fitted = _for_size(loop, self.blocks, paths.size)
        for_each(
            lambda rows: fitted(*model, states[rows], paths[rows]),
            row_groups(len(paths), len(scale)),
        )

    def _run_and_caution(self, span: slice) -> tuple[_Run, bool]:
        run = self.run(span)
        return run, sum(self.blocks) > 1 and bool((run.noise < _DELICATE * run.variance).any())

    def _factor_steps(self, run: _Run) -> _Run:
        for size, entry in zip(self.blocks, self.layout[1], strict=False):
            cholesky(run.Q[entry : entry + size * size].reshape(size, size, -1))
        return run


def _for_size(loop: Loop, blocks: tuple[int, ...], steps: int) -> Loop:
    worthwhile = steps >= _WORTH_UNROLLING and sum(blocks) <= _LARGEST_UNROLLED
    return kalman.unrolled(loop, blocks) if worthwhile else loop


class _Smoother:
    """New points join the data on one timeline, as observations with infinite noise."""

    def __init__(self, data: Markov, points: Array) -> None:
        self.data, self.points = data, points
        before = np.searchsorted(data.times, points[:, data.structure.time_column], side="right")
        self.is_new = np.zeros(len(data.points) + len(points), dtype=bool)
        self.is_new[before + np.arange(len(points))] = True
        merged = np.empty((len(self.is_new), points.shape[1]))
        merged[self.is_new], merged[~self.is_new] = points, data.points
        noise = np.full(len(merged), np.inf)
        noise[~self.is_new] = data.diagonal
        self.timeline = Markov(data.structure, merged, noise)
        self._gains: tuple[Array, Array] | None = None

    def mean(self, paths: Array) -> Array:
        timeline = self.timeline
        values = np.zeros((len(paths), len(self.is_new)))
        values[:, ~self.is_new] = paths
        cross, scale = self._filter(values)
        adjoints = np.zeros((len(paths), cross.shape[1]))
        for run in prefetch(timeline.run, timeline.spans[::-1]):
            span = run.span
            timeline.sweep(kalman.smooth_means, run, cross[span], scale[span], adjoints, values)
        return values.compress(self.is_new, axis=1)

    def variance(self) -> Array:
        timeline, out = self.timeline, np.zeros(len(self.is_new))
        cross, scale = self._gains or self._filter(out[None])
        adjoint = np.zeros((cross.shape[1],) * 2)
        smooth = _for_size(kalman.smooth_variances, timeline.blocks, len(out))
        for run in prefetch(timeline.run, timeline.spans[::-1]):
            span = run.span
            smooth(timeline.layout, run.A, run.weights, cross[span], scale[span], adjoint, out[span])
        return out[self.is_new]

    def covariance(self) -> Array:
        formula = self.data.structure.rest
        assert formula is not None
        covariance = covariance_matrix(formula, self.points, self.points)
        for rows in slices(len(self.points), 64 * TILE // len(self.is_new)):
            with_data = covariance_matrix(formula, self.points[rows], self.data.points)
            covariance[rows] -= self.mean(with_data)
        return covariance

    def _filter(self, paths: Array) -> tuple[Array, Array]:
        steps = len(self.is_new)
        cross, scale = np.empty((steps, sum(self.timeline.blocks))), np.empty(steps)
        for run, part in self.timeline.filter(paths, scale):
            cross[run.span] = part
        self._gains = cross, scale
        return self._gains
