"""A product of one covariance for each axis, on a lattice: one small matrix an axis."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from covary.compiled.normals import Stream, add_normals, normal_rows
from covary.inputs.arrays import ZERO, Array, Index
from covary.inputs.lattice import EnclosingGrid, Lattice
from covary.parameters import Gradient
from covary.runtime.devices import device_of
from covary.runtime.threads import TILE, slices
from covary.solvers.cholesky import Cholesky
from covary.solvers.dense import Dense
from covary.solvers.protocol import Backward, Factor, Predictor, Sensitivity, Whitened, mixed
from covary.structures import Covariance
from covary.structures.matrices import covariance_matrix, entries_of, matrix_vjp, variances


def along_axes(matrices: Sequence[Array], tables: Array) -> Array:
    """Multiply each axis of each table by its matrix. Tables do not affect each other's bits."""
    count = len(tables)
    for matrix in matrices:  # each turn moves the first axis to the end
        tables = tables.reshape(count, matrix.shape[1], -1).transpose(0, 2, 1) @ matrix.T
    return tables.reshape(count, -1)


def _outer(vectors: Sequence[Array]) -> Array:
    return reduce(np.multiply.outer, vectors, np.ones(1)).ravel()


def _contract(tables: Array, columns: Sequence[Array]) -> Array:
    """For each m, the sum of each table times the outer product of every matrix's column m."""
    count = columns[0].shape[1]
    out = np.empty((len(tables), count))
    for chunk in slices(count, 16 * TILE * len(columns[-1]) // tables.shape[1]):
        for row, table in enumerate(tables):
            part = table.reshape(-1, len(columns[-1])) @ columns[-1][:, chunk]
            for matrix in columns[-2::-1]:
                part = np.einsum(
                    "kim,im->km", part.reshape(-1, *matrix[:, chunk].shape), matrix[:, chunk]
                )
            out[row, chunk] = part[0]
    return out


class KroneckerSampler:
    """Points that are off the lattice are regressed on its normals, one axis at a time."""

    def __init__(
        self,
        factors: Sequence[Covariance],
        enclosing: EnclosingGrid,
        off_grid: Array,
        diagonal: Array,
    ) -> None:
        self.enclosing = enclosing
        self.diagonal = diagonal
        lines = list(map(enclosing.lattice.line, range(len(factors))))
        axes = [
            Dense(f, line, ZERO, known_psd=True) for f, line in zip(factors, lines, strict=True)
        ]
        self.roots, self.loadings = [axis.root() for axis in axes], []
        if len(off_grid):
            whole, explained = np.ones((2, len(off_grid), len(off_grid)))
            for axis in axes:
                with_line = covariance_matrix(axis.formula, off_grid, axis.points[axis.order])
                self.loadings.append(axis.forward(with_line)[:, : axis.rank].T)
                whole *= covariance_matrix(axis.formula, off_grid, off_grid)
                explained *= self.loadings[-1].T @ self.loadings[-1]
            left = whole - explained
            self.remainder = Cholesky(entries_of(left), ZERO, whole.diagonal())

    def draw(self, out: Array, key: int, first: int) -> None:
        cells, rank = self.enclosing.cells, math.prod(root.shape[1] for root in self.roots)
        out[:], device = 0, device_of(out)
        roots = list(map(device.put, self.roots))
        for rows in slices(
            len(out) if rank else 0,
            min(4 * device.tile, device.batch) // len(self.enclosing.lattice),
        ):
            normals = normal_rows(
                key, Stream.FIELDS, first + rows.start, len(out[rows]), rank, device
            )
            fields = along_axes(roots, normals)
            out[rows] = fields if cells is None else fields[:, cells]
            if cells is not None and self.loadings:
                out[rows, cells < 0] = _contract(normals, self.loadings)
        if cells is not None and self.loadings:
            remainders = np.empty((len(out), len(self.loadings[0].T)))
            self.remainder.draw(remainders, key, first)
            out[:, cells < 0] += remainders
        if self.diagonal.any():
            add_normals(out, self.diagonal, key, Stream.WHITE, first)


class _Axis(NamedTuple):
    """mix @ K @ mix' is diagonal, with these `variances`. `log_det` is that of K, less theirs."""

    mix: Array
    variances: Array
    log_det: float = 0.0
    slack: float = 0.0


def _rotated(factor: Covariance, line: Array) -> _Axis:
    values, vectors = np.linalg.eigh(covariance_matrix(factor, line, line))
    return _Axis(vectors.T, np.maximum(values, 0))


def _triangular(factor: Covariance, line: Array) -> _Axis:
    """With no noise, each row stays with its point, so that determined points can be named."""
    dense = Dense(factor, line, ZERO, known_psd=True)
    whitened, kept = dense.whiten(np.eye(len(line))), dense.order[: dense.rank]
    mix, is_kept = np.empty((len(line), len(line))), np.zeros(len(line))
    mix[kept], mix[whitened.determined], is_kept[kept] = whitened.residuals.T, whitened.misfit.T, 1
    return _Axis(mix, is_kept, whitened.log_det, float(whitened.slack.max(initial=0)))


class Kronecker(Factor):
    """`noise` is the same at all points."""

    def __init__(self, factors: Sequence[Covariance], lattice: Lattice, noise: float) -> None:
        self.factors, self.shape = factors, lattice.shape
        self.lines = [lattice.line(column) for column in range(len(factors))]
        self.axes = list(map(_rotated if noise else _triangular, factors, self.lines, strict=True))
        total = _outer([axis.variances for axis in self.axes]) + noise
        self.inverse = 1 / np.where(total > 0, total, np.inf)

    def whiten(self, paths: Array) -> Whitened:
        mixes, free = [axis.mix for axis in self.axes], self.inverse > 0
        moved, determined = along_axes(mixes, paths), np.flatnonzero(~free)
        log_det = -float(np.log(self.inverse[free]).sum())
        slack = np.zeros(len(determined))
        for axis in self.axes:
            if axis.log_det:
                log_det += axis.log_det * free.sum() / axis.variances.sum()
        misfit = moved[:, determined]
        if len(determined):
            misfit, slack = self._misfit(paths, moved * free)[:, determined], slack + self._slack
        return Whitened(moved * np.sqrt(self.inverse), log_det, determined, misfit, slack)

    def vjp(self, paths: Array) -> tuple[Whitened, Backward]:
        def backward(mix: Array | None, gradient: Gradient) -> Sensitivity:
            weights = self.weights(mixed(mix, paths))
            for column in range(len(self.axes)):
                self._vjp(column, weights, gradient)
            solved = along_axes([axis.mix.T for axis in self.axes], weights)
            (precision,) = along_axes([axis.mix.T**2 for axis in self.axes], self.inverse[None])
            return Sensitivity(solved, precision)

        return self.whiten(paths), backward

    def predictor(self, points: Array) -> Predictor:
        return _Kriging(self, points)

    def weights(self, paths: Array) -> Array:
        return along_axes([axis.mix for axis in self.axes], paths) * self.inverse

    def loadings(self, column: int, points: Array) -> Array:
        return self.axes[column].mix @ covariance_matrix(
            self.factors[column], self.lines[column], points
        )

    def _misfit(self, paths: Array, whitened: Array) -> Array:
        """How far the paths are from what the points that are kept make of them."""
        return paths - along_axes(
            [self.loadings(j, line).T for j, line in enumerate(self.lines)], whitened
        )

    @property
    def _slack(self) -> float:
        sizes = [
            math.sqrt(variances(f, line).max())
            for f, line in zip(self.factors, self.lines, strict=True)
        ]
        return sum(
            a.slack / size * math.prod(sizes)
            for a, size in zip(self.axes, sizes, strict=True)
            if size
        )

    def _vjp(self, column: int, weights: Array, gradient: Gradient) -> None:
        axis = self.axes[column]
        others = _outer([each.variances for each in self.axes if each is not axis])

        def by_row(tables: Array) -> Array:
            moved = np.moveaxis(tables.reshape(-1, *self.shape), 1 + column, 0)
            return moved.reshape(len(axis.mix), -1, len(others))

        scaled = (by_row(weights) * np.sqrt(others)).reshape(len(axis.mix), -1)
        middle = scaled @ scaled.T - np.diag(by_row(self.inverse)[:, 0] @ others)
        matrix = axis.mix.T @ middle @ axis.mix
        matrix_vjp(
            self.factors[column], self.lines[column], lambda i, j: matrix[i, j].copy(), gradient
        )


@dataclass(frozen=True)
class _Kriging:
    solver: Kronecker
    points: Array

    def mean(self, paths: Array) -> Array:
        return self._sums(self.solver.weights(paths), power=1)

    def variance(self) -> Array:
        return self.magnitude() - self._sums(self.solver.inverse[None], power=2)[0]

    def covariance(self) -> Array:
        product = reduce(Covariance.__mul__, self.solver.factors)
        covariance = covariance_matrix(product, self.points, self.points)
        *leading, last = (matrix[:, index] for matrix, index in self._loadings)
        for number, inverse in enumerate(self.solver.inverse.reshape(-1, len(last))):
            place = np.unravel_index(number, self.solver.shape[:-1])
            root = (
                np.sqrt(inverse)[:, None]
                * last
                * math.prod(m[i] for m, i in zip(leading, place, strict=True))
            )
            covariance -= root.T @ root
        return covariance

    def rounding(self) -> Array:
        return np.zeros(1)

    def magnitude(self) -> Array:
        return variances(reduce(Covariance.__mul__, self.solver.factors), self.points)

    def _sums(self, tables: Array, power: int) -> Array:
        """On the lattice that the new points span, unless they are scattered."""
        matrices, indices = zip(*self._loadings, strict=True)
        shape = [matrix.shape[1] for matrix in matrices]
        if math.prod(shape) > 4 * len(self.points):
            return _contract(
                tables, [m[:, i] ** power for m, i in zip(matrices, indices, strict=True)]
            )
        sums = along_axes([matrix.T**power for matrix in matrices], tables)
        return sums[:, np.ravel_multi_index(indices, shape)]

    @cached_property
    def _loadings(self) -> list[tuple[Array, Index]]:
        """For each column: those of its distinct values, and which of them each point has."""
        found = (np.unique(each, return_index=True, return_inverse=True) for each in self.points.T)
        return [
            (self.solver.loadings(j, self.points[rows]), index)
            for j, (_, rows, index) in enumerate(found)
        ]
