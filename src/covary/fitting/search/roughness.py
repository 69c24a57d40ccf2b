"""Amplitudes to start from, fitted to the squared differences of a few pairs of observations."""

from dataclasses import replace
from functools import reduce

import numpy as np

from covary.errors import InputError
from covary.fitting.model.identifiability import structure_of
from covary.fitting.model.model import Model
from covary.fitting.model.objective import Objective
from covary.inputs.arrays import Array, Index
from covary.inputs.functionals import groups

_ANCHORS = 96
_RANKS = 14
_MOST_COMPARED = 3000
_UPDATES = 8
_LEAST_SHARE = 0.03


class _Pairs:
    """Among some rows of one unit, at all distances. Squares are relative to the variance."""

    def __init__(self, objective: Objective, rows: Index) -> None:
        data, trend = objective.data, objective.template.binding.trend
        # A row with a huge error bar says little of the rest.
        errors, y = np.broadcast_to(data.errors, len(objective.y))[rows], objective.y[rows]
        usual = 4 * float(np.median(errors))
        trust = np.minimum(1, usual / np.maximum(errors, 1e-300)) if usual else np.ones(len(y))
        if trend or objective.model.mean.slots:
            y = y - np.average(y, weights=trust)
        with np.errstate(over="ignore"):
            self.variance = float(np.average(y * y, weights=trust))
        self.is_flat = self.variance <= (1e-15 * abs(data.y[rows]).max()) ** 2
        if self.is_flat:  # any scale will do
            self.variance = (1e-6 * float(abs(data.y[rows]).max())) ** 2 or 1.0
        if not 1e-200 < self.variance < 1e200:
            raise InputError(f"y is of size {abs(y).max():.1g}, too extreme to fit. Rescale it.")
        left, right, near = _pairs(objective.points.from_origin[rows])
        squares, weights = 0.5 * (y[left] - y[right]) ** 2, np.minimum(trust[left], trust[right])
        self.roughness = (
            float(np.average(squares[near], weights=weights[near])) / self.variance or 1.0
        )
        self.neighbours = rows[left[near]], rows[right[near]]
        # With a known mean, distances from it tell of terms that differences cannot see.
        alone = left[near][: 0 if trend else None]
        self.squares = np.append(squares, y[alone] ** 2) / self.variance
        self.errors = np.append(0.5 * (errors[left] + errors[right]), errors[alone]) / self.variance
        self.left, self.right = (rows[np.append(side, alone)] for side in (left, right))
        self.is_pair = np.arange(len(self.left)) < len(left)


class Roughness:
    """Pairs of like observations, from neighbours to opposite ends.

    Attributes
    ----------
    variances, variance
        Of the values of each unit, around the mean or the trend, and of the first.
    neighbours
        Some rows, and the nearest other row to each.
    roughness
        Half the mean squared difference between neighbours, over the variance. The least unit's.
    """

    def __init__(self, objective: Objective) -> None:
        self.model: Model = objective.model
        order, self._objective = in_order(objective), objective
        noise_groups = [
            _Pairs(objective, order[rows]) for _, rows in groups(objective.noise.groups[order])
        ]
        self.variances = np.array([noise_group.variance for noise_group in noise_groups])
        self.variance = noise_groups[0].variance
        self.is_flat = all(noise_group.is_flat for noise_group in noise_groups)
        self.roughness = min(noise_group.roughness for noise_group in noise_groups)
        self.neighbours = tuple(np.hstack([noise_group.neighbours for noise_group in noise_groups]))
        self._squares, self._errors, self._is_pair, left, right = (
            np.concatenate([getattr(noise_group, name) for noise_group in noise_groups])
            for name in ("squares", "errors", "is_pair", "left", "right")
        )
        self._as_points = points = objective.points
        if points.row_functionals:  # for a start, an average is much like a value
            functionals = tuple(
                kind._replace(over=()) for kind in points.row_functionals.functionals
            )
            self._as_points = replace(
                points, row_functionals=replace(points.row_functionals, functionals=functionals)
            )
        self._groups, rows = objective.noise.groups[left], self._as_points.rows
        self._s = rows[np.concatenate([left, left, right])]
        self._t = rows[np.concatenate([right, left, right])]
        outputs = np.array([noise_group.output or 0 for noise_group in self.model.noise.groups])[
            self._groups
        ]
        self._by_output = outputs == np.arange(max(1, len(self.model.outputs)))[:, None]

    def sizes(self, coordinates: Array) -> Array:
        """What each row of the model's `powers` adds to each squared difference."""
        between, left, right = (
            self._terms(coordinates).reshape(-1, 3, len(self._groups)).swapaxes(0, 1)
        )
        differences = np.maximum(0.5 * (left + right) - between, 1e-12 * left)
        sizes = np.where(self._is_pair, differences, left) / self.variances[self._groups]
        return (sizes[:, None] * self._by_output).reshape(-1, len(self._groups))

    def _terms(self, coordinates: Array) -> Array:
        model, objective = self.model, self._objective
        leaves = model.kernel.leaves_at(model.table.values(coordinates).tolist())
        factors = [(leaf, seen) for leaf, (_, seen) in zip(leaves, model.leaves, strict=True)]
        out = np.empty((len(model.terms), len(self._s)))
        if not self._as_points.operator.is_plain:
            for row, term in zip(out, model.terms, strict=True):
                structure_of_term = structure_of([factors[n] for n in term], self._as_points)
                row[:] = structure_of_term.total(self._s, self._t)
            return out
        origin = objective.origin
        values = [
            (leaf if origin is None else leaf.measured_from(origin[seen])).formula(
                self._s[:, seen], self._t[:, seen]
            )
            for leaf, seen in factors
        ]
        for row, term in zip(out, model.terms, strict=True):
            row[:] = reduce(np.multiply, [values[number] for number in term])
        return out

    def with_amplitudes(self, coordinates: Array, free: Index) -> Array:
        """These coordinates, with the `free` amplitudes set to suit the rest."""
        model, noise_groups = self.model, np.arange(len(self.variances))[:, None]
        noises = model.noise.levels_at(model.table.values(coordinates).tolist()) / self.variances
        sizes = np.vstack(
            [self.sizes(coordinates), noises[:, None] * (self._groups == noise_groups)]
        )
        is_noise = np.zeros((len(noise_groups), len(model.slots)))
        is_noise[range(len(model.noise.slots)), model.noise.slots] = 1
        powers = np.vstack([model.powers, is_noise])[:, free]
        movable = powers.any(axis=1) & (sizes.mean(axis=1) > 0)
        held, sizes = self._errors + sizes[~movable].sum(axis=0), sizes[movable]
        if not len(sizes):
            return coordinates
        # Squares are gamma distributed, and these updates raise their likelihood.
        factors, floor = 1 / sizes.mean(axis=1) / len(sizes), 1e-3 * self.roughness
        for _ in range(_UPDATES):
            inverse = 1 / (held + factors @ sizes + floor)
            factors *= (sizes @ ((self._squares + floor) * inverse**2)) / (sizes @ inverse)
        # Each term keeps a say at some distance, or the search could never bring it back.
        shares = (factors[:, None] * sizes * inverse).max(axis=1)
        factors *= np.maximum(1, _LEAST_SHARE / shares)
        moved = coordinates.copy()
        moved[free] += np.linalg.lstsq(powers[movable], np.log(factors))[0]
        return moved


def in_order(objective: Objective) -> Index:
    """The rows sorted by their points, so that the order they came in has no say."""
    index = objective.template.unique.index
    return np.arange(len(objective.y)) if index is None else np.argsort(index, kind="stable")


def spreads(rows: Array) -> Array:
    """The width of the bulk of each column, which a few far rows do not set."""
    low, high = np.quantile(rows, [0.05, 0.95], axis=0)
    return np.where(high > low, 1.1 * (high - low), np.ptp(rows, axis=0))


def standardised(rows: Array) -> Array:
    widths = spreads(rows)
    return (rows - rows.min(axis=0)) / np.where(widths > 0, widths, 1.0)


def _pairs(rows: Array) -> tuple[Index, Index, Index]:
    """The two of these sorted rows in each pair, and which pairs are of nearest neighbours."""
    order, count = np.arange(len(rows)), len(rows)
    if rows.shape[1] > 1 and count > _MOST_COMPARED:
        order, count = order[np.linspace(0, count - 1, _MOST_COMPARED).astype(int)], _MOST_COMPARED
    anchors = np.unique(np.linspace(0, count - 1, _ANCHORS).astype(int))
    ranks = np.unique(np.geomspace(1, max(1, 0.6 * count), _RANKS).astype(int))
    if rows.shape[1] == 1:
        ahead = anchors[:, None] + ranks
        others = np.where(ahead < count, ahead, abs(anchors[:, None] - ranks) % count)
    else:
        scaled = standardised(rows)[order]
        distances = sum((column[anchors, None] - column) ** 2 for column in scaled.T)
        nearest = np.argsort(np.round(np.log(distances + 1e-30), 7), axis=1, kind="stable")
        others = nearest[:, np.minimum(ranks, count - 1)]
    left = np.repeat(anchors, len(ranks))
    return order[left], order[others.ravel()], np.arange(0, len(left), len(ranks))
