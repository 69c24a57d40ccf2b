"""What a mean can be, and the part of it that is known."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from covary.errors import CovaryError, InputError
from covary.inputs.arrays import Array, as_count, as_floats
from covary.inputs.functionals import MEAN, Axes, ObservationOperator
from covary.inputs.points import Points
from covary.parameters import read_marked, real, whole_up_to
from covary.structures import ConstantFeature, Features, features_of
from covary.structures.differences import derivative
from covary.structures.functionals import transform_features

Function = Callable[[Array], ArrayLike]

_HIGHEST_DEGREE = 12


@dataclass(frozen=True, repr=False)
class Trend:
    """A mean function with unknown coefficients, which are integrated out under a flat prior.

    At a point x, the mean is::

        m(x) = sum_j b_j h_j(x)

    where the b_j are the coefficients, and the basis functions h_j are the monomials of total
    degree up to `degree`, and any covariates. Degree 0 alone gives ordinary kriging, and anything
    more gives universal kriging. Predictions include the uncertainty of the coefficients.

    Parameters
    ----------
    degree : int, default 0
        The degree of the polynomial in the input columns, from 0 to 12.
    columns : sequence of int, optional
        The input columns that the polynomial is in, counted from 0. By default, all but the
        covariates.
    covariates : sequence of int or callable, optional
        More linear terms (external drift): the numbers of input columns, or a function that takes
        all n points and returns shape (n,) or (n, k), for k terms. Keep such columns from the
        kernel with `.on()`.

    Examples
    --------
    >>> import covary as cv
    >>> f = cv.GP(cv.Wiener(), mean=cv.Trend(1))
    >>> f([1, 2, 3]).condition([10, 13, 14])([5]).mean
    array([18.])
    """

    degree: int = 0
    _: KW_ONLY
    columns: Sequence[int] | None = None
    covariates: Sequence[int] | Function = ()

    def __post_init__(self) -> None:
        object.__setattr__(
            self, "degree", whole_up_to(_HIGHEST_DEGREE)(self.degree, "A Trend's degree")
        )
        if self.covariates is None:
            vars(self)["covariates"] = ()
        for name in ("columns", "covariates"):
            if (given := getattr(self, name)) is not None and not callable(given):
                role = f"A Trend's {name} are columns of x, by number: each"
                listed = tuple(as_count(column, role) for column in np.ravel(given).tolist())
                object.__setattr__(self, name, listed)

    def __repr__(self) -> str:
        text = f"Trend({self.degree}"
        if self.columns is not None:
            text += f", columns={list(self.columns)}"
        if callable(self.covariates):
            return f"{text}, covariates={getattr(self.covariates, '__name__', self.covariates)})"
        return f"{text}, covariates={list(self.covariates)})" if self.covariates else f"{text})"


Mean = float | Function | Trend


def as_mean(mean: Any) -> Mean:
    if mean is Trend:
        raise InputError("Write Trend with its degree, as in mean=Trend(1).")
    if callable(mean) or isinstance(mean, Trend):
        return mean
    if not isinstance(mean, float) and np.ndim(getattr(mean, "value", mean)) > 0:
        raise InputError("mean must be a number or a function of the points, not an array.")
    return read_marked(real, mean, "mean", 0.0)


def mean_at(mean: Mean, points: Points) -> Array:
    """The known part of the mean at each point, with shape (1,) if it is the same everywhere."""
    operator = points.operator
    if not callable(mean):
        level = np.array([0.0 if isinstance(mean, Trend) else mean])
        return (
            level
            if operator.is_plain or not level.any()
            else level * transform_mean(ConstantFeature(1.0), operator, points.rows)[0]
        )
    if operator.is_plain:
        return _mean_of(mean, points.as_given)

    def mean_function(rows: Array, *, strict: bool = True) -> Array:
        values = _mean_of(mean, as_given(rows, points.columns.origin, points.flat), strict=strict)
        return np.broadcast_to(values, (1, len(rows)))

    def derived(axes: Axes) -> Features:
        return features_of(
            1, lambda x: derivative(partial(mean_function, strict=False), x, axes, "mean")
        )

    return transform_mean(
        features_of(1, mean_function, differentiate=derived), operator, points.rows
    )[0]


def transform_mean(functions: Features, operator: ObservationOperator, rows: Array) -> Array:
    return transform_features(
        functions, operator, [functional.on_term(MEAN) for functional in operator.functionals]
    ).at(rows)


def as_given(rows: Array, origin: Array | None, flat: bool) -> Array:
    x = rows if origin is None else rows + origin
    return x[:, 0] if flat else x


def _mean_of(mean: Function, x: Array, *, strict: bool = True) -> Array:
    values = call(mean, x, "mean", strict=strict)
    if values.shape not in ((), (len(x),), (len(x), 1)):
        raise InputError(
            f"mean gave shape {values.shape} for {len(x)} points. Give one number a point."
        )
    return values.flatten()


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
