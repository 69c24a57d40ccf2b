"""The only place that chooses an algorithm and a device."""

from covary.errors import InputError, MethodError
from covary.planner.algorithm import TASKS, Algorithm
from covary.planner.anywhere import (
    DenseAlgorithm,
    DiagonalAlgorithm,
    LowRankAlgorithm,
    MarkovAlgorithm,
)
from covary.planner.approximate import VecchiaAlgorithm
from covary.planner.on_grids import CIRCULANT, KRONECKER, TOEPLITZ
from covary.planner.plan import Plan
from covary.planner.problem import Method, Problem
from covary.runtime.devices import CPU, Device
from covary.runtime.memory import ALWAYS_FITS, require_memory
from covary.solvers.vecchia import Vecchia

FASTEST_FIRST: list[Algorithm] = [
    DiagonalAlgorithm(),
    LowRankAlgorithm(),
    MarkovAlgorithm(),
    KRONECKER,
    CIRCULANT,
    TOEPLITZ,
    DenseAlgorithm(),
]


def algorithm_of(method: object) -> Algorithm | None:
    """Read `method=`. None leaves the choice open."""
    if method is None:
        return None
    if isinstance(method, Vecchia):
        return VecchiaAlgorithm(method)
    for algorithm in FASTEST_FIRST if isinstance(method, str) else ():
        if algorithm.name == method:
            return algorithm
    known = ", ".join(repr(algorithm.name) for algorithm in FASTEST_FIRST)
    raise MethodError(f"method must be one of {known}, or Vecchia(); got {method!r}.")


def for_any_points(method: Method) -> Method:
    """The method, or an open choice if it suits only the points that it was asked for at."""
    forced = algorithm_of(method)
    return None if forced and forced.needs_grid else method


class Choice:
    """The forced algorithm, or the fastest exact one that has no obstacle.

    Attributes
    ----------
    rejected
        Each faster one, with its obstacle.
    """

    def __init__(self, problem: Problem, task: str) -> None:
        self.problem, self.task = problem, task
        self.rejected: list[tuple[Algorithm, str]] = []
        if task not in TASKS:
            raise InputError(f"task must be one of {', '.join(map(repr, TASKS))}; got {task!r}.")
        forced = algorithm_of(problem.forced)
        for algorithm in [forced] if forced else FASTEST_FIRST:
            if forced or task in algorithm.tasks:
                if not (obstacle := algorithm.obstacle(problem, task)):
                    self.algorithm = algorithm
                    return
                self.rejected.append((algorithm, obstacle))
        raise MethodError(
            f"method={problem.forced!r} does not apply: {obstacle}. "
            "Leave method out, and covary will take the fastest that does."
        )

    @property
    def depends_on_values(self) -> bool:
        """Whether other values of the hyperparameters could change it."""
        considered = [self.algorithm, *(algorithm for algorithm, _ in self.rejected)]
        return any(algorithm.depends_on_values(self.problem) for algorithm in considered)

    @property
    def plan(self) -> Plan:
        algorithm, problem, task = self.algorithm, self.problem, self.task
        reason, cost = algorithm.account(problem, task)
        remarks = ["it was asked for by name"] if problem.forced else self._obstacles
        device = CPU
        if problem.device is not CPU:
            device, remark = algorithm.placement(problem, task)
            remarks = [remark, *remarks]
        cost, memory = f"{cost}, n = {problem.size:,}", 8 * algorithm.floats(problem, task)
        return Plan(
            task, algorithm.name, (reason, *remarks), cost, memory, algorithm.exact, device.name
        )

    def where_drawn(self, paths: int) -> Device:
        """The device whose arrays the sampler fills."""
        return (
            CPU if self.problem.device is CPU else self.algorithm.where_drawn(self.problem, paths)
        )

    def require_room(self) -> None:
        algorithm, problem = self.algorithm, self.problem
        if (size := 8 * algorithm.floats(problem, self.task)) <= ALWAYS_FITS:
            return
        remedy = "Take fewer neighbors."
        if algorithm.exact:
            why = "; ".join(self._obstacles[2:] or self.plan.reasons)
            remedy = (
                "Ask for the approximation method=Vecchia(neighbors=30), or use fewer points, or a "
                f"kernel with a faster method ({why})."
            )
        device = CPU if problem.device is CPU else algorithm.placement(problem, self.task)[0]
        require_memory(
            size, f"The {algorithm.name} method at {problem.size:,} points", remedy, device
        )

    @property
    def _obstacles(self) -> list[str]:
        return [f"not {algorithm.name}: {obstacle}" for algorithm, obstacle in self.rejected]


def matrix_is_cheap(data: int, new: int) -> bool:
    """Whether a posterior's own matrix costs too little for a quicker way to be worth seeking."""
    return new * max(new, data) <= 2**21
