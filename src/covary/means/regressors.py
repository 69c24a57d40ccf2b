"""The terms of a trend."""

import copy
import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations_with_replacement, compress, permutations, product

import numpy as np

from covary.errors import InputError
from covary.inputs.arrays import Array
from covary.inputs.functionals import Axes, ObservationOperator
from covary.inputs.longitudes import east_of, seam_of
from covary.inputs.points import Points
from covary.means.calls import as_given, call, transform_mean
from covary.means.trend import Trend
from covary.runtime.memory import require_memory
from covary.structures import Basis, features_of
from covary.structures.differences import derivative

_MOST_COEFFICIENTS = 1000
_COLLINEAR = 1e-9


def _centre_and_reach(variables: Array) -> tuple[Array, Array]:
    low = variables.min(axis=1, keepdims=True)
    high = variables.max(axis=1, keepdims=True)
    return (low + high) / 2, np.where(high > low, (high - low) / 2, 1.0)


class Regressors:
    """A trend's terms, on points that are measured from the same origin as some given ones.

    Each of several `outputs` has terms of its own. The `globe`'s first column is a longitude.
    """

    def __init__(
        self, trend: Trend, points: Points, outputs: Sequence[str] = (), globe: Sequence[int] = ()
    ) -> None:
        self._operator, self._outputs, self._longitude = points.operator, outputs, list(globe[:1])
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
        return len(self._products) * max(1, len(self._outputs))

    def under(self, operator: ObservationOperator) -> Regressors:
        """For the rows of another observation operator."""
        other = copy.copy(self)
        other._operator = operator
        return other

    def basis(self, data: Array) -> Basis:
        """The terms, centred on the data. That changes no density, and keeps their digits."""
        require_memory(32 * self.rank * len(data), f"{self.trend!r}", "Take fewer terms.")
        operator = self._operator
        variables = self._variables_near(operator.upper(data))
        centre, reach = _centre_and_reach(variables(operator.upper(data)))

        def terms(axes: Axes, x: Array) -> Array:
            scaled = (variables(x) - centre) / reach
            if not axes:
                return np.array([scaled[factors].prod(axis=0) for factors in self._products])
            return self._derivatives(axes, x, scaled, reach[:, 0])

        def at(rows: Array) -> Array:
            if operator.is_plain:
                return terms((), rows)
            features = features_of(
                len(self._products),
                partial(terms, ()),
                differentiate=lambda axes: features_of(len(self._products), partial(terms, axes)),
                columns=None
                if callable(self.trend.covariates)
                else frozenset(self._polynomial + self._linear),
            )
            values = transform_mean(features, operator, rows)
            if not self._outputs:
                return values
            outputs = np.array([functional.output for functional in operator.functionals])[
                operator.numbers(rows)
            ]
            return np.concatenate([values * (outputs == j) for j in range(len(self._outputs))])

        self._require_full_rank(values := at(data))
        log_scale = sum(float(np.log(reach[factors]).sum()) for factors in self._products)
        return Basis(values, at, log_scale * max(1, len(self._outputs)))

    def _derivatives(self, axes: Axes, x: Array, scaled: Array, reach: Array) -> Array:
        columns, out = self._polynomial + self._linear, np.zeros((len(self._products), len(x)))
        for row, factors in zip(out, self._products, strict=True):
            if factors and factors[0] >= len(columns):  # a function's values
                slope = derivative(partial(self._variable, factors), x, axes, "covariates")
                row += slope[0] / reach[factors]
                continue
            for hit in permutations(range(len(factors)), len(axes)):
                if tuple(columns[factors[k]] for k in hit) == axes:
                    others = [j for k, j in enumerate(factors) if k not in hit]
                    row += scaled[others].prod(axis=0) / reach[[factors[k] for k in hit]].prod()
        return out

    def _require_full_rank(self, values: Array) -> None:
        if not self._operator.is_plain:  # the rows have different units
            sizes = abs(values).max(axis=0)
            values = values / np.where(sizes > 0, sizes, 1.0)
        elif self.rank == 1:
            return
        if np.linalg.matrix_rank(values, rtol=_COLLINEAR) == self.rank:
            return
        cause = "its terms are collinear or constant at the data"
        remedy = "Lower its degree, or drop a covariate"
        if not self._operator.is_plain and not values.any(axis=1).all():
            cause = "the data say nothing of one, as with slopes alone, or an unobserved output"
            remedy = "Give more data, or a known mean"
        elif values.shape[1] < self.rank:
            cause = f"there are only {values.shape[1]} distinct points"
        raise InputError(
            f"The {self.rank} coefficients of {self.trend!r} cannot all be found: {cause}. "
            f"{remedy}."
        )

    def plain_terms(self, data: Array, names: Sequence[str]) -> tuple[list[str], Array]:
        """The terms in the users' units, and the matrix that takes `basis` weights to theirs."""
        data = self._operator.upper(data)
        centre, reach = (each[:, 0] for each in _centre_and_reach(self._variables_near(data)(data)))
        columns = self._polynomial + self._linear
        if self._origin is not None:
            centre[: len(columns)] += self._origin[columns]
        labels = [names[column] for column in columns]
        labels += [f"covariate {j}" for j in range(len(centre) - len(columns))]
        convert, place = np.zeros((len(self._products),) * 2), self._products.index
        for row, factors in zip(convert, self._products, strict=True):
            for taken in product((False, True), repeat=len(factors)):
                others = [j for j, take in zip(factors, taken, strict=True) if not take]
                row[place(list(compress(factors, taken)))] += (-centre[others]).prod()
            row /= reach[factors].prod()
        powers = [Counter(factors).items() for factors in self._products]
        terms = [" ".join(labels[j] + f"^{p}" * (p > 1) for j, p in each) for each in powers]
        terms = [term or "constant" + "_term" * ("constant" in terms) for term in terms]
        if not self._outputs:
            return terms, convert
        terms = [f"{term} of {output}" for output in self._outputs for term in terms]
        return terms, np.kron(np.eye(len(self._outputs)), convert)

    def _variables_near(self, data: Array) -> Callable[[Array], Array]:
        """`_variables`, with any longitude taken in one convention that keeps the data together."""
        longitudes = [
            j for j, c in enumerate(self._polynomial + self._linear) if c in self._longitude
        ]
        if not longitudes:
            return self._variables
        seam = seam_of(data[:, self._longitude[0]])

        def variables(rows: Array) -> Array:
            values = self._variables(rows)
            values[longitudes] = east_of(seam, values[longitudes])
            return values

        return variables

    def _variable(self, which: list[int], rows: Array) -> Array:
        return self._variables(rows, strict=False)[which]

    def _variables(self, rows: Array, *, strict: bool = True) -> Array:
        chosen = rows[:, self._polynomial + self._linear].T
        if not callable(self.trend.covariates):
            return chosen
        x = as_given(rows, self._origin, self._flat)
        values = call(self.trend.covariates, x, "covariates", strict=strict)
        if values.ndim not in (1, 2) or len(values) != len(rows):
            raise InputError(
                f"covariates gave shape {values.shape} for {len(rows)} points. "
                "Give one row a point."
            )
        return np.vstack([chosen, values.T])
