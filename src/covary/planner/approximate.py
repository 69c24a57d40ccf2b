"""The approximations. The planner takes one only if it is asked for."""

from collections.abc import Callable
from dataclasses import replace

from covary.inputs.arrays import Array
from covary.inputs.lattice import rows_of
from covary.planner.algorithm import Algorithm
from covary.planner.problem import Method, Problem
from covary.runtime.devices import CPU, GPU, Device
from covary.solvers.dense import verified_matrix
from covary.solvers.diagonal import Diagonal
from covary.solvers.protocol import Sampler
from covary.solvers.vecchia import Vecchia, VecchiaSolver
from covary.solvers.vecchia.graph import Graph
from covary.solvers.vecchia.metric import metric_for
from covary.structures import Structure


class VecchiaAlgorithm(Algorithm):
    name = "vecchia"
    exact = False
    trial_rows = (3_000, 2_000)
    stages = (12, 12)

    def __init__(self, settings: Vecchia) -> None:
        self._settings = settings

    def obstacle(self, problem: Problem, task: str) -> str:
        return ""

    def account(self, problem: Problem, task: str) -> tuple[str, str]:
        count = min(self._settings.neighbors, problem.size)
        return f"each value is conditioned on only its m = {count} nearest earlier ones", "O(n m³)"

    def floats(self, problem: Problem, task: str) -> int:
        count = min(self._settings.neighbors, problem.size)
        return problem.size * (3 * count + 20 + 5 * problem.rank) + 64 * count**2

    def bind(self, problem: Problem) -> Callable[[Structure, Array], VecchiaSolver | Diagonal]:
        points = rows_of(problem.points)

        def factor(structure: Structure, diagonal: Array) -> VecchiaSolver | Diagonal:
            if not (formula := structure.full_rank):
                return Diagonal(diagonal)
            if not structure.known_psd:  # at as many points as can be afforded
                verified_matrix(formula, points[:: 1 + len(points) // 1000])
            return VecchiaSolver(formula, points, diagonal, self._settings, problem.device)

        return factor

    def sampler(self, problem: Problem) -> Sampler:
        return self.bind(problem)(problem.structure, problem.diagonal)

    def adapted(self, problem: Problem) -> Method:
        """With the neighbours fixed as they are at these values, so that the density is smooth."""
        if not (formula := problem.structure.full_rank):
            return None
        settings, points = self._settings, rows_of(problem.points)
        places = metric_for(formula, points, problem.diagonal)(points)
        if settings.graph and settings.graph.is_like(places):
            return None
        return replace(settings, graph=Graph.of(places, settings.neighbors))

    def placement(self, problem: Problem, task: str) -> tuple[Device, str]:
        return GPU, "neighbours are found, and paths go from point to point, on the CPU"

    def where_drawn(self, problem: Problem, paths: int) -> Device:
        return CPU
