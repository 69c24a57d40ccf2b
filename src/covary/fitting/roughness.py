"""Amplitudes to start from, fitted to the squared differences of a few pairs of observations."""

from collections.abc import Sequence

import numpy as np

from covary.errors import InputError
from covary.fitting.model import Model
from covary.fitting.objective import Objective
from covary.inputs import Array, Index
from covary.kernels import Kernel

_ANCHORS = 96
_RANKS = 14
_MOST_COMPARED = 3000
_UPDATES = 8
_LEAST_SHARE = 0.03


class Roughness:
    """Pairs at all distances, from neighbours to opposite ends.

    Attributes
    ----------
    variance
        Of the values, around the mean or the trend.
    neighbours
        Some rows, and the nearest other row to each.
    roughness
        Half the mean squared difference between neighbours.
    """

    def __init__(self, objective: Objective) -> None:
        self.model: Model = objective.model
        model, data = objective.model, objective.data
        # A row with a huge error bar says little of the rest.
        errors, y = np.broadcast_to(data.errors, len(objective.y)), objective.y
        usual = 4 * float(np.median(data.errors))
        trust = np.minimum(1, usual / np.maximum(errors, 1e-300)) if usual else np.ones(len(y))
        if objective.template.trend or model.mean_slot is not None:
            y = y - np.average(y, weights=trust)
        with np.errstate(over="ignore"):
            self.variance = float(np.average(y * y, weights=trust))
        self.is_flat = self.variance <= (1e-15 * abs(data.y).max()) ** 2
        if self.is_flat:  # any scale will do
            self.variance = (1e-6 * float(abs(data.y).max())) ** 2 or 1.0
        if not 1e-200 < self.variance < 1e200:
            raise InputError(f"y is of size {abs(y).max():.1g}, too extreme to fit. Rescale it.")
        left, right, are_neighbours = _pairs(objective)
        self.neighbours = left[are_neighbours], right[are_neighbours]
        squares, weights = 0.5 * (y[left] - y[right]) ** 2, np.minimum(trust[left], trust[right])
        roughness = np.average(squares[are_neighbours], weights=weights[are_neighbours])
        self.roughness = float(roughness) or self.variance
        self._errors = 0.5 * (errors[left] + errors[right])
        # With a known mean, distances from it tell of terms that differences cannot see.
        self._alone = left[are_neighbours][: 0 if objective.template.trend else None]
        self._squares = np.append(squares, y[self._alone] ** 2) / self.variance
        self._errors = np.append(self._errors, errors[self._alone]) / self.variance
        self._count = len(left)
        rows, self._origin = objective.template.rows, objective.origin
        self._s = rows[np.concatenate([left, left, right, self._alone])]
        self._t = rows[np.concatenate([right, left, right, self._alone])]

    def sizes(self, coordinates: Array) -> Array:
        """What each term adds to each squared difference, relative to the variance."""
        model, count = self.model, self._count
        leaves = model.leaves_at(model.values(coordinates).tolist())
        kernels: Sequence[Kernel] = leaves
        if (origin := self._origin) is not None:
            kernels = [
                k.measured_from(origin[seen])
                for k, (_, seen) in zip(leaves, model.leaves, strict=True)
            ]
        values = [
            leaf.formula(self._s[:, seen], self._t[:, seen])
            for leaf, (_, seen) in zip(kernels, model.leaves, strict=True)
        ]
        products = np.empty((len(model.terms), len(self._s)))
        for row, term in enumerate(model.terms):
            products[row] = np.prod([values[number] for number in term], axis=0)
        between, left, right, alone = np.split(products, [count, 2 * count, 3 * count], axis=1)
        differences = np.maximum(0.5 * (left + right) - between, 1e-12 * left)
        return np.hstack([differences, alone]) / self.variance

    def with_amplitudes(self, coordinates: Array, free: Index) -> Array:
        """These coordinates, with the `free` amplitudes set to suit the rest."""
        model, noise = self.model, self.model.noise_at(self.model.values(coordinates).tolist())
        sizes = np.vstack(
            [self.sizes(coordinates), np.full(len(self._squares), noise / self.variance)]
        )
        is_noise = np.arange(len(model.slots)) == model.noise_slot
        powers = np.vstack([model.powers, is_noise])[:, free]
        movable = powers.any(axis=1) & (sizes.mean(axis=1) > 0)
        held, sizes = self._errors + sizes[~movable].sum(axis=0), sizes[movable]
        if not len(sizes):
            return coordinates
        # Squares are gamma distributed, and these updates raise their likelihood.
        factors, floor = 1 / sizes.mean(axis=1) / len(sizes), 1e-3 * self.roughness / self.variance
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
    index = objective.template.sites.index
    return np.arange(len(objective.y)) if index is None else np.argsort(index, kind="stable")


def spreads(rows: Array) -> Array:
    """The width of the bulk of each column, which a few far rows do not set."""
    low, high = np.quantile(rows, [0.05, 0.95], axis=0)
    return np.where(high > low, 1.1 * (high - low), np.ptp(rows, axis=0))


def in_own_spreads(rows: Array) -> Array:
    widths = spreads(rows)
    return (rows - rows.min(axis=0)) / np.where(widths > 0, widths, 1.0)


def _pairs(objective: Objective) -> tuple[Index, Index, Index]:
    """The two rows of each pair, and which pairs are of nearest neighbours."""
    order, count, rows = in_order(objective), len(objective.y), objective.template.rows
    if rows.shape[1] > 1 and count > _MOST_COMPARED:
        order, count = order[np.linspace(0, count - 1, _MOST_COMPARED).astype(int)], _MOST_COMPARED
    anchors = np.unique(np.linspace(0, count - 1, _ANCHORS).astype(int))
    ranks = np.unique(np.geomspace(1, max(1, 0.6 * count), _RANKS).astype(int))
    if rows.shape[1] == 1:
        ahead = anchors[:, None] + ranks
        others = np.where(ahead < count, ahead, abs(anchors[:, None] - ranks) % count)
    else:
        scaled = in_own_spreads(rows)[order]
        distances = sum((column[anchors, None] - column) ** 2 for column in scaled.T)
        nearest = np.argsort(np.round(np.log(distances + 1e-30), 7), axis=1, kind="stable")
        others = nearest[:, np.minimum(ranks, count - 1)]
    left = np.repeat(anchors, len(ranks))
    return order[left], order[others.ravel()], np.arange(0, len(left), len(ranks))
