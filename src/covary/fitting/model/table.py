"""The one table of a model's free hyperparameters: the kernel's, the noise's and the mean's."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from covary.fitting.model.priors import LogPrior
from covary.fitting.model.slots import Place, Slot
from covary.inputs.arrays import Array
from covary.parameters import Dual

_PRIOR_STEP = 1e-5
_WILDEST = 600.0  # a logarithm past this leaves no room before its value overflows


class ParameterTable:
    """One slot for each free number. A slot's coordinate is its value, or the logarithm of that.

    `widths` has the length of each hyperparameter that is a list, some of which may be held.
    """

    def __init__(self, slots: list[Slot], widths: Mapping[str, int]) -> None:
        self.slots = slots
        self.logarithmic = np.array([slot.logarithmic for slot in slots], dtype=bool)
        self.priors = [
            (number, LogPrior(slot.param.prior))
            for number, slot in enumerate(slots)
            if slot.param and slot.param.prior is not None
        ]
        self._widths = widths
        self._logarithms = set(np.flatnonzero(self.logarithmic).tolist())

    def slots_at(self, places: Sequence[Place]) -> list[int]:
        """The number of the slot that fills each of these places, where one does."""
        filled = {place: number for number, slot in enumerate(self.slots) for place in slot.places}
        return [filled[place] for place in places if place in filled]

    def values(self, coordinates: Array) -> Array:
        return np.exp(coordinates, out=np.array(coordinates), where=self.logarithmic)

    def value_list(self, coordinates: Array) -> list[float]:
        """The same as floats. Raises OverflowError if any is too large or small to work with."""
        values = coordinates.tolist()
        for number in self._logarithms:
            if not -_WILDEST < values[number] < _WILDEST:
                raise OverflowError
            values[number] = math.exp(values[number])
        return values

    def duals(self, values: Sequence[float]) -> list[Any]:
        """Each slot's value, with its derivative in the slot's coordinate."""
        return [
            Dual(value, {number: value if number in self._logarithms else 1.0})
            for number, value in enumerate(values)
        ]

    def log_prior(self, coordinates: Array) -> float:
        if not self.priors:
            return 0.0
        values = self.values(coordinates).tolist()
        total = sum([prior(values[number]) for number, prior in self.priors])
        return -math.inf if math.isnan(total) else total

    def log_prior_gradient(self, coordinates: Array) -> Array:
        """By a central difference of each prior, and 0 at the edge of its support."""
        gradient = np.zeros(len(coordinates))
        for number, prior in self.priors:
            centre, is_logarithm = coordinates.item(number), number in self._logarithms
            step = _PRIOR_STEP * (1.0 if is_logarithm else abs(centre) or 1.0)
            value_at = math.exp if is_logarithm else float
            rise = prior(value_at(centre + step)) - prior(value_at(centre - step))
            gradient[number] = rise / (2 * step) if math.isfinite(rise) else 0.0
        return gradient

    def by_key(self, values: Array) -> dict[str, Any]:
        """One entry a parameter, from one a slot along the last axis. Held columns are NaN."""
        table: dict[str, Any] = {}
        for slot, value in zip(self.slots, np.moveaxis(values, -1, 0), strict=True):
            if slot.index is None:
                table[slot.key] = value if value.ndim else float(value)
            else:
                shape = (*value.shape, self._widths[slot.key])
                table.setdefault(slot.key, np.full(shape, np.nan))[..., slot.index] = value
        return table
