"""The operators that follow from a sum and a multiple."""

from abc import ABC, abstractmethod
from typing import Any


class Summable[Result](ABC):
    """A process that can be added to an independent one, and multiplied by a number."""

    __array_ufunc__ = None  # so that a NumPy number on the left leaves the arithmetic to this

    @abstractmethod
    def __add__(self, other: Any) -> Result: ...

    @abstractmethod
    def __mul__(self, factor: float) -> Result: ...

    def __radd__(self, other: Any) -> Result:
        return self.__add__(other)

    def __rmul__(self, factor: float) -> Result:
        return self.__mul__(factor)

    def __truediv__(self, divisor: float) -> Result:
        return self * (1 / divisor)

    def __neg__(self) -> Result:
        return self * -1

    def __sub__(self, other: Any) -> Result:
        return self + -other

    def __rsub__(self, other: Any) -> Result:
        return -self + other
