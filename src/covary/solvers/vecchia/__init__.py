"""Vecchia's approximation: each value is conditioned on its nearest earlier ones. O(n m³)."""

from covary.solvers.vecchia.settings import Vecchia
from covary.solvers.vecchia.solver import Neighbourly

__all__ = ["Neighbourly", "Vecchia"]
