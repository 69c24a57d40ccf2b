"""The empirical variogram of some data, beside that of a model."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike

from covary.errors import InputError
from covary.fitting.model.observations import Observations, as_observations
from covary.fitting.result import Fit
from covary.inputs.arrays import Array, Index, as_count, ignore_underflow
from covary.inputs.coercion import Inputs
from covary.inputs.grid import Grid
from covary.kernels.geometry import on_globe
from covary.kernels.terms import globe_of
from covary.kernels.transformed import accept
from covary.means import Regressors, Trend, mean_at
from covary.parameters import positive
from covary.structures import Formula
from covary.structures.matrices import weighted_sums

_MOST_PAIRS, _MOST_REGRESSED = 2_000_000, 3_000
_MOST_BINS = 1_000_000


@dataclass(frozen=True, eq=False)
class Variogram:
    """One entry a bin of distances that has any pairs.

    Attributes
    ----------
    distance, semivariance, pairs
        The pairs' mean distance, half their mean squared difference, and their number.
    model
        What a fitted model expects of the same pairs, noise included. None without one.
    in_km
        Whether distances are chords of the globe.
    """

    distance: Array
    semivariance: Array
    pairs: Index
    model: Array | None = None
    in_km: bool = False


@ignore_underflow
def variogram(
    source: Fit | Inputs | Grid,
    y: ArrayLike | None = None,
    *,
    bins: int = 15,
    reach: float | None = None,
    lonlat: bool = False,
    output: int | str | None = None,
) -> Variogram:
    """Of ``variogram(x, y)``, or of a fit's data less its mean or trend: ``variogram(fit)``.

    It goes as far as `reach`, or a third of the data's diagonal. Past two million pairs, it takes
    a fixed random sample of them. Of several outputs it takes one, or the first.
    """
    fit = source if isinstance(source, Fit) else None
    if (fit is None) == (y is None):
        raise InputError("Give variogram a fit, or x and y.")
    if (bins := as_count(bins, "bins", least=1)) > _MOST_BINS:
        raise InputError(f"bins can be at most {_MOST_BINS:,}; got {bins:,}.")
    data = (
        Observations(source.points, source.y, source.yerr**2, source.labels)
        if isinstance(source, Fit)
        else as_observations(source, y, None)  # type: ignore[arg-type]
    )
    chosen = fit.rows_of(output) if fit else data.seen
    if not fit and not data.points.operator.is_plain:
        raise InputError("A variogram needs plain points, or a fit.")
    if fit and not chosen.any():
        raise InputError("A variogram needs values or averages, and not only slopes or integrals.")
    data = data.take(chosen)
    points, values, columns = data.points, data.y, list(range(len(data.points.columns)))
    trend = None
    if fit:
        globe = globe_of(fit.gp.kernel)
        values, columns = values - mean_at(fit.gp.mean, points), globe or fit.input_columns
        lonlat = lonlat or bool(globe)
        if isinstance(fit.gp.mean, Trend):
            terms = Regressors(fit.gp.mean, points, globe=globe).basis(points.rows).values
            trend = _Detrending(terms[1:]) if len(terms) > 1 else None  # a level changes nothing
            values = trend.of(values) if trend else values
    if len(values) < 2 or (lonlat and len(columns) != 2):
        raise InputError(
            "A variogram needs two observations or more, and lonlat needs two columns."
        )
    places = on_globe(points.values[:, columns]) if lonlat else points.from_origin[:, columns]
    reach = (
        float(np.linalg.norm(np.ptp(places, axis=0))) / 3
        if reach is None
        else positive(reach, "reach")
    )

    left, right = _pairs(places, reach)
    distances = np.linalg.norm(places[left] - places[right], axis=1)
    place = np.minimum(distances * (bins / (reach or 1)), bins - 1).astype(np.intp)
    counts = np.bincount(place, minlength=bins)

    def binned(each: Array) -> Array:
        return np.bincount(place, each, bins)[counts > 0] / counts[counts > 0]

    expected = None
    if fit and len(left):
        kernel, rows = accept(fit.gp.kernel, points)
        formula = kernel.structure(rows.shape[1]).total
        noise = data.errors + fit.noise_of_rows[chosen]
        variance = formula(rows, rows) + noise
        halves = 0.5 * (variance[left] + variance[right]) - formula(rows[left], rows[right])
        expected = binned(halves - (trend.loss(formula, rows, noise, left, right) if trend else 0))
    found = binned(0.5 * (values[left] - values[right]) ** 2)
    return Variogram(binned(distances), found, counts[counts > 0], expected, lonlat)


class _Detrending:
    """By least squares on some terms and a level, at all the rows or at a fixed sample of many."""

    def __init__(self, terms: Array) -> None:
        self._rows = np.random.default_rng(0).permutation(terms.shape[1])[:_MOST_REGRESSED]
        self._terms, selected = terms, terms[:, self._rows]
        self._weights = np.linalg.pinv((selected - selected.mean(axis=1, keepdims=True)).T)

    def of(self, values: Array) -> Array:
        return values - self._weights @ values[self._rows] @ self._terms

    def loss(self, formula: Formula, rows: Array, noise: Array, left: Index, right: Index) -> Array:
        """How much that takes from each pair's semivariance, in the mean."""
        chosen_rows, used = self._rows, np.union1d(self._rows, np.append(left, right))
        shared = np.zeros(self._terms.shape)  # each coefficient's covariance with each value
        shared[:, used] = weighted_sums(formula, rows[chosen_rows], self._weights, rows[used])
        shared[:, chosen_rows] += self._weights * noise[chosen_rows]
        shared -= 0.5 * shared[:, chosen_rows] @ self._weights.T @ self._terms
        parts = zip(self._terms, shared, strict=True)
        return reduce(np.add, ((a[left] - a[right]) * (b[left] - b[right]) for a, b in parts))


def _pairs(places: Array, reach: float) -> tuple[Index, Index]:
    """Those within reach: all, or all among as many random points as keep their number down."""
    from scipy.spatial import KDTree

    order = np.random.default_rng(0).permutation(len(places))
    trial = KDTree(places[order[:2000]])
    share = trial.count_neighbors(trial, reach) / trial.n**2
    chosen = order[: int(np.sqrt(2 * _MOST_PAIRS / share)) + 1]
    left, right = chosen[KDTree(places[chosen]).query_pairs(reach, output_type="ndarray")].T
    return left, right
