"""Pairing values with points. Where labels and positions disagree, labels win, or it is refused."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from covary.errors import InputError
from covary.inputs.arrays import Array, Index
from covary.inputs.frames import Axis, as_array, axes_of
from covary.inputs.times import as_numbers

Order = Index | slice
"""For each point along an axis, the place of its value."""

_SAME = slice(None)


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
    return _order(reference._replace(values=None), axis, name, on_grid=False)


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
    return _has_same_set(axis.index, other.index) or _by_value(axis.values, other.index) is not None


def _order(axis: Axis, other: Axis, name: str, *, on_grid: bool) -> Order:
    index = other.index
    if index is None:
        return _SAME
    has_same_set = _has_same_set(axis.index, index)
    if has_same_set and index.equals(axis.index):
        return _SAME
    are_coordinates = on_grid or axis.is_dimension or other.is_dimension
    if has_same_set and are_coordinates and index.is_unique and axis.index.is_unique:
        return index.get_indexer(axis.index)
    if not has_same_set:
        order = None if _are_row_numbers(index) else _by_value(axis.values, index)
        if order is None or order is _SAME:
            return _SAME
        # Whole numbers may be those of the points by chance.
        is_meant = on_grid or axis.names & other.names or index.dtype.kind not in "iu"
        if is_meant and index.is_unique:
            return order
    raise InputError(
        f"The index of {name} has the labels of the points in another order. "
        "Pair them by label with .reindex(), or by position with .to_numpy()."
    )


def _has_same_set(index: Any, other: Any) -> bool:
    if index is None or len(index) != len(other):
        return False
    return bool(other.equals(index) or (other.isin(index).all() and index.isin(other).all()))


def _are_row_numbers(index: Any) -> bool:
    """As pandas gives rows by default, perhaps since shuffled. They are not coordinates."""
    is_whole = index.name is None and index.dtype.kind in "iu"
    return bool(is_whole and len(index) and (index.min(), index.max()) == (0, len(index) - 1))


def _by_value(values: Array | None, index: Any) -> Order | None:
    """If the labels are these values, to their rounding."""
    if values is None or len(values) != len(index):
        return None
    labels = np.empty(len(index))
    try:
        as_numbers(as_array(index, "An index"), labels, "An index")
    except InputError:
        return None
    if np.array_equal(labels, values):
        return _SAME
    tolerance = 1e-3 * np.ptp(values) / len(values)
    if not abs(labels.min() - values.min()) <= tolerance:  # which spares most labels the sorting
        return None
    order = np.empty(len(values), np.intp)
    order[np.argsort(values, kind="stable")] = np.argsort(labels, kind="stable")
    if not abs(labels[order] - values).max() <= tolerance:
        return None
    return _SAME if abs(labels - values).max() <= tolerance else order


def _by_levels(array: NDArray[Any], index: Any, axes: Sequence[Axis], name: str) -> NDArray[Any]:
    """One long column of values for a grid, whose index may have a level for each axis."""
    if getattr(index, "nlevels", 1) != len(axes) or not index.is_unique:
        return array
    index = index.remove_unused_levels()
    levels = [Axis(frozenset([level.name]) - {None}, level, None, True) for level in index.levels]
    if len(index) != np.prod(index.levshape) or not _identified(axes, levels):
        return array
    table = np.empty(index.levshape, array.dtype)
    table[tuple(index.codes)] = array
    return _arranged(table, levels, axes, name, 0)
