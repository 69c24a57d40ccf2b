"""The empirical variogram of some data, beside that of a model."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from covary.errors import InputError
from covary.fitting.observations import Observations, as_observations
from covary.fitting.result import Fit
from covary.fitting.terms import detrended
from covary.inputs import Array, Index, as_count
from covary.kernels.geometry import on_globe
from covary.kernels.read import accept
from covary.lattice import Grid
from covary.means import Regressors, Trend, mean_at
from covary.parameters import positive
from covary.points import Inputs

_MOST_PAIRS = 2_000_000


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
    data = (
        Observations(source.points, source.y, source.yerr**2, source.labels)
        if isinstance(source, Fit)
        else as_observations(source, np.asarray(y), None)
    )
    chosen = fit.rows_of(output) if fit else data.seen
    if not fit and not data.points.scheme.is_plain:
        raise InputError("A variogram needs plain points, or a fit.")
    data = data.take(chosen)
    points, values, columns = data.points, data.y, list(range(len(data.points.columns)))
    if fit:
        values, columns = values - mean_at(fit.gp.mean, points), fit.input_columns
        if isinstance(fit.gp.mean, Trend):
            values = detrended(values, Regressors(fit.gp.mean, points).basis(points.rows).values)
        for leaf, seen in fit.gp.kernel.leaves(range(len(points.columns))):
            if getattr(leaf, "lonlat", None):
                lonlat, columns = True, list(seen)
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
    distances, bins = (
        np.linalg.norm(places[left] - places[right], axis=1),
        as_count(bins, "bins", least=1),
    )
    place = np.minimum(distances * (bins / (reach or 1)), bins - 1).astype(np.intp)
    counts = np.bincount(place, minlength=bins)

    def binned(each: Array) -> Array:
        return np.bincount(place, each, bins)[counts > 0] / counts[counts > 0]

    expected = None
    if fit and len(left):
        kernel, rows = accept(fit.gp.kernel, points)
        formula = kernel.structure(rows.shape[1]).total
        own = formula(rows, rows) + data.errors + fit.noise_of_rows[chosen]
        expected = binned(0.5 * (own[left] + own[right]) - formula(rows[left], rows[right]))
    found = binned(0.5 * (values[left] - values[right]) ** 2)
    return Variogram(binned(distances), found, counts[counts > 0], expected, lonlat)


def _pairs(places: Array, reach: float) -> tuple[Index, Index]:
    """Those within reach: all, or all among as many random points as keep their number down."""
    from scipy.spatial import KDTree

    order = np.random.default_rng(0).permutation(len(places))
    trial = KDTree(places[order[:2000]])
    share = trial.count_neighbors(trial, reach) / trial.n**2
    chosen = order[: int(np.sqrt(2 * _MOST_PAIRS / share)) + 1]
    left, right = chosen[KDTree(places[chosen]).query_pairs(reach, output_type="ndarray")].T
    return left, right
