"""Numbers that know which free parameters they come from.

What a solver needs of a kernel, such as a rate or a product of variances, is a product of powers
of its parameters. Tracking those powers takes a derivative back to the parameters, through any
expression of `*`, `/` and `**`. Every other operation gives a plain number.
"""

from typing import Any

from covary.parameters.marks import Checked, numbers_in


class Tracked(Checked):
    """A constant times the product, over slots, of that slot's parameter to `powers[slot]`."""

    powers: dict[int, float]

    @classmethod
    def of(cls, value: float, powers: dict[int, float]) -> "Tracked":
        number = cls(value)
        number.powers = powers
        return number

    def _with(self, value: float, own_power: float, other: Any, other_power: float) -> "Tracked":
        if value is NotImplemented:  # an array, which takes over
            return value
        powers = {slot: own_power * power for slot, power in self.powers.items()}
        for slot, power in other.powers.items() if isinstance(other, Tracked) else ():
            powers[slot] = powers.get(slot, 0.0) + other_power * power
        return Tracked.of(value, powers)

    def __mul__(self, other: float) -> float:
        return self._with(float.__mul__(self, other), 1, other, 1)

    __rmul__ = __mul__

    def __truediv__(self, other: float) -> float:
        return self._with(float.__truediv__(self, other), 1, other, -1)

    def __rtruediv__(self, other: float) -> float:
        return self._with(super().__rtruediv__(other), -1, other, 1)

    def __pow__(self, power: float) -> float:  # type: ignore[override]
        return self._with(super().__pow__(power), power, None, 0)


def is_tracked(value: Any) -> bool:
    return any(isinstance(number, Tracked) for number in numbers_in(value))


class Gradient(dict[int, float]):
    """A sum of derivatives with respect to the logarithm of each slot's parameter."""

    is_wanted = True

    def add(self, number: float, derivative: float) -> None:
        """Take in a derivative with respect to the logarithm of `number`, if that is tracked."""
        for slot, power in number.powers.items() if isinstance(number, Tracked) else ():
            self[slot] = self.get(slot, 0.0) + power * derivative

    def merge(self, other: "Gradient") -> None:
        for slot, derivative in other.items():
            self[slot] = self.get(slot, 0.0) + derivative


class NoGradient(Gradient):
    """For callers that want only the sensitivity."""

    is_wanted = False
