"""The process, its marginals and its posterior, written once above the solvers."""

from covary.process.gp import GP, Marginal, Posterior

__all__ = ["GP", "Marginal", "Posterior"]
