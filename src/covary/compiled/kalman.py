"""The Kalman filter and the Bryson-Frazier smoother. `layouts` describes the arguments."""

import math

import numpy as np

from covary.compiled.jit import In1, In2, Out1, Out2, Out3, Table, compiled, fma, inlined, scratch
from covary.compiled.layouts import FIXED, add_H, observed

LANES = 4  # paths that go in step, as each one waits on its own last result


@inlined
def _innovate(
    layout: Table,
    A: In2,
    H: In2,
    PH: In2,
    k: int,
    inverse_std: float,
    y: float,
    mean: Out1,
    moved: Out1,
) -> float:
    """Move the state's mean to step k and condition it on y. `moved` is scratch."""
    for block in range(layout.shape[1] - 1):
        low, size = layout[0, block], layout[0, block + 1] - layout[0, block]
        for i in range(size):
            total = -0.0
            for j in range(size):
                total = fma(A[layout[1, block] + i * size + j, k], mean[low + j], total)
            moved[low + i] = total
    error = -observed(layout, H, k, moved, -y)
    for i in range(layout[0, -1]):
        mean[i] = fma(PH[k, i] * (inverse_std * inverse_std), error, moved[i])
    return error * inverse_std if inverse_std else error


@inlined
def innovate_step(
    layout: Table,
    A: In2,
    H: In2,
    PH: In2,
    k: int,
    inverse_std: float,
    offset: int,
    means: Out2,
    paths: Out2,
    record: Out3,
    moved: Out1,
) -> None:
    """One step for a few paths, which a filter can take along while it waits on a division."""
    d, column = layout[0, -1], np.uint64(offset + k)  # unsigned, to spare the test for wrapping
    for path in range(len(paths)):
        y = paths[path, column]
        paths[path, column] = _innovate(layout, A, H, PH, k, inverse_std, y, means[path], moved)
        if len(record):
            for i in range(d):
                record[k, d + path, i] = means[path, i]


@compiled
def covariance_filter(
    layout: Table,
    A: In2,
    Q: In2,
    H: In2,
    noise: In1,
    state_covariance: Out2,
    PH: Out2,
    inverse_std: Out1,
    offset: int,
    state_means: Out2,
    paths: Out2,
    record: Out3,
) -> None:
    """The Kalman filter. It also replaces paths[:, offset:] by their innovations.

    `noise` has one entry a step, or one for all.

    Each update is applied late, as A P A' + Q - (A c)(A c)' / variance, so that the processor can
    work out the rest while it divides.
    """
    layout = FIXED if len(FIXED) else layout
    blocks, d = layout.shape[1] - 1, layout[0, -1]
    P, AP, moved = scratch(d, d), scratch(d, d), scratch(1, d)[0]
    c, Ac, pending = scratch(1, d)[0], scratch(1, d)[0], 0.0
    for i in range(d):
        c[i] = 0.0
        for j in range(d):
            P[i, j] = state_covariance[i, j]
    for k in range(len(inverse_std)):
        for block in range(blocks):
            low, size = layout[0, block], layout[0, block + 1] - layout[0, block]
            for i in range(size):
                row, total = layout[1, block] + i * size, -0.0
                for m in range(size):
                    total = fma(A[row + m, k], c[low + m], total)
                Ac[low + i] = total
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
                    P[i, low + j] = P[low + j, i] = fma(-Ac[i] * Ac[low + j], pending, total)

        for i in range(d):
            c[i] = PH[k, i] = observed(layout, H, k, P[i], -0.0)
        added = noise[k if len(noise) > 1 else 0]
        variance = observed(layout, H, k, c, added)
        precision = 1 / variance if variance else 0.0
        if d > 1:
            pending = precision
        elif precision:  # this form subtracts nothing, so it holds at any noise
            P[0, 0] *= added * precision
        inverse_std[k] = root = math.sqrt(precision)
        innovate_step(layout, A, H, PH, k, root, offset, state_means, paths, record, moved)
        if len(record):
            for i in range(d):
                for j in range(d):
                    record[k, i, j] = fma(-c[i] * c[j], pending, P[i, j])
    for i in range(d):
        for j in range(d):
            state_covariance[i, j] = fma(-c[i] * c[j], pending, P[i, j])


@compiled
def innovate(
    layout: Table,
    A: In2,
    H: In2,
    PH: In2,
    inverse_std: In1,
    offset: int,
    state_means: Out2,
    paths: Out2,
) -> None:
    """Replace paths[:, offset:] by their innovations."""
    layout = FIXED if len(FIXED) else layout
    d = layout[0, -1]
    means, moved = scratch(LANES, d), scratch(1, d)[0]
    for low in range(0, len(paths), LANES):
        count = min(LANES, len(paths) - low)
        for lane in range(LANES):
            for i in range(d):
                means[lane, i] = state_means[low + min(lane, count - 1), i]
        for k in range(len(inverse_std)):
            for lane in range(LANES):
                if lane < count:
                    y = paths[low + lane, offset:]
                    y[k] = _innovate(layout, A, H, PH, k, inverse_std[k], y[k], means[lane], moved)
        for lane in range(LANES):
            for i in range(d if lane < count else 0):
                state_means[low + lane, i] = means[lane, i]


@compiled
def smooth_means(
    layout: Table,
    A: In2,
    H: In2,
    PH: In2,
    inverse_std: In1,
    offset: int,
    adjoints: Out2,
    paths: Out2,
) -> None:
    """Bryson-Frazier smoothing, last step first.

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
        for k in range(len(inverse_std) - 1, -1, -1):
            correction = -0.0
            for i in range(d):
                correction = fma(PH[k, i], r[i], correction)
            alpha = inverse_std[k] * fma(-inverse_std[k], correction, values[k])
            values[k] = correction - values[k]
            add_H(layout, H, k, alpha, r)
            for block in range(blocks):
                low, size = layout[0, block], layout[0, block + 1] - layout[0, block]
                for j in range(size):
                    total = -0.0
                    for i in range(size):
                        total = fma(A[layout[1, block] + i * size + j, k], r[low + i], total)
                    moved[j] = total
                for j in range(size):
                    r[low + j] = moved[j]
        for i in range(d):
            adjoints[path, i] = r[i]


@inlined
def absorb(
    layout: Table, H: In2, PH: In2, k: int, precision: float, N: Out2, u: Out1, Nc: Out1
) -> float:
    """Take observation k into the smoother's N. Gives c' N c, and N c, from before that."""
    blocks, d = layout.shape[1] - 1, layout[0, -1]
    explained = -0.0
    for i in range(d):
        total = -0.0
        for j in range(d):
            total = fma(N[i, j], PH[k, j], total)
        explained = fma(PH[k, i], total, explained)
        Nc[i], u[i] = total, -total * precision
    # N += h u' + u h', once u has taken in half of the term in h h'.
    half = 0.5 * precision * fma(explained, precision, 1.0)
    add_H(layout, H, k, half, u)
    for block in range(blocks):
        for row in range(layout[2, block], layout[2, block + 1]):
            seen = layout[0, block] + row - layout[2, block]
            for i in range(d):
                N[seen, i] = fma(H[row, k], u[i], N[seen, i])
                N[i, seen] = fma(H[row, k], u[i], N[i, seen])
    return explained


@inlined
def step_back(layout: Table, A: In2, k: int, N: Out2, AN: Out2, whole: bool) -> None:
    """Replace N by A' N A. `AN` gets A' N: the `whole`, or only the part that is needed."""
    blocks, d = layout.shape[1] - 1, layout[0, -1]
    for block in range(blocks):
        low, size = layout[0, block], layout[0, block + 1] - layout[0, block]
        for i in range(size):
            for j in range(d if whole else low + size):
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


@compiled
def smooth_variances(
    layout: Table, A: In2, H: In2, PH: In2, inverse_std: In1, adjoint: Out2, out: Out1
) -> None:
    """As `smooth_means`, for the posterior variances at steps with no observation."""
    layout = FIXED if len(FIXED) else layout
    d = layout[0, -1]
    N, AN, u, Nc = scratch(d, d), scratch(d, d), scratch(1, d)[0], scratch(1, d)[0]
    for i in range(d):
        for j in range(d):
            N[i, j] = adjoint[i, j]
    for k in range(len(inverse_std) - 1, -1, -1):
        predicted = observed(layout, H, k, PH[k], -0.0)
        out[k] = predicted - absorb(layout, H, PH, k, inverse_std[k] * inverse_std[k], N, u, Nc)
        step_back(layout, A, k, N, AN, False)
    for i in range(d):
        for j in range(d):
            adjoint[i, j] = N[i, j]
