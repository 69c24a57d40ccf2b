"""The one place that knows users' containers: data frames and series through narwhals, and xarray.

Nothing is imported for them until one turns up.
"""

import contextlib
import datetime
import sys
from collections.abc import Collection, Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy import narwhals as nw

from covary.errors import InputError
from covary.runtime.devices import on_host

_PLAIN = (np.ndarray, np.generic, list, tuple, range, int, float, str, type(None))


class Axis(NamedTuple):
    """What is known of one axis of some points or values.

    Attributes
    ----------
    names
        That of its dimension or index, and that of the series that runs along it.
    index
        Its labels as a pandas index, if it has any.
    points
        The `Points` along it, whose columns labels may hold. Boxes have both of their corners.
    is_dimension
        Whether it is one of xarray's, whose labels pair it with others.
    """

    names: frozenset[Hashable] = frozenset()
    index: Any = None
    points: tuple[Any, ...] = ()
    is_dimension: bool = False


def axes_of(data: Any) -> tuple[Axis, ...]:
    """Of a pandas or xarray object. Other containers have no labels along their rows."""
    if isinstance(data, _PLAIN):
        return ()
    if _is(data, "xarray", "DataArray"):
        return tuple(Axis(frozenset([dim]), data.indexes.get(dim), (), True) for dim in data.dims)
    if _is(data, "pandas", "Series", "DataFrame"):
        return tuple(Axis(frozenset([index.name]) - {None}, index) for index in data.axes)
    return ()


def name_of(series: Any) -> str | None:
    name = getattr(series, "name", None)
    return name if name and isinstance(name, str) else None


def columns_of(table: Any, rows: Collection[Hashable] = ()) -> dict[Hashable, Any] | None:
    """The columns of a data frame, a mapping or a record array, by name. None for anything else.

    A `DataArray` has columns along a dimension with text labels. Where the dimensions of its `rows`
    are known, any one that is left over will do.
    """
    if isinstance(table, Mapping):  # an xarray Dataset is one
        pairs = list(table.items())
    elif fields := getattr(getattr(table, "dtype", None), "names", None):
        pairs = [(name, table[name]) for name in fields]
    elif _is(table, "xarray", "DataArray"):
        if (dim := _dimension_of_columns(table, rows)) is None:
            return None
        pairs = [(label, table.isel({dim: k})) for k, label in enumerate(table[dim].values)]
    elif is_dataframe(table):
        pairs = [(column.name, column.to_native()) for column in _in_narwhals(table).iter_columns()]
    else:
        return None
    columns = {_plain_name(name): column for name, column in pairs}
    return columns if len(columns) == len(pairs) else None


def is_dataframe(table: Any) -> bool:
    return hasattr(_in_narwhals(table), "iter_columns")


def entries_of(series: Any) -> dict[Hashable, Any] | None:
    """The values of a series whose labels are text, such as one row of a data frame, by label."""
    axes = axes_of(series)
    if len(axes) != 1 or not _is_text(axes[0].index):
        return None
    return dict(zip(axes[0].index, as_array(series, "A series"), strict=True))


def as_array(data: Any, name: str, *, categories: bool = False) -> NDArray[Any]:
    """Anything as a NumPy array. Missing values are NaN, NaT or None, and zoned times are in UTC.

    `categories` are refused unless they are asked for, as their labels may pass for numbers.
    """
    if type(data) is np.ndarray:
        return data
    if isinstance(data, np.ma.MaskedArray):
        return _unmasked(data)
    dtype = getattr(data, "dtype", None)
    if (zone := getattr(dtype, "tz", None)) is not None:  # pandas' own, in any container
        return with_zone(np.asarray(getattr(data, "data", data), dtype=dtype.base), str(zone))  # type: ignore[union-attr]
    if not isinstance(data, _PLAIN) and not isinstance(dtype, np.dtype):
        if hasattr(series := _in_narwhals(data), "dtype"):
            data = _from_series(series, name, categories=categories)
        elif columns := columns_of(data):
            return _side_by_side([as_array(column, name) for column in columns.values()], name)
    try:
        array = np.asarray(on_host(data))
    except ValueError:
        raise InputError(f"{name} has rows of different lengths. Make them equal.") from None
    is_nested = array.ndim > 1 and isinstance(data, list | tuple)
    if is_nested and any(type(row) not in _PLAIN for row in data):  # which may have masks
        return np.array([as_array(row, name) for row in data])
    if array.dtype == object and (pandas := sys.modules.get("pandas")):
        return np.where(pandas.isna(array), None, array)  # type: ignore[call-overload]
    return array


def with_zone(times: NDArray[Any], zone: str | None) -> NDArray[Any]:
    """Times in UTC, marked with the zone that they came in. NumPy's own have none.

    The mark is in the dtype's metadata, so indexing keeps it, and no comparison sees it.
    Other arrays pass through. Arithmetic loses the mark, so users get `for_users` of such times.
    """
    if not zone or times.dtype.kind != "M":
        return times
    return times.view(np.dtype(times.dtype.str, metadata={"zone": zone}))


def zone_of(times: NDArray[Any]) -> str | None:
    metadata: Any = times.dtype.metadata
    return metadata.get("zone") if metadata else None


def for_users(times: NDArray[Any]) -> Any:
    """Times marked `with_zone`, in a type that has a zone of its own. Other arrays pass through.

    That is a pandas `DatetimeIndex` in UTC. With two axes, or no pandas, it is Python's `datetime`.
    """
    if not zone_of(times):
        return times
    if times.ndim == 1:
        with contextlib.suppress(ImportError):
            import pandas as pd  # type: ignore[import-untyped]

            return pd.DatetimeIndex(times.view(times.dtype.str), tz="UTC")
    return np.frompyfunc(lambda time: time.replace(tzinfo=datetime.UTC), 1, 1)(times)


def _is(data: Any, library: str, *classes: str) -> bool:
    module = sys.modules.get(library)
    return module is not None and isinstance(data, tuple(getattr(module, c) for c in classes))


def _is_text(index: Any) -> bool:
    return index is not None and all(isinstance(label, str) for label in index)


def _plain_name(name: Any) -> Hashable:
    if isinstance(name, tuple):
        return tuple(map(_plain_name, name))
    return name.item() if isinstance(name, np.number | np.str_ | np.bool_) else name


def _dimension_of_columns(array: Any, rows: Collection[Hashable]) -> Hashable | None:
    others = [dim for dim in array.dims if dim not in rows]
    if array.ndim < 2 or not others:
        return None
    if len(others) == 1:
        return others[0]
    if len(others) == array.ndim:  # text on the first may name the rows, but not from to_dataarray
        others = [dim for dim in others if dim != array.dims[0] or dim == "variable"]
    return next((dim for dim in others[::-1] if _is_text(array.indexes.get(dim))), None)


def _in_narwhals(data: Any) -> Any:
    """Its frame or series, or None if it is neither."""
    if isinstance(data, _PLAIN) or not (hasattr(data, "__len__") or hasattr(type(data), "columns")):
        return None
    if _is(data, "pandas", "MultiIndex"):
        data = data.to_frame(index=False, allow_duplicates=True)
    elif _is(data, "pandas", "Index") or _is(data, "pandas.api.extensions", "ExtensionArray"):
        data = sys.modules["pandas"].Series(data)
    elif _is(data, "pyarrow", "Array"):
        data = sys.modules["pyarrow"].chunked_array([data])
    elif _is(data, "pyarrow", "RecordBatch"):
        data = sys.modules["pyarrow"].table(data)
    try:
        wrapped = nw.from_native(data, allow_series=True, pass_through=True)
    except nw.exceptions.DuplicateError:  # repeated names say nothing, so positions decide
        return None
    if isinstance(wrapped, nw.Series) and isinstance(wrapped.dtype, nw.Struct):
        fields = (nw.col("rows").struct.field(field.name) for field in wrapped.dtype.fields)
        return wrapped.alias("rows").to_frame().select(*fields)
    if isinstance(wrapped, nw.LazyFrame):
        raise InputError("This table is lazy. Give its rows, as from .collect() or .compute().")
    return wrapped if isinstance(wrapped, nw.DataFrame | nw.Series) else None


def _from_series(series: Any, name: str, *, categories: bool) -> Any:
    dtype = series.dtype
    if dtype in (nw.Categorical, nw.Enum):
        if not categories:
            which = f" in its column {series.name!r}" * bool(series.name)
            raise InputError(
                f"{name} holds categories{which}, not real numbers. If their labels are "
                "quantities, cast them. For an effect of each, give a column of 0s and 1s for each."
            )
        return np.array(series.to_list(), dtype=object)
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        in_utc = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return with_zone(in_utc.to_numpy(), dtype.time_zone)
    if dtype in (nw.Int128, nw.UInt128):  # NumPy has neither
        fits = series.is_between(-(2**63), 2**63 - 1).all()
        series = series.cast(nw.Int64 if fits else nw.Float64)
    return series.to_numpy()


def _side_by_side(columns: list[NDArray[Any]], name: str) -> NDArray[Any]:
    if len({column.shape for column in columns}) > 1:
        raise InputError(f"{name} has columns of different lengths. Make them equal.")
    try:
        return np.stack(columns, axis=-1)
    except TypeError:
        raise InputError(f"{name} holds dates beside other values. Give only numbers.") from None


def _unmasked(data: Any) -> NDArray[Any]:
    if not np.ma.is_masked(data):
        return np.asarray(data)
    if data.dtype.kind in "Mm":
        return np.asarray(data.filled(np.array("NaT", data.dtype)))
    if data.dtype.kind in "biuf":
        return np.asarray(data.astype(np.float64).filled(np.nan))
    return np.where(data.mask, np.array(None), data.data)
