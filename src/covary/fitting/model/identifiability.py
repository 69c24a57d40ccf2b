"""What the data can tell apart among the terms of a kernel."""

from collections.abc import Sequence

import numpy as np

from covary.fitting.model.slots import Slot
from covary.inference.unique import UniqueInputs
from covary.inputs.arrays import ZERO, Array
from covary.inputs.points import Points
from covary.kernels import Coregional, Kernel, White
from covary.kernels.terms import Leaves, Term, product_of, terms_of
from covary.kernels.transformed import Intervals, TransformedKernel
from covary.means import Regressors
from covary.parameters import with_values
from covary.structures import Structure


class Terms:
    """The products that a kernel sums, and what the data can tell of each.

    Attributes
    ----------
    leaves
        The kernel's elementary kernels, each with its columns.
    visible
        The terms that show in the data: they neither pass for noise nor lie within the trend.
    has_noise
        Whether a term with a free variance would pass for noise.
    """

    def __init__(
        self,
        kernel: Kernel,
        slots: list[Slot],
        points: Points,
        outputs: int,
        trend: Regressors | None,
    ) -> None:
        self.leaves = list(kernel.leaves(range(len(points.columns))))
        self.visible: list[Term] = []
        self.has_noise = False
        self._outputs = max(1, outputs)
        shaped = {
            place.leaf
            for slot in slots
            if not slot.power and slot.search.kind != "correlation"
            for place in slot.places
        }
        scaled = {place.leaf for slot in slots if slot.power for place in slot.places}
        for term in terms_of(kernel):
            factors = [self.leaves[number] for number in term]
            structure = structure_of(factors, points)
            types = {type(leaf) for leaf, seen in factors if len(seen) == len(points.columns)}
            is_nugget = {White, Coregional} <= types and not points.operator.has_boxes
            if is_nugget or (not structure.full_rank and is_like_noise(structure, points.rows)):
                if not scaled.isdisjoint(term):
                    self.has_noise = not UniqueInputs(points.rows, ZERO).repeats
            elif trend and shaped.isdisjoint(term) and not structure.full_rank:
                basis = trend.basis(points.rows).values
                if is_in_span(structure, points.rows, basis):
                    continue
            self.visible.append(term)

    def drop_absorbed(self, held: list[Slot]) -> None:
        """Terms that the trend has already get no variance, or they would blur its coefficients."""
        for slot, powers in zip(held, self.powers(held).T, strict=True):
            for number, field, _ in () if powers.any() else slot.places:
                leaf, seen = self.leaves[number or 0]
                self.leaves[number or 0] = with_values(leaf, {field: 0.0}), seen

    def powers(self, slots: list[Slot]) -> Array:
        """The power of each slot (a column) in each visible term and output (a row)."""
        powers = np.zeros((len(self.visible), self._outputs, len(slots)))
        for row, term in enumerate(self.visible):
            for column, slot in enumerate(slots):
                for leaf, _, output in slot.places:  # only an output's amplitude is one of a list
                    if slot.power and leaf in term:
                        powers[row, slice(None) if output is None else output, column] += slot.power
        return powers.reshape(len(powers) * powers.shape[1], len(slots))

    def distinguishable(self, slots: list[Slot]) -> list[Slot]:
        """Without the amplitudes that others can stand in for, as in a product."""
        powers = self.powers(slots)

        def precedence(column: int) -> tuple[bool, int, bool]:
            # A term's own amplitude goes before a common factor, and a given one before a default.
            slot = slots[column]
            return not slot.param, int(np.count_nonzero(powers[:, column])), slot.start is None

        amplitudes = [j for j, s in enumerate(slots) if s.power and s.places[0].leaf is not None]
        needless = set(amplitudes) - set(
            independent_columns(powers, sorted(amplitudes, key=precedence))
        )
        return [slot for column, slot in enumerate(slots) if slot.param or column not in needless]


def structure_of(factors: Leaves, points: Points) -> Structure:
    """Of one term, on the points' rows. They take every term, as the data of a fit do."""
    operator, origin = points.operator, points.columns.origin
    kernel = product_of(factors, operator.columns)
    if operator.is_plain:
        return (kernel if origin is None else kernel.measured_from(origin)).structure(
            operator.columns
        )
    return TransformedKernel(kernel, origin, operator, Intervals(operator, points.rows)).of_term(
        factors, 0
    )


def is_like_noise(structure: Structure, rows: Array) -> bool:
    """Whether a term gives distinct points independent values of one variance."""
    return not structure.correlated and bool(np.ptp(structure.total(rows, rows)) == 0)


def is_in_span(structure: Structure, rows: Array, basis: Array) -> bool:
    """Whether a term is made of features that a trend with these terms has already."""
    if structure.white or structure.full_rank or not structure.features:
        return False
    values = structure.features.at(rows)
    return bool((abs(detrended(values, basis)) <= 1e-11 * abs(values).max()).all())


def detrended(values: Array, basis: Array) -> Array:
    """What least squares on the rows of `basis` leaves, along the last axis."""
    if (basis[0] == 1).all():
        values = values - values.mean(axis=-1, keepdims=True)
        if len(basis) == 1:
            return values
    return values - np.linalg.lstsq(basis.T, values.T)[0].T @ basis


def independent_columns(matrix: Array, order: Sequence[int]) -> list[int]:
    """Those columns that are no combination of the ones before them in `order`."""
    chosen: list[int] = []
    for column in order if len(matrix) else ():
        if np.linalg.matrix_rank(matrix[:, [*chosen, column]]) > len(chosen):
            chosen.append(column)
    return chosen
