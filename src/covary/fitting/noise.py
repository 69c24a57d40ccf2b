"""Noise that is not one number: it differs between kinds of observation, or with the input."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

import numpy as np

from covary.errors import InputError
from covary.inputs.arrays import Array, Index, as_count
from covary.inputs.coercion import Inputs, as_points
from covary.inputs.functionals import VALUE, Functional
from covary.inputs.grid import Grid
from covary.inputs.noise import NoiseFunction
from covary.inputs.observables import resolved
from covary.inputs.points import Columns, Points

_MOST_TERMS = 200
_FLAGGED = 10**2  # times the median variance
_USUAL_TERMS, _USUAL_IN_ALL = 16, 32


@dataclass(frozen=True, repr=False)
class VaryingNoise(NoiseFunction):
    """Heteroscedastic noise, for `fit`'s `noise=`: a variance that changes with the input.

    The log variance is a constant plus a sum of Wiener processes, one along each input column, each
    expanded in cosines. Their amplitudes are estimated too, so the noise varies only as far as the
    data support. Beyond the range of the data it is constant.

    Parameters
    ----------
    terms
        The number of cosines for each column. The last has that many half periods across the data.
        By default 16, or fewer where there are several columns or kinds of observation.
    columns
        The indices of the input columns that the noise depends on. By default, all.

    Examples
    --------
    >>> import covary as cv
    >>> import numpy as np
    >>> x = np.linspace(0, 1, 100)
    >>> y = 5 * x + np.random.default_rng(0).normal(scale=0.05 + 0.5 * x)
    >>> fit = cv.fit(cv.Wiener(), x, y, noise=cv.VaryingNoise(terms=4))
    >>> bool(fit.noise([0.1]) < fit.noise([0.9]))
    True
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

    def of_rows(self, points: Points) -> Array:
        raise InputError(
            f"noise must be a number, or one per point; got {self!r}. "
            "For noise that varies, give VaryingNoise() to fit, and then use fit.noise."
        )

    def across(self, points: Points) -> LogNoiseBasis:
        count, x = len(points.columns), points.from_origin
        chosen = range(count) if self.columns is None else self.columns
        if max(chosen, default=0) >= count:
            raise InputError(
                f"{self!r} asks for column {max(chosen)}, but the last input column is {count - 1}."
            )
        columns = [column for column in dict.fromkeys(chosen) if np.ptp(x[:, column])]
        noise_groups = observation_groups(points)[0]
        curves = len(columns) * len(noise_groups)
        terms = self.terms or int(np.clip(_USUAL_IN_ALL // max(1, curves), 2, _USUAL_TERMS))
        if terms * curves > _MOST_TERMS:
            raise InputError(
                f"{self!r} has {terms * curves:,} terms in all, and the limit is "
                f"{_MOST_TERMS}. Take fewer, or choose its columns=."
            )
        return LogNoiseBasis(
            columns, x[:, columns].min(axis=0), x[:, columns].max(axis=0), terms, noise_groups
        )


class LogNoiseBasis(NamedTuple):
    """The Karhunen-Loève terms of a centred Wiener process in each column, flat beyond the data."""

    columns: Sequence[int]
    low: Array
    high: Array
    terms: int
    noise_groups: Sequence[Functional]
    """Each has waves of its own."""

    @property
    def rank(self) -> int:
        return self.terms * len(self.columns) * len(self.noise_groups)

    def at(self, points: Points) -> Array:
        """Shape (rank, points)."""
        places = (points.from_origin[:, self.columns] - self.low) / (self.high - self.low)
        turns = np.arange(1, self.terms + 1)[:, None]
        waves = np.cos(np.pi * turns * places.clip(0, 1).T[:, None]) / turns
        in_group = (
            observation_groups(points, self.noise_groups)[1]
            == np.arange(len(self.noise_groups))[:, None]
        )
        return (waves * in_group[:, None, None]).reshape(self.rank, len(points))


@dataclass(frozen=True, eq=False, repr=False)
class FittedNoise(NoiseFunction):
    """A fitted noise variance that depends on the input or on the kind of observation.

    It is the `noise` of such a `Fit`. Call it on points to get the variance at each, or pass it as
    `noise=`.

    Attributes
    ----------
    levels
        The variance for each kind of observation. If the noise varies, its geometric mean.
    columns, outputs
        The data's input columns, and the names of any outputs.
    waves
        The cosine basis of the log variance, or None if the noise does not vary with the input.
    weights, spreads
        The coefficients of the `waves`, and the standard deviation of each under its prior.
    added
        For each kind of observation, an additional variance that does not vary.
    """

    levels: Mapping[Functional, float]
    columns: Columns
    outputs: Sequence[str]
    waves: LogNoiseBasis | None = None
    weights: Array | None = None
    spreads: Array | None = None
    added: Mapping[Functional, float] | None = None

    def __repr__(self) -> str:
        named = (
            f"{name_of(functional, self.outputs)} {level:.6g}"
            for functional, level in self.levels.items()
        )
        return f"<Noise{', which varies' * bool(self.waves)}: {', '.join(named)}>"

    def __call__(self, x: Inputs | Grid) -> Array:
        """The noise variance at the points `x`, with shape (n,) or the grid's, then any outputs."""
        given = x if isinstance(x, Grid) else as_points(x)
        rows = resolved(given.matched_to(self.columns, "x", "the data"), VALUE, self.outputs)
        return self.of_rows(as_points(rows)).reshape(rows.shape)

    def of_rows(self, points: Points) -> Array:
        """One a row, for rows whose outputs are numbers."""
        noise_groups, groups = observation_groups(points)
        if unknown := [
            noise_group for noise_group in noise_groups if noise_group not in self.levels
        ]:
            raise InputError(
                f"The data had no observations like these ({name_of(unknown[0], self.outputs)}), "
                "so their noise is not known. Use fit.posterior(x, noise=...), which can also be "
                "conditioned."
            )
        noise = np.array([self.levels[noise_group] for noise_group in noise_groups])[groups]
        if self.waves and self.weights is not None:
            noise *= np.exp(
                self.weights @ self.waves.at(points.matched_to(self.columns, "x", "the data"))
            )
        return (
            noise + np.array([self.added[noise_group] for noise_group in noise_groups])[groups]
            if self.added
            else noise
        )


def typical_variance(variances: Array) -> float:
    """The mean, without the huge error bars by which catalogues flag bad rows."""
    if not variances.any():
        return 0.0
    return float(variances[variances <= _FLAGGED * np.median(variances[variances > 0])].mean())


def observation_groups(
    points: Points, noise_groups: Sequence[Functional] = ()
) -> tuple[list[Functional], Index]:
    """The noise groups of some rows, after any given ones, and each row's place among them."""
    of_functionals = [functional.noise_group for functional in points.operator.functionals]
    distinct = list(dict.fromkeys([*noise_groups, *of_functionals]))
    return distinct, np.array([distinct.index(noise_group) for noise_group in of_functionals])[
        points.functional_numbers
    ]


def name_of(noise_group: Functional, outputs: Sequence[str]) -> str:
    """Such as "value", "slope_0" or "zinc.integral"."""
    parts = [
        *[outputs[noise_group.output] if isinstance(noise_group.output, int) else ""]
        * bool(outputs),
        *["slope_" + "_".join(map(str, noise_group.axes))] * bool(noise_group.axes),
        *["integral"] * bool(noise_group.measure),
    ]
    return ".".join(parts) or "value"
