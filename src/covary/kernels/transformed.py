"""A kernel, as rows of several kinds read it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from covary import structures
from covary.errors import InputError, KernelError
from covary.inputs.arrays import Array
from covary.inputs.functionals import Functional, ObservationOperator
from covary.inputs.points import Points
from covary.kernels.base import ANY_COLUMNS, Constant, Kernel, leaf_names
from covary.kernels.coregional import Coregional
from covary.kernels.terms import Leaves, product_of, terms_of
from covary.structures import Structure
from covary.structures.accumulation import Lanes
from covary.structures.algebra import MAX_STATE_SIZE
from covary.structures.functionals import obstacle_to, transform


class Intervals:
    """Those of some rows, in lanes. Any of the rows can then be read from one Markov state."""

    def __init__(self, operator: ObservationOperator, *rows: Array) -> None:
        self._operator, self._rows = operator, rows if operator.has_boxes else ()
        self._lanes: dict[int, Lanes] = {}

    def __call__(self, column: int) -> Lanes:
        if column not in self._lanes:
            operator, rows = self._operator, np.vstack(self._rows)
            table = [
                functional.axes.count(column) if column in functional.over else -1
                for functional in operator.functionals
            ]
            orders = np.array(table)[operator.numbers(rows)]
            starts, ends = (
                corner(rows)[orders >= 0, column] for corner in (operator.lower, operator.upper)
            )
            self._lanes[column] = Lanes(starts, ends, orders[orders >= 0], MAX_STATE_SIZE)
        return self._lanes[column]


@dataclass(frozen=True, eq=False)
class TransformedKernel:
    """The `kernel` on the rows of an observation operator, which are measured from `origin`."""

    kernel: Kernel
    origin: Array | None
    operator: ObservationOperator
    intervals: Intervals

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_structure"}

    def structure(self, columns: int) -> Structure:
        """`columns` are those of the rows, of which the last numbers the functionals."""
        return self._structure

    kept_structure = structure

    @cached_property
    def _structure(self) -> Structure:
        leaves = list(self.kernel.leaves(range(self.operator.columns)))
        terms = [
            self.of_term([leaves[leaf] for leaf in term], number)
            for number, term in enumerate(terms_of(self.kernel))
            if any(functional.on_term(number) for functional in self.operator.functionals)
        ]
        # With like kinds together, most tiles of a matrix have only one formula.
        return replace(
            structures.add(terms), leading=self.operator.columns * (1 + self.operator.has_boxes)
        )

    def of_term(self, factors: Leaves, number: int) -> Structure:
        functionals = self.operator.functionals
        taken = [functional.on_term(number) for functional in functionals]
        plain = [pair for pair in factors if not isinstance(pair[0], Coregional)]
        kernel = self._product(plain or [(Constant(), [0])])
        untransformed = kernel.structure(self.operator.columns)
        invariant = kernel.is_stationary(self.operator.columns)
        if any(
            obstacle_to(component, taken, self.intervals) for component in untransformed.components
        ):
            other = kernel.rebuilt(lambda leaf: leaf.as_state_space()).structure(
                self.operator.columns
            )
            untransformed = other if other.components else untransformed
        outputs = np.array([functional.output for functional in functionals])
        between = (
            Structure(features=leaf.features(outputs))
            for leaf, _ in factors
            if isinstance(leaf, Coregional)
        )
        first = transform(untransformed, self.operator, taken, self.intervals, invariant=invariant)
        return reduce(structures.multiply, between, first)

    def _product(self, factors: Leaves) -> Kernel:
        kernel = product_of(factors, self.operator.columns)
        return kernel if self.origin is None else kernel.measured_from(self.origin)


def accept(
    kernel: Kernel, points: Points, name: str = "x"
) -> tuple[Kernel | TransformedKernel, Array]:
    """As `Kernel.accept`, for rows of any kind."""
    if points.operator.is_plain:
        return kernel.accept(points.plain, name)
    for corners in points.corners[: 1 + points.operator.has_boxes]:
        kernel.accept(corners, name)
    operator, rows = points.operator, points.rows
    for functional in operator.functionals:
        if functional.axes and functional.axes[-1] >= operator.columns:
            raise InputError(
                f"A derivative is along axis {functional.axes[-1]}, but the last input column is "
                f"{operator.columns - 1}. Columns count from 0."
            )
    require_smooth(kernel, operator.functionals)
    return TransformedKernel(
        kernel, points.columns.origin, operator, Intervals(operator, rows)
    ), rows


def require_smooth(kernel: Kernel, functionals: Sequence[Functional]) -> None:
    leaves, terms = list(kernel.leaves(ANY_COLUMNS)), terms_of(kernel)
    for functional in {
        functional._replace(output=None) for functional in functionals if functional.axes
    }:
        for number in sorted(
            {n for j, term in enumerate(terms) if functional.on_term(j) for n in term}
        ):
            leaf, taken = leaves[number]
            (most, reason), order = leaf.smoothness, sum(axis in taken for axis in functional.axes)
            if order <= most:
                continue
            often = {0: "", 1: " more than once"}.get(int(most), f" more than {most} times")
            name = leaf_names([each for each, _ in leaves])[number]
            remedy = f", or a component without {name!r}" * (len(terms) > 1)
            raise KernelError(
                f"{leaf!r} cannot be differentiated{often}: {reason}. "
                f"Take a smoother kernel{remedy}."
            )
