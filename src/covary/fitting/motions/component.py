"""Maximum likelihood for one component of a motion, from its transition densities."""

import math
from collections.abc import Mapping
from itertools import combinations_with_replacement

import numpy as np
lazy from scipy.optimize import minimize, minimize_scalar

from covary.errors import InputError
from covary.fitting.model.priors import LogPrior
from covary.inputs.arrays import Array
from covary.parameters import Param
from covary.wiener.equation import decayed_time

Values = dict[str, float]

_POSITIVE = ("rate", "volatility")
_STEP = 0.01  # of a standard error, for the curvature


class Transitions:
    """The steps between consecutive values of a Gaussian process, or of a logarithm."""

    def __init__(self, times: Array, heights: Array, *, geometric: bool) -> None:
        self.gaps, self.changes, self.before = np.diff(times), np.diff(heights), heights[:-1]
        self.span = float(self.gaps.sum())
        self._is_geometric = geometric

    def errors(self, values: Values) -> tuple[Array, Array]:
        """Of predicting each value from the one before, and their variances."""
        rate, intensity = values.get("rate", 0.0), values["volatility"] ** 2
        if "rate" in values:
            expected = (self.before - values["level"]) * np.expm1(-rate * self.gaps)
        else:
            expected = (values["drift"] - 0.5 * intensity * self._is_geometric) * self.gaps
        return self.changes - expected, intensity * decayed_time(2 * rate, self.gaps)

    def logpdf(self, values: Values) -> float:
        errors, variances = self.errors(values)
        return -0.5 * float((errors**2 / variances + np.log(math.tau * variances)).sum())

    def best_drift(self) -> Values:
        drift = float(self.changes.sum()) / self.span
        intensity = float(np.mean((self.changes - drift * self.gaps) ** 2 / self.gaps))
        return {"drift": drift + 0.5 * intensity * self._is_geometric, "volatility": intensity**0.5}

    def best_level(self, rate: float) -> Values:
        """By weighted least squares."""
        pull, variances = -np.expm1(-rate * self.gaps), decayed_time(2 * rate, self.gaps)
        targets = self.before + self.changes / pull
        level = float(np.average(targets, weights=pull**2 / variances))
        intensity = float(np.mean((pull * (targets - level)) ** 2 / variances))
        return {"rate": rate, "level": level, "volatility": intensity**0.5}

    @property
    def rate_limits(self) -> tuple[float, float]:
        """Beyond them, it cannot be told from Brownian motion, or from noise."""
        return 0.01 / self.span, 10 / float(np.quantile(self.gaps, 0.05))

    def best_rate(self) -> Values:
        """By the profile likelihood."""

        def loss(logarithm: float) -> float:
            return -self.logpdf(self.best_level(math.exp(logarithm)))

        grid = np.log(np.geomspace(*self.rate_limits, 25))
        best = int(np.argmin([loss(each) for each in grid]))
        near = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
        found = minimize_scalar(loss, bounds=near, method="bounded", options={"xatol": 1e-10})
        return self.best_level(math.exp(found.x))

    def rough_errors(self, values: Values) -> Values:
        """The order of the standard errors, for logarithms where a parameter is positive."""
        of_drift, rate = values["volatility"] / self.span**0.5, values.get("rate", 1.0)
        return {
            "volatility": (2 * len(self.gaps)) ** -0.5,
            "drift": of_drift,
            "level": of_drift / min(rate, 1 / self.gaps.mean()) if "rate" in values else 0.0,
            "rate": min(1.0, (2 / min(rate * self.span, len(self.gaps))) ** 0.5),
        }


def estimate(
    steps: Transitions, names: tuple[str, ...], held: Values, marks: Mapping[str, Param]
) -> tuple[Values, Values]:
    """All the values, and the standard errors of those that are not held. NaN on a bound."""
    if steps.best_drift()["volatility"] <= 1e-12 * abs(steps.changes).max() / steps.span**0.5:
        raise InputError("y changes at a constant rate, so it has no volatility to fit.")
    if "rate" not in names:
        start = steps.best_drift()
    else:
        start = steps.best_level(held["rate"]) if "rate" in held else steps.best_rate()
    free = [name for name in names if name not in held]
    bounds = {name: marks[name].bounds if name in marks else (-math.inf, math.inf) for name in free}
    if "rate" in free:
        bounds["rate"] = tuple(np.clip(steps.rate_limits, *bounds["rate"]))
    start |= {name: float(np.clip(start[name], *bounds[name])) for name in free} | held
    units = steps.rough_errors(start)
    priors = {name: LogPrior(mark.prior) for name, mark in marks.items() if mark.prior is not None}

    def values_at(z: Array) -> Values:
        moves = {name: units[name] * each for name, each in zip(free, z.tolist(), strict=True)}
        return start | {
            name: start[name] * math.exp(move) if name in _POSITIVE else start[name] + move
            for name, move in moves.items()
        }

    def coordinate(name: str, value: float) -> float:
        if name not in _POSITIVE:
            return (value - start[name]) / units[name]
        return math.log(value / start[name]) / units[name] if value > 0 else -math.inf

    def loss(z: Array) -> float:
        values = values_at(z)
        return -steps.logpdf(values) - sum(prior(values[name]) for name, prior in priors.items())

    z = np.zeros(len(free))
    limits = np.reshape([[coordinate(name, end) for end in bounds[name]] for name in free], (-1, 2))
    if free and (marks or held):
        options = {"ftol": 1e-15, "gtol": 1e-7}
        z = minimize(loss, z, jac="3-point", bounds=limits, options=options).x  # type: ignore[call-overload]
    inside = np.flatnonzero(abs(limits - z[:, None]).min(axis=1) > 1e-3)
    curvature, moves = np.zeros((len(inside),) * 2), _STEP * np.eye(len(z))[inside]
    for i, j in combinations_with_replacement(range(len(inside)), 2):
        along, across = moves[i] + moves[j], moves[i] - moves[j]
        twist = loss(z + along) + loss(z - along) - loss(z + across) - loss(z - across)
        curvature[i, j] = curvature[j, i] = twist / (2 * _STEP) ** 2
    errors = np.full(len(z), np.nan)
    is_peak = (np.linalg.eigvalsh(curvature) > 1e-6).all()
    errors[inside] = np.sqrt(np.linalg.inv(curvature).diagonal()) if is_peak else np.inf
    values = values_at(z)
    return values, {
        name: error * units[name] * (values[name] if name in _POSITIVE else 1)
        for name, error in zip(free, errors.tolist(), strict=True)
    }
