"""Observations after a fit: the noise to expect of them, and conditioning on them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from covary.fitting.model.conditioning import marginal_of, noise_by_row
from covary.fitting.model.observations import Observations, as_observations
from covary.fitting.model.request import Request
from covary.fitting.noise import FittedNoise, observation_groups, typical_variance
from covary.fitting.search.estimate import Estimate
from covary.inputs.arrays import Array
from covary.inputs.coercion import Inputs, as_points
from covary.inputs.functionals import Functional
from covary.inputs.grid import Grid
from covary.inputs.points import stacked
from covary.process import Posterior


def new_noise(
    data: Observations,
    noise: float | Array | FittedNoise,
    outputs: Sequence[str],
    *,
    with_errors: bool,
) -> FittedNoise:
    """That of new rows. Where each of the `data` has its own, they get the typical one."""
    groups, numbers = observation_groups(data.points)

    def typical(variances: float | Array) -> dict[Functional, float]:
        each = np.asarray(variances)
        if each.size == 1:
            return dict.fromkeys(groups, each.item())
        return {
            group: typical_variance(each[data.seen & (numbers == number)])
            for number, group in enumerate(groups)
        }

    if not isinstance(noise, FittedNoise):
        noise = FittedNoise(typical(noise), data.points.columns, outputs)
    return replace(noise, added=typical(data.errors)) if with_errors else noise


def updated(
    request: Request,
    found: Estimate,
    posterior: Posterior,
    x: Inputs | Grid,
    y: ArrayLike,
    yerr: ArrayLike | None,
) -> tuple[Request, Estimate]:
    """With more observations, at the same hyperparameters."""
    old, outputs = request.data, found.gp.outputs
    given = x if isinstance(x, Grid) else as_points(x)
    new = as_observations(given.matched_to(old.points.columns, "x", "the data"), y, yerr, outputs)
    typical = new_noise(old, found.noise, outputs, with_errors=True)
    noise = noise_by_row(replace(typical, added=None), new)
    if yerr is None and typical.added:
        of_error_bars = FittedNoise(typical.added, typical.columns, typical.outputs)
        new = replace(new, errors=noise_by_row(of_error_bars, new))
    marginal = marginal_of(posterior, replace(request, data=new), noise)
    later = marginal.condition(new.y)
    assert isinstance(later, Posterior)
    gain = marginal.logpdf(new.y)
    logpdf, likelihood = found.logpdf + gain, found.log_likelihood + gain
    found = replace(found, logpdf=logpdf, log_likelihood=likelihood, posterior=later)
    if isinstance(held := request.noise, np.ndarray):
        held = np.append(held, noise)
        found = replace(found, noise=held)
    errors = np.concatenate([np.broadcast_to(data.errors, len(data)) for data in (old, new)])
    points = stacked([old.points, new.points])
    data = Observations(points, np.append(old.y, new.y), errors, old.labels)
    return replace(request, data=data, noise=held), found
