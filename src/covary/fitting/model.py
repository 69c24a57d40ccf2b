"""A process, its noise and its data, with the parameters that those data can tell apart."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from covary import inputs
from covary.devices import Device
from covary.errors import InputError
from covary.fitting import terms
from covary.fitting.observations import Observations
from covary.fitting.slots import Place, Slot, kernel_slots, slot_for, tied
from covary.inputs import Array
from covary.kernels import Kernel
from covary.kernels.base import Leaf
from covary.means import Mean, Regressors, Trend
from covary.parameters import (
    VARIANCE,
    Fixed,
    LeftOut,
    Param,
    Search,
    later_by,
    numbers_in,
    read_marked,
    with_values,
)
from covary.planner import Method
from covary.points import Points
from covary.process import GP, Posterior
from covary.process.sites import Sites

Noise = float | Array
"""A variance, which may be marked, or one for each row, which is held."""

_NO_NOISE = np.zeros(1)


def as_process(gp: GP | Kernel) -> GP:
    if isinstance(gp, Posterior):
        raise InputError("A posterior cannot be fitted. Fit its .prior, to all the data.")
    return gp if isinstance(gp, GP) else GP(gp)


def as_noise(noise: Any, data: Observations) -> Noise:
    if noise is None:
        return LeftOut(1.0)
    value = noise.value if isinstance(noise, Fixed | Param) else noise
    if value is None or np.ndim(value) == 0:
        return read_marked(lambda v, _: inputs.as_noise(v, None, 1).item(), noise, "noise", 1.0)
    if isinstance(noise, Param):
        raise InputError("The noise to fit is one variance. Give error bars as yerr=.")
    return np.zeros(len(data)) + inputs.as_noise(value, None, len(data), ~data.seen)


class Model:
    """What is to be fitted.

    Attributes
    ----------
    data
        The observed rows alone. Noise that is held for each row is among their errors.
    slots
        What is free.
    terms, powers
        The terms of the kernel that the trend does not absorb, and the power of each slot in each.
    """

    def __init__(
        self, gp: GP, data: Observations, noise: Noise, method: Method, device: Device
    ) -> None:
        self.device = device
        self.method, self.mean = method, Trend(0) if isinstance(gp.mean, LeftOut) else gp.mean
        self.noise: float = noise if isinstance(noise, float) else 0.0
        if not isinstance(noise, float):
            data = Observations(data.points, data.y, data.errors + noise, data.labels)
        if not (seen := data.seen).any():
            raise InputError("y is NaN in every row, so there is nothing to fit.")
        self.data = data if seen.all() else data.take(seen)
        points, self.columns = self.data.points, len(data.points.columns)
        self.kernel = (
            self._anchored(gp.kernel, data.points) if isinstance(self.mean, Trend) else gp.kernel
        )
        self.kernel.accept(data.points)
        self.leaves = list(self.kernel.leaves(range(self.columns)))

        slots = kernel_slots(self.leaves, np.ptp(points.from_origin, axis=0))
        self.terms, noise_like = self._sort_terms(slots)
        noise_slot = slot_for(self.noise, "noise", VARIANCE, Place(None, "noise"))
        if noise_slot and (noise_slot.param or not noise_like):
            slots.append(noise_slot)
        elif noise_slot:  # the White term stands for it
            self.noise = 0.0
        if isinstance(self.mean, float):
            search = Search("mean", optional=True)
            slots += filter(None, [slot_for(self.mean, "mean", search, Place(None, "mean"))])
        slots = tied(slots)
        self.slots = self._distinguishable(slots)
        self._drop_absorbed([slot for slot in slots if slot not in self.slots])
        self.powers = self._powers(self.slots)
        self.logarithmic = np.array([slot.logarithmic for slot in self.slots], dtype=bool)
        self.noise_slot, self.mean_slot = self._slot_of("noise"), self._slot_of("mean")
        self.priors = [
            (number, getattr(slot.param.prior, "logpdf", slot.param.prior))
            for number, slot in enumerate(self.slots)
            if slot.param and slot.param.prior is not None
        ]

    def log_prior(self, coordinates: Array) -> float:
        values = self.values(coordinates) if self.priors else coordinates
        total = sum(float(density(values[number])) for number, density in self.priors)
        return -math.inf if math.isnan(total) else total

    def values(self, coordinates: Array) -> Array:
        return np.exp(coordinates, out=np.array(coordinates), where=self.logarithmic)

    def kernel_at(self, values: Sequence[float]) -> Kernel:
        leaves = iter(self.leaves_at(values))
        return self.kernel.rebuilt(lambda _: next(leaves))

    def leaves_at(self, values: Sequence[float]) -> list[Leaf]:
        changes: list[dict[str, Any]] = [{} for _ in self.leaves]
        for slot, value in zip(self.slots, values, strict=True):
            for number, field, index in slot.places:
                if number is None:
                    continue
                if index is not None:
                    leaf, seen = self.leaves[number]
                    old = numbers_in(changes[number].get(field, getattr(leaf, field)))
                    old = old * len(seen) if len(old) == 1 else old
                    changes[number][field] = (*old[:index], value, *old[index + 1 :])
                else:
                    changes[number][field] = value
        return [with_values(leaf, new) for (leaf, _), new in zip(self.leaves, changes, strict=True)]

    def noise_at(self, values: Sequence[float]) -> float:
        return float(self.noise if self.noise_slot is None else values[self.noise_slot])

    def mean_at(self, values: Sequence[float]) -> Mean:
        return self.mean if self.mean_slot is None else float(values[self.mean_slot])

    def by_key(self, values: Array) -> dict[str, Any]:
        """One entry a parameter, from one a slot along the last axis. Held columns are NaN."""
        table: dict[str, Any] = {}
        for slot, value in zip(self.slots, np.moveaxis(values, -1, 0), strict=True):
            if slot.index is None:
                table[slot.key] = value if value.ndim else float(value)
                continue
            width = len(self.leaves[slot.places[0].leaf or 0][1])
            table.setdefault(slot.key, np.full((*value.shape, width), np.nan))[..., slot.index] = (
                value
            )
        return table

    def _slot_of(self, field: str) -> int | None:
        found = (i for i, slot in enumerate(self.slots) if Place(None, field) in slot.places)
        return next(found, None)

    def _anchored(self, kernel: Kernel, points: Points) -> Kernel:
        """An origin that was left out is put near the data, if the trend makes it immaterial."""
        leaves = list(kernel.leaves(range(self.columns)))
        is_level = [bool(getattr(leaf.structure(1).features, "levels", 0)) for leaf, _ in leaves]
        multiplied = {
            number
            for term in terms.terms_of(kernel)
            if sum(not is_level[number] for number in term) > 1
            for number in term
        }

        def near_data(leaf: Leaf, column: int) -> Leaf:
            times, origin = points.from_origin[:, column], points.columns.origin
            offset = 0.0 if origin is None else float(origin[column])
            first, span = float(times.min()), float(np.ptp(times)) or 1.0
            return leaf.anchored(later_by(offset, first - span), (offset + first) / span)

        anchored = (
            leaf if number in multiplied or len(seen) > 1 else near_data(leaf, seen[0])
            for number, (leaf, seen) in enumerate(leaves)
        )
        return kernel.rebuilt(lambda _: next(anchored))

    def _sort_terms(self, slots: list[Slot]) -> tuple[list[terms.Term], bool]:
        """The terms that show in the data, and whether a free one would pass for noise."""
        points, kept, noise_like = self.data.points, [], False
        shaped = {place.leaf for slot in slots if not slot.power for place in slot.places}
        scaled = {place.leaf for slot in slots if slot.power for place in slot.places}
        for term in terms.terms_of(self.kernel):
            structure = terms.structure_of(term, self.leaves, points.columns)
            if structure.rest:
                kept.append(term)
                continue
            if terms.is_like_noise(structure, points.from_origin):
                if not scaled.isdisjoint(term):
                    noise_like = not Sites(points.from_origin, _NO_NOISE).repeats
            elif isinstance(self.mean, Trend) and shaped.isdisjoint(term):
                basis = Regressors(self.mean, points).basis(points.from_origin).values
                if terms.is_in_span(structure, points.from_origin, basis):
                    continue
            kept.append(term)
        return kept, noise_like

    def _drop_absorbed(self, held: list[Slot]) -> None:
        """Terms that the trend has already get no variance, or they would blur its coefficients."""
        for slot, powers in zip(held, self._powers(held).T, strict=True):
            for number, field, _ in () if powers.any() else slot.places:
                leaf, seen = self.leaves[number or 0]
                self.leaves[number or 0] = with_values(leaf, {field: 0.0}), seen

    def _powers(self, slots: list[Slot]) -> Array:
        powers = np.zeros((len(self.terms), len(slots)))
        for row, term in enumerate(self.terms):
            for column, slot in enumerate(slots):
                powers[row, column] = slot.power * sum(p.leaf in term for p in slot.places)
        return powers

    def _distinguishable(self, slots: list[Slot]) -> list[Slot]:
        """Without the amplitudes that others can stand in for, as in a product."""
        powers = self._powers(slots)

        def precedence(column: int) -> tuple[bool, int, bool]:
            # A term's own amplitude goes before a common factor, and a given one before a default.
            slot = slots[column]
            return not slot.param, int(np.count_nonzero(powers[:, column])), slot.start is None

        amplitudes = [j for j, s in enumerate(slots) if s.power and s.places[0].leaf is not None]
        needless = set(amplitudes) - set(
            terms.independent_columns(powers, sorted(amplitudes, key=precedence))
        )
        return [slot for column, slot in enumerate(slots) if slot.param or column not in needless]
