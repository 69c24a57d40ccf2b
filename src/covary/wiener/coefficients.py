"""Reading what users give for a motion: coefficients, a correlation and a unit of time."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from covary.errors import InputError
from covary.inputs.alignment import aligned
from covary.inputs.arrays import Array, as_floats
from covary.inputs.frames import Axis
from covary.inputs.observables import named_columns
from covary.inputs.points import Points
from covary.means.calls import call
from covary.parameters import Fixed, Param, length
from covary.wiener.equation import Coefficient

CoefficientLike = ArrayLike | Callable[[Array], ArrayLike] | Fixed | Param

_ROUNDING = 1e-10
_DAYS_IN = {
    "second": 1 / 86_400,
    "minute": 1 / 1_440,
    "hour": 1 / 24,
    "day": 1.0,
    "week": 7.0,
    "month": 365.25 / 12,
    "year": 365.25,
}
_RULES: dict[str, tuple[str, Callable[[Array], Any]]] = {
    "volatility": ("at least 0", lambda values: values >= 0),
    "rate": ("positive", lambda values: values > 0),
}


def read(given: Any, name: str, axes: int = 1) -> Any:
    """As numbers and functions, in lists that are nested at most `axes` deep."""
    if callable(given) and name != "initial":
        return given
    if axes and isinstance(given, list | tuple) and varies(given):
        return [read(each, name, axes - 1) for each in given]
    if varies(given):
        raise InputError(f"{name} must be a finite number, or one for each component.")
    values = as_floats(given, name)
    if values.ndim > axes or not values.size or not np.isfinite(values).all():
        each = "one for each component" if axes < 2 else "a square matrix of them"
        raise InputError(f"{name} must be a finite number, or {each}.")
    _require_allowed(values, name, f"got {values.tolist()}")
    return values.tolist()


def varies(given: Any) -> bool:
    """Whether it depends on time."""
    return any(map(varies, given)) if isinstance(given, list | tuple) else callable(given)


def shifted(given: Any, offset: float) -> Any:
    """What `read` gave, for a clock that starts later by `offset`."""
    if isinstance(given, list):
        return [shifted(each, offset) for each in given]
    return partial(_later, given, offset) if callable(given) and offset else given


def _later(function: Callable[[Array], Any], offset: float, t: Array) -> Any:
    return function(t + offset)


def as_coefficient(given: Any, name: str, shape: tuple[int, ...]) -> Coefficient:
    """From what `read` gave."""
    if not varies(given):
        return np.zeros(shape) + given
    return partial(_values, given, name, shape)


def _values(part: Any, name: str, shape: tuple[int, ...], t: Array) -> Array:
    if isinstance(part, list):
        return np.stack([_values(each, name, shape[1:], t) for each in part], axis=1)
    found = call(part, t, name, strict=False) if callable(part) else np.array(part)
    if found.shape == t.shape and (len(shape) < 2 or shape == (1, 1)):
        found = found.reshape(-1, *(1,) * len(shape))
    elif found.shape not in ((), (len(t), *shape)):
        raise InputError(
            f"{name} gave shape {found.shape} for {len(t)} times, and should give "
            f"{(len(t), *shape)}. For several components, give initial as a list."
        )
    if not (is_finite := np.isfinite(found := np.broadcast_to(found, (len(t), *shape)))).all():
        raise InputError(f"{name} is not finite at t = {t[np.nonzero(~is_finite)[0][0]]:g}.")
    _require_allowed(found, name, f"it reaches {found.min():g}")
    return found


def _require_allowed(values: Array, name: str, found: str) -> None:
    if name in _RULES and not _RULES[name][1](values).all():
        raise InputError(f"{name} must be {_RULES[name][0]}; {found}.")


def root_of(correlation: ArrayLike, count: int) -> Array:
    """The symmetric square root."""
    matrix = as_floats(correlation, "correlation")
    if matrix.shape != (count, count) or np.ndim(correlation) == 0:
        raise InputError("correlation must be a square matrix, as in [[1, 0.5], [0.5, 1]].")
    if not abs(np.append(matrix - matrix.T, matrix.diagonal() - 1)).max() <= _ROUNDING:
        raise InputError("correlation must be symmetric, with 1 on its diagonal.")
    values, vectors = np.linalg.eigh(matrix)
    if values[0] < -_ROUNDING:
        raise InputError(
            f"No components can have this correlation: it has the eigenvalue {values[0]:.3g}."
        )
    return vectors * np.sqrt(np.where(values > 1e-15 * count, values, 0)) @ vectors.T


def days_in(time_unit: Any) -> float:
    """Read `time_unit=`."""
    if not isinstance(time_unit, str):
        return 1.0 if time_unit is None else length(time_unit, "time_unit")
    if (days := _DAYS_IN.get(time_unit.lower().removesuffix("s"))) is None:
        raise InputError(
            f"time_unit must be a number, a duration or one of {', '.join(map(repr, _DAYS_IN))}; "
            f"got {time_unit!r}."
        )
    return days


def require_dates(time_unit: Any, points: Points) -> None:
    """Numbers might count years or days, so a unit with a name cannot be applied to them."""
    if isinstance(time_unit, str | timedelta | np.timedelta64) and not points.columns.dated[0]:
        raise InputError(
            f"time_unit={time_unit!r} is for dates, and the times are numbers. If they are in that "
            f"unit, leave it out. If they count days, give time_unit={days_in(time_unit):g}."
        )


def in_order(values: Any, names: Sequence[str] | None, axes: Sequence[Axis]) -> Any:
    """Any named columns of values, as a dict in the order of the components' `names`."""
    if not (names and (columns := named_columns(values, axes))):
        return values
    columns = {str(name): column for name, column in columns.items()}
    if set(columns) != set(names):
        raise InputError(
            f"The columns are {', '.join(columns)}, but the components are {', '.join(names)}."
        )
    return {name: columns[name] for name in names}


def as_table(values: Any, axes: Sequence[Axis], name: str, *, trailing: int) -> Array:
    """With one row a time, in the order of the times. Named columns stand side by side."""
    if not (trailing and (columns := named_columns(values, axes))):
        return as_floats(aligned(values, axes, name, trailing=trailing), name)
    each = [as_floats(aligned(column, axes, name), name) for column in columns.values()]
    if len({column.shape for column in each}) > 1:
        raise InputError(f"The columns of {name} have different lengths.")
    return np.stack(each, axis=-1)
