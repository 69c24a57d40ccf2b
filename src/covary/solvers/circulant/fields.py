"""Stationary fields from an embedding, in pieces that stay in cache."""

import math
from collections.abc import Callable

import numpy as np

from covary.compiled.spectra import coloured_waves, complex_signal, real_signal
from covary.inputs.arrays import Array
from covary.runtime.devices import CPU, Device
from covary.runtime.threads import TILE, for_each, slices
from covary.solvers.circulant.embedding import Embedding
from covary.solvers.circulant.transform import long_irfft


class Fields:
    """The corner of the torus that has this `shape`.

    The first axis has a real transform, and so half the frequencies. The others go first, and are
    cropped as soon as they are done.
    """

    def __init__(self, embedding: Embedding, shape: tuple[int, ...], device: Device = CPU) -> None:
        wide = [j for j, size in enumerate(embedding.sizes) if size > 1]
        self.sizes, self.shape = ([each[j] for j in wide] for each in (embedding.sizes, shape))
        self.cells, self.device = math.prod(self.sizes), device
        self.root = device.put(embedding.spectrum).reshape(
            [size // 2 + 1 for size in self.sizes]
        ) * (0.5 / self.cells)
        self.root[:: len(self.root) - 1] *= 2  # only the real parts of these count
        np.sqrt(self.root, out=self.root)

    def draw(self, out: Array, key: int, first: int) -> None:
        """Fill `out`, which has one flattened field a row."""

        def work(rows: slice) -> None:
            if len(self.sizes) == 1:
                out[rows] = self.lines(len(out[rows]), key, first + rows.start)[:, : out.shape[1]]
            else:
                self._draw_group(out[rows], key, first + rows.start)

        self.for_each_group(work, len(out))

    def for_each_group(self, work: Callable[[slice], None], count: int) -> None:
        """Threads take whole fields while those are small, and otherwise share each one."""
        groups = slices(count, self.device.tile // self.cells)
        for together in slices(len(groups), len(groups) if self.cells <= 16 * TILE else 1):
            for_each(work, groups[together], self.device)

    def lines(self, count: int, key: int, first: int) -> Array:
        """Fields on one axis. Rows may run on past its end."""
        halves = len(self.root)
        if self.cells < 2 * TILE or self.device is not CPU:
            return real_signal(coloured_waves(self.root, (count, halves), key, first * halves), 1)
        waves = np.empty(halves, complex)

        def work(span: slice) -> None:
            root = self.root[span]
            waves[span] = coloured_waves(root, root.shape, key, first * halves + span.start)

        for_each(work, slices(halves, TILE // 2))
        return long_irfft(waves, self.shape[0])[None]

    def _draw_group(self, out: Array, key: int, first: int) -> None:
        paths, halves, (size, *others) = len(out), len(self.root), self.sizes
        inner, device = math.prod(others), self.device
        slabs = device.xp.empty((paths, halves, *self.shape[1:]), complex)

        def across(span: slice) -> None:  # with several paths, the span is all of each
            root = self.root[span]
            for axis, length in enumerate(others[:-1], 1):
                places = device.xp.arange(length)
                root = root.take(np.minimum(places, length - places), axis)
            start = (first * halves + span.start) * inner
            waves = coloured_waves(root, (paths, len(root), *others), key, start)
            for axis in range(len(others), 0, -1):
                waves = complex_signal(waves, axis + 1)
                waves = waves[(slice(None),) * (axis + 1) + (slice(self.shape[axis]),)]
            slabs[:, span] = waves

        def along(span: slice) -> None:
            waves = slabs.reshape(paths, halves, -1)[:, :, span]
            values = real_signal(waves, 1)
            out.reshape(paths, self.shape[0], -1)[:, :, span] = values[:, : self.shape[0]]

        for_each(across, slices(halves, halves if paths > 1 else device.tile // 2 // inner), device)
        for_each(along, slices(math.prod(self.shape[1:]), max(8, device.tile // size)), device)
