"""Means: a number, a function of the points, or a trend with unknown coefficients."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import combinations_with_replacement, compress, product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from covary.errors import CovaryError, InputError
from covary.inputs import Array, as_count, as_floats
from covary.memory import require_memory
from covary.parameters import read_marked, real, whole_up_to
from covary.points import Points
from covary.structures import Basis

Function = Callable[[Array], ArrayLike]

_HIGHEST_DEGREE = 12
_MOST_COEFFICIENTS = 1000
_COLLINEAR = 1e-9


@dataclass(frozen=True, repr=False)
class Trend:
    """A mean with unknown coefficients under a flat prior, which are integrated out.

    Degree 0 gives ordinary kriging, and anything more gives universal kriging. Predictions
    include the uncertainty of the coefficients.

    Parameters
    ----------
    degree
        Of a polynomial in the input columns.
    columns
        Those that the polynomial is in. Left out, all but the covariates.
    covariates
        More linear terms: the numbers of input columns, or a function that takes all the points
        and gives shape (n,) or (n, k). Keep such columns from the kernel with `.on()`.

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
    if np.ndim(getattr(mean, "value", mean)) > 0:
        raise InputError("mean must be a number or a function of the points, not an array.")
    return read_marked(real, mean, "mean", 0.0)


def mean_at(mean: Mean, points: Points) -> Array:
    """The known part of the mean at each point, with shape (1,) if it is the same everywhere."""
    if not callable(mean):
        return np.array([0.0 if isinstance(mean, Trend) else mean])
    values = _call(mean, points.as_given, "mean")
    if values.shape not in ((), (len(points),), (len(points), 1)):
        raise InputError(
            f"mean gave shape {values.shape} for {len(points)} points. Give one number a point."
        )
    return values.flatten()


def _call(function: Function, x: Array, name: str) -> Array:
    try:
        result = function(x)
    except CovaryError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name} failed on an array of shape {x.shape}: {error}. It is called once "
            "with all the points, so write it with NumPy, as in np.sin rather than math.sin."
        ) from error
    values = as_floats(result, name)
    if not np.isfinite(values).all():
        place = tuple(np.argwhere(~np.isfinite(np.atleast_1d(values)))[0])
        raise InputError(
            f"{name} is {np.atleast_1d(values)[place]} at row {place[0]} of x. "
            "It must be finite everywhere."
        )
    return values


def _centre_and_reach(variables: Array) -> tuple[Array, Array]:
    low, high = variables.min(axis=1, keepdims=True), variables.max(axis=1, keepdims=True)
    return (low + high) / 2, np.where(high > low, (high - low) / 2, 1.0)


class Regressors:
    """A trend's terms, on points that are measured from the same origin as some given ones."""

    def __init__(self, trend: Trend, points: Points) -> None:
        self.trend, self._origin, self._flat = trend, points.columns.origin, points.flat
        count, covariates = len(points.columns), trend.covariates
        self._linear = [] if callable(covariates) else list(covariates)
        others = [column for column in range(count) if column not in self._linear]
        self._polynomial = list(others if trend.columns is None else trend.columns)
        if (last := max(self._linear + self._polynomial, default=0)) >= count:
            raise InputError(
                f"{trend!r} asks for column {last}, but the last input column is {count - 1}. "
                "Columns count from 0."
            )
        if not trend.degree:
            self._polynomial = []
        inputs = len(self._polynomial)
        if (size := math.comb(inputs + trend.degree, inputs)) > _MOST_COEFFICIENTS:
            raise InputError(
                f"{trend!r} has {size:,} coefficients, and the limit is {_MOST_COEFFICIENTS:,}. "
                "Lower its degree, or choose its columns=."
            )
        self._products = [
            list(factors)
            for degree in range(trend.degree + 1)
            for factors in combinations_with_replacement(range(inputs), degree)
        ]
        self._products += [[j] for j in range(inputs, len(self._variables(points.from_origin)))]

    @property
    def rank(self) -> int:
        return len(self._products)

    def basis(self, data: Array) -> Basis:
        """The terms, centred on the data. That changes no density, and keeps their digits."""
        require_memory(32 * self.rank * len(data), f"{self.trend!r}", "Take fewer terms.")
        variables = self._variables(data)
        centre, reach = _centre_and_reach(variables)

        def terms(variables: Array) -> Array:
            scaled = (variables - centre) / reach
            return np.array([scaled[factors].prod(axis=0) for factors in self._products])

        values = terms(variables)
        if self.rank > 1 and np.linalg.matrix_rank(values, rtol=_COLLINEAR) < self.rank:
            cause = "its terms are collinear or constant at the data"
            if len(data) < self.rank:
                cause = f"there are only {len(data)} distinct points"
            raise InputError(
                f"The {self.rank} coefficients of {self.trend!r} cannot all be found: {cause}. "
                "Lower its degree, or drop a covariate."
            )
        log_scale = sum(float(np.log(reach[factors]).sum()) for factors in self._products)
        return Basis(values, lambda rows: terms(self._variables(rows)), log_scale)

    def plain_terms(self, data: Array, names: Sequence[str]) -> tuple[list[str], Array]:
        """The terms in the users' units, and the matrix that takes `basis` weights to theirs."""
        centre, reach = (each[:, 0] for each in _centre_and_reach(self._variables(data)))
        columns = self._polynomial + self._linear
        if self._origin is not None:
            centre[: len(columns)] += self._origin[columns]
        labels = [names[column] for column in columns]
        labels += [f"covariate {j}" for j in range(len(centre) - len(columns))]
        convert, place = np.zeros((self.rank, self.rank)), self._products.index
        for row, factors in zip(convert, self._products, strict=True):
            for taken in product((False, True), repeat=len(factors)):
                others = [j for j, take in zip(factors, taken, strict=True) if not take]
                row[place(list(compress(factors, taken)))] += (-centre[others]).prod()
            row /= reach[factors].prod()
        powers = [Counter(factors).items() for factors in self._products]
        terms = [" ".join(labels[j] + f"^{p}" * (p > 1) for j, p in each) for each in powers]
        return [term or "constant" + "_term" * ("constant" in terms) for term in terms], convert

    def _variables(self, rows: Array) -> Array:
        chosen = rows[:, self._polynomial + self._linear].T
        if not callable(self.trend.covariates):
            return chosen
        x: Any = rows if self._origin is None else rows + self._origin
        values = _call(self.trend.covariates, x[:, 0] if self._flat else x, "covariates")
        if values.ndim not in (1, 2) or len(values) != len(rows):
            raise InputError(
                f"covariates gave shape {values.shape} for {len(rows)} points. "
                "Give one row a point."
            )
        return np.vstack([chosen, values.T])
