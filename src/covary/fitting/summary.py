"""Fits as text."""

import math
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from covary.fitting.noise import FittedNoise
from covary.kernels import Coregional
from covary.kernels.base import Leaf
from covary.kernels.terms import leaf_names, leaves_of
from covary.parameters import searches, with_values

if TYPE_CHECKING:
    from covary.fitting.result import Fit

_WIDTH = 100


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


def of_fit(fit: "Fit") -> str:
    labels, count, plan = fit.labels, int(np.isfinite(fit.y).sum()), fit.plan()
    rows = [
        [name, *_estimate(*pair)]
        for name, pair in estimates(fit).items()
        if ".partials[" not in name
    ]
    where = "" if plan.device == "cpu" else ", on the GPU"
    scores = str(fit.loo())
    mean = getattr(fit.gp.mean, "__name__", fit.gp.mean)
    lines = [
        f"{labels.values} against {', '.join(labels.x)}: {count:,} observations, "
        f"by the {plan.method} method ({'exact' if plan.exact else 'approximate'})" + where,
        *([] if plan.exact else [_wrapped(f"approximation: {fit.accuracy()}")]),
        *["dates count in days"] * any(fit.points.columns.dated),
        _wrapped(f"kernel: {fit.gp.kernel.rebuilt(_outline)!r}"),
        f"mean: {mean}",
        *_noise(fit),
        "",
        *([_table(["parameter", "estimate", "std. error"], rows), ""] if rows else []),
        *_correlations(fit),
        f"logpdf {fit.logpdf:.4f}, AIC {fit.aic:.2f}",
        "leave-one-out:" + textwrap.indent(f"\n{scores}", "    ")
        if "\n" in scores
        else f"leave-one-out: {scores}",
        *(_wrapped(f"Warning: {message}") for message in fit.warnings),
    ]
    return "\n".join(lines)


def of_ranking(names: Sequence[str], fits: Sequence["Fit"]) -> str:
    rows = [
        [
            name,
            *(f"{number:.2f}" for number in (fit.logpdf, fit.aic, fit.bic)),
            # Errors in different units have no mean.
            *(
                f"{number:.4g}" * (len(fit.loo().groups) == 1)
                for number in (fit.loo().rmse, fit.loo().crps)
            ),
            f"{fit.loo().coverage:.1%}",
            str(len(fit.warnings) or ""),
        ]
        for name, fit in zip(names, fits, strict=True)
    ]
    header = ["kernel", "logpdf", "AIC", "BIC", "LOO RMSE", "CRPS", "coverage", "warnings"]
    return _table(header, rows)


def of_many(columns: Mapping[str, Any], shown: int) -> str:
    names = [name for name in columns if not name.endswith(("stderr", "warnings", "error"))]
    rows = [
        [f"{cell:.6g}" if isinstance(cell, float) else str(cell) for cell in row]
        for row in zip(*(columns[name][:shown] for name in names), strict=True)
    ]
    count, failed = len(columns["series"]), np.flatnonzero(columns["error"] != "")
    warned = (columns["warnings"] != "").sum()
    lines = [
        f"{count:,} series: {len(failed):,} failed, {warned:,} with warnings",
        _table(names, rows),
        *["..."] * (count > shown),
        *(
            _wrapped(f"{columns['series'][row]} failed: {columns['error'][row]}")
            for row in failed[:shown]
        ),
    ]
    return "\n".join(lines)


def _noise(fit: "Fit") -> list[str]:
    if isinstance(fit.noise, FittedNoise) and fit.noise.waves:
        deviations = np.sqrt(fit.noise.at(fit.points.take(np.isfinite(fit.y))))
        return [
            f"noise: its deviation varies from {deviations.min():.3g} to {deviations.max():.3g}"
        ]
    is_held = isinstance(fit.noise, float) and not any(
        key.startswith("noise") for key in fit.params
    )
    return [f"noise: {fit.noise:.6g}"] if is_held else []


def _correlations(fit: "Fit") -> Iterator[str]:
    leaves = leaves_of(fit.gp.kernel)
    for name, leaf in zip(leaf_names(leaves), leaves, strict=True):
        if isinstance(leaf, Coregional):
            rows = [
                [output, *map("{:.3f}".format, row)]
                for output, row in zip(fit.outputs, leaf.correlation, strict=True)
            ]
            yield _table([f"correlation in {name}", *fit.outputs], rows) + "\n"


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
    digits = math.log10(abs(value) / error) if value and error else 0
    return f"{value:.{min(15, max(5, round(digits) + 3))}g}", f"{error:.3g}"


def _table(header: list[str], rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in (header, *rows)
    )


def _wrapped(text: str) -> str:
    return textwrap.fill(text, _WIDTH, subsequent_indent="    ", break_on_hyphens=False)
