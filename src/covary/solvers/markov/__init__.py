"""Sums of Markov processes along one column, by Kalman filtering and smoothing: O(n + m)."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from covary.compiled.normals import Stream, add_normals
from covary.compiled.simulation import add_block, add_driven, block_normals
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

        is_alone = device is CPU and paths == 1  # then other threads can make its normals

        def normals(block: int, path: int) -> tuple[int, int, int]:
            return key, Stream.STATES + block, first + path

        def prepare(span: slice) -> tuple[Run, list[Array]]:
            steps, blocks = span.stop - span.start, enumerate(timeline.blocks if is_alone else ())
            return timeline.factored_run(span), [
                block_normals(out.shape, size, steps, normals(block, 0), span.start)
                for block, (size, _) in blocks
            ]

        def advance(run: Run, made: list[Array], rows: slice) -> None:
            for block, state in enumerate(states):
                model, place = timeline.block_of(run, block), (run.span.start, block == 0)
                if made:
                    add_driven(out, state, model, made[block], *place)
                else:
                    add_block(out[rows], state[rows], model, normals(block, rows.start), *place)

        groups = slices(paths, paths)
        if device is CPU:
            groups = row_groups(paths, count) if len(timeline.spans) == 1 else slices(paths, 1)
        for run, made in prefetch(prepare, timeline.spans):
            for_each(partial(advance, run, made), groups)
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
                slack[run.span] = np.sqrt(timeline.floor(run))
            if starts is not None:
                starts.append(start)
        return from_innovations(paths, scale, slack)

    def _timeline(self) -> Timeline:
        return Timeline(self.structure, self.points, self.diagonal)
