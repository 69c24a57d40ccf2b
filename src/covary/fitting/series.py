"""Many series, from one long table or from a list of each."""

import copy
from collections.abc import Hashable, Mapping, Sequence
from datetime import date, timedelta
from numbers import Real
from typing import Any

import numpy as np

from covary.errors import InputError
from covary.inputs import as_array, index_of, require_aligned
from covary.lattice import Grid
from covary.points import Points


def split(x: Any, y: Any, yerr: Any, by: Any) -> tuple[list[Hashable], list[tuple[Any, Any, Any]]]:
    """Their names, and the x, y and yerr of each. Those are read later, so one can fail alone."""
    is_shared = yerr is None or isinstance(yerr, Real)
    given = {"x": x, "y": y} | ({} if is_shared else {"yerr": yerr})
    names, parts = _listed(given) if by is None else _grouped(given, by)
    if not names:
        raise InputError("There are no series to fit.")
    errors = [yerr] * len(names) if is_shared else parts[2]
    return names, list(zip(parts[0], parts[1], errors, strict=True))


def _listed(given: dict[str, Any]) -> tuple[list[Hashable], list[list[Any]]]:
    x, is_shared = given["x"], _is_one_set(given["x"])
    tables = {name: _table(each) for name, each in given.items() if name != "x" or not is_shared}
    if is_shared:
        tables = {"x": dict.fromkeys(tables["y"], x), **tables}
    tables = copy.deepcopy(tables)  # as they are read again on request
    for argument, table in tables.items():
        if any(np.isscalar(values) for values in table.values()):
            raise InputError(f"{argument} must hold an array for each series, unless by= is given.")
        if odd := table.keys() ^ tables["y"].keys():
            raise InputError(f"Only one of {argument} and y has the series {next(iter(odd))!r}.")
    return list(tables["y"]), [[table[name] for name in tables["y"]] for table in tables.values()]


def _table(each: Any) -> dict[Hashable, Any]:
    is_named = isinstance(each, Mapping) or hasattr(each, "columns")
    return dict(each.items() if is_named else enumerate(each))


def _is_one_set(x: Any) -> bool:
    """Whether these are the points of all the series."""
    if isinstance(x, Points | Grid):
        return True
    first = next(iter(x), None) if isinstance(x, Sequence) or getattr(x, "ndim", 0) == 1 else None
    return isinstance(first, Real | date | timedelta | np.datetime64 | np.timedelta64)


def _grouped(given: dict[str, Any], by: Any) -> tuple[list[Hashable], list[list[Any]]]:
    """In the order in which they first appear."""
    labels, numbers = as_array(by, "by"), dict[Hashable, int]()
    if labels.ndim != 1:
        raise InputError(f"by has shape {labels.shape}. Give one name for each row.")
    index = index_of(given["x"])
    for argument, values in (*given.items(), ("by", by)):
        require_aligned(index, values, argument)
    # Only where the name changes, as a series' rows mostly lie together.
    starts = np.flatnonzero(np.append(len(labels) > 0, labels[1:] != labels[:-1]))
    names = list(labels[starts]) if labels.dtype.kind in "Mm" else labels[starts].tolist()
    for start, name in zip(starts, names, strict=True):
        if name is None or name != name:
            raise InputError(f"by is missing in row {start}. Drop that row, or name its series.")
    codes = np.array([numbers.setdefault(name, len(numbers)) for name in names], dtype=np.intp)
    codes = codes.repeat(np.diff(starts, append=len(labels)))
    groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])

    def parts(values: Any, argument: str) -> list[Any]:
        if hasattr(values, "iloc") and values.ndim == 2:
            values = dict(values.items())
        if isinstance(values, Mapping):
            columns = zip(*(parts(column, argument) for column in values.values()), strict=True)
            return [dict(zip(values, each, strict=True)) for each in columns]
        array = np.atleast_1d(as_array(values, argument))
        if len(array) != len(labels):
            raise InputError(f"{argument} has {len(array):,} rows, but by has {len(labels):,}.")
        return [array[rows] for rows in groups]

    return list(numbers), [parts(values, argument) for argument, values in given.items()]
