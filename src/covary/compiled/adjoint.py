"""The gradient of the Kalman filter's log density, last step first. See `layouts` for arguments.

It is the Bryson-Frazier smoother: r is the derivative in the state's mean, and (r r' - N) / 2 in
its covariance. With several paths, the squares of all count, and the determinant counts once.
"""

from covary.compiled.jit import In1, In2, In3, Out1, Out2, Table, compiled, fma, scratch
from covary.compiled.kalman import absorb, step_back
from covary.compiled.layouts import FIXED, add_H


@compiled
def adjoint_filter(
    layout: Table,
    A: In2,
    H: In2,
    PH: In2,
    inverse_std: In1,
    record: In3,
    r: Out2,
    adjoint: Out2,
    paths: Out2,
    precision: Out1,
    in_A: Out2,
    in_Q: Out2,
    in_H: Out2,
) -> None:
    """Replace the innovations in `paths` by K⁻¹ y, and fill `precision` with the diagonal of K⁻¹.

    `in_A`, `in_Q` and `in_H` get the derivatives in each entry. `record` begins with the
    state before the first step.
    """
    layout = FIXED if len(FIXED) else layout
    blocks, d = layout.shape[1] - 1, layout[0, -1]
    N, AN, bar_A, bar_Q = scratch(d, d), scratch(d, d), scratch(d, d), scratch(d, d)
    u, adjoint_mean, moved, smoothed = (
        scratch(1, d)[0],
        scratch(1, d)[0],
        scratch(1, d)[0],
        scratch(1, d)[0],
    )
    bar_H = scratch(1, layout[2, -1])[0]
    for i in range(d):
        for j in range(d):
            N[i, j] = adjoint[i, j]
    for k in range(len(inverse_std) - 1, -1, -1):
        before, after, inverse = record[k], record[k + 1], inverse_std[k] * inverse_std[k]
        explained = absorb(layout, H, PH, k, inverse, N, u, adjoint_mean)
        precision[k] = inverse * fma(explained, inverse, 1.0)
        for block in range(blocks):
            low = layout[0, block]
            for i in range(layout[2, block + 1] - layout[2, block]):
                total = -PH[k, low + i]
                for j in range(d):
                    total = fma(after[low + i, j], adjoint_mean[j], total)
                bar_H[layout[2, block] + i] = total * inverse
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
            correction = -0.0
            for i in range(d):
                adjoint_mean[i] = r[path, i]
                correction = fma(PH[k, i], adjoint_mean[i], correction)
            solved = paths[path, k] = inverse_std[k] * fma(
                -inverse_std[k], correction, paths[path, k]
            )
            for block in range(blocks):
                for row in range(layout[2, block], layout[2, block + 1]):
                    seen = layout[0, block] + row - layout[2, block]
                    total = after[d + path, seen]
                    for j in range(d):
                        total = fma(after[seen, j], adjoint_mean[j], total)
                    bar_H[row] = fma(solved, total, bar_H[row])
            add_H(layout, H, k, solved, adjoint_mean)
            for block in range(blocks):
                low, size = layout[0, block], layout[0, block + 1] - layout[0, block]
                for j in range(size):
                    total = -0.0
                    for i in range(size):
                        total = fma(
                            A[layout[1, block] + i * size + j, k], adjoint_mean[low + i], total
                        )
                    moved[low + j] = r[path, low + j] = total
            for i in range(d):
                total = before[d + path, i]
                for j in range(d):
                    total = fma(before[i, j], moved[j], total)
                smoothed[i] = total
            for block in range(blocks):
                for i in range(layout[0, block], layout[0, block + 1]):
                    for j in range(layout[0, block], layout[0, block + 1]):
                        bar_A[i, j] = fma(adjoint_mean[i], smoothed[j], bar_A[i, j])
                        bar_Q[i, j] = fma(adjoint_mean[i], adjoint_mean[j], bar_Q[i, j])

        for row in range(layout[2, -1]):
            in_H[row, k] = bar_H[row]
        for block in range(blocks):
            low, size = layout[0, block], layout[0, block + 1] - layout[0, block]
            for i in range(size):
                for j in range(size):
                    in_A[layout[1, block] + i * size + j, k] = bar_A[low + i, low + j]
                    in_Q[layout[1, block] + i * size + j, k] = 0.5 * bar_Q[low + i, low + j]
    for i in range(d):
        for j in range(d):
            adjoint[i, j] = N[i, j]
