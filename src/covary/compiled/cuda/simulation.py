"""A thread a path. Values wait in shared memory, so that they leave it in whole cache lines."""

from functools import cache
from typing import Any

import cupy
from cupyx import jit

from covary.compiled.cuda.launch import launch, rawkernel
from covary.compiled.cuda.normals import normal_pair
from covary.compiled.normals import U
from covary.inputs import Array

_STEPS = 16  # taken between two writes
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
    A, G, weights = (cupy.asarray(each.T.copy()).ravel() for each in model)
    arguments = paths, states, A, G, weights, U(key), U(stream), first, offset
    launch(_kernel(size, threads, overwrite), (len(paths),), (threads,), *arguments)


@cache
def _kernel(d: int, threads: int, overwrite: bool) -> Any:
    def simulate(
        paths: Array,
        states: Array,
        A: Array,
        G: Array,
        weights: Array,
        key: U,
        stream: U,
        first: int,
        offset: int,
    ) -> None:
        waiting = jit.shared_memory(cupy.float64, threads * (_STEPS + 1))
        x = jit.shared_memory(cupy.float64, threads * d)
        moved = jit.shared_memory(cupy.float64, threads * d)
        own, team = cupy.int32(jit.threadIdx.x), cupy.int32(jit.blockDim.x)
        for top in range(jit.grid(1) - own, len(paths), jit.gridsize(1)):
            path = min(top + own, len(paths) - 1)
            for i in range(d):
                x[i * threads + own] = states[path, i]
            # All threads make a pair together. A path that starts within one lags by a normal.
            start = ((first + path) * paths.shape[1] + offset) * d
            lags, counter, spare, carried = (start & 1) == 1, U(start >> 1), 0.0, 0.0
            if lags:
                spare, carried = normal_pair(key, stream, counter)
                counter += U(1)
            for low in range(0, len(weights), _STEPS):
                count = min(_STEPS, len(weights) - low)
                for step in range(count):
                    k = low + step
                    for i in range(d):
                        total = 0.0
                        for j in range(d):
                            total += A[(k * d + i) * d + j] * x[j * threads + own]
                        moved[i * threads + own] = total
                    for j in range(d):
                        z = spare
                        if (step * d + j) & 1 == 0:
                            a, b = normal_pair(key, stream, counter)
                            z, spare, carried = carried if lags else a, a if lags else b, b
                            counter += U(1)
                        for i in range(j, d):
                            moved[i * threads + own] += G[(k * d + i) * d + j] * z
                    for i in range(d):
                        x[i * threads + own] = moved[i * threads + own]
                    waiting[own * (_STEPS + 1) + step] = weights[k] * x[own]
                jit.syncthreads()
                for place in range(own, min(team, len(paths) - top) * _STEPS, team):
                    row, step = place >> 4, place & (_STEPS - 1)
                    if step < count:
                        value = waiting[place + row]
                        if not overwrite:
                            value += paths[top + row, offset + low + step]
                        paths[top + row, offset + low + step] = value
                jit.syncthreads()
            if top + own < len(paths):
                for i in range(d):
                    states[path, i] = x[i * threads + own]

    return rawkernel(simulate)
