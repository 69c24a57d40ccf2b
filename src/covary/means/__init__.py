"""Means: a number, a function of the points, or a trend with unknown coefficients."""

from covary.means.known import Mean, Trend, as_mean, mean_at
from covary.means.regressors import Regressors

__all__ = ["Mean", "Regressors", "Trend", "as_mean", "mean_at"]
