"""Many series, from one long table or from a list of each."""

import copy
from collections.abc import Hashable, Sequence
from functools import cache
from numbers import Real
from typing import Any

import numpy as np

from covary.errors import InputError
from covary.inputs.alignment import aligned
from covary.inputs.coercion import row_axis
from covary.inputs.frames import Axis, as_array, axes_of, columns_of
from covary.inputs.grid import Grid
from covary.inputs.observables import axes_in, named_columns
from covary.inputs.points import Points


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
    axes: Sequence[Axis] = ()
    if is_shared and any(map(axes_of, given.values())):
        axes = axes_in(x) if isinstance(x, Points | Grid) else [row_axis(x)]
    tables = {
        name: named_columns(each, axes) or dict(enumerate(each))
        for name, each in given.items()
        if name != "x" or not is_shared
    }
    if is_shared:
        tables = {"x": dict.fromkeys(tables["y"], x), **tables}
    tables = copy.deepcopy(tables)  # as they are read again on request
    for argument, table in tables.items():
        if any(np.isscalar(values) for values in table.values()):
            raise InputError(f"{argument} must hold an array for each series, unless by= is given.")
        if odd := table.keys() ^ tables["y"].keys():
            raise InputError(f"Only one of {argument} and y has the series {next(iter(odd))!r}.")
    return list(tables["y"]), [[table[name] for name in tables["y"]] for table in tables.values()]


def _is_one_set(x: Any) -> bool:
    """Whether these are the points of all the series."""
    if isinstance(x, Points | Grid):
        return True
    if columns_of(x) is not None:
        return False
    items = x if isinstance(x, Sequence) else np.atleast_1d(as_array(x, "x"))
    return len(items) > 0 and not np.iterable(items[0]) and not isinstance(items[0], Points | Grid)


def _grouped(given: dict[str, Any], by: Any) -> tuple[list[Hashable], list[list[Any]]]:
    """In the order in which they first appear."""
    rows = cache(lambda: row_axis(given["x"]))  # only labelled values need it

    def in_order(values: Any, argument: str, **options: bool) -> Any:
        if axes_of(values):
            # The columns of x are not paired with themselves.
            axis = rows()._replace(points=()) if argument == "x" else rows()
            values = aligned(values, [axis], argument, trailing=1, **options)
        return as_array(values, argument, **options)

    numbers = dict[Hashable, int]()
    labels = in_order(by, "by", categories=True)
    if labels.ndim != 1:
        raise InputError(f"by has shape {labels.shape}. Give one name for each row.")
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
        if table := columns_of(values):
            columns = zip(*(parts(column, argument) for column in table.values()), strict=True)
            return [dict(zip(table, each, strict=True)) for each in columns]
        array = np.atleast_1d(in_order(values, argument))
        if len(array) != len(labels):
            raise InputError(f"{argument} has {len(array):,} rows, but by has {len(labels):,}.")
        return [array[group] for group in groups]

    return list(numbers), [parts(values, argument) for argument, values in given.items()]
