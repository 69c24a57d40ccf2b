"""The exact algorithms for points anywhere."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from covary.inputs.arrays import Array
from covary.inputs.lattice import rows_of
from covary.planner.algorithm import Algorithm, Earlier, Factorise
from covary.planner.on_grids import CIRCULANT, TOEPLITZ
from covary.planner.problem import Problem
from covary.runtime.devices import CPU, GPU, Device
from covary.solvers.cholesky_update import UpdatedCholesky
from covary.solvers.dense import Dense
from covary.solvers.diagonal import Diagonal
from covary.solvers.markov import Markov
from covary.solvers.markov.timeline import Timeline
from covary.solvers.protocol import Factor, Sampler
from covary.structures import ConstantFeature, Structure

_LARGE_BLOCK = 8  # of a state, or several smaller blocks that take as long
_LARGE_STATE = 13  # from here, the filter's loops are not unrolled
_LONG_PATH, _FEW_PATHS = 4096, 32


class DiagonalAlgorithm(Algorithm):
    name = "diagonal"
    is_recursive = True

    def obstacle(self, problem: Problem, task: str) -> str:
        if problem.structure.full_rank or problem.structure.features:
            return "distinct points are correlated"
        return "the trend's coefficients tie the points together" if problem.trend else ""

    def account(self, problem: Problem, task: str) -> tuple[str, str]:
        return "values at distinct points are independent", "O(n)"

    def floats(self, problem: Problem, task: str) -> int:
        return 3 * problem.size

    def bind(self, problem: Problem) -> Factorise:
        return lambda structure, diagonal: Diagonal(diagonal)

    def sampler(self, problem: Problem) -> Sampler:
        return Diagonal(problem.diagonal)


class LowRankAlgorithm(DiagonalAlgorithm):
    name = "low_rank"

    def obstacle(self, problem: Problem, task: str) -> str:
        if problem.structure.full_rank:
            return "the covariance is not a finite sum of features"
        return self.features_obstacle(problem)

    def account(self, problem: Problem, task: str) -> tuple[str, str]:
        reason = f"the covariance is a diagonal plus a matrix of rank at most r = {problem.rank:,}"
        return reason, "O(n r²)"

    def floats(self, problem: Problem, task: str) -> int:
        return 4 * (problem.size + problem.rank) * (problem.rank + 1)


class MarkovAlgorithm(DiagonalAlgorithm):
    """With no state, it is the diagonal algorithm."""

    name = "markov"

    def obstacle(self, problem: Problem, task: str) -> str:
        obstacle = problem.structure.obstacle or self.features_obstacle(problem)
        return obstacle or (
            _state_obstacle(problem, task) if self.depends_on_values(problem) else ""
        )

    def depends_on_values(self, problem: Problem) -> bool:
        is_open = not problem.forced and problem.core is None
        return is_open and problem.structure.state_size >= _LARGE_BLOCK

    def account(self, problem: Problem, task: str) -> tuple[str, str]:
        reason = f"the process is Markov, with a state of size d = {problem.structure.state_size}"
        if problem.rank:
            return f"{reason}, plus r = {problem.rank:,} features", "O(n (d³ + r²))"
        return reason, "O(n d³)"

    def floats(self, problem: Problem, task: str) -> int:
        return (problem.structure.state_size + 6 + 5 * problem.rank) * problem.size

    def bind(self, problem: Problem) -> Factorise:
        if not problem.structure.components:
            return super().bind(problem)
        return partial(Markov, self._timeline(problem))

    def sampler(self, problem: Problem) -> Sampler:
        if not problem.structure.components:
            return super().sampler(problem)
        return Markov(self._timeline(problem), problem.structure, problem.diagonal)

    def placement(self, problem: Problem, task: str) -> tuple[Device, str]:
        if task != "sample":
            return CPU, "it stays on the CPU: one long recursion is faster there"
        if any(component.observed_size > 1 for component in problem.structure.components):
            return CPU, "it stays on the CPU: it has derivatives or averages"
        if problem.size > _LONG_PATH:
            return GPU, f"a thread makes each path, so fewer than {_FEW_PATHS} are made on the CPU"
        return super().placement(problem, task)

    def where_drawn(self, problem: Problem, paths: int) -> Device:
        is_serial = problem.size > _LONG_PATH and paths < _FEW_PATHS
        return CPU if is_serial else super().where_drawn(problem, paths)

    @staticmethod
    def _timeline(problem: Problem) -> Timeline:
        structure, points = problem.structure, rows_of(problem.points)
        return Timeline(structure.blocks, points, structure.time_column, None, problem.often)


def _state_obstacle(problem: Problem, task: str) -> str:
    """A large state is slow at each step. Only Markov's is accurate with little noise."""
    structure, size = problem.structure, problem.structure.state_size
    # Costs are for each point, in products of the filter's.
    step = size * sum(
        block**2 for component in structure.components for block, _ in component.blocks
    )
    if size < _LARGE_STATE and step < _LARGE_BLOCK**3:
        return ""
    if any(
        component.observed_size > 1 for component in structure.components
    ):  # their formulas are slower still
        return ""
    slow = f"with a state of size {size}, another method is quicker"
    count = problem.size + len(problem.new)
    is_short = (count * count / 100 + 10 * count) * len(structure.components) < step
    if task == "sample":
        is_quicker = _are_apart(problem) and (is_short or not CIRCULANT.obstacle(problem, task))
        return slow if is_quicker else ""
    some = rows_of(problem.points)[:: 1 + problem.size // 8]
    if (
        not structure.full_rank
        or problem.diagonal.min() < 1e-4 * structure.full_rank(some, some).max()
    ):
        return ""
    if is_short:
        return slow
    # New points that are not yet known may be any number, anywhere.
    if (task == "condition" and not len(problem.new)) or TOEPLITZ.obstacle(problem, task):
        return ""
    by_toeplitz = 2 * math.log2(problem.size) ** 2 + 30 * problem.apart
    return slow if by_toeplitz < step * count / problem.size else ""


def _are_apart(problem: Problem) -> bool:
    """Whether the covariances of neighbours still have the digits of their differences."""
    points, full_rank = rows_of(problem.points), problem.structure.full_rank
    if len(points) < 2 or not full_rank:
        return False
    rows = np.array([np.diff(points[:, problem.structure.time_column]).argmin(), len(points) - 2])
    s, t = points[rows], points[rows + 1]
    return bool((2 * full_rank(s, t) < (1 - 1e-4) * (full_rank(s, s) + full_rank(t, t))).all())


class DenseAlgorithm(Algorithm):
    name = "dense"
    forms_matrix = True
    trial_rows = (600, 400)
    stages = (4, 2)

    def obstacle(self, problem: Problem, task: str) -> str:
        return ""

    def account(self, problem: Problem, task: str) -> tuple[str, str]:
        return "the whole matrix is factored, and its rank is found if it is singular", "O(n³)"

    def floats(self, problem: Problem, task: str) -> int:
        return (1 if problem.structure.known_psd else 2) * problem.size**2

    def includes_features(self, problem: Problem) -> bool:
        # Kept apart, features of large variance do not drown the rest.
        structure = problem.structure
        return not (structure.full_rank and structure.known_psd and problem.few_features)

    def bind(self, problem: Problem) -> Callable[[Structure, Array], Dense]:
        points, is_whole = rows_of(problem.points), self.includes_features(problem)

        def factor(structure: Structure, diagonal: Array) -> Dense:
            formula = structure.correlated if is_whole else structure.full_rank
            formula = formula or ConstantFeature(0.0).formula
            return Dense(formula, points, diagonal, problem.device, known_psd=structure.known_psd)

        return factor

    def sampler(self, problem: Problem) -> Sampler:
        return self.bind(problem)(problem.structure, problem.diagonal)

    def extended(self, earlier: Earlier, problem: Problem) -> Factor | None:
        (old, places), formula = earlier, problem.structure.full_rank
        if not (formula and isinstance(old, Dense) and old.device is problem.device):
            return None
        if self.includes_features(problem):
            return None
        return UpdatedCholesky.of(old, places, formula, rows_of(problem.points), problem.diagonal)

    def placement(self, problem: Problem, task: str) -> tuple[Device, str]:
        return GPU, "a matrix that is singular to rounding is factored on the CPU"
