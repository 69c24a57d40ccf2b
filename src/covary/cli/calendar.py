"""Steps in time as people count them: months, working days and whole periods."""

import re
from functools import partial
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


def require_in_range(times: Times, reach: float, what: str) -> None:
    """Integers and dates wrap round if they overflow. For dates, `reach` is in days."""
    limit = np.inf if times.dtype.kind == "f" else 2.0**63
    if times.dtype.kind == "M":
        times = times + np.timedelta64(0, "us")
        reach = (reach + 31) * float(DAY / np.ones((), (times - times).dtype))
    if not float(abs(times.astype(float)).max()) + reach < limit:
        raise cv.InputError(f"{what} goes beyond the times that the column's type can hold.")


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
    """After the last time, on the day of the month that all the times keep.

    A zone may move midnight into another day in UTC, so those go by the nearest one.
    """
    days = (times + zoned * np.timedelta64(12, "h")).astype("M8[D]")
    past = days.astype("M8[M]")
    later = past[-1] + months * MONTH
    time_of_day = times[-1] - days[-1]
    # The latest day of any month is the rule's, since a short month cuts the 30th to the 28th.
    for rule in (_last_day, _last_weekday, partial(_day, (days - past).max()), _first_weekday):
        if (rule(past) == days).all():
            return rule(later) + time_of_day
    return _day(days[-1] - past[-1], later) + time_of_day


def _day(offset: np.timedelta64, months: Times) -> Times:
    return np.minimum(months + offset, _last_day(months))


def _first_weekday(months: Times) -> Times:
    return np.busday_offset(months, 0, roll="forward")


def _last_day(months: Times) -> Times:
    return (months + MONTH).astype("M8[D]") - DAY


def _last_weekday(months: Times) -> Times:
    return np.busday_offset(_last_day(months), 0, roll="backward")


def working_days(times: Times, count: int) -> NDArray[Any]:
    """Of the next `count` days after the last time, those of the data's week, and at least one.

    Weekdays are counted from that time, as a zone may move them in UTC.
    """
    days = np.arange(1, count + 3)
    week = np.unique(np.rint((times - times[-1]) / DAY) % 7)
    if len(times) > 10 and len(week) == 5:
        days = days[np.isin(days % 7, week)]
    return days[days <= max(count, days[0])]


def periods(dates: Times, months: int) -> tuple[Times, Times]:
    """The run of months that each date begins or ends, or NaT for a date that does neither."""
    at_edges = (dates - DAY).astype("M8[M]") < (dates + DAY).astype("M8[M]")
    if at_edges.all() and not _are_whole(dates, "D"):
        raise cv.InputError(
            "The times lie at the edges of months, and --width cannot tell which months they "
            "stand for. Write them as plain dates, with no time of day and no zone."
        )
    month = dates.astype("M8[M]")
    starts = np.where(
        dates == _last_day(month), month + (1 - months) * MONTH, np.datetime64("NaT", "M")
    )
    starts = np.where(dates == month, month, starts)
    return starts, starts + months * MONTH


def are_periods(starts: Times, ends: Times) -> bool:
    """Whether these intervals are whole days or runs of whole months."""
    if starts.dtype.kind != "M":
        return False
    are_days = _are_whole(starts, "D") and bool((ends - starts == DAY).all())
    return are_days or _are_whole(np.append(starts, ends), "M")


def _are_whole(dates: Times, unit: str) -> bool:
    return bool((dates == dates.astype(f"M8[{unit}]")).all())
