"""What the planner is asked."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from covary.inputs.arrays import Array
from covary.inputs.lattice import EnclosingGrid, Lattice, columns_in, enclosing_grid, lattice_in
from covary.runtime.devices import CPU, Device
from covary.solvers.circulant import parts_of
from covary.solvers.circulant.parts import Part
from covary.solvers.toeplitz import Series, among_times
from covary.solvers.vecchia import Vecchia
from covary.structures import Covariance, Structure

Method = str | Vecchia | None

_LARGEST_TORUS = 2**29
_NO_POINTS = np.empty((0, 1))


@dataclass(eq=False)
class Problem:
    """All that the choice depends on.

    Attributes
    ----------
    points
        Distinct and sorted.
    diagonal
        The variance of the independent part at each, or one for all.
    trend
        How many unknown coefficients the mean has.
    new
        The points to be predicted, if they are known.
    core
        Those of the points that may be a lattice, if the others are data that lie off it.
    often
        Whether very many factorisations will follow, so that a slow set-up pays.
    """

    structure: Structure
    points: Array | Lattice
    diagonal: Array
    forced: Method = None
    trend: int = 0
    new: Array = field(default_factory=lambda: _NO_POINTS)
    core: Array | Lattice | None = None
    device: Device = CPU
    often: bool = False

    @property
    def size(self) -> int:
        return len(self.points)

    @property
    def rank(self) -> int:
        return self.structure.rank + self.trend

    @property
    def few_features(self) -> bool:
        return self.structure.rank <= max(512, self.size)

    @cached_property
    def lattice(self) -> Lattice | None:
        return None if self.structure.time_column else lattice_in(self.points)

    @cached_property
    def enclosing(self) -> EnclosingGrid | None:
        return None if self.structure.time_column else enclosing_grid(self.points, self.core)

    @cached_property
    def factors(self) -> list[Covariance] | None:
        columns, full_rank = columns_in(self.points), self.structure.full_rank
        return full_rank.separated(columns) if full_rank and columns > 1 else None

    @cached_property
    def series(self) -> Series:
        assert self.structure.full_rank
        assert self.lattice
        return Series(self.structure.full_rank, self.lattice, float(self.diagonal[0]))

    @cached_property
    def apart(self) -> int:
        """How many of the new points are not among the times of the `series`."""
        if not len(self.new):
            return 0
        return len(among_times(self.series.lattice.axes[0], self.new[:, 0])[2])

    @cached_property
    def parts(self) -> list[Part] | None:
        assert self.structure.full_rank
        assert self.enclosing
        most = _LARGEST_TORUS if self.forced else min(_LARGEST_TORUS, max(self.size**2 / 8, 512))
        if (
            self.structure.components and not self.forced
        ):  # no larger than the states that it spares
            most = min(most, self.size * self.structure.state_size)
        return parts_of(self.structure.full_rank, self.enclosing, self.points, most)
