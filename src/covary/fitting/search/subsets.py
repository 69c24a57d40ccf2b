"""A part of many rows that shows the same scales: patches for the short, a scatter for the long."""

import math

import numpy as np

from covary.errors import InputError
from covary.fitting.model.objective import Objective
from covary.fitting.search.roughness import in_order, standardised
from covary.runtime.devices import CPU, Device

_ROWS = {
    "dense": (600, 400),
    "toeplitz": (8_000, 4_000),
    "kronecker": (math.inf, 0),
    "vecchia": (3_000, 2_000),
}
_USUAL_ROWS = (20_000, 10_000)
"""Past the first number of rows, trials are made on about the second."""
_STAGES = {"dense": (4, 2), "vecchia": (12, 12)}
"""Each stage has so many times the rows of the last, and at least so many times the trials'."""


def on_fewer_rows(objective: Objective) -> Objective:
    most, size = _ROWS.get(objective.plan.method, _USUAL_ROWS)
    return objective if len(objective.y) <= most else _sample(objective, size, CPU)


def stages(trial: Objective, objective: Objective) -> list[Objective]:
    """Ever more of the rows, and at last all."""
    growth, least = _STAGES.get(objective.plan.method, (1, math.inf))
    found, size = [objective], len(objective.y) // growth
    while size >= least * len(trial.y):
        found, size = [_sample(objective, size, objective.template.device), *found], size // growth
    return list(dict.fromkeys(found))


def _sample(objective: Objective, size: int, device: Device) -> Objective:
    count = len(objective.y)
    order = in_order(objective)
    scatter = np.random.default_rng(0).choice(count, size, replace=False)
    if objective.plan.method == "toeplitz":  # only one stretch is evenly spaced
        patches = scatter = np.arange(size) + (count - size) // 2
    elif objective.model.columns == 1:
        patches = np.linspace(0, count - size // 8, 4).astype(int)[:, None] + np.arange(size // 8)
        scatter = scatter[: size // 2]
    else:
        rows = standardised(objective.points.from_origin[order])
        scatter = scatter[: 3 * size // 4]
        distances = np.array([((rows - rows[centre]) ** 2).sum(axis=1) for centre in scatter[:8]])
        patches = np.argsort(np.round(distances, 9), axis=1, kind="stable")[:, : size // 24]
    try:
        kept = order[np.union1d(patches, scatter)]
        return Objective(
            objective.model, objective.data.take(kept), device, exact=not objective.jitter
        )
    except InputError:  # those rows miss a rare covariate
        return objective
