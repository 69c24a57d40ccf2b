"""Stationary fields from an embedding, in pieces that stay in cache."""

import math
from collections.abc import Callable

import numpy as np

from covary.compiled.normals import Stream, standard_normals
from covary.compiled.spectra import colour
from covary.compiled.threads import TILE, for_each, slices
from covary.inputs import Array
from covary.solvers.circulant.embedding import Embedding
from covary.solvers.circulant.transform import long_irfft


class Fields:
    """The corner of the torus that has this `shape`.

    The first axis has a real transform, and so half the frequencies. The others go first, and are
    cropped as soon as they are done.
    """

    def __init__(self, embedding: Embedding, shape: tuple[int, ...]) -> None:
        wide = [j for j, size in enumerate(embedding.sizes) if size > 1]
        self.sizes, self.shape = ([each[j] for j in wide] for each in (embedding.sizes, shape))
        self.cells = math.prod(self.sizes)
        self.root = embedding.spectrum.reshape([size // 2 + 1 for size in self.sizes]) * (
            0.5 / self.cells
        )
        self.root[[0, -1]] *= 2  # only the real parts of these count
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
        groups = slices(count, TILE // self.cells)
        for together in slices(len(groups), len(groups) if self.cells <= 16 * TILE else 1):
            for_each(work, groups[together])

    def lines(self, count: int, key: int, first: int) -> Array:
        """Fields on one axis. Rows may run on past its end."""
        from scipy import fft

        halves = len(self.root)
        if self.cells < 2 * TILE:
            noise = standard_normals(key, Stream.FIELDS, 2 * first * halves, 2 * count * halves)
            colour(noise.reshape(count, -1), self.root[None])
            return fft.irfft(
                noise.view(complex).reshape(count, -1), norm="forward", overwrite_x=True
            )
        waves = np.empty(halves, complex)

        def work(span: slice) -> None:
            start, root = 2 * (first * halves + span.start), self.root[None, span]
            noise = standard_normals(key, Stream.FIELDS, start, 2 * root.size)
            colour(noise[None], root)
            waves[span] = noise.view(complex)

        for_each(work, slices(halves, TILE // 2))
        return long_irfft(waves, self.shape[0])[None]

    def _draw_group(self, out: Array, key: int, first: int) -> None:
        from scipy import fft

        paths, halves, (size, *others) = len(out), len(self.root), self.sizes
        inner = 2 * math.prod(others)
        slabs = np.empty((paths, halves, *self.shape[1:]), complex)

        def across(span: slice) -> None:  # with several paths, the span is all of each
            start, count = (first * halves + span.start) * inner, span.stop - span.start
            noise, root = (
                standard_normals(key, Stream.FIELDS, start, paths * count * inner),
                self.root[span],
            )
            for axis, length in enumerate(others[:-1], 1):
                root = root.take(np.minimum(np.arange(length), length - np.arange(length)), axis)
            colour(noise.reshape(-1, 2 * others[-1]), root.reshape(-1, root.shape[-1]))
            waves = noise.view(complex).reshape(paths, count, *others)
            for axis in range(len(others), 0, -1):
                waves = fft.ifft(waves, axis=axis + 1, norm="forward", overwrite_x=True)
                waves = waves[(slice(None),) * (axis + 1) + (slice(self.shape[axis]),)]
            slabs[:, span] = waves

        def along(span: slice) -> None:
            waves = slabs.reshape(paths, halves, -1)[:, :, span]
            values = fft.irfft(waves, size, axis=1, norm="forward")
            out.reshape(paths, self.shape[0], -1)[:, :, span] = values[:, : self.shape[0]]

        for_each(across, slices(halves, halves if paths > 1 else TILE // inner))
        for_each(along, slices(math.prod(self.shape[1:]), max(8, TILE // size)))
