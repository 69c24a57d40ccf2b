"""How sure a fit is, and what its user should be told.

A warning says that the fit may mislead. A note, which only the summary shows, explains a good fit.
"""

import math
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.optimize import minimize_scalar

from covary.fitting.model.objective import Objective
from covary.fitting.model.slots import Slot
from covary.fitting.search.local import LocalOptimizer, Optimum
from covary.fitting.search.ranges import Ranges
from covary.inference.accuracy import accuracy_of, posterior_accuracy
from covary.inference.finite_gp import FiniteGP, bind
from covary.inputs.arrays import Array, at_rows
from covary.kernels import White

_TRIED, _POOR = 16, math.log(1.2)
_SUSPECT = 4.0  # standard deviations of the model
_OUTLIER = (
    10.0,
    15.0,
)  # of the unsuspected rows: in a short series, and in one too long to be swayed
_SLIGHT = 0.02  # of the deviation of y. An interpolator's errors are tiny, and far from normal.
_NO_EFFECT = 1e-3  # of the variance of y
_PAST_GIVEN_BOUND = "the data would take it past the bound that you gave"


class Remarks(NamedTuple):
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def standard_errors(objective: Objective, coordinates: Array) -> Array:
    """From the curvature at the optimum. NaN on a bound, and infinite where it is flat."""
    objective.fix_neighbors(coordinates)
    ranges, errors = Ranges(objective), np.full(len(coordinates), np.nan)
    errors[ranges.sides(coordinates) == 0] = np.inf
    if curvature := LocalOptimizer(ranges, objective, lambda: None).curvature(coordinates):
        inside, eigenvalues, axes, mixing = curvature
        flat, loadings = eigenvalues < 1e-6, (ranges.basis @ axes)[inside]
        errors[inside] = np.sqrt((loadings[:, ~flat] ** 2 / eigenvalues[~flat]).sum(axis=1))
        errors[inside[(mixing[:, flat] ** 2).sum(axis=1) > 1e-4]] = np.inf
    return errors * np.where(
        objective.model.table.logarithmic, objective.model.table.values(coordinates), 1
    )


def remarks(ranges: Ranges, optimum: Optimum, values: Array) -> Remarks:
    """On the end of a search. `values` are the parameters as the fit reports them."""
    model = ranges.model
    if ranges.pairs.is_flat:
        flat = "y never differs from its mean, so it says nothing of the kernel or the noise."
        return Remarks((flat,))
    outliers = _of_outliers(ranges, optimum.coordinates)
    in_kernel = sum(slot.places[0].leaf is not None for slot in model.slots)
    log_likelihood = optimum.value - model.log_prior(optimum.coordinates)
    if in_kernel and log_likelihood - _of_the_mean_alone(ranges) < max(3, in_kernel):
        useless = (
            "The fit is no better than the mean with independent noise, so it will predict "
            f"little but that mean. {outliers or 'Check x and y, or try another kernel.'}"
        )
        return Remarks((useless,))
    bounds = _of_bounds(ranges, optimum.coordinates, values)
    causes = outliers, _of_obstacle(optimum, is_noise_fitted=bool(model.noise.slots))
    return bounds._replace(warnings=(*filter(None, causes), *bounds.warnings))


def of_approximation(prior: FiniteGP) -> tuple[str, ...]:
    """A few points are enough to show a poor one."""
    tests = (
        (accuracy_of(prior, tried=_TRIED), "the density", "neighbors"),
        (posterior_accuracy(prior, _TRIED), "the posterior", "prediction_neighbors"),
    )
    return tuple(
        f"The approximation is poor for {what}: {found}. The standard errors may be far too "
        f"small. Take an exact method if you can, or more {option}."
        for found, what, option in tests
        if found.divergence > _POOR
    )


def too_rough(*, is_noise_fitted: bool) -> str:
    remedy = "Take" if is_noise_fitted else "Leave the noise to be fitted, or take"
    return (
        "y is rougher than this kernel allows with so little noise, so the covariance is singular "
        f"to rounding, and the bands may be too narrow. {remedy} a kernel with rougher paths."
    )


def _of_obstacle(optimum: Optimum, *, is_noise_fitted: bool) -> str:
    if optimum.obstacle == "steep":
        return "The search has not converged: it stopped on a slope. Try other starts, or bounds."
    return too_rough(is_noise_fitted=is_noise_fitted) if optimum.obstacle else ""


def _of_outliers(ranges: Ranges, coordinates: Array) -> str:
    """Only the worst is named: it also spoils the predictions of its neighbours.

    An outlier inflates the fitted noise, so it is measured against the errors of the other rows.
    """
    objective = ranges.objective
    solved, precision, _ = objective.sensitivity(coordinates)
    deviations = 1 / np.sqrt(np.where(precision > 0, precision, np.inf))
    errors = abs(solved) * deviations  # those of leaving one out, in standard deviations
    is_suspect = errors > _SUSPECT
    if not is_suspect.any() or is_suspect.mean() > 0.5:
        return ""
    row = int(errors.argmax())
    usual = math.sqrt(np.mean(errors[~is_suspect] ** 2))
    spread = math.sqrt(ranges.pairs.variances[objective.noise.groups[row]])
    limit = round(np.clip(math.sqrt(len(errors) / 20), *_OUTLIER))
    if not errors[row] > limit * usual > 0 or errors[row] * deviations[row] < _SLIGHT * spread:
        return ""
    data = objective.data
    place = ", ".join(
        f"{name} = {_shown(data.points.column(column)[row])}"
        for column, name in list(enumerate(data.labels.x))[:3]
    )
    others = int((errors > limit * usual).sum()) - 1
    more = f", and {others:,} more {'row is' if others == 1 else 'rows are'} over {limit}"
    return (
        f"The value {data.y[row]:.6g} at {place} (row {objective.model.rows[row]} of those fitted, "
        f"counting from 0) is {errors[row] / usual:.0f} standard deviations from what the other "
        f"rows predict{more * (others > 0)}. Outliers and jumps distort a fit: check it, or leave "
        "it out."
    )


def _shown(value: Any) -> str:
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value, "auto"))
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def _of_bounds(ranges: Ranges, coordinates: Array, values: Array) -> Remarks:
    """One remark for all the entries of a parameter that ended on a bound for the same reason."""
    model = ranges.model
    groups: dict[tuple[str, str, str], list[int]] = defaultdict(list)
    for number, side in enumerate(_sides(ranges, coordinates)):
        if side:
            meaning = _meaning(ranges, coordinates, number, upper=bool(side > 0))
            groups[model.slots[number].key, "upper" if side > 0 else "lower", meaning] += [number]
    warnings: list[str] = []
    notes: list[str] = []
    for (key, end, meaning), numbers in groups.items():
        slots = [model.slots[number] for number in numbers]
        subject = f"{slots[0].name} ended on its {end} bound, {values[numbers[0]]:.4g}"
        if len(slots) > 1:
            subject = f"{len(slots)} values of {key} ended on their {end} bounds"
        columns = ", ".join(model.data.labels.x[c] for slot in slots for c in slot.columns)
        remark = f"{subject}: {meaning.format(columns=columns)}."
        (warnings if meaning == _PAST_GIVEN_BOUND else notes).append(remark)
    return Remarks(tuple(warnings), tuple(notes))


def _sides(ranges: Ranges, coordinates: Array) -> Array:
    """On a ridge, where a length and a variance grow together, a search ends just short."""
    sides = ranges.sides(coordinates)
    for number, slot in enumerate(ranges.model.slots):
        if slot.search.kind == "length" and math.isinf(slot.bounds[1]):
            sides[number] = (
                1 if coordinates[number] > ranges.limits[1, number] - 0.1 else sides[number]
            )
    return sides


def _meaning(ranges: Ranges, coordinates: Array, number: int, *, upper: bool) -> str:
    slot: Slot = ranges.model.slots[number]
    kind, value = slot.search.kind, ranges.model.table.values(coordinates)[number]
    if slot.param and math.isclose(slot.param.bounds[upper], value, rel_tol=1e-5):
        return _PAST_GIVEN_BOUND
    if slot.power and not upper:
        is_noise = slot.places[0].leaf is None
        return "the data need no more than that" if is_noise else "the data show no such term"
    if kind in ("length", "rate") and upper == (kind == "length"):
        # A long scale still has an effect if the variance has grown with it.
        endless = coordinates + np.eye(len(coordinates))[number] * (10 if upper else -10)
        if abs(ranges.pairs.sizes(coordinates) - ranges.pairs.sizes(endless)).max() < _NO_EFFECT:
            return "this term hardly varies along {columns}"
        return (
            "along {columns} this term drifts, and shows no level to return to. The data settle "
            "its scale and its variance only together, which does no harm to predictions"
        )
    if kind in ("length", "rate"):
        return "this term is like noise"
    if kind == "correlation":
        return "in this term, one output follows from others"
    if slot.key.endswith(".quality") and upper:
        return "the cycle never fades"
    return "the data do not settle it"


def _of_the_mean_alone(ranges: Ranges) -> float:
    """The best log density with no kernel: the same mean and error bars, and a fitted noise."""
    objective, variance = ranges.objective, ranges.pairs.variances
    variance = at_rows(variance, objective.noise.groups)
    old, y = objective.template, objective.y
    y = y - y.mean() if ranges.model.mean.slots else y
    empty = bind(White(0.0), old.rows, np.zeros(1), old.noise, None, old.binding.trend)

    def logpdf(log_ratio: float) -> float:
        noise = old.noise + variance * math.exp(log_ratio)
        return empty.at(empty.kernel, empty.mean, noise).density(y[None]).item()

    if not old.noise.any():
        return logpdf(math.log(len(y) / (len(y) - old.problem.trend)))
    options: Any = {"xatol": 0.3 / math.sqrt(len(y))}
    return -minimize_scalar(
        lambda u: -logpdf(u), bounds=(-25, 2), method="bounded", options=options
    ).fun
