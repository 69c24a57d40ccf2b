"""The log density of the data and its gradient, as functions of the slots' coordinates."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from covary.errors import CovaryError, InputError, MethodError, TooLargeError
from covary.fitting.model.identifiability import detrended
from covary.fitting.model.model import Model
from covary.fitting.model.observations import Observations
from covary.fitting.noise import observation_groups
from covary.inference.data import observe
from covary.inference.finite_gp import FiniteGP, bind
from covary.inference.gaussian import Density
from covary.inputs.arrays import EPSILON, ZERO, Array
from covary.kernels.terms import globe_of
from covary.kernels.transformed import Intervals, TransformedKernel
from covary.means import Regressors, Trend, mean_at
from covary.parameters import Gradient, NoGradient
from covary.planner import Algorithm, Choice, Plan
from covary.runtime.devices import Device
from covary.solvers.protocol import Sensitivity
from covary.structures.matrices import variances

_WILDEST = 600.0  # a logarithm past this leaves no room before its value overflows
_MARGIN = 100  # of the jitter over the rank tolerance of the pivoted Cholesky factorisation
_OUT_OF_RANGE = (ArithmeticError, ValueError)


class Objective:
    """For a model's data, or some of their rows.

    If it is `exact`, it is -inf where a covariance that should be regular is singular to rounding:
    a density on fewer points cannot be compared with the rest. Close to there, rounding would
    decide where a search ends. So otherwise a `jitter`, a tiny share of each variance, is added to
    the diagonal of any matrix that is factored. `often` says that very many calls are to come.
    """

    def __init__(
        self,
        model: Model,
        data: Observations,
        device: Device | None = None,
        *,
        exact: bool = False,
        often: bool = False,
    ) -> None:
        self.model, self.data = model, data
        self.points = points = data.points.near_origin()
        self.origin, self.intervals = points.columns.origin, Intervals(points.operator, points.rows)
        self._operator = None if points.operator.is_plain else points.operator
        self.groups = observation_groups(points, model.noise_groups)[1]
        """Each row's place among the model's noise groups."""
        self.waves = model.waves.at(data.points) if model.waves else None
        kernel = self._kernel(
            model.duals([1.0 if slot.logarithmic else 0.5 for slot in model.slots])
        )
        trend = None
        if isinstance(model.mean, Trend):
            trend = Regressors(model.mean, points, model.outputs, globe_of(model.kernel))
        known = mean_at(0.0 if model.mean_slot is not None else model.mean, points)
        self._of_the_mean = mean_at(1.0, points)
        self.y: Array = data.y - known
        """Less the known mean, and less a first guess at the trend, which changes nothing."""
        self.template = bind(
            kernel,
            points.rows,
            known,
            data.errors,
            model.method,
            trend,
            device or model.device,
            often=often,
        )
        if basis := self.template.binding.basis:
            if len(data) <= len(basis.values) and model.slots:
                raise InputError(
                    f"{model.mean!r} uses up all {len(data)} of the observations, and leaves "
                    "nothing to fit. Give more data, or a known mean."
                )
            self.y = detrended(self.y, self.template.unique.spread(basis.values))
        self._as_path = self.y[None]
        self._choice.require_room()
        self._has_errors = bool(data.errors.any())
        self.jitter = 0.0 if exact else self._safe_jitter()
        self._latest: tuple[Array, Sensitivity] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        state = (
            self.template.binding.method,
            self.jitter,
        )  # with any neighbours that it has settled on
        return Objective, (self.model, self.data, self.template.device), state

    def __setstate__(self, state: tuple[Any, float]) -> None:
        self.template.binding, self.jitter = self.template.binding.with_method(state[0]), state[1]

    def _safe_jitter(self) -> float:
        """So far above the rounding of a factorisation that the density keeps its first digits."""
        full_rank = self.template.structure.full_rank
        if not (full_rank and self.needs_noise):
            return 0.0
        if self.algorithm.needs_grid and not full_rank.stationary:
            return 0.0  # it would differ between points, which those methods cannot take
        return _MARGIN * (min(len(self.model.data), 10_000) + 32) * EPSILON

    def rounding_error(self, coordinates: Array) -> float:
        """About how far rounding moves the log density here. 0 if the noise keeps that slight."""
        if not (self.jitter and self.prior_at(coordinates).jitter_matters):
            return 0.0
        return EPSILON / self.jitter * float(np.linalg.norm(self.jitter_terms(coordinates)[1]))

    def values_with_jitter(self, coordinates: Array) -> Array:
        """The parameters in their own units, where a fitted noise has taken in the jitter."""
        values, slots = self.model.values(coordinates), self.model.noise_slots
        if slots and self.jitter and (prior := self.prior_at(coordinates)).jitter_matters:
            totals = np.bincount(self.groups, self._jitter_by_row(prior))
            values[slots] += totals / np.bincount(self.groups)
        return values

    def _jitter_by_row(self, prior: FiniteGP) -> Array:
        return prior.unique.spread(np.zeros(len(prior.unique)) + prior.jitter_variances)

    def jitter_terms(self, coordinates: Array) -> tuple[Array, Array]:
        """At each input, the jitter times the square of K⁻¹y, and times the diagonal of K⁻¹."""
        prior = self.prior_at(coordinates)
        (solved, precision, _) = self.sensitivity(coordinates)
        rows = prior.unique.first_rows
        jitter = self._jitter_by_row(prior)[rows]
        return jitter * solved[rows] ** 2, np.nan_to_num(jitter * precision[rows]).clip(0, 1)

    def sensitivity(self, coordinates: Array) -> Sensitivity:
        """That of `y`. The latest gradient's serves, if it was taken all but here."""
        if self._latest and abs(self._latest[0] - coordinates).max() < 1e-3:
            return self._latest[1]
        with np.errstate(all="ignore"):
            found = self.prior_at(coordinates).vjp(self.y)[1](NoGradient())
        self._latest = coordinates.copy(), found
        return found

    def prior_at(self, coordinates: Array) -> FiniteGP:
        """The distribution of `y`."""
        values = self.model.values(coordinates).tolist()
        return self._prior(values, values)

    def _prior(self, values: list[float], in_kernel: Sequence[Any]) -> FiniteGP:
        """`in_kernel` are the same values, with their derivatives if those are wanted."""
        slot, noise = self.model.mean_slot, self._fitted_noise(values)
        mean = ZERO if slot is None else values[slot] * self._of_the_mean
        noise = self.data.errors + noise if self._has_errors else noise
        return self.template.at(self._kernel(in_kernel), mean, noise, self.jitter)

    def in_log_noise(self, coordinates: Array) -> tuple[Array, Array]:
        """The slope in the logarithm of each row's fitted noise, and its expected curvature."""
        solved, precision, _ = self.prior_at(coordinates).vjp(self.y)[1](NoGradient())
        noise = self._fitted_noise(self.model.values(coordinates).tolist())
        return 0.5 * noise * (solved**2 - precision), 0.5 * (noise * precision) ** 2

    def _fitted_noise(self, values: list[float]) -> Array:
        noise = np.array(self.model.levels_at(values))
        noise = noise[self.groups] if len(noise) > 1 else noise
        if self.waves is None:
            return noise
        return noise * np.exp(np.array(values)[self.model.wave_slots] @ self.waves)

    def value(self, coordinates: Array) -> float:
        return self.log_likelihood(coordinates)[0] + self.model.log_prior(coordinates)

    @np.errstate(all="ignore")
    def log_likelihood(self, coordinates: Array) -> tuple[float, float]:
        """Also the Mahalanobis distance."""
        try:
            values = self.model.value_list(coordinates, _WILDEST)
            prior = self._prior(values, values)
            density = prior.density(self._as_path)
            return self.comparable(prior, density), density.squares.item()
        except _OUT_OF_RANGE as error:
            return self._impossible(error), math.inf

    @np.errstate(all="ignore")
    def value_and_grad(self, coordinates: Array) -> tuple[float, Array]:
        try:
            value, slopes = self._likelihood_and_grad(coordinates)
        except _OUT_OF_RANGE as error:
            value, slopes = self._impossible(error), []
        if not math.isfinite(value + sum(slopes)):
            return -math.inf, np.zeros(len(coordinates))
        if not (self.model.priors or self.model.waves):
            return value, np.array(slopes)
        in_prior = self.model.log_prior_gradient(coordinates)
        return value + self.model.log_prior(coordinates), in_prior + slopes

    @property
    def needs_noise(self) -> bool:
        """Whether it takes some noise to keep a smooth kernel's covariance regular."""
        return not self.algorithm.is_recursive

    @property
    def plan(self) -> Plan:
        return self._choice.plan

    @property
    def algorithm(self) -> Algorithm:
        return self._choice.algorithm

    @cached_property
    def _choice(self) -> Choice:
        """As it is where the covariance is far from singular."""
        prior = self.template
        if not (choice := prior.choice("logpdf")).algorithm.forms_matrix:
            return choice
        noise = prior.noise + 1e3 * prior.count * prior.largest_prior_variance()
        return prior.at(prior.kernel, prior.mean, noise).choice("logpdf")

    def fix_neighbors(self, coordinates: Array) -> bool:
        """Keep an approximation's neighbours as they are here. Tells whether they are new."""
        if self.algorithm.exact:
            return False
        choice = self.prior_at(coordinates).choice("logpdf")
        if method := choice.algorithm.adapted(choice.problem):
            self.template.binding = self.template.binding.with_method(method)
        return bool(method)

    def unexplained(self, coordinates: Array) -> Array:
        """The inverse covariance times `y`. Any pattern in it is one that the model lacks."""
        return self.prior_at(coordinates).vjp(self.y)[1](NoGradient()).solved

    def refusal(self, coordinates: Array) -> CovaryError:
        """Why the data have no density here. A conflict among them is raised at once."""
        prior = self.prior_at(coordinates)
        known = prior.mean + self.data.y - self.y
        observe(prior.at(prior.kernel, known, prior.noise), self.data.y)
        remedy = "Take" if self.model.noise_slots else "Leave the noise to be fitted, or take"
        return InputError(
            "The covariance of the data is singular to rounding at every start. "
            f"{remedy} a kernel that allows rougher paths."
        )

    def _likelihood_and_grad(self, coordinates: Array) -> tuple[float, list[float]]:
        model, gradient = self.model, Gradient()
        values = model.value_list(coordinates, _WILDEST)
        prior = self._prior(values, model.duals(values))
        density, backward = prior.vjp(self.y)
        if (value := self.comparable(prior, density)) == -math.inf:
            return value, []
        solved, precision, _ = sensitivity = backward(gradient)
        if self.algorithm.exact:  # an approximation's precision has its gradient's excess in it
            self._latest = coordinates.copy(), sensitivity
        slopes = [gradient.get(number, 0.0) for number in range(len(values))]
        if model.noise_slots:
            changes = self._fitted_noise(values) * (solved * solved - precision)
            by_group = (
                np.bincount(self.groups, changes) if len(self.groups) > 1 else [changes.sum()]
            )
            for number, change in zip(model.noise_slots, by_group, strict=False):
                slopes[number] += 0.5 * change
            if self.waves is not None:
                for number, change in zip(
                    model.wave_slots.tolist(), self.waves @ changes, strict=True
                ):
                    slopes[number] += 0.5 * change
        if model.mean_slot is not None:
            slopes[model.mean_slot] += (solved * self._of_the_mean).sum()
        return value, slopes

    def _kernel(self, values: Sequence[Any]) -> Any:
        kernel = self.model.kernel_at(values)
        if self._operator:
            return TransformedKernel(kernel, self.origin, self._operator, self.intervals)
        return kernel if self.origin is None else kernel.measured_from(self.origin)

    @staticmethod
    def comparable(prior: FiniteGP, density: Density) -> float:
        """The log density, or -inf if only rounding determines some points."""
        logpdf, determined = density.item(), density.determined
        formula = prior.structure.full_rank if len(determined) else None
        if formula and variances(formula, prior.unique.points[determined]).any():
            return -math.inf
        return logpdf if math.isfinite(logpdf) else -math.inf

    def _impossible(self, error: Exception) -> float:
        """Parameters that overflow, or are too near singular for the method, have no density."""
        needs_matrix = (
            isinstance(error, TooLargeError | MethodError) and self.algorithm.needs_even_steps
        )
        if isinstance(error, CovaryError) and not needs_matrix:
            raise error
        return -math.inf
