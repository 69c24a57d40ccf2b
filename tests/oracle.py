"""An independent oracle: textbook formulas one pair at a time, and plain dense algebra.

It shares no code with covary. All arithmetic is mpmath's, at 60 digits.
"""

from functools import cache, reduce
from unittest import mock

import mpmath as mp
import numpy as np

mp.mp.dps = 60


def covariance(kernel, s, t):
    """The kernel at two points, each a tuple of mpmath numbers."""
    kind = type(kernel).__name__
    if kind in ("Sum", "Product"):
        values = [covariance(part, s, t) for part in kernel.parts]
        return sum(values) if kind == "Sum" else reduce(lambda a, b: a * b, values)
    if kind == "Restricted":
        s, t = (tuple(point[j] for j in kernel.columns) for point in (s, t))
        return covariance(kernel.kernel, s, t)
    if angle := getattr(kernel, "angle", 0):
        turn = mp.expjpi(-mp.mpf(angle) / 180)
        s, t = ((mp.re(z := turn * mp.mpc(*p[:2])), mp.im(z), *p[2:]) for p in (s, t))
    return getattr(kernel, "variance", 1) * FORMULAS[kind](kernel, s, t)


def radius(s, t, scale=1.0):
    scales = np.broadcast_to(scale, len(s)).tolist()
    return mp.sqrt(sum(((a - b) / c) ** 2 for a, b, c in zip(s, t, scales, strict=True)))


@cache
def matern(nu, r, digits):
    nu = mp.mpf(nu)
    z = mp.sqrt(2 * nu) * r
    if nu % 1 != 0.5:
        return 2 ** (1 - nu) / mp.gamma(nu) * z**nu * mp.besselk(nu, z) if r else mp.mpf(1)
    p = int(nu)
    terms = (mp.fac(p + i) / (mp.fac(i) * mp.fac(p - i)) * (2 * z) ** (p - i) for i in range(p + 1))
    return mp.exp(-z) * mp.fac(p) / mp.fac(2 * p) * sum(terms)


def periodic(k, s, t):
    periods, scales = (np.broadcast_to(each, len(s)).tolist() for each in (k.period, k.lengthscale))
    columns = zip(s, t, periods, scales, strict=True)
    return mp.exp(-2 * sum((mp.sinpi((a - b) / p) / c) ** 2 for a, b, p, c in columns))


def oscillator(k, s, t):
    tau, damping = 2 * mp.pi * radius(s, t, k.period), 1 / (2 * mp.mpf(k.quality))
    frequency = mp.sqrt(mp.mpc(1 - damping**2))
    ringing = mp.cos(frequency * tau) + damping * tau * mp.sinc(frequency * tau)
    return mp.re(mp.exp(-damping * tau) * ringing)


def integrated_wiener(k, s, t):
    p, a, b = int(k.order), s[0] - k.start, t[0] - k.start
    terms = (
        mp.binomial(p, i) * mp.binomial(p, j) * a ** (p - i) * b ** (p - j)
        * (-1) ** (i + j) * min(a, b) ** (i + j + 1) / (i + j + 1)
        for i in range(p + 1)
        for j in range(p + 1)
    )  # fmt: skip
    return sum(terms) / mp.fac(p) ** 2


def bridge(k, s, t):
    a, b = s[0] - k.start, t[0] - k.start
    return min(a, b) - a * b / (mp.mpf(k.end) - k.start)


def fractional_brownian(k, s, t):
    zero, power = (k.start,) * len(s), 2 * k.hurst
    return (radius(s, zero) ** power + radius(t, zero) ** power - radius(s, t) ** power) / 2


def fractional_noise(k, s, t):
    h, power = radius(s, t), 2 * k.hurst
    return (abs(h + 1) ** power - 2 * h**power + abs(h - 1) ** power) / 2


def spherical(k, s, t):
    r = radius(s, t, k.lengthscale)
    return 1 - 1.5 * r + 0.5 * r**3 if r < 1 else 0


FORMULAS = {
    "Constant": lambda k, s, t: mp.mpf(1),
    "Linear": lambda k, s, t: mp.fdot([a - k.start for a in s], [b - k.start for b in t]),
    "White": lambda k, s, t: mp.mpf(s == t),
    "RBF": lambda k, s, t: mp.exp(-(radius(s, t, k.lengthscale) ** 2) / 2),
    "Matern": lambda k, s, t: matern(k.nu, radius(s, t, k.lengthscale), mp.mp.dps),
    "RationalQuadratic": lambda k, s, t: (
        (1 + radius(s, t, k.lengthscale) ** 2 / (2 * k.alpha)) ** -k.alpha
    ),
    "Periodic": periodic,
    "Cosine": lambda k, s, t: mp.cospi(2 * radius(s, t, k.period)),
    "Oscillator": oscillator,
    "Spherical": spherical,
    "Wiener": lambda k, s, t: min(s[0], t[0]) - k.start,
    "BrownianBridge": bridge,
    "IntegratedWiener": integrated_wiener,
    "OrnsteinUhlenbeck": lambda k, s, t: (
        mp.mpf(k.volatility) ** 2 / (2 * k.rate) * mp.exp(-k.rate * radius(s, t))
    ),
    "FractionalBrownian": fractional_brownian,
    "FractionalNoise": fractional_noise,
    "Custom": lambda k, s, t: k.function(s[0], t[0]),
}


def exact_matrix(kernel, x, y=None):
    rows, columns = (
        [tuple(map(mp.mpf, np.atleast_1d(point).tolist())) for point in points]
        for points in (x, x if y is None else y)
    )
    return np.array([[mp.mpf(covariance(kernel, s, t)) for t in columns] for s in rows])


def matrix(kernel, x, y=None):
    return exact_matrix(kernel, x, y).astype(float)


def eliminate(joint, y):
    """Condition a centred vector on its first entries, one at a time.

    Returns their log density, and the mean and covariance of the others.
    """
    mean, logpdf = np.full(len(joint), mp.mpf(0)), 0
    for value in y:
        error, variance, cross = value - mean[0], joint[0, 0], joint[1:, 0]
        logpdf -= (error**2 / variance + mp.log(2 * mp.pi * variance)) / 2
        mean = mean[1:] + cross * (error / variance)
        joint = joint[1:, 1:] - np.outer(cross, cross / variance)
    return float(logpdf), mean, joint


def posterior(kernel, x, y, noise, x_new):
    """The log density of y, and the latent mean and covariance at x_new."""
    joint = exact_matrix(kernel, np.concatenate([x, x_new]))
    for i, variance in enumerate(np.broadcast_to(noise, len(x)).tolist()):
        joint[i, i] += variance
    logpdf, mean, cov = eliminate(joint, np.asarray(y).tolist())
    return logpdf, mean.astype(float), cov.astype(float)


def kriging(kernel, terms, x, y, noise, x_new):
    """The same under a trend with these terms, as the limit of a vague prior on its coefficients.

    The log density is that of the integral over the coefficients.
    """
    points, vague = np.concatenate([x, x_new]), mp.mpf(10) ** 28
    table = np.array([terms(*map(mp.mpf, np.atleast_1d(point).tolist())) for point in points])
    joint = exact_matrix(kernel, points) + table @ table.T * vague
    for i, variance in enumerate(np.broadcast_to(noise, len(x)).tolist()):
        joint[i, i] += variance
    logpdf, mean, cov = eliminate(joint, np.asarray(y).tolist())
    logpdf += table.shape[1] * float(mp.log(2 * mp.pi * vague)) / 2
    return logpdf, mean.astype(float), cov.astype(float)


def assert_gaussian(draws, mean, cov):
    """Test draws against a joint law: every direction of it, however small its variance.

    Whitened by the true covariance they must be standard normal, to 5.5 standard errors.
    """
    values, vectors = np.linalg.eigh(cov)
    free = values > 1e-11 * values.max()
    rotated = (draws - mean) @ vectors
    assert np.all(abs(rotated[:, ~free]) <= 3e-5 * np.sqrt(values.max()))
    white, error = rotated[:, free] / np.sqrt(values[free]), 5.5 / np.sqrt(len(draws))
    identity = np.eye(free.sum())
    assert abs(white.mean(axis=0)).max() < error
    assert np.all(abs(white.T @ white / len(draws) - identity) < error * np.sqrt(1 + identity))


def law_of(draw):
    """The exact mean and covariance of `draw()`, which is linear in the normals that it takes.

    It is run once for each normal, with that one set to 1 and the others to 0.
    """
    used, chosen = set(), None

    def fill(out, key, stream, first_pair):
        out[:] = 0
        if chosen is None:
            used.update((key, stream, 2 * first_pair + i) for i in range(len(out)))
        elif chosen[:2] == (key, stream) and 0 <= chosen[2] - 2 * first_pair < len(out):
            out[chosen[2] - 2 * first_pair] = 1

    with mock.patch("covary.compiled.normals._fill", fill):
        mean, responses = np.ravel(draw()), []
        for chosen in sorted(used):  # noqa: B007
            responses.append(np.ravel(draw()) - mean)
    responses = np.reshape(responses, (-1, len(mean)))
    return mean, responses.T @ responses
