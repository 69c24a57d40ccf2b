"""Sums of Markov processes along one column, by Kalman filtering and smoothing: O(n + m)."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from covary.compiled.normals import Stream, add_normals
from covary.compiled.simulation import add_block
from covary.devices import CPU, device_of
from covary.inputs import Array
from covary.solvers.markov.gradient import go_back
from covary.solvers.markov.smoothers import smoother_for
from covary.solvers.markov.timeline import Run, Start, Timeline
from covary.solvers.protocol import Back, Predictor, Whitened, from_innovations
from covary.structures import Structure
from covary.threads import for_each, prefetch, row_groups, slices


@dataclass(frozen=True)
class Markov:
    structure: Structure
    points: Array
    diagonal: Array

    def draw(self, out: Array, key: int, first: int) -> None:
        timeline, (paths, count), device = self._timeline(), out.shape, device_of(out)
        states = [device.xp.zeros((paths, size)) for size, _ in timeline.blocks]

        def advance(run: Run, rows: slice) -> None:
            for block, state in enumerate(states):
                entries, seen = (slice(*row[block : block + 2]) for row in timeline.layout[1:])
                model = run.A[entries], run.Q[entries], run.weights[seen]
                normals = key, Stream.STATES + block, first + rows.start
                add_block(out[rows], state[rows], model, normals, run.span.start, block == 0)

        groups = slices(paths, paths)
        if device is CPU:
            groups = row_groups(paths, count) if len(timeline.spans) == 1 else slices(paths, 1)
        for run in prefetch(timeline.factored_run, timeline.spans):
            for_each(partial(advance, run), groups)
        if self.diagonal.any():
            add_normals(out, self.diagonal, key, Stream.WHITE, first)

    def whiten(self, paths: Array) -> Whitened:
        return self._filter(self._timeline(), paths, None)

    def linearise(self, paths: Array) -> tuple[Whitened, Back]:
        timeline, starts = self._timeline(), list[Start]()
        whitened = self._filter(timeline, paths.copy(), starts)
        return whitened, partial(go_back, timeline, starts, paths)

    def predictor(self, points: Array) -> Predictor:
        return smoother_for(self._timeline(), points)

    def _filter(self, timeline: Timeline, paths: Array, starts: list[Start] | None) -> Whitened:
        scale = np.empty(len(self.points))
        slack = None if self.diagonal.all() else np.empty(len(scale))
        for run, _, start in timeline.filter(paths, scale):
            if slack is not None:
                slack[run.span] = np.sqrt(timeline.floor(run.span))
            if starts is not None:
                starts.append(start)
        return from_innovations(paths, scale, slack)

    def _timeline(self) -> Timeline:
        return Timeline(self.structure, self.points, self.diagonal)
