"""Sums of Markov processes along one column, by Kalman filtering and smoothing: O(n + m)."""

from functools import partial

import numpy as np

from covary.compiled.normals import Stream, add_normals
from covary.compiled.simulation import add_block, add_driven, block_normals
from covary.inputs.arrays import Array
from covary.runtime.devices import CPU, device_of
from covary.runtime.threads import for_each, prefetch, row_groups, slices
from covary.solvers.markov.gradient import backward_pass
from covary.solvers.markov.online import OnlineFilter
from covary.solvers.markov.smoothers import smoother_for
from covary.solvers.markov.state_space import Chunk, FilterState, StateSpaceModel
from covary.solvers.protocol import Backward, Factor, Predictor, Whitened, from_innovations


class Markov(StateSpaceModel, Factor):
    def draw(self, out: Array, key: int, first: int) -> None:
        timeline = self.timeline
        (paths, count) = out.shape
        device = device_of(out)
        states = [device.xp.zeros((paths, size)) for size, _ in timeline.blocks]

        is_alone = device is CPU and paths == 1  # then other threads can make its normals

        def normals(block: int, path: int) -> tuple[int, int, int]:
            return key, Stream.STATES + block, first + path

        def prepare(span: slice) -> tuple[Chunk, list[Array]]:
            steps = span.stop - span.start
            blocks = enumerate(timeline.blocks if is_alone else ())
            return self.factored_chunk(span), [
                block_normals(out.shape, size, steps, normals(block, 0), span.start)
                for block, (size, _) in blocks
            ]

        def advance(chunk: Chunk, made: list[Array], rows: slice) -> None:
            for block, state in enumerate(states):
                model, place = self.block_of(chunk, block), (chunk.span.start, block == 0)
                if made:
                    add_driven(out, state, model, made[block], *place)
                else:
                    add_block(out[rows], state[rows], model, normals(block, rows.start), *place)

        groups = slices(paths, paths)
        if device is CPU:
            groups = row_groups(paths, count) if len(timeline.spans) == 1 else slices(paths, 1)
        for chunk, made in prefetch(prepare, timeline.spans):
            for_each(partial(advance, chunk, made), groups)
        if np.count_nonzero(self.noise):
            add_normals(out, self.noise, key, Stream.WHITE, first)

    def whiten(self, paths: Array) -> Whitened:
        return self._innovations(paths, None)[0]

    def vjp(self, paths: Array) -> tuple[Whitened, Backward]:
        checkpoints: list[FilterState] = []
        whitened, last = self._innovations(paths.copy(), checkpoints)
        return whitened, partial(backward_pass, self, checkpoints, last, paths)

    def predictor(self, points: Array) -> Predictor:
        return smoother_for(self, points)

    def online(self, paths: Array) -> OnlineFilter:
        state = self.initial_state(len(paths))
        return OnlineFilter.after(self, state, paths.copy(), np.empty(paths.shape[1]))

    def _innovations(
        self, paths: Array, checkpoints: list[FilterState] | None
    ) -> tuple[Whitened, Chunk]:
        inverse_std = np.empty(paths.shape[1])
        slack = None if self.least_noise else np.empty(len(inverse_std))
        state = self.initial_state(len(paths))
        for chunk, _ in self.filter(state, paths, inverse_std, checkpoints):
            if slack is not None:
                slack[chunk.span] = np.sqrt(self.floor(chunk))
        return from_innovations(paths, inverse_std, slack), chunk
