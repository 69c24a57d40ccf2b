"""Where the data say that each parameter can lie. Everything here follows a change of units."""

import math
from functools import cached_property

import numpy as np

from covary.fitting.model.objective import Objective
from covary.fitting.model.slots import Slot
from covary.fitting.search.periodogram import likely_periods
from covary.fitting.search.roughness import Roughness, spreads
from covary.inputs.arrays import Array
from covary.kernels.geometry import chords, on_globe

_LONGEST = 1e4  # times the span of the data
_AMPLITUDES = (1e-18, 1e8)  # times the variance of the data
_PERIODS = 12


class Ranges:
    """Coordinates `u` are the slots' logarithms or values. The search moves `z`.

    Attributes
    ----------
    usual
        Shape (2, slots): the range of `u` that starts are taken from.
    limits
        Shape (2, slots): how far `z` may go.
    basis
        u = basis @ z. It takes units out of the mean, and out of a Hurst exponent, which changes
        the units of its variance.
    """

    def __init__(self, objective: Objective) -> None:
        self.objective, self.model = objective, objective.model
        self.pairs, slots = Roughness(objective), objective.model.slots
        self.amplitudes = np.flatnonzero([slot.power for slot in slots])
        ranges = np.array([self._range(slot) for slot in slots]).reshape(-1, 4).T
        self.usual, limits = ranges[:2], ranges[2:]
        self.bounds = np.array([slot.bounds for slot in slots]).reshape(-1, 2).T
        self.given = np.array([np.nan if s.start is None else s.coordinate(s.start) for s in slots])

        middle = self.usual.mean(axis=0)
        reference = self._amplitudes_of_unit_size(middle)
        self.usual += reference
        limits += reference
        self.basis = np.eye(len(slots))
        for number, slot in enumerate(slots):
            if slot.search.kind == "mean":
                self.basis[number, number] = math.sqrt(self.pairs.variance)
            elif slot.search.kind == "angle":
                self.basis[number, number] = 45.0
            elif slot.search.kind == "fraction":
                moved = self._amplitudes_of_unit_size(middle + 0.25 * self.basis[:, number])
                self.basis[:, number] += 4 * (moved - reference) * np.isinf(self.bounds).all(axis=0)

        # Limits are those at the middle of the usual range, and move with the basis from there.
        middle = self.usual.mean(axis=0)
        limits = (
            np.array(
                [self._limits(slot, *ends) for slot, ends in zip(slots, limits.T, strict=True)]
            )
            .reshape(-1, 2)
            .T
        )
        self.limits = self.to_z(middle) + (limits - middle) / self.basis.diagonal()
        # If bounds shut out the usual range, starts are taken from all that they allow.
        usual = np.clip(self.usual, *limits)
        self.usual = np.where(
            (usual[0] == usual[1]) & np.isfinite(self.bounds).all(axis=0), limits, usual
        )

    def to_z(self, u: Array) -> Array:
        return self._inverse @ u

    def within(self, u: Array) -> Array:
        return self.basis @ self.to_z(u).clip(*self.limits)

    def sides(self, u: Array) -> Array:
        """-1 for each slot at its lower limit, 1 at its upper, and else 0."""
        z, (low, high) = self.to_z(u), self.limits
        return (z > high - 1e-7) * 1.0 - (z < low + 1e-7)

    def periods(self, slot: Slot, rows: Array, y: Array) -> Array:
        """Coordinates for a period in `y`, the likeliest first. Its bounds may leave none."""
        column = max(slot.columns, key=lambda column: self._spans[column])
        if not np.ptp(rows[:, column]):
            return np.empty(0)
        peaks = np.log(likely_periods(rows[:, column], y, self._closest[column], 4 * _PERIODS))
        low, high = slot.bounds
        return peaks[(low <= peaks) & (peaks <= high)][:_PERIODS]

    def _range(self, slot: Slot) -> tuple[float, ...]:
        """The usual ends and the limits. For an amplitude, relative to one that fits the data."""
        kind, pairs = slot.search.kind, self.pairs
        if kind == "mean":
            mean, deviation = self.objective.y.mean(), math.sqrt(pairs.variance)
            return mean, mean, mean - 1e4 * deviation, mean + 1e4 * deviation
        if slot.power:
            low, high = _AMPLITUDES
            if slot.places[0].leaf is None and self.objective.needs_noise:
                low = min(1e-8, 1e-4 * pairs.roughness)
            return 0, 0, math.log(low) / slot.power, math.log(high) / slot.power
        if kind in ("shape", "fraction", "correlation", "angle", "weight"):
            return tuple(map(slot.coordinate, slot.search.usual + slot.search.limits))
        if getattr(self.model.leaves[slot.places[0].leaf or 0][0], "lonlat", None):
            return self._range_in_km(
                self.objective.data.points.values[:, self.model.leaves[slot.places[0].leaf or 0][1]]
            )
        columns = [column for column in slot.columns if self._spans[column]]
        span, closest = math.hypot(*self._spans[columns]), self._closest[columns].min()
        # In several columns, neighbours are further apart than they are along any one.
        seen = sorted({c for p in slot.places for c in self.model.leaves[p.leaf or 0][1]})
        usual = float(2 * closest), float(span)
        if len(seen) > 1:
            widths = spreads(self._rows[:, seen])
            left, right = (self._rows[rows][:, seen] for rows in pairs.neighbours)
            gaps = np.linalg.norm((left - right) / np.where(widths > 0, widths, 1.0), axis=1)
            nearest = float(np.median(gaps[gaps > 0])) if gaps.any() else 1.0
            reach = math.sqrt(len(seen))
            shortest = min(0.5 * reach * len(self._rows) ** (-1 / len(seen)), 2 * nearest)
            width = math.sqrt(np.mean(spreads(self._rows[:, columns]) ** 2))
            usual = shortest * width, reach * width
        ends = np.log([*sorted(usual), closest / 10, _LONGEST * span])
        return tuple(-ends[[1, 0, 3, 2]] if kind == "rate" else ends)

    def _range_in_km(self, places: Array) -> tuple[float, ...]:
        span = float(np.linalg.norm(np.ptp(on_globe(places), axis=0))) or 1.0
        gaps = chords(*(places[rows] for rows in self.pairs.neighbours))
        nearest = float(np.median(gaps[gaps > 0])) if gaps.any() else span
        return tuple(np.log([min(2 * nearest, span), span, nearest / 100, _LONGEST * span]))

    @staticmethod
    def _limits(slot: Slot, low: float, high: float) -> tuple[float, float]:
        """Bounds that were given stand instead of ours, and a given start is within reach."""
        if slot.start is not None:
            start, room = slot.coordinate(slot.start), 2.0 * slot.logarithmic
            low, high = min(low, start - room), max(high, start + room)
        least, most = slot.bounds
        is_set = [slot.domain[0] < bound < slot.domain[1] for bound in (least, most)]
        room = min(high - low, 10.0) if slot.logarithmic else 0.0
        return least if is_set[0] else min(low, most - room), most if is_set[1] else max(
            high, least + room
        )

    def _amplitudes_of_unit_size(self, coordinates: Array) -> Array:
        """How far each amplitude must move for its terms to vary as much as the data."""
        model, move = self.model, np.zeros(len(coordinates))
        sizes = self.pairs.sizes(coordinates).mean(axis=1)
        if (shown := sizes > 0).any():
            powers = model.powers[shown][:, self.amplitudes]
            move[self.amplitudes] = np.linalg.lstsq(powers, -np.log(sizes[shown]))[0]
        if model.noise.slots:
            move[model.noise.slots] = np.log(self.pairs.variances)
        return move

    @cached_property
    def _inverse(self) -> Array:
        # The basis is a scaling and a shear, and this inverse is exact in any units.
        shear = self.basis / self.basis.diagonal() - np.eye(len(self.basis))
        return (np.eye(len(shear)) - shear) / self.basis.diagonal()[:, None]

    @cached_property
    def _rows(self) -> Array:
        return self.objective.points.from_origin

    @cached_property
    def _spans(self) -> Array:
        return np.ptp(self._rows, axis=0)

    @cached_property
    def _closest(self) -> Array:
        """A small spacing in each column, which a few near repeats do not set."""
        gaps = np.diff(np.sort(self._rows, axis=0), axis=0).T
        apart = [each[each > 1e-12 * span] for each, span in zip(gaps, self._spans, strict=True)]
        return np.array([np.quantile(each, 0.1) if len(each) else 0.0 for each in apart])
