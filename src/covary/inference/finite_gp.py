"""The law of a process at some rows, before any data."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from covary.inference.gaussian import Density, Gaussian, Mask
from covary.inference.unique import UniqueInputs
from covary.inputs.arrays import ZERO, Array, Index, at_rows
from covary.inputs.functionals import ObservationOperator
from covary.inputs.lattice import Lattice, columns_in, rows_of
from covary.kernels import Kernel
from covary.kernels.transformed import Intervals, TransformedKernel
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
from covary.runtime.caching import cached_property
from covary.runtime.devices import CPU, Device
from covary.solvers.cholesky_update import Earlier
from covary.solvers.dense import Dense
from covary.solvers.diagonal import Diagonal
from covary.solvers.low_rank import base_of
from covary.solvers.markov import Markov
from covary.solvers.protocol import Sampler, Sensitivity, Solver, Whitened
from covary.structures import Basis
from covary.structures.matrices import covariance_matrix, variances


class FiniteGP(Gaussian):
    """`core` is as for a `Problem`."""

    jitter = 0.0
    """The share of each site's variance that is added to the diagonal. Only a search sets it."""

    def __init__(
        self,
        kernel: Kernel | TransformedKernel,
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
        return FiniteGP, (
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
    def operator(self) -> ObservationOperator:
        return (
            self.kernel.operator
            if isinstance(self.kernel, TransformedKernel)
            else ObservationOperator(columns_in(self.layout))
        )

    @cached_property
    def unique(self) -> UniqueInputs:
        return UniqueInputs(self.layout, self.noise, self.structure.time_column)

    def plan(self, task: str) -> Plan:
        return make_plan(self._problem_to_draw if task == "sample" else self.problem, task)

    def subset(self, keep: Mask) -> "FiniteGP":
        mean, noise = at_rows(self.mean, keep), at_rows(self.noise, keep)
        return FiniteGP(
            self.kernel, self.rows[keep], mean, noise, self.method, self.trend, self.device
        )

    def join(self, other: "FiniteGP") -> "FiniteGP":
        """These rows followed by another's, by the other's method and on its device."""

        def joined(first_values: Array, others: Array) -> Array:
            return np.append(
                np.broadcast_to(first_values, self.count), np.broadcast_to(others, other.count)
            )

        mean, noise = joined(self.mean, other.mean), joined(self.noise, other.noise)
        first, second = self.aligned(other)
        rows = np.vstack([first.rows, second.rows])
        prior = FiniteGP(first.kernel, rows, mean, noise, other.method, first.trend, other.device)
        prior._factored = self._for_later()
        return prior

    def serves(self, other: "FiniteGP") -> bool:
        """Whether this kernel can read another's rows as it is."""
        mine, theirs = self.operator, other.operator
        return self.kernel is other.kernel or (mine | theirs == mine and not theirs.has_boxes)

    def aligned(self, other: "FiniteGP") -> tuple["FiniteGP", "FiniteGP"]:
        """Both, under one kernel that reads the rows of each."""
        if self.serves(other):
            return self, other.under(self.kernel)
        operator = self.operator | other.operator
        rows = (operator.adopt(each.rows, each.operator) for each in (self, other))
        read = next(
            each.kernel for each in (self, other) if isinstance(each.kernel, TransformedKernel)
        )
        kernel = replace(read, operator=operator, intervals=Intervals(operator, *rows))
        return self.under(kernel), other.under(kernel)

    def under(self, kernel: Kernel | TransformedKernel) -> "FiniteGP":
        """The same law, with the rows in the scheme of a kernel that reads more kinds."""
        if kernel is self.kernel or not isinstance(kernel, TransformedKernel):
            return self
        rows = kernel.operator.adopt(self.rows, self.operator)
        trend = self.trend and self.trend.under(kernel.operator)
        method = None if self.method in ON_LATTICES else self.method
        prior = FiniteGP(kernel, rows, self.mean, self.noise, method, trend, self.device)
        prior._factored = self._for_later()
        return prior

    def _for_later(self) -> tuple[Dense, Index] | None:
        """A dense factor that is at hand, and a row at each of its points."""
        base = base_of(self.solver) if "solver" in vars(self) else None
        if isinstance(base, Dense) and base.formula is self.structure.full_rank:
            return base, self.unique.first_rows
        return self._factored

    def retuned(self, kernel: Kernel | TransformedKernel, mean: Array, noise: Array) -> "FiniteGP":
        """With other values of the parameters. The noise may differ only by a constant."""
        prior = FiniteGP(kernel, self.layout, mean, noise, self.method, self.trend, self.device)
        if prior.structure.time_column == self.structure.time_column:
            prior.unique, prior.basis = self.unique.with_noise(noise), self.basis
        return prior

    @property
    def allows_any_values(self) -> bool:
        """Whether that is sure without scoring them. A matrix can lose noise in its rounding."""
        if not (self.noise.all() and self.problem.diagonal.all()):
            return False
        if (full_rank := self.structure.full_rank) and not full_rank.stationary:
            variances(full_rank, self.unique.points[[0, -1]])  # which refuses any that overflow
        return isinstance(base_of(self.solver), Diagonal | Markov)

    def latent_variance(self) -> Array:
        return variances(self.structure.total, self.rows)

    def latent_covariance(self) -> Array:
        return covariance_matrix(self.structure.total, self.rows, self.rows, self.device)

    def largest_prior_variance(self) -> float:
        return float(self.latent_variance().max())

    def where_drawn(self, paths: int) -> Device:
        return where_drawn(self._problem_to_draw, paths)

    def draw_unique(self, out: Array, key: int, first: int) -> None:
        self._sampler.draw(out, key, first)

    def density(self, paths: Array) -> Density:
        return self.density_by(self.solver.whiten, paths)

    def linearise(self, values: Array) -> tuple[Density, Callable[[Gradient], Sensitivity]]:
        """The score of one path, and a function that adds its gradient in the kernel.

        That gives the sensitivity of each row, from which the gradients in the mean and the noise
        follow, and so does leaving one out.
        """
        solver, ways_back = self.new_solver(), []

        def whiten(merged: Array) -> Whitened:
            whitened, backward = solver.linearise(merged)
            ways_back.append(backward)
            return whitened

        def backward(gradient: Gradient) -> Sensitivity:
            (solved,), precision, excess = ways_back.pop()(None, gradient)
            precision += excess
            if white := self.structure.white:
                weights = np.where(self.white > 0, 0.5 * (solved * solved - precision), 0.0)
                white.vjp(self.unique.points, self.unique.points, weights, gradient)
            if self.structure.full_rank and self.jitter_matters:
                weights = 0.5 * self.jitter * (solved * solved - precision)
                self.structure.full_rank.vjp(
                    self.unique.points, self.unique.points, weights, gradient
                )
            if self.unique.repeats:
                return Sensitivity(*self.unique.unmerge(values - self.mean, solved, precision))
            return Sensitivity(self.unique.spread(solved), self.unique.spread(precision))

        return self.density_by(whiten, values[None]), backward

    @cached_property
    def basis(self) -> Basis | None:
        return self.trend.basis(self.unique.points) if self.trend else None

    @cached_property
    def white(self) -> Array:
        """The variance of the white part at each site."""
        white = self.structure.white
        if not white:
            return np.zeros(1)
        return variances(
            white,
            np.zeros((1, columns_in(self.layout))) if white.stationary else self.unique.points,
        )

    @cached_property
    def jitter_variances(self) -> Array:
        """What the `jitter` adds at each site, with shape (1,) if all get the same."""
        full_rank = self.structure.full_rank
        if not (self.jitter and full_rank):
            return ZERO
        return self.jitter * variances(
            full_rank, self.unique.points[: 1 if full_rank.stationary else None]
        )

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
                factored[0], self.unique.spread(np.arange(len(self.unique)))[factored[1]]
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
        diagonal = self.white + self.unique.noise
        if self.jitter:
            diagonal = diagonal + self.jitter_variances
        return Problem(
            self.structure,
            self.unique.layout,
            diagonal,
            self.method,
            self._unknowns,
            device=self.device,
        )

    @cached_property
    def _problem_to_draw(self) -> Problem:
        return Problem(
            self.structure,
            self.unique.layout,
            self.white,
            self.method,
            self._unknowns,
            core=self._core,
            device=self.device,
        )

    @cached_property
    def _sampler(self) -> Sampler:
        return make_sampler(self._problem_to_draw)
