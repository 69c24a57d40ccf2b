"""Pictures. Each function draws on Matplotlib axes, new if none are given, and returns them."""

from covary.plot.fits import fit, maps, residuals, variogram
from covary.plot.processes import band, covariance, fields, paths

__all__ = ["band", "covariance", "fields", "fit", "maps", "paths", "residuals", "variogram"]
