"""Cross-validation of a fit: by folds, and one row at a time."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from covary.fitting.frozen import frozen
from covary.fitting.model.conditioning import conditioned, marginal_of
from covary.fitting.model.observations import Observations
from covary.fitting.model.request import Request
from covary.fitting.noise import name_of, observation_groups
from covary.fitting.search.estimate import Estimate, estimate
from covary.fitting.validation import Validation, leave_one_out
from covary.inputs.arrays import Index
from covary.process import Posterior
from covary.runtime.devices import on_host
from covary.runtime.progress import Progress


def cross_validated(
    request: Request, held: Estimate | None, folds: Index, progress: bool | None
) -> Validation:
    """Each fold given the others, at any `held` hyperparameters, or else at those of a new fit."""
    mean, var = np.full((2, len(request.data)), np.nan)
    with Progress("Cross-validating", progress, parts=folds.max() + 1) as bar:
        for fold in range(folds.max() + 1):
            rows = folds == fold
            training, test = request.hiding(rows), request.on(rows)
            found = held or estimate(training, bar, diagnose=False)
            noise = test.noise if isinstance(test.noise, np.ndarray) else found.noise
            marginal = marginal_of(conditioned(training, found.gp, found.noise), test, noise)
            mean[rows], var[rows] = on_host(marginal.mean), on_host(marginal.var)
            bar.next_part()
    return Validation(request.data.y.copy(), mean, var, _groups(request.data, request.gp.outputs))


def left_out(data: Observations, posterior: Posterior) -> Validation:
    """Each row given all the others."""
    error, var = np.full((2, len(data)), np.nan)
    error[data.seen], var[data.seen] = leave_one_out(posterior.data.prior, posterior.data.values)
    groups = _groups(data, posterior.outputs)
    return Validation(*map(frozen, (data.y.copy(), data.y - error, var, groups)))


def _groups(data: Observations, outputs: Sequence[str]) -> dict[str, NDArray[np.bool_]]:
    groups, numbers = observation_groups(data.points)
    return {name_of(group, outputs): numbers == number for number, group in enumerate(groups)}
