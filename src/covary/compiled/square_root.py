"""The Kalman filter and a smoother on square roots. `layouts` describes the arguments.

They keep twice the digits of the loops in `kalman`, as little or no noise demands, and take
several times as long. The state is its filtered mean plus L e, with e standard normal. Making the
rows of [A L, G] orthogonal gives the next L, and also the way back:

    e(before) = a innovation + B e(after) + C (new standard normals)

All of a, B and C are parts of one orthogonal matrix, so going back inverts and subtracts nothing.
`back[step]` holds [B, C, a] in its first d rows, and what is observed of L in its last.
"""

import math

from covary.compiled.jit import (
    In1,
    In2,
    In3,
    Out1,
    Out2,
    Out3,
    Table,
    compiled,
    fma,
    inlined,
    scratch,
)
from covary.compiled.kalman import innovate_step
from covary.compiled.layouts import FIXED, observed


def back_shape(size: int) -> tuple[int, int]:
    return size + 1, 3 * size + 2


@inlined
def _triangulate(M: Out2, rows: int, L: Out2) -> None:
    """Gram-Schmidt: write M = L U + remainder, where U has as many rows as L has columns."""
    for i in range(L.shape[1]):
        precision = 0.0
        for below in range(i, rows):
            total = -0.0
            for j in range(M.shape[1]):
                total = fma(M[below, j], M[i, j], total)
            if below == i:
                precision = 1 / total if total > 1e-300 else 0.0
            else:
                for j in range(M.shape[1]):
                    M[below, j] = fma(-total * precision, M[i, j], M[below, j])
            L[below, i] = total * math.sqrt(precision)


@compiled
def root_filter(
    layout: Table,
    A: In2,
    G: In2,
    H: In2,
    noise: In1,
    floor: In1,
    state_root: Out2,
    PH: Out2,
    inverse_std: Out1,
    offset: int,
    state_means: Out2,
    paths: Out2,
    record: Out3,
    back: Out3,
) -> None:
    """As `kalman.covariance_filter`.

    An observation of variance `floor` or less is determined. `back` may be empty.
    """
    layout = FIXED if len(FIXED) else layout
    blocks, d = layout.shape[1] - 1, layout[0, -1]
    width, rows = 2 * d + 1, 2 * d if len(back) else d
    L, M, seen = scratch(2 * d, d), scratch(2 * d, width), scratch(1, width)[0]
    for i in range(d):
        for j in range(d):
            L[i, j] = state_root[i, j]
    for k in range(len(inverse_std)):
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
            for i in range(layout[2, block + 1] - layout[2, block]):
                for j in range(2 * d):
                    seen[j] = fma(H[layout[2, block] + i, k], M[low + i, j], seen[j])
        for i in range(d, rows):
            for j in range(width):
                M[i, j] = j == i - d

        variance = noise[k]
        for j in range(2 * d):
            variance = fma(seen[j], seen[j], variance)
        precision = 1 / variance if variance > floor[k] else 0.0
        seen[2 * d] = math.sqrt(noise[k]) if precision else 0.0
        inverse_std[k] = math.sqrt(precision)
        for i in range(rows):
            total = -0.0
            for j in range(2 * d):
                total = fma(M[i, j], seen[j], total)
            for j in range(width):
                M[i, j] = fma(-total * precision, seen[j], M[i, j])
            if i < d:
                PH[k, i] = total
            else:
                back[k, i - d, d + width] = total * inverse_std[k]
        _triangulate(M, rows, L)
        innovate_step(layout, A, H, PH, k, inverse_std[k], offset, state_means, paths, record, seen)
        for i in range(d if len(record) else 0):
            for j in range(d):
                total = -0.0
                for m in range(min(i, j) + 1):
                    total = fma(L[i, m], L[j, m], total)
                record[k, i, j] = total

        for i in range(rows - d):
            for j in range(d):
                back[k, i, j] = L[d + i, j]
            for j in range(width):
                back[k, i, d + j] = M[d + i, j]
            back[k, d, i] = observed(layout, H, k, L[:, i], -0.0)
    for i in range(d):
        for j in range(d):
            state_root[i, j] = L[i, j]


@compiled
def root_smooth_means(layout: Table, back: In3, offset: int, errors: Out2, paths: Out2) -> None:
    """As `kalman.smooth_means`. `errors` holds each path's smoothed mean of e."""
    layout = FIXED if len(FIXED) else layout
    d = layout[0, -1]
    e, moved = scratch(1, d)[0], scratch(1, d)[0]
    for path in range(len(paths)):
        values = paths[path, offset:]
        for i in range(d):
            e[i] = errors[path, i]
        for k in range(len(back) - 1, -1, -1):
            mean = -values[k]
            for i in range(d):
                mean = fma(back[k, d, i], e[i], mean)
                total = back[k, i, 3 * d + 1] * values[k]
                for j in range(d):
                    total = fma(back[k, i, j], e[j], total)
                moved[i] = total
            values[k] = mean
            for i in range(d):
                e[i] = moved[i]
        for i in range(d):
            errors[path, i] = e[i]


@compiled
def root_smooth_variances(
    layout: Table, back: In3, error_root: Out2, out: Out1, with_errors: Out2
) -> None:
    """As `kalman.smooth_variances`. `error_root` is a factor of the smoothed covariance of e.

    `with_errors[step]` gets the covariance of e with the process.
    """
    layout = FIXED if len(FIXED) else layout
    d = layout[0, -1]
    W, M = scratch(d, d), scratch(d + 1, 3 * d + 1)
    for i in range(d):
        for j in range(d):
            W[i, j] = error_root[i, j]
    for k in range(len(back) - 1, -1, -1):
        for i in range(d + 1):
            for j in range(d):
                total = -0.0
                for m in range(j, d):
                    total = fma(back[k, i, m], W[m, j], total)
                M[i, j] = total
        out[k] = 0.0
        for i in range(d):
            out[k] = fma(M[d, i], M[d, i], out[k])
            total = -0.0
            for j in range(i + 1):
                total = fma(W[i, j], M[d, j], total)
            with_errors[k, i] = total
            for j in range(d, 3 * d + 1):
                M[i, j] = back[k, i, j]
        _triangulate(M, d, W)
    for i in range(d):
        for j in range(d):
            error_root[i, j] = W[i, j]


@compiled
def root_smooth_covariances(
    back: In3, noise: In1, with_errors: In2, row: int, carry: Out2, later: Out2, out: Out2
) -> int:
    """Fill the upper triangle of `out`, a row for each step of infinite noise, last row first.

    `row` is the first row that is already done, and the new one is returned. `later[:, j]` is the
    covariance of e with the process at row j, once `carry`, the pending product of B, is applied.
    """
    d = len(carry)
    moved = scratch(1, d)[0]
    for k in range(len(back) - 1, -1, -1):
        if noise[k] == math.inf:
            _premultiply(carry, later, row, moved)
            row -= 1
            for i in range(d):
                later[i, row] = with_errors[k, i]
                for j in range(d):
                    carry[i, j] = i == j
                for j in range(row, len(out)):
                    out[row, j] = fma(back[k, d, i], later[i, j], out[row, j])
        _premultiply(back[k], carry, 0, moved)
    return row


@inlined
def _premultiply(factor: In2, matrix: Out2, first_column: int, moved: Out1) -> None:
    for j in range(first_column, matrix.shape[1]):
        for i in range(len(matrix)):
            moved[i] = 0.0
            for m in range(len(matrix)):
                moved[i] = fma(factor[i, m], matrix[m, j], moved[i])
        for i in range(len(matrix)):
            matrix[i, j] = moved[i]
