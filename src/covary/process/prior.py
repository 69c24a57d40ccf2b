"""The law of a process at some rows, before any data."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from covary.caching import cached_property
from covary.devices import CPU, Device
from covary.inputs import ZERO, Array, Index, at_rows
from covary.kernels import Kernel
from covary.kernels.read import Intervals, Read
from covary.lattice import Lattice, columns_in, rows_of
from covary.means import Regressors
from covary.parameters import Gradient
from covary.planner import (
    ON_LATTICES,
    Method,
    Plan,
    Problem,
    make_plan,
    make_sampler,
    make_solver,
    require_applicable,
    where_drawn,
)
from covary.process.law import Law, Mask, Score
from covary.process.sites import Sites
from covary.readings import Scheme
from covary.solvers.dense import Dense
from covary.solvers.diagonal import Diagonal
from covary.solvers.grown import Earlier
from covary.solvers.low_rank import base_of
from covary.solvers.markov import Markov
from covary.solvers.protocol import Sampler, Sensitivity, Solver, Whitened
from covary.structures import Basis
from covary.structures.matrices import covariance_matrix, variances


class Prior(Law):
    """`core` is as for a `Problem`."""

    jitter = 0.0
    """The share of each site's variance that is added to the diagonal. Only a search sets it."""

    def __init__(
        self,
        kernel: Kernel | Read,
        layout: Array | Lattice,
        mean: Array,
        noise: Array,
        method: Method,
        trend: Regressors | None = None,
        device: Device = CPU,
        core: Array | Lattice | None = None,
    ) -> None:
        self.kernel, self.layout, self.noise, self.method = kernel, layout, noise, method
        self._mean, self.trend, self.count, self._core = mean, trend, len(layout), core
        find = kernel.kept_structure if isinstance(kernel, Kernel) else kernel.structure
        self.structure, self.device = find(columns_in(layout)), device
        self._unknowns = trend.rank if trend else 0
        self._factored: tuple[Dense, Index] | None = None
        if method is not None:
            require_applicable(Problem(self.structure, layout, noise, method, self._unknowns))

    def __reduce__(self) -> tuple[Any, ...]:
        # What has been factored is not worth sending, and holds functions that cannot be sent.
        return Prior, (
            self.kernel,
            self.layout,
            self.mean,
            self.noise,
            self.method,
            self.trend,
            self.device,
        )

    @property
    def rows(self) -> Array:
        return rows_of(self.layout)

    @property
    def mean(self) -> Array:
        return self._mean

    @property
    def scheme(self) -> Scheme:
        return (
            self.kernel.scheme if isinstance(self.kernel, Read) else Scheme(columns_in(self.layout))
        )

    @cached_property
    def sites(self) -> Sites:
        return Sites(self.layout, self.noise, self.structure.time_column)

    def plan(self, task: str) -> Plan:
        return make_plan(self._problem_to_draw if task == "sample" else self.problem, task)

    def subset(self, keep: Mask) -> "Prior":
        mean, noise = at_rows(self.mean, keep), at_rows(self.noise, keep)
        return Prior(
            self.kernel, self.rows[keep], mean, noise, self.method, self.trend, self.device
        )

    def join(self, other: "Prior") -> "Prior":
        """These rows followed by another's, by the other's method and on its device."""

        def joined(own: Array, others: Array) -> Array:
            return np.append(np.broadcast_to(own, self.count), np.broadcast_to(others, other.count))

        mean, noise = joined(self.mean, other.mean), joined(self.noise, other.noise)
        first, second = self.aligned(other)
        rows = np.vstack([first.rows, second.rows])
        prior = Prior(first.kernel, rows, mean, noise, other.method, first.trend, other.device)
        prior._factored = self._for_later()
        return prior

    def serves(self, other: "Prior") -> bool:
        """Whether this kernel can read another's rows as it is."""
        own, theirs = self.scheme, other.scheme
        return self.kernel is other.kernel or (own | theirs == own and not theirs.has_boxes)

    def aligned(self, other: "Prior") -> tuple["Prior", "Prior"]:
        """Both, under one kernel that reads the rows of each."""
        if self.serves(other):
            return self, other.under(self.kernel)
        scheme = self.scheme | other.scheme
        rows = (scheme.adopt(each.rows, each.scheme) for each in (self, other))
        read = next(each.kernel for each in (self, other) if isinstance(each.kernel, Read))
        kernel = replace(read, scheme=scheme, intervals=Intervals(scheme, *rows))
        return self.under(kernel), other.under(kernel)

    def under(self, kernel: Kernel | Read) -> "Prior":
        """The same law, with the rows in the scheme of a kernel that reads more kinds."""
        if kernel is self.kernel or not isinstance(kernel, Read):
            return self
        rows, trend = (
            kernel.scheme.adopt(self.rows, self.scheme),
            self.trend and self.trend.under(kernel.scheme),
        )
        method = None if self.method in ON_LATTICES else self.method
        prior = Prior(kernel, rows, self.mean, self.noise, method, trend, self.device)
        prior._factored = self._for_later()
        return prior

    def _for_later(self) -> tuple[Dense, Index] | None:
        """A dense factor that is at hand, and a row at each of its points."""
        base = base_of(self.solver) if "solver" in vars(self) else None
        if isinstance(base, Dense) and base.formula is self.structure.rest:
            return base, self.sites.first_rows
        return self._factored

    def retuned(self, kernel: Kernel | Read, mean: Array, noise: Array) -> "Prior":
        """With other values of the parameters. The noise may differ only by a constant."""
        prior = Prior(kernel, self.layout, mean, noise, self.method, self.trend, self.device)
        if prior.structure.time_column == self.structure.time_column:
            prior.sites, prior.basis = self.sites.with_noise(noise), self.basis
        return prior

    @property
    def allows_any_values(self) -> bool:
        """Whether that is sure without scoring them. A matrix can lose noise in its rounding."""
        if not (self.noise.all() and self.problem.diagonal.all()):
            return False
        if (rest := self.structure.rest) and not rest.stationary:
            variances(rest, self.sites.points[[0, -1]])  # which refuses any that overflow
        return isinstance(base_of(self.solver), Diagonal | Markov)

    def latent_variance(self) -> Array:
        return variances(self.structure.total, self.rows)

    def latent_covariance(self) -> Array:
        return covariance_matrix(self.structure.total, self.rows, self.rows, self.device)

    def largest_prior_variance(self) -> float:
        return float(self.latent_variance().max())

    def where_drawn(self, paths: int) -> Device:
        return where_drawn(self._problem_to_draw, paths)

    def draw_sites(self, out: Array, key: int, first: int) -> None:
        self._sampler.draw(out, key, first)

    def score(self, paths: Array) -> Score:
        return self.score_by(self.solver.whiten, paths)

    def linearise(self, values: Array) -> tuple[Score, Callable[[Gradient], Sensitivity]]:
        """The score of one path, and a function that adds its gradient in the kernel.

        That gives the sensitivity of each row, from which the gradients in the mean and the noise
        follow, and so does leaving one out.
        """
        solver, ways_back = self.new_solver(), []

        def whiten(merged: Array) -> Whitened:
            whitened, back = solver.linearise(merged)
            ways_back.append(back)
            return whitened

        def back(gradient: Gradient) -> Sensitivity:
            (solved,), precision, excess = ways_back.pop()(None, gradient)
            precision += excess
            if white := self.structure.white:
                weights = np.where(self.white > 0, 0.5 * (solved * solved - precision), 0.0)
                white.pull(self.sites.points, self.sites.points, weights, gradient)
            if self.structure.rest and self.jitter_matters:
                weights = 0.5 * self.jitter * (solved * solved - precision)
                self.structure.rest.pull(self.sites.points, self.sites.points, weights, gradient)
            if self.sites.repeats:
                return Sensitivity(*self.sites.unmerge(values - self.mean, solved, precision))
            return Sensitivity(self.sites.spread(solved), self.sites.spread(precision))

        return self.score_by(whiten, values[None]), back

    @cached_property
    def basis(self) -> Basis | None:
        return self.trend.basis(self.sites.points) if self.trend else None

    @cached_property
    def white(self) -> Array:
        """The variance of the white part at each site."""
        white = self.structure.white
        if not white:
            return np.zeros(1)
        return variances(
            white, np.zeros((1, columns_in(self.layout))) if white.stationary else self.sites.points
        )

    @cached_property
    def jitter_variances(self) -> Array:
        """What the `jitter` adds at each site, with shape (1,) if all get the same."""
        rest = self.structure.rest
        if not (self.jitter and rest):
            return ZERO
        return self.jitter * variances(rest, self.sites.points[: 1 if rest.stationary else None])

    @property
    def jitter_matters(self) -> bool:
        """Whether it is more than a negligible part of the diagonal anywhere."""
        return bool(self.jitter and (self.jitter_variances > 1e-7 * self.problem.diagonal).any())

    @cached_property
    def solver(self) -> Solver:
        """For the merged observations at the sites."""
        factored, self._factored, earlier = self._factored, None, None
        if factored and factored[0].device is self.device:
            earlier = Earlier(
                factored[0], self.sites.spread(np.arange(len(self.sites)))[factored[1]]
            )
        return make_solver(self.problem, "logpdf", self.basis, earlier)

    def new_solver(self) -> Solver:
        return make_solver(self.problem, "logpdf", self.basis)

    def solver_to_predict(self, points: Array) -> Solver:
        problem = replace(self.problem, new=points)
        if make_plan(problem, "condition").method == self.plan("logpdf").method:
            return self.solver
        return make_solver(problem, "condition", self.basis)

    @cached_property
    def problem(self) -> Problem:
        diagonal = self.white + self.sites.noise
        if self.jitter:
            diagonal = diagonal + self.jitter_variances
        return Problem(
            self.structure,
            self.sites.layout,
            diagonal,
            self.method,
            self._unknowns,
            device=self.device,
        )

    @cached_property
    def _problem_to_draw(self) -> Problem:
        return Problem(
            self.structure,
            self.sites.layout,
            self.white,
            self.method,
            self._unknowns,
            core=self._core,
            device=self.device,
        )

    @cached_property
    def _sampler(self) -> Sampler:
        return make_sampler(self._problem_to_draw)
