"""A prior as a function of one float.

SciPy takes longer over one number than a whole likelihood does, so the usual families are written
out. Each is its log density up to a constant, in SciPy's standard form.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

_ON_THE_LINE: dict[str, Callable[..., float]] = {
    "norm": lambda z: -0.5 * z * z,
    "cauchy": lambda z: -math.log1p(z * z),
    "t": lambda z, df: -0.5 * (df + 1) * math.log1p(z * z / df),
}
_POSITIVE: dict[str, Callable[..., float]] = {
    "expon": lambda z: -z,
    "gamma": lambda z, a: (a - 1) * math.log(z) - z,
    "halfcauchy": _ON_THE_LINE["cauchy"],
    "halfnorm": _ON_THE_LINE["norm"],
    "invgamma": lambda z, a: -(a + 1) * math.log(z) - 1 / z,
    "lognorm": lambda z, s: -math.log(z) - 0.5 * (math.log(z) / s) ** 2,
}
_FARTHEST = 1e100


class LogPrior:
    """Of a function, or of an object with a `logpdf`, such as a frozen SciPy distribution."""

    def __init__(self, prior: Any) -> None:
        self._general, self._name = getattr(prior, "logpdf", prior), ""
        family = getattr(prior, "dist", None)
        is_scipy = type(family).__module__.startswith("scipy.stats")
        if not (is_scipy and family and family.name in _ON_THE_LINE | _POSITIVE):
            return
        names = [*(family.shapes or "").split(), "loc", "scale"]
        given = {"loc": 0, "scale": 1, **dict(zip(names, prior.args, strict=False)), **prior.kwds}
        numbers = [given[name] for name in names]
        if not all(isinstance(each, int | float) and math.isfinite(each) for each in numbers):
            return
        *self._shapes, self._location, self._scale = map(float, numbers)
        if min([self._scale, *self._shapes]) > 0 and max(self._shapes, default=0) < 1e3:
            self._name, self._least = family.name, 1 / _FARTHEST
            if family.name in _ON_THE_LINE:
                self._least = -_FARTHEST
            median = float(prior.median())
            z = (median - self._location) / self._scale
            if self._least < z < _FARTHEST:
                self._constant = float(prior.logpdf(median)) - self._unnormalised(z)
            else:
                self._name = ""

    def __call__(self, value: float) -> float:
        if self._name and self._least < (z := (value - self._location) / self._scale) < _FARTHEST:
            return self._constant + self._unnormalised(z)
        return float(self._general(np.float64(value)))

    def _unnormalised(self, z: float) -> float:
        return (_ON_THE_LINE.get(self._name) or _POSITIVE[self._name])(z, *self._shapes)
