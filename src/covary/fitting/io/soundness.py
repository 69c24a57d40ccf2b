"""What a model file's digest cannot show, if another program wrote it."""

import math
from typing import Any

import numpy as np

from covary.fitting.model.observations import Observations


def require_sound(model: dict[str, Any], data: Observations) -> None:
    points, labels = data.points, data.labels
    texts = [labels.y, *labels.x, *(each["name"] for each in model["params"])]
    texts += [*model["warnings"], *model["notes"], points.columns.zone or ""]
    if len(labels.x) != len(points.columns) or not all(isinstance(text, str) for text in texts):
        raise ValueError("its names are not all there")
    for each in model["params"]:
        if np.shape(each["value"]) != np.shape(each["stderr"]):
            raise ValueError(f"{each['name']} and its error have different shapes")
    for corner in (points, *points.corners):
        if any(
            table is not None and table.shape != points.values.shape
            for table in (corner.values, corner.remainder)
        ):
            raise ValueError("its points have different shapes")
    for functional in points.operator.functionals:
        if not all(
            type(axis) is int and 0 <= axis < len(labels.x) for axis in sum(functional[:3], ())
        ):
            raise ValueError("it reads a column that it lacks")
    origin = points.columns.origin
    corners = points.row_functionals and points.row_functionals.corners
    if (origin is not None and origin.shape != (len(labels.x),)) or (
        points.operator.has_boxes and not corners
    ):
        raise ValueError("its origin or its intervals are not all there")
    functionals = points.functional_numbers
    if functionals.shape != (len(data),) or set(functionals.tolist()) != set(
        range(len(points.operator.functionals))
    ):
        raise ValueError("its rows' kinds are not all there")
    numbers = points.rows, data.errors, data.y[data.seen]
    if not all(np.isfinite(each).all() for each in numbers) or data.y.ndim + data.errors.ndim != 2:
        raise ValueError("its data are not all numbers")
    if math.prod(points.shape) != len(data) or not data.seen.any():
        raise ValueError("its data have the wrong shape")
