"""How sure a fit is, and what its user should be told."""

import math
from typing import Any

import numpy as np

from covary.fitting.climb import Climber, Summit
from covary.fitting.objective import Objective
from covary.fitting.ranges import Ranges
from covary.fitting.slots import Slot
from covary.inputs import Array, at_rows
from covary.kernels import White
from covary.process.accuracy import accuracy_of, posterior_accuracy
from covary.process.prior import Prior

_TRIED, _POOR = 16, math.log(1.2)
_OBSTACLES = {
    "steep": "The search has not converged: it stopped on a slope. Try other starts, or bounds.",
    "singular": (
        "The search has not converged: it stopped where the covariance becomes singular to "
        "rounding. Leave the noise to be fitted, or take a kernel with rougher paths."
    ),
}


def standard_errors(objective: Objective, coordinates: Array) -> Array:
    """From the curvature at the optimum. NaN on a bound, and infinite where it is flat."""
    objective.settle(coordinates)
    ranges, errors = Ranges(objective), np.full(len(coordinates), np.nan)
    errors[ranges.sides(coordinates) == 0] = np.inf
    if curvature := Climber(ranges, objective, lambda: None).curvature(coordinates):
        inside, strengths, axes, mixing = curvature
        flat, loadings = strengths < 1e-6, (ranges.basis @ axes)[inside]
        errors[inside] = np.sqrt((loadings[:, ~flat] ** 2 / strengths[~flat]).sum(axis=1))
        errors[inside[(mixing[:, flat] ** 2).sum(axis=1) > 1e-4]] = np.inf
    return errors * np.where(objective.model.logarithmic, objective.model.values(coordinates), 1)


def remarks(ranges: Ranges, summit: Summit, log_likelihood: float) -> list[str]:
    model, said = ranges.model, []
    if ranges.pairs.is_flat:
        return ["y never differs from its mean, so it says nothing of the kernel or the noise."]
    in_kernel = sum(slot.places[0].leaf is not None for slot in model.slots)
    if in_kernel and log_likelihood - _of_the_mean_alone(ranges) < max(3, in_kernel):
        return [
            "The fit is no better than the mean with independent noise, so it will predict "
            "little but that mean. Check x and y, or try another kernel."
        ]
    if summit.obstacle:
        said.append(_OBSTACLES[summit.obstacle])
    values = model.values(summit.coordinates)
    for slot, value, side in zip(
        model.slots, values, ranges.sides(summit.coordinates), strict=True
    ):
        if side:
            end = "upper" if side > 0 else "lower"
            meaning = _meaning(slot, value, bool(side > 0), model.data.labels.x)
            said.append(f"{slot.name} ended on its {end} bound, {value:.4g}: {meaning}.")
    return said


def of_approximation(prior: Prior) -> list[str]:
    """A few points are enough to show a poor one."""
    tests = (
        (accuracy_of(prior, tried=_TRIED), "the density", "neighbors"),
        (posterior_accuracy(prior, _TRIED), "the posterior", "prediction_neighbors"),
    )
    return [
        f"The approximation is poor for {what}: {found}. The standard errors may be far too "
        f"small. Take an exact method if you can, or more {option}."
        for found, what, option in tests
        if found.divergence > _POOR
    ]


def _meaning(slot: Slot, value: float, upper: bool, columns: tuple[str, ...]) -> str:
    kind = slot.search.kind
    if slot.param and math.isclose(slot.param.bounds[upper], value, rel_tol=1e-5):
        return "the data would take it past the bound that you gave"
    if slot.power and not upper:
        return (
            "the data need no more than that"
            if slot.places[0].leaf is None
            else "the data show no such term"
        )
    if kind in ("length", "rate") and upper == (kind == "length"):
        return f"this term hardly varies along {', '.join(columns[c] for c in slot.columns)}"
    if kind in ("length", "rate"):
        return "this term is like noise"
    if kind == "correlation":
        return "in this term, one output follows from others"
    if slot.key.endswith(".quality") and upper:
        return "the cycle never fades. If it is weak, it may be chance"
    return "the data do not settle it"


def _of_the_mean_alone(ranges: Ranges) -> float:
    """The best log density with no kernel: the same mean and error bars, and a fitted noise."""
    from scipy.optimize import minimize_scalar

    objective, variance = ranges.objective, ranges.pairs.variances
    variance = at_rows(variance, objective.groups)
    old, y = objective.template, objective.y
    y = y if ranges.model.mean_slot is None else y - y.mean()
    empty = Prior(White(0.0), old.rows, np.zeros(1), old.noise, None, old.trend)

    def logpdf(log_ratio: float) -> float:
        noise = old.noise + variance * math.exp(log_ratio)
        return empty.retuned(empty.kernel, empty.mean, noise).score(y[None]).logpdf.item()

    if not old.noise.any():
        return logpdf(math.log(len(y) / (len(y) - old.problem.trend)))
    options: Any = {"xatol": 0.3 / math.sqrt(len(y))}
    return -minimize_scalar(
        lambda u: -logpdf(u), bounds=(-25, 2), method="bounded", options=options
    ).fun
