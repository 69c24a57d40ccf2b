"""The rule for linear functionals: from a structure on points to one on rows that observe them.

`taken` lists what each of an operator's functionals takes of this structure, or None for nothing.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from covary.inputs.arrays import Array, Index
from covary.inputs.functionals import VALUE, Functional, ObservationOperator, groups
from covary.parameters import Gradient
from covary.runtime.devices import on_host, to_device_of
from covary.structures.accumulation import AugmentedSDE, Lanes
from covary.structures.algebra import MAX_STATE_SIZE, MarkovComponent, Structure
from covary.structures.averages import Averaged, AveragedPairs, Boxes
from covary.structures.dynamics import Dynamics, drift_of, readout, stepped_drifts
from covary.structures.features import Features, features_of, summed
from covary.structures.formulas import Covariance

Taken = Sequence[Functional | None]


def transform(
    structure: Structure,
    operator: ObservationOperator,
    taken: Taken,
    lanes: Callable[[int], Lanes],
    *,
    invariant: bool,
) -> Structure:
    """`lanes` are those of the intervals in a column. Shifts leave an `invariant` kernel alone."""

    def covariance(source: Covariance | None, taken: Taken) -> Covariance | None:
        return (
            _ByFunctional(source, operator, taken, invariant).covariance
            if source and any(taken)
            else None
        )

    at_points = [
        None if functional is None or functional.over else functional for functional in taken
    ]
    white = covariance(structure.white, at_points)
    full_rank = covariance(structure.full_rank, taken)
    features = structure.features and transform_features(structure.features, operator, taken)
    result = replace(structure, white=white, features=features, full_rank=full_rank, components=())
    if white and sum(functional is not None for functional in at_points) > 1:
        ties = "a White term ties different readings of one point together"
        return replace(
            result, white=None, full_rank=white + full_rank if full_rank else white, obstacle=ties
        )
    for component in structure.components:
        if obstacle := obstacle_to(component, taken, lanes):
            return replace(result, obstacle=obstacle)
    return replace(
        result,
        components=tuple(
            _transform_component(c, operator, taken, lanes) for c in structure.components
        ),
    )


def obstacle_to(component: MarkovComponent, taken: Taken, lanes: Callable[[int], Lanes]) -> str:
    """Why these functionals of a component are not Markov, or "" if they are."""
    if not _is_accumulated(component, taken):
        return ""
    drift = component.dynamics.drift()
    if (
        component.weights.formula.depends_on(component.column)
        or not drift
        or drift[0].noise is None
    ):
        return "it is averaged, and the equation that drives it changes with time"
    if component.dynamics.size + len(lanes(component.column)) > MAX_STATE_SIZE:
        return "too many of the intervals overlap"
    return ""


def _is_accumulated(component: MarkovComponent, taken: Taken) -> bool:
    return any(component.column in functional.over for functional in taken if functional)


def _classes(taken: Taken) -> tuple[list[Functional | None], Index]:
    """The different ones, and the place of each among those."""
    distinct = list(dict.fromkeys(taken))
    return distinct, np.array([distinct.index(functional) for functional in taken])


def _boxes(
    operator: ObservationOperator, rows: Array, functional: Functional, covariance: Covariance
) -> Boxes:
    over = tuple(filter(covariance.depends_on, functional.over))
    return Boxes(operator.lower(rows), operator.upper(rows), over)


class _ByFunctional:
    """A covariance between rows, taken one pair of kinds at a time, on the CPU."""

    def __init__(
        self, source: Covariance, operator: ObservationOperator, taken: Taken, invariant: bool
    ) -> None:
        self._source, self._operator, self._invariant = source, operator, invariant
        (self._functionals, self._classes) = _classes(taken)
        self._derivative = cache(source.derivative)

    @property
    def covariance(self) -> Covariance:
        upper = self._operator.upper
        if self._functionals == [VALUE]:
            return self._source.after(upper, range(self._operator.columns))
        return Covariance(
            self._formula,
            self._vjp,
            placed=lambda x, spans: self._source.placed(upper(x), upper(spans)),
        )

    def _formula(self, s: Array, t: Array) -> Array:
        out = np.zeros(np.broadcast_shapes(s.shape[:-1], t.shape[:-1]))
        for where, size, part in self._parts(on_host(s), on_host(t)):
            values = part.values() if isinstance(part, AveragedPairs) else part[0](*part[1:])
            out[where] = size * values.reshape(size.shape)
        return to_device_of(out, s)

    def _vjp(self, s: Array, t: Array, weights: Array, gradient: Gradient) -> None:
        weights = on_host(weights)
        for where, size, part in self._parts(on_host(s), on_host(t)):
            if isinstance(part, AveragedPairs):
                part.vjp((weights[where] * size).ravel(), gradient)
            else:
                part[0].vjp(*part[1:], weights[where] * size, gradient)

    def _parts(self, s: Array, t: Array) -> Iterator[tuple[Any, Array, Any]]:
        operator = self._operator
        for i, j, where, left, right in self._pairs(s, t):
            a, b = self._functionals[i], self._functionals[j]
            if not (a and b and (differentiated := self._derivative(a.axes, b.axes))):
                continue
            shape = np.broadcast_shapes(left.shape[:-1], right.shape[:-1])
            size = np.broadcast_to(operator.size(left, a) * operator.size(right, b), shape)
            if not any(map(self._source.depends_on, a.over + b.over)):
                yield where, size, (differentiated, operator.upper(left), operator.upper(right))
                continue
            scales = np.broadcast_to(self._spread(left, a) * self._spread(right, b), shape).ravel()
            left, right = (x.reshape(size.size, -1) for x in np.broadcast_arrays(left, right))
            first = _boxes(operator, left, a, self._source)
            second = _boxes(operator, right, b, self._source)
            yield (
                where,
                size,
                AveragedPairs(differentiated, first, second, scales, invariant=self._invariant),
            )

    def _spread(self, rows: Array, functional: Functional) -> Array:
        differentiated = self._derivative(functional.axes, functional.axes)
        points = self._operator.upper(rows)
        return np.sqrt(abs(differentiated(points, points))) if differentiated else np.zeros(1)

    def _pairs(self, s: Array, t: Array) -> Iterator[tuple[int, int, Any, Array, Array]]:
        """Each pair of classes, where it lies in the result, and its rows."""
        left, right = (self._classes[self._operator.numbers(x)] for x in (s, t))
        if s.ndim == 3 == t.ndim and s.shape[1] == 1 == len(t):  # the rows and columns of a tile
            for i, rows in groups(left[:, 0]):
                for j, columns in groups(right[0]):
                    is_sliced = isinstance(rows, slice) or isinstance(columns, slice)
                    where = (rows, columns) if is_sliced else np.ix_(rows, columns)  # type: ignore[arg-type]
                    yield i, j, where, s[rows], t[:, columns]
            return
        pairs = left * len(self._functionals) + right
        (s, t) = np.broadcast_arrays(s, t)
        for pair in np.flatnonzero(np.bincount(pairs.ravel())).tolist():
            chosen = pairs == pair
            yield *divmod(pair, len(self._functionals)), chosen, s[chosen], t[chosen]


def transform_features(features: Features, operator: ObservationOperator, taken: Taken) -> Features:
    def of_functional(functional: Functional) -> Features | None:
        return _averaged(features.derivative(functional.axes), features, operator, functional)

    return _by_functional(
        features.rank, of_functional, operator, taken, is_constant=bool(features.levels)
    )


def _averaged(
    derived: Features | None,
    source: Features,
    operator: ObservationOperator,
    functional: Functional,
) -> Features | None:
    """On rows. `derived` is a derivative of the `source`."""
    if not derived or not any(map(source.formula.depends_on, functional.over)):
        return derived and derived.after(operator.upper, range(operator.columns))

    def over(rows: Array) -> Averaged:
        return Averaged(derived, _boxes(operator, rows, functional, source.formula))

    return features_of(
        derived.rank,
        lambda rows: over(rows).values(),
        lambda rows, weights, gradient: over(rows).vjp(weights, gradient),
    )


def _by_functional(
    rank: int,
    make: Callable[[Functional], Features | None],
    operator: ObservationOperator,
    taken: Taken,
    *,
    is_constant: bool,
) -> Features:
    functionals, classes = _classes(taken)
    made = [functional and make(functional) for functional in functionals]

    def parts(rows: Array) -> Iterator[tuple[Features, Index | slice, Array]]:
        for number, where in groups(classes[operator.numbers(rows)]):
            if (features := made[number]) and (functional := functionals[number]):
                yield features, where, operator.size(rows[where], functional)

    def values(rows: Array) -> Array:
        out = np.zeros((rank, len(rows)))
        for features, where, size in parts(rows):
            out[:, where] = features.values(rows[where]) * size
        return out

    def vjp(rows: Array, weights: Array, gradient: Gradient) -> None:
        for features, where, size in parts(rows):
            features.vjp(rows[where], weights[:, where] * size, gradient)

    if not is_constant or operator.has_boxes:
        return features_of(rank, values, vjp)
    origins = np.zeros((len(taken), operator.columns))
    table = values(operator.rows(origins, origins, np.arange(len(taken))))
    return features_of(rank, lambda rows: table.take(operator.numbers(rows), axis=1), vjp)


def _transform_component(
    component: MarkovComponent,
    operator: ObservationOperator,
    taken: Taken,
    lanes: Callable[[int], Lanes],
) -> MarkovComponent:
    column, weights, dynamics = component.column, component.weights, component.dynamics
    # In a product of states, the derivatives lie all over the state.
    width = (
        dynamics.size if any(column in functional.axes for functional in taken if functional) else 1
    )
    if _is_accumulated(component, taken):
        dynamics = AugmentedSDE(dynamics, lanes(column))
        width = dynamics.size

    def of_functional(functional: Functional) -> Features | None:
        order = functional.axes.count(column)
        others = tuple(a for a in functional.axes if a != column)
        if column in functional.over:
            factor = _averaged(weights.derivative(others), weights, operator, functional)
            return factor and _lane(component, operator, lanes(column), order) * factor
        factors = (weights.derivative(others + (column,) * (order - k)) for k in range(order + 1))
        return summed(
            _readout(component.dynamics, k, width, math.comb(order, k)) * on_rows
            for k, factor in enumerate(factors)
            if (on_rows := _averaged(factor, weights, operator, functional))
        )

    rows = _by_functional(
        width * weights.rank, of_functional, operator, taken, is_constant=bool(weights.levels)
    )
    return MarkovComponent(dynamics, rows, column, width)


def _readout(dynamics: Dynamics, order: int, width: int, factor: int) -> Features:
    """The weights of the first `width` entries of a state in a derivative of the process."""
    row = np.eye(width, 1) * factor
    if order:
        row[: dynamics.size, 0] = factor * readout(drift_of(dynamics)[0], order)

    def vjp(rows: Array, weights: Array, gradient: Gradient) -> None:
        for coefficient, F, _, step in stepped_drifts(dynamics) if order else ():
            slope = factor * readout(F, order).imag / step
            gradient.add_logarithmic(coefficient, float(slope @ weights[: len(F)].sum(axis=1)))

    return features_of(width, lambda rows: row, vjp)


def _lane(
    component: MarkovComponent, operator: ObservationOperator, lanes: Lanes, order: int
) -> Features:
    """The same for an average, which is one lane's integral over its width."""
    size = component.dynamics.size

    def values(rows: Array) -> Array:
        starts, ends = operator.lower(rows)[:, component.column], rows[:, component.column]
        out = np.zeros((size + len(lanes), len(rows)))
        out[size + lanes.of(starts, order), np.arange(len(rows))] = 1 / (ends - starts)
        return out

    return features_of(size + len(lanes), values)
