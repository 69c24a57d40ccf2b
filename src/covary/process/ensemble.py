"""Ensembles of paths: independent, in antithetic pairs, or from Sobol points."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray

from covary.compiled.normals import new_key
from covary.errors import InputError
from covary.inference.gaussian import Gaussian
from covary.inputs.arrays import Array, Seed, as_count, ignore_underflow
from covary.process.sobol import SobolPaths
from covary.runtime.devices import CPU, Device
from covary.runtime.memory import require_memory
from covary.runtime.threads import slices

Construction = Literal["bridge", "pca"] | None
Fill = Callable[[Array, int], None]
"""Fills an array with paths, from the one of a given number on."""


class Drawable(ABC):
    """The base class of distributions over paths, which provides `sample` and `batches`."""

    _copies = 1
    """How many independent paths of the distribution make up one."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """The shape of one path."""

    @property
    @abstractmethod
    def _proper(self) -> Gaussian: ...

    @property
    def _device(self) -> Device:
        return self._proper.device

    def _finish(self, paths: Array) -> None:
        """From the distribution's paths, less their mean, to the result."""
        self._proper.add_mean(paths)

    def sample(
        self,
        size: int | None = None,
        *,
        rng: Seed = None,
        first: int = 0,
        antithetic: bool = False,
        sobol: Construction = None,
        dtype: DTypeLike = np.float64,
    ) -> NDArray[Any]:
        """Draw sample paths.

        For one seed, path number i is the same however many are drawn, on any number of threads.

        Parameters
        ----------
        size
            The number of paths. By default one, with no leading axis.
        rng
            A seed or a `numpy.random.Generator`. By default, fresh entropy.
        first
            The index of the first path, so that a large ensemble can be made in pieces.
        antithetic
            Whether to use antithetic variates: each odd path is the reflection of the one before it
            about the mean of the Gaussian process.
        sobol
            Use quasi-Monte Carlo, with scrambled Sobol points. Their first, most uniform
            coordinates go to the path's coarse shape ("bridge", the Brownian bridge construction)
            or to its principal components ("pca"). Draw a power of two.
        dtype
            float64, or float32, to which the same paths are rounded.

        Returns
        -------
        ndarray
            Shape ``(size, *shape)``, or `shape` if `size` is left out.

        Examples
        --------
        >>> import covary as cv
        >>> paths = cv.GP(cv.Wiener())([1, 2, 3]).sample(2, rng=0, antithetic=True)
        >>> paths.shape, paths.sum(axis=0)
        ((2, 3), array([0., 0., 0.]))
        """
        count = 1 if size is None else as_count(size, "size")
        out = self._take(
            self._source(rng, antithetic, sobol), count, as_count(first, "first"), dtype
        )
        return out[0] if size is None else out

    def batches(
        self,
        size: int,
        batch_size: int | None = None,
        *,
        rng: Seed = None,
        antithetic: bool = False,
        sobol: Construction = None,
        dtype: DTypeLike = np.float64,
    ) -> Iterator[NDArray[Any]]:
        """Iterate over the paths of `sample` in batches, to bound the memory in use.

        Parameters
        ----------
        size
            The total number of paths.
        batch_size
            The number of paths in a batch. By default, up to 16 MB of them, or 512 MB on a GPU.
        rng, antithetic, sobol, dtype
            As for `sample`.

        Returns
        -------
        iterator of ndarray
            Arrays of shape ``(batch_size, *shape)``. The last may be shorter.

        Examples
        --------
        >>> import covary as cv
        >>> [batch.shape for batch in cv.GP(cv.Wiener())([1, 2, 3]).batches(6, 4, rng=0)]
        [(4, 3), (2, 3)]
        """
        size, fill = as_count(size, "size"), self._source(rng, antithetic, sobol)
        step = (
            self.batch_size if batch_size is None else as_count(batch_size, "batch_size", least=1)
        )
        return (self._take(fill, min(step, size - low), low, dtype) for low in range(0, size, step))

    @property
    def batch_size(self) -> int:
        """The default paths per batch, a power of two that splits no antithetic pair or Sobol net.

        It fills up to 16 MB, or 512 MB on a GPU.
        """
        return 2 ** int(math.log2(max(1, self._device.batch // math.prod(self.shape))))

    @ignore_underflow
    def _source(self, rng: Seed, antithetic: bool, sobol: Construction) -> Fill:
        distribution, key, copies = self._proper, new_key(rng), self._copies
        device = distribution.device

        def random(out: Array, first: int) -> None:
            distribution.draw_centred(out.reshape(-1, distribution.count), key, first * copies)

        quasi = None if sobol is None else SobolPaths(distribution, sobol, copies, key).fill

        def copied(out: Array, first: int) -> None:
            assert quasi
            for rows in slices(len(out), self.batch_size):
                quasi(paths := np.empty(out[rows].shape), first + rows.start)
                out[rows] = device.put(paths)

        fill = random if quasi is None else quasi if device is CPU else copied

        def mirrored(out: Array, first: int) -> None:
            for rows in slices(len(out), 2 * self.batch_size):
                low, high = first + rows.start, first + rows.stop
                numbers = device.xp.arange(low, high)
                halves = device.xp.empty(((high - 1) // 2 - low // 2 + 1, out.shape[1]))
                fill(halves, low // 2)
                signs = 1.0 - 2 * (numbers % 2)
                np.multiply(halves[numbers // 2 - low // 2], signs[:, None], out=out[rows])

        return mirrored if antithetic else fill

    @ignore_underflow
    def _take(self, fill: Fill, count: int, first: int, dtype: DTypeLike) -> NDArray[Any]:
        width = math.prod(self.shape)
        if dtype not in (np.float64, np.float32, float, "float64", "float32", "f8", "f4"):
            raise InputError(f"dtype must be float64 or float32; got {dtype!r}.")
        if (first + count) * width > 2**56:
            raise InputError("(first + size) times the number of points can be at most 2**56.")
        require_memory(
            np.dtype(dtype).itemsize * count * width,
            f"Drawing {count:,} paths of {width:,} points",
            "Draw them in batches, with .batches(size, rng=seed).",
            self._device,
        )
        out: NDArray[Any] = self._device.xp.empty((count, width), dtype)
        is_direct = out.dtype == np.float64
        for rows in slices(count, count if is_direct else self.batch_size):
            paths = out if is_direct else self._device.xp.empty(out[rows].shape)
            fill(paths, first + rows.start)
            self._finish(paths)
            if not is_direct:
                out[rows] = paths
        return out.reshape(count, *self.shape)
