"""The one flattening of a model's parameters into named slots."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from typing import NamedTuple

from covary.errors import InputError
from covary.inputs.arrays import Array
from covary.kernels.base import leaf_names
from covary.kernels.terms import Leaves
from covary.parameters import Fixed, Param, Search, is_left_out, mark_of, numbers_in, searches

_POWERS = {"variance": 1, "volatility": 2}
_DOMAINS = {"fraction": (0.0, 1.0), "correlation": (-1.0, 1.0)}
_SIGNED = ("correlation", "angle", "weight", "mean")


class Place(NamedTuple):
    """Where a value goes. `leaf` is None for the noise and the mean."""

    leaf: int | None
    field: str
    position: int | None = None


@dataclass(frozen=True)
class Slot:
    """One number to fit.

    Attributes
    ----------
    key, index
        Its name in `fit.params`, and its place in the array there, if that is one.
    start
        The value that was given, if any.
    param
        What was said of it, if it was given as a `Param`.
    columns
        The input columns that its kernel sees through it.
    """

    key: str
    index: int | None
    search: Search
    start: float | None
    param: Param | None
    columns: tuple[int, ...]
    places: tuple[Place, ...]

    @property
    def name(self) -> str:
        return self.key if self.index is None else f"{self.key}[{self.index}]"

    @property
    def power(self) -> int:
        """The power of it that a covariance is proportional to. 0 if it is no amplitude."""
        return _POWERS.get(self.search.kind, 0)

    @property
    def logarithmic(self) -> bool:
        """Whether its coordinate is its logarithm. Otherwise it is the value."""
        return self.search.kind not in ("fraction", *_SIGNED)

    def coordinate(self, value: float) -> float:
        if not self.logarithmic:
            return value
        return math.log(value) if value > 0 else -math.inf

    @property
    def bounds(self) -> tuple[float, float]:
        """Of its coordinate."""
        low, high = self.param.bounds if self.param else (-math.inf, math.inf)
        return self.coordinate(max(low, self.domain[0])), self.coordinate(min(high, self.domain[1]))

    @property
    def domain(self) -> tuple[float, float]:
        return _DOMAINS.get(self.search.kind, (-math.inf, math.inf))


def slot_for(
    number: float, key: str, search: Search, place: Place, columns: tuple[int, ...] = ()
) -> Slot | None:
    """The slot of a number, or None if it is held."""
    mark, start = mark_of(number), None if is_left_out(number) else float(number)
    if isinstance(mark, Fixed):
        return None
    # Neither 0 nor infinity can start a search among logarithms.
    stuck = search.kind not in _SIGNED and start in (0.0, math.inf)
    if mark is None and (search.optional or stuck):
        return None
    key = mark.name if mark and mark.name else key
    return Slot(key, place.position, search, None if stuck else start, mark, columns, (place,))


def kernel_slots(leaves: Leaves, spans: Array) -> list[Slot]:
    """Every number of a kernel that could be fitted. A column of no span tells of no scale."""
    slots = []
    for number, (name, (leaf, seen)) in enumerate(
        zip(leaf_names([leaf for leaf, _ in leaves]), leaves, strict=True)
    ):
        for field, (search, by_column) in searches(type(leaf)).items():
            value = getattr(leaf, field)
            whole = not isinstance(value, tuple) or getattr(value[0], "listed", False)
            if (
                not isinstance(value, tuple)
                and (count := leaf.length_of(field, len(seen))) is not None
            ):
                value = (value,) * count
            for position, each in enumerate(numbers_in(value)):
                index = position if isinstance(value, tuple) else None
                columns = (seen[index],) if by_column and index is not None else tuple(seen)
                slot = slot_for(
                    each, f"{name}.{field}", search, Place(number, field, index), columns
                )
                needs_span = by_column or search.kind in ("length", "rate", "period")
                if slot and slot.key != f"{name}.{field}" and not whole:
                    slot = replace(slot, index=None)  # a name within a list is of one number
                if slot and (spans[list(columns)].any() or not needs_span):
                    slots.append(slot)
    return slots


def tied(slots: list[Slot]) -> list[Slot]:
    """Those of the same name made one."""
    keys = Counter(slot.key for slot in slots)
    merged: dict[tuple[str, int | None], Slot] = {}
    for slot in slots:
        earlier = merged.get((slot.key, slot.index))
        merged[slot.key, slot.index] = _joined(earlier, slot) if earlier else slot
    for key in keys:
        if (key, None) in merged and (key, 0) in merged:
            raise InputError(f"The parameters named {key!r} differ: one is a number, one a list.")
    return list(merged.values())


def _joined(a: Slot, b: Slot) -> Slot:
    if not (a.param and b.param):
        raise InputError(f"The name {a.key!r} is taken by another parameter. Choose another.")
    if a.logarithmic != b.logarithmic:
        raise InputError(f"The parameters named {a.key!r} are of kinds that cannot be tied.")
    if None not in (a.start, b.start) and a.start != b.start:
        raise InputError(
            f"The parameters named {a.key!r} are one, but start at {a.start:g} and {b.start:g}."
        )
    (low, high), (other_low, other_high) = a.param.bounds, b.param.bounds
    bounds = max(low, other_low), min(high, other_high)
    return replace(
        a,
        start=b.start if a.start is None else a.start,
        param=replace(a.param, bounds=bounds, prior=a.param.prior or b.param.prior),
        columns=tuple(sorted({*a.columns, *b.columns})),
        places=a.places + b.places,
    )
