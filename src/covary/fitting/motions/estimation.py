"""From a motion and a path to a `MotionFit`: each component alone, and then their correlations."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from covary.errors import ConflictError, InputError
from covary.fitting.model.observations import Labels
from covary.fitting.motions.component import Transitions, Values, estimate
from covary.fitting.motions.result import MotionFit
from covary.inputs.arrays import Array, unobserved
from covary.inputs.coercion import as_points
from covary.inputs.frames import name_of
from covary.inputs.observables import named_columns
from covary.inputs.points import Points
from covary.parameters import Fixed, Param, instant
from covary.wiener import BrownianMotion, MeanReversion, Motion
from covary.wiener.clock import elapsed, start_of
from covary.wiener.coefficients import as_table, in_order, require_dates, varies
from covary.wiener.equation import decayed_time


def fit_motion(motion: Motion, t: Any, y: ArrayLike) -> MotionFit:
    names = _names(motion)
    points = as_points(t, "t")
    require_dates(motion.time_unit, points)
    table, outputs = _read(y, points, motion)
    count = table.shape[1]
    complete = np.flatnonzero(~np.isnan(table).any(axis=1))
    if not len(complete):
        raise InputError("No row of y has a value for every component, so there is no start.")
    first = complete[points.from_origin[complete, 0].argmin()]
    start, initial = instant(points.take(np.array([first])), "t"), table[first]
    if is_known := isinstance(motion.marks.get("initial"), Fixed):
        start, initial = start_of(points, motion.start), np.zeros(count) + motion.initial
    origin = start if is_known else instant(points.take(points.from_origin.argmin(0)), "t")
    times, rows = elapsed(points, origin) / motion._unit, table
    if is_known:
        if (~np.isnan(table) & (table != initial))[times == 0].any():
            raise ConflictError(
                f"initial is held at {motion.initial}, but y has another value at the start. "
                "Leave initial out, or give an earlier start=."
            )
        times, rows = np.append(0, times), np.vstack([initial, table])
    times, heights = _distinct(times, motion._heights(rows, "y"))

    found, warnings = [], []
    for number, column in enumerate(heights.T):
        seen, label = ~np.isnan(column), outputs[number] if outputs else name_of(y) or "y"
        if seen.sum() < len(names) + 2:
            raise InputError(
                f"{label} has values at {seen.sum()} times, and needs at least {len(names) + 2}."
            )
        steps = Transitions(times[seen], column[seen], geometric=motion._is_geometric)
        marks = {name: mark for name, mark in motion.marks.items() if name in names}
        held = {
            name: float(np.broadcast_to(getattr(motion, name), count)[number])
            for name, mark in marks.items()
            if isinstance(mark, Fixed)
        }
        free = {name: mark for name, mark in marks.items() if isinstance(mark, Param)}
        found.append(estimate(steps, names, held, free))
        warnings += _doubts(label, steps, *found[-1])

    def gathered(part: int) -> dict[str, Any]:
        each = {name: np.array([own[part][name] for own in found]) for name in found[0][part]}
        return each if outputs else {name: values.item() for name, values in each.items()}

    values, stderr = gathered(0), gathered(1)
    if count > 1 and not isinstance(motion.marks.get("correlation"), Fixed):
        estimates = [own for own, _ in found]
        values["correlation"], stderr["correlation"] = _correlation(
            motion, times, heights, estimates
        )
    values["names"] = outputs or None
    fitted = replace(motion, start=start, initial=initial if outputs else initial.item(), **values)
    x_name = points.columns.names[0] if points.columns.names else name_of(t)
    labels = Labels((str(x_name or "t"),), ", ".join(outputs) or name_of(y) or "y")
    path = table if outputs else table[:, 0]
    return MotionFit(fitted, points, path, labels, outputs, stderr, tuple(warnings))


def _names(motion: Motion) -> tuple[str, ...]:
    if not isinstance(motion, BrownianMotion | MeanReversion):
        raise InputError(
            "fit takes a BrownianMotion, a GeometricBrownianMotion or a MeanReversion, and not a "
            f"{type(motion).__name__}."
        )
    names = ("drift",) if isinstance(motion, BrownianMotion) else ("rate", "level")
    for name in (*names, "volatility"):
        if varies(getattr(motion, name)):
            raise InputError(f"{name} depends on time, and only constants can be fitted.")
    if (
        isinstance(motion.marks.get("volatility"), Fixed)
        and not np.asarray(motion.volatility).all()
    ):
        raise InputError("With a volatility of 0, a path has no density to maximise.")
    return (*names, "volatility")


def _read(y: Any, points: Points, motion: Motion) -> tuple[Array, tuple[str, ...]]:
    """The values with one column a component, and the names of those if there are several."""
    y = in_order(y, motion.names, points.axes)
    columns = motion.names or named_columns(y, points.axes)
    values = as_table(y, points.axes, "y", trailing=1)
    if values.ndim not in (1, 2) or len(values) != len(points) or not values.size:
        raise InputError(
            f"y has shape {values.shape}, but there are {len(points)} times. Give one row a time."
        )
    table = values.reshape(len(points), -1).copy()
    unobserved(table.T)
    if motion.components not in ((), table.shape[1:]):
        raise InputError(
            f"The motion has {motion.components[0]} components, and y has {table.shape[1]}."
        )
    is_single = table.shape[1] == 1 and not motion.components
    return table, () if is_single else tuple(map(str, columns or range(table.shape[1])))


def _distinct(times: Array, heights: Array) -> tuple[Array, Array]:
    """In order of time, with any rows at the same time made one."""
    distinct, places = np.unique(times, return_inverse=True)
    merged = np.full((len(distinct), heights.shape[1]), np.nan)
    np.fmax.at(merged, places, heights)
    if (clashes := (heights < merged[places]).any(axis=1)).any():
        rows = np.flatnonzero(places == places[clashes.argmax()])
        raise ConflictError(
            f"y has different values at one time, in rows {rows[0]} and {rows[-1]}, and a motion "
            "has no noise. Drop one, or fit a kernel such as Wiener()."
        )
    return distinct, merged


def _correlation(
    motion: Motion, times: Array, heights: Array, estimates: list[Values]
) -> tuple[Array, Array]:
    """From the prediction errors between the rows that have every component."""
    complete = ~np.isnan(heights).any(axis=1)
    if complete.sum() < heights.shape[1] + 3:
        raise InputError(
            f"y has {complete.sum()} complete rows, too few for the correlations of "
            f"{heights.shape[1]} components."
        )
    errors = []
    for column, values in zip(heights[complete].T, estimates, strict=True):
        steps = Transitions(times[complete], column, geometric=motion._is_geometric)
        error, variance = steps.errors(values)
        errors.append(error / np.sqrt(variance))
    scaled = np.array(errors) / np.linalg.norm(errors, axis=1, keepdims=True)
    # Components that decay at different rates are less correlated than their Wiener processes.
    rates = np.array([values.get("rate", 0.0) for values in estimates])
    gaps = np.quantile(steps.gaps, (np.arange(64) + 0.5) / 64)[:, None, None]
    shared = decayed_time(rates[:, None] + rates, gaps)
    own = np.sqrt(shared.diagonal(axis1=1, axis2=2))
    raw = scaled @ scaled.T
    correlation = raw / (shared / own[:, None] / own[..., None]).mean(axis=0)
    eigenvalues, vectors = np.linalg.eigh(correlation)
    if eigenvalues[0] < 0:
        root = vectors * np.sqrt(eigenvalues.clip(0))
        root /= np.linalg.norm(root, axis=1, keepdims=True)
        correlation = root @ root.T
    np.fill_diagonal(correlation, 1)
    stderr = (1 - raw**2).clip(0) / np.sqrt(scaled.shape[1])
    np.fill_diagonal(stderr, 0)
    return correlation, stderr


def _doubts(label: str, steps: Transitions, values: Values, errors: Values) -> list[str]:
    rate, found = values.get("rate", 0.0), []
    on_bounds = {name for name, error in errors.items() if np.isnan(error)}
    if "rate" in errors and rate * np.median(steps.gaps) > 4:
        on_bounds -= {"rate"}
        found.append(
            f"{label} forgets its past between one time and the next, so only its level and "
            "volatility² / rate can be told."
        )
    elif "rate" in errors and rate * steps.span < 8:
        on_bounds -= {"rate"}
        found.append(
            f"{label} shows little mean reversion: a Brownian motion over this span often gives a "
            f"rate as high as {rate:.3g}. The rate is biased up by about {4 / steps.span:.2g}, "
            "and the level is hardly known."
        )
    return found + [f"The {name} of {label} ended on a bound." for name in sorted(on_bounds)]
