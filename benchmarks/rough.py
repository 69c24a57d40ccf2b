"""Contests in Volterra paths with their driver, set-up included.

The peer is the hybrid scheme of Bennedsen, Lunde and Pakkanen, with one exact step and the optimal
evaluation points. It is not exact. Its convolution is done both ways that NumPy and SciPy offer.
"""

import math

import numpy as np
from scipy import fft
from scipy.linalg import toeplitz
from timing import Contest

import covary as cv

HURST = 0.1


def by_matrix(normals, weights):
    return normals @ np.triu(toeplitz(weights))


def by_fft(normals, weights):
    length = fft.next_fast_len(2 * len(weights) - 1, real=True)
    spectra = fft.rfft(normals, length, workers=-1)
    spectra *= fft.rfft(weights, length)
    return fft.irfft(spectra, length, workers=-1, overwrite_x=True)[:, : len(weights)]


def hybrid(paths, steps, convolve):
    """w and z at the ends of `steps` steps from 0 to 1."""
    power, scale = HURST + 0.5, math.sqrt(2 * HURST) * steps**-HURST
    normals, extra = np.random.default_rng(0).standard_normal((2, paths, steps))
    z = convolve(normals, scale * np.diff(np.arange(steps + 1) ** power) / power)
    extra *= scale * math.sqrt(1 / (2 * HURST) - 1 / power**2)
    z += extra
    normals *= steps**-0.5
    return np.cumsum(normals, axis=1, out=normals), z


def volterra(paths, steps):
    t = np.arange(1, steps + 1) / steps
    peers = {"hybrid scheme, FFT": lambda: hybrid(paths, steps, by_fft)}
    if steps < 5_000:
        peers["hybrid scheme, matrix"] = lambda: hybrid(paths, steps, by_matrix)
    return Contest(lambda: cv.Volterra(HURST)(t).sample_with_driver(paths, rng=0), peers)


ROWS = {
    "Volterra with its driver, 20,000 x 252": lambda: volterra(20_000, 252),
    "Volterra with its driver, 2,000 x 2,520": lambda: volterra(2_000, 2_520),
    "Volterra with its driver, 200 x 25,200": lambda: volterra(200, 25_200),
    "Volterra with its driver, 1 x 2^20": lambda: volterra(1, 2**20),
}
