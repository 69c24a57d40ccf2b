"""Learning parameters from data, judging the result, and keeping it."""

from covary.fitting.each import Fits, fit_each
from covary.fitting.empirical import Variogram, variogram
from covary.fitting.likelihood import Likelihood
from covary.fitting.noise import VaryingNoise
from covary.fitting.observations import Labels
from covary.fitting.ranking import Ranking, compare
from covary.fitting.result import Fit, fit, load
from covary.fitting.validation import Validation

__all__ = [
    "Fit",
    "Fits",
    "Labels",
    "Likelihood",
    "Ranking",
    "Validation",
    "Variogram",
    "VaryingNoise",
    "compare",
    "fit",
    "fit_each",
    "load",
    "variogram",
]
