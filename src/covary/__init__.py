"""Gaussian processes: write the model once, and get the fastest exact algorithm."""

from covary.errors import (
    ConflictError,
    CovaryError,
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
