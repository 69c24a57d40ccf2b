"""Extremes and exits of a Wiener path between the times at which it is known.

There it is a Brownian bridge, whatever its drift. Each step has two uniforms of its own: one draws
its maximum, and the other its minimum given that maximum, both by inversion. All the loops read
the same two, so they agree on which steps reach which levels.

The loops take `heights`, with one path a row, and the standard deviation `scales` of each step.
The helpers measure distances in that deviation. Their series come from the method of images, and
are summed to rounding error. A barrier that is absent is infinite.
"""

import math

import numpy as np

from covary.compiled.jit import In1, In2, Out1, Word, compiled, inlined
from covary.compiled.normals import Stream, U, box_muller, logarithm, random_words

_EXTREMES = U(Stream.EXTREMES)
_PASSAGES = U(Stream.PASSAGES)
_NEGLIGIBLE = 45.0  # exp(-45), times any factor met here, is below the least uniform, 2^-53
_UNDERFLOW = 746.0  # exp(-746) is 0
_NARROW = 0.25  # a bridge stays in an interval of this width with a probability below 1e-30
_STRAIGHT = 1e100  # a step that rises by this many deviations is a straight line


@inlined
def _words(key: U, stream: U, step: U, draw: int) -> tuple[U, U]:
    return random_words(U(key), step, stream | U(draw) << U(32))


@inlined
def _uniform(word: U) -> float:
    return (np.int64(word >> U(12)) + 0.5) * 2.0**-52


@inlined
def _excess(rise: float, exponent: float) -> float:
    """The x at which exp(-2 x (x + rise)), the chance to pass both ends by x, is exp(-exponent)."""
    return exponent / (rise + math.sqrt(rise * rise + 2 * exponent))


@inlined
def _step_draws(key: U, step: U, rise: float) -> tuple[float, float]:
    """How far a step's maximum is above its higher end, and the uniform for its minimum."""
    first, second = _words(key, _EXTREMES, step, 0)
    return _excess(rise, -logarithm(_uniform(first))), _uniform(second)


@inlined
def _depth_tail(depth: float, rise: float, excess: float) -> tuple[float, float]:
    """P(the minimum is `depth` or more below the lower end | the maximum), and its derivative.

    With the range w, c = rise + 2 excess and h(z) = z exp(-z²/2), it is the sum over k >= 1 of
    k h(2kw - rise) + k h(2kw + rise) - (k - 1) h(2kw - c) - (k + 1) h(2kw + c), over h(c).
    """
    width, c = rise + excess + depth, rise + 2 * excess
    if width < _NARROW or depth <= 0:
        return 1.0, 0.0
    tail, slope, k = 0.0, 0.0, 1.0
    beyond = 2 * depth  # z - c for the first image, which subtraction would lose in a steep step
    while k == 1 or (beyond - 2 * excess) * (beyond - 2 * excess + 2 * c) < 2 * _NEGLIGIBLE:
        for weight, gap in (
            (k, beyond),
            (k, beyond + 2 * rise),
            (1 - k, beyond - 2 * excess),
            (-1 - k, beyond + 2 * (rise + excess)),
        ):
            if weight:
                z, term = c + gap, weight * math.exp(-gap * (c + 0.5 * gap))
                tail += z * term
                slope += 2 * k * (1 - z * z) * term
        k += 1
        beyond += 2 * width
    return tail / c, slope / c


@inlined
def _depth(uniform: float, rise: float, excess: float) -> float:
    """Invert `_depth_tail`, by Newton's method on its logarithm, with bisection as a safeguard."""
    low, high = 0.0, _excess(rise, _NEGLIGIBLE)
    depth = _excess(rise + excess, -math.log(uniform))
    for _ in range(100):
        tail, slope = _depth_tail(depth, rise, excess)
        if tail > uniform:
            low = depth
        else:
            high = depth
        step = math.log(uniform / tail) * tail / slope
        if abs(step) <= 1e-9 * depth:  # which leaves an error of about its square
            return depth + step
        depth = depth + step if low < depth + step < high else 0.5 * (low + high)
    return depth


@inlined
def _is_within_reach(distance: float, rise: float) -> bool:
    """Whether any uniforms take a step this far beyond both its ends."""
    return 2 * distance * (distance + rise) < _NEGLIGIBLE


@compiled
def maxima(out: Out1, heights: In2, scales: In1, key: Word, first: Word) -> None:
    """Draw the maximum of each path. `first` is the first path's index in its ensemble."""
    for row in range(len(out)):
        path, origin = heights[row], (U(first) + U(row)) * U(len(scales))
        best = path[0]
        for height in path:
            best = max(best, height)
        for j, scale in enumerate(scales):
            top, rise = max(path[j], path[j + 1]), abs(path[j + 1] - path[j]) / scale
            if rise < _STRAIGHT and _is_within_reach((best - top) / scale, rise):
                best = max(best, top + scale * _step_draws(U(key), origin + U(j), rise)[0])
        out[row] = best


@compiled
def minima(out: Out1, heights: In2, scales: In1, key: Word, first: Word) -> None:
    """Draw the minimum of each path, given the maxima of its steps under the same key."""
    for row in range(len(out)):
        path, origin = heights[row], (U(first) + U(row)) * U(len(scales))
        best = path[0]
        for height in path:
            best = min(best, height)
        for j, scale in enumerate(scales):
            bottom, rise = min(path[j], path[j + 1]), abs(path[j + 1] - path[j]) / scale
            record = (bottom - best) / scale
            if rise < _STRAIGHT and _is_within_reach(record, rise):
                excess, uniform = _step_draws(U(key), origin + U(j), rise)
                if uniform <= _depth_tail(record, rise, excess)[0]:
                    best = min(best, bottom - scale * _depth(uniform, rise, excess))
        out[row] = best


@inlined
def _decay(exponent: float) -> float:
    return math.exp(-exponent) if exponent < _UNDERFLOW else 0.0


@inlined
def _leaving(up0: float, up1: float, down0: float, down1: float) -> float:
    """The chance that a bridge leaves an interval, from each end's distance to each barrier."""
    width = up0 + down0
    if width < _NARROW:
        return 1.0
    nearest = 2 * min(up0 * up1, down0 * down1)
    total = _decay(2 * up0 * up1) + _decay(2 * down0 * down1)
    shift = 0.0
    while 2 * (shift + width) * (shift + min(up0 + down1, up1 + down0)) < nearest + _NEGLIGIBLE:
        total -= _decay(2 * (shift + width) * (shift + up0 + down1))
        total -= _decay(2 * (shift + width) * (shift + up1 + down0))
        shift += width
        total += _decay(2 * (shift + up0) * (shift + up1))
        total += _decay(2 * (shift + down0) * (shift + down1))
    return min(total, 1.0)


@compiled
def crossing_probabilities(
    out: Out1, heights: In2, scales: In1, lower: float, upper: float
) -> None:
    """The probability that each path reaches either barrier."""
    for row in range(len(out)):
        path, chance = heights[row], 0.0
        for height in path:
            if not lower < height < upper:
                chance = 1.0
                break
        for j, scale in enumerate(scales):
            if chance == 1:
                break
            up0, up1 = (upper - path[j]) / scale, (upper - path[j + 1]) / scale
            down0, down1 = (path[j] - lower) / scale, (path[j + 1] - lower) / scale
            if 2 * min(up0 * up1, down0 * down1) < _UNDERFLOW:
                chance += (1 - chance) * _leaving(up0, up1, down0, down1)
        out[row] = chance


@inlined
def _passage(before: float, after: float, normal: float, uniform: float) -> float:
    """The square root of the share of a step that passes until it first reaches a barrier.

    `before` and `after` are the ends' distances from the barrier. The time before the passage, over
    the time after it, is inverse Gaussian with the mean before / after. It is drawn as by Michael,
    Schucany and Haas, in a form for any mean.
    """
    product = before * after
    root = 0.5 * (abs(normal) + math.sqrt(normal * normal + 4 * product))
    if uniform * (root * root + product) <= root * root:
        return before / math.hypot(before, root)
    return root / math.hypot(root, after)


@inlined
def _unhindered(ahead: float, behind: float) -> float:
    """The chance that a path which first reaches `ahead` at time 1 has not reached `-behind`."""
    width = ahead + behind
    if width < _NARROW:
        return 0.0
    total, shift, gap = 1.0, width, behind  # gap is shift - ahead, which subtraction could lose
    while 2 * shift * gap < _NEGLIGIBLE:
        total += (1 + 2 * shift / ahead) * math.exp(-2 * shift * (shift + ahead))
        total += (1 - 2 * shift / ahead) * math.exp(-2 * shift * gap)
        shift += width
        gap += width
    return total


@inlined
def _exit(
    up0: float, up1: float, down0: float, down1: float, above: bool, below: bool, key: U, step: U
) -> tuple[float, float]:
    """As `_passage`, with the side, for a step that goes `above` an interval, `below` it, or both.

    By rejection: a passage through one barrier stands if the other is not reached before it, and is
    reached after it just if the step reaches both. A case needs many trials only in proportion as
    it is rare, so a step needs at most four on average.
    """
    upper_chance = _decay(2 * up0 * max(up1, 0.0)) if above else 0.0
    lower_chance = _decay(2 * down0 * max(down1, 0.0)) if below else 0.0
    width, draw = up0 + down0, 0
    while True:
        radial, angular = _words(key, _PASSAGES, step, draw)
        branch, verdict = _words(key, _PASSAGES, step, draw + 1)
        is_upper = above
        if above and below:
            choice = _uniform(_words(key, _PASSAGES, step, draw + 2)[0])
            is_upper = choice * (upper_chance + lower_chance) < upper_chance
        before, after, other = (up0, up1, down1) if is_upper else (down0, down1, up1)
        root = _passage(before, abs(after), box_muller(radial, angular)[0], _uniform(branch))
        later = _decay(2 * width * other / (1 - root * root)) if other > 0 else 1.0
        chance = _unhindered(before / root, (down0 if is_upper else up0) / root)
        if _uniform(verdict) < chance * (later if above and below else 1 - later):
            return root, 1.0 if is_upper else -1.0
        draw += 3


@compiled
def exits(
    when: Out1,
    sides: Out1,
    heights: In2,
    scales: In1,
    times: In1,
    lower: float,
    upper: float,
    key: Word,
    first: Word,
) -> None:
    """Draw when each path first reaches a barrier, and which: -1 or 1. Else infinity and 0."""
    for row in range(len(when)):
        path, origin = heights[row], (U(first) + U(row)) * U(len(scales))
        when[row], sides[row] = math.inf, 0.0
        if not lower < path[0] < upper:
            when[row], sides[row] = times[0], 1.0 if path[0] >= upper else -1.0
            continue
        for j, scale in enumerate(scales):
            start, end, step = path[j], path[j + 1], origin + U(j)
            rise = abs(end - start) / scale
            up0, up1 = (upper - start) / scale, (upper - end) / scale
            down0, down1 = (start - lower) / scale, (end - lower) / scale
            headroom, legroom = min(up0, up1), min(down0, down1)
            above, below = end >= upper, end <= lower
            if rise < _STRAIGHT and _is_within_reach(max(min(headroom, legroom), 0.0), rise):
                excess, uniform = _step_draws(U(key), step, rise)
                above = excess >= headroom
                if not below and _is_within_reach(legroom, rise):
                    below = uniform <= _depth_tail(legroom, rise, excess)[0]
            if not (above or below):
                continue
            wait = times[j + 1] - times[j]
            if rise < _STRAIGHT:
                root, sides[row] = _exit(up0, up1, down0, down1, above, below, U(key), step)
                wait = wait * root * root
            else:
                wait *= ((upper if above else lower) - start) / (end - start)
                sides[row] = 1.0 if above else -1.0
            when[row] = min(times[j] + wait, times[j + 1])
            break
