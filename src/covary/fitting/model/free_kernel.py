"""A kernel as a function of the values in the parameter table."""

from collections.abc import Sequence
from typing import Any

from covary.fitting.model.slots import Slot
from covary.kernels import Kernel
from covary.kernels.base import Leaf
from covary.kernels.terms import Leaves
from covary.parameters import with_values


class FreeKernel:
    """`leaves` are the kernel's, with the values that are held.

    Attributes
    ----------
    widths
        The length of each hyperparameter that is a list, by its key.
    """

    def __init__(self, kernel: Kernel, leaves: Leaves, slots: list[Slot]) -> None:
        self._kernel = kernel
        self.widths: dict[str, int] = {}
        # For each leaf: the slot of each number, and each list with the slots of its entries.
        self._fields: list[tuple[Leaf, dict[str, int], dict[str, list[tuple[Any, int]]]]] = [
            (leaf, {}, {}) for leaf, _ in leaves
        ]
        for number, slot in enumerate(slots):
            for owner, field, index in slot.places:
                if owner is None:
                    continue
                leaf, numbers, lists = self._fields[owner]
                if index is None:
                    numbers[field] = number
                    continue
                held = getattr(leaf, field)
                if not isinstance(held, tuple):
                    held = (held,) * (leaf.length_of(field, len(leaves[owner][1])) or 1)
                entries = lists.setdefault(field, [(value, -1) for value in held])
                entries[index] = None, number
                self.widths.setdefault(slot.key, len(entries))

    def at(self, values: Sequence[Any]) -> Kernel:
        leaves = self.leaves_at(values)
        if self._kernel is self._fields[0][0]:
            return leaves[0]
        leaves.reverse()
        return self._kernel.rebuilt(lambda _: leaves.pop())

    def leaves_at(self, values: Sequence[Any]) -> list[Leaf]:
        leaves = []
        for leaf, numbers, lists in self._fields:
            changes = {field: values[slot] for field, slot in numbers.items()}
            for field, entries in lists.items():
                changes[field] = tuple([held if k < 0 else values[k] for held, k in entries])
            leaves.append(with_values(leaf, changes))
        return leaves
