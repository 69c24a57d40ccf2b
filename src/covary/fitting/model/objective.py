"""The log density of the data and its gradient, as functions of the slots' coordinates."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from covary.errors import CovaryError, InputError, MethodError, TooLargeError
from covary.fitting.model.free_mean import MeanAtRows
from covary.fitting.model.free_noise import NoiseAtRows
from covary.fitting.model.identifiability import detrended
from covary.fitting.model.model import Model
from covary.fitting.model.observations import Observations
from covary.inference.data import observe
from covary.inference.finite_gp import FiniteGP, bind
from covary.inference.gaussian import Density
from covary.inputs.arrays import EPSILON, Array
from covary.kernels.transformed import Intervals, TransformedKernel
from covary.parameters import Gradient, NoGradient
from covary.planner import Algorithm, Choice, Plan
from covary.runtime.devices import Device
from covary.solvers.protocol import Sensitivity
from covary.structures.matrices import variances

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
        self.mean = MeanAtRows(model.mean, points)
        self.noise = NoiseAtRows(model.noise, data)
        typical = [1.0 if slot.logarithmic else 0.5 for slot in model.slots]
        kernel = self._kernel(model.table.duals(typical))
        trend = model.mean.function.regressors(points, model.outputs, model.globe)
        self.y: Array = data.y - self.mean.known
        """Less the known mean, and less a first guess at the trend, which changes nothing."""
        self.template = bind(
            kernel,
            points.rows,
            self.mean.known,
            data.errors,
            model.method,
            trend,
            device or model.device,
            often=often,
        )
        if basis := self.template.binding.basis:
            if len(data) <= len(basis.values) and model.slots:
                raise InputError(
                    f"{model.mean.function.trend!r} uses up all {len(data)} of the observations, "
                    "and leaves nothing to fit. Give more data, or a known mean."
                )
            self.y = detrended(self.y, self.template.unique.spread(basis.values))
        self._as_path = self.y[None]
        self._choice.require_room()
        self.jitter = 0.0 if exact else self._safe_jitter()
        self._latest: tuple[Array, Sensitivity] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        # The method holds any neighbours that it has settled on.
        state = self.template.binding.method, self.jitter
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
        values = self.model.table.values(coordinates).tolist()
        return self._prior(values, values, self.noise.fitted(values))

    def _prior(self, values: list[float], in_kernel: Sequence[Any], fitted: Array) -> FiniteGP:
        """`in_kernel` are the same values, with their derivatives if those are wanted."""
        kernel, noise = self._kernel(in_kernel), self.noise.with_errors(fitted)
        return self.template.at(kernel, self.mean.at(values), noise, self.jitter)

    def value(self, coordinates: Array) -> float:
        return self.log_likelihood(coordinates)[0] + self.model.log_prior(coordinates)

    @np.errstate(all="ignore")
    def log_likelihood(self, coordinates: Array) -> tuple[float, float]:
        """Also the Mahalanobis distance."""
        try:
            values = self.model.table.value_list(coordinates)
            prior = self._prior(values, values, self.noise.fitted(values))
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
        if not self.model.has_priors:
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
        remedy = "Take" if self.model.noise.slots else "Leave the noise to be fitted, or take"
        return InputError(
            "The covariance of the data is singular to rounding at every start. "
            f"{remedy} a kernel that allows rougher paths."
        )

    def _likelihood_and_grad(self, coordinates: Array) -> tuple[float, list[float]]:
        model, gradient = self.model, Gradient()
        values = model.table.value_list(coordinates)
        fitted = self.noise.fitted(values)
        prior = self._prior(values, model.table.duals(values), fitted)
        density, backward = prior.vjp(self.y)
        if (value := self.comparable(prior, density)) == -math.inf:
            return value, []
        solved, precision, _ = sensitivity = backward(gradient)
        if self.algorithm.exact:  # an approximation's precision has its gradient's excess in it
            self._latest = coordinates.copy(), sensitivity
        slopes = [gradient.get(number, 0.0) for number in range(len(values))]
        self.noise.vjp(fitted, solved, precision, slopes)
        self.mean.vjp(solved, slopes)
        return value, slopes

    def _kernel(self, values: Sequence[Any]) -> Any:
        kernel = self.model.kernel.at(values)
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
