"""A draw's FFTs, and the loops on either side."""

import math
from typing import Any

lazy from scipy import fft

from covary.compiled.jit import In2, Out2, compiled, portable
from covary.compiled.normals import Stream, standard_normals
from covary.inputs.arrays import Array


@portable
def coloured_waves(root: Array, shape: tuple[int, ...], key: int, start: int) -> Any:
    """Complex normals from number `start` on, whose last axis is scaled as `colour` does it."""
    noise = standard_normals(key, Stream.FIELDS, 2 * start, 2 * math.prod(shape))
    colour(noise.reshape(-1, 2 * shape[-1]), root.reshape(-1, root.shape[-1]))
    return noise.view(complex).reshape(shape)


@compiled
def colour(noise: Out2, root: In2) -> None:
    """Scale rows of complex numbers, stored as pairs, by the rows of `root` in turn.

    Where those are shorter, they run back again from their ends.
    """
    size, half = noise.shape[1] // 2, root.shape[1]
    for row in range(len(noise)):
        values, scale = noise[row], root[row % len(root)]
        for k in range(half):
            values[2 * k] *= scale[k]
            values[2 * k + 1] *= scale[k]
        upper, mirrored = values[2 * half :], scale[size - half :: -1]
        for k in range(size - half):
            upper[2 * k] *= mirrored[k]
            upper[2 * k + 1] *= mirrored[k]


@portable
def complex_signal(waves: Any, axis: int) -> Any:
    """The unscaled inverse transform. It uses the waves up."""
    return fft.ifft(waves, axis=axis, norm="forward", overwrite_x=True)


@portable
def real_signal(waves: Any, axis: int) -> Array:
    """The same from half of a spectrum, whose two ends count by their real parts."""
    return fft.irfft(waves, axis=axis, norm="forward", overwrite_x=True)


@portable
@compiled
def running_sums(steps: In2, out: Out2) -> None:
    """Each row of `out` starts at 0. Steps are added in pairs, which halves the wait for sums."""
    for row in range(len(out)):
        source, target, total = steps[row], out[row, 1:], 0.0
        out[row, 0] = 0.0
        for k in range(len(target) // 2):
            target[2 * k] = total + source[2 * k]
            total += source[2 * k] + source[2 * k + 1]
            target[2 * k + 1] = total
        if len(target) % 2:
            target[-1] = total + source[len(target) - 1]
