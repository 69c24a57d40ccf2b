"""What a fit finds."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from covary.errors import ConflictError, InputError
from covary.fitting.model.conditioning import conditioned
from covary.fitting.model.free_noise import ANY_NOISE
from covary.fitting.model.model import Model
from covary.fitting.model.objective import Objective
from covary.fitting.model.request import Request
from covary.fitting.noise import FittedNoise, VaryingNoise
from covary.fitting.search import diagnosis, jitter
from covary.fitting.search.heteroscedastic import let_noise_vary
from covary.fitting.search.local import Optimum
from covary.fitting.search.multistart import MultiStart
from covary.inputs.arrays import Array, ignore_underflow
from covary.planner import Vecchia
from covary.process import GP, Posterior
from covary.runtime.progress import Progress

_NEARLY_SINGULAR = 0.5  # the jitter's share of a value's variance, given all the others
_MOST_ROUGHNESS = 0.6  # of the jitter: real noise would use all of it, a smooth function little


@dataclass(frozen=True, eq=False)
class Estimate:
    """`stderr` is None until it is asked for. It is then found from `coordinates`."""

    gp: GP
    noise: float | Array | FittedNoise
    params: dict[str, Any]
    logpdf: float
    log_likelihood: float
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    stderr: dict[str, Any] | None = None
    coordinates: Array = field(default_factory=lambda: np.empty(0))
    posterior: Posterior | None = None
    """If it was made on the way."""

    def with_remarks(self, warnings: tuple[str, ...], notes: tuple[str, ...] = ()) -> Estimate:
        warnings = tuple(dict.fromkeys(self.warnings + warnings))
        return replace(self, warnings=warnings, notes=self.notes + notes)


@ignore_underflow
def estimate(request: Request, progress: Progress, *, diagnose: bool = True) -> Estimate:
    model = request.model()
    if not model.slots:
        found = _with_posterior(request, model, estimate_at(request, model, np.empty(0), math.nan))
    else:
        try:
            found = _searched(request, model, progress, exact=False, diagnose=diagnose)
        except ConflictError:  # the jitter stood in for noise that the model is not allowed
            found = _searched(request, model, progress, exact=True, diagnose=diagnose)
    if diagnose and found.posterior and isinstance(request.method, Vecchia):
        return found.with_remarks(diagnosis.of_approximation(found.posterior.data.prior))
    return found


def _searched(
    request: Request, model: Model, progress: Progress, *, exact: bool, diagnose: bool
) -> Estimate:
    varies = isinstance(request.noise, VaryingNoise)
    steady = replace(request, noise=ANY_NOISE).model() if varies else model
    objective = Objective(steady, steady.data, exact=exact)
    search = MultiStart(objective)
    ranges, optimum = search.ranges, search.run(request.starts, progress)
    if varies:
        objective = Objective(model, model.data, exact=exact)
        ranges, optimum = let_noise_vary(objective, optimum.coordinates, progress)
    values = jitter.values_with_jitter(objective, optimum.coordinates)
    found = estimate_at(request, model, optimum.coordinates, float(optimum.value), values)
    # The density of the result has no jitter, and the neighbours that the fitted process has.
    if objective.prior_at(optimum.coordinates).jitter_matters or not objective.plan.exact:
        found = _with_posterior(request, model, found)
        if objective.jitter and objective.plan.exact:
            found = _comparable(found, objective, optimum)
    return found.with_remarks(*diagnosis.remarks(ranges, optimum, values)) if diagnose else found


def _comparable(found: Estimate, objective: Objective, optimum: Optimum) -> Estimate:
    """A singular covariance has a density on only some rows, which rounding helps to choose."""
    assert found.posterior
    data = found.posterior.data
    used, shares = jitter.jitter_terms(objective, optimum.coordinates)
    if (
        shares.max() < _NEARLY_SINGULAR
        and objective.comparable(data.prior, data.density) > -math.inf
    ):
        return found
    log_prior = found.logpdf - found.log_likelihood
    found = replace(found, logpdf=optimum.value, log_likelihood=optimum.value - log_prior)
    note = (
        f"The covariance is singular to rounding, or nearly: it has rank {data.density.rank:,} of "
        f"{data.count:,}. logpdf is that of the search, which adds {objective.jitter:.1e} of each "
        "variance to the diagonal. Predictions add nothing."
    )
    if used.sum() < _MOST_ROUGHNESS * shares.sum():
        return found.with_remarks((), (note,))
    warning = diagnosis.too_rough(is_noise_fitted=bool(objective.model.noise.slots))
    return found.with_remarks((warning,), (note,))


def _with_posterior(request: Request, model: Model, found: Estimate) -> Estimate:
    """The density is the posterior's own, so the data are factored once."""
    posterior = conditioned(request, found.gp, found.noise)
    likelihood = posterior.data.density.logpdf.item()
    if not math.isfinite(likelihood):
        raise InputError("The data have no density under this model. Give more noise.")
    logpdf = likelihood + model.log_prior(found.coordinates)
    return replace(found, logpdf=logpdf, log_likelihood=likelihood, posterior=posterior)


def estimate_at(
    request: Request, model: Model, coordinates: Array, logpdf: float, values: Array | None = None
) -> Estimate:
    """Left out, the parameters' `values` are those at the coordinates."""
    values = model.table.values(coordinates) if values is None else values
    # exp(log(bound)) may lie a rounding error outside the bound.
    bounds = [slot.param.bounds if slot.param else (-np.inf, np.inf) for slot in model.slots]
    values = np.clip(values, *np.reshape(bounds, (-1, 2)).T)
    for number, slot in enumerate(model.slots):
        if slot.search.kind == "angle" and np.isinf(slot.bounds).all():
            values[number] %= 180
    numbers = values.tolist()
    return Estimate(
        model.gp_at(numbers),
        request.noise if isinstance(request.noise, np.ndarray) else model.noise.at(numbers),
        model.table.by_key(values),
        logpdf,
        logpdf - model.log_prior(coordinates),
        coordinates=coordinates,
    )


@ignore_underflow
def standard_errors(request: Request, found: Estimate) -> dict[str, Any]:
    if found.stderr is not None or not found.params:
        return found.stderr or {}
    model = request.model()
    if (spreads := getattr(found.noise, "spreads", None)) is not None:
        model.noise.prior_stds = spreads
    return model.table.by_key(
        diagnosis.standard_errors(Objective(model, model.data), found.coordinates)
    )
