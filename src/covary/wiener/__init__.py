"""Tools for the Wiener process and its family."""

from covary.wiener.motions import (
    BrownianMotion,
    GeometricBrownianMotion,
    LinearSDE,
    MeanReversion,
    Motion,
)
from covary.wiener.tree import BrownianTree
from covary.wiener.volterra import Volterra
from covary.wiener.walk import RandomWalk, wiener_increments, wiener_logpdf

__all__ = [
    "BrownianMotion",
    "BrownianTree",
    "GeometricBrownianMotion",
    "LinearSDE",
    "MeanReversion",
    "Motion",
    "RandomWalk",
    "Volterra",
    "wiener_increments",
    "wiener_logpdf",
]
