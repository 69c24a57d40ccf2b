"""The only place that chooses an algorithm, and the account that it gives of its choice."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from covary.errors import InputError, MethodError
from covary.inputs import Array
from covary.memory import format_bytes, require_memory
from covary.solvers.dense import Dense
from covary.solvers.diagonal import Diagonal
from covary.solvers.low_rank import LowRank
from covary.solvers.markov import Markov
from covary.solvers.markov.prepared import Prepared
from covary.solvers.markov.timeline import Timeline
from covary.solvers.protocol import Solver
from covary.structures import Basis, Structure, constant

TASKS = ("sample", "logpdf", "condition")


@dataclass(frozen=True)
class Plan:
    """How a task will be done. Print it for the reasons and the cost.

    Attributes
    ----------
    task, method
        As in ``plan("sample").method == "markov"``.
    reasons
        Why this method applies, and why no faster one does.
    cost
        How the time grows.
    memory
        Roughly how many bytes it needs, beside the paths themselves.
    exact
        Whether the method makes no approximation.
    """

    task: str
    method: str
    reasons: tuple[str, ...]
    cost: str
    memory: int
    exact: bool = True

    def __repr__(self) -> str:
        lines = [*self.reasons, f"cost: {self.cost}; about {format_bytes(self.memory)} of memory"]
        title = f"{self.task}: {self.method} ({'exact' if self.exact else 'approximate'})"
        return "\n  ".join([title, *lines])


class Problem(NamedTuple):
    """All that the choice depends on. `size` counts distinct points, and `trend` coefficients."""

    structure: Structure
    size: int
    forced: str | None = None
    trend: int = 0

    @property
    def rank(self) -> int:
        return self.structure.rank + self.trend

    @property
    def few_features(self) -> bool:
        return self.structure.rank <= max(512, self.size)


class _Method(NamedTuple):
    obstacle: Callable[[Problem], str]
    """Why the method cannot serve, or "" if it can."""
    account: Callable[[Problem], tuple[str, str, int]]
    """Why it can, its cost, and how many numbers it holds."""


def _diagonal_obstacle(problem: Problem) -> str:
    if problem.structure.correlated:
        return "distinct points are correlated"
    return "the trend's coefficients tie the points together" if problem.trend else ""


def _low_rank_obstacle(problem: Problem) -> str:
    if problem.structure.rest:
        return "the covariance is not a finite sum of features"
    return _features_obstacle(problem)


def _markov_obstacle(problem: Problem) -> str:
    return problem.structure.obstacle or _features_obstacle(problem)


def _features_obstacle(problem: Problem) -> str:
    if problem.few_features or problem.forced:
        return ""
    return f"its {problem.structure.rank:,} features are too many for {problem.size:,} points"


def _diagonal_account(problem: Problem) -> tuple[str, str, int]:
    return "values at distinct points are independent", "O(n)", 3 * problem.size


def _low_rank_account(problem: Problem) -> tuple[str, str, int]:
    rank = problem.rank
    reason = f"the covariance is a diagonal plus a matrix of rank at most r = {rank:,}"
    return reason, "O(n r²)", 4 * (problem.size + rank) * (rank + 1)


def _markov_account(problem: Problem) -> tuple[str, str, int]:
    size, rank = problem.structure.state_size, problem.rank
    reason = f"the process is Markov, with a state of size d = {size}"
    numbers = (size + 6 + 5 * rank) * problem.size
    if rank:
        return f"{reason}, plus r = {rank:,} features", "O(n (d³ + r²))", numbers
    return reason, "O(n d³)", numbers


def _dense_account(problem: Problem) -> tuple[str, str, int]:
    matrices = 1 if problem.structure.proven else 2
    reason = "the whole matrix is factored, and its rank is found if it is singular"
    return reason, "O(n³)", matrices * problem.size**2


_FASTEST_FIRST = {
    "diagonal": _Method(_diagonal_obstacle, _diagonal_account),
    "low_rank": _Method(_low_rank_obstacle, _low_rank_account),
    "markov": _Method(_markov_obstacle, _markov_account),
    "dense": _Method(lambda problem: "", _dense_account),
}


def require_applicable(problem: Problem) -> None:
    """Raise if a method is forced that cannot serve."""
    if problem.forced is None:
        return
    if not isinstance(problem.forced, str) or problem.forced not in _FASTEST_FIRST:
        known = ", ".join(map(repr, _FASTEST_FIRST))
        raise MethodError(f"method must be one of {known}; got {problem.forced!r}.")
    if obstacle := _FASTEST_FIRST[problem.forced].obstacle(problem):
        raise MethodError(
            f"method={problem.forced!r} does not apply: {obstacle}. "
            "Leave method out, and covary will take the fastest that does."
        )


def make_plan(problem: Problem, task: str) -> Plan:
    """The fastest exact method for a task, or the forced one."""
    if task not in TASKS:
        raise InputError(f"task must be one of {', '.join(map(repr, TASKS))}; got {task!r}.")
    require_applicable(problem)
    name, remarks = problem.forced, ["it was asked for by name"]
    if name is None:
        remarks = []
        for name, method in _FASTEST_FIRST.items():
            if not (obstacle := method.obstacle(problem)):
                break
            remarks.append(f"not {name}: {obstacle}")
    assert name is not None
    reason, cost, numbers = _FASTEST_FIRST[name].account(problem)
    return Plan(task, name, (reason, *remarks), f"{cost}, n = {problem.size:,}", 8 * numbers)


def posterior_needs_matrix(plan: Plan) -> bool:
    """Whether a posterior is best sampled and scored through its own covariance matrix.

    Otherwise it goes through the prior at the data and the new points together, which keeps the
    prior's structure. With no structure to keep, that would only be a larger matrix.
    """
    return plan.method == "dense"


def make_solver(
    problem: Problem, task: str, points: Array, diagonal: Array, trend: Basis | None = None
) -> Solver:
    """The planned solver, at distinct sorted points. `diagonal` includes the white part."""
    plan, structure = make_plan(problem, task), problem.structure
    if task != "sample" or plan.method == "dense":  # other draws hold little but their output
        require_memory(
            plan.memory,
            f"The {plan.method} method on {problem.size:,} points",
            f"Use fewer points, or a kernel with a faster method ({plan.reasons[-1]}).",
        )
    base: Solver
    features = structure.features
    if plan.method != "dense":
        base = Markov(structure, points, diagonal) if structure.chains else Diagonal(diagonal)
    elif structure.rest and structure.proven and problem.few_features:
        # Kept apart, features of large variance do not drown the rest.
        base = Dense(structure.rest, points, diagonal, proven=True)
    else:
        formula, features = structure.correlated or constant(0.0).formula, None
        base = Dense(formula, points, diagonal, proven=structure.proven)
    return LowRank(base, features, trend, points) if features or trend else base


def make_shortcut(
    problem: Problem,
    points: Array,
    errors: Array,
    y: Array,
    noise: float,
    trend: Basis | None,
    slots: int,
) -> Prepared | None:
    """A quicker way to score one series many times, if there is one."""
    if make_plan(problem, "logpdf").method != "markov" or not problem.structure.chains:
        return None
    timeline = Timeline(problem.structure, points, errors)
    return Prepared(timeline, y, noise, trend, slots) if Prepared.serves(timeline) else None
