"""From a choice to the solver that carries it out, with the features and the trend on top."""

from functools import cached_property

from covary.inputs.arrays import Array
from covary.inputs.lattice import rows_of
from covary.planner.algorithm import Earlier
from covary.planner.choice import Choice
from covary.solvers.low_rank import LowRank, WithFeatures
from covary.solvers.protocol import Factor, Sampler
from covary.structures import Basis, Structure


class BoundSolver:
    """An algorithm that is set up for some points, and then factors at any hyperparameters."""

    def __init__(self, choice: Choice, trend: Basis | None) -> None:
        choice.require_room()
        self.choice, self._trend = choice, trend
        self._factorise = choice.algorithm.bind(choice.problem)
        self._adds_features = not choice.algorithm.includes_features(choice.problem)

    def serves(self, structure: Structure) -> bool:
        """Whether the planner would choose the same for a structure with other values."""
        return structure.shape == self._shape

    def factor(
        self, structure: Structure, diagonal: Array, earlier: Earlier | None = None
    ) -> Factor:
        problem = self.choice.problem
        base = earlier and self.choice.algorithm.extended(earlier, problem)
        base = base or self._factorise(structure, diagonal)
        features = structure.features if self._adds_features else None
        if features or self._trend:
            return LowRank(base, features, self._trend, rows_of(problem.points))
        return base

    @cached_property
    def _shape(self) -> object:
        return None if self.choice.depends_on_values else self.choice.problem.structure.shape


def make_sampler(choice: Choice) -> Sampler:
    algorithm, problem = choice.algorithm, choice.problem
    if not algorithm.is_recursive:  # those hold little but their output
        choice.require_room()
    base, features = algorithm.sampler(problem), problem.structure.features
    if not features or algorithm.includes_features(problem):
        return base
    return WithFeatures(base, features, rows_of(problem.points))
