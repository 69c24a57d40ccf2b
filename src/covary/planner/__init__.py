"""The choice of an algorithm: a pure function of the problem and the task."""

from covary.planner.algorithm import Algorithm, Earlier
from covary.planner.bound import BoundSolver, make_sampler
from covary.planner.choice import Choice, algorithm_of, for_any_points, matrix_is_cheap
from covary.planner.plan import Plan
from covary.planner.problem import Method, Problem
from covary.solvers.markov.batched import SeriesBatch
from covary.solvers.vecchia import Vecchia

__all__ = [
    "Algorithm",
    "BoundSolver",
    "Choice",
    "Earlier",
    "Method",
    "Plan",
    "Problem",
    "SeriesBatch",
    "Vecchia",
    "algorithm_of",
    "for_any_points",
    "make_sampler",
    "matrix_is_cheap",
]
