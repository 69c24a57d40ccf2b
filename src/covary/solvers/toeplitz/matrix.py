"""A positive definite Toeplitz matrix, in O(n) memory.

Schur's recursion is split in halves that are joined by FFT, which takes O(n log² n). It ends with
the best linear predictor, from which the Gohberg-Semencul formula gives the inverse.
"""

from functools import cached_property
from typing import Any

import numpy as np
lazy from scipy import fft

from covary.compiled.schur import schur_steps
from covary.inputs.arrays import Array
from covary.runtime.threads import TILE, for_each, row_groups, slices

_DIRECT = 512  # steps that are quicker one by one


class ToeplitzMatrix:
    def __init__(self, column: Array) -> None:
        # At unit variance, the recursion is the same in any units.
        self.scale, self.column = float(column[0]), column / column[0]
        self._fft, self._size = fft, fft.next_fast_len(2 * len(column), real=True)

    def whiten(self, paths: Array) -> tuple[Array, float]:
        """Each path's innovations in standard deviations, and the log determinant."""
        out = np.empty(paths.shape)

        def work(part: slice) -> None:
            rows = np.vstack([self.column, paths[part]])
            forward, variances = rows[:, 1:].copy(), np.ones(len(self.column))
            steps = self._advance(forward, rows[:, :-1].copy(), variances[1:])
            rows[:, 1:] = forward
            self._variances = variances * self.scale
            self._predictor = steps[0, 0] + np.append(0, steps[0, 1, :-1])
            out[part] = rows[1:] / np.sqrt(self._variances)

        for_each(work, slices(max(1, len(paths)), max(8, TILE // len(self.column))))
        return out, float(np.log(self._variances).sum())

    def solve(self, rows: Array) -> Array:
        """One round of refinement wins back the digits that the formula loses."""
        table, out = np.atleast_2d(rows), np.empty(rows.shape)
        self._generator_spectra  # noqa: B018 (found once, before the threads need it)

        def work(part: slice) -> None:
            solved = self._apply_inverse(table[part])
            solved += self._apply_inverse(table[part] - self.times(solved))
            np.atleast_2d(out)[part] = solved

        for_each(work, row_groups(*table.shape))
        return out

    def times(self, rows: Array) -> Array:
        return self._back(self._spectrum * self._forth(rows))

    def inverse_diagonal(self, offset: int) -> Array:
        """One diagonal of the inverse."""
        count = len(self.column) - offset
        plus, minus = self._generators[:, :count] * self._generators[:, offset:]
        return np.cumsum(plus - minus) / self._variances[-1]

    def derivative(self, solved: Array) -> Array:
        """Of the log density in each entry of the column, for rows that the inverse has been on."""
        spectra, count = self._generator_spectra, len(self.column)
        weighted = self._forth(self._generators * np.arange(count, 0, -1))
        plus, minus = spectra.conj() * weighted / self._variances[-1]
        return self.squares(solved) - self._by_lag(plus - minus)

    def squares(self, rows: Array) -> Array:
        """The derivative of half of rows @ matrix @ rows', summed, in each entry of the column."""
        return self._by_lag((abs(self._forth(rows)) ** 2).sum(axis=0))

    def _by_lag(self, spectrum: Any) -> Array:
        sums = self._back(spectrum)
        sums[0] /= 2  # the other entries stand on both sides of the diagonal
        return sums

    def _advance(self, forward: Array, backward: Array, variances: Array) -> Array:
        """Take len(variances) steps. Gives their matrix of polynomials: shape (2, 2, steps + 1)."""
        count, fft = len(variances), self._fft
        if count <= _DIRECT:
            steps, ahead = np.zeros((2, 2, count + 1)), forward.copy()
            schur_steps(ahead, backward.copy(), steps[0], steps[1], variances)
            forward[:] = ahead
            return steps
        half, size = count // 2, fft.next_fast_len(count + 1, real=True)
        pair = fft.rfft([forward, backward], size)
        first = fft.rfft(
            self._advance(forward[:, :half], backward[:, :half], variances[:half]), size
        )
        moved = fft.irfft(_product(first, pair), size)[:, :, half:count]
        second = fft.rfft(self._advance(moved[0], moved[1], variances[half:]), size)
        forward[:, half:] = moved[0]
        return fft.irfft(_product(second, first), size)[:, :, : count + 1]

    @cached_property
    def _generators(self) -> Array:
        if not hasattr(self, "_predictor"):
            self.whiten(np.empty((0, len(self.column))))
        return np.array([self._predictor, np.append(0, self._predictor[:0:-1])])

    @cached_property
    def _generator_spectra(self) -> Any:
        return self._forth(self._generators)

    @cached_property
    def _spectrum(self) -> Array:
        return self.scale * (2 * self._forth(self.column).real - 1)

    def _apply_inverse(self, rows: Array) -> Array:
        spectrum = self._forth(rows)
        plus, minus = (
            g * self._forth(self._back(g.conj() * spectrum)) for g in self._generator_spectra
        )
        return self._back(plus - minus) / self._variances[-1]

    def _forth(self, rows: Array) -> Any:
        return self._fft.rfft(rows, self._size)

    def _back(self, spectra: Any) -> Array:
        return self._fft.irfft(spectra, self._size)[..., : len(self.column)]


def _product(left: Any, right: Any) -> Any:
    """Of a 2 x 2 matrix and a matrix of two rows, at each frequency."""
    return left[:, :1] * right[0] + left[:, 1:] * right[1]
