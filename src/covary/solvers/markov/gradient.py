"""The backward pass through the Kalman filter.

Each chunk is filtered again from its checkpoint, so that little is kept.
"""

from collections.abc import Sequence

import numpy as np

from covary.compiled.adjoint import adjoint_filter
from covary.compiled.sums import contract_steps
from covary.inputs.arrays import Array
from covary.parameters import Gradient
from covary.runtime.threads import prefetch
from covary.solvers.markov.state_space import Chunk, FilterState, StateSpaceModel
from covary.solvers.protocol import Sensitivity, mixed

StepDerivative = tuple[float, int, int, Array, Array]
"""A coefficient, the rows of A and Q that depend on it, and their derivatives in its logarithm."""


def backward_pass(
    model: StateSpaceModel,
    checkpoints: Sequence[FilterState],
    last: Chunk,
    paths: Array,
    mix: Array | None,
    gradient: Gradient,
) -> Sensitivity:
    """`last` is the forward pass's last chunk."""
    timeline, count = model.timeline, len(paths if mix is None else mix)
    size = timeline.size

    def replay(number: int) -> tuple[Chunk, tuple[Array, ...], Array, list[StepDerivative]]:
        span, start = timeline.spans[number], checkpoints[number]
        is_intact = span is last.span and not start.square_root  # a factor has replaced its Q
        chunk = last if is_intact else model.chunk(span)
        derivatives = _step_derivatives(model, chunk) if gradient.is_wanted else []
        innovations, steps = mixed(mix, paths[:, span]), span.stop - span.start
        means = mixed(mix, start.means) if number else np.zeros((count, size))
        state, P = FilterState(start.covariance.copy(), means, start.square_root), start.covariance
        inverse_std, record = np.empty(steps), np.empty((steps + 1, size + count, size))
        record[0, :size], record[0, size:] = P @ P.T if start.square_root else P, means
        PH = model.advance(chunk, state, innovations, 0, inverse_std, record[1:])
        return chunk, (PH, inverse_std, record), innovations, derivatives

    solved, precision = np.empty((count, paths.shape[1])), np.empty(paths.shape[1])
    adjoints = np.zeros((count, size)), np.zeros((size, size))
    for chunk, filtered, values, derivatives in prefetch(replay, range(len(checkpoints))[::-1]):
        in_A, in_Q, in_H = np.empty(chunk.A.shape), np.empty(chunk.A.shape), np.empty(chunk.H.shape)
        outputs = values, precision[chunk.span], in_A, in_Q, in_H
        loop = timeline.tuned(adjoint_filter, values.shape[1])
        loop(timeline.layout, chunk.A, chunk.H, *filtered, *adjoints, *outputs)
        solved[:, chunk.span] = values
        for coefficient, low, high, dA, dQ in derivatives:
            gradient.add_logarithmic(coefficient, contract_steps(in_A, in_Q, low, high, dA, dQ))
        _weights_vjp(model, timeline.points[chunk.span], in_H, gradient)
    return Sensitivity(solved, precision)


def _step_derivatives(model: StateSpaceModel, chunk: Chunk) -> list[StepDerivative]:
    (s, t), found, entry = model.timeline.intervals(chunk.span), [], 0
    for component in model.structure.components:
        dynamics, size = component.dynamics, component.dynamics.size
        A = chunk.A[entry : entry + size * size].reshape(size, size, -1)
        end = entry + component.copies * size * size
        for coefficient, dA, dQ in dynamics.step_derivatives(s, t, A, not chunk.span.start):
            dA, dQ = np.ascontiguousarray(dA), np.ascontiguousarray(dQ)
            found.append((coefficient, entry, end, dA, dQ))
        entry = end
    return found


def _weights_vjp(model: StateSpaceModel, points: Array, in_H: Array, gradient: Gradient) -> None:
    row = 0
    for component in model.structure.components:
        rank = component.weights.rank
        weights, row = in_H[row : row + rank], row + rank
        if 1 < component.observed_size < rank:  # from the order of H to that of the features
            weights = weights.reshape(component.copies, -1, len(points)).swapaxes(0, 1)
            weights = weights.reshape(rank, -1)
        component.weights.vjp(points, weights, gradient)
