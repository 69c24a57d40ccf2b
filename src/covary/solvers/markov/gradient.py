"""The way back through the filter. Each run is filtered again from its start, so little is kept."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from covary.compiled.adjoint import adjoint_filter
from covary.compiled.layouts import tuned
from covary.inputs import Array
from covary.parameters import Gradient
from covary.solvers.markov.timeline import Run, Start, Timeline
from covary.solvers.protocol import Sensitivity, mixed
from covary.structures import inner
from covary.threads import prefetch


class _Replay(NamedTuple):
    run: Run
    cross: Array
    scale: Array
    record: Array
    innovations: Array
    slopes: list[list[tuple[float, Array, Array]]]


def go_back(
    timeline: Timeline, starts: Sequence[Start], paths: Array, mix: Array | None, gradient: Gradient
) -> Sensitivity:
    size, count, chains = (
        timeline.size,
        len(paths if mix is None else mix),
        timeline.structure.chains,
    )

    def replay(start: Start) -> _Replay:
        run, innovations = timeline.run(start.span), mixed(mix, paths[:, start.span])
        slopes, steps = timeline.slopes(run), run.weights.shape[1]
        state, means = start.state.copy(), mixed(mix, start.means)
        scale, record = np.empty(steps), np.empty((steps + 1, size + count, size))
        record[0, :size], record[0, size:] = state @ state.T if start.rooted else state, means
        cross = timeline.advance(run, start.rooted, state, means, innovations, 0, scale, record[1:])
        return _Replay(run, cross, scale, record, innovations, slopes)

    solved, precision = np.empty((count, paths.shape[1])), np.empty(paths.shape[1])
    adjoints = np.zeros((count, size)), np.zeros((size, size))
    for run, cross, scale, record, values, slopes in prefetch(replay, starts[::-1]):
        (in_A, in_Q), in_weights = np.empty((2, *run.A.shape)), np.empty(run.weights.shape)
        tuned(adjoint_filter, timeline.blocks, len(scale))(
            *(timeline.layout, run.A, run.weights, cross, scale, record),
            *(*adjoints, values, precision[run.span], in_A, in_Q, in_weights),
        )
        solved[:, run.span] = values
        parts = *map(timeline.by_chain, (in_A, in_Q)), timeline.weights_by_chain(in_weights)
        for chain, own_slopes, a, q, weights in zip(chains, slopes, *parts, strict=True):
            for coefficient, dA, dQ in own_slopes:
                gradient.add(coefficient, inner(a, dA[None]) + inner(q, dQ[None]))
            chain.weights.pull(timeline.points[run.span], weights.reshape(-1, len(scale)), gradient)
    return Sensitivity(solved, precision)
