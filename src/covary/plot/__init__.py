"""Pictures. Each function draws on Matplotlib axes, new if none are given, and returns them."""

from covary.plot.fits import components, fit, maps, residuals, variogram
from covary.plot.processes import band, covariance, fields, paths

__all__ = [
    "band",
    "components",
    "covariance",
    "fields",
    "fit",
    "maps",
    "paths",
    "residuals",
    "variogram",
]
