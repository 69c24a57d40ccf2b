"""Contests in drawing, scoring and conditioning."""

import subprocess
import sys
import tempfile
from pathlib import Path

import celerite2
import numpy as np
import stochastic_rs
from celerite2 import terms
from sklearn import gaussian_process
from timing import NOISE, Contest, series

import covary as cv


def matern():
    return cv.Matern(nu=1.5, lengthscale=2.0), terms.Matern32Term(sigma=1.0, rho=2.0, eps=1e-5)


def oscillators():
    ours = cv.Oscillator(period=2, quality=3) + cv.Oscillator(period=7, quality=1)
    theirs = terms.SHOTerm(sigma=1, rho=2, Q=3) + terms.SHOTerm(sigma=1, rho=7, Q=1)
    return ours + cv.Matern(nu=0.5), theirs + terms.RealTerm(a=1, c=1)


def rotation():
    ours = cv.Matern(nu=0.5, lengthscale=5) * (cv.Cosine(period=3.8) + cv.Constant())
    return ours, terms.ComplexTerm(a=1, b=0, c=0.2, d=2 * np.pi / 3.8) + terms.RealTerm(a=1, c=0.2)


def celerite(term, t):
    return celerite2.GaussianProcess(term, t=t, diag=NOISE)


def wiener(paths, steps):
    t = np.linspace(0, 1, steps)

    def by_numpy():
        z = np.random.default_rng(0).standard_normal((paths, steps))
        z *= np.sqrt(np.diff(t, prepend=0))
        return np.cumsum(z, axis=1, out=z)

    def by_rust():
        return stochastic_rs.PyBm(steps, t=1.0, seed=0).sample_par(paths)

    peers = {"NumPy": by_numpy, "stochastic-rs": by_rust}
    return Contest(lambda: cv.GP(cv.Wiener())(t).sample(paths, rng=0), peers)


def logpdf(model, n):
    (kernel, term), (t, y) = model(), series(n)
    peers = {"celerite2": lambda: celerite(term, t).log_likelihood(y)}
    return Contest(lambda: cv.GP(kernel)(t, noise=NOISE).logpdf(y), peers, comparable=True)


def draw(model, n):
    (kernel, term), (t, _) = model(), series(n)
    peers = {"celerite2": lambda: celerite(term, t).sample()}
    return Contest(lambda: cv.GP(kernel)(t, noise=NOISE).sample(rng=0), peers)


def posterior(n, m, with_peer=True):
    (kernel, term), (t, y) = matern(), series(n)
    t_new = np.linspace(t[0], t[-1], m)

    def ours():
        at_new = cv.GP(kernel)(t, noise=NOISE).condition(y)(t_new)
        return at_new.mean, at_new.var

    peers = {"celerite2": lambda: celerite(term, t).predict(y, t=t_new, return_var=True)}
    return Contest(ours, peers if with_peer else {}, comparable=True)


def linear_plus_white(paths, n, with_peer=True):
    t = np.linspace(-3, 3, n)

    def by_numpy():
        cov = np.outer(t, t)
        cov.flat[:: n + 1] += 0.1
        rng = np.random.default_rng(0)
        return rng.multivariate_normal(np.sin(t), cov, paths, method="cholesky")

    def ours():
        return cv.GP(cv.Linear(1.0) + cv.White(0.1), mean=np.sin)(t).sample(paths, rng=0)

    return Contest(ours, {"NumPy": by_numpy} if with_peer else {})


def dense(n, m):
    rng = np.random.default_rng(0)
    x, x_new, scales = rng.random((n, 4)), rng.random((m, 4)), [0.3, 0.5, 1.0, 2.0]
    y = np.sin(x @ [5, 3, 2, 1]) + rng.normal(0, 0.3, n)

    def ours():
        f = cv.GP(cv.Matern(nu=2.5, lengthscale=scales))
        at_new = f(x, noise=NOISE).condition(y)(x_new)
        return at_new.mean, at_new.std

    def by_sklearn():
        kernel = gaussian_process.kernels.Matern(scales, nu=2.5)
        model = gaussian_process.GaussianProcessRegressor(kernel, alpha=NOISE, optimizer=None)
        return model.fit(x, y).predict(x_new, return_std=True)

    return Contest(ours, {"scikit-learn": by_sklearn}, comparable=True)


def command_line(paths, steps):
    """Two new processes, each from start-up to a saved file."""
    target = str(Path(tempfile.gettempdir()) / "covary-benchmark.npy")
    ours = ["-m", "covary", "sample", "--kernel=Wiener()", f"--grid=0:1:{steps}"]
    script = (
        f"import numpy as np; z = np.random.default_rng(0).standard_normal(({paths}, {steps}));"
        f"z *= {steps} ** -0.5; np.save({target!r}, np.cumsum(z, axis=1, out=z))"
    )

    def run(*arguments):
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
        Path(target).unlink()

    peers = {"a NumPy script": lambda: run("-c", script)}
    return Contest(lambda: run(*ours, f"--paths={paths}", "-o", target), peers)


ROWS = {
    "Wiener, 10,000 paths x 1,000 steps": lambda: wiener(10_000, 1_000),
    "Wiener, 100,000 x 1,000": lambda: wiener(100_000, 1_000),
    "Wiener, 1,000,000 x 12": lambda: wiener(1_000_000, 12),
    "Wiener, 1 x 1e7": lambda: wiener(1, 10_000_000),
    "Wiener, 30 x 100": lambda: wiener(30, 100),
    "Matérn 3/2 logpdf, n = 1e6": lambda: logpdf(matern, 10**6),
    "Matérn 3/2 logpdf, n = 1e7": lambda: logpdf(matern, 10**7),
    "Matérn 3/2 logpdf, n = 30,000": lambda: logpdf(matern, 30_000),
    "Matérn 3/2 logpdf, n = 2,000": lambda: logpdf(matern, 2_000),
    "Matérn 3/2 logpdf, n = 30": lambda: logpdf(matern, 30),
    "two Oscillators + Matérn 1/2 logpdf, n = 1e6": lambda: logpdf(oscillators, 10**6),
    "Matérn 1/2 x (Cosine + Constant) logpdf, n = 1e6": lambda: logpdf(rotation, 10**6),
    "Matérn 3/2, one draw, n = 1e6": lambda: draw(matern, 10**6),
    "two Oscillators + Matérn 1/2, one draw, n = 1e6": lambda: draw(oscillators, 10**6),
    "posterior mean and variance, n = 1e4, m = 2,000": lambda: posterior(10_000, 2_000),
    "posterior mean and variance, n = m = 1e6": lambda: posterior(10**6, 10**6, False),
    "Linear + White, 30 paths, n = 4,000": lambda: linear_plus_white(30, 4_000),
    "Linear + White, 30 paths, n = 1e7": lambda: linear_plus_white(30, 10**7, False),
    "dense posterior, 4 columns, n = m = 500": lambda: dense(500, 500),
    "dense posterior, 4 columns, n = m = 5,000": lambda: dense(5_000, 5_000),
    "`covary sample`, Wiener, 100,000 x 1,000 to NPY": lambda: command_line(100_000, 1_000),
}
