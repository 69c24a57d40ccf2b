"""The noise as a function of the values in the parameter table."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from covary.fitting.model.observations import Observations
from covary.fitting.model.slots import Place, Slot, slot_for
from covary.fitting.model.table import ParameterTable
from covary.fitting.noise import FittedNoise, VaryingNoise, name_of, observation_groups
from covary.inputs.arrays import Array
from covary.inputs.points import Points
from covary.parameters import VARIANCE, Param, Search, non_negative, read_marked

ANY_NOISE = read_marked(non_negative, Param(), "noise", 1.0)
"""It is fitted even beside a White term."""

_WEIGHTS = Search("weight", usual=(0.0, 0.0), limits=(-30.0, 30.0))


class FreeNoise:
    """A variance for each group of observations, times any variation with the input.

    Attributes
    ----------
    groups, slots
        The types of observation that have a variance each, and the slots of those, if they are
        fitted.
    held
        Otherwise, the variance of all.
    waves, wave_slots, prior_stds
        If the noise varies: the basis of its logarithm, the slots of the weights, and the standard
        deviations of their priors.
    """

    def __init__(self, noise: float | VaryingNoise, points: Points, outputs: Sequence[str]) -> None:
        self.held = noise if isinstance(noise, float) else ANY_NOISE
        self.waves = None if isinstance(noise, float) else noise.across(points)
        self.groups = observation_groups(points)[0]
        self.prior_stds: Array = np.ones(self.waves.rank if self.waves else 0)
        self.slots: list[int] = []
        self.wave_slots: list[int] = []
        self._columns, self._outputs = points.columns, outputs
        self._levels = [Place(None, "noise", k) for k in range(len(self.groups))]
        self._weights = [Place(None, "waves", k) for k in range(len(self.prior_stds))]

    def level_slots(self, *, kernel_has_noise: bool) -> list[Slot]:
        """One for each group, unless a name that was given makes them one."""
        slot = slot_for(self.held, "noise", VARIANCE, Place(None, "noise"))
        if not slot:
            return []
        if kernel_has_noise and not slot.param:
            self.held = 0.0
            return []
        keys = [slot.key] * len(self.groups)
        if len(keys) > 1 and slot.key == "noise":
            keys = [f"noise.{name_of(group, self._outputs)}" for group in self.groups]
        pairs = zip(keys, self._levels, strict=True)
        return [replace(slot, key=key, places=(place,)) for key, place in pairs]

    def weight_slots(self) -> list[Slot]:
        return [
            Slot("noise.waves", place.position, _WEIGHTS, 0.0, None, (), (place,))
            for place in self._weights
        ]

    def find_slots(self, table: ParameterTable) -> None:
        self.slots = table.slots_at(self._levels)
        self.wave_slots = table.slots_at(self._weights)

    def levels_at(self, values: Sequence[float]) -> list[float]:
        """The variance of each group."""
        if not self.slots:
            return [float(self.held)] * len(self.groups)
        return [values[slot] for slot in self.slots]

    def at(self, values: Sequence[float]) -> float | FittedNoise:
        levels = self.levels_at(values)
        if len(set(self.slots)) < 2 and not self.waves:
            return levels[0]
        by_group = dict(zip(self.groups, levels, strict=True))
        noise = FittedNoise(by_group, self._columns, self._outputs)
        if not self.waves:
            return noise
        weights = np.array(values)[self.wave_slots]
        return replace(noise, waves=self.waves, weights=weights, spreads=self.prior_stds)

    def log_prior(self, coordinates: Array) -> float:
        if not self.waves:
            return 0.0
        return -0.5 * float(np.square(coordinates[self.wave_slots] / self.prior_stds).sum())

    def add_log_prior_gradient(self, coordinates: Array, gradient: Array) -> None:
        if self.waves:
            gradient[self.wave_slots] -= coordinates[self.wave_slots] / self.prior_stds**2


class NoiseAtRows:
    """The noise, bound to some rows.

    Attributes
    ----------
    groups
        The number of each row's group, with shape (1,) if there is only one.
    waves
        Any basis of the log variance, with shape (terms, rows).
    """

    def __init__(self, noise: FreeNoise, data: Observations) -> None:
        self._noise = noise
        self._errors = data.errors if data.errors.any() else None
        self.groups = observation_groups(data.points, noise.groups)[1]
        self.waves = noise.waves.at(data.points) if noise.waves else None

    def fitted(self, values: Sequence[float]) -> Array:
        """The variance at each row, without the error bars. Shape (1,) if all are alike."""
        levels = self._noise.levels_at(values)
        variances = np.array(levels) if len(levels) == 1 else np.take(levels, self.groups)
        if self.waves is None:
            return variances
        return variances * np.exp(np.take(values, self._noise.wave_slots) @ self.waves)

    def with_errors(self, fitted: Array) -> Array:
        return fitted if self._errors is None else self._errors + fitted

    def vjp(self, fitted: Array, solved: Array, precision: Array, gradient: list[float]) -> None:
        """Add the log density's gradient in its slots, from K⁻¹y and the diagonal of K⁻¹."""
        if not (slots := self._noise.slots):
            return
        if len(fitted) == 1:
            total = np.einsum("i,i", solved, solved) - np.add.reduce(precision)
            gradient[slots[self.groups[0]]] += 0.5 * fitted.item() * float(total)
            return
        in_logarithm = 0.5 * fitted * (solved * solved - precision)
        groups = np.broadcast_to(self.groups, len(solved))
        totals = np.bincount(groups, in_logarithm, len(slots)).tolist()
        if self.waves is not None:
            totals += (self.waves @ in_logarithm).tolist()
        for slot, total in zip(slots + self._noise.wave_slots, totals, strict=True):
            gradient[slot] += total
