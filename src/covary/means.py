"""Mean functions: a number, or a function of the points."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from covary.errors import CovaryError, InputError
from covary.inputs import Array, as_floats
from covary.parameters import real
from covary.points import Points

Mean = float | Callable[[Array], ArrayLike]


def as_mean(mean: Mean) -> Mean:
    if callable(mean):
        return mean
    if np.ndim(mean) > 0:
        raise InputError("mean must be a number or a function of the points, not an array.")
    return real(mean, "mean")


def mean_at(mean: Mean, points: Points) -> Array:
    """The mean at each point, with shape (1,) if it is the same everywhere."""
    if not callable(mean):
        return np.array([mean])
    try:
        result = mean(points.as_given)
    except CovaryError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(
            f"mean failed on an array of shape {points.as_given.shape}: {error}. It is called once "
            "with all the points, so write it with NumPy, as in np.sin rather than math.sin."
        ) from error
    values = as_floats(result, "mean")
    if values.shape not in ((), (len(points),), (len(points), 1)):
        raise InputError(
            f"mean gave shape {values.shape} for {len(points)} points. Give one number a point."
        )
    values = values.flatten()
    if not np.isfinite(values).all():
        row = int(np.argmin(np.isfinite(values)))
        raise InputError(f"mean is {values[row]} at row {row} of x. It must be finite everywhere.")
    return values
