"""A stationary covariance on a lattice, as a corner of one on a torus, whose spectrum is an FFT.

Lags longer than the lattice are never seen, so the kernel may be tapered there. The torus grows
until its spectrum is negative only by rounding. Nothing more is ever clipped.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
lazy from scipy.fft import dctn, next_fast_len
lazy from scipy.special import erfc

from covary.inputs.arrays import EPSILON, Array
from covary.inputs.lattice import Lattice
from covary.runtime.threads import TILE, thread_count
from covary.solvers.circulant.transform import long_irfft
from covary.structures import Formula
from covary.structures.matrices import covariance_matrix

_GROWTH = 1.7
_TAPER_WIDTHS = 11.0  # of the error function's scale across a taper, which then ends below rounding


class Ring(NamedTuple):
    """One axis of the torus, in steps. The kernel is whole as far as `seen`, and 0 past `reach`."""

    size: int
    seen: int
    reach: int

    def taper(self, lags: Array) -> Array:
        if self.reach <= self.seen:
            return 1.0 * (abs(lags) <= self.reach)
        across = (abs(lags) - self.seen) / (self.reach - self.seen)
        inner = 0.5 * erfc(_TAPER_WIDTHS * (across - 0.5))
        return np.where(across <= 0, 1.0, np.where(across < 1, inner, 0.0))


@dataclass(frozen=True, eq=False)
class Embedding:
    """`spectrum` has the frequencies from 0 to size / 2 on each ring. The rest mirror them."""

    rings: tuple[Ring, ...]
    spectrum: Array

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(ring.size for ring in self.rings)

    @cached_property
    def inverse(self) -> Embedding:
        return Embedding(self.rings, 1 / np.where(self.spectrum > 0, self.spectrum, np.inf))


def lag_table(formula: Formula, lags: Sequence[Array]) -> Array:
    """The covariance at every combination of a lag in each column."""
    rows = Lattice((*lags[:-1], np.zeros(1))).rows
    columns = np.zeros((len(lags[-1]), len(lags)))
    columns[:, -1] = -lags[-1]
    return covariance_matrix(formula, rows, columns).reshape([len(each) for each in lags])


def embed(
    formula: Formula,
    shape: Sequence[int],
    steps: Sequence[float],
    most_cells: float,
    *,
    smooth: bool = False,
) -> Embedding | None:
    """The first torus that serves. If `smooth`, it has no kink between the lattice's points."""
    for rings in _tori(formula, shape, steps, smooth):
        if math.prod(ring.size for ring in rings) > most_cells:
            return None
        if (spectrum := _spectrum(formula, rings, steps)) is not None:
            return Embedding(rings, spectrum)
    return None


def _tori(
    formula: Formula, shape: Sequence[int], steps: Sequence[float], smooth: bool
) -> Iterator[tuple[Ring, ...]]:
    def even_and_fast(least: float) -> int:
        return 2 * next_fast_len(max(1, math.ceil(least / 2)), real=len(shape) == 1)

    def ring(count: int, scale: float, support: float, margins: float) -> Ring:
        last = count - 1
        if not last:
            return Ring(1, 0, 0)
        size = even_and_fast(2 * last + margins * max(scale, last / 24, 32 if smooth else 4))
        if last + support < size:  # it dies away by itself
            return Ring(even_and_fast(last + support + 1), int(support), int(support))
        return Ring(size, last, size - last) if margins else Ring(size, size // 2, size // 2)

    decays = [_decay(formula, steps, column, count) for column, count in enumerate(shape)]
    # With no margin, it is exact for the convex kernels of one column, such as fractional noise.
    margins, tried = 0.0 if len(shape) == 1 and not smooth else 1.0, None
    while True:
        rings = tuple(
            ring(count, *decay, margins) for count, decay in zip(shape, decays, strict=True)
        )
        if rings != tried:
            yield rings
        elif all(each.reach == each.seen for each in rings):
            return
        margins, tried = _GROWTH * margins or 1.0, rings


@lru_cache(maxsize=16)
def _trial_lags(count: int) -> Array:
    return np.append(0, np.unique(np.ceil(np.geomspace(1, 1e3 * count, 400))))


def _decay(
    formula: Formula, steps: Sequence[float], column: int, count: int
) -> tuple[float, float]:
    """In steps along an axis: where the kernel falls to a third, and where to rounding for good."""
    lags = _trial_lags(count)
    along = [lags * step if j == column else np.zeros(1) for j, step in enumerate(steps)]
    sizes = abs(lag_table(formula, along).ravel())
    fallen = np.flatnonzero(sizes < sizes[0] / 3)
    last = np.flatnonzero(np.append(True, sizes[1:] > EPSILON / 8 * sizes[0]))[-1]
    scale = float(lags[fallen[0]]) if len(fallen) else float(count)
    return scale, float(lags[last + 1]) if last + 1 < len(lags) else math.inf


def _spectrum(formula: Formula, rings: Sequence[Ring], steps: Sequence[float]) -> Array | None:
    lags = [np.arange(ring.reach + 1.0) for ring in rings]
    table = lag_table(formula, [each * step for each, step in zip(lags, steps, strict=True)])
    for axis, ring in enumerate(rings):
        table = np.moveaxis(_folded(np.moveaxis(table, axis, 0), ring), 0, axis)
    # Each entry's own rounding spreads evenly over the spectrum, by about this much.
    allowance = 8 * EPSILON * math.sqrt(2 ** len(rings) * np.einsum("i,i", *[table.ravel()] * 2))
    if len(rings) == 1:
        spectrum = long_irfft(table, len(table))
    else:
        wide = [axis for axis, ring in enumerate(rings) if ring.size > 1]
        spectrum = dctn(table, 1, axes=wide, workers=thread_count() if table.size > TILE else 1)
    if (least := spectrum.min()) >= 0:
        return spectrum
    if least < -64 * EPSILON * spectrum.max() or np.minimum(spectrum, 0).mean() < -allowance:
        return None
    # What is as small as those is rounding too, and would roughen a smooth path.
    is_rounding = spectrum < -2 * least
    spectrum[is_rounding if (spectrum * is_rounding).mean() < allowance else spectrum < 0] = 0
    return spectrum


def _folded(table: Array, ring: Ring) -> Array:
    """Lags from 0 to the reach, along the first axis, wrapped round the ring as far as its half."""
    half, shape = ring.size // 2, (-1, *[1] * (table.ndim - 1))
    if ring.reach == ring.seen == half:
        return table
    table[ring.seen :] *= ring.taper(np.arange(ring.seen, ring.reach + 1.0)).reshape(shape)
    if ring.reach < half:
        return np.concatenate([table, np.zeros((half - ring.reach, *table.shape[1:]))])
    table[ring.size - ring.reach : half + 1] += table[half:][::-1].copy()
    return table[: half + 1]
