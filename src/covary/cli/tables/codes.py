"""Numbers that stand for "no value" without anyone having said so."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

_UNMISTAKABLE = r"-9{3,}(\.9+)?|-99\.9+|-3276[78]"
_TELLING = rf"{_UNMISTAKABLE}|9{{3,}}(\.9+)?|99\.9+|-9\.9+|-99|-200|-?(7{{4,}}|8{{4,}})|32767|65535"
_COMMONPLACE = r"-1|-9|99|9\.99+|-0\.99+"  # honest data often have these
_HUGE = 1e20
_NEIGHBOURS = 5


def suspected_code(values: NDArray[Any]) -> float | None:
    """A customary code at either end of the values, with a gulf between it and the rest.

    >>> suspected_code(np.array([12.5, -999, 13.1])), suspected_code(np.array([-1, 0, 1]))
    (-999.0, None)
    """
    levels, counts = np.unique(values[~np.isnan(values)].astype(float), return_counts=True)
    ends = [*levels[:3], *levels[-3:]]  # a file may use several codes
    telling = [level for level in ends if _is(_TELLING, level) or abs(level) >= _HUGE]
    for code in (*telling, *(level for level in ends if _is(_COMMONPLACE, level))):
        rest = ~np.isin(levels, [code, *telling])
        outward = slice(None, None, 1 if code < 0 else -1)
        piled = counts[levels == code][0] / np.median(np.r_[counts[rest][:_NEIGHBOURS], 1])
        if _stands_apart(code, levels[rest][outward], piled):
            return float(code)
    return None


def _is(pattern: str, value: float) -> bool:
    # Seven digits, so that a code is still known after it has been through single precision.
    return bool(re.fullmatch(pattern, f"{value:.7g}"))


def _stands_apart(code: float, rest: NDArray[Any], piled: float) -> bool:
    """`rest` starts at the code's end, and `piled` is how much commoner the code is than those."""
    if not len(rest):
        return _is(_UNMISTAKABLE + "|-200", code)
    share = rest[0] / code  # of the way from zero to the code that the rest covers
    if abs(code) >= _HUGE:
        return abs(share) < 1e-8
    if share >= 0.5:
        return False
    if _is(_UNMISTAKABLE, code):
        return True
    commonplace = _is(_COMMONPLACE, code)
    if commonplace and len(rest) < _NEIGHBOURS:
        return False
    # Against the spread of the nearest values, not of all: a heavy tail is sparse at its end.
    gulf = abs(code - rest[0]) / (np.ptp(rest[:_NEIGHBOURS]) or 2 * abs(rest[0]) or 1)
    if code < 0 <= rest[0]:  # the only negative value
        return gulf > 1 or (piled > 5 and len(rest) >= 2 * _NEIGHBOURS)
    return code != -1 and gulf > (10 if commonplace else 3)
