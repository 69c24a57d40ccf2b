"""From the options of `covary fit` to its kernels, mean and points."""

from dataclasses import replace
from typing import Any

import covary as cv
from covary.cli.expressions import parse_kernel, parse_setting

# All are Markov, so they serve a series of any length.
_FOR_SERIES = (
    "Wiener()",
    "Matern(nu=0.5)",
    "Matern(nu=1.5)",
    "Matern(nu=2.5)",
    "Matern(nu=2.5) + Matern(nu=0.5)",
    "Matern(nu=0.5) + Oscillator()",
    "Matern(nu=2.5) + Matern(nu=0.5) + Oscillator() + Oscillator()",
)
_FOR_FIELDS = ("Matern(nu=0.5)", "Matern(nu=1.5)", "Matern(nu=2.5)", "RBF()")
_ROWS_A_TERM = 20


def kernels_for(
    texts: list[str] | None, inputs: int, columns: int, rows: int
) -> dict[str, cv.Kernel]:
    usual = _FOR_SERIES if inputs == 1 else _FOR_FIELDS
    texts = texts or [text for text in usual if _ROWS_A_TERM * text.count("+") < rows]
    kernels = {text: parse_kernel(text) for text in texts}
    return {text: k.on(range(inputs)) if columns > inputs else k for text, k in kernels.items()}


def on_globe(texts: list[str] | None, inputs: int) -> list[str]:
    """The usual kernels, times one of the same kind on any further columns, such as time."""
    if texts or inputs < 2:
        raise cv.InputError(
            "--lonlat needs --x LON,LAT, and no --kernel. In a kernel, write lonlat=True instead."
        )
    others = list(range(2, inputs))
    return [
        f"Matern(nu={nu}, lonlat=True)"
        + f".on([0, 1]) * Matern(nu={nu}).on({others})" * bool(others)
        for nu in (0.5, 1.5, 2.5)
    ]


def mean_for(text: str, inputs: int, columns: int) -> Any:
    mean = parse_setting(text, "mean")
    if columns == inputs:
        return mean
    if not isinstance(mean, cv.Trend):
        raise cv.InputError(f'--covariate needs a trend, such as --mean "Trend(0)"; got {text!r}.')
    return replace(mean, covariates=range(inputs, columns))
