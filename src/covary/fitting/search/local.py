"""From one start to the nearest optimum, by SciPy's L-BFGS-B."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.optimize import minimize

from covary.fitting.model.objective import Objective
from covary.fitting.search import jitter
from covary.fitting.search.ranges import Ranges
from covary.inputs.arrays import Array, Index

_PROBE, _STEP = 1e-7, 1e-4
_SAME_BASIN, _NEAR = 2.0, 0.3
_FINAL = 2e-3  # the tolerance of a climb that is more than a trial is below this


class Optimum(NamedTuple):
    """`obstacle` says why it may not be one, if it may not. `gain` is over the start."""

    value: float
    coordinates: Array
    obstacle: str = ""
    gain: float = 0.0


class Curvature(NamedTuple):
    """Of the slots that are `inside` their limits: its `eigenvalues` along the columns of `axes`.

    `mixing` is those axes as an orthogonal matrix, before each slot's own step is put in.
    """

    inside: Index
    eigenvalues: Array
    axes: Array
    mixing: Array


class LocalOptimizer:
    def __init__(self, ranges: Ranges, objective: Objective, tick: Callable[[], None]) -> None:
        self.ranges, self.objective, self.tick = ranges, objective, tick

    def slope(self, z: Array) -> tuple[float, Array]:
        self.tick()
        value, gradient = self.objective.value_and_grad(self.ranges.basis @ z)
        return value, gradient @ self.ranges.basis

    def steps(self, z: Array, slope: Array) -> Array:
        """A natural step in each of z. A period that repeats often is far sharper than the rest."""
        steps = np.ones(len(z))
        for number, slot in enumerate(self.ranges.model.slots):
            if slot.search.kind == "period":
                moved = self.slope(z + _PROBE * np.eye(len(z))[number])[1]
                curvature = abs(moved[number] - slope[number]) / _PROBE
                steps[number] = 1 / math.sqrt(max(1.0, 10 * curvature / len(self.objective.y)))
        return steps

    def curvature(self, coordinates: Array) -> Curvature | None:
        """By differences of the gradient. None if all is on a bound, or beside a singularity."""
        z = self.ranges.to_z(coordinates)
        inside = np.flatnonzero(self.ranges.sides(coordinates) == 0)
        if not len(inside):
            return None
        value, slope = self.slope(z)
        steps = np.diag(self.steps(z, slope))[:, inside]
        size = max(
            _STEP, min(0.03, 3 * math.sqrt(jitter.rounding_error(self.objective, coordinates)))
        )
        values, ahead = zip(*(self.slope(z + size * step) for step in steps.T), strict=True)
        behind, width = [slope], size
        if size > 10 * _STEP:  # too long a step for a one-sided difference
            behind, width = [self.slope(z - size * step)[1] for step in steps.T], 2 * size
        if -math.inf in (value, *values):
            return None
        matrix = (np.array(behind) - np.array(ahead)) @ steps / width
        eigenvalues, mixing = np.linalg.eigh(0.5 * (matrix + matrix.T))
        return Curvature(inside, eigenvalues, steps @ mixing, mixing)

    def maximize(
        self,
        start: Array,
        tolerance: float,
        iterations: int,
        guide: Curvature | None = None,
        known: Optimum | None = None,
    ) -> Optimum:
        """Until an iteration gains less than `tolerance`, or ends just below a `known` summit.

        A `guide` is the likely curvature.
        """
        low, high = self.ranges.limits
        origin = np.clip(self.ranges.to_z(start), low, high)
        first = self.slope(origin)
        if first[0] == -math.inf:
            return Optimum(first[0], start)
        steps = np.ones(len(origin)) if guide else self.steps(origin, first[1])
        axes = np.diag(steps)
        box = np.column_stack([low - origin, high - origin]) / steps[:, None]
        if guide:
            axes[:, guide.inside] = guide.axes / np.sqrt(np.maximum(abs(guide.eigenvalues), 1.0))
            box[guide.inside] = -np.inf, np.inf
        descent = _Descent(self, origin, axes, first, tolerance)

        def stop_if_done(move: Array) -> None:
            is_below = known and 0 <= known.value - descent.value < _SAME_BASIN
            if descent.is_flat() or (
                known
                and is_below
                and (
                    abs(descent.place(descent.move) - self.ranges.to_z(known.coordinates))
                    < _NEAR * steps
                ).all()
            ):
                raise StopIteration

        options: Any = {"maxiter": iterations, "maxcor": 30, "maxls": 12, "ftol": 0}
        options["gtol"] = 0.1 * math.sqrt(tolerance) / descent.scale
        result = minimize(
            descent,
            descent.move,
            jac=True,
            method="L-BFGS-B",
            bounds=box.tolist(),
            callback=stop_if_done,
            options=options,
        )
        z, uphill = descent.place(descent.move), descent.slope.copy()
        uphill[np.where(uphill > 0, high - z, z - low) < 1e-9] = 0
        gradient = abs(uphill @ axes).max() / (1 if guide else math.sqrt(len(self.objective.y)))
        steep = gradient > 0.01
        if steep and tolerance < _FINAL:  # no search can see a gain that is below the rounding
            steep = gradient > 10 * math.sqrt(
                jitter.rounding_error(self.objective, self.ranges.basis @ z)
            )
        obstacle = "singular" if steep and descent.blocked else ""
        if steep or result.nit >= iterations:
            obstacle = obstacle or "steep"
        return Optimum(descent.value, self.ranges.basis @ z, obstacle, descent.value - first[0])


class _Descent:
    """What the optimiser minimises, at origin + axes @ move. It remembers the best move.

    In a box, the optimiser's first step is the gradient itself, so `scale` makes that short.
    Measured from the start, the function is also the same in any units.
    """

    def __init__(
        self,
        optimizer: LocalOptimizer,
        origin: Array,
        axes: Array,
        first: tuple[float, Array],
        tolerance: float,
    ) -> None:
        self._optimizer, self._origin, self._axes, self._first = optimizer, origin, axes, first
        self.move: Array = np.zeros(len(origin))
        (self.value, self.slope), self.blocked = first, 0
        self.scale = max(1.0, float(np.linalg.norm(self.slope @ axes)))
        self._tolerance, self._history = tolerance, [self.value]

    def place(self, move: Array) -> Array:
        return (self._origin + self._axes @ move).clip(*self._optimizer.ranges.limits)

    def __call__(self, move: Array) -> tuple[float, Array]:
        z = self.place(move)
        value, slope = self._optimizer.slope(z) if move.any() else self._first
        if value == -math.inf:  # a parabola that sends the line search back
            self.blocked = 3
            value = self.value - abs(float(self.slope @ self._axes @ (move - self.move)))
            slope = -3 * self.slope
        elif value > self.value:
            self.move, self.value, self.slope = move.copy(), value, slope
            self.blocked = max(0, self.blocked - 1)
        slope = slope * (abs(self._origin + self._axes @ move - z) < 1e-9)  # flat past a limit
        return (self._first[0] - value) / self.scale, -(slope @ self._axes) / self.scale

    def is_flat(self) -> bool:
        """To be asked once an iteration."""
        self._history.append(self.value)
        return len(self._history) > 2 and self.value - self._history[-3] < 2 * self._tolerance
