"""Many short series of one Matérn order, end to end, so that one pass of the filter takes them all.

Each is put in units in which its rate and its variance are 1. An endless step lies between two.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from covary.compiled.sums import sums_by_segment
from covary.inputs.arrays import Array
from covary.solvers.markov.state_space import ILL_CONDITIONED, StateSpaceModel
from covary.solvers.markov.timeline import Timeline
from covary.structures import ConstantFeature, MarkovComponent, Structure
from covary.structures.dynamics import MaternSDE


class Densities(NamedTuple):
    """One entry a series. `logpdf` is NaN where there is too little noise for the plain filter."""

    logpdf: Array
    squares: Array
    level: Array
    level_error: Array
    innovations: Array
    """Of all, end to end."""


class _Steps(Timeline):
    """Only the lengths of the steps are known, as sums of them would lose digits."""

    def __init__(self, structure: Structure, steps: Array) -> None:
        super().__init__(structure.blocks, steps[:, None], 0)

    def intervals(self, span: slice) -> tuple[Array, Array]:
        return np.zeros(1), self.times[span]


class SeriesBatch:
    """Each series is its sorted times, its values, and the variances of their errors.

    If they have a `level`, each one's is unknown, and integrated out.
    """

    method = "markov"

    def __init__(self, series: Sequence[tuple[Array, ...]], size: int, *, level: bool) -> None:
        times, y, self._errors = map(np.concatenate, zip(*series, strict=True))
        self.lengths = np.array([len(one[0]) for one in series])
        self.freedom = self.lengths - level
        self._ends = np.append(0, np.cumsum(self.lengths))[None]
        self._gaps = np.diff(times, prepend=0)
        self._gaps[self._ends[0, :-1]] = np.inf
        self._least_errors = np.minimum.reduceat(self._errors, self._ends[0, :-1])
        self._rows = np.vstack([y, np.ones(len(y))]) if level else y[None]
        unit = MarkovComponent(MaternSDE(size, 1.0), ConstantFeature(1.0))
        self._structure = Structure(components=(unit,))

    @staticmethod
    def coefficients(structure: Structure) -> tuple[int, float, float] | None:
        """The size of the state, the variance and the rate, if a batch can have this structure."""
        if structure.white or structure.features or len(structure.blocks) != 1:
            return None
        dynamics, levels = structure.components[0].dynamics, structure.components[0].weights.levels
        is_served = type(dynamics) is MaternSDE and levels
        return (dynamics.size, levels[0], dynamics.rate) if is_served else None  # type: ignore[attr-defined,index]

    def densities(self, noise: Array, variance: Array, rate: Array) -> Densities:
        """At one noise, variance and rate for each series."""
        lengths, rows, count = self.lengths, self._rows.copy(), len(rate)
        # The filter would go over to square roots for them all, so such a series is left out.
        is_served = (self._least_errors + noise >= ILL_CONDITIONED * variance) & (rate > 0)
        is_served &= np.isfinite(noise / variance + variance + rate)
        noises = self._errors + noise.repeat(lengths)
        noises /= variance.repeat(lengths)
        if not is_served.all():
            noises[~is_served.repeat(lengths)], rate = 1, np.where(is_served, rate, 1)
        timeline = _Steps(self._structure, self._gaps * rate.repeat(lengths))
        model, inverse_std = (
            StateSpaceModel(timeline, self._structure, noises),
            np.empty(len(noises)),
        )
        for _ in model.filter(model.initial_state(len(rows)), rows, inverse_std):
            pass
        table, sums = np.zeros((count, 2, 1)), np.empty((count, 2))
        sums_by_segment(rows[1:], rows[:1], inverse_std, self._ends, table, sums)
        squares = sums[:, 0] / variance
        logpdf = -0.5 * (squares + sums[:, 1] + self.freedom * np.log(math.tau * variance))
        logpdf[~is_served] = np.nan
        level, level_error = table[:, 0, 0], table[:, 1, 0] * np.sqrt(variance)
        return Densities(logpdf, squares, level, level_error, rows[0])
