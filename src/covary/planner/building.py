"""From a plan to the solver that carries it out."""

import numpy as np

from covary.inputs.arrays import Array
from covary.inputs.lattice import rows_of
from covary.planner.choice import keeps_structure, make_plan, require_room
from covary.planner.problem import Problem
from covary.solvers.cholesky_update import Earlier, UpdatedCholesky
from covary.solvers.circulant import Circulant
from covary.solvers.dense import Dense, verified_matrix
from covary.solvers.diagonal import Diagonal
from covary.solvers.kronecker import Kronecker, KroneckerSampler
from covary.solvers.low_rank import LowRank, WithFeatures
from covary.solvers.markov import Markov
from covary.solvers.markov.prepared import Prepared
from covary.solvers.markov.state_space import StateSpaceModel
from covary.solvers.protocol import Sampler, Solver
from covary.solvers.toeplitz import toeplitz_solver
from covary.solvers.vecchia import Vecchia, VecchiaSolver
from covary.structures import Basis, constant


def _planned(problem: Problem, task: str) -> str:
    plan = make_plan(problem, task)
    if task != "sample" or not keeps_structure(plan):  # other draws hold little but their output
        require_room(plan)
    return plan.method


def _general(
    problem: Problem, method: str, earlier: Earlier | None = None
) -> tuple[Diagonal | Markov | Dense | VecchiaSolver, bool]:
    """A solver for any points, and whether it leaves the features to be added."""
    structure, diagonal = problem.structure, problem.diagonal
    if isinstance(problem.forced, Vecchia) and structure.full_rank:
        if not structure.known_psd:  # at as many points as can be afforded
            verified_matrix(
                structure.full_rank, rows_of(problem.points)[:: 1 + problem.size // 1000]
            )
        return VecchiaSolver(
            structure.full_rank, rows_of(problem.points), diagonal, problem.forced, problem.device
        ), True
    if method != "dense" and not structure.components:
        return Diagonal(diagonal), True
    points = rows_of(problem.points)
    if method != "dense":
        return Markov(structure, points, diagonal), True
    if structure.full_rank and structure.known_psd and problem.few_features:
        # Kept apart, features of large variance do not drown the rest.
        grown = earlier and UpdatedCholesky.of(earlier, structure.full_rank, points, diagonal)
        return grown or Dense(
            structure.full_rank, points, diagonal, problem.device, known_psd=True
        ), True
    formula = structure.correlated or constant(0.0).formula
    return Dense(formula, points, diagonal, problem.device, known_psd=structure.known_psd), False


def make_sampler(problem: Problem) -> Sampler:
    method, features = _planned(problem, "sample"), problem.structure.features
    base: Sampler
    if method == "circulant":
        base = Circulant(problem.parts or [], problem.diagonal)
    elif method == "kronecker" and problem.factors and (enclosing := problem.enclosing):
        off_grid = (
            np.empty(0) if enclosing.cells is None else rows_of(problem.points)[enclosing.cells < 0]
        )
        base = KroneckerSampler(problem.factors, enclosing, off_grid, problem.diagonal)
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
    if not problem.structure.components or make_plan(problem, "logpdf").method != "markov":
        return None
    state_space = StateSpaceModel(problem.structure, rows_of(problem.points), problem.diagonal)
    return Prepared(state_space, y, noise, trend, slots) if Prepared.serves(state_space) else None
