"""Steps in time as people count them: months, working days and whole periods."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

import covary as cv

Times = NDArray[Any]

DAY, MONTH = np.timedelta64(1, "D"), np.timedelta64(1, "M")

_DAYS_IN = {"s": 1 / 86400, "min": 1 / 1440, "h": 1 / 24, "d": 1.0, "w": 7.0}
_MONTHS_IN = {"mo": 1, "y": 12}
_MEAN_MONTH = 365.2425 / 12


def read_duration(text: str, option: str, *, dated: bool) -> tuple[float, int]:
    """Its length in the column's units, and in calendar months if it is a whole number of them."""
    number, unit = re.fullmatch(r"(.*?)\s*(min|mo|[shdwy]|)", text.strip(), re.DOTALL).groups()  # type: ignore[union-attr]
    try:
        length = float(number)
    except ValueError:
        length = np.nan
    if not 0 < length < np.inf or (unit and not dated):
        units = "of days, or one with s, min, h, d, w, mo or y" if dated else "in the units of x"
        raise cv.InputError(f"{option} must be a positive number {units}; got {text!r}.")
    if unit not in _MONTHS_IN:
        return length * _DAYS_IN.get(unit, 1.0), 0
    months = length * _MONTHS_IN[unit]
    return months * _MEAN_MONTH, int(months) if months.is_integer() else 0


def durations(days: NDArray[Any]) -> Times:
    """To the second, unless that is too coarse for them."""
    unit = 10**6 if len(days) < 2 or abs(days[-1] - days[-2]) > 1e-3 else 1
    return (np.rint(days * 86400e6 / unit) * unit).astype("timedelta64[us]")


def usual_step(times: Times) -> tuple[float, int]:
    """Between sorted dates or numbers, and how many calendar months that is, if it is some."""
    if len(times) < 2:
        raise cv.InputError("The data are all at one time, so --horizon needs --step.")
    dated = times.dtype.kind == "M"
    gaps = np.diff(times) / DAY if dated else np.diff(times)
    usual = float(np.quantile(gaps, 0.5, method="lower"))
    months = round(usual / _MEAN_MONTH) if dated else 0
    if months and abs(usual - months * _MEAN_MONTH) < 2 and (gaps % 7).any():
        return months * _MEAN_MONTH, months
    if dated and usual.is_integer():  # a change of the clocks is no part of it
        return usual, 0
    return float(gaps[abs(gaps - usual) < 0.1 * usual].mean()), 0


def months_after(times: Times, months: NDArray[Any], *, zoned: bool) -> Times:
    """After the last time. If all are the ends of months, or their last weekdays, so are these.

    A zone may move midnight into another day in UTC, so those go by the nearest one.
    """
    days = (times + zoned * np.timedelta64(12, "h")).astype("M8[D]")
    month, time_of_day = days[-1].astype("M8[M]"), times[-1] - days[-1]
    own, later = days.astype("M8[M]"), month + months * MONTH
    for day_in in (_last_day, _last_weekday):
        if (day_in(own) == days).all():
            return day_in(later) + time_of_day
    return np.minimum(later + (days[-1] - month), _last_day(later)) + time_of_day


def _last_day(months: Times) -> Times:
    return (months + MONTH).astype("M8[D]") - DAY


def _last_weekday(months: Times) -> Times:
    return np.busday_offset(_last_day(months), 0, roll="backward")


def working_days(times: Times, count: int) -> NDArray[Any]:
    """Of the next `count` days after the last time, those of the data's week, and at least one.

    Weekdays are counted from that time, as a zone may move them in UTC.
    """
    days, week = np.arange(1, count + 3), np.unique(np.rint((times - times[-1]) / DAY) % 7)
    if len(times) > 10 and len(week) == 5:
        days = days[np.isin(days % 7, week)]
    return days[days <= max(count, days[0])]


def periods(dates: Times, days: float, months: int) -> tuple[Times, Times] | None:
    """The ends of the days, or of the runs of months, that the dates all name.

    A period goes by its first day, or by its last.
    """
    if not _are_whole(dates, "D"):
        if months and ((dates - DAY).astype("M8[M]") < (dates + DAY).astype("M8[M]")).all():
            raise cv.InputError(
                "The times lie at the edges of months, and --width cannot tell which months they "
                "stand for. Write them as plain dates, with no time of day and no zone."
            )
        return None
    for shift, back in ((0 * DAY, 0), (DAY, months)) if months else ():
        edges = (dates + shift).astype("M8[M]")
        if _are_whole(dates + shift, "M") and not np.ptp(edges.astype(int) % months):
            starts = edges - back * MONTH
            return starts.astype(dates.dtype), (starts + months * MONTH).astype(dates.dtype)
    return (dates, dates + DAY) if days == 1 else None


def are_periods(starts: Times, ends: Times) -> bool:
    """Whether these intervals are such as `periods` gives."""
    if starts.dtype.kind != "M":
        return False
    are_days = _are_whole(starts, "D") and bool((ends - starts == DAY).all())
    return are_days or _are_whole(np.append(starts, ends), "M")


def _are_whole(dates: Times, unit: str) -> bool:
    return bool((dates == dates.astype(f"M8[{unit}]")).all())
