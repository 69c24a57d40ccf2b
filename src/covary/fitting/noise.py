"""Noise that is not one number: it differs between kinds of observation, or with the input."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

import numpy as np

from covary.errors import InputError
from covary.inputs import Array, Index, as_count
from covary.lattice import Grid
from covary.observables import resolved
from covary.points import Columns, Inputs, Points, as_points
from covary.readings import VALUE, Kind

_MOST_TERMS = 200
_FLAGGED = 10**2  # times the median variance
_USUAL_TERMS, _USUAL_IN_ALL = 16, 32


@dataclass(frozen=True, repr=False)
class VaryingNoise:
    """For `noise=`: a variance that changes with the input, as far as the data show that.

    Its logarithm is a sum of Wiener processes, one along each column, whose sizes are learned too.

    Parameters
    ----------
    terms
        How many cosines make up each. The last has that many half waves across the data. Left
        out, 16, or fewer where there are several columns.
    columns
        Those that it depends on. Left out, all.
    """

    terms: int | None = None
    _: KW_ONLY
    columns: Sequence[int] | None = None

    def __post_init__(self) -> None:
        if self.terms is not None:
            vars(self)["terms"] = as_count(self.terms, "VaryingNoise's terms", least=1)
        if self.columns is not None:
            listed = np.ravel(self.columns).tolist()
            vars(self)["columns"] = tuple(
                as_count(c, "each of VaryingNoise's columns") for c in listed
            )

    def __repr__(self) -> str:
        given = [f"{name}={value}" for name, value in vars(self).items() if value is not None]
        return f"VaryingNoise({', '.join(given)})"

    def across(self, points: Points) -> "Waves":
        count, x = len(points.columns), points.from_origin
        chosen = range(count) if self.columns is None else self.columns
        if max(chosen, default=0) >= count:
            raise InputError(
                f"{self!r} asks for column {max(chosen)}, but the last input column is {count - 1}."
            )
        columns = [column for column in dict.fromkeys(chosen) if np.ptp(x[:, column])]
        units = units_of(points)[0]
        curves = len(columns) * len(units)
        terms = self.terms or int(np.clip(_USUAL_IN_ALL // max(1, curves), 2, _USUAL_TERMS))
        if terms * curves > _MOST_TERMS:
            raise InputError(
                f"{self!r} has {terms * curves:,} terms in all, and the limit is "
                f"{_MOST_TERMS}. Take fewer, or choose its columns=."
            )
        return Waves(columns, x[:, columns].min(axis=0), x[:, columns].max(axis=0), terms, units)


class Waves(NamedTuple):
    """The Karhunen-Loève terms of a centred Wiener process in each column, flat beyond the data."""

    columns: Sequence[int]
    low: Array
    high: Array
    terms: int
    units: Sequence[Kind]
    """Each has waves of its own."""

    @property
    def rank(self) -> int:
        return self.terms * len(self.columns) * len(self.units)

    def at(self, points: Points) -> Array:
        """Shape (rank, points)."""
        places = (points.from_origin[:, self.columns] - self.low) / (self.high - self.low)
        turns = np.arange(1, self.terms + 1)[:, None]
        waves = np.cos(np.pi * turns * places.clip(0, 1).T[:, None]) / turns
        is_own = units_of(points, self.units)[1] == np.arange(len(self.units))[:, None]
        return (waves * is_own[:, None, None]).reshape(self.rank, len(points))


@dataclass(frozen=True, eq=False, repr=False)
class FittedNoise:
    """Call it on points for its variance there, or give it as `noise=`.

    Attributes
    ----------
    levels
        For each kind of observation. If the noise varies, that is its geometric mean.
    weights, spreads
        Those of the `waves`, and the standard deviation of each under its prior.
    added
        For each kind, a variance that does not vary.
    """

    levels: Mapping[Kind, float]
    columns: Columns
    outputs: Sequence[str]
    waves: Waves | None = None
    weights: Array | None = None
    spreads: Array | None = None
    added: Mapping[Kind, float] | None = None

    def __repr__(self) -> str:
        named = (
            f"{name_of(kind, self.outputs)} {level:.6g}" for kind, level in self.levels.items()
        )
        return f"<Noise{', which varies' * bool(self.waves)}: {', '.join(named)}>"

    def __call__(self, x: Inputs | Grid) -> Array:
        given = x if isinstance(x, Grid) else as_points(x)
        rows = resolved(given.matched_to(self.columns, "x", "the data"), VALUE, self.outputs)
        return self.of_rows(as_points(rows)).reshape(rows.shape)

    def of_rows(self, points: Points) -> Array:
        """One a row, for rows whose outputs are numbers."""
        units, groups = units_of(points)
        if unknown := [unit for unit in units if unit not in self.levels]:
            raise InputError(
                f"The data had no observations like these ({name_of(unknown[0], self.outputs)}), "
                "so their noise is not known. Use fit.posterior(x, noise=...), which can also be "
                "conditioned."
            )
        noise = np.array([self.levels[unit] for unit in units])[groups]
        if self.waves and self.weights is not None:
            noise *= np.exp(
                self.weights @ self.waves.at(points.matched_to(self.columns, "x", "the data"))
            )
        return (
            noise + np.array([self.added[unit] for unit in units])[groups] if self.added else noise
        )


def typical_variance(variances: Array) -> float:
    """The mean, without the huge error bars by which catalogues flag bad rows."""
    if not variances.any():
        return 0.0
    return float(variances[variances <= _FLAGGED * np.median(variances[variances > 0])].mean())


def units_of(points: Points, units: Sequence[Kind] = ()) -> tuple[list[Kind], Index]:
    """The different units of some rows, after any given ones, and each row's place among them."""
    own = [kind.unit for kind in points.scheme.kinds]
    distinct = list(dict.fromkeys([*units, *own]))
    return distinct, np.array([distinct.index(unit) for unit in own])[points.kind_numbers]


def name_of(unit: Kind, outputs: Sequence[str]) -> str:
    """Such as "value", "slope_0" or "zinc.integral"."""
    parts = [
        *[outputs[unit.output] if isinstance(unit.output, int) else ""] * bool(outputs),
        *["slope_" + "_".join(map(str, unit.axes))] * bool(unit.axes),
        *["integral"] * bool(unit.measure),
    ]
    return ".".join(parts) or "value"
