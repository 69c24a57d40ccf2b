"""From one start to the nearest optimum, by SciPy's L-BFGS-B."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from covary.fitting.objective import Objective
from covary.fitting.ranges import Ranges
from covary.inputs import Array

_PROBE = 1e-7


class Summit(NamedTuple):
    """`obstacle` says why it may not be one, if it may not."""

    value: float
    coordinates: Array
    obstacle: str = ""


class Climber:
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

    def climb(self, start: Array, tolerance: float, iterations: int) -> Summit:
        """Until an iteration gains less than `tolerance` in the log density."""
        from scipy.optimize import minimize

        low, high = self.ranges.limits
        origin = np.clip(self.ranges.to_z(start), low, high)
        first, first_slope = self.slope(origin)
        if first == -math.inf:
            return Summit(first, start)
        steps = self.steps(origin, first_slope)
        # In a box, the optimiser's first step is the gradient itself, so that must be short.
        # Measured from the start, the function is also the same in any units.
        scale = max(1.0, float(np.linalg.norm(first_slope * steps)))
        best: tuple[Array, float, Array] = np.zeros(len(origin)), 0.0, -first_slope * steps / scale
        blocked = 0

        def descent(move: Array) -> tuple[float, Array]:
            nonlocal best, blocked
            if not move.any():
                return 0.0, -first_slope * steps / scale
            value, slope = self.slope(origin + steps * move)
            if value == -math.inf:  # a parabola that sends the line search back
                blocked = 3
                return best[1] + abs(float(best[2] @ (move - best[0]))), -3 * best[2]
            result = (first - value) / scale, -slope * steps / scale
            if result[0] < best[1]:
                best, blocked = (move.copy(), *result), max(0, blocked - 1)
            return result

        gains = [0.0]

        def stop_when_flat(move: Array) -> None:
            gains.append(-best[1] * scale)
            if len(gains) > 2 and gains[-1] - gains[-3] < 2 * tolerance:
                raise StopIteration

        result = minimize(  # type: ignore[call-overload]
            descent,
            best[0],
            jac=True,
            method="L-BFGS-B",
            bounds=np.column_stack([low - origin, high - origin]) / steps[:, None],
            callback=stop_when_flat,
            options={
                "maxiter": iterations,
                "maxcor": 30,
                "ftol": 0,
                "gtol": 0.1 * math.sqrt(tolerance) / scale,
                "maxls": 12,
            },
        )
        z, uphill = np.clip(origin + steps * best[0], low, high), -best[2] * scale
        uphill[np.where(uphill > 0, high - z, z - low) < 1e-9] = 0
        obstacle = ""
        if abs(uphill).max() > 0.01 * math.sqrt(len(self.objective.y)) and blocked:
            obstacle = "singular"
        elif result.nit >= iterations or abs(uphill).max() > 0.01 * math.sqrt(
            len(self.objective.y)
        ):
            obstacle = "steep"
        return Summit(first - best[1] * scale, self.ranges.basis @ z, obstacle)
