"""Tools for the Wiener process and its family."""

from covary.wiener.motions import BrownianMotion, GeometricBrownianMotion, MeanReversion, Motion
from covary.wiener.walk import RandomWalk, wiener_increments, wiener_logpdf

__all__ = [
    "BrownianMotion",
    "GeometricBrownianMotion",
    "MeanReversion",
    "Motion",
    "RandomWalk",
    "wiener_increments",
    "wiener_logpdf",
]
