"""Any covariance, through its whole matrix: O(n³) time and one n-by-n array."""

from dataclasses import dataclass

import numpy as np

from covary.compiled.threads import TILE, slices
from covary.errors import KernelError
from covary.inputs import EPSILON, Array, Index
from covary.solvers.cholesky import Cholesky
from covary.solvers.protocol import Predictor
from covary.structures import Formula
from covary.structures.matrices import covariance_matrix, new_matrix, variances

_CHUNK = 64 * TILE  # entries of the covariance between data and new points held at once


class Dense(Cholesky):
    def __init__(self, formula: Formula, points: Array, diagonal: Array, *, proven: bool) -> None:
        self.formula, self.points = formula, points
        matrix = None if proven else _verified(covariance_matrix(formula, points, points))

        def block(rows: Index, columns: Index) -> Array:
            if matrix is not None:
                return matrix[np.ix_(rows, columns)]
            return formula(points[rows][:, None], points[columns][None])

        super().__init__(block, diagonal, variances(formula, points))

    def predictor(self, points: Array) -> Predictor:
        return _Kriging(self, points)


def _verified(matrix: Array) -> Array:
    """Refuse a matrix that is not a covariance, before noise can hide that."""
    from scipy.linalg import lapack

    scale = np.sqrt(abs(matrix.diagonal()))
    scale[scale == 0] = EPSILON * scale.max() or 1.0
    correlations = matrix / scale / scale[:, None]
    allowance = 1e3 * (len(matrix) + 32) * EPSILON
    symmetric = all(
        abs(correlations[rows] - correlations[:, rows].T).max() <= allowance
        for rows in slices(len(matrix), 64)
    )
    correlations.flat[:: len(matrix) + 1] += allowance
    if not symmetric or lapack.dpotrf(correlations.T, overwrite_a=1)[1]:
        fault = "gives a combination of them a negative variance" if symmetric else "is asymmetric"
        raise KernelError(
            f"The Custom kernel is not a covariance at these points: it {fault}. "
            "covary.check(kernel, x) shows where."
        )
    return matrix


@dataclass(frozen=True)
class _Kriging:
    solver: Dense
    points: Array

    def mean(self, paths: Array) -> Array:
        weights = self.solver.solve(paths[:, self.solver.order])
        mean = np.empty((len(paths), len(self.points)))
        for chunk in self._chunks():
            mean[:, chunk] = np.einsum("pj,mj->pm", weights, self._with_data(chunk))
        return mean

    def variance(self) -> Array:
        variance = variances(self.solver.formula, self.points)
        for chunk in self._chunks():
            root = self._explained_root(chunk)
            variance[chunk] -= np.einsum("ij,ij->i", root, root)
        return variance

    def covariance(self) -> Array:
        from scipy.linalg import blas

        covariance = covariance_matrix(self.solver.formula, self.points, self.points)
        root = new_matrix(len(self.points), self.solver.rank)
        for chunk in self._chunks():
            root[chunk] = self._explained_root(chunk)
        if root.size:
            blas.dgemm(-1.0, root.T, root.T, 1.0, covariance.T, trans_a=1, overwrite_c=1)
        return covariance

    def _chunks(self) -> list[slice]:
        return slices(len(self.points), max(256, _CHUNK // len(self.solver.points)))

    def _with_data(self, chunk: slice) -> Array:
        solver = self.solver
        return covariance_matrix(solver.formula, self.points[chunk], solver.points[solver.order])

    def _explained_root(self, chunk: slice) -> Array:
        return self.solver.forward(self._with_data(chunk))[:, : self.solver.rank]
