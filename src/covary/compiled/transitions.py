"""Transition matrices and step covariances for many time steps at once.

Arrays have shape (size, size, steps): time runs fastest, so that every inner loop vectorises.
No step covariance is found as P - A P A', which loses all its digits at small steps.
"""

import math

import numpy as np

from covary.compiled.jit import In1, In2, In3, Out3, compiled, fma, inlined, interleave, scratch

_RUN = 256  # steps worked on together, to stay in the first-level cache
_TERMS_A_PASS = 11  # of a series, between two stores
_OSCILLATOR_TERMS = 15
_OSCILLATOR_REACH = 0.25  # the largest step, times the fastest rate, that those terms serve
_FORGOTTEN = 700.0  # after a step this long, the state keeps nothing of its past
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest whole number in the low bits
_LOG_2 = (0.6931471803691238, 1.9082149292705877e-10)  # the first has trailing zero bits
_EXPONENTIAL_SERIES = tuple(1 / math.factorial(n) for n in range(13, -1, -1))


@inlined
def _decay(tau: float) -> float:
    """exp(-tau), to a unit in the last place. Unlike the C library's, it vectorises."""
    rounded = fma(tau, -1 / math.log(2.0), _ROUNDER)
    halvings = rounded - _ROUNDER
    remainder = fma(-halvings, _LOG_2[1], fma(-halvings, _LOG_2[0], -tau))
    total = 0.0
    for coefficient in _EXPONENTIAL_SERIES:
        total = fma(total, remainder, coefficient)
    exponent = np.float64(rounded).view(np.uint64) << np.uint64(52)
    value = np.uint64(np.float64(total).view(np.uint64) + exponent).view(np.float64)
    return value if tau < _FORGOTTEN else 0.0


@compiled
def matern(gaps: In1, rate: float, stationary: In3, A: Out3, Q: Out3) -> None:
    """Steps of x_i' = x_(i+1) - x_i, where white noise drives the last x. tau is rate * gap.

    Q[i, j] is stationary[i, j] times P(top - i - j, 2 tau), the regularised incomplete gamma
    function: the chance that a Poisson count of mean 2 tau reaches top - i - j.
    """
    size = len(A)
    top = 2 * size - 1
    # Below `switch`, a series gives P(top, 2 tau). Above it, 1 minus a sum loses no digits.
    switch, terms, neglected = 0.375 * top - 0.125, 0, 1.0
    while neglected > 2e-17:
        terms += 1
        neglected *= 2 * switch / (top + terms)
    series, coefficient = scratch(-(-terms // _TERMS_A_PASS), _TERMS_A_PASS), 1.0
    for n in range(series.size):  # of the powers of tau, the highest first
        place = series.size - 1 - n
        series[place // _TERMS_A_PASS, place % _TERMS_A_PASS] = coefficient
        coefficient *= 2 / (top + n + 1)
    poisson, work = scratch(top + 1, _RUN), scratch(4, _RUN)
    gamma, rest, step, factor = work[0], work[1], work[2], work[3]
    for low in range(0, len(gaps), _RUN):
        gap = gaps[low : low + _RUN]
        count = len(gap)
        for k in range(count):
            step[k] = min(gap[k] * rate, _FORGOTTEN)
            factor[k] = _decay(step[k])
            poisson[0, k], gamma[k], rest[k] = factor[k] * factor[k], 0.0, 1.0
            interleave()
        for order in range(top):
            before, term, ratio = poisson[order], poisson[order + 1], 2 / (order + 1)
            for k in range(count):
                rest[k] -= before[k]
                term[k] = before[k] * step[k] * ratio
                interleave()
        for group in range(len(series)):
            for k in range(count):
                nested = gamma[k]
                for n in range(_TERMS_A_PASS):
                    nested = fma(nested, step[k], series[group, n])
                gamma[k] = nested
                interleave()
        for k in range(count):
            summed, difference = gamma[k] * poisson[top, k], rest[k]
            gamma[k] = summed if step[k] < switch else difference

        for total in range(top):
            for i in range(max(0, total - size + 1), min(total + 1, size)):
                entry, limit = Q[i, total - i, low:], stationary[i, total - i, 0]
                for k in range(count):
                    entry[k] = limit * gamma[k]
            term = poisson[top - total - 1]
            for k in range(count):
                gamma[k] += term[k]
        for i in range(size):
            for j in range(size):
                entry = A[i, j, low:]
                if j > i:
                    before, ratio = A[i, j - 1, low:], 1 / (j - i)
                    for k in range(count):
                        entry[k] = before[k] * step[k] * ratio
                else:
                    for k in range(count):
                        entry[k] = factor[k] if i == j else 0.0


@compiled
def integrated_wiener(gaps: In1, A: Out3, Q: Out3) -> None:
    """Steps of x_i' = x_(i+1), where white noise drives the last x."""
    size = len(A)
    for i in range(size):
        for j in range(size):
            entry = A[i, j]
            for k in range(len(gaps)):
                entry[k] = A[i, j - 1, k] * gaps[k] / (j - i) if j > i else 1.0 * (j == i)
    for i in range(size):
        for j in range(size):
            entry, left, right = Q[i, j], A[i, size - 1], A[j, size - 1]
            ratio = 1 / (2 * size - 1 - i - j)
            for k in range(len(gaps)):
                entry[k] = left[k] * right[k] * ratio * gaps[k]


@compiled
def rate_derivatives(F: In2, intensity: float, tau: In1, A: In3, dA: Out3, dQ: Out3) -> None:
    """Of the steps of x' = F x + noise, in log(tau). The noise drives the last entry alone."""
    size = len(A)
    for i in range(size):
        for j in range(size):
            for k in range(len(tau)):
                dA[i, j, k] = 0.0
                dQ[i, j, k] = A[i, size - 1, k] * (A[j, size - 1, k] * (intensity * tau[k]))
            for m in range(size):
                for k in range(len(tau) if F[i, m] else 0):
                    dA[i, j, k] = fma(F[i, m] * tau[k], A[m, j, k], dA[i, j, k])


@compiled
def oscillator(tau: In1, friction: float, A: Out3, Q: Out3) -> None:
    """Steps of x'' + friction x' + x = noise, where x and x' have variance 1.

    A Taylor series takes a short step, which is then doubled until it is whole. That needs no
    separate case for light, critical or heavy damping. All entries follow from three numbers:
    e = A[0, 0] - 1, g = A[0, 1] and q = Q[0, 0].
    """
    fastest = max(1.0, friction)
    series, work = scratch(3, _OSCILLATOR_TERMS), scratch(3, _RUN)
    e, g, q = work[0], work[1], work[2]
    # Coefficients of g / h, e / h² and q / h³, in powers of h * fastest.
    series[1, 0], series[1, 1] = 1.0, -friction / fastest / 2
    for n in range(2, _OSCILLATOR_TERMS):
        force = friction * n * series[1, n - 1] + series[1, n - 2] / fastest
        series[1, n] = -force / (fastest * n * (n + 1))
    for n in range(_OSCILLATOR_TERMS):
        series[0, n], series[2, n] = -series[1, n] / (n + 2), 0.0
        for i in range(n + 1):
            series[2, n] += 2 * friction * series[1, i] * series[1, n - i] / (n + 3)

    for low in range(0, len(tau), _RUN):
        step = tau[low : low + _RUN]
        count, doublings, shrink = len(step), 0, 1.0
        longest = 0.0
        for k in range(count):
            longest = max(longest, step[k])
        while longest * shrink * fastest > _OSCILLATOR_REACH:
            doublings, shrink = doublings + 1, shrink / 2
        for k in range(count):
            h = step[k] * shrink
            x, e_sum, g_sum, q_sum = h * fastest, 0.0, 0.0, 0.0
            for n in range(_OSCILLATOR_TERMS - 1, -1, -1):
                e_sum = fma(e_sum, x, series[0, n])
                g_sum = fma(g_sum, x, series[1, n])
                q_sum = fma(q_sum, x, series[2, n])
            e[k], g[k], q[k] = e_sum * h * h, g_sum * h, q_sum * h * h * h
        for _ in range(doublings):
            for k in range(count):
                a, drag, square = 1 + e[k], friction * g[k], g[k] * g[k]
                trace = 2 * a - drag
                q[k] = fma(q[k], fma(a, a, 1 + square), square * drag * (2 * a + trace))
                e[k] = fma(e[k], 1 + a, -square)
                g[k] *= trace

        for i in range(2):
            for j in range(2):
                transition, covariance = A[i, j, low:], Q[i, j, low:]
                for k in range(count):
                    a, drag = 1 + e[k], friction * g[k]
                    transition[k] = a - i * drag if i == j else (j - i) * g[k]
                    covariance[k] = q[k] + i * drag * (2 * a - drag) if i == j else drag * g[k]


@compiled
def cholesky(Q: Out3) -> None:
    """Replace the lower triangle of each step's covariance by its factor. Q may be singular."""
    size, steps = Q.shape[1:]
    diagonal = scratch(1, _RUN)[0]
    for low in range(0, steps, _RUN):
        count = min(_RUN, steps - low)
        for j in range(size):
            pivot = Q[j, j, low:]
            for k in range(count):
                diagonal[k] = pivot[k]
            for i in range(j, size):
                entry = Q[i, j, low:]
                for earlier in range(j):
                    left, right = Q[i, earlier, low:], Q[j, earlier, low:]
                    for k in range(count):
                        entry[k] = fma(-left[k], right[k], entry[k])
                if i == j:
                    for k in range(count):
                        is_resolved = pivot[k] > 1e-15 * diagonal[k]
                        # A product with 0, so that an overflow still shows as NaN.
                        pivot[k] = math.sqrt(pivot[k]) if is_resolved else 0.0 * pivot[k]
                else:
                    for k in range(count):
                        entry[k] = entry[k] / pivot[k] if pivot[k] else 0.0
