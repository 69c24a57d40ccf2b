"""The empirical variogram of some data, beside that of a model."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.spatial import KDTree

from covary.errors import InputError
from covary.fitting.model.observations import Observations, as_observations
from covary.fitting.result import Fit
from covary.inputs.arrays import Array, Index, as_count, ignore_underflow
from covary.inputs.coercion import Inputs
from covary.inputs.grid import Grid
from covary.kernels.geometry import on_globe
from covary.kernels.terms import globe_of
from covary.kernels.transformed import accept
from covary.means import as_mean
from covary.parameters import positive
from covary.structures import Formula
from covary.structures.matrices import weighted_sums

_MOST_PAIRS, _MOST_REGRESSED = 2_000_000, 3_000
_MOST_BINS = 1_000_000


@dataclass(frozen=True, eq=False)
class Variogram:
    """An empirical semivariogram. Made by `variogram`.

    Each array has one entry for each distance bin that holds any pairs of points.

    Attributes
    ----------
    distance
        The mean distance between the two points of a pair.
    semivariance
        Half the mean squared difference between their values.
    pairs
        The number of pairs.
    model
        The semivariance that a fitted model expects of the same pairs, noise included. None without
        a fit.
    in_km
        Whether the distances are chords of the globe, in kilometres.

    Examples
    --------
    >>> import covary as cv
    >>> result = cv.variogram([0, 1, 2, 3], [0, 1, 0, 1], reach=2.5)
    >>> result.distance, result.pairs
    (array([1., 2.]), array([3, 2]))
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
    """The empirical semivariogram of data, ``variogram(x, y)``, or of a fit, ``variogram(fit)``.

    It is Matheron's estimator: in each bin of distances, the mean of ``(y[i] - y[j])**2 / 2`` over
    the pairs of points i and j. Past two million pairs, it takes a fixed random sample of them.

    Parameters
    ----------
    source
        The input points, of shape (n,) or (n, d), a `Grid`, or a `Fit`. For a fit, the values are
        its data less its mean or trend, and the result has the model's semivariance too.
    y
        The observations, of shape (n,). Leave it out with a fit.
    bins
        The number of distance bins, which have equal widths.
    reach
        The largest distance. By default, a third of the diagonal of the data's bounding box.
    lonlat
        Whether the two columns are longitude and latitude in degrees. Distances are then chords in
        kilometres. A fit whose kernel is on the globe implies it.
    output
        For a multi-output fit, the name or index of the output. By default, the first.

    Returns
    -------
    Variogram
        The distance, semivariance and number of pairs in each bin that is not empty.

    Examples
    --------
    >>> import covary as cv
    >>> cv.variogram([0, 1, 2, 3], [0, 1, 0, 1], reach=2.5).semivariance
    array([0.5, 0. ])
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
        globe, mean = globe_of(fit.gp.kernel), as_mean(fit.gp.mean)
        values, columns = values - mean.at(points), globe or fit.input_columns
        lonlat = lonlat or bool(globe)
        if regressors := mean.regressors(points, globe=globe):
            terms = regressors.basis(points.rows).values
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
        formula = kernel.kept_structure(rows.shape[1]).total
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
    order = np.random.default_rng(0).permutation(len(places))
    trial = KDTree(places[order[:2000]])
    share = trial.count_neighbors(trial, reach) / trial.n**2
    chosen = order[: int(np.sqrt(2 * _MOST_PAIRS / share)) + 1]
    left, right = chosen[KDTree(places[chosen]).query_pairs(reach, output_type="ndarray")].T
    return left, right
