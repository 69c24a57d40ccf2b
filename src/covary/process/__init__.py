"""The process, its marginals and its posterior, written once above the solvers."""

from covary.process.expansion import Expansion
from covary.process.gp import GP, Marginal, Posterior
from covary.process.path import Path

__all__ = ["GP", "Expansion", "Marginal", "Path", "Posterior"]
