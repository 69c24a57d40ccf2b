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
from functools import cache, cached_property
from typing import ClassVar

import numpy as np
from numpy.polynomial import legendre
lazy from scipy import fft, special
lazy from scipy.linalg import qr, toeplitz

from covary.compiled.normals import Stream, normal_rows
from covary.compiled.sums import cumulative_sums
from covary.inputs.arrays import EPSILON, Array, Index
from covary.planner import Plan
from covary.runtime.memory import require_memory
from covary.runtime.threads import TILE, blas_threads, for_each, slices, thread_count

_LONGEST_BY_MATRIX = 1024
_DEGREES = 22  # the Legendre coefficients of f_1 fall by 3 + sqrt(8) a degree
_POWERS = 36  # and the terms of its power series by 3
_NEAR = 1024  # lags that decide the basis
_PANEL = 32  # steps in one matrix product


@cache
def _powers_in_legendre() -> Array:
    """Row k is (u - 1/2)^k in the orthonormal Legendre polynomials on (0, 1)."""
    nodes, weights = legendre.leggauss(_POWERS)
    polynomials = legendre.legvander(nodes, _DEGREES - 1) * np.sqrt(2 * np.arange(_DEGREES) + 1)
    return np.tril(np.vander(nodes / 2, _POWERS, increasing=True).T * weights / 2 @ polynomials)


def filters(hurst: float, steps: int) -> Array:
    """One row for each basis function, the constant first, and one column for each lag."""
    a, degree = hurst - 0.5, np.arange(_DEGREES)
    # f_m is a power series in u - 1/2. These are the Legendre coefficients of its terms.
    terms = special.binom(a, np.arange(_POWERS))[:, None] * _powers_in_legendre()

    def coefficients(lags: slice, terms: Array) -> Array:
        middles = np.arange(lags.start, lags.stop) + 0.5
        count = math.ceil(math.log(EPSILON) / math.log(0.5 / middles[0])) + 1
        inverses = np.vander(1 / middles, count, increasing=True)
        return np.einsum("mk,kp->pm", inverses, terms[:count]) * middles**a

    # f_0 is singular. What the polynomials miss of it is one more basis function.
    near = np.zeros((_DEGREES + 1, min(steps, _NEAR)))
    shares = np.cumprod(np.append(1.0, (a - degree) / (a + degree + 1)))
    near[:-1, 0] = np.sqrt(2 * degree + 1) * shares[:-1] / (a + degree + 1)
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
        self._cells = slice(skipped, steps + 1) if is_in_order else cells

    @property
    @abstractmethod
    def block(self) -> int:
        """Paths made at once. A path always has the same place in a block, and so the same bits."""

    @property
    @abstractmethod
    def memory(self) -> int:
        """Roughly, in bytes."""

    @abstractmethod
    def _set_up(self, filters: Array) -> list[Array]:
        """The operators that `_unit_paths` applies."""

    @abstractmethod
    def _unit_paths(self, operators: list[Array], key: int, first: int) -> tuple[Array, Array]:
        """A block of w and one of z, for steps of 1. Column k is time k, up to `steps`."""

    @property
    def plan(self) -> Plan:
        reason = f"the times are on an even grid of {self.steps:,} steps from the start"
        return Plan("sample", self.method, (reason,), self.cost, self.memory)

    @cached_property
    def _operators(self) -> list[Array]:
        job = f"Drawing a Volterra path of {self.steps:,} steps"
        require_memory(self.memory, job, "Take fewer steps.")
        return self._set_up(filters(self.hurst, self.steps))

    def draw(self, out: Array, key: int, first: int) -> None:
        """Fill `out` with paths from number `first` on. Each row holds w, and then z."""
        block, last, count = self.block, first + len(out), out.shape[1] // 2

        def work(start: int) -> None:
            w, z = self._unit_paths(operators, key, start)
            low, high = max(start, first), min(start + block, last)
            rows, target = slice(low - start, high - start), out[low - first : high - first]
            np.multiply(w[rows, self._cells], self.step**0.5, out=target[:, :count])
            np.multiply(z[rows, self._cells], self.step**self.hurst, out=target[:, count:])

        with blas_threads(1):  # its rounding depends on its threads
            operators = self._operators
            for_each(work, range(first - first % block, last, block))


class ByCholesky(GridSampler):
    """Two normals a step: one for w, and one for the Cholesky factor of z's covariance given w.

    The matrix that takes them to z is sequentially semiseparable: to rounding, the past reaches
    the future through a state of about 20 numbers. So each panel of steps is one small product,
    from the state and the panel's normals to its values and the next state.
    """

    method, cost = "semiseparable", "O(n³) once, and O(n log n) a path"

    @property
    def block(self) -> int:
        return 256

    @property
    def memory(self) -> int:
        return 40 * self.steps * (self.steps + self.block * thread_count())

    def _matrix(self, filters: Array) -> Array:
        """One row for each normal, and one column for each time."""
        matrix = np.zeros((self.steps, 2, self.steps))
        matrix[:, 0] = np.triu(toeplitz(filters[0]))
        if len(filters) > 1:  # else H is 1/2, and w determines z
            covariance = filters[1:].T @ filters[1:]
            for row in range(1, self.steps):
                covariance[row, 1:] += covariance[row - 1, :-1]
            matrix[:, 1] = np.linalg.cholesky(covariance).T
        return matrix.reshape(-1, self.steps)

    def _set_up(self, filters: Array) -> list[Array]:
        matrix, stds = self._matrix(filters), np.arange(1, self.steps + 1) ** self.hurst
        operators, reach = [], matrix[:0]  # the effect of the state on all later times
        for panel in slices(self.steps, _PANEL):
            effects = np.vstack([reach, matrix[2 * panel.start : 2 * panel.stop, panel.start :]])
            present, future = effects[:, :_PANEL], effects[:, _PANEL:]
            basis, triangle, _ = qr(future / stds[panel.stop :], mode="economic", pivoting=True)
            basis = basis[:, abs(triangle.diagonal()) > 8 * EPSILON]
            operators.append(np.hstack([present, basis]))
            reach = basis.T @ future
        return operators

    def _unit_paths(self, operators: list[Array], key: int, first: int) -> tuple[Array, Array]:
        normals = normal_rows(key, Stream.DENSE, first, self.block, 2 * self.steps)
        cumulative_sums(normals, 2, w := np.empty((self.block, self.steps + 1)))
        z = np.empty((self.block, self.steps + max(each.shape[1] for each in operators) + 1))
        z[:, 0] = 0
        # A state is written past its panel's values, and moved on to the normals that are spent.
        for panel, operator in zip(slices(self.steps, _PANEL), operators, strict=True):
            (inputs, outputs), end = operator.shape, 2 * panel.stop
            result = z[:, 1 + panel.start :][:, :outputs]
            np.matmul(normals[:, end - inputs : end], operator, out=result)
            state = result[:, _PANEL:]
            normals[:, end - state.shape[1] : end] = state
        return w, z


class ByFFT(GridSampler):
    """One normal a step for each filter, and each convolution by the FFT."""

    method, cost = "convolution", "O(n log n) a path"

    @property
    def block(self) -> int:
        return max(1, TILE // 8 // self.steps)

    @property
    def memory(self) -> int:
        return self.steps * (176 + 352 * self.block * thread_count())

    @property
    def _length(self) -> int:
        return fft.next_fast_len(2 * self.steps - 1, real=True)

    def _set_up(self, filters: Array) -> list[Array]:
        return list(fft.rfft(filters, self._length))

    def _unit_paths(self, operators: list[Array], key: int, first: int) -> tuple[Array, Array]:
        normals = normal_rows(key, Stream.DENSE, first, self.block, len(operators) * self.steps)
        w, z = np.zeros((2, self.block, self.steps + 1))
        cumulative_sums(normals, 1, w)
        spectra = fft.rfft(normals.reshape(self.block, len(operators), -1), self._length)
        for row, operator in enumerate(operators):
            spectra[:, row] *= operator
        z[:, 1:] = fft.irfft(spectra.sum(axis=1), self._length)[:, : self.steps]
        return w, z


def grid_sampler(hurst: float, step: float, steps: int, cells: Index) -> GridSampler:
    """Chosen by the number of steps alone, so that a path does not depend on how many are drawn."""
    return (ByCholesky if steps <= _LONGEST_BY_MATRIX else ByFFT)(hurst, step, steps, cells)
