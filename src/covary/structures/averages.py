"""Covariances and features averaged over boxes, by cubature. Corners have shape (n, d)."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from covary.errors import InputError
from covary.inputs.arrays import Array, Index
from covary.inputs.functionals import Axes
from covary.parameters import Gradient
from covary.structures.cubature import MOST_AXES, Cells, Nodes, integrate, sums
from covary.structures.features import Features
from covary.structures.formulas import Covariance


class Boxes(NamedTuple):
    """They have a width in the columns `over`, and in no other that matters."""

    lower: Array
    upper: Array
    over: Axes


@dataclass(frozen=True)
class Averaged:
    """Features, averaged over each box."""

    features: Features
    boxes: Boxes

    def values(self) -> Array:
        return sums(self._pieces(), self.features.rank, len(self.boxes.lower))

    def vjp(self, weights: Array, gradient: Gradient) -> None:
        for owners, nodes in self._pieces():
            spread = weights[:, owners, None] * nodes.weights
            self.features.vjp(nodes.places[0], spread.reshape(len(weights), -1), gradient)

    def _pieces(self) -> Iterator[tuple[Index, Nodes]]:
        lower, upper, over = self.boxes

        def integrand(owners: Index, fractions: Array) -> Nodes:
            points = upper[owners].repeat(fractions.shape[2], axis=0)
            for column, fraction in zip(over, fractions, strict=True):
                low, high = lower[owners, column, None], upper[owners, column, None]
                points[:, column] = np.minimum(low + (high - low) * fraction, high).ravel()
            values = self.features.at(points).reshape(-1, *fractions.shape[1:])
            return Nodes(values, np.ones(1), (points,))

        _require_few(len(over))
        zeros = np.zeros((len(over), len(lower)))
        return integrate(
            integrand, Cells(np.arange(len(lower)), zeros, zeros + 1), zeros[0], len(over)
        )


class AveragedPairs:
    """A covariance, averaged over each pair of boxes.

    In each column the variable is the lag, measured from its least value. Its density is a
    trapezium, and a covariance has its cusp where the lag is 0, so cells are cut at those corners.
    Unless the covariance is `invariant` under shifts, a second variable runs along each lag.
    """

    def __init__(
        self, covariance: Covariance, s: Boxes, t: Boxes, scales: Array, *, invariant: bool
    ) -> None:
        self._covariance, self._s, self._t, self._scales = covariance, s, t, scales
        self._invariant, self._columns = invariant, sorted({*s.over, *t.over})
        self._both = [column for column in s.over if column in t.over]
        _require_few(len(self._columns) + len(self._both) * (not invariant))
        self._least = s.lower - t.upper
        self._widths = s.upper - s.lower, t.upper - t.lower
        self._distinct = self._copies = np.arange(len(scales))
        if invariant and len(self._columns) > 1:  # the blocks of a grid have few different lags
            table = np.hstack([self._least, *self._widths])
            keys = table.view(f"V{table.itemsize * table.shape[1]}").ravel()
            _, self._distinct, copies = np.unique(keys, return_index=True, return_inverse=True)
            self._copies = self._distinct[copies]

    def values(self) -> Array:
        return sums(self._pieces(), 1, len(self._scales))[0, self._copies]

    def vjp(self, weights: Array, gradient: Gradient) -> None:
        totals = np.bincount(self._copies, weights, len(weights))
        for owners, nodes in self._pieces():
            s, t = nodes.places
            self._covariance.vjp(s, t, nodes.weights * totals[owners, None], gradient)

    def _pieces(self) -> Iterator[tuple[Index, Nodes]]:
        return integrate(self._integrand, self._cells(), self._scales, len(self._columns))

    def _cells(self) -> Cells:
        owners, spans = self._distinct, []
        for column in self._columns:
            a, b = (widths[owners, column] for widths in self._widths)
            cusp = np.clip(-self._least[owners, column], 0, a + b)
            cuts = np.sort([0 * a, a, b, a + b, cusp], axis=0)
            pieces = [
                (cuts[k], cuts[k + 1], cuts[k + 1] - cuts[k] > 1e-15 * (a + b)) for k in range(4)
            ]
            spans.append([piece for piece in pieces if piece[2].any()])
        if not self._invariant:
            ones = np.ones(len(owners))
            spans += [[(0 * ones, ones, ones > 0)]] * len(self._both)
        cells = []
        for chosen in product(*spans):
            low, high, is_wide = map(np.array, zip(*chosen, strict=True))
            cells.append(Cells(owners, low, high).take(np.flatnonzero(is_wide.all(axis=0))))
        return Cells(*(np.concatenate(each, axis=-1) for each in zip(*cells, strict=True)))

    def _integrand(self, owners: Index, variables: Array) -> Nodes:
        def at_nodes(corners: Array) -> Array:  # a column at a time, as the quick loops like it
            return corners[owners].T[:, :, None].repeat(variables.shape[2], axis=2)

        s = at_nodes(self._least if self._invariant else self._s.lower)
        density = np.ones(1)
        t = np.zeros(s.shape) if self._invariant else at_nodes(self._t.upper)
        along = iter(variables[len(self._columns) :])
        for column, lag in zip(self._columns, variables, strict=False):
            a, b = (widths[owners, column, None] for widths in self._widths)
            if column in self._both:
                overlap = np.minimum(np.minimum(lag, a + b - lag), np.minimum(a, b))
                density = density * (overlap / a / b)
            else:
                density = density / (a + b)
            if self._invariant:
                s[column] += lag
                continue
            into_s = np.maximum(lag - b, 0) + (next(along) * overlap if column in self._both else 0)
            s[column] = np.minimum(s[column] + into_s, self._s.upper[owners, column, None])
            t[column] = np.maximum(t[column] - (lag - into_s), self._t.lower[owners, column, None])
        places = s.transpose(1, 2, 0), t.transpose(1, 2, 0)
        return Nodes(self._covariance(*places)[None], density, places)


def _require_few(axes: int) -> None:
    if axes > MOST_AXES:
        raise InputError(
            f"An average can be over at most {MOST_AXES} columns, or {MOST_AXES // 2} if the "
            "kernel is not stationary. Give the others no width."
        )
