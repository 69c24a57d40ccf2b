"""The choice of an algorithm: a pure function of the problem and the task."""

from covary.planner.building import make_sampler, make_shortcut, make_solver
from covary.planner.choice import (
    keeps_structure,
    make_plan,
    matrix_is_cheap,
    require_applicable,
    require_known,
    require_room,
    where_drawn,
)
from covary.planner.methods import ON_LATTICES
from covary.planner.problem import Method, Plan, Problem

__all__ = [
    "ON_LATTICES",
    "Method",
    "Plan",
    "Problem",
    "keeps_structure",
    "make_plan",
    "make_sampler",
    "make_shortcut",
    "make_solver",
    "matrix_is_cheap",
    "require_applicable",
    "require_known",
    "require_room",
    "where_drawn",
]
