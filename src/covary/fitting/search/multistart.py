"""The search for the best parameters: screen many starts, climb from a few, and polish the best."""

import math
from functools import cached_property

import numpy as np

from covary.errors import InputError
from covary.fitting.model.objective import Objective
from covary.fitting.search.local import Curvature, LocalOptimizer, Optimum
from covary.fitting.search.ranges import Ranges
from covary.fitting.search.starts import Candidate, Starts
from covary.fitting.search.subsets import on_fewer_rows, stages
from covary.inputs.arrays import Array
from covary.runtime.progress import Progress

_ROUGH = 3e-3  # the gain in log density at which a climb that is only a trial stops
_NO_BETTER = 0.02  # a summit that gains less than this is the same one
_OVERRULE = 2.0  # what the data's own starts must gain over the given one
_UNFAIR = 15.0  # a sample of rows that does this much worse than it should has missed something


class MultiStart:
    """Trials are made on a part of many rows, unless a `trial` is given."""

    def __init__(self, objective: Objective, trial: Objective | None = None) -> None:
        self.objective, self.ranges = objective, Ranges(objective)
        self.trial = trial or on_fewer_rows(objective)
        self.trial.fix_neighbors(
            np.where(np.isnan(self.ranges.given), self.ranges.usual.mean(axis=0), self.ranges.given)
        )
        self.starts = Starts(self.ranges, self.trial)
        self._candidates = 10 * len(self.starts.keys) + 24 * len(self.starts.periods) or 1

    @cached_property
    def first(self) -> list[Candidate]:
        """Candidates that keep every value that was given."""
        return self.starts.screened(self._candidates, as_given=True)

    def best_guess(self) -> Array:
        best = self.first[0]
        return (
            best if best.value > -math.inf else self._possible_start(self.trial, best.coordinates)
        ).coordinates

    def run(self, count: int | None, progress: Progress) -> Optimum:
        """Climb from `count` starts."""
        count = count or min(8, 2 * len(self.starts.keys) + 2 * len(self.starts.periods)) or 1
        given = np.isfinite(np.delete(self.ranges.given, self.starts.periods)).any()
        points = [(point, 0.0) for point in self.first[: (count + 1) // 2 if given else count]]
        if given and count > 1:
            from_data = self.starts.screened(self._candidates, as_given=False)
            points += [(point, _OVERRULE) for point in from_data[: count - len(points)]]
        points = [(point, cost) for point, cost in points if point.value > -math.inf]
        points = points or [(self._possible_start(self.trial, self.first[0].coordinates), 0.0)]

        optimizer = LocalOptimizer(self.ranges, self.trial, progress.tick)
        best = None
        best_worth = -math.inf
        for done, (point, cost) in enumerate(points):
            progress.reach(0.5 * done / len(points))
            optimum = optimizer.maximize(point.coordinates, _ROUGH, 100, known=best)
            if best is None or optimum.value - cost > best_worth + _NO_BETTER:
                best, best_worth = optimum, optimum.value - cost
        assert best is not None
        progress.reach(0.5)
        if count > 1:
            best = self._restart_terms(optimizer, best, _OVERRULE if given else _NO_BETTER)
            best = self._try_overtones(optimizer, best)
        progress.reach(0.7)
        if self.trial is self.objective:
            guide = optimizer.curvature(best.coordinates)
            return self._move_to_bounds(self._polish(best.coordinates, optimizer, guide, 1e-10))
        for stage in stages(self.trial, self.objective):
            is_last, ratio = stage is self.objective, len(stage.y) / len(optimizer.objective.y)
            if guide := optimizer.curvature(best.coordinates):
                guide = guide._replace(eigenvalues=guide.eigenvalues * ratio)
            optimizer = LocalOptimizer(self.ranges, stage, progress.tick)
            tolerance = 0.02 if not is_last else 1e-8 if stage.plan.exact else 1e-3
            best = self._polish(best.coordinates, optimizer, guide, tolerance)
            # A fair sample falls short by about half a unit a parameter, times the ratio of rows.
            is_unfair = best.gain > _UNFAIR * (len(best.coordinates) + 2) * len(stage.y) / len(
                self.trial.y
            )
            if is_unfair or (given and stage.value(self.first[0].coordinates) > best.value):
                again = MultiStart(self.objective, stage).run(count, progress)
                if not is_last or again.value > best.value:
                    return again
        return self._move_to_bounds(best)

    def _restart_terms(self, optimizer: LocalOptimizer, best: Optimum, margin: float) -> Optimum:
        """Start each term of a sum afresh, beside the others as they are."""
        model = self.ranges.model
        for term in model.terms if 1 < len(model.terms) <= 8 else ():
            free = np.array([any(p.leaf in term for p in slot.places) for slot in model.slots])
            free[self.starts.periods] &= np.isnan(self.ranges.given[self.starts.periods])
            if not free[self.starts.shapes].any():
                continue
            point = self.starts.renewed(best.coordinates, free)[0]
            optimum = optimizer.maximize(point.coordinates, _ROUGH, 100, known=best)
            if optimum.value > best.value + margin:
                best = optimum
        return best

    def _try_overtones(self, optimizer: LocalOptimizer, best: Optimum) -> Optimum:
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
                optimum = optimizer.maximize(point.coordinates, _ROUGH, 30)
                if optimum.value > best.value + _NO_BETTER:
                    best = optimum
        return best

    def _polish(
        self, start: Array, optimizer: LocalOptimizer, guide: Curvature | None, tolerance: float
    ) -> Optimum:
        objective = optimizer.objective
        tolerance += 1e-12 * len(objective.y)
        objective.fix_neighbors(start)
        optimum = first = optimizer.maximize(start, tolerance, 500, guide)
        for _ in range(2):
            if optimum.value == -math.inf or not objective.fix_neighbors(optimum.coordinates):
                break
            optimum = optimizer.maximize(optimum.coordinates, tolerance, 500, guide)
        if optimum.value == -math.inf:
            start = self._possible_start(objective, start).coordinates
            optimum = optimizer.maximize(start, tolerance, 500)
        for _ in range(3):  # a stall is often cured by forgetting the curvature
            if not optimum.obstacle:
                break
            again = optimizer.maximize(optimum.coordinates, tolerance, 500)
            optimum, gain = again, again.value - optimum.value
            if gain < 1e-4:
                break
        is_lost = first.value == -math.inf
        return optimum._replace(
            gain=math.inf if is_lost else first.gain + optimum.value - first.value
        )

    def _move_to_bounds(self, optimum: Optimum) -> Optimum:
        """Take to its limit what has drifted onto a plateau, where no gradient would."""
        ranges, usual = self.ranges, self.ranges.usual
        for number, slot in enumerate(ranges.model.slots):
            u, z = optimum.coordinates[number], ranges.to_z(optimum.coordinates)
            margin = 4.0 if slot.power else 1.5
            side = (
                0 if u < usual[0, number] - margin else 1 if u > usual[1, number] + margin else None
            )
            if side is None or not slot.logarithmic or z[number] == ranges.limits[side, number]:
                continue
            z[number] = ranges.limits[side, number]
            if (value := self.objective.value(ranges.basis @ z)) > optimum.value - 1e-6:
                optimum = optimum._replace(value=value, coordinates=ranges.basis @ z)
        return optimum

    def _possible_start(self, objective: Objective, start: Array) -> Candidate:
        """Shorter scales and more noise make a singular covariance regular."""
        signs = {"length": -1.0, "rate": 1.0}
        move = np.array([signs.get(slot.search.kind, 0.0) for slot in objective.model.slots])
        move[objective.model.noise.slots] = 4.0
        for halvings in range(30):
            coordinates = self.ranges.within(start + halvings * math.log(2) * move)
            if (value := objective.value(coordinates)) > -math.inf:
                return Candidate(value, coordinates)
        if objective.model.log_prior(start) == -math.inf:
            raise InputError("A prior is zero at every start. Give its Param a value, or bounds.")
        raise objective.refusal(start)
