"""The exact algorithms for points on a grid."""

import math

import numpy as np

from covary.inputs.arrays import Array
from covary.inputs.lattice import Lattice, rounding, rows_of
from covary.planner.algorithm import Algorithm, Factorise
from covary.planner.problem import Problem
from covary.runtime.devices import CPU, Device
from covary.solvers.circulant import Circulant
from covary.solvers.kronecker import Kronecker, KroneckerSampler
from covary.solvers.protocol import Factor, Sampler
from covary.solvers.toeplitz import condition_bound, toeplitz_solver
from covary.structures import Structure

_SMALL = 48  # below this many points, one matrix is as quick as anything
_WORST_CONDITION = 1e9
_AFFORDABLE = 5000  # points, for one matrix
_LONG_AXIS = 2048


class _OnGrid(Algorithm):
    needs_grid = True

    def placement(self, problem: Problem, task: str) -> tuple[Device, str]:
        cells = problem.enclosing.cells if task == "sample" and problem.enclosing else None
        if cells is not None and cells.min() < 0:
            return CPU, "it stays on the CPU: some points are off the grid"
        return super().placement(problem, task)

    def _lattice_obstacle(self, problem: Problem) -> str:
        if not (problem.structure.full_rank and problem.structure.known_psd):
            return "the covariance is " + (
                "not known to be valid" if problem.structure.full_rank else "simpler"
            )
        if problem.size < (3 if problem.forced else _SMALL):
            return "there are too few points"
        return self.features_obstacle(problem)


def _noise_obstacle(problem: Problem) -> str:
    return "the noise differs between points" if np.ptp(problem.diagonal) else ""


def _stationary_obstacle(
    problem: Problem, lattice: Lattice | None, *, or_separable: bool = False
) -> str:
    assert problem.structure.full_rank
    if not (lattice and lattice.steps):
        return "the points are not evenly spaced"
    for term in problem.structure.full_rank.terms:
        columns = len(lattice.axes)
        if not (
            term.stationary
            or (term.pinned if columns == 1 else or_separable and term.separated(columns))
        ):
            return "neither the process nor its increments are stationary"
    return ""


class KroneckerAlgorithm(_OnGrid):
    name = "kronecker"
    trial_rows = (math.inf, 0)

    def obstacle(self, problem: Problem, task: str) -> str:
        if obstacle := self._lattice_obstacle(problem):
            return obstacle
        if task != "sample" and not problem.lattice:
            return "the points are not a whole grid"
        if not problem.factors:
            return "the covariance is not a product of one for each of several columns"
        if task != "sample":
            return _noise_obstacle(problem)
        if not problem.enclosing:
            return "the points are not on a grid"
        is_long = max(problem.enclosing.lattice.shape) > _LONG_AXIS and not problem.forced
        return "its axes are long" if is_long and not CIRCULANT.obstacle(problem, task) else ""

    def depends_on_values(self, problem: Problem) -> bool:
        return not self._lattice_obstacle(problem) and bool(problem.factors and problem.lattice)

    def account(self, problem: Problem, task: str) -> tuple[str, str]:
        reason = "the covariance is a product of one for each axis of a grid"
        return reason, f"O(n k + k³), k = {max(self._lattice(problem, task).shape):,}"

    def floats(self, problem: Problem, task: str) -> int:
        lattice = self._lattice(problem, task)
        return 4 * sum(count**2 for count in lattice.shape) + (4 + 5 * problem.rank) * len(lattice)

    def bind(self, problem: Problem) -> Factorise:
        lattice = self._lattice(problem, "logpdf")

        def factor(structure: Structure, diagonal: Array) -> Factor:
            factors = structure.full_rank and structure.full_rank.separated(len(lattice.axes))
            assert factors
            return Kronecker(factors, lattice, float(diagonal[0]))

        return factor

    def sampler(self, problem: Problem) -> Sampler:
        assert problem.factors
        assert problem.enclosing
        cells = problem.enclosing.cells
        off_grid = np.empty(0) if cells is None else rows_of(problem.points)[cells < 0]
        return KroneckerSampler(problem.factors, problem.enclosing, off_grid, problem.diagonal)

    @staticmethod
    def _lattice(problem: Problem, task: str) -> Lattice:
        enclosing = problem.enclosing if task == "sample" else None
        lattice = enclosing.lattice if enclosing else problem.lattice
        assert lattice
        return lattice


class CirculantAlgorithm(_OnGrid):
    name = "circulant"
    tasks = ("sample",)

    def obstacle(self, problem: Problem, task: str) -> str:
        if task != "sample":
            return "it gives exact draws, but not densities or predictions"
        if obstacle := self._lattice_obstacle(problem):
            return obstacle
        if obstacle := _stationary_obstacle(
            problem, problem.enclosing and problem.enclosing.lattice, or_separable=True
        ):
            return obstacle
        return "" if problem.parts else "no torus of a reasonable size has a valid spectrum"

    def account(self, problem: Problem, task: str) -> tuple[str, str]:
        reasons = [part.account[0] for part in problem.parts or ()]
        how = reasons[0] if len(reasons) == 1 else "term by term: " + "; ".join(reasons)
        return f"the points are evenly spaced, and {how}", "O(n log n)"

    def floats(self, problem: Problem, task: str) -> int:
        return sum(part.account[1] for part in problem.parts or ())

    def sampler(self, problem: Problem) -> Sampler:
        return Circulant(problem.parts or [], problem.diagonal)


class ToeplitzAlgorithm(_OnGrid):
    name = "toeplitz"
    tasks = ("logpdf", "condition")
    needs_even_steps = True
    trial_rows = (8_000, 4_000)

    def obstacle(self, problem: Problem, task: str) -> str:
        if task == "sample":
            return "it gives densities and predictions, but not draws"
        if obstacle := self._lattice_obstacle(problem) or _stationary_obstacle(
            problem, problem.lattice
        ):
            return obstacle
        if problem.lattice and len(problem.lattice.axes) > 1:
            return "the points have several columns"
        if obstacle := _noise_obstacle(problem):
            return obstacle
        size, lattice = problem.size, problem.series.lattice
        new = problem.apart
        is_coarse = rounding(lattice.axes[0], np.inf) > 1e-9 * np.ptp(lattice.axes[0]) / size
        if is_coarse and size <= _AFFORDABLE and not problem.forced:
            return "the times are evenly spaced only to their coarse rounding"
        if size * size * (size / 3 + new) < 4000 * new * size and not problem.forced:
            return f"one matrix is quicker for {new:,} new points"
        return "the matrix may be nearly singular" * (
            condition_bound(problem.series) > _WORST_CONDITION
        )

    def depends_on_values(self, problem: Problem) -> bool:
        return not self._lattice_obstacle(problem) and bool(
            problem.lattice and problem.lattice.steps
        )

    def account(self, problem: Problem, task: str) -> tuple[str, str]:
        what = "increments are" if problem.series.differenced else "process is"
        return f"the times are evenly spaced, and the {what} stationary", "O(n log² n)"

    def floats(self, problem: Problem, task: str) -> int:
        return (40 + 20 * problem.rank) * problem.size

    def bind(self, problem: Problem) -> Factorise:
        # Its obstacle depends on the values, so each of them is bound anew.
        return lambda structure, diagonal: toeplitz_solver(problem.series)


KRONECKER, CIRCULANT, TOEPLITZ = KroneckerAlgorithm(), CirculantAlgorithm(), ToeplitzAlgorithm()
