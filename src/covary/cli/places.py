"""Where to predict or draw: on a grid, some way ahead, or at a file's rows."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

import covary as cv
from covary.cli.calendar import (
    DAY,
    MONTH,
    Times,
    are_periods,
    durations,
    months_after,
    read_duration,
    require_in_range,
    usual_step,
    working_days,
)
from covary.cli.tables import Table
from covary.cli.zones import infer_zone, named_zone, to_local, to_utc
from covary.inputs.frames import with_zone, zone_of
from covary.runtime.memory import require_memory

Columns = Mapping[str, NDArray[Any]]

_BETWEEN_DATES = r":(?=\d{4}(?:-|$))"
_REACH_OF_ZONES = 7000 * 365  # in days, since Python's dates end in 9999


class Listed(Mapping[str, NDArray[Any]]):
    """A grid's points as columns, which are made only if they are used. The last runs fastest."""

    def __init__(self, grid: cv.Grid, names: Sequence[str]) -> None:
        self._grid, self._names = grid, list(names)

    def __len__(self) -> int:
        return len(self._names)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __getitem__(self, name: str) -> NDArray[Any]:
        sides = (axis.points[0].column(0) for axis in self._grid.labelled)
        axes = np.meshgrid(*sides, indexing="ij", copy=False)
        return dict(zip(self._names, axes, strict=True))[name].ravel()


def read_grid(
    texts: Sequence[str], names: Sequence[str], dated: Sequence[bool], zone: str | None = None
) -> cv.Grid:
    """From one `FIRST:LAST:COUNT` a column."""
    if len(texts) != len(names):
        raise cv.InputError(
            f"Give --grid once for each input column, in the order {', '.join(names)}; "
            f"got {len(texts)}. Covariates need --at."
        )
    ends = [_read_axis(text, is_dated) for text, is_dated in zip(texts, dated, strict=True)]
    _require_points(math.prod(count for _, _, count in ends))
    return cv.Grid(
        *(with_zone(_evenly(first, last, int(count)), zone) for first, last, count in ends)
    )


def require_zones(texts: Sequence[str], model: cv.Fit | cv.MotionFit) -> None:
    """The ends of a --grid of dates have a zone if the model's times had one."""
    inputs = zip(texts[: len(model.input_columns)], model.points.columns.dated, strict=False)
    for text in (text for text, dated in inputs if dated):
        for end in re.split(_BETWEEN_DATES, text.rpartition(":")[0]):
            require_zone(model, _date(end).tzinfo is not None, "those of --grid")


def require_zone(model: cv.Fit | cv.MotionFit, has_zone: bool, which: str) -> None:
    if model.points.columns.zone and not has_zone:
        raise cv.InputError(
            f"The model's times had a zone, and {which} have none. Add one, such as Z or +02:00."
        )
    if has_zone and not model.points.columns.zone:
        raise cv.InputError(
            f"The model's times had no zone, and {which} have one. Give them on the data's clock."
        )


def _read_axis(text: str, dated: bool) -> tuple[Any, Any, float]:
    ends, _, last_part = text.rpartition(":")
    try:
        count = float(last_part)
        if dated:
            first, last = (_in_utc(_date(end)) for end in re.split(_BETWEEN_DATES, ends))
        else:
            first, last = map(float, ends.split(":"))  # type: ignore[assignment]
        if np.isfinite(last - first) and count >= 1 + (first != last) and count.is_integer():
            return first, last, count
    except ValueError, OverflowError:
        pass
    what, example = ("three plain numbers", "-3:3:100")
    if dated:
        what, example = "two ISO dates and a number", "2020-01-01:2020-12-31:366"
    raise cv.InputError(
        f"--grid must be {what}, FIRST:LAST:COUNT, where COUNT is how many times there are, "
        f"not their step, as in --grid={example}; got {text!r}."
    )


def _date(text: str) -> datetime:
    return datetime.fromisoformat(text + "-01" * max(0, 2 - text.count("-")))


def _in_utc(time: datetime) -> np.datetime64:
    return np.datetime64(time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time, "us")


def _evenly(first: Any, last: Any, count: int) -> NDArray[Any]:
    if not isinstance(first, np.datetime64):
        return np.linspace(first, last, count)
    months = np.array([first, last], "M8[M]")
    stride, left = divmod(int(np.diff(months.astype(int))[0]), max(1, count - 1))
    if stride and not left and (months == np.array([first, last])).all():
        return (months[0] + stride * np.arange(count) * MONTH).astype("M8[us]")
    return first + durations(np.linspace(0, (last - first) / DAY, count))


def across(model: cv.Fit | cv.MotionFit) -> Columns:
    """A grid over the data of a model with one input column."""
    name, times = _times_of(model, "Without --grid or --at, this")
    return {name: with_zone(_evenly(times.min(), times.max(), 201), zone_of(times))}


def ahead(model: cv.Fit | cv.MotionFit, horizon: str, step: str | None) -> Columns:
    name, times = _times_of(model, "--horizon")
    return {
        name: times_after(
            times[~np.isnan(model.y).reshape(len(times), -1).all(axis=1)], horizon, step
        )
    }


def times_after(times: Times, horizon: str, step: str | None) -> Times:
    """From the last time on, at the times' own spacing unless a `step` is given."""
    zone = zone_of(times)
    return with_zone(_continued(np.unique(times), horizon, step, zone), zone)


def _continued(times: Times, horizon: str, step: str | None, zone_name: str | None) -> Times:
    zoned = bool(zone_name)
    dated = times.dtype.kind == "M"
    reach, months_ahead = read_duration(horizon, "--horizon", dated=dated)
    spacing, months = read_duration(step, "--step", dated=dated) if step else usual_step(times)
    _require_points(reach / spacing)
    require_in_range(times[-1:], reach + 0.1 * min(spacing, reach), f"--horizon {horizon}")
    # Days and months follow the local clock, and shorter steps do not.
    by_clock = zoned and (months or spacing.is_integer()) and reach < _REACH_OF_ZONES
    if by_clock and (zone := named_zone(zone_name) or infer_zone(times)):
        return to_utc(_continued(to_local(times, zone), horizon, step, None), zone)
    if months_ahead and not months:
        reach = (months_after(times[-1:], np.array(months_ahead), zoned=zoned) - times[-1]) / DAY
    # A step that is rounded in the file, or a month that is long, must not cost the last point.
    count = int(reach / spacing + 0.1)
    if not count:
        raise cv.InputError(
            f"--horizon {horizon} is less than one step of {spacing:g}{' days' * dated}. "
            f"Give --step{', or a unit such as mo or y' * dated}."
        )
    steps = np.arange(1, count + 1)
    if not dated:
        return times[-1] + steps * (int(spacing) if times.dtype.kind == "i" else spacing)
    if months:
        return months_after(times, months * steps, zoned=zoned)
    days = working_days(times, count) if spacing == 1 and not step else steps * spacing
    return times[-1] + durations(days)


def in_table(table: Table, model: cv.Fit | cv.MotionFit, chosen: Sequence[str]) -> list[str]:
    """The table's names for the model's input columns: those `chosen`, or else the model's own."""
    names = model.labels.x
    if chosen:
        if len(chosen) != len(names):
            raise cv.InputError(f"--x must name {len(names)} columns, for {', '.join(names)}.")
        return [table.resolve(name, "--x") for name in chosen]
    # Position decides only where one side has no names of its own.
    nameless = any(
        all(re.fullmatch(r"column_\d+|x\d*", name) for name in side)
        for side in (table.names, names)
    )
    if nameless and len(table.names) == len(names) and set(table.names) != set(names):
        return list(table.names)
    try:
        return [table.resolve(name, "--x") for name in names]
    except cv.InputError:
        raise cv.InputError(
            f"The model needs the columns {', '.join(names)}, and the file has "
            f"{', '.join(table.names)}. Say which they are with --x."
        ) from None


def require_series(names: Sequence[str], inputs: int, what: str) -> None:
    if inputs > 1:
        raise cv.InputError(f"{what} needs a model with one input column, not {inputs}.")
    if len(names) > 1:
        raise cv.InputError(
            f"{what} cannot know {', '.join(names[1:])}. Give them in a table, with --at."
        )


def _times_of(model: cv.Fit | cv.MotionFit, what: str) -> tuple[str, NDArray[Any]]:
    require_series(model.labels.x, len(model.input_columns), what)
    starts, ends = (corner.column(0) for corner in model.points.corners)
    return model.labels.x[0], starts if are_periods(starts, ends) else model.points.column(0)


def _require_points(count: float) -> None:
    require_memory(48 * count, f"A grid of {count:,.0f} points", "Take fewer.")


def column_names(count: int) -> list[str]:
    if count > 3:
        return [f"x{column}" for column in range(count)]
    return ["t"] if count == 1 else ["x", "y", "z"][:count]
