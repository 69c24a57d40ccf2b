"""Standard normals with random access: Philox4x32-10 (Salmon et al., 2011) and Box-Muller.

Normal number i of a stream is a function of (key, stream, i) alone, so any thread or process can
make any part of it. The logarithm, sine and cosine are branch-free polynomials, which lets the
compiler fill whole vector registers.
"""

import math
from enum import IntEnum
from itertools import product

import numpy as np

from covary.compiled.jit import In1, Out1, Word, compiled, fma, inlined, interleave, portable
from covary.inputs.arrays import Array, Seed, as_generator, at_rows
from covary.runtime.devices import CPU, Device, device_of
from covary.runtime.threads import for_each, row_groups, slices

U = np.uint64
_LOW = U(0xFFFFFFFF)
MANTISSA = U(2**52 - 1)
_ONE = np.float64(1).view(U)
_ROOT_HALF = np.float64(math.sqrt(0.5)).view(U)
_TWO_TO_52 = np.float64(2**52).view(U)
_LOG_2 = math.log(2)
# Taylor coefficients in x², highest first, that reach rounding error on the ranges used below.
_ATANH = np.array([1 / (2 * k + 1) for k in reversed(range(10))])
SINC = np.array([(-1) ** k / math.factorial(2 * k + 1) for k in reversed(range(8))])
COSINE = np.array([(-1) ** k / math.factorial(2 * k) for k in reversed(range(9))])


class Stream(IntEnum):
    """Each independent source of randomness in a draw has its own stream."""

    NOISE = 0
    WHITE = 1
    WEIGHTS = 2
    DENSE = 3
    DATA_NOISE = 4
    STATES = 5  # and upwards: one for each block of a state
    FIELDS = 1000
    EXTREMES = 1001
    PASSAGES = 1002


def new_key(rng: Seed) -> int:
    """A 64-bit key from a seed. A generator moves on, so that its next key is another."""
    return int(as_generator(rng).integers(2**64, dtype=U))


def other_key(key: int, number: int) -> int:
    """For draws that must be independent of those under `key`."""
    return (key + 0x9E3779B97F4A7C15 * number) % 2**64


def standard_normals(key: int, stream: int, start: int, count: int, device: Device = CPU) -> Array:
    """The `count` normals of a stream from number `start` on."""
    skip = start % 2
    out = device.xp.empty((skip + count + 1) // 2 * 2)
    _fill(out, key, int(stream), start // 2)  # Numba is slow to recognise an enum
    return out[skip : skip + count]


def normal_rows(
    key: int, stream: int, first: int, paths: int, count: int, device: Device = CPU
) -> Array:
    """`count` normals for each path from number `first` on. Paths adjoin in the stream."""
    return standard_normals(key, stream, first * count, paths * count, device).reshape(paths, count)


def add_normals(
    out: Array, variance: Array, key: int, stream: int, first: int, *, overwrite: bool = False
) -> None:
    """Add independent normals, with the given variance in each column, to the paths in `out`."""
    (paths, count), device = out.shape, device_of(out)
    variance = device.put(variance)

    def work(tile: tuple[slice, slice]) -> None:
        rows, span = tile
        target, scale = out[tile], np.sqrt(at_rows(variance, span))
        start = (first + rows.start) * count + span.start
        normals = standard_normals(key, stream, start, target.size, device).reshape(target.shape)
        if overwrite:
            np.multiply(normals, scale, out=target)
        else:
            normals *= scale
            target += normals

    for_each(
        work, list(product(row_groups(paths, count, device), slices(count, device.tile))), device
    )


@inlined
def philox(c0: U, c1: U, c2: U, c3: U, k0: U, k1: U) -> tuple[U, U, U, U]:
    """Ten rounds on a counter of four 32-bit words, under a key of two."""
    for _ in range(10):
        first = U(0xD2511F53) * (c0 & _LOW)
        second = U(0xCD9E8D57) * (c2 & _LOW)
        c0, c1, c2, c3 = (second >> U(32)) ^ c1 ^ k0, second, (first >> U(32)) ^ c3 ^ k1, first
        k0 += U(0x9E3779B9)
        k1 += U(0xBB67AE85)
    return c0 & _LOW, c1 & _LOW, c2 & _LOW, c3 & _LOW


@inlined
def random_words(key: U, low: U, high: U) -> tuple[U, U]:
    """Two random 64-bit words, for a counter of two."""
    a, b, c, d = philox(low, low >> U(32), high, high >> U(32), key, key >> U(32))
    return a << U(32) | b, c << U(32) | d


@inlined
def _polynomial(coefficients: In1, x: float) -> float:
    total = coefficients[0]
    for k in range(1, len(coefficients)):
        total = fma(total, x, coefficients[k])
    return total


@inlined
def _cosine(square: float) -> float:
    return _polynomial(COSINE, square)


@inlined
def _sinc(square: float) -> float:
    return _polynomial(SINC, square)


@inlined
def _as_float(bits: U) -> float:
    return U(bits).view(np.float64)


@inlined
def logarithm(value: float) -> float:
    # value = mantissa * 2^exponent, with the mantissa within a factor of root two of 1.
    shifted = np.float64(value).view(U) + (_ONE - _ROOT_HALF)
    exponent = _as_float(shifted >> U(52) | _TWO_TO_52) - (2.0**52 + 1023)
    mantissa = _as_float((shifted & MANTISSA) + _ROOT_HALF)
    ratio = (mantissa - 1) / (mantissa + 1)
    return fma(exponent, _LOG_2, 2 * ratio * _polynomial(_ATANH, ratio * ratio))


@inlined
def box_muller(radial: U, angular: U) -> tuple[float, float]:
    """Two normals from two 64-bit words. 52 bits set the radius, which reaches 8.57."""
    radius = math.sqrt(-2 * logarithm(_as_float(radial >> U(12) | _ONE) - (1 - 2.0**-53)))
    # An angle within 45 degrees of an axis, and two spare bits to pick the axis.
    angle = (_as_float(angular >> U(12) | _ONE) - 1.5) * (math.pi / 2)
    radius = -radius if angular & U(1) else radius
    along = radius * _cosine(angle * angle)
    across = radius * angle * _sinc(angle * angle)
    swap = angular & U(2)
    return across if swap else along, along if swap else across


@inlined
def normal_pair(key: U, stream: U, counter: U) -> tuple[float, float]:
    a, b, c, d = philox(counter, counter >> U(32), stream, U(0), key, key >> U(32))
    return box_muller(a << U(32) | b, c << U(32) | d)


@portable
@compiled
def _fill(out: Out1, key: Word, stream: Word, first_pair: Word) -> None:
    for k in range(len(out) // 2):
        out[2 * k], out[2 * k + 1] = normal_pair(U(key), U(stream), U(first_pair) + U(k))
        interleave()
