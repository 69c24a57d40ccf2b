"""The Matérn family, and the Ornstein-Uhlenbeck process, which is its roughest Markov member."""

import math

import numpy as np
lazy from scipy.special import k0

from covary.inputs.arrays import Array
from covary.kernels import bessel
from covary.kernels.distance import capped
from covary.kernels.leaf import FormulaKernel
from covary.kernels.radial import Radial
from covary.parameters import (
    RATE,
    VOLATILITY,
    Search,
    is_dual,
    non_negative,
    numbers_in,
    parameter,
    parametrised,
    positive,
    positive_or_infinite,
    with_values,
)
from covary.runtime.devices import on_host, to_device_of
from covary.structures import Structure
from covary.structures.dynamics import MaternSDE

_LARGEST_MARKOV = 10.5  # beyond it, the state's covariance is too ill-conditioned to factor
_LARGEST_BESSEL = 35.0  # up to it, K overflows only where the correlation rounds to 1
_TINY = 1e-60
_ORDERS = Search("shape", usual=(0.5, 2.5), limits=(0.05, 200.0), optional=True)


@parametrised
class Matern(Radial):
    """The Matérn kernel, whose sample paths have ceil(nu) - 1 derivatives.

    The covariance is::

        k(s, t) = v 2^(1 - nu) / Gamma(nu) z^nu K_nu(z),    z = sqrt(2 nu) r

    where K_nu is the modified Bessel function of the second kind, and r is the Euclidean distance
    between the points s and t after each column is divided by its length scale.

    On one input column, nu = 0.5, 1.5, ... 10.5 give a Markov process, whose state-space form is
    solved in linear time.

    Parameters
    ----------
    nu : float, default 1.5
        The smoothness, which is positive. 0.5 gives the exponential kernel, `v exp(-r)`, and
        infinity gives `RBF`. `fit` holds it fixed unless it is a `Param`.
    lengthscale : float or sequence of float, default 1
        The distance over which the correlation decays. One number is isotropic. One for each input
        column gives anisotropy, or automatic relevance determination (ARD). Positive; a duration
        counts in days. If it is left out, `fit` estimates one for each column.
    angle : float, default 0
        Rotates the first two axes anticlockwise, in degrees, so that the first length scale applies
        in that direction. `fit` holds it fixed unless it is a `Param`.
    lonlat : bool, optional
        If true, the two input columns are longitude and latitude in degrees, and the distance is
        chordal: the straight line through the Earth. There is then one length scale, in km, and no
        angle.
    variance : float, default 1
        v, the variance of the process at each point. At least 0.
    name : str, optional
        The kernel's name in the results of `fit`, and as a component of a sum.

    Examples
    --------
    >>> import covary as cv
    >>> cv.Matern(nu=0.5, lengthscale=2)([0], [0, 2, 4]).round(3)
    array([[1.   , 0.368, 0.135]])
    >>> cv.Matern(nu=2.5, lengthscale=2)([0], [0, 2, 4]).round(3)
    array([[1.   , 0.524, 0.139]])
    """

    nu: float = parameter(positive_or_infinite, _ORDERS, default=1.5)

    lag_scale = "lengthscale"
    why_valid = "its spectral density, a power of 1 / (1 + frequency²), is positive"

    def formula(self, s: Array, t: Array) -> Array:
        value = _correlation(self.nu, self.distance(s, t))
        return np.multiply(value, float(self.variance), out=value)

    @property
    def _profile_smoothness(self) -> tuple[float, str]:
        count = math.ceil(self.nu) - 1 if self.nu < math.inf else math.inf
        return count, f"that needs nu above {count + 1}"

    def radial_derivative(self, s: Array, t: Array, value: Array) -> Array:
        if self.nu != 0.5:
            return self.profile(1, s, t)
        r = self.distance(s, t)
        r += _TINY  # any finite value will do where r is 0
        return np.divide(value, r, out=r)

    def profile(self, order: int, s: Array, t: Array) -> Array:
        nu, r = float(self.nu), self.distance(s, t)
        if nu > order:  # a Matern of a lower order, at the same z
            factor = math.prod(1 / (1 - k / nu) for k in range(1, order + 1))
            return factor * self.variance * _correlation(nu - order, r / math.sqrt(1 - order / nu))
        r[r == 0] = 1
        z = math.sqrt(2 * nu) * r
        factor = nu**order * float(self.variance) / math.gamma(nu)
        if nu == order:
            return 2 * factor * to_device_of(k0(on_host(z)), z)
        mirrored = _correlation(order - nu, z / math.sqrt(2 * (order - nu)))  # as K is even in nu
        return factor * math.gamma(order - nu) * mirrored * (z / 2) ** (2 * (nu - order))

    def structure(self, columns: int) -> Structure:
        nu = self.nu
        if columns > 1:
            obstacle = f"Matern is Markov on one input column, not on {columns}"
        elif is_dual(nu):
            obstacle = "Matern is not Markov while nu is fitted"
        elif nu % 1 != 0.5 or nu > _LARGEST_MARKOV:
            obstacle = f"Matern is Markov for nu = 0.5, 1.5, ... {_LARGEST_MARKOV}, not for {nu:g}"
        else:
            rate = math.sqrt(2 * nu) / numbers_in(self.lengthscale)[0]
            return self.markov(MaternSDE(math.ceil(nu), rate), self.variance)
        return Structure(full_rank=self.covariance, obstacle=obstacle)


def _correlation(nu: float, r: Array) -> Array:
    """The Matérn correlation at the scaled distances `r`, which are overwritten."""
    if nu > _LARGEST_BESSEL:
        return _gaussian_mixture(nu, r)
    z = r if nu == 0.5 else capped(np.multiply(r, math.sqrt(2 * nu), out=r), bessel.LARGEST)
    return (
        _polynomial(nu, z)
        if nu % 1 == 0.5
        else to_device_of(bessel.correlation(float(nu), on_host(z)), z)
    )


def _polynomial(nu: float, z: Array) -> Array:
    order, decay = math.floor(nu), np.negative(z)
    np.exp(decay, out=decay)
    if not order:
        return decay
    terms = [2**k * math.comb(order, k) / math.perm(2 * order, k) for k in range(order, -1, -1)]
    nested = terms[0] * z
    for term in terms[1:-1]:
        nested += term
        nested *= z
    nested += 1
    return np.multiply(nested, decay, out=nested)


def _gaussian_mixture(nu: float, r: Array) -> Array:
    """The mean of exp(-r² / (2 g)) over g ~ Gamma(nu) / nu, by the trapezoid rule in log g.

    With these nodes the rule is exact to rounding, and nothing overflows at any nu.
    """
    nu = min(nu, 1e20)  # an RBF, to rounding
    nodes = np.arange(-12, 9, 0.6) / math.sqrt(nu)
    weights = np.exp(nu * (nodes - np.expm1(nodes)))
    exponent, total, mass = -0.5 * r * r, np.zeros_like(r), 0.0
    for node, weight in zip(nodes, weights, strict=True):
        total += weight * np.exp(exponent * math.exp(-node))
        mass += weight
    return total / mass


_EXPONENTIAL = Matern(nu=0.5)


@parametrised
class OrnsteinUhlenbeck(FormulaKernel):
    """The kernel of the stationary Ornstein-Uhlenbeck process.

    The process X solves `dX = -rate X dt + volatility dW`, where W is a standard Wiener process.
    For times s and t::

        k(s, t) = volatility² / (2 rate) exp(-rate |s - t|)

    This is the exponential kernel, `Matern(nu=0.5)`, with length scale 1 / rate and variance
    volatility² / (2 rate). It is Markov on one input column. On several, `|s - t|` is the Euclidean
    distance.

    Parameters
    ----------
    rate : float, default 1
        The rate of mean reversion, per unit of time. Positive.
    volatility : float, default 1
        The scale of the driving noise, per square root of time. At least 0.
    name : str, optional
        The kernel's name in the results of `fit`, and as a component of a sum.

    Examples
    --------
    >>> import covary as cv
    >>> cv.OrnsteinUhlenbeck(rate=0.5, volatility=2)([0], [0, 2]).round(3)
    array([[4.   , 1.472]])
    """

    rate: float = parameter(positive, RATE, default=1.0)
    volatility: float = parameter(non_negative, VOLATILITY, default=1.0)

    stationary = True
    why_valid = "it is a Matern kernel with nu = 0.5"

    def formula(self, s: Array, t: Array) -> Array:
        return self._as_matern().formula(s, t)

    def structure(self, columns: int) -> Structure:
        return self._as_matern().structure(columns)

    def _as_matern(self) -> Matern:
        variance = self.volatility**2 / (2 * self.rate)
        return with_values(_EXPONENTIAL, {"lengthscale": 1 / self.rate, "variance": variance})
