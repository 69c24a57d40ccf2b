"""Paths from scrambled Sobol points. The first coordinates, which are the best, matter most."""

import math

import numpy as np
lazy from scipy.stats import qmc

from covary.compiled.jit import Table
from covary.compiled.quantiles import BITS, quantiles_of_cells
from covary.errors import InputError
from covary.inference.gaussian import Gaussian
from covary.inputs.arrays import Array
from covary.process.constructions import CONSTRUCTIONS
from covary.runtime.threads import TILE, for_each


class Net:
    """SciPy's sequence, with random access to its blocks.

    Its digits are linear in those of a point's number. So each block is the first one with some
    digits flipped, which the points at the powers of two give. The scrambling is SciPy's too,
    but is applied to those few points alone, which is far quicker.
    """

    def __init__(self, dimensions: int, size: int, key: int) -> None:
        self._engine, self._size = qmc.Sobol(dimensions, bits=BITS, scramble=False), size
        (rng,) = np.random.default_rng(key).spawn(1)
        places = 1 << np.arange(BITS, dtype=np.uint32)
        shift = rng.integers(2, size=(dimensions, BITS), dtype=np.uint32) @ places
        digits = rng.integers(2, size=(dimensions, BITS, BITS), dtype=np.uint32)
        places = places[::-1]
        # Each digit flips itself, and some of the lesser ones.
        self._effects = np.einsum("dij,i->dj", digits, places) & (places - 1) | places
        self.first = self._next(size) ^ shift[:, None]
        self._flips: list[Table] = []

    def reach(self, blocks: int) -> None:
        while 2 ** len(self._flips) < blocks:
            if skipped := self._size * 2 ** len(self._flips) - self._engine.num_generated:
                self._engine.fast_forward(skipped)
            self._flips.append(self._next(1))

    def flips(self, block: int) -> Table:
        chosen = [flips for bit, flips in enumerate(self._flips) if block >> bit & 1]
        return np.bitwise_xor.reduce([0 * self.first[:, :1], *chosen])

    def _next(self, count: int) -> Table:
        """Before the shift, with one row a coordinate."""
        plain = (self._engine.random(count).T * 2**BITS).astype(np.int64, order="C")
        scrambled = np.zeros_like(plain)
        for digit in range((self._engine.num_generated - 1).bit_length()):  # the others are 0
            scrambled ^= (plain >> (BITS - 1 - digit) & 1) * self._effects[:, digit, None]
        return scrambled


class SobolPaths:
    """A path is made of `copies` independent ones, which take the coordinates in turn."""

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
        self._size = 2 ** int(
            math.log2(max(self._construction.least_block, TILE // 2 // dimensions))
        )
        self._net = Net(dimensions, self._size, key)

    def fill(self, out: Array, first: int) -> None:
        size, last, net = self._size, first + len(out), self._net
        if last > 2**BITS:
            raise InputError(f"There are only 2**{BITS} Sobol points.")

        def work(block: int) -> None:
            normals = quantiles_of_cells(net.first, net.flips(block))
            values = self._construction.values(normals.reshape(-1, self._copies * size))
            low, high = max(block * size, first), min((block + 1) * size, last)
            wanted = values.reshape(-1, self._copies, size)[
                :, :, low - block * size : high - block * size
            ]
            out[low - first : high - first].reshape(wanted.T.shape)[:] = wanted.T

        blocks = range(first // size, -(-last // size))
        net.reach(blocks.stop)
        if self._construction.shares_threads:
            for_each(work, blocks)
        else:
            for block in blocks:
                work(block)
