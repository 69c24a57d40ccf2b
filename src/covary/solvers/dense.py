"""Any covariance, through its whole matrix: O(n³) time and one n-by-n array."""

from dataclasses import dataclass

import numpy as np

from covary.compiled.products import add_product
from covary.compiled.triangular import regular_factor, subtract_gram
from covary.errors import KernelError
from covary.inputs.arrays import Array, Index
from covary.parameters import Gradient
from covary.runtime.devices import CPU, Device, on_host, to_device_of
from covary.runtime.threads import slices
from covary.solvers.cholesky import Cholesky
from covary.solvers.protocol import Backward, Factor, Predictor, Sensitivity, Whitened, mixed
from covary.structures import Covariance, Formula, Structure
from covary.structures.matrices import (
    as_correlations,
    asymmetric_pair,
    covariance_matrix,
    entries_of,
    matrix_vjp,
    new_matrix,
    rounding_allowance,
    variances,
    weighted_sums,
)


class Dense(Cholesky, Factor):
    last_crossed: tuple[Array, Array] | None = None
    """The points of the last mean, and their covariances with the data, for their variance."""

    def __init__(
        self,
        formula: Covariance,
        points: Array,
        diagonal: Array,
        device: Device = CPU,
        *,
        known_psd: bool,
    ) -> None:
        self.formula, self.points, self.diagonal, self.known_psd = (
            formula,
            points,
            diagonal,
            known_psd,
        )

        def block(rows: Index, columns: Index) -> Array:
            at = to_device_of(points, rows)
            return formula(at[rows][:, None], at[columns][None])

        entries = block if known_psd else entries_of(verified_matrix(formula, points))
        super().__init__(entries, diagonal, variances(formula, points), device)

    def vjp(self, paths: Array) -> tuple[Whitened, Backward]:
        def backward(mix: Array | None, gradient: Gradient) -> Sensitivity:
            solved, put = self.solve_ordered(mixed(mix, paths)[:, self.order]), self.device.put
            inverse, unscale, rows = self.invert(), put(1 / self.scale), put(solved)

            def weights(i: slice, j: slice) -> Array:
                tile = inverse[i, j] * unscale[j]
                tile *= -unscale[i, None]
                add_product(tile, 0, rows[:, i].T.copy(), rows[:, j].copy())
                return tile

            if self.rank:
                matrix_vjp(self.formula, put(self.points[self.order]), weights, gradient)
            out = np.zeros((len(solved) + 1, len(self.points)))
            out[:-1, self.order] = solved
            out[-1, self.order] = on_host(inverse.diagonal() * unscale**2)
            return Sensitivity(out[:-1], out[-1])

        return self.whiten(paths), backward

    def solve(self, paths: Array) -> Array:
        solved = np.zeros(paths.shape)
        np.add.at(solved.T, self.order, self.solve_ordered(paths[:, self.order]).T)
        return solved

    def can_extend(self, structure: Structure) -> bool:
        return self.formula is structure.full_rank

    def predictor(self, points: Array) -> Predictor:
        return _Kriging(self, points)


def verified_matrix(formula: Formula, points: Array) -> Array:
    """Refuse a matrix that is not a covariance, before noise can hide that."""
    matrix = covariance_matrix(formula, points, points)
    correlations, _ = as_correlations(matrix)
    allowance = rounding_allowance(len(matrix))
    symmetric = asymmetric_pair(correlations, allowance) is None
    correlations.flat[:: len(matrix) + 1] += allowance
    if not symmetric or regular_factor(correlations.T, 0.0) is None:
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
        # One by one, as BLAS's rounding depends on how many there are.
        solver, order = self.solver, self.solver.order
        groups = paths[:, None] if solver.device is CPU else [paths]
        weights = np.vstack([solver.solve_ordered(group[:, order]) for group in groups])
        is_kept = self._is_few and len(paths) <= 4
        kept = np.empty((len(order), len(self.points))) if is_kept else None
        data = solver.points[order]
        mean = weighted_sums(solver.formula, data, weights, self.points, solver.device, kept)
        solver.last_crossed = None if kept is None else (self.points, kept)
        return mean

    def variance(self) -> Array:
        variance = self.magnitude()
        for chunk in self._chunks():
            root = self._explained_root(chunk)
            variance[chunk] -= on_host(np.einsum("ij,ij->i", root, root))
        return variance

    def covariance(self) -> Array:
        device = self.solver.device
        if not self.solver.known_psd:
            verified_matrix(self.solver.formula, np.vstack([self.solver.points, self.points]))
        covariance = covariance_matrix(self.solver.formula, self.points, self.points, device)
        root = new_matrix(len(self.points), self.solver.rank, device)
        for chunk in self._chunks():
            root[chunk] = self._explained_root(chunk)
        if root.size:
            subtract_gram(covariance.T, root.T)
        return covariance

    def rounding(self) -> Array:
        return np.zeros(1)

    def magnitude(self) -> Array:
        return variances(self.solver.formula, self.points)

    @property
    def _is_few(self) -> bool:
        """Whether the covariances with the data are few enough to keep."""
        is_smaller = len(self.points) <= len(self.solver.order)
        return self.solver.device is CPU and is_smaller and len(self._chunks()) == 1

    def _chunks(self) -> list[slice]:
        return slices(
            len(self.points), max(256, 2 * self.solver.device.batch // len(self.solver.points))
        )

    def _with_data(self, chunk: slice) -> Array:
        solver, data = self.solver, self.solver.points[self.solver.order]
        if not self._is_few:
            return covariance_matrix(solver.formula, self.points[chunk], data, solver.device)
        last, solver.last_crossed = solver.last_crossed, None
        if last and last[0] is self.points:
            return last[1].T
        return covariance_matrix(solver.formula, data, self.points).T  # for the same bits

    def _explained_root(self, chunk: slice) -> Array:
        return self.solver.forward(self._with_data(chunk))[:, : self.solver.rank]
