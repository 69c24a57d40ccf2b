"""One long inverse FFT as two passes of short ones, which stay in cache and share the threads."""

import math
from typing import Any

import numpy as np
lazy from scipy import fft

from covary.inputs.arrays import Array
from covary.runtime.threads import TILE, for_each, slices

_BLOCK = 16


def long_irfft(half: Any, count: int) -> Array:
    """The first `count` values of the unscaled real signal that has this half of a spectrum."""
    size = 2 * (len(half) - 1)
    if size < 2 * TILE or size % 4:
        return fft.irfft(half, size, norm="forward")[:count]
    rows = 2 * max(k for k in range(1, math.isqrt(size // 4) + 1) if size // 4 % k == 0)
    columns = size // rows
    # Frequency k + rows * m goes in row k and column m. Those past the half are mirror images.
    lower, upper = half[:-1].reshape(-1, rows).T, half[:0:-1].reshape(-1, rows).T
    angles = math.tau / size * np.arange(columns)
    twiddles = np.exp(1j * np.outer(range(_BLOCK), angles))
    waves = np.empty((rows // 2 + 1, columns), complex)
    out = np.empty((-(-count // columns), columns))

    def across(span: slice) -> None:
        block = fft.ifft(
            np.hstack([lower[span], upper[span].conj()]), norm="forward", overwrite_x=True
        )
        block *= twiddles[: len(block)]
        np.multiply(block, np.exp(1j * span.start * angles), out=waves[span])

    def along(span: slice) -> None:
        out[:, span] = fft.irfft(waves[:, span], rows, axis=0, norm="forward")[: len(out)]

    for_each(across, slices(len(waves), _BLOCK))
    for_each(along, slices(columns, 2 * _BLOCK))
    return out.ravel()[:count]
