"""The way back through the filter. Each run is filtered again from its start, so little is kept."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from covary.compiled.adjoint import adjoint_filter
from covary.compiled.layouts import tuned
from covary.inputs.arrays import Array
from covary.parameters import Gradient
from covary.runtime.threads import prefetch
from covary.solvers.markov.state_space import Checkpoint, Chunk, StateSpaceModel
from covary.solvers.protocol import Sensitivity, mixed
from covary.structures import inner


class _Replay(NamedTuple):
    chunk: Chunk
    PH: Array
    inverse_std: Array
    record: Array
    innovations: Array
    step_derivatives: list[list[tuple[float, Array, Array]]]


def backward_pass(
    state_space: StateSpaceModel,
    checkpoints: Sequence[Checkpoint],
    paths: Array,
    mix: Array | None,
    gradient: Gradient,
) -> Sensitivity:
    size = state_space.size
    count = len(paths if mix is None else mix)
    components = state_space.structure.components

    def replay(start: Checkpoint) -> _Replay:
        chunk = state_space.chunk(start.span)
        innovations = mixed(mix, paths[:, start.span])
        step_derivatives, steps = state_space.step_derivatives(chunk), chunk.weights.shape[1]
        state, means = start.state.copy(), mixed(mix, start.means)
        inverse_std, record = np.empty(steps), np.empty((steps + 1, size + count, size))
        record[0, :size], record[0, size:] = state @ state.T if start.square_root else state, means
        PH = state_space.advance(
            chunk, start.square_root, state, means, innovations, 0, inverse_std, record[1:]
        )
        return _Replay(chunk, PH, inverse_std, record, innovations, step_derivatives)

    solved, precision = np.empty((count, paths.shape[1])), np.empty(paths.shape[1])
    adjoints = np.zeros((count, size)), np.zeros((size, size))
    for chunk, PH, inverse_std, record, values, step_derivatives in prefetch(
        replay, checkpoints[::-1]
    ):
        (in_A, in_Q), in_weights = np.empty((2, *chunk.A.shape)), np.empty(chunk.weights.shape)
        tuned(adjoint_filter, state_space.blocks, len(inverse_std))(
            *(state_space.layout, chunk.A, chunk.weights, PH, inverse_std, record),
            *(*adjoints, values, precision[chunk.span], in_A, in_Q, in_weights),
        )
        solved[:, chunk.span] = values
        parts = (
            *map(state_space.by_component, (in_A, in_Q)),
            state_space.weights_by_component(in_weights),
        )
        for component, of_component, a, q, weights in zip(
            components, step_derivatives, *parts, strict=True
        ):
            for coefficient, dA, dQ in of_component:
                gradient.add(coefficient, inner(a, dA[None]) + inner(q, dQ[None]))
            component.weights.vjp(
                state_space.points[chunk.span], weights.reshape(-1, len(inverse_std)), gradient
            )
    return Sensitivity(solved, precision)
