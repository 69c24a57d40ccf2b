"""The sections of the summary of a fit, and the summary of many fits."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from covary.fitting.model.observations import Labels, Observations
from covary.fitting.noise import FittedNoise
from covary.inference.accuracy import accuracy_of, posterior_accuracy
from covary.inference.finite_gp import FiniteGP
from covary.inputs.arrays import Array
from covary.kernels import Coregional
from covary.kernels.base import Leaf, leaf_names
from covary.kernels.terms import leaves_of
from covary.parameters import searches, with_values
from covary.process import GP
from covary.runtime.display import Block, Table

Estimates = dict[str, tuple[float, float]]
"""Each number that was fitted, by name, with its standard error."""


def estimates(
    params: Mapping[str, Any], stderr: Mapping[str, Any], coefficients: Estimates
) -> Estimates:
    """One entry for each element of each hyperparameter, then one for each term of the trend."""
    found = {
        key + "".join(f"[{i}]" for i in index): (
            float(number),
            float(np.asarray(stderr[key])[index]),
        )
        for key, value in params.items()
        for index, number in np.ndenumerate(value)
        if key != "noise.waves"
    }
    return found | {f"trend: {term}": pair for term, pair in coefficients.items()}


def of_data(data: Observations, labels: Labels, prior: FiniteGP) -> Iterator[Block]:
    """What was fitted, by which method, and the error of that method if it is approximate."""
    count, plan = int(np.isfinite(data.y).sum()), prior.plan("logpdf")
    how = f"by the {plan.method} method ({'exact' if plan.exact else 'approximate'})"
    how += ", on the GPU" * (plan.device != "cpu")
    yield f"{labels.values} against {', '.join(labels.x)}: {count:,} observations, {how}"
    if not plan.exact:
        yield f"approximation: {accuracy_of(prior)}"
        yield f"in the posterior: {posterior_accuracy(prior, tried=64)}"
        yield "standard errors are the approximation's own, and may be too small"
    if any(data.points.columns.dated):
        yield "dates count in days"


def of_process(gp: GP) -> Iterator[Block]:
    yield f"kernel: {gp.kernel.rebuilt(_outline)!r}"
    yield f"mean: {getattr(gp.mean, '__name__', gp.mean)}"


def of_noise(
    noise: float | Array | FittedNoise, data: Observations, params: Mapping[str, Any]
) -> Iterator[Block]:
    """The noise if it varies or was held. Otherwise it is in the table of estimates."""
    if isinstance(noise, FittedNoise) and noise.waves:
        deviations = np.sqrt(noise.of_rows(data.points.take(np.isfinite(data.y))))
        yield f"noise: its deviation varies from {deviations.min():.3g} to {deviations.max():.3g}"
    elif isinstance(noise, float) and not any(key.startswith("noise") for key in params):
        yield f"noise: {noise:.6g}"


def of_estimates(found: Estimates) -> Iterator[Block]:
    pairs = found.items()
    if rows := [[name, *_estimate(*pair)] for name, pair in pairs if ".partials[" not in name]:
        yield from (Table(["parameter", "estimate", "std. error"], rows), "")


def of_correlations(gp: GP) -> Iterator[Block]:
    leaves = leaves_of(gp.kernel)
    for name, leaf in zip(leaf_names(leaves), leaves, strict=True):
        if isinstance(leaf, Coregional):
            rows = [
                [output, *map("{:.3f}".format, row)]
                for output, row in zip(gp.outputs, leaf.correlation, strict=True)
            ]
            yield from (Table([f"correlation in {name}", *gp.outputs], rows), "")


def of_scores(logpdf: float, aic: float, loo: str) -> Iterator[Block]:
    yield f"logpdf {logpdf:.4f}, AIC {aic:.2f}"
    scores = loo.splitlines()
    yield f"leave-one-out: {scores[0]}" if len(scores) == 1 else "leave-one-out:"
    yield from (f"    {line}" for line in scores if len(scores) > 1)


def of_many(columns: Mapping[str, Any], shown: int) -> Iterator[Block]:
    names = [name for name in columns if not name.endswith(("stderr", "warnings", "error"))]
    rows = [
        [f"{cell:.6g}" if isinstance(cell, float) else str(cell) for cell in row]
        for row in zip(*(columns[name][:shown] for name in names), strict=True)
    ]
    count, failed = len(columns["series"]), np.flatnonzero(columns["error"] != "")
    warned = (columns["warnings"] != "").sum()
    yield f"{count:,} series: {len(failed):,} failed, {warned:,} with warnings"
    yield Table(names, rows)
    if count > shown:
        yield "..."
    yield from (f"{columns['series'][k]} failed: {columns['error'][k]}" for k in failed[:shown])


def _outline(leaf: Leaf) -> Leaf:
    """Rounded, as the table has the digits."""
    if isinstance(leaf, Coregional):
        return Coregional(leaf.count, name=leaf.name)

    def rounded(value: object) -> object:
        if isinstance(value, tuple):
            return tuple(map(rounded, value))
        return float(f"{value:.4g}") if type(value) is float else value

    values = {name: getattr(leaf, name) for name in searches(type(leaf))}
    return with_values(leaf, {name: rounded(value) for name, value in values.items()})


def _estimate(value: Any, error: Any) -> tuple[str, str]:
    """With more digits where the error is small enough for them to count."""
    if math.isnan(error) or math.isinf(error):
        return f"{value:.5g}", "on a bound" if math.isnan(error) else "undetermined"
    digits = math.log10(abs(value) / error) if 0 < error < abs(value) < 1e15 * error else 0
    return f"{value:.{min(15, max(5, round(digits) + 3))}g}", f"{error:.3g}"
