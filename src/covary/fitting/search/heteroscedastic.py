"""From the best fit with steady noise to one whose noise varies."""

import numpy as np

from covary.fitting.model.objective import Objective
from covary.fitting.search.local import LocalOptimizer, Optimum
from covary.fitting.search.ranges import Ranges
from covary.inputs.arrays import Array
from covary.runtime.progress import Progress

_ROUNDS = 8
_PRIOR_STDS = (0.01, 10.0)


def let_noise_vary(
    objective: Objective, steady: Array, progress: Progress
) -> tuple[Ranges, Optimum]:
    """Climb, and choose how much the noise may vary, in turn. The waves' slots come last."""
    model, ranges = objective.model, Ranges(objective)
    coordinates = np.append(steady, np.zeros(len(model.slots) - len(steady)))
    objective.fix_neighbors(coordinates)
    optimizer = LocalOptimizer(ranges, objective, progress.tick)
    for done in range(_ROUNDS):
        prior_stds = _likeliest_prior_stds(objective, coordinates)
        if done and abs(np.log(prior_stds / model.prior_stds)).max(initial=0) < 0.05:
            break
        model.prior_stds = prior_stds
        coordinates = optimizer.maximize(
            coordinates, 1e-3, 100, optimizer.curvature(coordinates)
        ).coordinates
    return ranges, optimizer.maximize(coordinates, 1e-8, 500, optimizer.curvature(coordinates))


def _likeliest_prior_stds(objective: Objective, coordinates: Array) -> Array:
    """By Laplace's approximation, with the information that each row has of its own noise."""
    model, waves = objective.model, objective.waves
    assert model.waves
    assert waves is not None
    slopes, information = objective.in_log_noise(coordinates)
    # The level of each noise is free too, and takes its share.
    in_group = objective.groups == np.arange(len(model.noise_groups))[:, None]
    levels = waves @ (in_group * information).T / np.maximum(in_group @ information, 1e-300)
    waves = waves - levels @ in_group
    curvature = waves * information @ waves.T
    target = curvature @ coordinates[model.wave_slots] + waves @ slopes
    prior_stds = np.ones(len(waves))
    for _ in range(200):  # MacKay's updates
        covariance = np.linalg.inv(curvature + np.diag(prior_stds**-2))
        squares, learned = (
            each.reshape(-1, model.waves.terms).sum(axis=1)
            for each in ((covariance @ target) ** 2, 1 - covariance.diagonal() / prior_stds**2)
        )
        sizes = np.sqrt(squares / np.maximum(learned, 1e-12))
        prior_stds = np.clip(sizes, *_PRIOR_STDS).repeat(model.waves.terms)
    return prior_stds
