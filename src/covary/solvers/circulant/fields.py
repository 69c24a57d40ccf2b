"""Stationary fields from an embedding, in pieces that stay in cache."""

import math

import numpy as np

from covary.compiled.normals import Stream, standard_normals
from covary.compiled.spectra import colour
from covary.compiled.threads import TILE, for_each, slices
from covary.inputs import Array
from covary.solvers.circulant.embedding import Embedding


class Fields:
    """The corner of the torus that has this `shape`.

    The first axis has a real transform, and so half the frequencies. The others go first, and are
    cropped as soon as they are done.
    """

    def __init__(self, embedding: Embedding, shape: tuple[int, ...]) -> None:
        wide = [j for j, size in enumerate(embedding.sizes) if size > 1]
        self.sizes, self.shape = ([each[j] for j in wide] for each in (embedding.sizes, shape))
        self.cells = math.prod(self.sizes)
        self.root = embedding.spectrum.reshape([size // 2 + 1 for size in self.sizes]) / (
            2 * self.cells
        )
        self.root[[0, -1]] *= 2  # only the real parts of these count
        np.sqrt(self.root, out=self.root)

    def draw(self, out: Array, key: int, first: int) -> None:
        """Fill `out`, which has one flattened field a row."""
        groups = slices(len(out), TILE // self.cells)
        # Threads take whole fields while those are small, and otherwise share each one.
        for together in slices(len(groups), len(groups) if self.cells <= 16 * TILE else 1):
            for_each(lambda rows: self._draw(out[rows], key, first + rows.start), groups[together])

    def _draw(self, out: Array, key: int, first: int) -> None:
        from scipy import fft

        paths, halves, (size, *others) = len(out), len(self.root), self.sizes
        inner = 2 * math.prod(others)
        slabs = np.empty((paths, halves, *self.shape[1:]), dtype=np.complex128)

        def across(span: slice) -> None:  # with several paths, the span is all of each
            start, count = (first * halves + span.start) * inner, span.stop - span.start
            noise = standard_normals(key, Stream.FIELDS, start, paths * count * inner)
            root = self.root[span]
            for axis, length in enumerate(others[:-1], 1):
                root = root.take(np.minimum(np.arange(length), length - np.arange(length)), axis)
            if not others:
                np.multiply(noise.view(np.complex128).reshape(paths, -1), root, out=slabs[:, span])
                return
            for path in noise.reshape(paths, -1, 2 * others[-1]):
                colour(path, root.reshape(len(path), -1))
            waves = noise.view(np.complex128).reshape(paths, count, *others)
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
