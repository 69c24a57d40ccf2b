"""Paths from scrambled Sobol points. The first coordinates, which are the best, matter most."""

from functools import lru_cache

import numpy as np
lazy from scipy.stats import qmc

from covary.compiled.jit import Table
from covary.compiled.quantiles import BITS, quantiles_of_cells
from covary.compiled.shuffles import shuffle_block, take_paths
from covary.errors import InputError
from covary.inference.gaussian import Gaussian
from covary.inputs.arrays import Array
from covary.process.constructions import CONSTRUCTIONS
from covary.runtime.threads import TILE, for_each

# How many coordinates have a primitive polynomial of each degree, from 1 up. Joe and Kuo take them
# all, in order of degree. The first coordinate, van der Corput's, counts as the polynomial x.
_POLYNOMIALS = (2, 1, 2, 2, 6, 6, 18, 16, 48, 60, 176, 144, 630, 756, 1800, 2048, 7710, 7776)


@lru_cache(maxsize=16)
def direction_numbers(dimensions: int, count: int) -> Table:
    """The first `count` of each coordinate of SciPy's sequence. Shape (count, dimensions).

    SciPy reaches number k only by stepping through 2^k points. But in a coordinate of degree s,
    numbers 0 to s determine the polynomial, and Sobol's recurrence then gives the others.
    """
    degrees = np.repeat(np.arange(len(_POLYNOMIALS)) + 1, _POLYNOMIALS)[:dimensions]
    known = int(degrees[-1]) + 1
    if count <= known:
        return _read_direction_numbers(dimensions, count)
    numbers, columns = np.zeros((count, dimensions), np.int64), np.arange(dimensions)
    numbers[:known] = direction_numbers(dimensions, known)
    # Number s is (number 0 >> s) ^ some of those before it, and each ends on a digit of its own.
    rest = numbers[degrees, columns] ^ numbers[0] >> degrees
    taps = np.zeros((known, dimensions), np.int64)
    for lag in range(1, known):
        earlier = np.maximum(degrees - lag, 0)
        taps[lag] = rest >> (BITS - 1 - earlier) & 1
        rest ^= taps[lag] * numbers[earlier, columns]
    for k in range(known, count):
        terms = taps[1:] * numbers[k - 1 : k - known : -1]
        numbers[k] = np.bitwise_xor.reduce(terms) ^ numbers[k - degrees, columns] >> degrees
    return numbers


def _read_direction_numbers(dimensions: int, count: int) -> Table:
    engine = qmc.Sobol(dimensions, bits=BITS, scramble=False)
    points = np.empty((count, dimensions), np.int64)
    for k in range(count):
        if skipped := 2**k - engine.num_generated:
            engine.fast_forward(skipped)
        points[k] = engine.random(1)[0] * 2**BITS
    return np.bitwise_xor.accumulate(points)  # in Gray code order, point 2^k joins k and k - 1


class Net:
    """The Sobol sequence with a linear matrix scramble and a digital shift, in blocks of 2^depth.

    A point's digits are linear in those of its index. So each block is the `first` with some
    digits flipped. The scramble is SciPy's, but is applied to the direction numbers alone.
    """

    def __init__(self, dimensions: int, depth: int, key: int) -> None:
        (rng,) = np.random.default_rng(key).spawn(1)
        places = 1 << np.arange(BITS, dtype=np.uint32)
        shift = rng.integers(2, size=(dimensions, BITS), dtype=np.uint32) @ places
        digits = rng.integers(2, size=(dimensions, BITS, BITS), dtype=np.uint32)
        places = places[::-1]
        # Each digit flips itself, and some of the lesser ones.
        self._effects = np.einsum("dij,i->jd", digits, places) & (places - 1)[:, None]
        self._effects |= places[:, None]
        self._depth, self._directions = depth, self._scrambled(depth)
        self.first = np.empty((dimensions, 2**depth), np.int64)
        self.first[:, 0] = shift
        for k, direction in enumerate(self._directions):
            self.first[:, 2**k : 2 ** (k + 1)] = self.first[:, : 2**k] ^ direction[:, None]

    def reach(self, block: int) -> None:
        """Prepare `flips` for the blocks whose numbers have no more digits than this one's."""
        if (count := self._depth + block.bit_length()) > len(self._directions):
            self._directions = self._scrambled(count)

    def flips(self, block: int) -> Table:
        """What turns the first block into this one. Shape (dimensions, 1)."""
        chosen = [self._depth + bit for bit in range(block.bit_length()) if block >> bit & 1]
        flips: Table = np.bitwise_xor.reduce(self._directions[chosen])[:, None]
        return flips

    def _scrambled(self, count: int) -> Table:
        plain = direction_numbers(self._effects.shape[1], count)
        scrambled = np.zeros_like(plain)
        for digit in range(count):  # direction number k has only k + 1 digits
            scrambled[digit:] ^= (plain[digit:] >> (BITS - 1 - digit) & 1) * self._effects[digit]
        return scrambled


class SobolPaths:
    """A path is made of `copies` independent ones, which take the coordinates in turn.

    Scrambling leaves the leading digits of point i nearly the same function of i under every key.
    So the key also shuffles the points, or two draws would be correlated path by path.
    """

    def __init__(self, distribution: Gaussian, construction: str, copies: int, key: int) -> None:
        if not isinstance(construction, str) or construction not in CONSTRUCTIONS:
            raise InputError(f"sobol must be 'bridge' or 'pca'; got {construction!r}.")
        if distribution.count * copies > qmc.Sobol.MAXDIM:
            raise InputError(
                f"Sobol points have at most {qmc.Sobol.MAXDIM:,} coordinates, and a path has "
                f"{distribution.count * copies:,} values. Take fewer points, or leave sobol out."
            )
        self._construction, self._copies = CONSTRUCTIONS[construction](distribution), copies
        dimensions = max(1, self._construction.rank) * copies
        # A path always has the same place in a block of the same shape, and so the same bits.
        self._depth = max(self._construction.least_block, TILE // 2 // dimensions).bit_length() - 1
        self._net, self._key = Net(dimensions, self._depth, key), key

    def fill(self, out: Array, first: int) -> None:
        size, last, net, copies = 2**self._depth, first + len(out), self._net, self._copies
        if last > 2**BITS:
            raise InputError(f"There are only 2**{BITS} Sobol points.")

        def work(block: int) -> None:
            order, start = np.empty((1, size), np.int64), block * size
            source = shuffle_block(self._key, block, self._depth, order)
            normals = quantiles_of_cells(net.first, net.flips(source))
            values = self._construction.values(normals.reshape(-1, copies * size))
            low, high = max(start, first), min(start + size, last)
            take_paths(
                values.reshape(-1, copies, size),
                order[:, low - start : high - start],
                out[low - first : high - first].reshape(high - low, copies, len(values)),
            )

        blocks = range(first // size, -(-last // size))
        net.reach(max(blocks.stop - 1, 0))
        if self._construction.shares_threads:
            for_each(work, blocks)
        else:
            for block in blocks:
                work(block)
