"""Pairing values with points. Where labels and positions disagree, labels win, or it is refused."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from covary.errors import InputError
from covary.inputs.arrays import Array, Index
from covary.inputs.frames import Axis, as_array, axes_of, zone_of
from covary.inputs.times import as_numbers, as_times

Order = Index | slice
"""For each point along an axis, the place of its value."""

_SAME = slice(None)


class _Candidate(NamedTuple):
    """Columns of the points, and the levels of an index that may hold them. Both are (n, k)."""

    values: Array
    labels: Array
    is_named: bool
    are_dates: bool


def aligned(
    values: Any, axes: Sequence[Axis], name: str, *, trailing: int = 0, **options: bool
) -> Any:
    """Labelled values as an array, in the order of the points' `axes`. Others pass through.

    Of any further axes, the last `trailing` stay behind those of the points, and the rest go first.
    `options` are those of `as_array`.
    """
    given = axes_of(values)
    if not (given and axes):
        return values
    array = as_array(values, name, **options)
    if len(given) < len(axes):
        return _by_levels(array, given[0].index, axes, name) if len(given) == 1 else array
    if len(axes) == 1 and array.ndim == 2 and array.shape[1] == 1 < len(array):
        trailing = 1  # one column
    return _arranged(array, given, axes, name, max(0, len(given) - len(axes) - trailing))


def paired(axis: Axis, reference: Axis, name: str) -> Order:
    """The rows of some points, in the order of the labels of as many others."""
    if not _has_same_set(reference.index, _with_levels_of(reference.index, axis.index)):
        return _SAME  # as the starts and the ends of intervals have
    return _order(reference._replace(points=()), axis, name, on_grid=False)


def row_dimensions(values: Any, axes: Sequence[Axis]) -> list[Hashable]:
    """The names of the values' dimensions that run along the points, as far as can be told."""
    names = [name for axis in axes for name in axis.names]
    given = axes_of(values)
    if len(given) <= len(axes) or not given[0].is_dimension:
        return names
    places = list(_identified(axes, given).values())
    if not places and len(given) == 2 and axes and axes[0].points:
        places = [j for j in (0, 1) if values.shape[j] == len(axes[0].points[0])]
        if len(places) != 1 or given[1 - places[0]].index is None:
            return names
    return names + [name for place in places for name in given[place].names]


def _arranged(
    array: NDArray[Any], given: Sequence[Axis], axes: Sequence[Axis], name: str, first: int
) -> NDArray[Any]:
    """So that the points' axes follow the `first` of the others. What no label tells stays put."""
    found = _identified(axes, given) if len(given) > 1 else {}
    others = [number for number in range(len(given)) if number not in found.values()]
    places = [found[k] if k in found else others.pop(first) for k in range(len(axes))]
    array = array.transpose(*others[:first], *places, *others[first:])
    for k, (axis, place) in enumerate(zip(axes, places, strict=True)):
        order = _order(axis, given[place], name, on_grid=len(axes) > 1)
        array = array[(*[_SAME] * (first + k), order)]
    return array


def _identified(axes: Sequence[Axis], given: Sequence[Axis]) -> dict[int, int]:
    """Which of the `given` axes each of the points' is, where names or else labels tell."""
    found: dict[int, int] = {}
    tests: list[Callable[[Axis, Axis], bool]] = [
        lambda a, b: bool(a.names & b.names),
        _share_labels,
    ]
    for test in tests:
        pairs = [
            (k, j)
            for k, axis in enumerate(axes)
            for j, other in enumerate(given)
            if k not in found and j not in found.values() and test(axis, other)
        ]
        for k, j in pairs:
            if sum(k == a or j == b for a, b in pairs) == 1:
                found[k] = j
    return found


def _share_labels(axis: Axis, other: Axis) -> bool:
    if other.index is None or _are_row_numbers(other.index):
        return False
    return _has_same_set(axis.index, other.index) or any(
        _by_value(candidate) is not None for candidate in _candidates(axis, other.index)
    )


def _order(axis: Axis, other: Axis, name: str, *, on_grid: bool) -> Order:
    index = _with_levels_of(axis.index, other.index)
    if index is None:
        return _SAME
    if _has_same_set(axis.index, index):
        if index.equals(axis.index):
            return _SAME
        are_columns = any(set(index.names) <= set(p.columns.names or ()) for p in axis.points)
        are_coordinates = on_grid or axis.is_dimension or other.is_dimension or are_columns
        if are_coordinates and index.is_unique and axis.index.is_unique:
            return index.get_indexer(axis.index)
        raise _mismatch(name, "the labels of the points in another order")
    candidates = [] if _are_row_numbers(index) else list(_candidates(axis, index))
    orders = list(map(_by_value, candidates))
    if any(order is _SAME for order in orders):
        return _SAME
    for candidate, order in zip(candidates, orders, strict=True):
        if order is None:
            continue
        # Whole numbers may be those of the points by chance.
        is_meant = on_grid or candidate.is_named or index.dtype.kind not in "iu"
        if not is_meant or len(np.unique(candidate.labels, axis=0)) < len(index):
            raise _mismatch(name, "the labels of the points in another order")
        return order
    is_same_dimension = axis.is_dimension and other.is_dimension and axis.names & other.names
    if is_same_dimension and axis.index is not None and len(axis.index) == len(index):
        if (order := _by_rounded_labels(axis.index, index)) is None:
            (dimension,) = other.names
            raise _mismatch(name, f"other coordinates along {dimension!r} than the points")
        return order
    if any(map(_has_displaced_dates, candidates)):
        raise _mismatch(name, "only some of the points' dates, and in other rows")
    for candidate in candidates:
        if (on_grid or candidate.are_dates) and isinstance(_by_value(candidate, 0.5), np.ndarray):
            raise _mismatch(name, "nearly the coordinates of the points, in another order")
    return _SAME


def _mismatch(name: str, what: str) -> InputError:
    return InputError(
        f"The index of {name} has {what}. "
        "Pair them by label with .reindex(), or by position with .to_numpy()."
    )


def _with_levels_of(reference: Any, index: Any) -> Any:
    """A `MultiIndex` with its levels in the order of another's, if they have the same names."""
    if reference is None or index is None or index.names == reference.names:
        return index
    has_same_names = set(index.names) == set(reference.names)
    are_distinct = len(set(index.names)) == index.nlevels == reference.nlevels
    return index.reorder_levels(reference.names) if has_same_names and are_distinct else index


def _has_same_set(index: Any, other: Any) -> bool:
    if index is None or other is None or (len(index), index.nlevels) != (len(other), other.nlevels):
        return False
    return bool(other.equals(index) or (other.isin(index).all() and index.isin(other).all()))


def _are_row_numbers(index: Any) -> bool:
    """As pandas gives rows by default, perhaps since shuffled. They are not coordinates."""
    is_whole = index.name is None and index.dtype.kind in "iu"
    return bool(is_whole and len(index) and (index.min(), index.max()) == (0, len(index) - 1))


def _levels(index: Any) -> Iterator[tuple[Hashable, Array, NDArray[Any]]]:
    """Those that hold numbers or times: the name of each, and its labels as floats and as given."""
    for number, name in enumerate(index.names):
        floats = np.empty((len(index), 1))
        try:
            labels = as_times(as_array(index.get_level_values(number), "An index"), "An index")
            as_numbers(labels, floats[:, 0], "An index")
        except InputError:
            continue
        yield name, floats, labels


def _candidates(axis: Axis, index: Any) -> Iterator[_Candidate]:
    """The columns named as levels, together. Failing those, columns of dates, or the only one."""
    for points in axis.points:
        if len(points) != len(index):
            continue
        names = points.columns.names or ()
        levels = list(_levels(index))
        named = {names.index(name): floats for name, floats, _ in levels if name in names}
        if len(named) > 1:
            values = points.values[:, list(named)]
            yield _Candidate(values, np.hstack(list(named.values())), True, False)
            continue
        is_alone = len(points.columns) == index.nlevels == 1
        for (name, floats, labels), (j, dated) in product(levels, enumerate(points.columns.dated)):
            is_named = name in (*names[j : j + 1], *(axis.names if is_alone else ()))
            are_dates = dated and labels.dtype.kind == "M"
            if is_alone or is_named or are_dates:
                # Dropping a zone shifts the times, but not the rows.
                are_alike = bool(zone_of(labels)) == bool(points.columns.zone)
                yield _Candidate(points.values[:, [j]], floats, is_named, are_dates and are_alike)


def _by_value(candidate: _Candidate, spacings: float = 1e-3) -> Order | None:
    """If the labels are the values, to within so many of their mean spacings."""
    values, labels, *_ = candidate
    if np.array_equal(labels, values):
        return _SAME
    tolerance = spacings * np.ptp(values, axis=0) / len(values)
    if not (abs(labels.min(axis=0) - values.min(axis=0)) <= tolerance).all():
        return None  # which spares most labels the sorting
    if (abs(labels - values) <= tolerance).all():
        return _SAME
    order = np.empty(len(values), np.intp)
    order[np.lexsort(values.T)] = np.lexsort(labels.T)
    return order if (abs(labels[order] - values) <= tolerance).all() else None


def _by_rounded_labels(index: Any, other: Any) -> Order | None:
    """As when one of them has been through single precision."""
    mine, theirs = ([floats for _, floats, _ in _levels(each)] for each in (index, other))
    if not len(mine) == len(theirs) == index.nlevels == other.nlevels:
        return None
    return _by_value(_Candidate(np.hstack(mine), np.hstack(theirs), True, False))


def _has_displaced_dates(candidate: _Candidate) -> bool:
    """Whether pairing by position would part a label from the point that has its date."""
    values, labels, _, are_dates = candidate
    return are_dates and bool(np.isin(labels[labels != values], values).any())


def _by_levels(array: NDArray[Any], index: Any, axes: Sequence[Axis], name: str) -> NDArray[Any]:
    """One long column of values for a grid, whose index may have a level for each axis."""
    if getattr(index, "nlevels", 1) != len(axes) or not index.is_unique:
        return array
    index = index.remove_unused_levels()
    levels = [Axis(frozenset([level.name]) - {None}, level, (), True) for level in index.levels]
    if len(index) != np.prod(index.levshape) or not _identified(axes, levels):
        return array
    table = np.empty(index.levshape, array.dtype)
    table[tuple(index.codes)] = array
    return _arranged(table, levels, axes, name, 0)
