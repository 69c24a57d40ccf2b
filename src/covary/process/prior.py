"""The law of a process at some rows, before any data."""

from functools import cached_property
from typing import Any

import numpy as np

from covary.inputs import Array
from covary.kernels import Kernel
from covary.planner import Plan, Problem, make_plan, make_solver, require_applicable
from covary.process.law import Law, Mask, Score
from covary.process.sites import Sites
from covary.solvers.protocol import Solver
from covary.structures.matrices import covariance_matrix, variances


class Prior(Law):
    def __init__(
        self, kernel: Kernel, rows: Array, mean: Array, noise: Array, method: str | None
    ) -> None:
        self.kernel, self.rows, self.noise, self.method = kernel, rows, noise, method
        self._mean, self.count = mean, len(rows)
        self.structure = kernel.structure(rows.shape[1])
        require_applicable(Problem(self.structure, self.count, method))

    def __reduce__(self) -> tuple[Any, ...]:
        # What has been factored is not worth sending, and holds functions that cannot be sent.
        return Prior, (self.kernel, self.rows, self.mean, self.noise, self.method)

    @property
    def mean(self) -> Array:
        return self._mean

    @cached_property
    def sites(self) -> Sites:
        return Sites(self.rows, self.noise, self.structure.time_column)

    def plan(self, task: str) -> Plan:
        return make_plan(self._problem, task)

    def subset(self, keep: Mask) -> "Prior":
        mean, noise = (each[keep] if len(each) > 1 else each for each in (self.mean, self.noise))
        return Prior(self.kernel, self.rows[keep], mean, noise, self.method)

    def join(self, other: "Prior") -> "Prior":
        """These rows followed by another's, by the other's method."""

        def joined(own: Array, others: Array) -> Array:
            return np.append(np.broadcast_to(own, self.count), np.broadcast_to(others, other.count))

        mean, noise = joined(self.mean, other.mean), joined(self.noise, other.noise)
        return Prior(self.kernel, np.vstack([self.rows, other.rows]), mean, noise, other.method)

    def latent_variance(self) -> Array:
        return variances(self.structure.total, self.rows)

    def latent_covariance(self) -> Array:
        return covariance_matrix(self.structure.total, self.rows, self.rows)

    def largest_prior_variance(self) -> float:
        return float(self.latent_variance().max())

    def draw_sites(self, out: Array, key: int, first: int) -> None:
        self._sampler.draw(out, key, first)

    def score(self, paths: Array) -> Score:
        return self.score_by(self.solver.whiten, paths)

    @cached_property
    def white(self) -> Array:
        """The variance of the white part at each site."""
        white = self.structure.white
        return variances(white, self.sites.points) if white else np.zeros(1)

    @cached_property
    def solver(self) -> Solver:
        """For the merged observations at the sites."""
        diagonal = self.white + self.sites.noise
        return make_solver(self._problem, "logpdf", self.sites.points, diagonal)

    @cached_property
    def _sampler(self) -> Solver:
        return make_solver(self._problem, "sample", self.sites.points, self.white)

    @property
    def _problem(self) -> Problem:
        return Problem(self.structure, len(self.sites), self.method)
