"""The steps on either side of a draw's FFT."""

from typing import Any

import cupy
from cupyx.scipy import fft

from covary.inputs import Array


def colour(noise: Array, root: Array) -> None:
    size = noise.shape[1] // 2
    whole = cupy.concatenate([root, root[:, size - root.shape[1] : 0 : -1]], axis=1)
    pairs = noise.reshape(-1, 2 * whole.size)
    pairs *= whole.repeat(2)


def complex_signal(waves: Any, axis: int) -> Any:
    return fft.ifft(waves, axis=axis, norm="forward", overwrite_x=True)


def real_signal(waves: Any, axis: int) -> Array:
    ends = cupy.moveaxis(waves, axis, 0)[:: waves.shape[axis] - 1]
    ends[...] = ends.real  # cuFFT's result is undefined otherwise
    return fft.irfft(waves, axis=axis, norm="forward", overwrite_x=True)


def running_sums(steps: Array, out: Array) -> None:
    out[:, 0] = 0
    out[:, 1:] = steps[:, : out.shape[1] - 1].cumsum(axis=1)
