"""Covariance functions: one class and one formula each, with its domain and its structure."""

from covary.kernels.base import Constant, Kernel
from covary.kernels.basic import Linear, White
from covary.kernels.coregional import Coregional
from covary.kernels.custom import Custom
from covary.kernels.fractional import FractionalBrownian, FractionalNoise
from covary.kernels.matern import Matern, OrnsteinUhlenbeck
from covary.kernels.periodic import Cosine, Oscillator, Periodic
from covary.kernels.radial import RBF, RationalQuadratic, Spherical
from covary.kernels.wiener import BrownianBridge, IntegratedWiener, Wiener

__all__ = [
    "RBF",
    "BrownianBridge",
    "Constant",
    "Coregional",
    "Cosine",
    "Custom",
    "FractionalBrownian",
    "FractionalNoise",
    "IntegratedWiener",
    "Kernel",
    "Linear",
    "Matern",
    "OrnsteinUhlenbeck",
    "Oscillator",
    "Periodic",
    "RationalQuadratic",
    "Spherical",
    "White",
    "Wiener",
]
