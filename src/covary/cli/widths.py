"""`--width`: the interval that each row stands for. It follows from that row alone."""

import numpy as np

import covary as cv
from covary.cli.calendar import DAY, Times, periods, read_duration, require_in_range
from covary.cli.common import say
from covary.cli.places import Columns
from covary.inputs.frames import with_zone, zone_of


def intervals(
    points: Columns, width: str, inputs: int, *, log: bool, allow_mixed: bool
) -> tuple[Columns, Columns]:
    """The lower and upper ends. Several inputs make squares or cubes. Covariates have no width.

    `allow_mixed` lets some dates name calendar periods while others are the middles of theirs.
    """
    if log:
        raise cv.InputError(
            "--width cannot go with a --log model: a mean of logarithms is not the logarithm of "
            "the mean. Leave one of them out, or average the --draws on a fine grid."
        )
    lower = dict(points)
    upper = dict(points)
    for name, values in list(points.items())[:inputs]:
        if values.dtype.kind == "M":
            lower[name], upper[name] = _around_dates(name, values, width, allow_mixed)
        else:
            length, _ = read_duration(width, "--width", dated=False)
            lower[name] = values - length / 2
            upper[name] = values + length / 2
    return lower, upper


def _around_dates(name: str, dates: Times, width: str, allow_mixed: bool) -> tuple[Times, Times]:
    days, months = read_duration(width, "--width", dated=True)
    require_in_range(dates, days, f"--width {width}")
    half = np.timedelta64(round(days / 2 * 86400e6), "us")
    starts: Times = np.full(len(dates), np.datetime64("NaT", "D"))
    ends = starts
    if months:
        starts, ends = periods(dates, months)
    elif days == 1 and not width.strip().endswith(("s", "min", "h")):
        starts = np.where(dates == dates.astype("M8[D]"), dates, starts)
        ends = starts + DAY
    is_period = ~np.isnat(starts)
    if is_period.all():
        say(f"Each {name} stands for its whole calendar period of {width}.")
    elif not is_period.any():
        say(f"Each {name} is the middle of its {width}.")
    else:
        mixture = (
            f"{is_period.sum():,} of {len(dates):,} rows stand for calendar periods of {width}, "
            f"and the others for their middles. --width {24 * days:.10g}h centres every row."
        )
        if not allow_mixed:
            raise cv.InputError(mixture)
        say(mixture)
    lower = np.where(is_period, starts, dates - half)
    upper = np.where(is_period, ends, dates + half)
    return with_zone(lower, zone_of(dates)), with_zone(upper, zone_of(dates))
