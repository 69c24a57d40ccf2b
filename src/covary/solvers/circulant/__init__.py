"""Exact draws on evenly spaced points by FFT: O(n log n). It gives no densities."""

from dataclasses import dataclass

import numpy as np

from covary.compiled.normals import Stream, add_normals, other_key
from covary.inputs.arrays import Array
from covary.inputs.lattice import EnclosingGrid, Lattice, rows_of
from covary.solvers.circulant.parts import Part, factored, separable, steady, summed
from covary.structures import Covariance
from covary.structures.formulas import total


def parts_of(
    covariance: Covariance, enclosing: EnclosingGrid, points: Array | Lattice, most_cells: float
) -> list[Part] | None:
    """Independent parts that add up to the covariance. None if some term has no way."""
    rows = None if enclosing.cells is None else rows_of(points)
    modest = min(
        most_cells, max(2**16, 6 * 2 ** len(enclosing.lattice.axes) * len(enclosing.lattice))
    )

    def alone(term: Covariance) -> Part | None:
        if not term.stationary:
            is_series = len(enclosing.lattice.axes) == 1
            return (
                summed(term, enclosing, rows, most_cells)
                if is_series
                else separable(term, enclosing, rows)
            )
        return (
            steady(term, enclosing, rows, modest)
            or separable(term, enclosing, rows)
            or factored(term, rows_of(points), most_cells)
            or steady(term, enclosing, rows, most_cells)
        )

    # One torus for all is the quickest, unless one of them makes it large.
    terms, parts = list(covariance.terms), list[Part | None]()
    stationary = total(term for term in terms if term.stationary)
    if (
        stationary
        and stationary.summands
        and (whole := steady(stationary, enclosing, rows, modest))
    ):
        terms, parts = [term for term in terms if not term.stationary], [whole]
    parts += map(alone, terms)
    found = [part for part in parts if part]
    return found if len(found) == len(parts) else None


@dataclass(frozen=True)
class Circulant:
    parts: list[Part]
    diagonal: Array

    def draw(self, out: Array, key: int, first: int) -> None:
        for number, part in enumerate(self.parts):
            paths = np.empty_like(out) if number else out
            part.draw(paths, other_key(key, -1 - number), first)
            if number:
                out += paths
        if self.diagonal.any():
            add_normals(out, self.diagonal, key, Stream.WHITE, first)
