"""From a fit's data and noise to their distribution, and to the posterior."""

import numpy as np

from covary.fitting.model.observations import Observations
from covary.fitting.model.request import Request
from covary.fitting.noise import FittedNoise
from covary.inputs.arrays import Array
from covary.process import GP, Marginal, Posterior


def marginal_of(gp: GP, request: Request, noise: float | Array | FittedNoise) -> Marginal:
    data, points = request.data, request.data.points
    noise = noise_by_row(noise, data) if isinstance(noise, FittedNoise) else noise
    return Marginal(gp, points, data.errors + noise, None, request.method, request.device)


def noise_by_row(noise: float | Array | FittedNoise, data: Observations) -> Array:
    if not isinstance(noise, FittedNoise):
        return np.zeros(len(data)) + noise
    each = np.zeros(len(data))
    if data.seen.any():
        each[data.seen] = noise.of_rows(data.points.take(data.seen))
    return each


def conditioned(request: Request, gp: GP, noise: float | Array | FittedNoise) -> Posterior:
    posterior = marginal_of(gp, request, noise).condition(request.data.y)
    assert isinstance(posterior, Posterior)
    return posterior
