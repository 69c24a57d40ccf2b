"""The recursions of a linear state-space model whose state is a list of independent blocks.

Every loop takes a run of time steps, and carries its state on in an array:

- `layout[0]` lists where each block starts in the state, and `layout[1]` where its entries
  start in `A` and `Q`. Both end with the total.
- `A` and `Q` hold each block's transition and step covariance row by row: shape (entries, steps).
- What is observed is the sum, over blocks, of `weights[block]` times the block's first state.
- `cross[step]` is the covariance of the state with the observation, given all before it.
- `scale[step]` is one over the observation's standard deviation, given all before it. It is 0
  where the observation tells nothing: its noise is infinite, or its value is determined.
- `innovations` are prediction errors times `scale`, or the plain errors where that is 0.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import TypeVar, cast

import numpy as np

from covary.compiled.jit import In1, In2, Out1, Out2, Table, compiled, fma, inlined, scratch

Loop = TypeVar("Loop", bound=Callable[..., None])

FIXED = np.empty((0, 0), dtype=np.int64)
"""Empty here. In an unrolled copy of a loop it is the layout, known to the compiler."""


@cache
def layout_of(blocks: tuple[int, ...]) -> Table:
    sizes = np.array([0, *blocks], dtype=np.int64)
    return np.cumsum([sizes, sizes**2], axis=1)


@cache
def unrolled(loop: Loop, blocks: tuple[int, ...]) -> Loop:
    """A copy of `loop` for one layout: the same bits, with the state held in registers."""
    return cast("Loop", compiled(loop, FIXED=layout_of(blocks)))


@inlined
def _innovate(
    layout: Table, A: In2, weights: In2, cross: In2, k: int, scale: float, y: float, mean: Out2
) -> float:
    """Move the state's mean, mean[0], to step k and condition it on y. mean[1] is scratch."""
    error = y
    for block in range(layout.shape[1] - 1):
        low, size = layout[0, block], layout[0, block + 1] - layout[0, block]
        for i in range(size):
            total = -0.0
            for j in range(size):
                total = fma(A[layout[1, block] + i * size + j, k], mean[0, low + j], total)
            mean[1, low + i] = total
        error = fma(-weights[block, k], mean[1, low], error)
    for i in range(layout[0, -1]):
        mean[0, i] = fma(cross[k, i] * scale * scale, error, mean[1, i])
    return error * scale if scale else error


@compiled
def covariance_filter(
    layout: Table,
    A: In2,
    Q: In2,
    weights: In2,
    noise: In1,
    state_covariance: Out2,
    state_mean: Out1,
    cross: Out2,
    scale: Out1,
    y: Out1,
) -> None:
    """The Kalman filter. It also turns one path into innovations, while it waits for its division."""
    layout = FIXED if len(FIXED) else layout
    blocks, d = layout.shape[1] - 1, layout[0, -1]
    P, AP, mean, c = scratch(d, d), scratch(d, d), scratch(2, d), scratch(1, d)[0]
    for i in range(d):
        mean[0, i] = state_mean[i]
        for j in range(d):
            P[i, j] = state_covariance[i, j]
    for k in range(len(scale)):
        for block in range(blocks):
            low, size = layout[0, block], layout[0, block + 1] - layout[0, block]
            for i in range(size):
                row = layout[1, block] + i * size
                for j in range(low + size):
                    total = -0.0
                    for m in range(size):
                        total = fma(A[row + m, k], P[low + m, j], total)
                    AP[low + i, j] = total
        for block in range(blocks):
            low, size = layout[0, block], layout[0, block + 1] - layout[0, block]
            for j in range(size):
                row = layout[1, block] + j * size
                for i in range(low + j, d):
                    total = Q[row + i - low, k] if i < low + size else -0.0
                    for m in range(size):
                        total = fma(A[row + m, k], AP[i, low + m], total)
                    P[i, low + j] = P[low + j, i] = total

        for i in range(d):
            total = -0.0
            for block in range(blocks):
                total = fma(weights[block, k], P[i, layout[0, block]], total)
            c[i] = cross[k, i] = total
        variance = noise[k]
        for block in range(blocks):
            variance = fma(weights[block, k], c[layout[0, block]], variance)
        precision = 0.0
        if 0 < variance < math.inf:
            precision = 1 / variance
            if d == 1:  # this form subtracts nothing, so it holds at any noise
                P[0, 0] *= noise[k] * precision
            else:
                for i in range(d):
                    for j in range(i + 1):
                        P[i, j] = P[j, i] = fma(-c[i] * precision, c[j], P[i, j])
        scale[k] = root = math.sqrt(precision)
        y[k] = _innovate(layout, A, weights, cross, k, root, y[k], mean)
    for i in range(d):
        state_mean[i] = mean[0, i]
        for j in range(d):
            state_covariance[i, j] = P[i, j]


@compiled
def root_filter(
    layout: Table,
    A: In2,
    G: In2,
    weights: In2,
    noise: In1,
    floor: In1,
    state_root: Out2,
    cross: Out2,
    scale: Out1,
) -> None:
    """The Kalman filter on a triangular factor L of the covariance, where Q = G G'.

    It keeps twice the digits of `covariance_filter`, as little or no noise demands. The rows of
    [A L, G] are made orthogonal to the observation's, then to each other, by Gram-Schmidt.
    An observation whose variance is at most `floor` counts as determined.
    """
    layout = FIXED if len(FIXED) else layout
    blocks, d = layout.shape[1] - 1, layout[0, -1]
    width = 2 * d + 1
    L, M, seen = scratch(d, d), scratch(d, width), scratch(1, width)[0]
    for i in range(d):
        for j in range(d):
            L[i, j] = state_root[i, j]
    for k in range(len(scale)):
        for j in range(width):
            seen[j] = 0.0
        for block in range(blocks):
            low, size = layout[0, block], layout[0, block + 1] - layout[0, block]
            for i in range(size):
                row = layout[1, block] + i * size
                for j in range(d):
                    total = -0.0
                    for m in range(size):
                        total = fma(A[row + m, k], L[low + m, j], total)
                    M[low + i, j] = total
                    M[low + i, d + j] = G[row + j - low, k] if low <= j <= low + i else 0.0
                M[low + i, 2 * d] = 0.0
            for j in range(2 * d):
                seen[j] = fma(weights[block, k], M[low, j], seen[j])

        variance = noise[k]
        for j in range(2 * d):
            variance = fma(seen[j], seen[j], variance)
        precision = 1 / variance if variance > floor[k] else 0.0
        seen[2 * d] = math.sqrt(noise[k]) if precision else 0.0
        scale[k] = math.sqrt(precision)
        for i in range(d):
            total = -0.0
            for j in range(2 * d):
                total = fma(M[i, j], seen[j], total)
            cross[k, i] = total
            for j in range(width):
                M[i, j] = fma(-total * precision, seen[j], M[i, j])

        for i in range(d):
            precision = 0.0
            for below in range(i, d):
                total = -0.0
                for j in range(width):
                    total = fma(M[below, j], M[i, j], total)
                if below == i:
                    precision = 1 / total if total > 1e-300 else 0.0
                else:
                    for j in range(width):
                        M[below, j] = fma(-total * precision, M[i, j], M[below, j])
                L[below, i] = total * math.sqrt(precision)
    for i in range(d):
        for j in range(d):
            state_root[i, j] = L[i, j]


@compiled
def innovate(
    layout: Table,
    A: In2,
    weights: In2,
    cross: In2,
    scale: In1,
    offset: int,
    state_means: Out2,
    paths: Out2,
) -> None:
    """Replace paths[:, offset:] by their innovations."""
    layout = FIXED if len(FIXED) else layout
    d = layout[0, -1]
    mean = scratch(2, d)
    for path in range(len(paths)):
        y = paths[path, offset:]
        for i in range(d):
            mean[0, i] = state_means[path, i]
        for k in range(len(scale)):
            y[k] = _innovate(layout, A, weights, cross, k, scale[k], y[k], mean)
        for i in range(d):
            state_means[path, i] = mean[0, i]


@compiled
def smooth_means(
    layout: Table,
    A: In2,
    weights: In2,
    cross: In2,
    scale: In1,
    offset: int,
    adjoints: Out2,
    paths: Out2,
) -> None:
    """Bryson-Frazier smoothing, last step first. It inverts nothing, so zero noise is ordinary.

    `paths` hold innovations. Those of steps with no observation, for which y was 0, become
    posterior means.
    """
    layout = FIXED if len(FIXED) else layout
    blocks, d = layout.shape[1] - 1, layout[0, -1]
    r, moved = scratch(1, d)[0], scratch(1, d)[0]
    for path in range(len(paths)):
        values = paths[path, offset:]
        for i in range(d):
            r[i] = adjoints[path, i]
        for k in range(len(scale) - 1, -1, -1):
            hindsight = -0.0
            for i in range(d):
                hindsight = fma(cross[k, i], r[i], hindsight)
            pull = scale[k] * fma(-scale[k], hindsight, values[k])
            values[k] = hindsight - values[k]
            for block in range(blocks):
                low, size = layout[0, block], layout[0, block + 1] - layout[0, block]
                r[low] = fma(weights[block, k], pull, r[low])
                for j in range(size):
                    total = -0.0
                    for i in range(size):
                        total = fma(A[layout[1, block] + i * size + j, k], r[low + i], total)
                    moved[j] = total
                for j in range(size):
                    r[low + j] = moved[j]
        for i in range(d):
            adjoints[path, i] = r[i]


@compiled
def smooth_variances(
    layout: Table, A: In2, weights: In2, cross: In2, scale: In1, adjoint: Out2, out: Out1
) -> None:
    """The same for the posterior variances at steps with no observation."""
    layout = FIXED if len(FIXED) else layout
    blocks, d = layout.shape[1] - 1, layout[0, -1]
    N, AN, u = scratch(d, d), scratch(d, d), scratch(1, d)[0]
    for i in range(d):
        for j in range(d):
            N[i, j] = adjoint[i, j]
    for k in range(len(scale) - 1, -1, -1):
        explained, predicted, precision = -0.0, -0.0, scale[k] * scale[k]
        for i in range(d):
            total = -0.0
            for j in range(d):
                total = fma(N[i, j], cross[k, j], total)
            explained = fma(cross[k, i], total, explained)
            u[i] = -total * precision
        # N += h u' + u h', once u has taken in half of the term in h h'.
        half = 0.5 * precision * fma(explained, precision, 1.0)
        for block in range(blocks):
            low = layout[0, block]
            predicted = fma(weights[block, k], cross[k, low], predicted)
            u[low] = fma(weights[block, k], half, u[low])
        out[k] = predicted - explained
        for block in range(blocks):
            low = layout[0, block]
            for i in range(d):
                N[low, i] = fma(weights[block, k], u[i], N[low, i])
                N[i, low] = fma(weights[block, k], u[i], N[i, low])

        for block in range(blocks):
            low, size = layout[0, block], layout[0, block + 1] - layout[0, block]
            for i in range(size):
                for j in range(low + size):
                    total = -0.0
                    for m in range(size):
                        total = fma(A[layout[1, block] + m * size + i, k], N[low + m, j], total)
                    AN[low + i, j] = total
        for block in range(blocks):
            low, size = layout[0, block], layout[0, block + 1] - layout[0, block]
            for j in range(size):
                for i in range(low + j, d):
                    total = -0.0
                    for m in range(size):
                        total = fma(A[layout[1, block] + m * size + j, k], AN[i, low + m], total)
                    N[i, low + j] = N[low + j, i] = total
    for i in range(d):
        for j in range(d):
            adjoint[i, j] = N[i, j]


@compiled
def simulate(
    layout: Table,
    A: In2,
    G: In2,
    weights: In1,
    normals: In1,
    offset: int,
    overwrite: bool,
    states: Out2,
    paths: Out2,
) -> None:
    """Run a single block forward, x = A x + G z, and add what is seen to paths[:, offset:]."""
    layout = FIXED if len(FIXED) else layout
    d = layout[0, -1]
    x, moved = scratch(1, d)[0], scratch(1, d)[0]
    for path in range(len(paths)):
        target, z = paths[path, offset:], normals[path * len(weights) * d :]
        for i in range(d):
            x[i] = states[path, i]
        for k in range(len(weights)):
            for i in range(d):
                total = -0.0
                for j in range(i + 1):
                    total = fma(G[i * d + j, k], z[k * d + j], total)
                for j in range(d):
                    total = fma(A[i * d + j, k], x[j], total)
                moved[i] = total
            for i in range(d):
                x[i] = moved[i]
            target[k] = fma(weights[k], x[0], 0.0 if overwrite else target[k])
        for i in range(d):
            states[path, i] = x[i]
