"""What the jitter of a search does to its result."""

import numpy as np

from covary.fitting.model.objective import Objective
from covary.inference.finite_gp import FiniteGP
from covary.inputs.arrays import EPSILON, Array


def rounding_error(objective: Objective, coordinates: Array) -> float:
    """About how far rounding moves the log density here. 0 if the noise keeps that slight."""
    if not (objective.jitter and objective.prior_at(coordinates).jitter_matters):
        return 0.0
    return (
        EPSILON / objective.jitter * float(np.linalg.norm(jitter_terms(objective, coordinates)[1]))
    )


def values_with_jitter(objective: Objective, coordinates: Array) -> Array:
    """The parameters in their own units, where a fitted noise has taken in the jitter."""
    values, slots = objective.model.table.values(coordinates), objective.model.noise.slots
    if slots and objective.jitter and (prior := objective.prior_at(coordinates)).jitter_matters:
        groups = np.broadcast_to(objective.noise.groups, prior.count)
        totals = np.bincount(groups, _jitter_by_row(prior))
        values[slots] += totals / np.bincount(groups)
    return values


def _jitter_by_row(prior: FiniteGP) -> Array:
    return prior.unique.spread(np.zeros(len(prior.unique)) + prior.jitter_variances)


def jitter_terms(objective: Objective, coordinates: Array) -> tuple[Array, Array]:
    """At each input, the jitter times the square of K⁻¹y, and times the diagonal of K⁻¹."""
    prior = objective.prior_at(coordinates)
    (solved, precision, _) = objective.sensitivity(coordinates)
    rows = prior.unique.first_rows
    jitter = _jitter_by_row(prior)[rows]
    return jitter * solved[rows] ** 2, np.nan_to_num(jitter * precision[rows]).clip(0, 1)
