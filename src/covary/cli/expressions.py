"""Kernels and means written as in Python, read from a whitelist. Nothing is ever evaluated."""

import ast
import difflib
import inspect
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

import covary as cv
from covary.inputs.arrays import Array
from covary.planner import Method
from covary.wiener import Motion

_LONGEST = 10_000
_DEEPEST = 200

_KERNELS = {
    name: kind
    for name in cv.__all__
    if inspect.isclass(kind := getattr(cv, name))
    and issubclass(kind, cv.Kernel)
    and kind not in (cv.Kernel, cv.Custom)
}
_MOTIONS = {
    kind.__name__: kind
    for kind in (cv.BrownianMotion, cv.GeometricBrownianMotion, cv.MeanReversion, cv.LinearSDE)
}
_MARKS: dict[str, Any] = {"Fixed": cv.Fixed, "Param": cv.Param}
_OTHER_NAMES = {"brownian": "Wiener", "gaussian": "RBF", "exponential": "Matern(nu=0.5)"}
_CONSTANTS = {"pi": math.pi, "e": math.e, "inf": math.inf}


def _without_output(function: np.ufunc) -> Callable[..., Any]:
    """A ufunc would take one more argument for the place to write to."""

    def call(*arguments: Any) -> Any:
        if len(arguments) != function.nin:
            raise TypeError(f"it takes {function.nin} argument{'s' * (function.nin > 1)}")
        return function(*arguments)

    return call


_FUNCTIONS = {
    name: _without_output(getattr(np, name))
    for name in (
        *("abs", "sign", "floor", "ceil", "sqrt", "exp", "log", "log10", "log1p"),
        *("sin", "cos", "tan", "arctan", "sinh", "cosh", "tanh"),
    )
} | {"min": _without_output(np.minimum), "max": _without_output(np.maximum)}
_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Mod: operator.mod,
    ast.Pow: lambda base, power: np.float64(base) ** np.float64(power),  # never a huge integer
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}


def parse_kernel(text: str) -> cv.Kernel:
    """Read an expression such as "2 * RBF(lengthscale=[1, 3]) + Wiener().on(0)"."""
    kernel = _Expression(text, "kernel").value(_KERNELS | _MARKS | _FUNCTIONS | _CONSTANTS)
    if not isinstance(kernel, cv.Kernel):
        raise cv.InputError(f"{text!r} is not a kernel. Write one as a call, as in 'Wiener()'.")
    return kernel


def parse_setting(text: str, role: str) -> Any:
    """Read a mean or a noise to fit with, such as "0.1", "Fixed(0.1)" or "Trend(1)"."""
    extra: dict[str, Any] = (
        {"Trend": cv.Trend} if role == "mean" else {"VaryingNoise": cv.VaryingNoise}
    )
    value = _Expression(text, role).value(extra | _MARKS | _FUNCTIONS | _CONSTANTS)
    if callable(value) or np.iterable(getattr(value, "value", value)):
        raise cv.InputError(f"The {role} must be one value; got {text!r}.")
    return value


def parse_mean(text: str, names: Sequence[str] = ("t",)) -> Callable[[Array], Array]:
    """Read an expression in the input columns, such as "1 + sin(2 * pi * t)"."""
    expression = _Expression(text, "mean")

    def mean(x: Array) -> Array:
        columns = {"t": x, "x": x} if x.ndim == 1 else dict(zip(names, x.T, strict=True))
        return expression.value(_FUNCTIONS | _CONSTANTS | columns)

    return mean


def parse_method(text: str | None) -> Method:
    """Read the name of an exact method, or a call such as "Vecchia(neighbors=30)"."""
    if text is None or not text.lower().startswith("vecchia"):
        return text
    method = _Expression(text, "method").value({"Vecchia": cv.Vecchia, "vecchia": cv.Vecchia})
    method = method() if method is cv.Vecchia else method
    if not isinstance(method, cv.Vecchia):
        raise cv.InputError(f"{text!r} is not a method. Write it as 'Vecchia(neighbors=30)'.")
    return method


def parse_motion(text: str) -> Motion:
    """Read a call such as "BrownianMotion(drift=0.1)". A coefficient may be a formula in t."""
    motion = _Expression(text, "process").value(_MOTIONS | _MARKS | _FUNCTIONS | _CONSTANTS)
    if not isinstance(motion, Motion):
        raise cv.InputError(f"{text!r} is not a process. Call one of {', '.join(_MOTIONS)}.")
    return motion


def _options_of(function: Any) -> list[str]:
    hidden = {f.name for f in fields(function) if not f.repr} if is_dataclass(function) else ()
    return [name for name in inspect.signature(function).parameters if name not in hidden]


class _Expression:
    def __init__(self, text: str, role: str) -> None:
        self.role = role
        if len(text) > _LONGEST:
            raise cv.InputError(f"The {role} is longer than {_LONGEST:,} characters.")
        try:
            self.tree = ast.parse(f"({text}\n)", mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            cause = getattr(error, "msg", error)
            raise cv.InputError(f"Cannot read the {role} {text!r}: {cause}.") from None

    def value(self, names: Mapping[str, Any]) -> Any:
        with np.errstate(all="ignore"):  # NaN and infinity are refused where they arrive
            return self._visit(self.tree, names, 0)

    def _visit(self, node: ast.expr, names: Mapping[str, Any], depth: int) -> Any:
        if depth > _DEEPEST:
            raise cv.InputError(f"The {self.role} has more than {_DEEPEST} levels or terms.")

        def visit(child: ast.expr) -> Any:
            return self._visit(child, names, depth + 1)

        match node:
            case ast.Constant(value=int() | float() | None as number):
                return number
            case ast.Name(id=name) | ast.Attribute(ast.Name("cv" | "covary" | "np"), name):
                return self._look_up(name, names)
            case ast.List(elts=items) | ast.Tuple(elts=items):
                values = [visit(item) for item in items]
                if any(isinstance(value, cv.Fixed | cv.Param | None) for value in values):
                    return tuple(values)
                return np.asarray(self._apply(node, np.array, values))
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return self._apply(node, _OPERATORS[type(op)], visit(operand))
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return self._apply(node, _OPERATORS[type(op)], visit(left), visit(right))
            case ast.Call(ast.Attribute(owner, "on"), [columns], []):
                if isinstance(kernel := visit(owner), cv.Kernel):
                    return kernel.on(visit(columns))
            case ast.Call(ast.Name() | ast.Attribute() as callee, arguments, keywords):
                named = {
                    str(keyword.arg): self._argument(keyword.arg, keyword.value, names, depth + 1)
                    for keyword in keywords
                }
                return self._apply(node, visit(callee), *map(visit, arguments), **named)
        hint = "Write powers with **." if isinstance(getattr(node, "op", 0), ast.BitXor) else ""
        raise cv.InputError(f"The {self.role} cannot contain {ast.unparse(node)!r}. {hint}".strip())

    def _argument(
        self, key: str | None, node: ast.expr, names: Mapping[str, Any], depth: int
    ) -> Any:
        if key in ("name", "time_unit") and isinstance(node, ast.Constant):
            return node.value
        has_time = any(isinstance(each, ast.Name) and each.id == "t" for each in ast.walk(node))
        if not (self.role == "process" and has_time) or depth > _DEEPEST:
            return self._visit(node, names, depth)
        if isinstance(node, ast.List | ast.Tuple):
            return [self._argument(None, item, names, depth + 1) for item in node.elts]
        return lambda t: self._visit(node, {**names, "t": t}, depth)

    def _look_up(self, name: str, names: Mapping[str, Any]) -> Any:
        if name in names:
            return names[name]
        lower = {known.lower(): known for known in names} | _OTHER_NAMES
        close = [lower[match] for match in difflib.get_close_matches(name.lower(), lower, n=1)]
        listed = ", ".join([name for name in names if name[0].isupper()] or names)
        hint = f"Did you mean {close[0]}?" if close else f"It can use {listed}."
        raise cv.InputError(f"The {self.role} has the unknown name {name!r}. {hint}")

    def _apply(self, node: ast.expr, function: Any, /, *arguments: Any, **named: Any) -> Any:
        try:
            return function(*arguments, **named)
        except cv.CovaryError:
            raise
        except (TypeError, ValueError, ArithmeticError) as error:
            cause = str(error)
            if function in (*_KERNELS.values(), *_MOTIONS.values(), cv.Vecchia):
                accepted = ", ".join(f"{name}=" for name in _options_of(function))
                cause = f"{function.__name__} takes {accepted}"
            raise cv.InputError(
                f"In the {self.role}, {ast.unparse(node)!r} fails: {cause}."
            ) from None
