"""Exact draws of the Riemann-Liouville process and its driver on an even grid from 0.

Take steps of 1. The step that ended m steps ago adds the integral of f_m(u) = sqrt(2H) (m + u)^a
against dw to z, where a = H - 1/2 and u runs back through the step from 0 to 1. In an orthonormal
basis of functions of u, the integrals are independent normals, so z is a sum of convolutions: of
each basis function's normals with a filter, its coefficients in f_0, f_1, and so on. The first
function is the constant, whose normals are the increments of w. To rounding, a few more span
all the rest.
"""

import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.polynomial import legendre
lazy from scipy import fft, special
lazy from scipy.linalg import toeplitz

from covary.compiled.normals import Stream, normal_rows
from covary.inputs.arrays import EPSILON, Array, Index
from covary.planner import Plan
from covary.runtime.memory import require_memory
from covary.runtime.threads import TILE, blas_threads, for_each, slices, thread_count

_LONGEST_BY_MATRIX = 1024
_DEGREES = 22  # the Legendre coefficients of f_1 fall by 3 + sqrt(8) a degree, and later ones faster
_NEAR = 1024  # lags that decide the basis
_PANEL = 32  # columns of one product, which skips the zeros of a triangular matrix below them


def filters(hurst: float, steps: int) -> Array:
    """One row for each basis function, the constant first, and one column for each lag."""
    a, degree = hurst - 0.5, np.arange(_DEGREES)
    nodes, weights = legendre.leggauss(2 * _DEGREES)
    norms = np.sqrt(2 * degree + 1)
    # f_m is a power series in u - 1/2. These are the Legendre coefficients of its terms.
    powers = np.vander(nodes / 2, 36, increasing=True).T
    terms = (powers * weights / 2) @ legendre.legvander(nodes, _DEGREES - 1) * norms
    terms = special.binom(a, np.arange(len(terms)))[:, None] * np.tril(terms)

    def coefficients(lags: slice, terms: Array) -> Array:
        middles = np.arange(lags.start, lags.stop) + 0.5
        count = math.ceil(math.log(EPSILON) / math.log(0.5 / middles[0])) + 1
        inverses = np.vander(1 / middles, count, increasing=True)
        return np.einsum("mk,kp->pm", inverses, terms[:count]) * middles**a

    # f_0 is singular. What the polynomials miss of it is one more basis function.
    near = np.zeros((_DEGREES + 1, min(steps, _NEAR)))
    shares = np.cumprod(np.append(1.0, (a - degree) / (a + degree + 1)))
    near[:-1, 0] = norms * shares[:-1] / (a + degree + 1)
    near[-1, 0] = shares[-1] / math.sqrt(2 * hurst)
    near[:-1, 1:] = coefficients(slice(1, near.shape[1]), terms) if steps > 1 else 0
    # Leaving out a direction changes covariances by the square of its singular value.
    vectors, values, _ = np.linalg.svd(near[1:], full_matrices=False)
    kept = vectors[:, 2 * hurst * values**2 > EPSILON / 4]
    basis = np.zeros((len(near), 1 + kept.shape[1]))
    basis[0, 0] = 1
    basis[1:, 1:] = kept * np.sign(np.einsum("pr,p->r", kept, near[1:, 0]))

    out = np.empty((basis.shape[1], steps))
    out[:, :_NEAR] = basis.T @ near
    for lags in slices(steps, TILE // 8, _NEAR):
        out[:, lags] = coefficients(lags, terms @ basis[:-1])
    out *= math.sqrt(2 * hurst)
    return out


class GridSampler(ABC):
    """Draws w and z at the times `step * cells`, where the last cell is `steps`."""

    method: ClassVar[str]
    cost: ClassVar[str]

    def __init__(self, hurst: float, step: float, steps: int, cells: Index) -> None:
        self.hurst, self.step, self.steps = hurst, step, steps
        skipped = steps + 1 - len(cells)
        is_in_order = np.array_equal(cells, np.arange(skipped, steps + 1))
        self._cells = slice(skipped, None) if is_in_order else cells

    @property
    @abstractmethod
    def block(self) -> int:
        """Paths made at once. A path always has the same place in a block, and so the same bits."""

    @property
    @abstractmethod
    def memory(self) -> int:
        """Roughly, in bytes."""

    @abstractmethod
    def _set_up(self, filters: Array) -> Array:
        """The operator that `_fill` applies."""

    @abstractmethod
    def _fill(self, z: Array, operator: Array, key: int, first: int) -> Array:
        """Fill a block of z at unit steps from 1 on, and return the normals that drive w."""

    @property
    def plan(self) -> Plan:
        reason = f"the times are on an even grid of {self.steps:,} steps from the start"
        return Plan("sample", self.method, (reason,), self.cost, self.memory)

    @cached_property
    def _operator(self) -> Array:
        job = f"Drawing a Volterra path of {self.steps:,} steps"
        require_memory(self.memory, job, "Take fewer steps.")
        return self._set_up(filters(self.hurst, self.steps))

    def draw(self, out: Array, key: int, first: int) -> None:
        """Fill `out` with paths from number `first` on. Each row holds w, and then z."""
        block, last, pairs = self.block, first + len(out), out.reshape(len(out), 2, -1)
        scales = np.array([[math.sqrt(self.step)], [self.step**self.hurst]])

        def work(start: int) -> None:
            paths = np.empty((block, 2, self.steps + 1))
            paths[:, :, 0] = 0
            increments = self._fill(paths[:, 1, 1:], operator, key, start)
            np.cumsum(increments, axis=1, out=paths[:, 0, 1:])
            low, high = max(start, first), min(start + block, last)
            wanted = paths[low - start : high - start, :, self._cells]
            np.multiply(wanted, scales, out=pairs[low - first : high - first])

        with blas_threads(1):  # its rounding depends on its threads
            operator = self._operator
            for_each(work, range(first - first % block, last, block))


class ByMatrix(GridSampler):
    """Two normals a step: one for w, and one for the Cholesky factor of z's covariance given w."""

    method, cost = "dense", "O(n³) once, and O(n²) a path"

    @property
    def block(self) -> int:
        return max(128, TILE // 8 // self.steps)

    @property
    def memory(self) -> int:
        return 32 * self.steps * (self.steps + self.block * thread_count())

    def _set_up(self, filters: Array) -> Array:
        matrix = np.zeros((self.steps, 2, self.steps))
        matrix[:, 0] = np.triu(toeplitz(filters[0]))
        if len(filters) > 1:  # else H is 1/2, and w determines z
            covariance = filters[1:].T @ filters[1:]
            for row in range(1, self.steps):
                covariance[row, 1:] += covariance[row - 1, :-1]
            matrix[:, 1] = np.linalg.cholesky(covariance).T
        return matrix.reshape(-1, self.steps)

    def _fill(self, z: Array, operator: Array, key: int, first: int) -> Array:
        normals = normal_rows(key, Stream.DENSE, first, len(z), 2 * self.steps)
        for panel in slices(self.steps, _PANEL):
            past = slice(2 * panel.stop)
            np.matmul(normals[:, past], operator[past, panel], out=z[:, panel])
        return normals[:, ::2]


class ByFFT(GridSampler):
    """One normal a step for each filter, and each convolution by the FFT."""

    method, cost = "convolution", "O(n log n) a path"

    @property
    def block(self) -> int:
        return max(1, TILE // 4 // self.steps)

    @property
    def memory(self) -> int:
        return self.steps * (224 + 160 * self.block * thread_count())

    @property
    def _length(self) -> int:
        return fft.next_fast_len(2 * self.steps - 1, real=True)

    def _set_up(self, filters: Array) -> Array:
        return fft.rfft(filters, self._length)

    def _fill(self, z: Array, operator: Array, key: int, first: int) -> Array:
        normals = normal_rows(key, Stream.DENSE, first, len(z), len(operator) * self.steps)
        normals = normals.reshape(len(z), len(operator), self.steps)
        total = sum(
            fft.rfft(normals[:, row], self._length) * spectrum
            for row, spectrum in enumerate(operator)
        )
        z[:] = fft.irfft(total, self._length)[:, : self.steps]
        return normals[:, 0]


def grid_sampler(hurst: float, step: float, steps: int, cells: Index) -> GridSampler:
    """The quicker of the two, by the number of steps alone, so that a seed has one meaning."""
    return (ByMatrix if steps <= _LONGEST_BY_MATRIX else ByFFT)(hurst, step, steps, cells)
