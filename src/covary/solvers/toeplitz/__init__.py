"""Evenly spaced times, where the values or their increments are stationary: O(n log² n)."""

from covary.solvers.toeplitz.series import Series, among_times, condition_bound
from covary.solvers.toeplitz.solvers import toeplitz_solver

__all__ = ["Series", "among_times", "condition_bound", "toeplitz_solver"]
