"""Means: a number, a function of the points, or a trend with unknown coefficients."""

from covary.means.functions import ConstantMean, MeanFunction, MeanLike, as_mean, combination
from covary.means.regressors import Regressors
from covary.means.trend import Trend

__all__ = [
    "ConstantMean",
    "MeanFunction",
    "MeanLike",
    "Regressors",
    "Trend",
    "as_mean",
    "combination",
]
