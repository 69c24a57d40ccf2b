"""The gradient of the Kalman filter's log density, last step first. See `layouts` for arguments.

It is the Bryson-Frazier smoother: r is the derivative in the state's mean, and (r r' - N) / 2 in
its covariance. With several paths, the squares of all count, and the determinant counts once.
"""

from covary.compiled.jit import In1, In2, In3, Out1, Out2, Table, compiled, fma, scratch
from covary.compiled.kalman import absorb, step_back
from covary.compiled.layouts import FIXED, add_weights


@compiled
def adjoint_filter(
    layout: Table,
    A: In2,
    weights: In2,
    cross: In2,
    scale: In1,
    record: In3,
    r: Out2,
    adjoint: Out2,
    paths: Out2,
    precision: Out1,
    in_A: Out2,
    in_Q: Out2,
    in_weights: Out2,
) -> None:
    """Replace the innovations in `paths` by K⁻¹ y, and fill `precision` with the diagonal of K⁻¹.

    `in_A`, `in_Q` and `in_weights` get the derivatives in each entry. `record` begins with the
    state before the first step.
    """
    layout = FIXED if len(FIXED) else layout
    blocks, d = layout.shape[1] - 1, layout[0, -1]
    N, AN, bar_A, bar_Q = scratch(d, d), scratch(d, d), scratch(d, d), scratch(d, d)
    u, own, moved, smoothed = scratch(1, d)[0], scratch(1, d)[0], scratch(1, d)[0], scratch(1, d)[0]
    bar_weights = scratch(1, layout[2, -1])[0]
    for i in range(d):
        for j in range(d):
            N[i, j] = adjoint[i, j]
    for k in range(len(scale) - 1, -1, -1):
        before, after, inverse = record[k], record[k + 1], scale[k] * scale[k]
        explained = absorb(layout, weights, cross, k, inverse, N, u, own)
        precision[k] = inverse * fma(explained, inverse, 1.0)
        for block in range(blocks):
            low = layout[0, block]
            for i in range(layout[2, block + 1] - layout[2, block]):
                total = -cross[k, low + i]
                for j in range(d):
                    total = fma(after[low + i, j], own[j], total)
                bar_weights[layout[2, block] + i] = total * inverse
            for i in range(low, layout[0, block + 1]):
                for j in range(low, layout[0, block + 1]):
                    bar_Q[i, j] = -N[i, j]
        step_back(layout, A, k, N, AN, True)
        for block in range(blocks):
            for i in range(layout[0, block], layout[0, block + 1]):
                for j in range(layout[0, block], layout[0, block + 1]):
                    total = -0.0
                    for m in range(d):
                        total = fma(-AN[m, i], before[m, j], total)
                    bar_A[i, j] = total

        for path in range(len(paths)):
            hindsight = -0.0
            for i in range(d):
                own[i] = r[path, i]
                hindsight = fma(cross[k, i], own[i], hindsight)
            solved = paths[path, k] = scale[k] * fma(-scale[k], hindsight, paths[path, k])
            for block in range(blocks):
                for row in range(layout[2, block], layout[2, block + 1]):
                    seen = layout[0, block] + row - layout[2, block]
                    total = after[d + path, seen]
                    for j in range(d):
                        total = fma(after[seen, j], own[j], total)
                    bar_weights[row] = fma(solved, total, bar_weights[row])
            add_weights(layout, weights, k, solved, own)
            for block in range(blocks):
                low, size = layout[0, block], layout[0, block + 1] - layout[0, block]
                for j in range(size):
                    total = -0.0
                    for i in range(size):
                        total = fma(A[layout[1, block] + i * size + j, k], own[low + i], total)
                    moved[low + j] = r[path, low + j] = total
            for i in range(d):
                total = before[d + path, i]
                for j in range(d):
                    total = fma(before[i, j], moved[j], total)
                smoothed[i] = total
            for block in range(blocks):
                for i in range(layout[0, block], layout[0, block + 1]):
                    for j in range(layout[0, block], layout[0, block + 1]):
                        bar_A[i, j] = fma(own[i], smoothed[j], bar_A[i, j])
                        bar_Q[i, j] = fma(own[i], own[j], bar_Q[i, j])

        for row in range(layout[2, -1]):
            in_weights[row, k] = bar_weights[row]
        for block in range(blocks):
            low, size = layout[0, block], layout[0, block + 1] - layout[0, block]
            for i in range(size):
                for j in range(size):
                    in_A[layout[1, block] + i * size + j, k] = bar_A[low + i, low + j]
                    in_Q[layout[1, block] + i * size + j, k] = 0.5 * bar_Q[low + i, low + j]
    for i in range(d):
        for j in range(d):
            adjoint[i, j] = N[i, j]
