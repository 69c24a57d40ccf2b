"""The exact methods: when each applies, and what it costs."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from covary.inputs.lattice import Lattice, rounding, rows_of
from covary.planner.problem import Problem
from covary.solvers.toeplitz import condition_bound

ON_LATTICES = ("kronecker", "circulant", "toeplitz")

_SMALL = 48  # below this many points, one matrix is as quick as anything
_WORST_CONDITION = 1e9
_LARGE_BLOCK = 8  # of a state, or several smaller blocks that take as long
_LARGE_STATE = 13  # from here, the filter's loops are not unrolled
_AFFORDABLE = 5000  # points, for one matrix
_LONG_AXIS = 2048


class _Method(NamedTuple):
    obstacle: Callable[[Problem, str], str]
    """Why the method cannot serve a task, or "" if it can."""
    account: Callable[[Problem, str], tuple[str, str, int]]
    """Why it can, its cost, and how many numbers it holds."""


def _diagonal_obstacle(problem: Problem, task: str) -> str:
    if problem.structure.full_rank or problem.structure.features:
        return "distinct points are correlated"
    return "the trend's coefficients tie the points together" if problem.trend else ""


def _low_rank_obstacle(problem: Problem, task: str) -> str:
    if problem.structure.full_rank:
        return "the covariance is not a finite sum of features"
    return _features_obstacle(problem)


def _markov_obstacle(problem: Problem, task: str) -> str:
    return (
        problem.structure.obstacle or _features_obstacle(problem) or _state_obstacle(problem, task)
    )


def _state_obstacle(problem: Problem, task: str) -> str:
    """A large state is slow at each step. Only Markov's is accurate with little noise."""
    structure, size = problem.structure, problem.structure.state_size
    if size < _LARGE_BLOCK or problem.forced or problem.core is not None:
        return ""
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
        is_quicker = _are_apart(problem) and (is_short or not _circulant_obstacle(problem, task))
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
    if (task == "condition" and not len(problem.new)) or _toeplitz_obstacle(problem, task):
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


def _features_obstacle(problem: Problem) -> str:
    if problem.few_features or problem.forced:
        return ""
    return f"its {problem.structure.rank:,} features are too many for {problem.size:,} points"


def _lattice_obstacle(problem: Problem) -> str:
    if not (problem.structure.full_rank and problem.structure.known_psd):
        return "the covariance is " + (
            "not known to be valid" if problem.structure.full_rank else "simpler"
        )
    if problem.size < (3 if problem.forced else _SMALL):
        return "there are too few points"
    return _features_obstacle(problem)


def _noise_obstacle(problem: Problem) -> str:
    return "the noise differs between points" if np.ptp(problem.diagonal) else ""


def _kronecker_obstacle(problem: Problem, task: str) -> str:
    if obstacle := _lattice_obstacle(problem):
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
    return "its axes are long" if is_long and not _circulant_obstacle(problem, task) else ""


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


def _circulant_obstacle(problem: Problem, task: str) -> str:
    if task != "sample":
        return "it gives exact draws, but not densities or predictions"
    if obstacle := _lattice_obstacle(problem):
        return obstacle
    if obstacle := _stationary_obstacle(
        problem, problem.enclosing and problem.enclosing.lattice, or_separable=True
    ):
        return obstacle
    return "" if problem.parts else "no torus of a reasonable size has a valid spectrum"


def _toeplitz_obstacle(problem: Problem, task: str) -> str:
    if task == "sample":
        return "it gives densities and predictions, but not draws"
    if obstacle := _lattice_obstacle(problem) or _stationary_obstacle(problem, problem.lattice):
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


def _diagonal_account(problem: Problem, task: str) -> tuple[str, str, int]:
    return "values at distinct points are independent", "O(n)", 3 * problem.size


def _low_rank_account(problem: Problem, task: str) -> tuple[str, str, int]:
    rank = problem.rank
    reason = f"the covariance is a diagonal plus a matrix of rank at most r = {rank:,}"
    return reason, "O(n r²)", 4 * (problem.size + rank) * (rank + 1)


def _markov_account(problem: Problem, task: str) -> tuple[str, str, int]:
    size, rank = problem.structure.state_size, problem.rank
    reason = f"the process is Markov, with a state of size d = {size}"
    numbers = (size + 6 + 5 * rank) * problem.size
    if rank:
        return f"{reason}, plus r = {rank:,} features", "O(n (d³ + r²))", numbers
    return reason, "O(n d³)", numbers


def _kronecker_account(problem: Problem, task: str) -> tuple[str, str, int]:
    lattice = (
        problem.enclosing.lattice if task == "sample" and problem.enclosing else problem.lattice
    )
    assert lattice
    reason = "the covariance is a product of one for each axis of a grid"
    numbers = 4 * sum(count**2 for count in lattice.shape) + (4 + 5 * problem.rank) * len(lattice)
    return reason, f"O(n k + k³), k = {max(lattice.shape):,}", numbers


def _circulant_account(problem: Problem, task: str) -> tuple[str, str, int]:
    reasons, numbers = zip(*(part.account for part in problem.parts or ()), strict=True)
    how = reasons[0] if len(reasons) == 1 else "term by term: " + "; ".join(reasons)
    return f"the points are evenly spaced, and {how}", "O(n log n)", sum(numbers)


def _toeplitz_account(problem: Problem, task: str) -> tuple[str, str, int]:
    what = "increments are" if problem.series.differenced else "process is"
    reason = f"the times are evenly spaced, and the {what} stationary"
    return reason, "O(n log² n)", (40 + 20 * problem.rank) * problem.size


def _dense_account(problem: Problem, task: str) -> tuple[str, str, int]:
    matrices = 1 if problem.structure.known_psd else 2
    reason = "the whole matrix is factored, and its rank is found if it is singular"
    return reason, "O(n³)", matrices * problem.size**2


FASTEST_FIRST = {
    "diagonal": _Method(_diagonal_obstacle, _diagonal_account),
    "low_rank": _Method(_low_rank_obstacle, _low_rank_account),
    "markov": _Method(_markov_obstacle, _markov_account),
    "kronecker": _Method(_kronecker_obstacle, _kronecker_account),
    "circulant": _Method(_circulant_obstacle, _circulant_account),
    "toeplitz": _Method(_toeplitz_obstacle, _toeplitz_account),
    "dense": _Method(lambda problem, task: "", _dense_account),
}
ONLY_FOR = {"circulant": ("sample",), "toeplitz": ("logpdf", "condition")}
