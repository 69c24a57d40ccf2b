"""The public names. Use them from `covary` itself."""

from covary.checking import Report, check, check_consistency
from covary.diagnostics.ranking import Ranking, compare
from covary.diagnostics.variogram import Variogram, variogram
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
from covary.fitting.fit import fit, load
from covary.fitting.likelihood import Likelihood
from covary.fitting.many.each import Fits, fit_each
from covary.fitting.motions import MotionFit
from covary.fitting.noise import VaryingNoise
from covary.fitting.result import Fit
from covary.fitting.validation import Validation
from covary.inference.accuracy import Accuracy
from covary.inputs.grid import Grid
from covary.inputs.observables import Averages, Integrals, Outputs, Slopes, Together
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
from covary.means import Trend
from covary.parameters import Fixed, Param
from covary.planner import Plan, Vecchia
from covary.process import GP, Expansion, Marginal, Path, Posterior
from covary.wiener import (
    BrownianMotion,
    BrownianTree,
    GeometricBrownianMotion,
    LinearSDE,
    MeanReversion,
    RandomWalk,
    Volterra,
    wiener_increments,
    wiener_logpdf,
)

__all__ = [
    "GP",
    "RBF",
    "Accuracy",
    "Averages",
    "BrownianBridge",
    "BrownianMotion",
    "BrownianTree",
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
    "LinearSDE",
    "Marginal",
    "Matern",
    "MeanReversion",
    "MethodError",
    "ModelFileError",
    "MotionFit",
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
    "Volterra",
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
