"""What there is to say of fits."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from covary.fitting.noise import FittedNoise
from covary.inference.accuracy import posterior_accuracy
from covary.kernels import Coregional
from covary.kernels.base import Leaf, leaf_names
from covary.kernels.terms import leaves_of
from covary.parameters import searches, with_values
from covary.runtime.display import Block, Table

if TYPE_CHECKING:
    from covary.fitting.result import Fit


def estimates(fit: "Fit") -> dict[str, tuple[float, float]]:
    """Each number that was fitted, with its standard error."""
    found = {
        key + "".join(f"[{i}]" for i in index): (
            float(number),
            float(np.asarray(fit.stderr[key])[index]),
        )
        for key, value in fit.params.items()
        for index, number in np.ndenumerate(value)
        if key != "noise.waves"
    }
    return found | {f"trend: {term}": pair for term, pair in fit.coefficients.items()}


def of_fit(fit: "Fit") -> Iterator[Block]:
    labels, count, plan = fit.labels, int(np.isfinite(fit.y).sum()), fit.plan()
    how = f"by the {plan.method} method ({'exact' if plan.exact else 'approximate'})"
    how += ", on the GPU" * (plan.device != "cpu")
    yield f"{labels.values} against {', '.join(labels.x)}: {count:,} observations, {how}"
    if not plan.exact:
        yield f"approximation: {fit.accuracy()}"
        yield f"in the posterior: {posterior_accuracy(fit.posterior.data.prior, tried=64)}"
        yield "standard errors are the approximation's own, and may be too small"
    if any(fit.points.columns.dated):
        yield "dates count in days"
    yield f"kernel: {fit.gp.kernel.rebuilt(_outline)!r}"
    yield f"mean: {getattr(fit.gp.mean, '__name__', fit.gp.mean)}"
    yield from (*_noise(fit), "")
    pairs = estimates(fit).items()
    if rows := [[name, *_estimate(*pair)] for name, pair in pairs if ".partials[" not in name]:
        yield from (Table(["parameter", "estimate", "std. error"], rows), "")
    yield from _correlations(fit)
    yield f"logpdf {fit.logpdf:.4f}, AIC {fit.aic:.2f}"
    scores = str(fit.loo()).splitlines()
    yield f"leave-one-out: {scores[0]}" if len(scores) == 1 else "leave-one-out:"
    yield from (f"    {line}" for line in scores if len(scores) > 1)
    yield from (f"Note: {message}" for message in fit.notes)
    yield from (f"Warning: {message}" for message in fit.warnings)


def of_ranking(names: Sequence[str], fits: Sequence["Fit"]) -> Iterator[Block]:
    def row(name: str, fit: "Fit") -> list[str]:
        loo, criteria = fit.loo(), (f"{number:.2f}" for number in (fit.logpdf, fit.aic, fit.bic))
        # Errors in different units have no mean.
        errors = (f"{number:.4g}" * (len(loo.groups) == 1) for number in (loo.rmse, loo.crps))
        return [name, *criteria, *errors, f"{loo.coverage:.1%}", str(len(fit.warnings) or "")]

    header = ["kernel", "logpdf", "AIC", "BIC", "LOO RMSE", "CRPS", "coverage", "warnings"]
    yield Table(header, list(map(row, names, fits)))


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


def _noise(fit: "Fit") -> list[str]:
    if isinstance(fit.noise, FittedNoise) and fit.noise.waves:
        deviations = np.sqrt(fit.noise.of_rows(fit.points.take(np.isfinite(fit.y))))
        return [
            f"noise: its deviation varies from {deviations.min():.3g} to {deviations.max():.3g}"
        ]
    is_held = isinstance(fit.noise, float) and not any(
        key.startswith("noise") for key in fit.params
    )
    return [f"noise: {fit.noise:.6g}"] if is_held else []


def _correlations(fit: "Fit") -> Iterator[Block]:
    leaves = leaves_of(fit.gp.kernel)
    for name, leaf in zip(leaf_names(leaves), leaves, strict=True):
        if isinstance(leaf, Coregional):
            rows = [
                [output, *map("{:.3f}".format, row)]
                for output, row in zip(fit.outputs, leaf.correlation, strict=True)
            ]
            yield from (Table([f"correlation in {name}", *fit.outputs], rows), "")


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
