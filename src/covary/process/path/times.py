"""Times that stay sorted as they are added, in O(log n) each."""

from bisect import bisect_left

_LONGEST = 512


class Times:
    """In short sorted lists, so that adding one moves few others."""

    def __init__(self) -> None:
        self._lists: list[list[float]] = [[]]
        self._firsts: list[float] = []  # of each list but the first

    def add(self, time: float) -> tuple[float | None, float | None]:
        """Add a new time, and give its neighbours."""
        number = bisect_left(self._firsts, time)
        times = self._lists[number]
        place = bisect_left(times, time)
        before = times[place - 1] if place else None
        following = times[place : place + 1] or self._firsts[number : number + 1]
        times.insert(place, time)
        if len(times) > _LONGEST:
            self._lists[number : number + 1] = times[: _LONGEST // 2], times[_LONGEST // 2 :]
            self._firsts.insert(number, times[_LONGEST // 2])
        return before, following[0] if following else None
