"""Gaussian processes: write the model once, and get the fastest exact algorithm."""

import importlib
from types import ModuleType

from covary.checking import Report, check, check_consistency
from covary.errors import (
    ConflictError,
    CovaryError,
    DomainError,
    InputError,
    KernelError,
    MethodError,
    TooLargeError,
)
from covary.kernels import (
    RBF,
    BrownianBridge,
    Constant,
    Cosine,
    Custom,
    FractionalBrownian,
    FractionalNoise,
    IntegratedWiener,
    Kernel,
    Linear,
    Matern,
    OrnsteinUhlenbeck,
    Oscillator,
    Periodic,
    RationalQuadratic,
    Spherical,
    White,
    Wiener,
)
from covary.planner import Plan
from covary.process import GP, Marginal, Posterior
from covary.wiener import RandomWalk, wiener_increments, wiener_logpdf

__version__ = "0.1.0"

__all__ = [
    "GP",
    "RBF",
    "BrownianBridge",
    "ConflictError",
    "Constant",
    "Cosine",
    "CovaryError",
    "Custom",
    "DomainError",
    "FractionalBrownian",
    "FractionalNoise",
    "InputError",
    "IntegratedWiener",
    "Kernel",
    "KernelError",
    "Linear",
    "Marginal",
    "Matern",
    "MethodError",
    "OrnsteinUhlenbeck",
    "Oscillator",
    "Periodic",
    "Plan",
    "Posterior",
    "RandomWalk",
    "RationalQuadratic",
    "Report",
    "Spherical",
    "TooLargeError",
    "White",
    "Wiener",
    "check",
    "check_consistency",
    "wiener_increments",
    "wiener_logpdf",
]


def __getattr__(name: str) -> ModuleType:
    if name == "plot":  # Matplotlib is slow to import, so it waits until it is used
        return importlib.import_module("covary.plot")
    raise AttributeError(f"module 'covary' has no attribute {name!r}")
