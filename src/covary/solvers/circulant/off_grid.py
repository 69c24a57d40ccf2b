"""Points off the lattice, drawn given the whole field X on the torus (Dietrich and Newsam, 1996).

Such a point's mean is r' C⁻¹ X, where r has its covariances with the cells and C theirs with each
other. r is long, but polynomial interpolation w from the nearest cells gives it to rounding
wherever the kernel is smooth. So r = C w + e with e sparse, and the mean is w' X + e' C⁻¹ X.
"""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
lazy from scipy import fft
lazy from scipy.ndimage import correlate1d
lazy from scipy.sparse import csr_array

from covary.compiled.spectra import colour
from covary.errors import MethodError
from covary.inputs.arrays import Array, Index
from covary.inputs.lattice import Lattice
from covary.runtime.memory import require_memory
from covary.runtime.threads import for_each
from covary.solvers.cholesky import Cholesky
from covary.solvers.circulant.embedding import Embedding, lag_table
from covary.solvers.kronecker import along_axes
from covary.structures import Covariance
from covary.structures.matrices import covariance_matrix, entries_of, variances

STENCIL = np.arange(-7, 9)
"""The cells along each axis that a point is interpolated from, counted from the one before it."""

_NEGLIGIBLE = 2e-14  # of the variance: what the interpolation's own rounding can reach
_REMEDY = "Move them onto points of the grid, or take a coarser grid."


def _lagrange(part: float) -> Array:
    gaps = STENCIL[:, None] - STENCIL + np.eye(len(STENCIL))
    return np.where(np.eye(len(STENCIL)), 1.0, (part - STENCIL) / gaps).prod(axis=1)


class OffGridPoints:
    """`places` are in steps from the first cell. The lattice holds all of their stencils."""

    def __init__(self, formula: Covariance, torus: Embedding, places: Array, steps: Array) -> None:
        self._formula, self._torus, self._places, self._steps = formula, torus, places, steps
        self._variance = variances(formula, 0 * places)
        self._corners = np.floor(places).astype(np.intp)
        self._stencils = [list(map(_lagrange, parts)) for parts in places - self._corners]
        self._near = self._sparse(
            lambda row: (reduce(np.multiply.outer, self._stencils[row]), STENCIL[0])
        )
        self._errors = self._interpolation_errors()
        self.remainder = self._factor(self._left_over())

    def given(self, field: Array, solved: Array) -> Array:
        """Their means, from X and C⁻¹ X on the whole torus."""
        return self._near @ field + self._errors @ solved

    def _interpolation_errors(self) -> Any:
        # Two trial points show how far the errors reach.
        widest = [ring.reach + len(STENCIL) for ring in self._torus.rings]
        table, floor = self._table_for(widest), _NEGLIGIBLE * self._variance[0]
        halves, count = np.ones(len(widest), dtype=int), 0
        for part in (0.5, 0.2):
            errors = self._error(table, [part] * len(widest), widest)
            found = np.argwhere(abs(errors) > floor / 2) - widest
            halves = np.maximum(halves, abs(found).max(axis=0, initial=0) + 2)
            count = max(count, len(found))
        job = f"Joining {len(self._places):,} points that are off the grid to it"
        require_memory(24 * count * len(self._places), job, _REMEDY)
        table = self._table_for(halves.tolist())

        def errors_of(row: int) -> tuple[Array, Any]:
            errors = self._error(table, self._places[row] - self._corners[row], halves.tolist())
            return np.where(abs(errors) > floor, errors, 0), -halves

        return self._sparse(errors_of)

    def _table_for(self, halves: Sequence[int]) -> Array:
        return self._tapered(
            [np.arange(-half - STENCIL[-1], half - STENCIL[0] + 1.0) for half in halves]
        )

    def _error(self, table: Array, parts: Any, halves: Sequence[int]) -> Array:
        """e, at the cells within `halves` of a point that lies these `parts` of a step on."""
        for axis, part in enumerate(parts):
            moved = np.moveaxis(correlate1d(table, _lagrange(part)[::-1], axis), axis, 0)
            table = np.moveaxis(moved[len(STENCIL) // 2 : 1 - len(STENCIL) // 2], 0, axis)
        lags = [np.arange(-half, half + 1) - part for half, part in zip(halves, parts, strict=True)]
        return self._tapered(lags) - table

    def _tapered(self, lags: Sequence[Array]) -> Array:
        table = lag_table(
            self._formula, [each * step for each, step in zip(lags, self._steps, strict=True)]
        )
        tapers = [ring.taper(each) for ring, each in zip(self._torus.rings, lags, strict=True)]
        return table * reduce(np.multiply.outer, tapers)

    def _sparse(self, block_of: Any) -> Any:
        """A row a point, from its block of values and how far that starts from the point's cell."""
        sizes, rows = self._torus.sizes, dict[int, tuple[Array, Index]]()

        def work(row: int) -> None:
            block, offset = block_of(row)
            cells = np.argwhere(block) + (self._corners[row] + offset)
            rows[row] = block[block != 0], np.ravel_multi_index(tuple(cells.T), sizes, mode="wrap")

        for_each(work, range(len(self._places)))
        values, cells = zip(*(rows[row] for row in range(len(rows))), strict=True)
        parts = np.concatenate(values), np.concatenate(cells), np.cumsum([0, *map(len, values)])
        return csr_array(parts, shape=(len(rows), math.prod(sizes)))

    def _left_over(self) -> Array:
        """The covariance that the field does not explain: k - r' C⁻¹ r."""
        points, errors = self._places * self._steps, self._errors
        left = covariance_matrix(self._formula, points, points)
        crossed = (errors @ self._near.T).toarray()
        solve = _SparseSolve(self._torus.inverse, errors)

        def work(row: int) -> None:
            axes = (self._corners[row][:, None] + STENCIL) * self._steps[:, None]
            with_cells = covariance_matrix(self._formula, points, Lattice(tuple(axes)).rows)
            left[row] -= along_axes([each[None] for each in self._stencils[row]], with_cells)[:, 0]
            left[row] -= crossed[row] + solve.products(row)

        for_each(work, range(len(points)))
        return (left + left.T) / 2

    def _factor(self, left: Array) -> Cholesky:
        factor = Cholesky(entries_of(left), np.zeros(1), self._variance)
        root = factor.root()
        if factor.rank < len(left) and abs(root @ root.T - left).max() > 1e-10 * self._variance[0]:
            raise MethodError(
                f"Under this kernel, points off the grid cannot be joined to it exactly. {_REMEDY}"
            )
        return factor


class _SparseSolve:
    """e' C⁻¹ e, with one FFT a row. Slices of the first axis where nothing lies are skipped."""

    def __init__(self, inverse: Embedding, errors: Any) -> None:
        self._count, *others = inverse.sizes
        self._others, self._width = others or [1], math.prod(others)
        mirrors = [
            np.minimum(np.arange(size), size - np.arange(size))
            for size in inverse.sizes[:-1] or inverse.sizes
        ]
        # The first axis goes last, where its transforms are quickest.
        self._spectrum = np.ascontiguousarray(
            inverse.spectrum[np.ix_(*mirrors)].reshape(self._count, -1).T
        )
        slices, within = np.divmod(errors.indices, self._width)
        self._used = np.flatnonzero(np.bincount(slices, minlength=self._count))
        cells = np.searchsorted(self._used, slices) * self._width + within
        self._errors = csr_array(
            (errors.data, cells, errors.indptr),
            (errors.shape[0], max(1, len(self._used)) * self._width),
        )

    def products(self, row: int) -> Array | float:
        """Of one row of e with them all."""
        span = slice(*self._errors.indptr[row : row + 2])
        if span.start == span.stop:
            return 0.0
        slices, within = np.divmod(self._errors.indices[span], self._width)
        slices, place = np.unique(slices, return_inverse=True)
        block = np.bincount(
            place * self._width + within, self._errors.data[span], len(slices) * self._width
        )
        axes = range(1, 1 + len(self._others))
        across = fft.rfftn(block.reshape(-1, *self._others), axes=axes)
        waves = np.zeros(self._spectrum.shape, complex)
        waves[:, self._used[slices]] = across.reshape(len(slices), -1).T
        waves = fft.fft(waves, overwrite_x=True)
        colour(waves.view(float), self._spectrum)
        waves = fft.ifft(waves, overwrite_x=True).T[self._used].reshape(-1, *across.shape[1:])
        return self._errors @ fft.irfftn(waves, self._others, axes, overwrite_x=True).ravel()
