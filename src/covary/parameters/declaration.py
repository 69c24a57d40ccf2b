"""A kernel is a frozen dataclass, whose fields say how they are checked and how they are fitted."""

import math
from dataclasses import dataclass, field, fields, replace
from functools import cache
from typing import Any, Literal, NamedTuple, dataclass_transform

from covary.errors import InputError, KernelError
from covary.parameters.dual import Dual
from covary.parameters.marks import Checked, Fixed, LeftOut, Marked, Param
from covary.parameters.readers import Reader, length, per_column


class Search(NamedTuple):
    """Where `fit` looks for a parameter.

    Attributes
    ----------
    kind
        What it measures. The data set the range of all but those from shape to weight.
    usual, limits
        For those: where starts lie, and how far the search may go.
    optional
        Whether it is held unless it is given as a `Param`.
    overtones
        Whether a period's kernel also has its halves, thirds and so on.
    """

    kind: Literal[
        "variance",
        "volatility",
        "length",
        "rate",
        "period",
        "shape",
        "fraction",
        "correlation",
        "angle",
        "weight",
        "mean",
    ]
    usual: tuple[float, float] = (0.5, 2.0)
    limits: tuple[float, float] = (1e-3, 1e4)
    optional: bool = False
    overtones: bool = False

    @property
    def is_signed(self) -> bool:
        """Whether the parameter may be 0 or negative."""
        return self.kind in ("correlation", "angle", "weight", "mean")


VARIANCE, VOLATILITY = Search("variance"), Search("volatility")
LENGTH, RATE, PERIOD = Search("length"), Search("rate"), Search("period")


def parameter(
    read: Reader, search: Search | None = None, *, default: float, kw_only: bool = True
) -> Any:
    """Declare a field whose value `read` checks and converts. With no `search`, `fit` holds it."""
    metadata = {"read": read, "search": search}
    return field(default=LeftOut(default), kw_only=kw_only, metadata=metadata)


@dataclass_transform(kw_only_default=True, frozen_default=True, field_specifiers=(parameter, field))
def parametrised[Class: type](cls: Class) -> Class:
    """Make an immutable class whose fields are its parameters."""
    dataclass(frozen=True, repr=False, kw_only=True)(cls)
    return cls


@cache
def searches(kind: type) -> dict[str, tuple[Search, bool]]:
    """Each field that can be fitted, and whether it may have a value for each column."""
    return {
        declared.name: (search, declared.metadata["read"] is per_column)
        for declared in fields(kind)
        if (search := declared.metadata.get("search"))
    }


def read_parameters(owner: Any) -> None:
    """Check the declared fields of a frozen dataclass, and store them in their plain form."""
    for declared in fields(owner):
        if not (read := declared.metadata.get("read")):
            continue
        value, name = getattr(owner, declared.name), declared.name
        try:
            if declared.metadata["search"] or isinstance(value, Checked):
                value = read_marked(read, value, name, declared.default)
            elif isinstance(value, Param):
                raise InputError(f"{name} cannot be fitted. Give its value.")
            else:
                value = read(value.value if isinstance(value, Fixed) else value, name)
        except InputError as error:
            raise KernelError(f"{type(owner).__name__}: {error}") from None
        object.__setattr__(owner, name, value)


def read_marked(read: Reader, given: Any, name: str, default: Any) -> Any:
    """Read a value that may be, or hold, a `Fixed` or a `Param`."""
    if isinstance(given, Checked | Dual):
        return given
    if read is per_column and isinstance(given, list | tuple):
        return tuple(read_marked(length, each, name, default) for each in given)
    if not isinstance(given, Fixed | Param):
        return read(given, name)
    low, high = given.bounds if isinstance(given, Param) else (-math.inf, math.inf)

    def marked(number: float, *, chosen: bool = True, listed: bool = False) -> Marked:
        if not low <= number <= high:
            raise InputError(f"{name} is {number:g}, outside its bounds, {low:g} to {high:g}.")
        result = Marked(number)
        result.mark = replace(given, value=float(number) if chosen else None)
        result.listed = listed
        return result

    if isinstance(given, Param) and given.value is None:
        inside = default if low < default < high else max(low, min(default, high))
        return marked(read(inside, name), chosen=False)
    value = read(given.value, name)
    if isinstance(value, tuple):
        return tuple(marked(each, listed=True) for each in value)
    return marked(value)


def with_values[Owner](owner: Owner, values: dict[str, Any]) -> Owner:
    """A copy with other values, which are not checked."""
    copy = object.__new__(type(owner))
    object.__setattr__(copy, "__dict__", owner.__dict__ | values)
    return copy


def describe(owner: Any) -> str:
    """The call that builds `owner`, with the arguments that were given."""
    values = {declared.name: getattr(owner, declared.name) for declared in fields(owner)}
    arguments = [
        f"{name}={values[name]!r}"
        for name in sorted(values, key=lambda name: (name == "name", name == "variance"))
        if values[name] is not None and not isinstance(values[name], LeftOut)
    ]
    return f"{type(owner).__name__}({', '.join(arguments)})"
