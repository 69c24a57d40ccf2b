"""Exact draws on evenly spaced points by FFT: O(n log n). It gives no densities."""

from dataclasses import dataclass

import numpy as np

from covary.compiled.normals import Stream, add_normals, other_key
from covary.inputs import Array
from covary.lattice import Cover, Lattice, rows_of
from covary.solvers.circulant.parts import Part, factored, steady, summed
from covary.structures import Covariance
from covary.structures.formulas import total


def parts_of(
    covariance: Covariance, cover: Cover, points: Array | Lattice, most_cells: float
) -> list[Part] | None:
    """Independent parts that add up to the covariance. None if some term has no way."""
    rows = None if cover.cells is None else rows_of(points)
    parts = [summed(term, cover, rows, most_cells) for term in covariance.terms if term.pinned]
    terms = [term for term in covariance.terms if not term.pinned]
    if together := total(terms):
        if whole := steady(together, cover, rows, most_cells):
            parts.append(whole)
        else:
            for term in terms:
                alone = steady(term, cover, rows, most_cells) if len(terms) > 1 else None
                parts.append(alone or factored(term, rows_of(points), most_cells))
    found = [part for part in parts if part]
    return found if len(found) == len(parts) else None


@dataclass(frozen=True)
class Circulant:
    parts: list[Part]
    diagonal: Array

    def draw(self, out: Array, key: int, first: int) -> None:
        for number, part in enumerate(self.parts):
            paths = np.empty(out.shape) if number else out
            part.draw(paths, other_key(key, -1 - number), first)
            if number:
                out += paths
        if self.diagonal.any():
            add_normals(out, self.diagonal, key, Stream.WHITE, first)
