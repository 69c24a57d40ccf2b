"""Covariance matrices from formulas, in cache-sized tiles on all threads."""

from collections.abc import Callable
from functools import lru_cache
from itertools import product

import numpy as np

from covary.compiled.products import add_product
from covary.errors import KernelError
from covary.inputs.arrays import EPSILON, Array, Index
from covary.parameters import Gradient
from covary.runtime.devices import CPU, Device, device_of, on_host, to_device_of
from covary.runtime.memory import require_memory
from covary.runtime.threads import for_each, slices
from covary.structures.formulas import Covariance, Formula

Block = Callable[[slice, slice], Array]
"""Gives the entries of a matrix in some rows and columns."""


def variances(formula: Formula, points: Array) -> Array:
    """Each point's covariance with itself."""
    out = np.empty(len(points))

    def work(rows: slice) -> None:
        out[rows] = formula(chosen := points[rows], chosen)

    for_each(work, slices(len(points), CPU.band * CPU.widest))
    if not (out.min() >= 0 and out.max() < np.inf):
        row = np.argmin((out >= 0) & (out < np.inf))
        raise KernelError(
            f"The kernel gives the variance {out[row]:g} at the point {points[row]}. "
            "A variance must be finite and at least 0."
        )
    return out


def covariance_matrix(formula: Formula, s: Array, t: Array, device: Device = CPU) -> Array:
    """The covariances between all of the points `s` and all of `t`."""
    out, s, t = new_matrix(len(s), len(t), device), device.put(s), device.put(t)

    def work(tile: tuple[slice, slice]) -> None:
        out[tile] = formula(s[tile[0], None], t[None, tile[1]])

    entries = device.band * device.widest
    width = max(1, min(len(t), max(device.widest, entries // len(s))))
    for_each(work, list(product(slices(len(s), entries // width), slices(len(t), width))), device)
    return out


def weighted_sums(
    formula: Formula,
    data: Array,
    weights: Array,
    points: Array,
    device: Device = CPU,
    kept: Array | None = None,
) -> Array:
    """Each row of `weights` times the covariances between the data and the points, on the host.

    Those covariances are written to `kept`, if it is given.
    """
    data, weights, points = map(device.put, (data, weights, points))
    out = device.xp.zeros((len(weights), len(points)))
    strips = 2 * -(-len(points) // (2 * device.widest))  # so that two threads have equal shares
    width = -(-len(points) // strips) if len(points) > 256 else max(1, len(points))
    height = device.band * device.widest // width
    bands = [(rows, weights[:, rows].copy()) for rows in slices(len(data), height)]

    def work(columns: slice) -> None:
        for rows, band in bands:
            tile = device.xp.ascontiguousarray(formula(data[rows, None], points[None, columns]))
            add_product(out, columns.start, band, tile)
            if kept is not None:
                kept[rows, columns] = tile

    for_each(work, slices(len(points), width), device)
    return on_host(out)


def upper_triangle(block: Block, size: int, device: Device) -> Array:
    """A matrix with `block`'s entries on and above the diagonal, and zeros below."""
    out = new_matrix(size, size, device)

    def work(rows: slice) -> None:
        for columns in slices(size, device.widest, rows.start):
            out[rows, columns] = block(rows, columns)
        out[rows, rows] *= _upper_ones(rows.stop - rows.start, device)

    for_each(work, _bands(size, device), device)
    return out


@lru_cache(maxsize=4)
def _upper_ones(size: int, device: Device) -> Array:
    return np.triu(device.xp.ones((size, size), bool))


def _bands(size: int, device: Device) -> list[slice]:
    return slices(size, size if 2 * size * size <= device.band * device.widest else device.band)


def matrix_vjp(covariance: Covariance, points: Array, weights: Block, gradient: Gradient) -> None:
    """Add the gradient of half the sum of `weights` times the covariance matrix at the points.

    The weights are symmetric. Only their upper triangle need be right, and it is overwritten.
    """
    device = device_of(points)
    bands = _bands(len(points), device)
    parts = [Gradient() for _ in bands]  # summed in order, so that threads change no bit
    halved = _upper_ones(bands[0].stop, device) - 0.5 * device.xp.eye(bands[0].stop)

    def work(band: int) -> None:
        rows = bands[band]
        for columns in slices(len(points), device.widest, rows.start):
            tile = weights(rows, columns)
            if columns.start == rows.start:
                tile[:, : len(tile)] *= halved[: len(tile), : len(tile)]
            covariance.vjp(points[rows, None], points[None, columns], tile, parts[band])

    for_each(work, range(len(bands)), device)
    for part in parts:
        gradient.merge(part)


def entries_of(matrix: Array) -> Callable[[Index, Index], Array]:
    return lambda rows, columns: matrix[
        to_device_of(rows, matrix)[:, None], to_device_of(columns, matrix)
    ]


def add_to_diagonal(matrix: Array, values: Array) -> None:
    places = np.arange(len(matrix), like=matrix)
    matrix[places, places] += to_device_of(values, matrix)


def as_correlations(matrix: Array) -> tuple[Array, Array]:
    """A would-be covariance matrix freed of its units, and each row's scale."""
    scale = np.sqrt(abs(matrix.diagonal()))
    scale[scale == 0] = scale.max() or np.sqrt(abs(matrix).max()) or 1.0
    correlations = matrix / scale
    correlations /= scale[:, None]
    return correlations, scale


def rounding_allowance(size: int) -> float:
    """How far rounding in a user's formula may take a correlation matrix from being valid."""
    return 1e3 * (size + 32) * EPSILON


def asymmetric_pair(correlations: Array, allowance: float) -> list[int] | None:
    for rows in slices(len(correlations), 64):
        gaps = abs(correlations[rows] - correlations[:, rows].T)
        if gaps.max() > allowance:
            row, column = divmod(int(gaps.argmax()), len(correlations))
            return [rows.start + row, column]
    return None


def new_matrix(rows: int, columns: int, device: Device = CPU) -> Array:
    require_memory(
        8 * rows * columns,
        f"A {rows:,} x {columns:,} covariance matrix",
        "Use fewer points at a time. A marginal's .var and .std need no matrix.",
        device,
    )
    return device.xp.zeros((rows, columns))
