"""`covary fit --process`."""

from functools import partial
from pathlib import Path
from typing import Any

import covary as cv
from covary.cli import output, pictures, places
from covary.cli.common import show
from covary.fitting.model.observations import Labels
from covary.wiener import Motion


def fit(
    motion: Motion,
    points: places.Columns,
    values: Any,
    labels: Labels,
    out: Path | None,
    plot: Path | None,
    horizon: str | None,
) -> None:
    if len(points) > 1:
        raise cv.InputError(f"--process takes one input column, and there are {len(points)}.")
    if horizon:
        places.times_after(points[labels.x[0]], horizon, None)  # as a check
    model = cv.fit(motion, points, values)
    model.labels = labels
    output.write_all({out: model.write})
    show(model)
    future = places.ahead(model, horizon, None) if horizon else None
    output.write_all({plot: partial(pictures.of_fit, model, future, plot)})
