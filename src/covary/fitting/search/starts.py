"""Candidate starts, from what was given and from the data, screened by one evaluation each."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from covary.fitting.model.objective import Objective
from covary.fitting.search.ranges import Ranges
from covary.inference.gaussian import Mask
from covary.inputs.arrays import Array


class Candidate(NamedTuple):
    value: float
    coordinates: Array


Peaks = dict[int, Array]
"""Likely coordinates for each slot that is an unknown period."""


def _best_first(points: list[Candidate]) -> list[Candidate]:
    # Rounding keeps the order of equals the same in any units.
    best = max(-1e300, *(point.value for point in points))
    return sorted(points, key=lambda point: round(min(best - point.value, 1e300), 5))


class Starts:
    """`objective` may be for fewer rows than the ranges are."""

    def __init__(self, ranges: Ranges, objective: Objective) -> None:
        self.ranges, self.objective, self.slots = ranges, objective, ranges.model.slots
        self._rng = np.random.default_rng(0)  # a fixed design, so that fits repeat
        self.periods = [n for n, slot in enumerate(self.slots) if slot.search.kind == "period"]
        self.shapes = [
            n
            for n, s in enumerate(self.slots)
            if not s.power and s.search.kind not in ("correlation", "weight", "mean")
        ]
        self.keys = list(dict.fromkeys(self.slots[number].key for number in self.shapes))

    def screened(self, count: int, *, as_given: bool) -> list[Candidate]:
        """The best first. Given periods are always kept, and other values if `as_given`."""
        held = np.isfinite(self.ranges.given)
        if not as_given:
            held &= np.isin(np.arange(len(held)), self.periods)
        if held[self.shapes].all():
            count = 1
        base = np.where(held, self.ranges.given, self.ranges.usual.mean(axis=0))
        return self.around(base, ~held, count, self._peaks)

    def renewed(self, base: Array, free: Mask) -> list[Candidate]:
        """With some slots afresh. Their periods come from the data, or from what `base` misses."""
        if not free[self.periods].any():
            return self.around(base, free, 12)
        missed = self._peaks_in(self.objective, self.objective.unexplained(base))
        points = self.around(base, free, 16, self._peaks) + self.around(base, free, 12, missed)
        return _best_first(points)

    def around(
        self, base: Array, free: Mask, count: int, peaks: Peaks | None = None
    ) -> list[Candidate]:
        """Candidates that differ from `base` in the `free` slots alone, the best first."""
        ranges, points = self.ranges, []
        amplitudes = np.array([n for n in ranges.amplitudes if free[n]], dtype=np.intp)
        for candidate in self._shapes(count, peaks or {}):
            coordinates = ranges.within(np.where(free, candidate, base))
            with np.errstate(all="ignore"):
                suited = ranges.pairs.with_amplitudes(coordinates, amplitudes)
            coordinates = ranges.within(suited if np.isfinite(suited).all() else coordinates)
            points.append(
                self._scored(coordinates, rescale=len(amplitudes) == len(ranges.amplitudes))
            )
        return _best_first(points)

    @cached_property
    def _peaks(self) -> Peaks:
        return self._peaks_in(self.ranges.objective, self.ranges.objective.y)

    def _peaks_in(self, objective: Objective, y: Array) -> Peaks:
        commonest = objective.noise.groups == np.bincount(objective.noise.groups).argmax()
        rows, y = objective.points.from_origin[commonest], y[commonest]
        unknown = [number for number in self.periods if self.slots[number].start is None]
        return {number: self.ranges.periods(self.slots[number], rows, y) for number in unknown}

    def _shapes(self, count: int, likely: Peaks) -> Array:
        """A Latin hypercube over the usual ranges. The columns of one parameter move together."""
        ranges, rng = self.ranges, self._rng
        strata = {key: (rng.permutation(count) + 0.5) / count for key in self.keys}
        fractions = np.full((count, len(self.slots)), 0.5)
        for number in self.shapes:
            fractions[:, number] = strata[self.slots[number].key]
            if self.slots[number].index is not None:
                fractions[1::2, number] += rng.uniform(-0.3, 0.3, count // 2)
        candidates = ranges.usual[0] + fractions * (ranges.usual[1] - ranges.usual[0])
        for turn, (number, peaks) in enumerate(likely.items()):
            if len(peaks):
                # The likeliest peaks come up most, and several periods take different ones.
                rank = rng.geometric(0.3, count) - 1 + turn
                rank[: len(peaks)] = np.arange(len(peaks))[:count] + turn
                chosen = (np.arange(count) % 8 < 7) | (np.arange(count) < len(peaks))
                candidates[chosen, number] = peaks[rank % len(peaks)][chosen]
        return candidates

    def _scored(self, coordinates: Array, *, rescale: bool) -> Candidate:
        """With the whole covariance scaled to suit the data, if its amplitudes can do that."""
        objective = self.objective
        logpdf, squares = objective.log_likelihood(coordinates)
        if rescale and self._scaling is not None and 0 < squares < math.inf:
            trend = objective.template.binding.trend
            freedom = len(objective.y) - (trend.rank if trend else 0)
            change = math.log(squares / max(freedom, 1))
            scaled = coordinates + change * self._scaling
            if abs(self.ranges.within(scaled) - scaled).max() <= 1e-9:
                logpdf, coordinates = logpdf + 0.5 * (squares - freedom * (1 + change)), scaled
        return Candidate(logpdf + objective.model.log_prior(coordinates), coordinates)

    @cached_property
    def _scaling(self) -> Array | None:
        """The move that multiplies the whole covariance by e."""
        model, powers = self.ranges.model, self.ranges.model.powers
        if model.noise.slots:
            powers = np.vstack([powers, np.eye(len(self.slots))[model.noise.slots]])
        elif model.noise.held:
            return None
        if model.data.errors.any() or not powers.size:
            return None
        move = np.linalg.lstsq(powers, np.ones(len(powers)))[0]
        return move if np.allclose(powers @ move, 1) else None
