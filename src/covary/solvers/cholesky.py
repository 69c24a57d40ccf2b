"""The Cholesky factor of a covariance matrix, rank-revealing where that is singular."""

from collections.abc import Callable

import numpy as np

from covary.compiled.normals import Stream, normal_rows
from covary.compiled.threads import TILE
from covary.inputs import EPSILON, Array, Index
from covary.solvers.protocol import Whitened, tie_breaks
from covary.structures.matrices import upper_triangle


class Cholesky:
    """Factor the matrix with entries `block(rows, columns)` and the given `diagonal` added.

    A point is determined once its conditional variance is rounding error beside its `reference`
    variance. That test is relative, point by point, so it follows any change of units.
    """

    def __init__(
        self, block: Callable[[Index, Index], Array], diagonal: Array, reference: Array
    ) -> None:
        from scipy.linalg import lapack

        variances = reference + diagonal
        self.certain, order = np.flatnonzero(variances <= 0), np.flatnonzero(variances > 0)
        size = len(order)
        self.tolerance = (size + 32) * EPSILON
        scale = np.sqrt(variances[order]) * tie_breaks(size)
        added = np.broadcast_to(diagonal, len(variances))[order] / scale**2

        def correlations() -> Array:
            matrix = upper_triangle(
                lambda i, j: block(order[i], order[j]) * np.outer(1 / scale[i], 1 / scale[j]), size
            )
            matrix.flat[:: size + 1] += added
            return matrix.T  # LAPACK's order, so that it works in place

        self.factor, failed = lapack.dpotrf(correlations(), lower=1, clean=0, overwrite_a=1)
        self.rank = size
        if not failed and size and added.min() < 100 * self.tolerance:
            failed = lapack.dpocon(self.factor, 1.0, uplo="L")[0] < self.tolerance
        if failed:
            del self.factor
            self.factor, pivots, self.rank, _ = lapack.dpstrf(
                correlations(), tol=self.tolerance, lower=1, overwrite_a=1
            )
            if self.rank and self.factor[0, 0] ** 2 <= self.tolerance:
                self.rank = 0  # LAPACK does not test its first pivot
            order, scale = order[pivots - 1], scale[pivots - 1]
            # With the identity here, a solve leaves the misfit of each determined point.
            self.factor[:, self.rank :] = 0
            np.fill_diagonal(self.factor[self.rank :, self.rank :], 1)
        self.order, self.scale = order, scale

    def draw(self, out: Array, key: int, first: int) -> None:
        from scipy.linalg import blas

        out[:, self.certain if self.rank else slice(None)] = 0
        if not self.rank:
            return
        # A path always has the same place in a product of the same shape, and so the same bits.
        batch, last = max(128, TILE // 8 // len(self.order)), first + len(out)
        for start in range(first - first % batch, last, batch):
            normals = normal_rows(key, Stream.DENSE, start, batch, self.rank).T
            if self.rank < len(self.order):
                paths = blas.dgemm(1.0, self.factor[:, : self.rank], normals)
            else:
                paths = blas.dtrmm(1.0, self.factor, normals, lower=1, overwrite_b=1)
            low, high = max(start, first), min(start + batch, last)
            wanted = paths.T[low - start : high - start]
            out[low - first : high - first, self.order] = wanted * self.scale

    def whiten(self, paths: Array) -> Whitened:
        rank, solved = self.rank, self.forward(paths[:, self.order])
        return Whitened(
            residuals=solved[:, :rank],
            log_det=2 * float(np.log(self.factor.diagonal()[:rank] * self.scale[:rank]).sum()),
            determined=np.concatenate([self.order[rank:], self.certain]),
            misfit=np.hstack([solved[:, rank:] * self.scale[rank:], paths[:, self.certain]]),
            slack=np.append(np.sqrt(self.tolerance) * self.scale[rank:], 0.0 * self.certain),
        )

    def forward(self, rows: Array) -> Array:
        """Solve with the factor, for rows whose entries are in `self.order`."""
        return self._solve(rows / self.scale, transposed=False)

    def solve(self, rows: Array) -> Array:
        """Solve with the matrix, from the points that are not determined. Entries as above."""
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
        from scipy.linalg import lapack

        factor, rank = self.factor, self.rank
        del self.factor
        factor[rank:, :rank] = 0
        inverse = lapack.dpotri(factor, lower=1, overwrite_c=1)[0] if factor.size else factor
        inverse[rank:, rank:] = 0
        return inverse.T

    def _solve(self, rows: Array, *, transposed: bool) -> Array:
        from scipy.linalg import blas

        if not rows.size:
            return rows
        return blas.dtrsm(1.0, self.factor, rows.T, lower=1, trans_a=transposed, overwrite_b=1).T
