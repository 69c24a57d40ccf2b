"""The only place that chooses an algorithm and a device."""

from dataclasses import replace

from covary.errors import InputError, MethodError
from covary.planner.methods import FASTEST_FIRST, ON_LATTICES, ONLY_FOR
from covary.planner.problem import Plan, Problem
from covary.runtime.devices import CPU, GPU, Device, as_device
from covary.runtime.memory import require_memory
from covary.solvers.vecchia import Vecchia

TASKS = ("sample", "logpdf", "condition")

_LONG_PATH, _FEW_PATHS = 4096, 32


def require_known(method: object) -> None:
    if method is None or isinstance(method, Vecchia):
        return
    if not (isinstance(method, str) and method in FASTEST_FIRST):
        known = ", ".join(map(repr, FASTEST_FIRST))
        raise MethodError(f"method must be one of {known}, or Vecchia(); got {method!r}.")


def require_applicable(problem: Problem) -> None:
    """Raise if a method is forced that no points could suit. These need not be sorted."""
    require_known(method := problem.forced)
    if isinstance(method, str) and method not in ON_LATTICES:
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
        and problem.enclosing
        and (cells := problem.enclosing.cells) is not None
        and cells.min() < 0
    ):
        return CPU, "it stays on the CPU: some points are off the grid"
    if plan.method == "markov" and any(
        component.observed_size > 1 for component in problem.structure.components
    ):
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
        for name, method in FASTEST_FIRST.items():
            if task not in ONLY_FOR.get(name, TASKS):
                continue
            if not (obstacle := method.obstacle(problem, task)):
                break
            remarks.append(f"not {name}: {obstacle}")
    elif obstacle := FASTEST_FIRST[name].obstacle(problem, task):
        raise MethodError(
            f"method={name!r} does not apply: {obstacle}. "
            "Leave method out, and covary will take the fastest that does."
        )
    assert name is not None
    reason, cost, numbers = FASTEST_FIRST[name].account(problem, task)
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
