"""What a row takes of a process: its value, a derivative, an average, a component or an output.

All are linear in the process. Rows carry their kind in further columns, so that whatever sorts,
joins or solves rows serves them all.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from covary.errors import InputError
from covary.inputs.arrays import Array, Index

Axes = tuple[int, ...]

MEAN = -1
"""Stands for the mean among the numbers of a kernel's terms."""


class Functional(NamedTuple):
    """
    Attributes
    ----------
    axes
        The columns that it is differentiated along, sorted, with repeats.
    over
        The columns that it is averaged over.
    measure
        The columns whose widths then multiply it, which makes an integral.
    output
        Which of several, by number or name.
    terms
        Those that it takes of the kernel, once that is multiplied out. None stands for all.
    numbered
        Further `axes` that were asked for by number. That counts among the columns of the model,
        so they join the others only once the points have been put in its order.
    """

    axes: Axes = ()
    over: Axes = ()
    measure: Axes = ()
    output: int | str | None = None
    terms: frozenset[int] | None = None
    numbered: Axes = ()

    def of(self, inner: Functional) -> Functional:
        """This functional of a process that is itself a functional, at points."""
        if None not in (self.output, inner.output):
            raise InputError(f"This process is the output {inner.output!r}, and has no others.")
        terms = [each for each in (self.terms, inner.terms) if each is not None]
        return self._replace(
            axes=tuple(sorted(self.axes + inner.axes)),
            numbered=self.numbered + inner.numbered,
            output=inner.output if self.output is None else self.output,
            terms=frozenset.intersection(*terms) if terms else None,
        )

    def reordered(self, order: list[int]) -> Functional:
        """For the columns taken in this order."""
        axes, over, measure = (tuple(sorted(map(order.index, each))) for each in self[:3])
        return self._replace(axes=axes, over=over, measure=measure)

    def on_term(self, term: int) -> Functional | None:
        """What it does to one term, or to the mean. None if it leaves that out."""
        is_taken = self.terms is None or term in self.terms
        return Functional(self.axes, self.over, self.measure) if is_taken else None

    @property
    def noise_group(self) -> Functional:
        """The same for all kinds whose values can be compared."""
        return Functional(self.axes, measure=self.measure, output=self.output)


VALUE = Functional()


@dataclass(frozen=True)
class ObservationOperator:
    """The columns of rows: a point or a box's upper corner, any lower corner, and a kind's number.

    Rows that are all plain values have only the first.
    """

    columns: int
    functionals: tuple[Functional, ...] = (VALUE,)

    @property
    def is_plain(self) -> bool:
        return self.functionals == (VALUE,)

    @property
    def has_boxes(self) -> bool:
        return any(functional.over or functional.measure for functional in self.functionals)

    def rows(self, upper: Array, lower: Array, numbers: Index) -> Array:
        if self.is_plain:
            return upper
        return np.column_stack([upper, *[lower] * self.has_boxes, numbers])

    def upper(self, rows: Array) -> Array:
        return rows[..., : self.columns]

    def lower(self, rows: Array) -> Array:
        return rows[..., self.columns : -1] if self.has_boxes else self.upper(rows)

    def numbers(self, rows: Array) -> Index:
        if self.is_plain:
            return np.zeros(rows.shape[:-1], np.intp)
        return rows[..., -1].astype(np.intp)

    def size(self, rows: Array, functional: Functional) -> Array:
        """What the average is multiplied by."""
        if not functional.measure:
            return np.ones((1,) * (rows.ndim - 1))
        return (self.upper(rows) - self.lower(rows))[..., functional.measure].prod(axis=-1)

    def __or__(self, other: ObservationOperator) -> ObservationOperator:
        return ObservationOperator(
            self.columns, tuple(dict.fromkeys(self.functionals + other.functionals))
        )

    def adopt(self, rows: Array, old: ObservationOperator) -> Array:
        """Rows of an operator whose functionals are all among these."""
        if old == self:
            return rows
        renumbered = np.array(
            [self.functionals.index(functional) for functional in old.functionals]
        )
        return self.rows(old.upper(rows), old.lower(rows), renumbered[old.numbers(rows)])


def groups(numbers: Index) -> Iterator[tuple[int, Index | slice]]:
    """Each small whole number that occurs, and where."""
    for number in np.bincount(numbers).nonzero()[0].tolist():
        where = (numbers == number).nonzero()[0]
        is_run = where[-1] - where[0] < len(where)
        yield number, slice(where[0], where[-1] + 1) if is_run else where
