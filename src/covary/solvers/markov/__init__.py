"""Sums of Markov processes along one column, by Kalman filtering and smoothing: O(n + m)."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from covary.compiled.normals import Stream, add_normals
from covary.compiled.simulation import add_block, add_driven, block_normals
from covary.inputs.arrays import Array
from covary.runtime.devices import CPU, device_of
from covary.runtime.threads import for_each, prefetch, row_groups, slices
from covary.solvers.markov.gradient import backward_pass
from covary.solvers.markov.smoothers import smoother_for
from covary.solvers.markov.state_space import Checkpoint, Chunk, StateSpaceModel
from covary.solvers.protocol import Backward, Predictor, Whitened, from_innovations
from covary.structures import Structure


@dataclass(frozen=True)
class Markov:
    structure: Structure
    points: Array
    diagonal: Array

    def draw(self, out: Array, key: int, first: int) -> None:
        state_space = self._state_space()
        (paths, count) = out.shape
        device = device_of(out)
        states = [device.xp.zeros((paths, size)) for size, _ in state_space.blocks]

        is_alone = device is CPU and paths == 1  # then other threads can make its normals

        def normals(block: int, path: int) -> tuple[int, int, int]:
            return key, Stream.STATES + block, first + path

        def prepare(span: slice) -> tuple[Chunk, list[Array]]:
            steps = span.stop - span.start
            blocks = enumerate(state_space.blocks if is_alone else ())
            return state_space.factored_chunk(span), [
                block_normals(out.shape, size, steps, normals(block, 0), span.start)
                for block, (size, _) in blocks
            ]

        def advance(chunk: Chunk, made: list[Array], rows: slice) -> None:
            for block, state in enumerate(states):
                model, place = state_space.block_of(chunk, block), (chunk.span.start, block == 0)
                if made:
                    add_driven(out, state, model, made[block], *place)
                else:
                    add_block(out[rows], state[rows], model, normals(block, rows.start), *place)

        groups = slices(paths, paths)
        if device is CPU:
            groups = row_groups(paths, count) if len(state_space.spans) == 1 else slices(paths, 1)
        for chunk, made in prefetch(prepare, state_space.spans):
            for_each(partial(advance, chunk, made), groups)
        if self.diagonal.any():
            add_normals(out, self.diagonal, key, Stream.WHITE, first)

    def whiten(self, paths: Array) -> Whitened:
        return self._filter(self._state_space(), paths, None)

    def linearise(self, paths: Array) -> tuple[Whitened, Backward]:
        state_space, checkpoints = self._state_space(), list[Checkpoint]()
        whitened = self._filter(state_space, paths.copy(), checkpoints)
        return whitened, partial(backward_pass, state_space, checkpoints, paths)

    def predictor(self, points: Array) -> Predictor:
        return smoother_for(self._state_space(), points)

    def _filter(
        self, state_space: StateSpaceModel, paths: Array, checkpoints: list[Checkpoint] | None
    ) -> Whitened:
        inverse_std = np.empty(len(self.points))
        slack = None if self.diagonal.all() else np.empty(len(inverse_std))
        for chunk, _, start in state_space.filter(paths, inverse_std):
            if slack is not None:
                slack[chunk.span] = np.sqrt(state_space.floor(chunk))
            if checkpoints is not None:
                checkpoints.append(start)
        return from_innovations(paths, inverse_std, slack)

    def _state_space(self) -> StateSpaceModel:
        return StateSpaceModel(self.structure, self.points, self.diagonal)
