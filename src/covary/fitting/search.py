"""The search for the best parameters: screen many starts, climb from a few, and polish the best."""

import math

import numpy as np

from covary.caching import cached_property
from covary.errors import InputError
from covary.fitting.climb import Climber, Curvature, Summit
from covary.fitting.objective import Objective
from covary.fitting.progress import Progress
from covary.fitting.ranges import Ranges
from covary.fitting.starts import Point, Starts
from covary.fitting.trials import on_fewer_rows, stages
from covary.inputs import Array

_ROUGH = 3e-3  # the gain in log density at which a climb that is only a trial stops
_NO_BETTER = 0.02  # a summit that gains less than this is the same one
_OVERRULE = 2.0  # what the data's own starts must gain over the given one
_UNFAIR = 15.0  # a sample of rows that does this much worse than it should has missed something


class Search:
    """Trials are made on a part of many rows, unless a `trial` is given."""

    def __init__(self, objective: Objective, trial: Objective | None = None) -> None:
        self.objective, self.ranges = objective, Ranges(objective)
        self.trial = trial or on_fewer_rows(objective)
        self.trial.settle(
            np.where(np.isnan(self.ranges.given), self.ranges.usual.mean(axis=0), self.ranges.given)
        )
        self.starts = Starts(self.ranges, self.trial)
        self._candidates = 10 * len(self.starts.keys) + 24 * len(self.starts.periods) or 1

    @cached_property
    def first(self) -> list[Point]:
        """Candidates that keep every value that was given."""
        return self.starts.screened(self._candidates, as_given=True)

    def best_guess(self) -> Array:
        best = self.first[0]
        return (
            best if best.value > -math.inf else self._possible_start(self.trial, best.coordinates)
        ).coordinates

    def run(self, count: int | None, progress: Progress) -> Summit:
        """Climb from `count` starts."""
        count = count or min(8, 2 * len(self.starts.keys) + 2 * len(self.starts.periods)) or 1
        given = np.isfinite(np.delete(self.ranges.given, self.starts.periods)).any()
        points = [(point, 0.0) for point in self.first[: (count + 1) // 2 if given else count]]
        if given and count > 1:
            own = self.starts.screened(self._candidates, as_given=False)
            points += [(point, _OVERRULE) for point in own[: count - len(points)]]
        points = [(point, cost) for point, cost in points if point.value > -math.inf]
        points = points or [(self._possible_start(self.trial, self.first[0].coordinates), 0.0)]

        climber, best, best_worth = Climber(self.ranges, self.trial, progress.tick), None, -math.inf
        for done, (point, cost) in enumerate(points):
            progress.reach(0.5 * done / len(points))
            summit = climber.climb(point.coordinates, _ROUGH, 100, known=best)
            if best is None or summit.value - cost > best_worth + _NO_BETTER:
                best, best_worth = summit, summit.value - cost
        assert best is not None
        progress.reach(0.5)
        if count > 1:
            best = self._revive(climber, best, _OVERRULE if given else _NO_BETTER)
            best = self._try_overtones(climber, best)
        progress.reach(0.7)
        if self.trial is self.objective:
            guide = climber.curvature(best.coordinates)
            return self._snap(self._polish(best.coordinates, climber, guide, 1e-10))
        for stage in stages(self.trial, self.objective):
            is_last, ratio = stage is self.objective, len(stage.y) / len(climber.objective.y)
            if guide := climber.curvature(best.coordinates):
                guide = guide._replace(strengths=guide.strengths * ratio)
            climber = Climber(self.ranges, stage, progress.tick)
            tolerance = 0.02 if not is_last else 1e-8 if stage.plan.exact else 1e-3
            best = self._polish(best.coordinates, climber, guide, tolerance)
            # A fair sample falls short by about half a unit a parameter, times the ratio of rows.
            is_unfair = best.gain > _UNFAIR * (len(best.coordinates) + 2) * len(stage.y) / len(
                self.trial.y
            )
            if is_unfair or (given and stage.value(self.first[0].coordinates) > best.value):
                again = Search(self.objective, stage).run(count, progress)
                if not is_last or again.value > best.value:
                    return again
        return self._snap(best)

    def _revive(self, climber: Climber, best: Summit, margin: float) -> Summit:
        """Start each term of a sum afresh, beside the others as they are."""
        model = self.ranges.model
        for term in model.terms if 1 < len(model.terms) <= 8 else ():
            free = np.array([any(p.leaf in term for p in slot.places) for slot in model.slots])
            free[self.starts.periods] &= np.isnan(self.ranges.given[self.starts.periods])
            if not free[self.starts.shapes].any():
                continue
            point = self.starts.renewed(best.coordinates, free)[0]
            summit = climber.climb(point.coordinates, _ROUGH, 100, known=best)
            if summit.value > best.value + margin:
                best = summit
        return best

    def _try_overtones(self, climber: Climber, best: Summit) -> Summit:
        """A repeating shape may have been caught by one of its overtones, or by two repeats."""
        model = self.ranges.model
        for number in self.starts.periods:
            slot = model.slots[number]
            leaf = slot.places[0].leaf
            shape = np.array(
                [s.search.kind == "shape" and s.places[0].leaf == leaf for s in model.slots]
            )
            if slot.start is not None or not slot.search.overtones:
                continue
            free = shape | np.isin(range(len(shape)), self.ranges.amplitudes)
            moves = np.outer(np.log([2, 3, 4, 1 / 2]), np.eye(len(free))[number])
            points = [self.starts.around(best.coordinates + move, free, 4)[0] for move in moves]
            for point in sorted(points, key=lambda point: -point.value)[:2]:
                summit = climber.climb(point.coordinates, _ROUGH, 30)
                if summit.value > best.value + _NO_BETTER:
                    best = summit
        return best

    def _polish(
        self, start: Array, climber: Climber, guide: Curvature | None, tolerance: float
    ) -> Summit:
        objective = climber.objective
        tolerance += 1e-12 * len(objective.y)
        objective.settle(start)
        summit = first = climber.climb(start, tolerance, 500, guide)
        for _ in range(2):
            if summit.value == -math.inf or not objective.settle(summit.coordinates):
                break
            summit = climber.climb(summit.coordinates, tolerance, 500, guide)
        if summit.value == -math.inf:
            start = self._possible_start(objective, start).coordinates
            summit = climber.climb(start, tolerance, 500)
        for _ in range(3):  # a stall is often cured by forgetting the curvature
            if not summit.obstacle:
                break
            again = climber.climb(summit.coordinates, tolerance, 500)
            summit, gain = again, again.value - summit.value
            if gain < 1e-4:
                break
        is_lost = first.value == -math.inf
        return summit._replace(
            gain=math.inf if is_lost else first.gain + summit.value - first.value
        )

    def _snap(self, summit: Summit) -> Summit:
        """Take to its limit what has drifted onto a plateau, where no gradient would."""
        ranges, usual = self.ranges, self.ranges.usual
        for number, slot in enumerate(ranges.model.slots):
            u, z = summit.coordinates[number], ranges.to_z(summit.coordinates)
            margin = 4.0 if slot.power else 1.5
            side = (
                0 if u < usual[0, number] - margin else 1 if u > usual[1, number] + margin else None
            )
            if side is None or not slot.logarithmic or z[number] == ranges.limits[side, number]:
                continue
            z[number] = ranges.limits[side, number]
            if (value := self.objective.value(ranges.basis @ z)) > summit.value - 1e-6:
                summit = summit._replace(value=value, coordinates=ranges.basis @ z)
        return summit

    def _possible_start(self, objective: Objective, start: Array) -> Point:
        """Shorter scales and more noise make a singular covariance regular."""
        signs = {"length": -1.0, "rate": 1.0}
        move = np.array([signs.get(slot.search.kind, 0.0) for slot in objective.model.slots])
        move[objective.model.noise_slots] = 4.0
        for halvings in range(30):
            coordinates = self.ranges.within(start + halvings * math.log(2) * move)
            if (value := objective.value(coordinates)) > -math.inf:
                return Point(value, coordinates)
        if objective.model.log_prior(start) == -math.inf:
            raise InputError("A prior is zero at every start. Give its Param a value, or bounds.")
        raise objective.refusal(start)
