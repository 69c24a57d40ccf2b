"""Draws and predictions as lazy arrays."""

import copy
import math
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.array.core import normalize_chunks
from numpy.typing import DTypeLike

from covary.compiled.normals import new_key
from covary.dask.tasks import Parcel, in_task
from covary.errors import InputError
from covary.fitting.result import Fit
from covary.inputs.arrays import Array, Seed, as_count, as_generator
from covary.inputs.coercion import Inputs, as_points
from covary.inputs.grid import Grid
from covary.process import GP
from covary.process.ensemble import Construction, Drawable
from covary.runtime.devices import on_host

_POINTS_A_CHUNK = 2**17


def sample(
    marginal: Drawable,
    size: int,
    *,
    rng: Seed = None,
    chunks: Any = "auto",
    antithetic: bool = False,
    sobol: Construction = None,
    dtype: DTypeLike = np.float64,
) -> Any:
    """Draw the paths of ``marginal.sample(size, rng=rng)`` as a lazy Dask array.

    Parameters
    ----------
    marginal
        A `Marginal`, or a motion's `Paths`.
    size
        The number of paths.
    rng
        A seed or a `numpy.random.Generator`. By default, fresh entropy.
    chunks
        The number of paths in a chunk, or any of Dask's forms. A task always makes whole paths.
    antithetic, sobol, dtype
        As for `Marginal.sample`.

    Returns
    -------
    dask.array.Array
        Shape ``(size, *marginal.shape)``.

    Examples
    --------
    >>> import covary as cv
    >>> import covary.dask
    >>> paths = cv.dask.sample(cv.GP(cv.Wiener())([1, 2, 3]), 100, rng=0, chunks=50)
    >>> paths.chunks, paths.compute().shape
    (((50, 50), (3,)), (100, 3))
    """
    if not isinstance(marginal, Drawable):
        raise InputError(f"sample needs a marginal, such as gp(x); got {type(marginal).__name__}.")
    generator, shape = as_generator(rng), (as_count(size, "size"), *marginal.shape)
    options: dict[str, Any] = {"antithetic": antithetic, "sobol": sobol, "dtype": dtype}
    options["rng"] = copy.deepcopy(generator)
    new_key(generator)  # it moves on, as it would for `marginal.sample`
    marginal.sample(0, **copy.deepcopy(options))  # to refuse bad options now
    if not isinstance(chunks, tuple | list | dict):
        chunks = (chunks, *marginal.shape)
    wanted = normalize_chunks(chunks, shape, dtype=dtype)
    paths = da.map_blocks(
        _paths,
        Parcel.delayed((marginal, options)),
        chunks=(wanted[0], *((count,) for count in marginal.shape)),
        meta=np.empty((0,) * len(shape), dtype),
    )
    return paths.rechunk(wanted)


def _paths(parcel: Parcel, block_info: Any) -> Array:
    (marginal, options), (low, high) = parcel.contents, block_info[None]["array-location"][0]
    return on_host(
        in_task(lambda: marginal.sample(high - low, first=low, **copy.deepcopy(options)))
    )


class Prediction(NamedTuple):
    """The result of `predict`: a named tuple of two lazy Dask arrays.

    Compute them together, with ``dask.compute(*prediction)``, so that they share the work.

    Attributes
    ----------
    mean, var
        The predictive mean and variance. Shape (n,) or the grid's, then any axis for outputs.

    Examples
    --------
    >>> import covary as cv
    >>> import covary.dask
    >>> import dask
    >>> mean, var = dask.compute(*cv.dask.predict(cv.GP(cv.Wiener()), [1, 2]))
    >>> var
    array([1., 2.])
    """

    mean: Any
    var: Any


def predict(
    model: Fit | GP, x: Inputs | Grid, *, chunks: Any = None, latent: bool = False
) -> Prediction:
    """Predict the mean and the variance at very many points, lazily and in chunks.

    Parameters
    ----------
    model
        A `Fit` or a `Posterior`.
    x
        Points of shape (n,) or (n, d), a Dask array of them, or a `Grid`, which is never listed
        whole.
    chunks
        The number of points in a chunk, along every axis of a grid, or any of Dask's forms. By
        default, a Dask array keeps its own, and other chunks have about 131,000 points.
    latent
        Whether to leave a fit's noise out of the variance. A posterior's never includes noise.

    Returns
    -------
    Prediction
        Dask arrays `mean` and `var`, of shape (n,) or the grid's, then any axis for outputs.

    Examples
    --------
    >>> import covary as cv
    >>> import covary.dask
    >>> posterior = cv.GP(cv.Wiener())([4]).condition([2.0])
    >>> cv.dask.predict(posterior, [1, 2, 3], chunks=2).mean.compute().round(6)
    array([0.5, 1. , 1.5])
    """
    if not isinstance(model, Fit | GP):
        raise InputError(f"predict needs a fit or a posterior; got {type(model).__name__}.")
    at = model if isinstance(model, GP) else model.posterior if latent else model.predict
    if hasattr(x, "to_dask_array"):
        raise InputError("x is a Dask table. Give x.to_dask_array(lengths=True), or x.compute().")
    outputs = (len(model.outputs),) if model.outputs else ()
    last = (*((count,) for count in outputs), (2,))  # the chunks of the outputs and the moments
    if isinstance(x, da.Array):
        rows = x.reshape(len(x), -1) if x.ndim == 1 else x
        rows = rows.rechunk((chunks or rows.chunks[0], -1))
        both = rows.map_blocks(
            _at_rows,
            Parcel.delayed(at),
            x.ndim == 1,
            outputs,
            chunks=(rows.chunks[0], *last),
            new_axis=[2] * len(outputs),
            meta=np.empty((0,) * (1 + len(last))),
        )
        return Prediction(both[..., 0], both[..., 1])
    places = x if isinstance(x, Grid) else as_points(x)
    shape = places.shape if isinstance(places, Grid) else (len(places),)
    # This also refuses the wrong columns now. Rows that name their output have no axis for it.
    trailing = at(_part(places, [(0, 1)] * len(shape))).shape[len(shape) :]
    sizes = normalize_chunks(
        chunks or math.ceil(_POINTS_A_CHUNK ** (1 / len(shape))), shape, dtype=float
    )
    both = da.map_blocks(
        _at_part,
        Parcel.delayed((at, places)),
        len(shape),
        chunks=(*sizes, *((count,) for count in trailing), (2,)),
        meta=np.empty((0,) * (len(shape) + len(trailing) + 1)),
    )
    mean, var = (both[..., k].reshape(*places.shape, *trailing) for k in (0, 1))
    return Prediction(mean, var)


def _part(places: Any, ends: list[tuple[int, int]]) -> Any:
    if isinstance(places, Grid):
        return places.part([slice(*span) for span in ends])
    return places.take(np.arange(*ends[0]))


def _at_part(parcel: Parcel, axes: int, block_info: Any) -> Array:
    at, places = parcel.contents
    return in_task(_moments, at, _part(places, block_info[None]["array-location"][:axes]))


def _at_rows(rows: Array, parcel: Parcel, flat: bool, outputs: tuple[int, ...]) -> Array:
    if not len(rows):
        return np.empty((0, *outputs, 2))
    return in_task(_moments, parcel.contents, rows[:, 0] if flat else rows)


def _moments(at: Any, points: Any) -> Array:
    distribution = at(points)
    return np.stack([on_host(distribution.mean), on_host(distribution.var)], axis=-1)
