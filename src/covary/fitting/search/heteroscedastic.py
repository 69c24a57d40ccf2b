"""From the best fit with steady noise to one whose noise varies."""

import numpy as np

from covary.fitting.model.objective import Objective
from covary.fitting.search.local import LocalOptimizer, Optimum
from covary.fitting.search.ranges import Ranges
from covary.inputs.arrays import Array
from covary.parameters import NoGradient
from covary.runtime.progress import Progress

_ROUNDS = 8
_PRIOR_STDS = (0.01, 10.0)


def let_noise_vary(
    objective: Objective, steady: Array, progress: Progress
) -> tuple[Ranges, Optimum]:
    """Optimise, and choose how much the noise may vary, in turn. The waves' slots come last."""
    model, ranges = objective.model, Ranges(objective)
    coordinates = np.append(steady, np.zeros(len(model.slots) - len(steady)))
    objective.fix_neighbors(coordinates)
    optimizer = LocalOptimizer(ranges, objective, progress.tick)
    for done in range(_ROUNDS):
        prior_stds = _likeliest_prior_stds(objective, coordinates)
        if done and abs(np.log(prior_stds / model.noise.prior_stds)).max(initial=0) < 0.05:
            break
        model.noise.prior_stds = prior_stds
        coordinates = optimizer.maximize(
            coordinates, 1e-3, 100, optimizer.curvature(coordinates)
        ).coordinates
    return ranges, optimizer.maximize(coordinates, 1e-8, 500, optimizer.curvature(coordinates))


def _likeliest_prior_stds(objective: Objective, coordinates: Array) -> Array:
    """By Laplace's approximation, with the information that each row has of its own noise."""
    model, waves = objective.model, objective.noise.waves
    assert model.noise.waves
    assert waves is not None
    solved, precision, _ = objective.prior_at(coordinates).vjp(objective.y)[1](NoGradient())
    noise = objective.noise.fitted(model.table.values(coordinates).tolist())
    # The slope in the logarithm of each row's noise, and its expected curvature.
    slopes, information = 0.5 * noise * (solved**2 - precision), 0.5 * (noise * precision) ** 2
    # The level of each noise is free too, and takes its share.
    in_group = objective.noise.groups == np.arange(len(model.noise.groups))[:, None]
    levels = waves @ (in_group * information).T / np.maximum(in_group @ information, 1e-300)
    waves = waves - levels @ in_group
    curvature = waves * information @ waves.T
    target = curvature @ coordinates[model.noise.wave_slots] + waves @ slopes
    prior_stds = np.ones(len(waves))
    for _ in range(200):  # MacKay's updates
        covariance = np.linalg.inv(curvature + np.diag(prior_stds**-2))
        squares, learned = (
            each.reshape(-1, model.noise.waves.terms).sum(axis=1)
            for each in ((covariance @ target) ** 2, 1 - covariance.diagonal() / prior_stds**2)
        )
        sizes = np.sqrt(squares / np.maximum(learned, 1e-12))
        prior_stds = np.clip(sizes, *_PRIOR_STDS).repeat(model.noise.waves.terms)
    return prior_stds
