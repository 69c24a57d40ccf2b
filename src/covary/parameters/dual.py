"""Forward-mode differentiation of the few numbers that a kernel hands to a solver.

A solver finds the derivative of the log density in each of its coefficients, such as a rate or a
product of variances. Each coefficient is a dual number, which takes that back to the free
hyperparameters. It is not a float, so an operation that would lose its derivatives raises.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from covary.errors import KernelError

_REAL = (int, float, np.integer, np.floating)

# Each function's derivative, from its argument x and its value y.
_DERIVATIVES: dict[np.ufunc, Callable[[float, float], float]] = {
    np.sqrt: lambda x, y: 0.5 / y if y else math.inf,
    np.square: lambda x, y: 2 * x,
    np.exp: lambda x, y: y,
    np.expm1: lambda x, y: y + 1,
    np.log: lambda x, y: 1 / x,
    np.log1p: lambda x, y: 1 / (1 + x),
    np.sin: lambda x, y: math.cos(x),
    np.cos: lambda x, y: -math.sin(x),
    np.tan: lambda x, y: 1 + y * y,
    np.tanh: lambda x, y: 1 - y * y,
    np.arctan: lambda x, y: 1 / (1 + x * x),
}
_OPERATORS: dict[np.ufunc, Callable[..., Any]] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
    np.power: operator.pow,
    np.negative: operator.neg,
    np.absolute: operator.abs,
    np.maximum: max,
    np.minimum: min,
    np.less: operator.lt,
    np.less_equal: operator.le,
    np.greater: operator.gt,
    np.greater_equal: operator.ge,
    np.equal: operator.eq,
    np.not_equal: operator.ne,
}


class Dual:
    """A value, with its derivative in the coordinate of each slot that it depends on."""

    __slots__ = ("partials", "value")

    def __init__(self, value: float, partials: dict[int, float]) -> None:
        self.value = value
        self.partials = partials

    def __repr__(self) -> str:
        return repr(self.value)

    def __format__(self, specification: str) -> str:
        return format(self.value, specification)

    def _chain(self, value: float, slope: float, other: Any = 0, other_slope: float = 0) -> Dual:
        """The chain rule, for a function of this number and perhaps of another."""
        partials = {slot: slope * partial for slot, partial in self.partials.items()}
        if isinstance(other, Dual):
            for slot, partial in other.partials.items():
                partials[slot] = partials.get(slot, 0.0) + other_slope * partial
        return Dual(value, partials)

    def __add__(self, other: Any) -> Dual:
        if not isinstance(other, _OPERANDS):
            return NotImplemented
        return self._chain(self.value + value_of(other), 1.0, other, 1.0)

    def __mul__(self, other: Any) -> Dual:
        if not isinstance(other, _OPERANDS):
            return NotImplemented
        factor = value_of(other)
        return self._chain(self.value * factor, factor, other, self.value)

    def __truediv__(self, other: Any) -> Dual:
        if not isinstance(other, _OPERANDS):
            return NotImplemented
        divisor = value_of(other)
        quotient = self.value / divisor
        return self._chain(quotient, 1 / divisor, other, -quotient / divisor)

    def __rtruediv__(self, dividend: float) -> Dual:
        quotient = dividend / self.value
        return self._chain(quotient, -quotient / self.value)

    def __pow__(self, other: Any) -> Dual:
        base, exponent = self.value, value_of(other)
        power = math.pow(base, exponent)
        is_smooth = base or exponent >= 1
        slope = exponent * math.pow(base, exponent - 1) if is_smooth else exponent and math.inf
        in_exponent = power * math.log(base) if isinstance(other, Dual) and power else 0.0
        return self._chain(power, slope, other, in_exponent)

    def __rpow__(self, base: float) -> Dual:
        return Dual(base, {}) ** self

    def __neg__(self) -> Dual:
        return self._chain(-self.value, -1.0)

    def __pos__(self) -> Dual:
        return self

    def __abs__(self) -> Dual:
        return self._chain(abs(self.value), float(np.sign(self.value)))

    def __sub__(self, other: Any) -> Dual:
        return self + -other

    def __rsub__(self, other: float) -> Dual:
        return -self + other

    __radd__ = __add__
    __rmul__ = __mul__

    def __lt__(self, other: Any) -> bool:
        return self.value < value_of(other)

    def __le__(self, other: Any) -> bool:
        return self.value <= value_of(other)

    def __gt__(self, other: Any) -> bool:
        return self.value > value_of(other)

    def __ge__(self, other: Any) -> bool:
        return self.value >= value_of(other)

    def __eq__(self, other: object) -> bool:
        return self.value == (other.value if isinstance(other, Dual) else other)

    def __hash__(self) -> int:
        return id(self)  # so that no cache gives a plain number's result for it

    def __bool__(self) -> bool:
        return bool(self.value)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options or any(np.ndim(value_of(each)) for each in inputs):
            _refuse("Arithmetic with an array")
        if ufunc in _OPERATORS:
            return _OPERATORS[ufunc](*(x if isinstance(x, Dual) else float(x) for x in inputs))
        if ufunc not in _DERIVATIVES:
            _refuse(f"The function {ufunc.__name__}")
        value = float(ufunc(self.value))
        return self._chain(value, _DERIVATIVES[ufunc](self.value, value))

    def __float__(self) -> NoReturn:
        _refuse("A conversion to float, as by the math module,")

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        _refuse("A conversion to an array")


_OPERANDS = (Dual, *_REAL)


def _refuse(operation: str) -> NoReturn:
    functions = ", ".join(function.__name__ for function in _DERIVATIVES)
    raise KernelError(
        f"{operation} would lose the gradient of a hyperparameter that is being fitted. In a "
        f"kernel's structure method, use + - * / ** and NumPy's {functions}. "
        "Its formula may use anything."
    )


def value_of(number: Any) -> Any:
    """Without its derivatives, which the caller then accounts for."""
    return number.value if isinstance(number, Dual) else number


def is_dual(value: Any) -> bool:
    """Whether a number, or any in a tuple, depends on a free hyperparameter."""
    return Dual in map(type, value) if isinstance(value, tuple) else isinstance(value, Dual)


class Gradient(dict[int, float]):
    """A sum of derivatives in each slot's coordinate."""

    is_wanted = True

    def add(self, number: Any, derivative: float) -> None:
        """Take in a derivative with respect to `number`, which is ignored if that is constant."""
        if isinstance(number, Dual):
            for slot, partial in number.partials.items():
                self[slot] = self.get(slot, 0.0) + partial * derivative

    def add_logarithmic(self, number: Any, derivative: float) -> None:
        """The same for a derivative with respect to the logarithm of a scale."""
        if not isinstance(number, Dual):
            return
        if number.value:
            for slot, partial in number.partials.items():
                self[slot] = self.get(slot, 0.0) + partial / number.value * derivative
        elif any(number.partials.values()):
            raise KernelError(
                "A variance or a rate that is being fitted is exactly 0, where it has no gradient. "
                "Start from another value."
            )

    def merge(self, other: Gradient) -> None:
        for slot, derivative in other.items():
            self[slot] = self.get(slot, 0.0) + derivative


class NoGradient(Gradient):
    """For callers that want only the sensitivity."""

    is_wanted = False
