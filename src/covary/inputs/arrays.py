"""The one coercion of users' values, noise, counts and seeds."""

import math
import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from covary.errors import InputError
from covary.inputs.frames import as_array

Array = NDArray[np.float64 | Any]  # draws may be float32, and NumPy's stubs often lose the width
Index = NDArray[np.integer[Any]]
Seed = int | np.random.Generator | None

EPSILON = float(np.finfo(np.float64).eps)
ZERO = np.zeros(1)
"""No noise, or no mean, at any number of rows."""

_FLOAT = np.dtype(np.float64)

ignore_underflow = np.errstate(under="ignore")
"""For calls that compute. A tiny covariance rightly rounds to 0, whatever `np.seterr` says."""


def all_true(mask: NDArray[np.bool_]) -> bool:
    """As `mask.all()`, which takes three times as long on a short array."""
    return bool(np.count_nonzero(mask) == mask.size)


def at_rows(values: Array, rows: NDArray[Any] | slice) -> Array:
    """Of values that have shape (1,) if they are all alike."""
    return values if len(values) == 1 else values[rows]


def as_values(y: ArrayLike, count: int, name: str = "y") -> Array:
    """Read shape (count,) or (paths, count), without copying. NaN means unobserved."""
    values = as_floats(y, name)
    if values.shape == (count,):
        return values
    values = np.atleast_1d(values)
    if values.shape == (count, 1) and count > 1:
        values = values[:, 0]
    if values.ndim > 2 or values.shape[-1] != count:
        raise InputError(
            f"{name} has shape {values.shape}, but there are {count} points. "
            f"Give shape ({count},), or (paths, {count}) with one path a row. "
            "In x, each row is a point."
        )
    return values


def unobserved(values: Array, name: str = "y") -> NDArray[np.bool_] | None:
    """Where values are NaN, or None if they are all there."""
    if all_true(np.isfinite(values)):
        return None
    if np.isinf(values).any():
        row = np.argwhere(np.isinf(values))[0, -1]
        raise InputError(f"{name} is infinite in row {row}. Use NaN for a missing value.")
    return np.isnan(values)


def as_noise(
    noise: ArrayLike | None,
    yerr: ArrayLike | None,
    count: int,
    unseen: NDArray[np.bool_] | None = None,
) -> Array:
    """The noise variance, with shape (1,) if it is the same everywhere, else (count,).

    Rows that are `unseen` may hold anything, and get 0.
    """
    if yerr is None and type(noise) is float and 0 <= noise < math.inf:  # the common case
        return np.array([noise])
    total = np.zeros(1)
    for name, given, power in (("noise", noise, 1), ("yerr", yerr, 2)):
        if given is None:
            continue
        if callable(given):
            raise InputError(
                f"{name} must be a number, or one per point; got {given!r}. "
                "For noise that varies, give VaryingNoise() to fit, and then use fit.noise."
            )
        values = as_floats(given, name)
        if values.size != 1 and values.shape not in ((count,), (count, 1)):
            raise InputError(
                f"{name} has shape {values.shape}, but there are {count} points. "
                "Give one number, or one per point."
            )
        values = values.reshape(-1)
        if unseen is not None and values.size > 1:
            values = np.where(unseen, 0.0, values)
        if not (values.min() >= 0 and values.max() < np.inf):
            row = int(np.argmin((values >= 0) & (values < np.inf)))
            place = f" in row {row}" if values.size > 1 else ""
            hint = " Where y is missing too, any value will do." if np.isnan(values[row]) else ""
            raise InputError(
                f"{name} is {values[row]:g}{place}. It must be finite and at least 0.{hint}"
            )
        total = total + values**power
    return total


def as_floats(data: ArrayLike, name: str) -> Array:
    """Read real numbers of any shape. None, pandas' NA and masked entries become NaN."""
    if type(data) is np.ndarray and data.dtype is _FLOAT:
        return data
    array = as_array(data, name)
    if array.dtype.kind not in "biufO":
        kind = "text" if array.dtype.kind in "UST" else f"values of type {array.dtype}"
        raise InputError(f"{name} holds {kind}, not real numbers.")
    if array.dtype == object and (
        text := next((v for v in array.flat if isinstance(v, str)), None)
    ):
        raise InputError(f"{name} must hold real numbers, but holds text such as {text!r}.")
    try:
        return array.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must hold real numbers: {error}.") from None


def as_count(value: Any, name: str, least: int = 0) -> int:
    """Read a whole number."""
    try:
        if operator.index(value) >= least:
            return operator.index(value)
    except TypeError:
        pass
    raise InputError(f"{name} must be a whole number, at least {least}; got {value!r}.")


def as_generator(rng: Seed) -> np.random.Generator:
    """Read `rng=`: a seed, a generator, or None for fresh entropy."""
    try:
        return np.random.default_rng(rng)
    except TypeError, ValueError:
        raise InputError(
            f"rng must be a whole number of at least 0, or a numpy.random.Generator; got {rng!r}."
        ) from None
