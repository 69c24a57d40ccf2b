"""A kernel, as rows of several kinds read it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from covary import structures
from covary.errors import InputError, KernelError
from covary.inputs import Array
from covary.kernels.base import Kernel
from covary.kernels.coregional import Coregional
from covary.kernels.leaf import Constant
from covary.kernels.terms import ANY_COLUMNS, Leaves, leaf_names, product_of, terms_of
from covary.points import Points
from covary.readings import Kind, Scheme
from covary.structures import Structure
from covary.structures.accumulation import Lanes
from covary.structures.algebra import MAX_STATE_SIZE
from covary.structures.functionals import obstacle_to, read


class Intervals:
    """Those of some rows, in lanes. Any of the rows can then be read from one Markov state."""

    def __init__(self, scheme: Scheme, *rows: Array) -> None:
        self._scheme, self._rows = scheme, rows if scheme.has_boxes else ()
        self._lanes: dict[int, Lanes] = {}

    def __call__(self, column: int) -> Lanes:
        if column not in self._lanes:
            scheme, rows = self._scheme, np.vstack(self._rows)
            table = [
                kind.axes.count(column) if column in kind.over else -1 for kind in scheme.kinds
            ]
            orders = np.array(table)[scheme.numbers(rows)]
            starts, ends = (
                corner(rows)[orders >= 0, column] for corner in (scheme.lower, scheme.upper)
            )
            self._lanes[column] = Lanes(starts, ends, orders[orders >= 0], MAX_STATE_SIZE)
        return self._lanes[column]


@dataclass(frozen=True, eq=False)
class Read:
    """It stands in for the `kernel` on the rows of a scheme, which are measured from `origin`."""

    kernel: Kernel
    origin: Array | None
    scheme: Scheme
    intervals: Intervals

    def structure(self, columns: int) -> Structure:
        """`columns` are those of the rows, and the last is their kind."""
        leaves = list(self.kernel.leaves(range(self.scheme.columns)))
        terms = [
            self.of_term([leaves[leaf] for leaf in term], number)
            for number, term in enumerate(terms_of(self.kernel))
            if any(kind.on_term(number) for kind in self.scheme.kinds)
        ]
        # With like kinds together, most tiles of a matrix have only one formula.
        return replace(structures.add(terms), leading=columns - 1)

    def of_term(self, factors: Leaves, number: int) -> Structure:
        kinds = self.scheme.kinds
        seen = [kind.on_term(number) for kind in kinds]
        plain = [pair for pair in factors if not isinstance(pair[0], Coregional)]
        kernel = self._product(plain or [(Constant(), [0])])
        own, invariant = (
            kernel.structure(self.scheme.columns),
            kernel.is_stationary(self.scheme.columns),
        )
        if any(obstacle_to(chain, seen, self.intervals) for chain in own.chains):
            other = kernel.rebuilt(lambda leaf: leaf.as_chain()).structure(self.scheme.columns)
            own = other if other.chains else own
        outputs = np.array([kind.output for kind in kinds])
        between = (
            Structure(features=leaf.features(outputs))
            for leaf, _ in factors
            if isinstance(leaf, Coregional)
        )
        first = read(own, self.scheme, seen, self.intervals, invariant=invariant)
        return reduce(structures.multiply, between, first)

    def _product(self, factors: Leaves) -> Kernel:
        kernel = product_of(factors, self.scheme.columns)
        return kernel if self.origin is None else kernel.measured_from(self.origin)


def accept(kernel: Kernel, points: Points, name: str = "x") -> tuple[Kernel | Read, Array]:
    """As `Kernel.accept`, for rows of any kind."""
    if points.scheme.is_plain:
        return kernel.accept(points.plain, name)
    for corners in points.corners[: 1 + points.scheme.has_boxes]:
        kernel.accept(corners, name)
    scheme, rows = points.scheme, points.rows
    for kind in scheme.kinds:
        if kind.axes and kind.axes[-1] >= scheme.columns:
            raise InputError(
                f"A derivative is along axis {kind.axes[-1]}, but the last input column is "
                f"{scheme.columns - 1}. Columns count from 0."
            )
    require_smooth(kernel, scheme.kinds)
    return Read(kernel, points.columns.origin, scheme, Intervals(scheme, rows)), rows


def require_smooth(kernel: Kernel, kinds: Sequence[Kind]) -> None:
    leaves, terms = list(kernel.leaves(ANY_COLUMNS)), terms_of(kernel)
    for kind in {kind._replace(output=None) for kind in kinds if kind.axes}:
        for number in sorted({n for j, term in enumerate(terms) if kind.on_term(j) for n in term}):
            leaf, seen = leaves[number]
            (most, reason), order = leaf.smoothness, sum(axis in seen for axis in kind.axes)
            if order <= most:
                continue
            often = {0: "", 1: " more than once"}.get(int(most), f" more than {most} times")
            name = leaf_names([each for each, _ in leaves])[number]
            remedy = f", or a component without {name!r}" * (len(terms) > 1)
            raise KernelError(
                f"{leaf!r} cannot be differentiated{often}: {reason}. "
                f"Take a smoother kernel{remedy}."
            )
