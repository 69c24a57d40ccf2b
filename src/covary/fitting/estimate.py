"""What a fit finds."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from covary.errors import InputError
from covary.fitting import diagnosis
from covary.fitting.conditioning import conditioned
from covary.fitting.model import ANY_NOISE, Model
from covary.fitting.noise import FittedNoise, VaryingNoise
from covary.fitting.objective import Objective
from covary.fitting.progress import Progress
from covary.fitting.request import Request
from covary.fitting.search import Search
from covary.fitting.varying import let_noise_vary
from covary.inputs import Array
from covary.process import GP, Posterior
from covary.solvers.vecchia import Vecchia


@dataclass(frozen=True, eq=False)
class Estimate:
    """`stderr` is None until it is asked for. It is then found from `coordinates`."""

    gp: GP
    noise: float | Array | FittedNoise
    params: dict[str, Any]
    logpdf: float
    log_likelihood: float
    warnings: tuple[str, ...]
    stderr: dict[str, Any] | None = None
    coordinates: Array = field(default_factory=lambda: np.empty(0))
    posterior: Posterior | None = None
    """If it was made on the way."""


def estimate(request: Request, progress: Progress, *, diagnose: bool = True) -> Estimate:
    varies = isinstance(request.noise, VaryingNoise)
    model = (replace(request, noise=ANY_NOISE) if varies else request).model()
    said = []
    if model.slots:
        search = Search(objective := Objective(model, model.data))
        ranges, summit = search.ranges, search.run(request.starts, progress)
        if varies:
            objective = Objective(model := request.model(), model.data)
            ranges, summit = let_noise_vary(objective, summit.coordinates, progress)
        if objective.plan.exact:
            found = estimate_at(request, model, summit.coordinates, float(summit.value))
        else:  # with the neighbours that the fitted process has
            found = _with_posterior(request, model, summit.coordinates)
        said = diagnosis.remarks(ranges, summit, found.log_likelihood) if diagnose else []
    else:
        found = _with_posterior(request, model, np.empty(0))
    if diagnose and found.posterior and isinstance(request.method, Vecchia):
        said += diagnosis.of_approximation(found.posterior.data.prior)
    return replace(found, warnings=tuple(said))


def _with_posterior(request: Request, model: Model, coordinates: Array) -> Estimate:
    """The density is the posterior's own, so the data are factored once."""
    found = estimate_at(request, model, coordinates, math.nan)
    posterior = conditioned(request, found.gp, found.noise)
    likelihood = posterior.data.score.logpdf.item()
    if not math.isfinite(likelihood):
        raise InputError("The data have no density under this model. Give more noise.")
    logpdf = likelihood + model.log_prior(coordinates)
    return replace(found, logpdf=logpdf, log_likelihood=likelihood, posterior=posterior)


def estimate_at(request: Request, model: Model, coordinates: Array, logpdf: float) -> Estimate:
    # exp(log(bound)) may lie a rounding error outside the bound.
    bounds = [slot.param.bounds if slot.param else (-np.inf, np.inf) for slot in model.slots]
    values = np.clip(model.values(coordinates), *np.reshape(bounds, (-1, 2)).T)
    for number, slot in enumerate(model.slots):
        if slot.search.kind == "angle" and np.isinf(slot.bounds).all():
            values[number] %= 180
    numbers = values.tolist()
    return Estimate(
        GP(model.kernel_at(numbers), model.mean_at(numbers)),
        request.noise if isinstance(request.noise, np.ndarray) else model.noise_at(numbers),
        model.by_key(values),
        logpdf,
        logpdf - model.log_prior(coordinates),
        (),
        coordinates=coordinates,
    )


def standard_errors(request: Request, found: Estimate) -> dict[str, Any]:
    if found.stderr is not None or not found.params:
        return found.stderr or {}
    model = request.model()
    if (spreads := getattr(found.noise, "spreads", None)) is not None:
        model.spreads = spreads
    return model.by_key(diagnosis.standard_errors(Objective(model, model.data), found.coordinates))
