"""Matrix products in which a row's rounding does not depend on the rows beside it.

BLAS picks its kernels by the shape of the whole product, so a path's last digits would change
with the number of paths drawn.
"""

from covary.compiled.jit import In2, Out2, compiled, fma, portable
from covary.inputs.arrays import Array


def rowwise_product(rows: Array, matrix: Array) -> Array:
    """rows @ matrix, as one matrix-vector product a row."""
    return (rows[:, None, :] @ matrix)[:, 0]


@portable
@compiled
def add_product(out: Out2, offset: int, rows: In2, matrix: In2) -> None:
    """out[:, offset:] += rows @ matrix, with no temporary."""
    for path in range(len(out)):
        target = out[path, offset:]
        for j in range(len(matrix)):
            weight = rows[path, j]
            for k in range(matrix.shape[1]):
                target[k] = fma(weight, matrix[j, k], target[k])
