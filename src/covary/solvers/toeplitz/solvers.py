"""Densities, gradients and predictions from a Toeplitz matrix."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from covary.inputs.arrays import EPSILON, Array, Index
from covary.parameters import Gradient
from covary.runtime.threads import TILE, slices
from covary.solvers.protocol import Backward, Factor, Predictor, Sensitivity, Whitened, mixed
from covary.solvers.toeplitz.matrix import ToeplitzMatrix
from covary.solvers.toeplitz.series import Series, among_times
from covary.structures.matrices import covariance_matrix, new_matrix, variances, weighted_sums


def toeplitz_solver(series: Series) -> Factor:
    return (Increments if series.differenced else Stationary)(series)


class Stationary(Factor):
    def __init__(self, series: Series) -> None:
        self.series, self.matrix = series, ToeplitzMatrix(series.column)
        self.points, self.formula = series.lattice.rows, series.covariance

    def whiten(self, paths: Array) -> Whitened:
        return Whitened(*self.matrix.whiten(paths))

    def vjp(self, paths: Array) -> tuple[Whitened, Backward]:
        def backward(mix: Array | None, gradient: Gradient) -> Sensitivity:
            solved = self.solve(mixed(mix, paths))
            self._vjp(solved, gradient)
            return Sensitivity(solved, self.precision())

        return self.whiten(paths), backward

    def predictor(self, points: Array) -> Predictor:
        return _Kriging(self, points)

    def solve(self, paths: Array) -> Array:
        return self.matrix.solve(paths)

    def precision(self) -> Array:
        return self.matrix.inverse_diagonal(0)

    def _vjp(self, solved: Array, gradient: Gradient) -> None:
        self.series.vjp(self.matrix.derivative(solved), gradient)


class Increments(Stationary):
    """The increments are stationary, and one value, the anchor, is regressed on them.

    The anchor is the value of least variance. If that is none, it is determined.
    """

    def __init__(self, series: Series) -> None:
        super().__init__(series)
        prior_variance = variances(self.formula, self.points)
        self.anchor = int(prior_variance.argmin())
        with_values = covariance_matrix(self.formula, self.points[[self.anchor]], self.points)[0]
        with_values[self.anchor] += series.noise
        self._with_steps = np.diff(with_values)
        self._variance = float(with_values[self.anchor])

    @cached_property
    def regression(self) -> tuple[Array, float]:
        """The anchor's weights on the increments, and the variance that they leave."""
        weights = self.matrix.solve(self._with_steps)
        left = self._variance - float(np.einsum("i,i", weights, self._with_steps))
        return weights, max(left, EPSILON * self._variance)

    def whiten(self, paths: Array) -> Whitened:
        steps = np.diff(paths)
        residuals, log_det = self.matrix.whiten(steps)
        if not self._variance:
            return Whitened(
                residuals, log_det, np.array([self.anchor]), paths[:, [self.anchor]], np.zeros(1)
            )
        left = self.regression[1]
        residuals = np.column_stack([residuals, self._surprise(paths) / math.sqrt(left)])
        return Whitened(residuals, log_det + math.log(left))

    def solve(self, paths: Array) -> Array:
        if not self._variance:
            # The others are whitened as they stand, beside the 0 that the anchor must be.
            paths = np.where(np.arange(paths.shape[1]) == self.anchor, 0, paths)
        solved = _undifference(self.matrix.solve(np.diff(paths)))
        if self._variance:
            return solved + np.outer(self._surprise(paths) / self.regression[1], self._direction)
        solved[:, self.anchor] = 0
        return solved

    def precision(self) -> Array:
        on_diagonal = np.pad(self.matrix.inverse_diagonal(0), 1)
        adjacent = self.matrix.inverse_diagonal(1)
        precision = on_diagonal[1:] + on_diagonal[:-1] - 2 * np.pad(adjacent, 1)
        if self._variance:
            return precision + self._direction**2 / self.regression[1]
        precision[self.anchor] = 0
        return precision

    def _vjp(self, solved: Array, gradient: Gradient) -> None:
        # Back to the anchor and the increments, whose sums the values are.
        before = np.arange(solved.shape[1] - 1) < self.anchor
        on_anchor, running = solved.sum(axis=1), np.cumsum(solved[:, :-1], axis=1)
        on_steps = np.where(before, 0, on_anchor[:, None]) - running
        in_column = self.matrix.derivative(on_steps)
        if self._variance:
            weights, left = self.regression
            in_column -= self.matrix.squares(weights[None]) / left
            in_values = _undifference(on_anchor @ on_steps + weights / left)
            in_values[self.anchor] += 0.5 * (on_anchor @ on_anchor - 1 / left)
            self.formula.vjp(self.points, self.points[[self.anchor]], in_values, gradient)
        self.series.vjp(in_column, gradient)

    def _surprise(self, paths: Array) -> Array:
        return paths[:, self.anchor] - np.einsum("pi,i->p", np.diff(paths), self.regression[0])

    @cached_property
    def _direction(self) -> Array:
        """The weights of the values in `_surprise`."""
        direction = -_undifference(self.regression[0])
        direction[self.anchor] += 1
        return direction


def _undifference(steps: Array) -> Array:
    """The transpose of taking differences."""
    return -np.diff(steps, prepend=0, append=0)


@dataclass(frozen=True)
class _Kriging:
    """At the data's own times there are closed forms. Each other variance takes a solve."""

    solver: Stationary
    points: Array

    def mean(self, paths: Array) -> Array:
        solver, (shared, at, others) = self.solver, self._split
        solved, mean = solver.solve(paths), np.empty((len(paths), len(self.points)))
        mean[:, shared] = paths[:, at] - solver.series.noise * solved[:, at]
        mean[:, others] = weighted_sums(solver.formula, solver.points, solved, self.points[others])
        return mean

    def variance(self) -> Array:
        solver, (shared, at, others), variance = self.solver, self._split, self.magnitude()
        variance[shared] = solver.series.noise * (1 - solver.series.noise * solver.precision()[at])

        for chunk in slices(len(others), 16 * TILE // len(solver.points)):
            with_data = self._with_data(others[chunk])
            variance[others[chunk]] -= np.einsum("ij,ij->i", with_data, solver.solve(with_data))
        return variance

    def covariance(self) -> Array:
        root = new_matrix(len(self.points), len(self.solver.points))
        for chunk in slices(len(root), 32 * TILE // root.shape[1]):
            whitened = self.solver.whiten(self._with_data(chunk)).residuals
            root[chunk, : whitened.shape[1]] = whitened
        return covariance_matrix(self.solver.formula, self.points, self.points) - root @ root.T

    def rounding(self) -> Array:
        return np.zeros(1)

    def magnitude(self) -> Array:
        return variances(self.solver.formula, self.points)

    def _with_data(self, rows: Index | slice) -> Array:
        return covariance_matrix(self.solver.formula, self.points[rows], self.solver.points)

    @cached_property
    def _split(self) -> tuple[Index, Index, Index]:
        return among_times(self.solver.points[:, 0], self.points[:, 0])
