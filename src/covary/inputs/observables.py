"""Inputs that ask for something other than the value at a point. They go wherever `x` does."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from covary.errors import InputError
from covary.inputs.alignment import aligned, paired, row_dimensions
from covary.inputs.arrays import Array, Index, as_count, as_floats
from covary.inputs.coercion import Inputs, as_points
from covary.inputs.frames import Axis, as_array, columns_of, entries_of
from covary.inputs.functionals import VALUE, Functional
from covary.inputs.grid import Grid, flattened
from covary.inputs.points import Points, RowFunctionals, stacked


def Slopes(x: Inputs | Grid, axis: int | None = None) -> Points:
    """Derivative observations: inputs that stand for a partial derivative or the gradient.

    Parameters
    ----------
    x
        The input points, of shape (n,) or (n, d), or a `Grid`.
    axis
        The index of the column to differentiate along, among the model's columns, as for
        `GP.derivative`. By default, the whole gradient, in the order of the columns of `x`.

    Returns
    -------
    Points
        Use it wherever `x` goes. Values there have shape (n,) or the grid's, with a last axis of
        length d for a gradient in several columns.

    Examples
    --------
    >>> import covary as cv
    >>> f = cv.GP(cv.RBF())
    >>> f(cv.Slopes([0])).condition([2.0])([0.01]).mean.round(4)
    array([0.02])
    """
    points = with_shape(x)
    if axis is not None:
        return each_of(points, [Functional(numbered=(as_count(axis, "axis"),))], new_axis=False)
    functionals = [Functional((column,)) for column in range(len(points.columns))]
    return each_of(points, functionals, new_axis=len(functionals) > 1)


def Averages(lower: Inputs, upper: Inputs) -> Points:
    """Inputs that stand for the average of the process over intervals or boxes (block kriging).

    Parameters
    ----------
    lower, upper
        The ends of n intervals, of shape (n,), or opposite corners of n boxes, of shape (n, d). A
        single corner is broadcast. In a column where they are equal, the process is taken at that
        coordinate.

    Returns
    -------
    Points
        Use it wherever `x` goes. Values there have shape (n,).

    Examples
    --------
    >>> import covary as cv
    >>> cv.GP(cv.Wiener())(cv.Averages([0, 1], [3, 1])).var.round(9)
    array([1., 1.])
    """
    return _boxes(lower, upper, is_integral=False)


def Integrals(lower: Inputs, upper: Inputs) -> Points:
    """Inputs that stand for the integral of the process over intervals or boxes.

    Each is the value of `Averages` times the size of its box, measured in the columns where any of
    the boxes has a width.

    Parameters
    ----------
    lower, upper
        The ends of n intervals, of shape (n,), or opposite corners of n boxes, of shape (n, d). A
        single corner is broadcast.

    Returns
    -------
    Points
        Use it wherever `x` goes. Values there have shape (n,).

    Examples
    --------
    >>> import covary as cv
    >>> cv.GP(cv.Wiener())(cv.Integrals([0], [3])).var.round(9)  # 3**3 / 3
    array([9.])
    """
    return _boxes(lower, upper, is_integral=True)


def Outputs(x: Inputs | Grid, which: ArrayLike) -> Points:
    """Inputs that select one output of a multi-output process at each point.

    Use it for data in long format, where the outputs are observed at different points.

    Parameters
    ----------
    x
        The input points, of shape (n,) or (n, d), or a `Grid`.
    which
        The output's name or its index from 0: one for all points, or one a point.

    Returns
    -------
    Points
        Use it wherever `x` goes. Values there have shape (n,), with no axis for the outputs.

    Examples
    --------
    >>> import covary as cv
    >>> f = cv.GP(cv.RBF() * cv.Coregional(["zinc", "lead"]))
    >>> f(cv.Outputs([0, 1, 2], ["zinc", "lead", "zinc"])).shape
    (3,)
    """
    points = with_shape(x)
    which = aligned(which, points.axes[:1], "which", categories=True)
    labels = as_array(which, "which", categories=True)
    if labels.dtype == object and all(type(each) is int for each in labels.flat):
        labels = labels.astype(np.intp)
    if labels.size != 1 and labels.shape != points.shape[:1]:
        raise InputError(f"which has shape {labels.shape}. Give one output, or {points.shape[0]}.")
    if labels.dtype.kind not in "iu" and not all(isinstance(each, str) for each in labels.flat):
        raise InputError("which must hold the outputs' names as text, or their numbers from 0.")
    names, places = np.unique(labels.ravel(), return_inverse=True)
    return _composed(
        points,
        [Functional(output=name) for name in names.tolist()],
        places.repeat(len(points) // len(places)),
    )


def Together(*parts: Inputs | Grid) -> Points:
    """Concatenate several sets of inputs, for example to observe both values and derivatives.

    Parameters
    ----------
    *parts
        Points, a `Grid`, or the results of `Slopes`, `Averages`, `Integrals` or `Outputs`, all with
        the same columns.

    Returns
    -------
    Points
        Use it wherever `x` goes. Its `y`, `noise` and `yerr` may be given end to end, or as lists
        with one entry for each part.

    Examples
    --------
    >>> import covary as cv
    >>> both = cv.Together([0, 1], cv.Slopes([0, 1]))
    >>> cv.GP(cv.IntegratedWiener(start=-1))(both).condition([[0, 1], [0, 0]])([0.5]).mean.round(9)
    array([0.5])
    """
    if not parts:
        raise InputError("Together needs at least one set of points.")
    each = list(map(with_shape, parts))
    # A part with names sets the order of the columns, even after one that has none.
    names = next(filter(None, (part.columns.names for part in each)), None)
    columns = replace(each[0].columns, names=names)
    return stacked([part.matched_to(columns, "a part", "the first points") for part in each])


def with_shape(x: Inputs | Grid) -> Points:
    """Points that have `row_functionals`, if only to hold their shape."""
    points = x.shaped_points if isinstance(x, Grid) else as_points(x)
    if points.row_functionals:
        return points
    row_functionals = RowFunctionals((VALUE,), np.zeros(len(points), np.intp), None, (len(points),))
    return replace(points, row_functionals=row_functionals, labelled=points.axes)


def each_of(points: Points, functionals: Sequence[Functional], *, new_axis: bool) -> Points:
    """Every row, of each of these processes in turn. `new_axis` adds that to the shape."""
    assert points.row_functionals
    many = (
        points.take(np.arange(len(points)).repeat(len(functionals)))
        if len(functionals) > 1
        else points
    )
    result = _composed(many, functionals, np.tile(np.arange(len(functionals)), len(points)))
    assert result.row_functionals
    last = (len(functionals),) * new_axis
    row_functionals = replace(
        result.row_functionals,
        shape=points.shape + last,
        parts=tuple(part + last for part in points.row_functionals.parts),
        part_axes=points.row_functionals.part_axes,
    )
    return replace(result, row_functionals=row_functionals, labelled=points.axes)


def resolved(x: Points | Grid, functional: Functional, outputs: Sequence[str]) -> Points | Grid:
    """The rows that a process of this kind has at `x`, with each one's output as a number."""
    if functional == VALUE and not outputs and (isinstance(x, Grid) or not x.row_functionals):
        return x
    points = each_of(with_shape(x), [functional], new_axis=False)
    assert points.row_functionals
    functionals = [
        k._replace(numbered=()).of(Functional(k.numbered))
        for k in points.row_functionals.functionals
    ]
    points = points.with_functionals(functionals, points.row_functionals.numbers)
    assert points.row_functionals
    chosen = [each.output for each in points.row_functionals.functionals]
    if outputs and all(output is None for output in chosen):
        return each_of(points, [Functional(output=j) for j in range(len(outputs))], new_axis=True)
    functionals = [
        k._replace(output=output_number(k.output, outputs))
        for k in points.row_functionals.functionals
    ]
    return points.with_functionals(functionals, points.row_functionals.numbers)


def output_number(which: Any, outputs: Sequence[str]) -> int | None:
    if not outputs:
        if which is None:
            return None
        raise InputError("This process has only one output. For several, use Coregional.")
    if isinstance(which, str) and which in outputs:
        return outputs.index(which)
    if isinstance(which, int | np.integer) and 0 <= which < len(outputs):
        return int(which)
    if which is None:
        raise InputError("Some of these rows name their output, and others do not. Name all.")
    raise InputError(f"There is no output {which!r}. They are {', '.join(outputs)}.")


def named_columns(values: Any, axes: Sequence[Axis]) -> dict[Any, Any] | None:
    """The columns of values at points with these axes, if they have named ones."""
    return columns_of(values, row_dimensions(values, axes))


def axes_in(x: Points | Grid) -> tuple[Axis, ...]:
    return x.labelled if isinstance(x, Grid) else x.axes


def by_row(values: Any, x: Points | Grid, outputs: Sequence[str], name: str) -> Any:
    """Values in the shape of `x`, with one a row along the last axis. Others pass through.

    Noise may also have one for each output, for each axis of a gradient, or for each part.
    """
    if values is None:
        return None
    if isinstance(x, Grid) or not x.row_functionals:
        if type(values) is float:
            return values
        is_bare = type(values) is np.ndarray
        return flattened(values if is_bare else aligned(values, axes_in(x), name), x.shape)
    parts, is_noise = x.row_functionals.parts, name != "y"

    def filled(given: Any, shape: tuple[int, ...], axes: Sequence[Axis], first: int = 0) -> Array:
        trailing = len(shape) - len(axes)
        if trailing and (columns := named_columns(given, axes) or entries_of(given)):
            columns = {label: aligned(column, axes, name) for label, column in columns.items()}
            labels = outputs or _axes_named(x, first, shape[-1])
            given = _in_order(columns, labels, name, named=bool(outputs))
            given = given[None] if given.ndim == 1 and not is_noise else given
        array = as_floats(aligned(given, axes, name, trailing=trailing), name)
        if is_noise and array.shape in ((), (1,), shape[-1:]):
            return np.broadcast_to(array, shape).ravel()
        if array.shape == (*shape, 1):
            array = array[..., 0]
        return flattened(array, shape)

    if parts and isinstance(values, list | tuple) and len(values) == len(parts):
        firsts = np.cumsum([0, *map(math.prod, parts)])
        pieces = zip(values, parts, x.row_functionals.part_axes, firsts, strict=False)
        each = [np.atleast_1d(filled(*piece)) for piece in pieces]
        if all(
            part_values.shape == (math.prod(part),)
            for part_values, part in zip(each, parts, strict=True)
        ):
            return np.concatenate(each)
        if any(part_values.shape != (len(x),) for part_values in each):
            shapes = [np.shape(part_values) for part_values in values]
            raise InputError(f"{name} has parts of shapes {shapes}, but x has {list(parts)}.")
    return filled(values, x.shape, x.axes)


def _axes_named(x: Points, first: int, count: int) -> list[str]:
    """Of the gradient that begins at a row. They are numbers if the columns have no names."""
    functionals = [x.operator.functionals[k] for k in x.functional_numbers[first : first + count]]
    names = x.columns.names
    if not names or any(len(functional.axes) != 1 for functional in functionals):
        return list(map(str, range(count)))
    return [str(names[functional.axes[0]]) for functional in functionals]


def _in_order(table: Mapping[Any, Any], outputs: Sequence[str], name: str, *, named: bool) -> Array:
    """Named columns go to the outputs of their names. Any other output is unobserved.

    Columns with quite other names go by position, unless the outputs were `named` by the user.
    """
    columns = {str(label): as_floats(column, name) for label, column in table.items()}
    if len(shapes := {column.shape for column in columns.values()}) > 1:
        raise InputError(
            f"The columns of {name} have shapes {sorted(shapes)}. Fill the gaps with NaN, or give "
            "one long column, with Outputs(x, which)."
        )
    unknown = [label for label in columns if label not in outputs]
    is_by_position = len(unknown) == len(columns) == len(outputs)
    if is_by_position and (not named or list(outputs) == list(map(str, range(len(outputs))))):
        return np.stack(list(columns.values()), axis=-1)
    if unknown:
        raise InputError(
            f"{name} has the column {unknown[0]!r}, but should have {', '.join(outputs)}."
        )
    absent = np.full(shapes.pop(), 0.0 if name in ("noise", "yerr") else np.nan)
    return np.stack([columns.get(label, absent) for label in outputs], axis=-1)


def _composed(points: Points, inner: Sequence[Functional], places: Index) -> Points:
    """Each row reads the process that has its place in `inner`."""
    assert points.row_functionals
    functionals = [
        outer.of(other) for outer in points.row_functionals.functionals for other in inner
    ]
    return points.with_functionals(
        functionals, points.row_functionals.numbers * len(inner) + places
    )


def _boxes(lower: Inputs, upper: Inputs, *, is_integral: bool) -> Points:
    low = as_points(lower, "lower")
    high = as_points(upper, "upper").matched_to(low.columns, "upper", "the lower corners")
    if len(low) == len(high) and not high.row_functionals:
        high = high.take(np.arange(len(high))[paired(high.axes[0], low.axes[0], "upper")])
    if low.row_functionals or high.row_functionals:
        raise InputError("The corners must be plain points.")
    if len(low) != len(high):
        if min(len(low), len(high)) > 1:
            raise InputError(f"There are {len(low)} lower corners, but {len(high)} upper ones.")
        rows = np.arange(max(len(low), len(high)))
        low, high = (corner.take(rows % len(corner)) for corner in (low, high))
    high = _abutting(low, high)
    widths = high.from_origin - low.from_origin
    if widths.min() < 0:
        raise InputError(f"upper is below lower in row {np.argmax((widths < 0).any(axis=1))}.")
    wide = np.flatnonzero(widths.any(axis=0))
    if len(wide) > 8:
        raise InputError(f"These boxes have a width in {len(wide)} columns, which is too many.")
    measure = (tuple(wide.tolist()) or (0,)) if is_integral else ()
    functionals = [
        Functional(
            over=tuple(int(c) for bit, c in enumerate(wide) if code >> bit & 1), measure=measure
        )
        for code in range(2 ** len(wide))
    ]
    codes = (widths[:, wide] > 0) @ 2 ** np.arange(len(wide))
    row_functionals = RowFunctionals((), codes, (low, high), (len(low),))
    # Values may be labelled by either end.
    axis = low.axes[0]._replace(points=(low, high))
    middles = replace(
        low, values=low.values + widths / 2, row_functionals=row_functionals, labelled=(axis,)
    )
    return middles.with_functionals(functionals, codes)


def _abutting(low: Points, high: Points) -> Points:
    """An end that passes the next start by a rounding error, as t + step may, is that start."""
    if high.remainder is not None or low.remainder is not None:
        return high
    ends, starts = high.values.copy(), low.values
    overlaps = ends[:-1] - starts[1:]
    is_rounding = overlaps <= np.minimum(4 * np.spacing(abs(ends)), 1e-6 * (ends - starts))[:-1]
    np.copyto(ends[:-1], starts[1:], where=(overlaps > 0) & is_rounding)
    return replace(high, values=ends)
