"""Drawing a Markov process's state at new times, between those where it is known."""

import math

from covary.compiled.jit import In1, In2, In3, Out2, Table, compiled, fma, inlined, scratch


@compiled
def bridge(A: In3, G: In3, neighbours: Table, normals: In1, column: int, states: Out2) -> None:
    """Fill `states[row, column:]` for each (left, row, right) in `neighbours`. -1 stands for none.

    Step 2 k leads from the left to the row, and step 2 k + 1 on to the right. `G` has the factors
    of their covariances. The normals of both steps are projected onto those that would arrive at
    the state on the right, one orthogonal equation at a time.
    """
    d = len(A)
    x, z, equations = scratch(1, d)[0], scratch(1, 2 * d)[0], scratch(d, 2 * d + 1)
    for k in range(len(neighbours)):
        left, row, right = neighbours[k, 0], neighbours[k, 1], neighbours[k, 2]
        here, on = 2 * k, 2 * k + 1
        for i in range(d):
            x[i], z[i], z[d + i] = 0.0, normals[here * d + i], normals[on * d + i]
            for j in range(d if left >= 0 else 0):
                x[i] = fma(A[i, j, here], states[left, column + j], x[i])
        for i in range(d if right >= 0 else 0):
            equation = equations[i]
            equation[2 * d] = states[right, column + i]
            for j in range(d):
                equation[2 * d] = fma(-A[i, j, on], x[j], equation[2 * d])
                equation[j], equation[d + j] = 0.0, G[i, j, on] if j <= i else 0.0
                for m in range(j, d):
                    equation[j] = fma(A[i, m, on], G[m, j, here], equation[j])
            whole = _dot(equation, equation, 2 * d)
            for earlier in range(i):
                overlap = _dot(equation, equations[earlier], 2 * d)
                for j in range(2 * d + 1):
                    equation[j] = fma(-overlap, equations[earlier, j], equation[j])
            square = _dot(equation, equation, 2 * d)
            scale = 1 / math.sqrt(square) if square > 1e-28 * whole + 1e-300 else 0.0
            for j in range(2 * d + 1):
                equation[j] *= scale
            miss = equation[2 * d] - _dot(equation, z, 2 * d)
            for j in range(2 * d):
                z[j] = fma(miss, equation[j], z[j])
        for i in range(d):
            for j in range(i + 1):
                x[i] = fma(G[i, j, here], z[j], x[i])
            states[row, column + i] = x[i]


@inlined
def _dot(a: In1, b: In1, count: int) -> float:
    total = 0.0
    for j in range(count):
        total = fma(a[j], b[j], total)
    return total


@compiled
def add_weighted_means(A: In3, Q: In3, pulls: In2, column: int, work: Out2, states: Out2) -> None:
    """Add to each state its covariance with the sum of `pulls` times the first entries."""
    d, count = len(A), len(work)
    mean, moved = scratch(1, d)[0], scratch(1, d)[0]
    for k in range(count - 1, -1, -1):
        for i in range(d):
            total = pulls[i, k] if i < len(pulls) else 0.0
            for j in range(d if k + 1 < count else 0):
                total = fma(A[j, i, k + 1], work[k + 1, j], total)
            work[k, i] = total
    for k in range(count):
        for i in range(d):
            moved[i] = 0.0
            for j in range(d):
                moved[i] = fma(Q[i, j, k], work[k, j], moved[i])
                if k:
                    moved[i] = fma(A[i, j, k], mean[j], moved[i])
        for i in range(d):
            mean[i] = moved[i]
            states[k, column + i] += mean[i]


@compiled
def bisect(order: Table, weights: In2, normals: In2, values: Out2) -> None:
    """Fill the row of `values` in each (row, left, right, normal). Paths run along the rows."""
    for step in range(len(order)):
        target, left, right = values[order[step, 0]], values[order[step, 1]], values[order[step, 2]]
        z, a, b, c = normals[order[step, 3]], weights[step, 0], weights[step, 1], weights[step, 2]
        for k in range(len(target)):
            target[k] = fma(a, left[k], fma(b, right[k], c * z[k]))
