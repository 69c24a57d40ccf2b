"""Time zones: which one a series keeps, and conversion between its clocks and UTC."""

import zoneinfo
from collections import defaultdict
from datetime import UTC, datetime, time, timedelta, tzinfo

import numpy as np

from covary.cli.calendar import Times

_RECENT = 800  # two years of days, which hold the rule that is now in force


def named_zone(name: str | None) -> tzinfo | None:
    """Such as Europe/Berlin. UTC, or an offset, says nothing of the clocks that the data kept."""
    is_place = name and "/" in name and name in zoneinfo.available_timezones()
    return zoneinfo.ZoneInfo(str(name)) if is_place else None


def infer_zone(times: Times) -> tzinfo | None:
    """A zone whose clock changes explain why sorted UTC times differ in their time of day.

    A series that spans no clock change cannot tell Berlin from Lagos, and gives None.

    >>> times = np.array(["2024-02-29T23", "2024-03-31T22"], "M8[s]")
    >>> to_local(times, infer_zone(times)).astype("M8[h]").astype(str).tolist()
    ['2024-03-01T00', '2024-04-01T00']
    """
    recent = times[-_RECENT:]
    if not 1 < len(np.unique(recent - recent.astype("M8[D]"))) <= 4:
        return None
    if not np.datetime64("1900") < recent[0] <= recent[-1] < np.datetime64("2250"):
        return None
    moments = [moment.replace(tzinfo=UTC) for moment in recent.astype("M8[us]").tolist()]
    zones = map(zoneinfo.ZoneInfo, sorted(zoneinfo.available_timezones()))
    fitting = [zone for zone in zones if _keeps_time_of_day(moments, zone)]
    at_midnight = [zone for zone in fitting if moments[-1].astimezone(zone).time() == time()]
    # Zones that agree so far may part later. The rule that most of them follow is the likeliest.
    future = [moments[-1] + timedelta(days=days) for days in range(0, 730, 2)]
    by_rule = defaultdict(list)
    for zone in at_midnight or fitting:
        by_rule[tuple(moment.astimezone(zone).utcoffset() for moment in future)].append(zone)
    return max(by_rule.values(), key=len)[0] if by_rule else None


def _keeps_time_of_day(moments: list[datetime], zone: tzinfo) -> bool:
    clock = moments[-1].astimezone(zone).time()
    # By way of UTC, so that 01:00 counts as midnight on a day whose midnight the clocks skip.
    return all(
        datetime.combine(moment.astimezone(zone).date(), clock, zone).astimezone(UTC) == moment
        for moment in moments
    )


def to_local(times: Times, zone: tzinfo) -> Times:
    """What the zone's clocks show at these UTC times."""
    moments = times.astype("M8[us]").tolist()
    offsets = [moment.replace(tzinfo=UTC).astimezone(zone).utcoffset() for moment in moments]
    return times + np.array(offsets, "m8[us]")


def to_utc(times: Times, zone: tzinfo) -> Times:
    """The UTC times at which the zone's clocks show these."""
    return times - np.array(list(map(zone.utcoffset, times.astype("M8[us]").tolist())), "m8[us]")
