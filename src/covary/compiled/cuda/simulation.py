"""A thread a path. Values wait in shared memory, so that they leave it in whole cache lines."""

from functools import cache
from typing import Any

import cupy
import numpy as np
from cupyx import jit

from covary.compiled.cuda.launch import launch, rawkernel
from covary.compiled.cuda.normals import normal_pair
from covary.compiled.normals import U
from covary.inputs.arrays import Array

_STEPS = 16  # taken between two writes
_UNROLLED = 2  # which makes it known where a pair begins
_SHARED = 6144  # the numbers that a block of threads may share, on any GPU


def add_block(
    paths: Array,
    states: Array,
    model: tuple[Array, Array, Array],
    normals: tuple[int, int, int],
    offset: int,
    overwrite: bool,
) -> None:
    size, (key, stream, first) = states.shape[1], normals
    threads = next(t for t in (128, 64, 32, 16) if t * (_STEPS + 1 + 2 * size) <= _SHARED)
    A, G, H = (np.atleast_2d(each).T for each in model)
    table = np.zeros((-(-len(A) // _STEPS) * _STEPS, 2 * size * size + 1))
    table[:, : size * size] = np.eye(size).ravel()  # steps past the end change nothing
    table[: len(A)] = np.hstack([A, G, H])
    arguments = paths, states, cupy.asarray(table.ravel()), len(A), U(key), U(stream), first, offset
    extent = _STEPS * -(-len(paths) // threads), 1
    launch(_kernel(size, threads, overwrite), extent, (_STEPS, threads // _STEPS), *arguments)


@cache
def _kernel(d: int, threads: int, overwrite: bool) -> Any:
    width = 2 * d * d + 1

    def simulate(
        paths: Array,
        states: Array,
        table: Array,
        steps: int,
        key: U,
        stream: U,
        first: int,
        offset: int,
    ) -> None:
        waiting = jit.shared_memory(cupy.float64, threads * (_STEPS + 1))
        x = jit.shared_memory(cupy.float64, threads * d)
        moved = jit.shared_memory(cupy.float64, threads * d)
        team = cupy.int64(jit.blockDim.x * jit.blockDim.y)
        thread = cupy.int32(jit.threadIdx.y * jit.blockDim.x + jit.threadIdx.x)
        for top in range(jit.blockIdx.x * team, len(paths), jit.gridDim.x * team):
            path = min(top + thread, len(paths) - 1)
            for i in range(d):
                x[i * threads + thread] = states[path, i]
            # All threads make a pair together. A path that starts within one lags by a normal.
            start = ((first + path) * paths.shape[1] + offset) * d
            lags, counter, spare, carried = (start & 1) == 1, U(start >> 1), 0.0, 0.0
            if lags:
                spare, carried = normal_pair(key, stream, counter)
                counter += U(1)
            for low in range(0, steps, _STEPS):
                for step in jit.range(_STEPS, unroll=_UNROLLED):
                    at = (low + step) * width
                    for i in range(d):
                        total = table[at + i * d] * x[thread]
                        for j in range(1, d):
                            total += table[at + i * d + j] * x[j * threads + thread]
                        moved[i * threads + thread] = total
                    for j in range(d):
                        z = spare
                        if (step * d + j) & 1 == 0:
                            a, b = normal_pair(key, stream, counter)
                            z, spare, carried = carried if lags else a, a if lags else b, b
                            counter += U(1)
                        for i in range(j, d):
                            moved[i * threads + thread] += table[at + (d + i) * d + j] * z
                    for i in range(d):
                        x[i * threads + thread] = moved[i * threads + thread]
                    waiting[thread * (_STEPS + 1) + step] = table[at + width - 1] * x[thread]
                jit.syncthreads()
                for step in range(jit.threadIdx.x, min(_STEPS, steps - low), jit.blockDim.x):
                    for row in range(jit.threadIdx.y, min(team, len(paths) - top), jit.blockDim.y):
                        value = waiting[row * (_STEPS + 1) + step]
                        if not overwrite:
                            value += paths[top + row, offset + low + step]
                        paths[top + row, offset + low + step] = value
                jit.syncthreads()
            if top + thread < len(paths):
                for i in range(d):
                    states[path, i] = x[i * threads + thread]

    return rawkernel(simulate)
