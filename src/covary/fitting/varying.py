"""From the best fit with steady noise to one whose noise varies."""

import numpy as np

from covary.fitting.climb import Climber, Summit
from covary.fitting.objective import Objective
from covary.fitting.progress import Progress
from covary.fitting.ranges import Ranges
from covary.inputs import Array

_ROUNDS = 8
_SPREADS = (0.01, 10.0)


def let_noise_vary(
    objective: Objective, steady: Array, progress: Progress
) -> tuple[Ranges, Summit]:
    """Climb, and choose how much the noise may vary, in turn. The waves' slots come last."""
    model, ranges = objective.model, Ranges(objective)
    coordinates = np.append(steady, np.zeros(len(model.slots) - len(steady)))
    objective.settle(coordinates)
    climber = Climber(ranges, objective, progress.tick)
    for done in range(_ROUNDS):
        spreads = _likeliest_spreads(objective, coordinates)
        if done and abs(np.log(spreads / model.spreads)).max(initial=0) < 0.05:
            break
        model.spreads = spreads
        coordinates = climber.climb(
            coordinates, 1e-3, 100, climber.curvature(coordinates)
        ).coordinates
    return ranges, climber.climb(coordinates, 1e-8, 500, climber.curvature(coordinates))


def _likeliest_spreads(objective: Objective, coordinates: Array) -> Array:
    """By Laplace's approximation, with the information that each row has of its own noise."""
    model, waves = objective.model, objective.waves
    assert model.waves
    assert waves is not None
    slopes, information = objective.in_log_noise(coordinates)
    # The level of each noise is free too, and takes its share.
    own = objective.groups == np.arange(len(model.units))[:, None]
    levels = waves @ (own * information).T / np.maximum(own @ information, 1e-300)
    waves = waves - levels @ own
    curvature = waves * information @ waves.T
    target = curvature @ coordinates[model.wave_slots] + waves @ slopes
    spreads = np.ones(len(waves))
    for _ in range(200):  # MacKay's updates
        covariance = np.linalg.inv(curvature + np.diag(spreads**-2))
        squares, learned = (
            each.reshape(-1, model.waves.terms).sum(axis=1)
            for each in ((covariance @ target) ** 2, 1 - covariance.diagonal() / spreads**2)
        )
        sizes = np.sqrt(squares / np.maximum(learned, 1e-12))
        spreads = np.clip(sizes, *_SPREADS).repeat(model.waves.terms)
    return spreads
