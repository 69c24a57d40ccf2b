"""Bind once, evaluate many times: the work on some rows that no hyperparameter changes."""

import copy
from functools import cached_property

from covary.inference.unique import UniqueInputs
from covary.inputs.arrays import Array
from covary.inputs.lattice import Lattice
from covary.means import Regressors
from covary.planner import BoundSolver, Choice, Earlier, Method, Problem
from covary.runtime.devices import CPU, Device
from covary.solvers.protocol import Factor
from covary.structures import Basis, Structure


class Binding:
    """Some rows, with a trend, a method and a device. Each step is taken when it is first needed.

    It sorts and merges the rows (`unique`), evaluates the trend (`basis`), and has the planner
    choose and set up a solver (`factor`).

    Parameters
    ----------
    layout
        One row a point, or the lattice that they are.
    noise, time_column
        What the rows are sorted by. Of repeats, the least noisy comes first.
    core, often
        As for a `Problem`.
    """

    def __init__(
        self,
        layout: Array | Lattice,
        noise: Array,
        time_column: int,
        method: Method = None,
        trend: Regressors | None = None,
        device: Device = CPU,
        core: Array | Lattice | None = None,
        often: bool = False,
    ) -> None:
        self.layout, self.noise, self.time_column = layout, noise, time_column
        self.method, self.trend, self.device = method, trend, device
        self.core, self.often = core, often
        self._solver: BoundSolver | None = None

    def with_method(self, method: Method) -> Binding:
        other = copy.copy(self)
        other.method, other._solver = method, None
        return other

    def sorted_by(self, column: int) -> Binding:
        return Binding(self.layout, self.noise, column, self.method, self.trend, self.device)

    @cached_property
    def unique(self) -> UniqueInputs:
        return UniqueInputs(self.layout, self.noise, self.time_column)

    @cached_property
    def basis(self) -> Basis | None:
        return self.trend.basis(self.unique.points) if self.trend else None

    def problem(self, structure: Structure, diagonal: Array) -> Problem:
        unknowns = self.trend.rank if self.trend else 0
        return Problem(
            structure,
            self.unique.layout,
            diagonal,
            self.method,
            unknowns,
            core=self.core,
            device=self.device,
            often=self.often,
        )

    def factor(
        self, structure: Structure, diagonal: Array, earlier: Earlier | None = None
    ) -> Factor:
        """Of the covariance at the unique inputs. It plans again only if the choice may differ."""
        solver = self._solver
        if solver is None or not solver.serves(structure):
            choice = Choice(self.problem(structure, diagonal), "logpdf")
            solver = self._solver = BoundSolver(choice, self.basis if self.trend else None)
        return solver.factor(structure, diagonal, earlier)
