"""The Matérn correlation of any order, 2^(1 - nu) / Gamma(nu) z^nu K_nu(z), on the CPU.

Its logarithm plus z is smooth in log z. Polynomials through SciPy's values follow that as closely
as those are rounded, and take a tenth of their time.
"""

import math
from functools import cache, lru_cache

import numpy as np
from numpy.polynomial import chebyshev
lazy from scipy.special import kve

from covary.compiled.pieces import evaluate_pieces
from covary.inputs.arrays import Array

LARGEST = 2000.0
"""Past this z, every correlation is 0."""

_LOWEST, _WIDTH, _PIECES, _DEGREE = -16.0, 0.25, 95, 10  # in log z


def correlation(nu: float, z: Array) -> Array:
    with np.errstate(divide="ignore"):
        places = np.log(z, order="C")
    is_tiny = places < _LOWEST
    places[is_tiny] = _LOWEST
    places -= _LOWEST
    places /= _WIDTH
    evaluate_pieces(_table(nu), places.reshape(-1))
    places[is_tiny] = 0
    if (is_tiny := is_tiny & (z > 0)).any():
        places[is_tiny] = _scaled_logarithm(nu, z[is_tiny])
    places -= z
    return np.exp(np.minimum(places, 0, out=places), out=places)


def _scaled_logarithm(nu: float, z: Array) -> Array:
    with np.errstate(all="ignore"):
        values = np.log(kve(nu, z) * (z / 2) ** nu * (2 / math.gamma(nu)))
    return np.where(np.isfinite(values), values, z)  # K overflows where the correlation rounds to 1


@lru_cache(64)
def _table(nu: float) -> Array:
    nodes, to_series, to_powers = _rule()
    values = _scaled_logarithm(
        nu, np.exp(_LOWEST + _WIDTH * (np.arange(_PIECES)[:, None] + (nodes + 1) / 2))
    )
    middles = values[:, _DEGREE // 2, None]
    powers = (values - middles) @ to_series @ to_powers
    powers[:, :1] += middles
    return powers[:, ::-1].copy()


@cache
def _rule() -> tuple[Array, Array, Array]:
    """In two steps, as their product would magnify rounding errors."""
    nodes, size = chebyshev.chebpts1(_DEGREE + 1), _DEGREE + 1
    to_powers = [np.pad(chebyshev.cheb2poly(row), (0, size))[:size] for row in np.eye(size)]
    return nodes, np.linalg.inv(chebyshev.chebvander(nodes, _DEGREE)).T, np.array(to_powers)
