"""The steps on either side of a draw's FFT."""

from typing import Any

import cupy
from cupyx import jit
from cupyx.scipy import fft

from covary.compiled.cuda.launch import launch, rawkernel
from covary.compiled.cuda.normals import normal_pair
from covary.compiled.normals import Stream, U
from covary.inputs.arrays import Array

_TEAM, _RUN = 128, 9  # an odd run keeps threads out of each other's banks of shared memory


def coloured_waves(root: Array, shape: tuple[int, ...], key: int, start: int) -> Any:
    waves = cupy.empty(shape, complex)
    pairs, roots = waves.view(float).reshape(-1, 2 * shape[-1]), root.reshape(-1, root.shape[-1])
    arguments = pairs, roots, U(key), U(Stream.FIELDS), start
    launch(_colour, (shape[-1], 1 + len(pairs) // 4), (64, 4), *arguments)
    return waves


@rawkernel
def _colour(pairs: Array, roots: Array, key: U, stream: U, start: int) -> None:
    (x, y), (width, height), size = jit.grid(2), jit.gridsize(2), pairs.shape[1] >> 1
    for row in range(y, len(pairs), height):
        root_row = cupy.int32(row) % cupy.int32(len(roots))
        for k in range(x, size, width):
            a, b = normal_pair(key, stream, U(start + row * size + k))
            scale = roots[root_row, k if k < roots.shape[1] else size - k]
            pairs[row, 2 * k], pairs[row, 2 * k + 1] = a * scale, b * scale


def complex_signal(waves: Any, axis: int) -> Any:
    return fft.ifft(waves, axis=axis, norm="forward", overwrite_x=True)


def real_signal(waves: Any, axis: int) -> Array:
    ends = cupy.moveaxis(waves, axis, 0)[:: waves.shape[axis] - 1]
    ends[...] = ends.real  # cuFFT's result is undefined otherwise
    return fft.irfft(waves, axis=axis, norm="forward", overwrite_x=True)


def running_sums(steps: Array, out: Array) -> None:
    launch(_accumulate, (_TEAM * len(out),), (_TEAM,), steps, out)


@rawkernel
def _accumulate(steps: Array, out: Array) -> None:
    """A block of threads a row. Each sums a short run, and then adds the runs before its own."""
    values = jit.shared_memory(cupy.float64, _TEAM * _RUN)
    sums = jit.shared_memory(cupy.float64, _TEAM)
    thread, team, count = cupy.int64(jit.threadIdx.x), cupy.int64(jit.blockDim.x), out.shape[1]
    for row in range(jit.blockIdx.x, len(out), jit.gridDim.x):
        carried = 0.0
        for low in range(0, count, team * _RUN):
            for k in range(thread, team * _RUN, team):
                values[k] = steps[row, low + k - 1] if (low + k > 0) & (low + k < count) else 0.0
            jit.syncthreads()
            total = 0.0
            for k in range(thread * _RUN, (thread + 1) * _RUN):
                total += values[k]
                values[k] = total
            sums[thread] = total
            jit.syncthreads()
            before = carried
            for other in range(thread):
                before += sums[other]
            for k in range(thread * _RUN, (thread + 1) * _RUN):
                values[k] += before
            jit.syncthreads()
            for k in range(thread, min(team * _RUN, count - low), team):
                out[row, low + k] = values[k]
            carried = values[team * _RUN - 1]
            jit.syncthreads()
