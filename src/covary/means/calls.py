"""Calling a user's function of the points, and applying linear functionals to it."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from covary.errors import CovaryError, InputError
from covary.inputs.arrays import Array, as_floats
from covary.inputs.functionals import MEAN, ObservationOperator
from covary.structures import Features
from covary.structures.functionals import transform_features

Function = Callable[[Array], ArrayLike]


def transform_mean(functions: Features, operator: ObservationOperator, rows: Array) -> Array:
    return transform_features(
        functions, operator, [functional.on_term(MEAN) for functional in operator.functionals]
    ).at(rows)


def as_given(rows: Array, origin: Array | None, flat: bool) -> Array:
    x = rows if origin is None else rows + origin
    return x[:, 0] if flat else x


def call(function: Function, x: Array, name: str, *, strict: bool) -> Array:
    """Unless it is `strict`, the points are not the user's, and may be out of the domain."""
    try:
        with np.errstate(all=None if strict else "ignore"):
            result = function(x)
    except CovaryError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name} failed on an array of shape {x.shape}: {error}. It is called once "
            "with all the points, so write it with NumPy, as in np.sin rather than math.sin."
        ) from error
    values = as_floats(result, name)
    if not strict:
        return np.where(np.isfinite(values), values, np.nan)
    if not np.isfinite(values).all():
        place = tuple(np.argwhere(~np.isfinite(np.atleast_1d(values)))[0])
        raise InputError(
            f"{name} is {np.atleast_1d(values)[place]} at row {place[0]} of x. "
            "It must be finite everywhere."
        )
    return values
