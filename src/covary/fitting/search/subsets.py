"""A part of many rows that shows the same scales: patches for the short, a scatter for the long."""

import numpy as np

from covary.errors import InputError
from covary.fitting.model.objective import Objective
from covary.fitting.search.roughness import in_order, standardised
from covary.runtime.devices import CPU, Device


def on_fewer_rows(objective: Objective) -> Objective:
    most, size = objective.algorithm.trial_rows
    return objective if len(objective.y) <= most else _sample(objective, size, CPU)


def stages(trial: Objective, objective: Objective) -> list[Objective]:
    """Ever more of the rows, and at last all."""
    growth, least = objective.algorithm.stages
    found, size = [objective], len(objective.y) // growth
    while size >= least * len(trial.y):
        found, size = [_sample(objective, size, objective.template.device), *found], size // growth
    return list(dict.fromkeys(found))


def _sample(objective: Objective, size: int, device: Device) -> Objective:
    count = len(objective.y)
    order = in_order(objective)
    scatter = np.random.default_rng(0).choice(count, size, replace=False)
    if objective.algorithm.needs_even_steps:  # only one stretch is evenly spaced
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
