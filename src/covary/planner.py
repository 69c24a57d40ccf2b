"""The only place that chooses an algorithm, and the account that it gives of its choice."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from covary.devices import CPU, GPU, Device, as_device
from covary.errors import InputError, MethodError
from covary.inputs import Array
from covary.lattice import Cover, Lattice, columns_in, cover_of, lattice_in, rounding, rows_of
from covary.memory import format_bytes, require_memory
from covary.solvers.circulant import Circulant, parts_of
from covary.solvers.circulant.parts import Part
from covary.solvers.dense import Dense, verified_matrix
from covary.solvers.diagonal import Diagonal
from covary.solvers.grown import Earlier, Grown
from covary.solvers.kronecker import Kronecker, KroneckerSampler
from covary.solvers.low_rank import LowRank, WithFeatures
from covary.solvers.markov import Markov
from covary.solvers.markov.prepared import Prepared
from covary.solvers.markov.timeline import Timeline
from covary.solvers.protocol import Sampler, Solver
from covary.solvers.toeplitz import Series, condition_bound, toeplitz_solver
from covary.solvers.vecchia import Neighbourly, Vecchia
from covary.structures import Basis, Covariance, Structure, constant

Method = str | Vecchia | None

TASKS = ("sample", "logpdf", "condition")
ON_LATTICES = ("kronecker", "circulant", "toeplitz")

_SMALL = 48  # below this many points, one matrix is as quick as anything
_LARGEST_TORUS = 2**29
_WORST_CONDITION = 1e9
_AFFORDABLE = 5000  # points, for one matrix
_LONG_AXIS = 2048
_LONG_PATH, _FEW_PATHS = 4096, 32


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
    device
        Where the main work is done: "cpu" or "cuda".
    """

    task: str
    method: str
    reasons: tuple[str, ...]
    cost: str
    memory: int
    exact: bool = True
    device: str = "cpu"

    def __repr__(self) -> str:
        lines = [*self.reasons, f"cost: {self.cost}; about {format_bytes(self.memory)} of memory"]
        title = f"{self.task}: {self.method} ({'exact' if self.exact else 'approximate'})"
        return "\n  ".join([title + ", on the GPU" * (self.device == GPU.name), *lines])


@dataclass(frozen=True, eq=False)
class Problem:
    """All that the choice depends on.

    Attributes
    ----------
    points
        Distinct and sorted.
    diagonal
        The variance of the independent part at each, or one for all.
    trend
        How many unknown coefficients the mean has.
    new
        How many points are to be predicted.
    core
        Those of the points that may be a lattice, if the others are data that lie off it.
    """

    structure: Structure
    points: Array | Lattice
    diagonal: Array
    forced: Method = None
    trend: int = 0
    new: int = 0
    core: Array | Lattice | None = None
    device: Device = CPU

    @property
    def size(self) -> int:
        return len(self.points)

    @property
    def rank(self) -> int:
        return self.structure.rank + self.trend

    @property
    def few_features(self) -> bool:
        return self.structure.rank <= max(512, self.size)

    @cached_property
    def lattice(self) -> Lattice | None:
        return None if self.structure.time_column else lattice_in(self.points)

    @cached_property
    def cover(self) -> Cover | None:
        return None if self.structure.time_column else cover_of(self.points, self.core)

    @cached_property
    def factors(self) -> list[Covariance] | None:
        columns, rest = columns_in(self.points), self.structure.rest
        return rest.separated(columns) if rest and columns > 1 else None

    @cached_property
    def series(self) -> Series:
        assert self.structure.rest
        assert self.lattice
        return Series(self.structure.rest, self.lattice, float(self.diagonal[0]))

    @cached_property
    def parts(self) -> list[Part] | None:
        assert self.structure.rest
        assert self.cover
        most = _LARGEST_TORUS if self.forced else min(_LARGEST_TORUS, max(self.size**2 / 8, 4096))
        return parts_of(self.structure.rest, self.cover, self.points, most)


class _Method(NamedTuple):
    obstacle: Callable[[Problem, str], str]
    """Why the method cannot serve a task, or "" if it can."""
    account: Callable[[Problem, str], tuple[str, str, int]]
    """Why it can, its cost, and how many numbers it holds."""


def _diagonal_obstacle(problem: Problem, task: str) -> str:
    if problem.structure.rest or problem.structure.features:
        return "distinct points are correlated"
    return "the trend's coefficients tie the points together" if problem.trend else ""


def _low_rank_obstacle(problem: Problem, task: str) -> str:
    if problem.structure.rest:
        return "the covariance is not a finite sum of features"
    return _features_obstacle(problem)


def _markov_obstacle(problem: Problem, task: str) -> str:
    return problem.structure.obstacle or _features_obstacle(problem)


def _features_obstacle(problem: Problem) -> str:
    if problem.few_features or problem.forced:
        return ""
    return f"its {problem.structure.rank:,} features are too many for {problem.size:,} points"


def _lattice_obstacle(problem: Problem) -> str:
    if not (problem.structure.rest and problem.structure.proven):
        return "the covariance is " + (
            "not known to be valid" if problem.structure.rest else "simpler"
        )
    if problem.size < (3 if problem.forced else _SMALL):
        return "there are too few points"
    return _features_obstacle(problem)


def _noise_obstacle(problem: Problem) -> str:
    return "the noise differs between points" if np.ptp(problem.diagonal) else ""


def _kronecker_obstacle(problem: Problem, task: str) -> str:
    if obstacle := _lattice_obstacle(problem):
        return obstacle
    if not problem.factors:
        return "the covariance is not a product of one for each of several columns"
    if task != "sample":
        return _noise_obstacle(problem) if problem.lattice else "the points are not a whole grid"
    if not problem.cover:
        return "the points are not on a grid"
    is_long = max(problem.cover.lattice.shape) > _LONG_AXIS and not problem.forced
    return "its axes are long" if is_long and not _circulant_obstacle(problem, task) else ""


def _stationary_obstacle(
    problem: Problem, lattice: Lattice | None, *, or_separable: bool = False
) -> str:
    assert problem.structure.rest
    if not (lattice and lattice.steps):
        return "the points are not evenly spaced"
    for term in problem.structure.rest.terms:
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
        problem, problem.cover and problem.cover.lattice, or_separable=True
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
    size, new, lattice = problem.size, problem.new, problem.series.lattice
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
    lattice = problem.cover.lattice if task == "sample" and problem.cover else problem.lattice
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
    matrices = 1 if problem.structure.proven else 2
    reason = "the whole matrix is factored, and its rank is found if it is singular"
    return reason, "O(n³)", matrices * problem.size**2


_FASTEST_FIRST = {
    "diagonal": _Method(_diagonal_obstacle, _diagonal_account),
    "low_rank": _Method(_low_rank_obstacle, _low_rank_account),
    "markov": _Method(_markov_obstacle, _markov_account),
    "kronecker": _Method(_kronecker_obstacle, _kronecker_account),
    "circulant": _Method(_circulant_obstacle, _circulant_account),
    "toeplitz": _Method(_toeplitz_obstacle, _toeplitz_account),
    "dense": _Method(lambda problem, task: "", _dense_account),
}
_ONLY_FOR = {"circulant": ("sample",), "toeplitz": ("logpdf", "condition")}


def require_applicable(problem: Problem) -> None:
    """Raise if a method is forced that no points could suit. These need not be sorted."""
    method = problem.forced
    if isinstance(method, Vecchia):
        return
    if not (isinstance(method, str) and method in _FASTEST_FIRST):
        known = ", ".join(map(repr, _FASTEST_FIRST))
        raise MethodError(f"method must be one of {known}, or Vecchia(); got {method!r}.")
    if method not in ON_LATTICES:
        make_plan(problem, "logpdf")


def make_plan(problem: Problem, task: str) -> Plan:
    """The fastest exact method for a task, or the forced one."""
    if task not in TASKS:
        raise InputError(f"task must be one of {', '.join(map(repr, TASKS))}; got {task!r}.")
    if isinstance(problem.forced, Vecchia):
        plan = _vecchia_plan(problem, task, problem.forced.neighbors)
    else:
        plan = _exact_plan(problem, task)
    if problem.device is CPU:
        return plan
    device, remark = _placement(problem, plan)
    return replace(plan, reasons=(plan.reasons[0], remark, *plan.reasons[1:]), device=device.name)


def _placement(problem: Problem, plan: Plan) -> tuple[Device, str]:
    """Where the work is done if the GPU is asked for, and what there is to say of that."""
    if plan.method == "dense":
        return GPU, "a matrix that is singular to rounding is factored on the CPU"
    if plan.method == "vecchia":
        return GPU, "neighbours are found, and paths go from point to point, on the CPU"
    if plan.task != "sample":
        why = (
            "one long recursion is faster there"
            if plan.method == "markov"
            else "it has no large matrix"
        )
        return CPU, f"it stays on the CPU: {why}"
    if (
        plan.method in ON_LATTICES
        and problem.cover
        and (cells := problem.cover.cells) is not None
        and cells.min() < 0
    ):
        return CPU, "it stays on the CPU: some points are off the grid"
    if plan.method == "markov" and any(chain.seen > 1 for chain in problem.structure.chains):
        return CPU, "it stays on the CPU: it has derivatives or averages"
    if plan.method == "markov" and problem.size > _LONG_PATH:
        return GPU, f"a thread makes each path, so fewer than {_FEW_PATHS} are made on the CPU"
    return GPU, "the set-up is on the CPU"


def where_drawn(problem: Problem, paths: int) -> Device:
    """The device whose arrays the sampler fills."""
    if problem.device is CPU:
        return CPU
    plan = make_plan(problem, "sample")
    is_serial = plan.method == "markov" and problem.size > _LONG_PATH and paths < _FEW_PATHS
    return CPU if is_serial or plan.method == "vecchia" else as_device(plan.device)


def _exact_plan(problem: Problem, task: str) -> Plan:
    assert not isinstance(problem.forced, Vecchia)
    name, remarks = problem.forced, ["it was asked for by name"]
    if name is None:
        remarks = []
        for name, method in _FASTEST_FIRST.items():
            if task not in _ONLY_FOR.get(name, TASKS):
                continue
            if not (obstacle := method.obstacle(problem, task)):
                break
            remarks.append(f"not {name}: {obstacle}")
    elif obstacle := _FASTEST_FIRST[name].obstacle(problem, task):
        raise MethodError(
            f"method={name!r} does not apply: {obstacle}. "
            "Leave method out, and covary will take the fastest that does."
        )
    assert name is not None
    reason, cost, numbers = _FASTEST_FIRST[name].account(problem, task)
    return Plan(task, name, (reason, *remarks), f"{cost}, n = {problem.size:,}", 8 * numbers)


def _vecchia_plan(problem: Problem, task: str, count: int) -> Plan:
    count = min(count, problem.size)
    reason = f"each value is conditioned on only its m = {count} nearest earlier ones"
    memory = 8 * (problem.size * (3 * count + 20 + 5 * problem.rank) + 64 * count**2)
    cost = f"O(n m³), n = {problem.size:,}"
    return Plan(task, "vecchia", (reason, "it was asked for by name"), cost, memory, exact=False)


def keeps_structure(plan: Plan) -> bool:
    """Whether the method also serves the data and any new points together."""
    return plan.method not in ("dense", "vecchia", *ON_LATTICES)


def matrix_is_cheap(data: int, new: int) -> bool:
    """Whether a posterior's own matrix costs too little for a quicker way to be worth seeking."""
    return new * max(new, data) <= 2**21


def require_room(plan: Plan) -> None:
    remedy = "Take fewer neighbors."
    if plan.exact:
        obstacles = [reason for reason in plan.reasons if reason.startswith("not ")]
        remedy = (
            "Ask for the approximation method=Vecchia(neighbors=30), or use fewer points, or a "
            f"kernel with a faster method ({'; '.join(obstacles[2:] or plan.reasons)})."
        )
    require_memory(
        plan.memory,
        f"The {plan.method} method at {plan.cost.partition('n = ')[2]} points",
        remedy,
        as_device(plan.device),
    )


def _planned(problem: Problem, task: str) -> str:
    plan = make_plan(problem, task)
    if task != "sample" or not keeps_structure(plan):  # other draws hold little but their output
        require_room(plan)
    return plan.method


def _general(
    problem: Problem, method: str, earlier: Earlier | None = None
) -> tuple[Diagonal | Markov | Dense | Neighbourly, bool]:
    """A solver for any points, and whether it leaves the features to be added."""
    structure, diagonal = problem.structure, problem.diagonal
    if isinstance(problem.forced, Vecchia) and structure.rest:
        if not structure.proven:  # at as many points as can be afforded
            verified_matrix(structure.rest, rows_of(problem.points)[:: 1 + problem.size // 1000])
        return Neighbourly(
            structure.rest, rows_of(problem.points), diagonal, problem.forced, problem.device
        ), True
    if method != "dense" and not structure.chains:
        return Diagonal(diagonal), True
    points = rows_of(problem.points)
    if method != "dense":
        return Markov(structure, points, diagonal), True
    if structure.rest and structure.proven and problem.few_features:
        # Kept apart, features of large variance do not drown the rest.
        grown = earlier and Grown.of(earlier, structure.rest, points, diagonal)
        return grown or Dense(structure.rest, points, diagonal, problem.device, proven=True), True
    formula = structure.correlated or constant(0.0).formula
    return Dense(formula, points, diagonal, problem.device, proven=structure.proven), False


def make_sampler(problem: Problem) -> Sampler:
    method, features = _planned(problem, "sample"), problem.structure.features
    base: Sampler
    if method == "circulant":
        base = Circulant(problem.parts or [], problem.diagonal)
    elif method == "kronecker" and problem.factors and (cover := problem.cover):
        strays = np.empty(0) if cover.cells is None else rows_of(problem.points)[cover.cells < 0]
        base = KroneckerSampler(problem.factors, cover, strays, problem.diagonal)
    else:
        base, apart = _general(problem, method)
        features = features if apart else None
    return WithFeatures(base, features, rows_of(problem.points)) if features else base


def make_solver(
    problem: Problem, task: str, trend: Basis | None, earlier: Earlier | None = None
) -> Solver:
    method, features = _planned(problem, task), problem.structure.features
    base: Solver
    if method == "toeplitz":
        base = toeplitz_solver(problem.series)
    elif method == "kronecker" and problem.factors and problem.lattice:
        base = Kronecker(problem.factors, problem.lattice, float(problem.diagonal[0]))
    else:
        base, apart = _general(problem, method, earlier)
        features = features if apart else None
    return LowRank(base, features, trend, rows_of(problem.points)) if features or trend else base


def make_shortcut(
    problem: Problem, y: Array, noise: float, trend: Basis | None, slots: int
) -> Prepared | None:
    """A quicker way to score one series many times, with `noise` added, if there is one."""
    if not problem.structure.chains or make_plan(problem, "logpdf").method != "markov":
        return None
    timeline = Timeline(problem.structure, rows_of(problem.points), problem.diagonal)
    return Prepared(timeline, y, noise, trend, slots) if Prepared.serves(timeline) else None
