"""Predictions of observations that were left out, and their scores."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import Any

import numpy as np
lazy from scipy.special import erf

from covary.errors import InputError
from covary.fitting.model.observations import Observations
from covary.inference.conditional import Conditional
from covary.inference.data import Data
from covary.inference.finite_gp import FiniteGP
from covary.inputs.alignment import aligned
from covary.inputs.arrays import Array, Index, as_count, as_generator, ignore_underflow
from covary.inputs.frames import as_array
from covary.parameters import NoGradient


@dataclass(frozen=True, eq=False, repr=False)
class Validation:
    """Held-out predictions and their scores. Made by `Fit.loo` and `Fit.cross_validate`.

    With several outputs or with derivatives, index it by a name in `groups` to get scores in one
    unit.

    Attributes
    ----------
    y
        The observations. Shape (n,).
    mean, var
        The predictive mean and variance of each observation when it was left out, noise included.
        Shape (n,). Like `y`, they are NaN where it was unobserved.
    groups
        For each kind of observation, by name, a Boolean mask of its rows.

    Examples
    --------
    >>> import covary as cv
    >>> x, y = [1, 2, 3, 4], [1.0, 3.0, 2.0, 4.0]
    >>> gp = cv.GP(cv.Wiener(cv.Fixed(1.0)), mean=0)
    >>> fit = cv.fit(gp, x, y, noise=0)
    >>> round(fit.loo().rmse, 3)
    1.479
    """

    y: Array
    mean: Array
    var: Array
    groups: Mapping[str, Any] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Validation:
        if name not in self.groups:
            raise InputError(f"There is no group {name!r}. They are {', '.join(self.groups)}.")
        return self.take(self.groups[name])

    def take(self, rows: Any) -> Validation:
        """Restrict the predictions, and so the scores, to some rows.

        Parameters
        ----------
        rows
            A slice, an array of indices or a Boolean mask.

        Returns
        -------
        Validation
            The chosen rows, with no `groups`.

        Examples
        --------
        >>> import covary as cv
        >>> x, y = [1, 2, 3, 4], [1.0, 3.0, 2.0, 4.0]
        >>> gp = cv.GP(cv.Wiener(cv.Fixed(1.0)), mean=0)
        >>> fit = cv.fit(gp, x, y, noise=0)
        >>> round(fit.loo().take([1, 2]).rmse, 3)
        1.5
        """
        return Validation(self.y[rows], self.mean[rows], self.var[rows])

    def __repr__(self) -> str:
        if len(self.groups) > 1:
            return "\n".join(
                f"{name}: {self[name]}" for name in self.groups if np.isfinite(self[name].y).any()
            )
        return f"RMSE {self.rmse:.6g}, CRPS {self.crps:.6g}, 95% coverage {self.coverage:.1%}"

    @property
    def residuals(self) -> Array:
        """The standardised residuals, (y - mean) / sqrt(var). Standard normal under the model."""
        error = self.y - self.mean
        with np.errstate(divide="ignore"):
            return np.divide(error, np.sqrt(self.var), out=error, where=error != 0)

    @property
    def rmse(self) -> float:
        """The root mean squared error."""
        return math.sqrt(np.nanmean((self.y - self.mean) ** 2))

    @property
    @ignore_underflow
    def crps(self) -> float:
        """The mean continuous ranked probability score, in the units of y. Lower is better."""
        z = self.residuals
        spread = (math.sqrt(2) * np.exp(-0.5 * z * z) - 1) * np.sqrt(self.var / math.pi)
        return float(np.nanmean((self.y - self.mean) * erf(z / math.sqrt(2)) + spread))

    @property
    def nll(self) -> float:
        """The mean negative log predictive density, over the rows that are not determined."""
        free = self.var > 0
        terms = self.residuals[free] ** 2 + np.log(math.tau * self.var[free])
        return 0.5 * float(terms.mean()) if free.any() else math.nan

    @property
    def coverage(self) -> float:
        """The fraction of observations within their central 95% intervals."""
        z = self.residuals
        return float(np.mean(abs(z[~np.isnan(z)]) <= NormalDist().inv_cdf(0.975)))


def leave_one_out(prior: FiniteGP, y: Array) -> tuple[Array, Array]:
    """Each row's error and variance given all the others, for the cost of one gradient."""
    density, back = prior.vjp(y)
    solved, precision, _ = back(NoGradient())
    determined = prior.unique.rows_at(density.determined) & (prior.noise == 0)
    # These rows alone fix some of the weights, or so nearly that the precision has no digits.
    prior_precision = 1 / np.maximum(prior.noise + prior.latent_variance(), 1e-300)
    direct = np.flatnonzero(~determined & ~(precision > 1e-9 * prior_precision))
    with np.errstate(divide="ignore", invalid="ignore"):
        variance = np.where(determined, 0.0, 1 / precision)
        error = np.where(variance == 0, 0.0, solved * variance)
    for row in direct[: prior.problem.rank]:
        held = np.arange(len(y)) == row
        try:
            distribution = Conditional(Data(prior.subset(~held), y[~held]), prior.subset(held))
            error[row] = y[row] - distribution.mean.item()
            variance[row] = (distribution.latent_variance() + distribution.noise).item()
        except InputError:  # without it, the trend cannot be found
            error[row] = variance[row] = np.nan
    return error, variance


def folds_of(folds: Any, data: Observations, places: Array | None, seed: int) -> Index:
    """A fold for each row, counted from 0, or -1 if it is unobserved.

    They are boxes among any `places` of the rows, or else random.
    """
    seen, labels = data.seen, np.full(len(data), -1)
    if np.iterable(folds):
        folds = aligned(folds, data.points.axes, "folds", trailing=1, categories=True)
        folds = as_array(folds, "folds", categories=True)
        shape = data.points.shape
        if np.shape(folds) in (shape, shape[:1]):  # the values at a point may go together
            folds = np.ravel(folds).repeat(len(data) // np.size(folds))
        if np.shape(folds) != (len(data),):
            raise InputError(
                f"folds has shape {np.shape(folds)}. Give {shape[0]} labels, one a point."
            )
        labels[seen] = np.unique(np.asarray(folds)[seen].astype(str), return_inverse=True)[1]
        if labels.max() < 1:
            raise InputError("folds must have at least two different labels.")
        return labels
    count, rows = as_count(folds, "folds", least=2), np.flatnonzero(seen)
    if count > len(rows):
        raise InputError(f"There are {count} folds, but only {len(rows)} observations.")
    if places is not None:
        parts = _blocks(places, rows, count)
    else:
        parts = np.array_split(as_generator(seed).permutation(rows), count)
    for number, part in enumerate(parts):
        labels[part] = number
    return labels


def _blocks(points: Array, rows: Index, count: int) -> list[Index]:
    """Boxes with equally many rows, by cutting each across its relatively longest side."""
    if count == 1:
        return [rows]
    spans = np.ptp(points, axis=0)
    side = np.argmax(np.round(np.ptp(points[rows], axis=0) / np.where(spans, spans, 1), 9))
    rows, cut = (
        rows[np.argsort(points[rows, side], kind="stable")],
        len(rows) * (count // 2) // count,
    )
    return _blocks(points, rows[:cut], count // 2) + _blocks(points, rows[cut:], count - count // 2)
