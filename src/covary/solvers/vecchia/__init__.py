"""Vecchia's approximation: each value is conditioned on its nearest earlier ones. O(n m³)."""

from covary.solvers.vecchia.settings import Vecchia
from covary.solvers.vecchia.solver import VecchiaSolver

__all__ = ["Vecchia", "VecchiaSolver"]
