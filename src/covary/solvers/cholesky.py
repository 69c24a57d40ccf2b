"""The Cholesky factor of a covariance matrix, rank-revealing where that is singular."""

from collections.abc import Callable

import numpy as np

from covary.compiled import triangular
from covary.compiled.normals import Stream, normal_rows
from covary.inputs.arrays import EPSILON, Array, Index, at_rows
from covary.runtime.devices import CPU, Device, on_host, to_device_of
from covary.solvers.protocol import Whitened, tie_breaks
from covary.structures.matrices import add_to_diagonal, upper_triangle


class Cholesky:
    """Factor the matrix with entries `block(rows, columns)` and the given `diagonal` added.

    A point is determined once its conditional variance is rounding error beside its `reference`
    variance. That test is relative, point by point, so it follows any change of units.
    `block` gets its rows on the `device`, or on the CPU if the matrix is near to singular.
    """

    def __init__(
        self,
        block: Callable[[Index, Index], Array],
        diagonal: Array,
        reference: Array,
        device: Device = CPU,
    ) -> None:
        variances = reference + diagonal
        self.certain: Index = (variances <= 0).nonzero()[0]
        order: Index = (variances > 0).nonzero()[0]
        size, self.device = len(order), device
        self.tolerance, self.rank = (size + 32) * EPSILON, size
        scale = np.sqrt(variances[order]) * tie_breaks(size)
        added = at_rows(diagonal, order) / scale**2

        def correlations(device: Device) -> Array:
            rows, unscale = device.put(order), device.put(1 / scale)
            matrix = upper_triangle(
                lambda i, j: device.put(block(rows[i], rows[j])) * (unscale[i, None] * unscale[j]),
                size,
                device,
            )
            add_to_diagonal(matrix, added)
            return matrix.T  # LAPACK's order, so that it works in place

        least = self.tolerance if size and added.min() < 100 * self.tolerance else 0.0
        factor = triangular.regular_factor(correlations(device), least)
        if factor is None and device is not CPU:  # the CPU decides, so a seed gives the same paths
            factor = triangular.regular_factor(correlations(CPU), least)
        if factor is None:
            factor, pivots, self.rank = _pivoted(correlations(CPU), self.tolerance)
            order, scale = order[pivots], scale[pivots]
        self.factor, self.order, self.scale = device.put(factor), order, scale

    def draw(self, out: Array, key: int, first: int) -> None:
        device, size, last = self.device, len(self.order), first + len(out)
        out[:, self.certain if self.rank else slice(None)] = 0
        if not self.rank:
            return
        # A path always has the same place in a product of the same shape, and so the same bits.
        batch = max(128, CPU.tile // 8 // size)
        if device is not CPU:
            batch = max(1, min(len(out), device.tile // size))
        order, scale = device.put(self.order), device.put(self.scale)
        for start in range(first - first % batch, last, batch):
            normals = normal_rows(key, Stream.DENSE, start, batch, self.rank, device)
            paths = triangular.times(self.factor[:, : self.rank], normals.T)
            low, high = max(start, first), min(start + batch, last)
            out[low - first : high - first, order] = paths.T[low - start : high - start] * scale

    def whiten(self, paths: Array) -> Whitened:
        rank, solved = self.rank, self.forward(paths[:, self.order])
        return Whitened(
            residuals=solved[:, :rank],
            log_det=2 * float(np.log(self._pivots()[:rank] * self.scale[:rank]).sum()),
            determined=np.concatenate([self.order[rank:], self.certain]),
            misfit=np.concatenate(
                [solved[:, rank:] * self.scale[rank:], paths[:, self.certain]], 1
            ),
            slack=np.append(np.sqrt(self.tolerance) * self.scale[rank:], 0.0 * self.certain),
        )

    def forward(self, rows: Array) -> Array:
        """Solve with the factor, for rows whose entries are in `self.order`."""
        return self._solve(rows / to_device_of(self.scale, rows), transposed=False)

    def solve_ordered(self, rows: Array) -> Array:
        """Solve with the matrix, from the points that are not determined. Entries in `order`."""
        solved = self.forward(rows)
        solved[:, self.rank :] = 0
        return self._solve(solved, transposed=True) / self.scale

    def root(self) -> Array:
        """R, with one row a point and `rank` columns, such that R R' is the matrix."""
        root = np.zeros((len(self.order) + len(self.certain), self.rank))
        root[self.order] = self.factor[:, : self.rank] * self.scale[:, None]
        return root

    def invert(self) -> Array:
        """In place of the factor: the upper triangle of the inverse, times scale scale'."""
        factor, rank = self.factor, self.rank
        del self.factor
        factor[rank:, :rank] = 0
        inverse = triangular.inverted(factor) if factor.size else factor
        inverse[rank:, rank:] = 0
        return inverse.T

    def _pivots(self) -> Array:
        return on_host(self.factor.diagonal())

    def _solve(self, rows: Array, *, transposed: bool) -> Array:
        if not rows.size:
            return rows
        return to_device_of(
            triangular.solved(self.factor, self.device.put(rows).T, transposed).T, rows
        )


def _pivoted(matrix: Array, tolerance: float) -> tuple[Array, Index, int]:
    factor, pivots, rank = triangular.pivoted_factor(matrix, tolerance)
    if rank and factor[0, 0] ** 2 <= tolerance:
        rank = 0  # LAPACK does not test its first pivot
    # With the identity here, a solve leaves the misfit of each determined point.
    factor[:, rank:] = 0
    np.fill_diagonal(factor[rank:, rank:], 1)
    return factor, pivots, rank
