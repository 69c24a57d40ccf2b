"""A mean as a function of the values in the parameter table."""

from collections.abc import Sequence

from covary.fitting.model.slots import Place, Slot, slot_for
from covary.fitting.model.table import ParameterTable
from covary.inputs.arrays import ZERO, Array
from covary.inputs.points import Points
from covary.means import ConstantMean, MeanFunction, MeanLike
from covary.parameters import Search

_LEVEL = Place(None, "mean")


def mean_slots(mean: MeanFunction) -> list[Slot]:
    if mean.level is None:
        return []
    slot = slot_for(mean.level, "mean", Search("mean", optional=True), _LEVEL)
    return [slot] if slot else []


class FreeMean:
    """`slots` has that of its level, if that is fitted."""

    def __init__(self, function: MeanFunction, table: ParameterTable) -> None:
        self.function = function
        self.slots = table.slots_at([_LEVEL])

    def at(self, values: Sequence[float]) -> MeanLike:
        return float(values[self.slots[0]]) if self.slots else self.function.given


class MeanAtRows:
    """A mean, bound to some rows. `known` is the part that no hyperparameter changes."""

    def __init__(self, mean: FreeMean, points: Points) -> None:
        self._slots = mean.slots
        self.known = ZERO if mean.slots else mean.function.at(points)
        self._unit = ConstantMean(1.0).at(points)

    def at(self, values: Sequence[float]) -> Array:
        """The other part."""
        return values[self._slots[0]] * self._unit if self._slots else ZERO

    def vjp(self, solved: Array, gradient: list[float]) -> None:
        """Add the log density's gradient in its slots, from K⁻¹ times the residuals."""
        for slot in self._slots:
            gradient[slot] += float((solved * self._unit).sum())
