"""A process, its noise and its data, with the parameters that those data can tell apart."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from covary.errors import InputError
from covary.fitting.model import identifiability
from covary.fitting.model.observations import Observations
from covary.fitting.model.priors import LogPrior
from covary.fitting.model.slots import Place, Slot, kernel_slots, slot_for, tied
from covary.fitting.noise import FittedNoise, VaryingNoise, name_of, observation_groups
from covary.inference.unique import UniqueInputs
from covary.inputs.arrays import ZERO, Array
from covary.inputs.points import Points
from covary.kernels import (
    Constant,
    Coregional,
    FractionalBrownian,
    IntegratedWiener,
    Kernel,
    White,
    Wiener,
)
from covary.kernels.base import Leaf
from covary.kernels.terms import Term, globe_of, terms_of
from covary.kernels.transformed import accept
from covary.means import Mean, Regressors, Trend
from covary.parameters import (
    VARIANCE,
    Dual,
    LeftOut,
    Param,
    Search,
    later_by,
    non_negative,
    read_marked,
    with_values,
)
from covary.planner import Method
from covary.process import GP
from covary.runtime.devices import Device

Noise = float | Array | VaryingNoise
"""A variance, which may be marked, or one for each row, which is held."""

ANY_NOISE = read_marked(non_negative, Param(), "noise", 1.0)
"""It is fitted even beside a White term."""

_PRIOR_STEP = 1e-5
_WEIGHTS = Search("weight", usual=(0.0, 0.0), limits=(-30.0, 30.0))


class _Substitution(NamedTuple):
    """A leaf, the slot of each free number, and each list with the slots of its free entries."""

    leaf: Leaf
    numbers: list[tuple[str, int]]
    lists: list[tuple[str, tuple[float, ...], dict[int, int]]]


class Model:
    """What is to be fitted.

    Attributes
    ----------
    data, rows
        The observed rows alone, and their numbers among all. Noise that is held for each row is
        among their errors.
    slots
        What is free.
    terms, powers
        The terms of the kernel that the trend does not absorb, and the power of each slot in each.
        With several outputs, `powers` has a row for each term and output.
    noise_groups, noise_slots
        The types of observation that have a noise each, and the slot of that.
    waves, wave_slots, prior_stds
        If the noise varies: its terms, the slots of their weights, and those weights' priors.
    """

    def __init__(
        self, gp: GP, data: Observations, noise: Noise, method: Method, device: Device
    ) -> None:
        self.method, self.device, self.outputs = method, device, gp.outputs
        varying, noise = (noise, ANY_NOISE) if isinstance(noise, VaryingNoise) else (None, noise)
        self.noise: float = noise if isinstance(noise, float) else 0.0
        if not isinstance(noise, float):
            data = Observations(data.points, data.y, data.errors + noise, data.labels)
        if not (seen := data.seen).any():
            raise InputError("y is NaN in every row, so there is nothing to fit.")
        self.data = data if seen.all() else data.take(seen)
        self.rows = np.flatnonzero(seen)
        points, self.columns = self.data.points, len(data.points.columns)
        self.noise_groups = observation_groups(points)[0]
        self.waves = varying and varying.across(points)
        if unseen := set(range(len(self.outputs))) - {
            noise_group.output for noise_group in self.noise_groups
        }:
            raise InputError(
                f"The output {self.outputs[min(unseen)]} is never observed. Drop it, or if the "
                "outputs are codes that do not count from 0, give them as text."
            )
        self._require_variation()
        self.mean = gp.mean
        if isinstance(gp.mean, LeftOut):  # slopes say nothing of a level
            levelled = {
                noise_group.output for noise_group in self.noise_groups if not noise_group.axes
            }
            self.mean = Trend(0) if len(levelled) == max(1, len(self.outputs)) else 0.0
        mean_slot = None
        if isinstance(self.mean, float):
            search = Search("mean", optional=True)
            mean_slot = slot_for(self.mean, "mean", search, Place(None, "mean"))
        is_level_unknown = isinstance(self.mean, Trend) or mean_slot is not None
        kernel = self._anchored(gp.kernel, data.points) if is_level_unknown else gp.kernel
        self.kernel = kernel.started_by(data.points)
        accept(self.kernel, data.points)
        self.leaves = list(self.kernel.leaves(range(self.columns)))

        slots = kernel_slots(self.leaves, np.ptp(points.from_origin, axis=0))
        self.terms, noise_like = self._sort_terms(slots)
        noise_slot = slot_for(self.noise, "noise", VARIANCE, Place(None, "noise"))
        if noise_slot and (noise_slot.param or not noise_like):
            slots += self._for_each_group(noise_slot)
        elif noise_slot:  # the White term stands for it
            self.noise = 0.0
        slots = tied([*slots, mean_slot] if mean_slot else slots)
        self.slots = self._distinguishable(slots)
        self._drop_absorbed([slot for slot in slots if slot not in self.slots])
        self.prior_stds: Array = np.ones(self.waves.rank if self.waves else 0)
        self.wave_slots = len(self.slots) + np.arange(len(self.prior_stds))
        for number in range(len(self.prior_stds)):
            place = Place(None, "waves", number)
            self.slots.append(Slot("noise.waves", number, _WEIGHTS, 0.0, None, (), (place,)))
        self.powers = self._powers(self.slots)
        self.logarithmic = np.array([slot.logarithmic for slot in self.slots], dtype=bool)
        self._logarithms = set(np.flatnonzero(self.logarithmic).tolist())
        found = (
            self._slot_of(Place(None, "noise", noise_group))
            for noise_group in range(len(self.noise_groups))
        )
        self.noise_slots = [number for number in found if number is not None]
        self.mean_slot = self._slot_of(Place(None, "mean"))
        self._substitutions = self._find_substitutions()
        self._require_enough_values()
        self.priors = [
            (number, LogPrior(slot.param.prior))
            for number, slot in enumerate(self.slots)
            if slot.param and slot.param.prior is not None
        ]

    def log_prior(self, coordinates: Array) -> float:
        values = self.values(coordinates) if self.priors else coordinates
        total = sum(prior(values.item(number)) for number, prior in self.priors)
        if self.waves:
            total -= 0.5 * float(np.square(coordinates[self.wave_slots] / self.prior_stds).sum())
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
        if self.waves:
            gradient[self.wave_slots] = -coordinates[self.wave_slots] / self.prior_stds**2
        return gradient

    def values(self, coordinates: Array) -> Array:
        return np.exp(coordinates, out=np.array(coordinates), where=self.logarithmic)

    def value_list(self, coordinates: Array, widest: float) -> list[float]:
        """The same as floats. Raises OverflowError for a logarithm past `widest`."""
        values = coordinates.tolist()
        for number in self._logarithms:
            if not abs(values[number]) <= widest:
                raise OverflowError
            values[number] = math.exp(values[number])
        return values

    def duals(self, values: Sequence[float]) -> list[Any]:
        """Each slot's value, with its derivative in the slot's coordinate."""
        return [
            Dual(value, {number: value if number in self._logarithms else 1.0})
            for number, value in enumerate(values)
        ]

    def kernel_at(self, values: Sequence[float]) -> Kernel:
        leaves = self.leaves_at(values)
        if self.kernel is self.leaves[0][0]:
            return leaves[0]
        leaves.reverse()
        return self.kernel.rebuilt(lambda _: leaves.pop())

    def leaves_at(self, values: Sequence[float]) -> list[Leaf]:
        leaves = []
        for leaf, numbers, lists in self._substitutions:
            changes: dict[str, Any] = {}
            for field, slot in numbers:
                changes[field] = values[slot]
            for field, held, slots in lists:
                changes[field] = tuple(
                    [values[slots[k]] if k in slots else each for k, each in enumerate(held)]
                )
            leaves.append(with_values(leaf, changes))
        return leaves

    def _find_substitutions(self) -> list[_Substitution]:
        numbers: list[list[tuple[str, int]]] = [[] for _ in self.leaves]
        lists: list[dict[str, dict[int, int]]] = [{} for _ in self.leaves]
        for number, slot in enumerate(self.slots):
            for leaf, field, index in slot.places:
                if leaf is not None and index is None:
                    numbers[leaf].append((field, number))
                elif leaf is not None and index is not None:
                    lists[leaf].setdefault(field, {})[index] = number
        return [
            _Substitution(
                leaf,
                numbers[k],
                [(name, self._listed(k, name), at) for name, at in lists[k].items()],
            )
            for k, (leaf, _) in enumerate(self.leaves)
        ]

    def levels_at(self, values: Sequence[float]) -> list[float]:
        """The noise variance of each group."""
        if not self.noise_slots:
            return [float(self.noise)] * len(self.noise_groups)
        return [float(values[slot]) for slot in self.noise_slots]

    def noise_at(self, values: Sequence[float]) -> float | FittedNoise:
        levels = self.levels_at(values)
        if len(set(self.noise_slots)) < 2 and not self.waves:
            return levels[0]
        noise = FittedNoise(
            dict(zip(self.noise_groups, levels, strict=True)),
            self.data.points.columns,
            self.outputs,
        )
        weights = np.array(values)[self.wave_slots]
        return (
            replace(noise, waves=self.waves, weights=weights, spreads=self.prior_stds)
            if self.waves
            else noise
        )

    @property
    def is_plain(self) -> bool:
        """Whether the data are values at points, with one noise."""
        return self.data.points.operator.is_plain and not self.waves

    def mean_at(self, values: Sequence[float]) -> Mean:
        return self.mean if self.mean_slot is None else float(values[self.mean_slot])

    def by_key(self, values: Array) -> dict[str, Any]:
        """One entry a parameter, from one a slot along the last axis. Held columns are NaN."""
        table: dict[str, Any] = {}
        for slot, value in zip(self.slots, np.moveaxis(values, -1, 0), strict=True):
            if slot.index is None:
                table[slot.key] = value if value.ndim else float(value)
                continue
            leaf, field, _ = slot.places[0]
            width = len(self.prior_stds if leaf is None else self._listed(leaf, field))
            table.setdefault(slot.key, np.full((*value.shape, width), np.nan))[..., slot.index] = (
                value
            )
        return table

    def _require_variation(self) -> None:
        """One output that can be fitted perfectly would decide the others' parameters."""
        groups, y = observation_groups(self.data.points)[1], self.data.y
        for number, noise_group in enumerate(self.noise_groups if len(self.outputs) > 1 else ()):
            of_group = y[groups == number]
            if len(of_group) > 1 and not np.ptp(of_group) and not self.data.errors.any():
                name = name_of(noise_group, self.outputs)
                raise InputError(f"The output {name} is {of_group[0]:g} in every row. Drop it.")

    def _require_enough_values(self) -> None:
        """An output with no more values than parameters is matched exactly, and seems certain."""
        if len(self.outputs) < 2:
            return
        free = {place.leaf for slot in self.slots for place in slot.places}
        factors = sum(
            isinstance(leaf, Coregional) and n in free for n, (leaf, _) in enumerate(self.leaves)
        )
        if not factors:
            return
        # Each of those has a variance for it, and at least one correlation with the others.
        count = 2 * factors + bool(self.noise_slots)
        if isinstance(self.mean, Trend):
            count += Regressors(self.mean, self.data.points).rank
        outputs = np.array([noise_group.output for noise_group in self.noise_groups])[
            observation_groups(self.data.points)[1]
        ]
        for name, values in zip(self.outputs, np.bincount(outputs).tolist(), strict=True):
            if values <= count:
                raise InputError(
                    f"The output {name} has {values} value{'s' * (values > 1)}, too few for its "
                    f"{count} parameters: its band would be far too narrow. Give more values, or "
                    "drop it, or hold the outputs' covariance with Coregional(Fixed(matrix))."
                )

    def _listed(self, number: int, field: str) -> tuple[float, ...]:
        leaf, seen = self.leaves[number]
        value = getattr(leaf, field)
        return (
            value
            if isinstance(value, tuple)
            else (value,) * (leaf.length_of(field, len(seen)) or 1)
        )

    def _slot_of(self, place: Place) -> int | None:
        return next((i for i, slot in enumerate(self.slots) if place in slot.places), None)

    def _for_each_group(self, noise: Slot) -> list[Slot]:
        """A name that was given makes them one."""
        is_shared = len(self.noise_groups) == 1 or noise.key != "noise"
        return [
            replace(
                noise,
                key=noise.key if is_shared else f"noise.{name_of(noise_group, self.outputs)}",
                places=(Place(None, "noise", number),),
            )
            for number, noise_group in enumerate(self.noise_groups)
        ]

    def _anchored(self, kernel: Kernel, points: Points) -> Kernel:
        """Beside an unknown level, an origin that was left out is put near the data."""
        leaves = list(kernel.leaves(range(self.columns)))
        is_level = [isinstance(leaf, Constant | Coregional) for leaf, _ in leaves]
        multiplied = {
            number
            for term in terms_of(kernel)
            if sum(not is_level[number] for number in term) > 1
            for number in term
        }

        def near_data(leaf: Leaf, column: int) -> Leaf:
            times = np.concatenate([corner.from_origin[:, column] for corner in points.corners])
            origin = points.columns.origin
            offset = 0.0 if origin is None else float(origin[column])
            first, span = float(times.min()), float(np.ptp(times)) or 1.0
            earlier = later_by(offset, first - span)
            if not isinstance(self.mean, Trend):
                # A free mean could match a first value of variance 0, at infinite likelihood.
                starts_at_first = points.columns.dated[column] or offset + first == 0
                wanders = isinstance(leaf, Wiener | IntegratedWiener | FractionalBrownian)
                return leaf.started_at(earlier) if starts_at_first and wanders else leaf
            leaf = leaf.anchored(earlier, (offset + first) / span)
            # 0 will do, and unlike the first date it lets earlier dates be predicted.
            return (
                leaf.started_at(0.0)
                if points.columns.dated[column] and isinstance(leaf, Wiener)
                else leaf
            )

        anchored = (
            leaf if number in multiplied or len(seen) > 1 else near_data(leaf, seen[0])
            for number, (leaf, seen) in enumerate(leaves)
        )
        return kernel.rebuilt(lambda _: next(anchored))

    def _sort_terms(self, slots: list[Slot]) -> tuple[list[Term], bool]:
        """The terms that show in the data, and whether a free one would pass for noise."""
        points, kept, noise_like = self.data.points, [], False
        shaped = {
            place.leaf
            for slot in slots
            if not slot.power and slot.search.kind != "correlation"
            for place in slot.places
        }
        scaled = {place.leaf for slot in slots if slot.power for place in slot.places}
        for term in terms_of(self.kernel):
            factors = [self.leaves[number] for number in term]
            structure = identifiability.structure_of(factors, points)
            functionals = {type(leaf) for leaf, seen in factors if len(seen) == self.columns}
            is_nugget = {White, Coregional} <= functionals and not points.operator.has_boxes
            if is_nugget or (
                not structure.full_rank and identifiability.is_like_noise(structure, points.rows)
            ):
                if not scaled.isdisjoint(term):
                    noise_like = not UniqueInputs(points.rows, ZERO).repeats
            elif (
                isinstance(self.mean, Trend) and shaped.isdisjoint(term) and not structure.full_rank
            ):
                trend = Regressors(self.mean, points, self.outputs, globe_of(self.kernel))
                basis = trend.basis(points.rows).values
                if identifiability.is_in_span(structure, points.rows, basis):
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
        powers = np.zeros((len(self.terms), max(1, len(self.outputs)), len(slots)))
        for row, term in enumerate(self.terms):
            for column, slot in enumerate(slots):
                for leaf, _, output in slot.places:  # only an output's amplitude is one of a list
                    if slot.power and leaf in term:
                        powers[row, slice(None) if output is None else output, column] += slot.power
        return powers.reshape(len(powers) * powers.shape[1], len(slots))

    def _distinguishable(self, slots: list[Slot]) -> list[Slot]:
        """Without the amplitudes that others can stand in for, as in a product."""
        powers = self._powers(slots)

        def precedence(column: int) -> tuple[bool, int, bool]:
            # A term's own amplitude goes before a common factor, and a given one before a default.
            slot = slots[column]
            return not slot.param, int(np.count_nonzero(powers[:, column])), slot.start is None

        amplitudes = [j for j, s in enumerate(slots) if s.power and s.places[0].leaf is not None]
        needless = set(amplitudes) - set(
            identifiability.independent_columns(powers, sorted(amplitudes, key=precedence))
        )
        return [slot for column, slot in enumerate(slots) if slot.param or column not in needless]
