"""The covariance at each lag of an evenly spaced series, or of its increments."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
lazy from scipy.fft import dct

from covary.inputs.arrays import EPSILON, Array, Index
from covary.inputs.lattice import Lattice, rounding
from covary.parameters import Gradient
from covary.structures import Covariance
from covary.structures.matrices import covariance_matrix

_ZERO = np.zeros((1, 1))


@dataclass(frozen=True, eq=False)
class Series:
    """Each term of the covariance is stationary or pinned. `noise` is the same at all times."""

    covariance: Covariance
    lattice: Lattice
    noise: float

    @property
    def differenced(self) -> bool:
        return not self.covariance.stationary

    @cached_property
    def column(self) -> Array:
        steady, pinned = np.zeros(len(self.lattice)), np.zeros(len(self.lattice) - 1)
        steady[0] = self.noise
        for term, lags in self._terms():
            total = steady if len(lags) == len(steady) else pinned
            total += covariance_matrix(term, _ZERO, lags)[0]
        if not self.differenced:
            return steady
        return pinned - np.diff(np.append(steady[1], steady), 2)

    def vjp(self, weights: Array, gradient: Gradient) -> None:
        """Add the gradient of sum(weights * column)."""
        steady = weights
        if self.differenced:
            padded = -np.diff(np.pad(weights, 2), 2)
            steady = padded[1:]
            steady[1] += padded[0]
        for term, lags in self._terms():
            term.vjp(lags, _ZERO, steady if len(lags) == len(steady) else weights, gradient)

    def _terms(self) -> list[tuple[Covariance, Array]]:
        """Each with its lags: one fewer, and counted in steps, for increments."""
        assert self.lattice.steps
        (step,), lags = self.lattice.steps, np.arange(len(self.lattice), dtype=float)[:, None]
        return [
            (term.pinned.increments(step), lags[:-1]) if term.pinned else (term, step * lags)
            for term in self.covariance.terms
        ]


def among_times(times: Array, new: Array) -> tuple[Index, Index, Index]:
    """The new times that are among some evenly spaced ones, which those are, and the other new."""
    at = np.searchsorted((times[1:] + times[:-1]) / 2, new)
    is_shared = abs(times[at] - new) <= rounding(times, float(times[1] - times[0]))  # as for draws
    return np.flatnonzero(is_shared), at[is_shared], np.flatnonzero(~is_shared)


def condition_bound(series: Series) -> float:
    """At least the matrix's condition number: it is a corner of a circulant one."""
    spectrum = dct(series.column, 1)
    least, most = spectrum.min(), spectrum.max()
    # A kernel alone has no negative eigenvalue, whatever its embedding has.
    floor = series.noise * ((np.pi / len(series.lattice)) ** 2 if series.differenced else 1)
    return float(most / max(least, floor, EPSILON * most)) if most > 0 else np.inf
