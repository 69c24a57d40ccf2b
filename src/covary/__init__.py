"""Gaussian processes: write the model once, and get the fastest exact algorithm."""

import importlib
from types import ModuleType

from covary.checking import Report, check, check_consistency
from covary.errors import (
    ConflictError,
    CovaryError,
    DeviceError,
    DomainError,
    FitWarning,
    InputError,
    KernelError,
    MethodError,
    ModelFileError,
    TooLargeError,
)
from covary.fitting import (
    Fit,
    Fits,
    Likelihood,
    Ranking,
    Validation,
    Variogram,
    VaryingNoise,
    compare,
    fit,
    fit_each,
    load,
    variogram,
)
from covary.kernels import (
    RBF,
    BrownianBridge,
    Constant,
    Coregional,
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
from covary.lattice import Grid
from covary.means import Trend
from covary.observables import Averages, Integrals, Outputs, Slopes, Together
from covary.parameters import Fixed, Param
from covary.planner import Plan
from covary.process import GP, Expansion, Marginal, Path, Posterior
from covary.process.accuracy import Accuracy
from covary.solvers.vecchia import Vecchia
from covary.wiener import (
    BrownianMotion,
    GeometricBrownianMotion,
    MeanReversion,
    RandomWalk,
    wiener_increments,
    wiener_logpdf,
)

__version__ = "0.2.0"

__all__ = [
    "GP",
    "RBF",
    "Accuracy",
    "Averages",
    "BrownianBridge",
    "BrownianMotion",
    "ConflictError",
    "Constant",
    "Coregional",
    "Cosine",
    "CovaryError",
    "Custom",
    "DeviceError",
    "DomainError",
    "Expansion",
    "Fit",
    "FitWarning",
    "Fits",
    "Fixed",
    "FractionalBrownian",
    "FractionalNoise",
    "GeometricBrownianMotion",
    "Grid",
    "InputError",
    "Integrals",
    "IntegratedWiener",
    "Kernel",
    "KernelError",
    "Likelihood",
    "Linear",
    "Marginal",
    "Matern",
    "MeanReversion",
    "MethodError",
    "ModelFileError",
    "OrnsteinUhlenbeck",
    "Oscillator",
    "Outputs",
    "Param",
    "Path",
    "Periodic",
    "Plan",
    "Posterior",
    "RandomWalk",
    "Ranking",
    "RationalQuadratic",
    "Report",
    "Slopes",
    "Spherical",
    "Together",
    "TooLargeError",
    "Trend",
    "Validation",
    "Variogram",
    "VaryingNoise",
    "Vecchia",
    "White",
    "Wiener",
    "check",
    "check_consistency",
    "compare",
    "fit",
    "fit_each",
    "load",
    "variogram",
    "wiener_increments",
    "wiener_logpdf",
]


def __getattr__(name: str) -> ModuleType:
    if name in ("dask", "plot", "sklearn"):  # these are slow to import
        return importlib.import_module(f"covary.{name}")
    raise AttributeError(f"module 'covary' has no attribute {name!r}")
