"""A process at finitely many rows, before any data: a binding, at some hyperparameters."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from covary.inference.binding import Binding
from covary.inference.gaussian import Density, Gaussian, Mask
from covary.inference.unique import Merged, UniqueInputs
from covary.inputs.arrays import ZERO, Array, Index, at_rows
from covary.inputs.functionals import ObservationOperator
from covary.inputs.lattice import Lattice, columns_in, rows_of
from covary.kernels import Kernel
from covary.kernels.transformed import TransformedKernel
from covary.means import Regressors
from covary.parameters import Gradient
from covary.planner import (
    BoundSolver,
    Choice,
    Earlier,
    Method,
    Plan,
    Problem,
    algorithm_of,
    make_sampler,
)
from covary.runtime.devices import CPU, Device
from covary.solvers.protocol import Factor, Sampler, Sensitivity
from covary.structures import Structure
from covary.structures.matrices import covariance_matrix, variances


def bind(
    kernel: Kernel | TransformedKernel,
    layout: Array | Lattice,
    mean: Array,
    noise: Array,
    method: Method = None,
    trend: Regressors | None = None,
    device: Device = CPU,
    core: Array | Lattice | None = None,
    often: bool = False,
) -> FiniteGP:
    """A process on new rows. A method that no points could suit is refused at once."""
    structure = kernel.kept_structure(columns_in(layout))
    if method is not None and (forced := algorithm_of(method)) and not forced.needs_grid:
        Choice(Problem(structure, layout, noise, method, trend.rank if trend else 0), "logpdf")
    binding = Binding(layout, noise, structure.time_column, method, trend, device, core, often)
    return FiniteGP(binding, kernel, structure, mean, noise)


class FiniteGP(Gaussian):
    """The distribution of a process plus noise at the rows of a `binding`.

    Attributes
    ----------
    jitter
        The share of each variance that is added to the diagonal. Only a search has any.
    inherited
        A factor at some of these rows that may be extended, and the row of each of its points.
    """

    inherited: tuple[Factor, Index] | None = None

    def __init__(
        self,
        binding: Binding,
        kernel: Kernel | TransformedKernel,
        structure: Structure,
        mean: Array,
        noise: Array,
        jitter: float = 0.0,
    ) -> None:
        self.binding, self.kernel, self.structure = binding, kernel, structure
        self.mean, self.noise, self.jitter = mean, noise, jitter
        self.count, self.device = len(binding.layout), binding.device

    def __reduce__(self) -> tuple[Any, ...]:
        # What has been factored is not worth sending, and holds functions that cannot be sent.
        binding = self.binding
        settings = binding.method, binding.trend, binding.device
        return bind, (self.kernel, binding.layout, self.mean, self.noise, *settings)

    def at(
        self, kernel: Kernel | TransformedKernel, mean: Array, noise: Array, jitter: float = 0.0
    ) -> FiniteGP:
        """On the same binding, with other hyperparameters."""
        binding = self.binding
        structure = kernel.structure(columns_in(binding.layout))
        if structure.time_column != binding.time_column:
            binding = binding.sorted_by(structure.time_column)
        other = FiniteGP(binding, kernel, structure, mean, noise, jitter)
        other.merged = Merged(binding.unique, noise)
        return other

    def on_rows(self, rows: Array, mean: Array, noise: Array) -> FiniteGP:
        """With the same hyperparameters, on other rows."""
        binding = self.binding
        return bind(self.kernel, rows, mean, noise, binding.method, binding.trend, binding.device)

    def subset(self, keep: Mask) -> FiniteGP:
        return self.on_rows(self.rows[keep], at_rows(self.mean, keep), at_rows(self.noise, keep))

    @property
    def rows(self) -> Array:
        return rows_of(self.binding.layout)

    @property
    def unique(self) -> UniqueInputs:  # type: ignore[override]
        return self.binding.unique

    @cached_property
    def merged(self) -> Merged:  # type: ignore[override]
        return Merged(self.binding.unique, self.noise)

    @property
    def operator(self) -> ObservationOperator:
        if isinstance(self.kernel, TransformedKernel):
            return self.kernel.operator
        return ObservationOperator(columns_in(self.binding.layout))

    @cached_property
    def white(self) -> Array:
        """The variance of the kernel's white part at each unique input."""
        if not (white := self.structure.white):
            return ZERO
        if white.stationary:
            return variances(white, np.zeros((1, columns_in(self.binding.layout))))
        return variances(white, self.unique.points)

    @cached_property
    def jitter_variances(self) -> Array:
        """What the `jitter` adds at each unique input, with shape (1,) if all get the same."""
        formula = self.structure.full_rank
        if not (self.jitter and formula):
            return ZERO
        points = self.unique.points[: 1 if formula.stationary else None]
        return self.jitter * variances(formula, points)

    @property
    def jitter_matters(self) -> bool:
        """Whether it is more than a negligible part of the diagonal anywhere."""
        return bool(self.jitter and (self.jitter_variances > 1e-7 * self.diagonal).any())

    @property
    def diagonal(self) -> Array:
        """The variance of all that is independent between the merged observations."""
        diagonal = self.merged.noise
        if self.structure.white:
            diagonal = diagonal + self.white
        return diagonal + self.jitter_variances if self.jitter else diagonal

    @cached_property
    def problem(self) -> Problem:
        return self.binding.problem(self.structure, self.diagonal)

    def choice(self, task: str) -> Choice:
        return self._choice_to_draw if task == "sample" else Choice(self.problem, task)

    def plan(self, task: str) -> Plan:
        return self.choice(task).plan

    @cached_property
    def factor(self) -> Factor:
        """Of the covariance of the merged observations."""
        earlier = None
        if self.inherited:
            (factor, rows), self.inherited = self.inherited, None
            earlier = Earlier(factor, self.unique.spread(np.arange(len(self.unique)))[rows])
        return self.binding.factor(self.structure, self.diagonal, earlier)

    def factor_to_predict(self, points: Array) -> Factor:
        """With many new points, another algorithm may be quicker than that of the density."""
        choice = Choice(replace(self.problem, new=points), "condition")
        if choice.algorithm.name == self.choice("logpdf").algorithm.name:
            return self.factor
        return BoundSolver(choice, self.binding.basis).factor(self.structure, self.diagonal)

    def density(self, paths: Array) -> Density:
        return self.density_by(self.factor.whiten, paths)

    def vjp(self, values: Array) -> tuple[Density, Callable[[Gradient], Sensitivity]]:
        """The density of one path, and a backward pass that adds its gradient in the kernel.

        That gives the sensitivity of each row, from which the gradients in the mean and the noise
        follow, and so do leave-one-out predictions.
        """
        merged, factor = self.merged, self.binding.factor(self.structure, self.diagonal)
        residuals = (values - self.mean)[None]
        means, scatter = merged.values(residuals)
        whitened, factor_backward = factor.vjp(means)

        def backward(gradient: Gradient) -> Sensitivity:
            solved, precision, excess = factor_backward(None, gradient)
            solved, precision = solved[0], precision if excess is ZERO else precision + excess
            if self.structure.white or self.jitter_matters:
                self._diagonal_vjp(0.5 * (solved * solved - precision), gradient)
            return Sensitivity(*merged.by_row(residuals[0], solved, precision))

        return self.density_from(whitened, scatter, values[None]), backward

    def _diagonal_vjp(self, weights: Array, gradient: Gradient) -> None:
        points, structure = self.unique.points, self.structure
        if structure.white:
            structure.white.vjp(points, points, np.where(self.white > 0, weights, 0.0), gradient)
        if structure.full_rank and self.jitter_matters:
            structure.full_rank.vjp(points, points, self.jitter * weights, gradient)

    def latent_variance(self) -> Array:
        return variances(self.structure.total, self.rows)

    def latent_covariance(self) -> Array:
        return covariance_matrix(self.structure.total, self.rows, self.rows, self.device)

    def largest_prior_variance(self) -> float:
        return float(self.latent_variance().max())

    def where_drawn(self, paths: int) -> Device:
        return self._choice_to_draw.where_drawn(paths)

    def draw_unique(self, out: Array, key: int, first: int) -> None:
        self._sampler.draw(out, key, first)

    @cached_property
    def _choice_to_draw(self) -> Choice:
        return Choice(self.binding.problem(self.structure, self.white), "sample")

    @cached_property
    def _sampler(self) -> Sampler:
        return make_sampler(self._choice_to_draw)
