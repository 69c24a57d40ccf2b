"""The rule for linear readings: from a structure on points to one on rows of several kinds.

`seen` lists what each of a scheme's kinds takes of this structure, or None if it takes nothing.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from covary.devices import beside, on_host
from covary.inputs import Array, Index
from covary.parameters import Gradient
from covary.readings import VALUE, Kind, Scheme, groups
from covary.structures.accumulation import Accumulating, Lanes
from covary.structures.algebra import MAX_STATE_SIZE, Chain, Structure
from covary.structures.averages import Averaged, AveragedPairs, Boxes
from covary.structures.dynamics import Dynamics, drift_of, readout, stepped_drifts
from covary.structures.features import Features, features_of, summed
from covary.structures.formulas import Covariance

Seen = Sequence[Kind | None]


def read(
    structure: Structure,
    scheme: Scheme,
    seen: Seen,
    lanes: Callable[[int], Lanes],
    *,
    invariant: bool,
) -> Structure:
    """`lanes` are those of the intervals in a column. Shifts leave an `invariant` kernel alone."""

    def covariance(own: Covariance | None, seen: Seen) -> Covariance | None:
        return _ByKind(own, scheme, seen, invariant).covariance if own and any(seen) else None

    at_points = [None if kind is None or kind.over else kind for kind in seen]
    white, rest = covariance(structure.white, at_points), covariance(structure.rest, seen)
    features = structure.features and read_features(structure.features, scheme, seen)
    result = replace(structure, white=white, features=features, rest=rest, chains=())
    if white and sum(kind is not None for kind in at_points) > 1:
        ties = "a White term ties different readings of one point together"
        return replace(result, white=None, rest=white + rest if rest else white, obstacle=ties)
    for chain in structure.chains:
        if obstacle := obstacle_to(chain, seen, lanes):
            return replace(result, obstacle=obstacle)
    return replace(
        result, chains=tuple(_read_chain(c, scheme, seen, lanes) for c in structure.chains)
    )


def obstacle_to(chain: Chain, seen: Seen, lanes: Callable[[int], Lanes]) -> str:
    """Why these readings of a chain are not Markov, or "" if they are."""
    if not _is_accumulated(chain, seen):
        return ""
    drift = chain.dynamics.drift()
    if chain.weights.formula.depends_on(chain.column) or not drift or drift[0].noise is None:
        return "it is averaged, and the equation that drives it changes with time"
    if chain.dynamics.size + len(lanes(chain.column)) > MAX_STATE_SIZE:
        return "too many of the intervals overlap"
    return ""


def _is_accumulated(chain: Chain, seen: Seen) -> bool:
    return any(chain.column in kind.over for kind in seen if kind)


def _classes(seen: Seen) -> tuple[list[Kind | None], Index]:
    """The different ones, and the place of each among those."""
    distinct = list(dict.fromkeys(seen))
    return distinct, np.array([distinct.index(kind) for kind in seen])


def _boxes(scheme: Scheme, rows: Array, kind: Kind, covariance: Covariance) -> Boxes:
    over = tuple(filter(covariance.depends_on, kind.over))
    return Boxes(scheme.lower(rows), scheme.upper(rows), over)


class _ByKind:
    """A covariance between rows, taken one pair of kinds at a time, on the CPU."""

    def __init__(self, own: Covariance, scheme: Scheme, seen: Seen, invariant: bool) -> None:
        self._own, self._scheme, self._invariant = own, scheme, invariant
        (self._kinds, self._classes), self._derivative = _classes(seen), cache(own.derivative)

    @property
    def covariance(self) -> Covariance:
        upper = self._scheme.upper
        if self._kinds == [VALUE]:
            return self._own.after(upper, range(self._scheme.columns))
        return Covariance(
            self._formula,
            self._pull,
            placed=lambda x, spans: self._own.placed(upper(x), upper(spans)),
        )

    def _formula(self, s: Array, t: Array) -> Array:
        out = np.zeros(np.broadcast_shapes(s.shape[:-1], t.shape[:-1]))
        for where, size, part in self._parts(on_host(s), on_host(t)):
            values = part.values() if isinstance(part, AveragedPairs) else part[0](*part[1:])
            out[where] = size * values.reshape(size.shape)
        return beside(out, s)

    def _pull(self, s: Array, t: Array, weights: Array, gradient: Gradient) -> None:
        weights = on_host(weights)
        for where, size, part in self._parts(on_host(s), on_host(t)):
            if isinstance(part, AveragedPairs):
                part.pull((weights[where] * size).ravel(), gradient)
            else:
                part[0].pull(*part[1:], weights[where] * size, gradient)

    def _parts(self, s: Array, t: Array) -> Iterator[tuple[Any, Array, Any]]:
        scheme = self._scheme
        for i, j, where, left, right in self._pairs(s, t):
            a, b = self._kinds[i], self._kinds[j]
            if not (a and b and (own := self._derivative(a.axes, b.axes))):
                continue
            shape = np.broadcast_shapes(left.shape[:-1], right.shape[:-1])
            size = np.broadcast_to(scheme.size(left, a) * scheme.size(right, b), shape)
            if not any(map(self._own.depends_on, a.over + b.over)):
                yield where, size, (own, scheme.upper(left), scheme.upper(right))
                continue
            scales = np.broadcast_to(self._spread(left, a) * self._spread(right, b), shape).ravel()
            left, right = (x.reshape(size.size, -1) for x in np.broadcast_arrays(left, right))
            first, second = _boxes(scheme, left, a, self._own), _boxes(scheme, right, b, self._own)
            yield where, size, AveragedPairs(own, first, second, scales, invariant=self._invariant)

    def _spread(self, rows: Array, kind: Kind) -> Array:
        own, points = self._derivative(kind.axes, kind.axes), self._scheme.upper(rows)
        return np.sqrt(abs(own(points, points))) if own else np.zeros(1)

    def _pairs(self, s: Array, t: Array) -> Iterator[tuple[int, int, Any, Array, Array]]:
        """Each pair of classes, where it lies in the result, and its rows."""
        left, right = (self._classes[self._scheme.numbers(x)] for x in (s, t))
        if s.ndim == 3 == t.ndim and s.shape[1] == 1 == len(t):  # the rows and columns of a tile
            for i, rows in groups(left[:, 0]):
                for j, columns in groups(right[0]):
                    is_sliced = isinstance(rows, slice) or isinstance(columns, slice)
                    where = (rows, columns) if is_sliced else np.ix_(rows, columns)  # type: ignore[arg-type]
                    yield i, j, where, s[rows], t[:, columns]
            return
        pairs, (s, t) = left * len(self._kinds) + right, np.broadcast_arrays(s, t)
        for pair in np.flatnonzero(np.bincount(pairs.ravel())).tolist():
            chosen = pairs == pair
            yield *divmod(pair, len(self._kinds)), chosen, s[chosen], t[chosen]


def read_features(features: Features, scheme: Scheme, seen: Seen) -> Features:
    def own(kind: Kind) -> Features | None:
        return _averaged(features.derivative(kind.axes), features, scheme, kind)

    return _by_kind(features.rank, own, scheme, seen, is_constant=bool(features.levels))


def _averaged(
    own: Features | None, source: Features, scheme: Scheme, kind: Kind
) -> Features | None:
    """On rows. `own` is a derivative of the `source`."""
    if not own or not any(map(source.formula.depends_on, kind.over)):
        return own and own.after(scheme.upper, range(scheme.columns))

    def over(rows: Array) -> Averaged:
        return Averaged(own, _boxes(scheme, rows, kind, source.formula))

    return features_of(
        own.rank,
        lambda rows: over(rows).values(),
        lambda rows, weights, gradient: over(rows).pull(weights, gradient),
    )


def _by_kind(
    rank: int,
    make: Callable[[Kind], Features | None],
    scheme: Scheme,
    seen: Seen,
    *,
    is_constant: bool,
) -> Features:
    kinds, classes = _classes(seen)
    made = [kind and make(kind) for kind in kinds]

    def parts(rows: Array) -> Iterator[tuple[Features, Index | slice, Array]]:
        for number, where in groups(classes[scheme.numbers(rows)]):
            if (own := made[number]) and (kind := kinds[number]):
                yield own, where, scheme.size(rows[where], kind)

    def values(rows: Array) -> Array:
        out = np.zeros((rank, len(rows)))
        for own, where, size in parts(rows):
            out[:, where] = own.values(rows[where]) * size
        return out

    def pull(rows: Array, weights: Array, gradient: Gradient) -> None:
        for own, where, size in parts(rows):
            own.pull(rows[where], weights[:, where] * size, gradient)

    if not is_constant or scheme.has_boxes:
        return features_of(rank, values, pull)
    origins = np.zeros((len(seen), scheme.columns))
    table = values(scheme.rows(origins, origins, np.arange(len(seen))))
    return features_of(rank, lambda rows: table.take(scheme.numbers(rows), axis=1), pull)


def _read_chain(chain: Chain, scheme: Scheme, seen: Seen, lanes: Callable[[int], Lanes]) -> Chain:
    column, weights, dynamics = chain.column, chain.weights, chain.dynamics
    # In a product of states, the derivatives lie all over the state.
    width = dynamics.size if any(column in kind.axes for kind in seen if kind) else 1
    if _is_accumulated(chain, seen):
        dynamics = Accumulating(dynamics, lanes(column))
        width = dynamics.size

    def own(kind: Kind) -> Features | None:
        order, others = kind.axes.count(column), tuple(a for a in kind.axes if a != column)
        if column in kind.over:
            factor = _averaged(weights.derivative(others), weights, scheme, kind)
            return factor and _lane(chain, scheme, lanes(column), order) * factor
        factors = (weights.derivative(others + (column,) * (order - k)) for k in range(order + 1))
        return summed(
            _readout(chain.dynamics, k, width, math.comb(order, k)) * on_rows
            for k, factor in enumerate(factors)
            if (on_rows := _averaged(factor, weights, scheme, kind))
        )

    rows = _by_kind(width * weights.rank, own, scheme, seen, is_constant=bool(weights.levels))
    return Chain(dynamics, rows, column, width)


def _readout(dynamics: Dynamics, order: int, width: int, factor: int) -> Features:
    """The weights of the first `width` entries of a state in a derivative of the process."""
    row = np.eye(width, 1) * factor
    if order:
        row[: dynamics.size, 0] = factor * readout(drift_of(dynamics)[0], order)

    def pull(rows: Array, weights: Array, gradient: Gradient) -> None:
        for coefficient, F, _, step in stepped_drifts(dynamics) if order else ():
            slope = factor * readout(F, order).imag / step
            gradient.add(coefficient, float(slope @ weights[: len(F)].sum(axis=1)))

    return features_of(width, lambda rows: row, pull)


def _lane(chain: Chain, scheme: Scheme, lanes: Lanes, order: int) -> Features:
    """The same for an average, which is one lane's integral over its width."""
    size = chain.dynamics.size

    def values(rows: Array) -> Array:
        starts, ends = scheme.lower(rows)[:, chain.column], rows[:, chain.column]
        out = np.zeros((size + len(lanes), len(rows)))
        out[size + lanes.of(starts, order), np.arange(len(rows))] = 1 / (ends - starts)
        return out

    return features_of(size + len(lanes), values)
