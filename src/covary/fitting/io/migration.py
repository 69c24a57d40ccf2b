"""From the contents of an older model file to those of the present format."""

from collections.abc import Iterator, Sequence
from typing import Any

_STARTED = ("Wiener", "BrownianBridge", "IntegratedWiener", "Linear", "FractionalBrownian")


def from_version_1(model: dict[str, Any]) -> None:
    """It had no notes, no priors and no name for a time zone, and dates started in 1970."""
    model["notes"] = []
    model["columns"]["zone"] = "UTC" if model["labels"].pop("utc", False) else None
    dated = model["columns"]["dated"]
    given, fitted = (
        _leaves(model[key]["kernel"], range(len(dated))) for key in ("given", "fitted")
    )
    for (as_given, columns), (as_fitted, _) in zip(given, fitted, strict=True):
        if as_fitted["kind"] in _STARTED and "start" not in as_fitted and dated[columns[0]]:
            as_given["start"] = as_fitted["start"] = 0.0


def _leaves(kernel: dict[str, Any], columns: Sequence[int]) -> Iterator[tuple[Any, Sequence[int]]]:
    if kernel["kind"] == "On":
        yield from _leaves(kernel["kernel"], [columns[column] for column in kernel["columns"]])
    elif kernel["kind"] in ("Sum", "Product"):
        for part in kernel["parts"]:
            yield from _leaves(part, columns)
    else:
        yield kernel, columns
