"""Contests in likelihoods, gradients and whole fits. Both sides have a known mean."""

import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import celerite2
import numpy as np
from scipy.optimize import minimize
from sklearn import gaussian_process
from sklearn.gaussian_process import kernels
from timing import NOISE, Contest, series

import covary as cv
from covary.sklearn import GPRegressor

THETA = np.log([1.0, 2.0, NOISE])  # variance, length scale, noise


def jax_in_float64():
    import jax

    jax.config.update("jax_enable_x64", True)
    return jax


def matern_likelihood(t, y, mean):
    return cv.Likelihood(cv.GP(cv.Matern(lengthscale=2.0, variance=1.0), mean), t, y, noise=NOISE)


def celerite_logpdf(library, exp, t, y):
    def logpdf(theta):
        variance, scale, noise = exp(theta)
        gp = library.GaussianProcess(
            library.terms.Matern32Term(sigma=variance**0.5, rho=scale, eps=1e-5)
        )
        gp.compute(t, diag=noise, check_sorted=False)
        return gp.log_likelihood(y)

    return logpdf


def tinygp_logpdf(jax, t, y):
    import tinygp

    def logpdf(theta):
        variance, scale, noise = jax.numpy.exp(theta)
        kernel = tinygp.kernels.quasisep.Matern32(scale, sigma=variance**0.5)
        return tinygp.GaussianProcess(kernel, t, diag=noise, assume_sorted=True).log_probability(y)

    return logpdf


def one_call(n, mean=0.0, repeats=0):
    jax, (t, y) = jax_in_float64(), series(n)
    t[1 : 1 + repeats] = t[0]
    ours, theirs = matern_likelihood(t, y, mean), celerite_logpdf(celerite2, np.exp, t, y)
    compiled, theta = jax.jit(tinygp_logpdf(jax, t, y)), jax.numpy.array(THETA)
    peers = {
        "celerite2": lambda: theirs(THETA),
        "tinygp": lambda: compiled(theta).block_until_ready(),
    }
    start = np.append(THETA, np.zeros(len(ours.names) - len(THETA)))
    return Contest(lambda: ours(start), peers, comparable=mean == 0)


def markov_gradient(n, mean=0.0):
    jax, (t, y) = jax_in_float64(), series(n)
    ours = matern_likelihood(t, y, mean)
    theirs = jax.jit(jax.value_and_grad(lambda theta, t, y: tinygp_logpdf(jax, t, y)(theta)))
    arguments = [jax.numpy.array(each) for each in (THETA, t, y)]
    peers = {"tinygp": lambda: np.append(*map(np.asarray, theirs(*arguments)))}
    return Contest(lambda: np.append(*ours.value_and_grad(THETA)), peers, comparable=mean == 0)


def table(n, columns):
    rng = np.random.default_rng(0)
    x = rng.random((n, columns))
    return x, np.sin(x @ np.linspace(5, 0.5, columns)) + rng.normal(0, 0.3, n)


def dense_gradient(n, columns):
    import gpytorch
    import torch

    (x, y), scales = table(n, columns), np.linspace(0.3, 2, columns)
    ours = cv.Likelihood(
        cv.GP(cv.Matern(nu=2.5, lengthscale=scales, variance=1), 0), x, y, noise=NOISE
    )
    theta = ours.start
    kernel = 1.0 * kernels.Matern(scales, nu=2.5) + kernels.WhiteKernel(NOISE)
    model = gaussian_process.GaussianProcessRegressor(kernel, alpha=0, optimizer=None).fit(x, y)
    matern = gpytorch.kernels.MaternKernel(2.5, ard_num_dims=columns).double()
    matern.lengthscale = torch.tensor(scales)

    def by_gpytorch():
        logs = torch.tensor(theta[[0, -1]], requires_grad=True)
        matern.zero_grad()
        matrix = (matern(torch.tensor(x)) * logs[0].exp()).add_diagonal(logs[1].exp())
        with gpytorch.settings.fast_computations(False, False, False):
            value = gpytorch.distributions.MultivariateNormal(
                torch.zeros(n).double(), matrix
            ).log_prob(torch.tensor(y))
        value.backward()
        raw = matern.raw_lengthscale
        in_scales = (raw.grad / raw.sigmoid() * matern.lengthscale).detach().numpy().ravel()
        return np.r_[value.item(), logs.grad[0].item(), in_scales, logs.grad[1].item()]

    peers = {
        "scikit-learn": lambda: np.append(
            *model.log_marginal_likelihood(theta, eval_gradient=True)
        ),
        "GPyTorch": by_gpytorch,
    }
    return Contest(lambda: np.append(*ours.value_and_grad(theta)), peers, comparable=True)


def expert_sklearn(x, y):
    """With the starts and bounds that its own defaults lack."""
    kernel = kernels.ConstantKernel(y.var(), (1e-5, 1e8)) * kernels.RBF(x.std(axis=0), (1e-3, 1e7))
    model = gaussian_process.GaussianProcessRegressor(
        kernel + kernels.WhiteKernel(0.1 * y.var()), alpha=0
    )
    return model.fit(x, y).log_marginal_likelihood_value_


def dense_fit(x, y, estimator):
    y = y - y.mean()

    def ours():
        if estimator:
            return GPRegressor(cv.RBF(), mean=0).fit(x, y).log_marginal_likelihood_value_
        return cv.fit(cv.GP(cv.RBF(), mean=0), x, y).logpdf

    return Contest(ours, {"scikit-learn": lambda: expert_sklearn(x, y)}, comparable=True)


def concrete(estimator=False):
    if "COVARY_DATA" not in os.environ:
        return None
    rows = np.loadtxt(
        Path(os.environ["COVARY_DATA"]) / "uci_concrete.csv", delimiter=",", skiprows=1
    )
    return dense_fit(rows[rows[:, 9] != 0, :8], rows[rows[:, 9] != 0, 8], estimator)


def series_fit(n):
    t, y = series(n)
    logpdf = celerite_logpdf(celerite2, np.exp, t, y)

    def by_celerite():
        options = {"ftol": 1e-12, "gtol": 1e-6}
        return (
            -n
            * minimize(
                lambda theta: -logpdf(theta) / n,
                THETA,
                method="L-BFGS-B",
                bounds=[(-4, 4)] * 3,
                options=options,
            ).fun
        )

    def ours():
        return cv.fit(cv.GP(cv.Matern(), 0), t, y).logpdf

    assert ours() >= by_celerite() - 1e-6 * n  # at a million points, its search stops short
    return Contest(ours, {"celerite2": by_celerite})


def many_series(count, sizes, second=None):
    """Each has its own parameters. `second` is a kernel in the data that the model lacks."""
    rng, gp, times, values = np.random.default_rng(0), cv.GP(cv.Matern()), [], []
    for seed in range(count):
        t = series(rng.integers(*sizes), seed)[0]
        variance, scale, noise = np.exp(rng.uniform([-1, -1, -4], [1, 1.5, -1]))
        kernel = cv.Matern(lengthscale=scale, variance=variance)
        times.append(t)
        values.append(
            cv.GP(kernel + second if second else kernel, 3)(t, noise=noise).sample(rng=seed)
        )

    def one(t, y):
        logpdf = celerite_logpdf(celerite2, np.exp, t, y - y.mean())
        start = np.log([y.var(), 1, 0.5 * np.diff(y).var()])
        return minimize(lambda u: -logpdf(u), start, method="L-BFGS-B", bounds=[(-6, 4)] * 3).x

    return Contest(
        lambda: cv.fit_each(gp, times, values).columns,
        {"celerite2": lambda: list(map(one, times, values, strict=True))},
    )


def command_line(n, columns):
    """Two new processes, each from start-up and a CSV file to a fitted model."""
    path = Path(tempfile.gettempdir()) / "covary-benchmark.csv"
    names = ",".join(f"x{j}" for j in range(columns))
    np.savetxt(
        path, np.column_stack(table(n, columns)), delimiter=",", header=f"{names},y", comments=""
    )
    ours = ["-m", "covary", "fit", str(path), "--x", names, "--y", "y", "--kernel", "RBF()"]
    script = (
        "import numpy as np; from sklearn.gaussian_process import kernels as k;"
        "from sklearn.gaussian_process import GaussianProcessRegressor as G;"
        f"a = np.loadtxt({str(path)!r}, delimiter=',', skiprows=1); x, y = a[:, :-1], a[:, -1];"
        "print(G(1.0 * k.RBF(x.std(0)) + k.WhiteKernel(0.1), normalize_y=True).fit(x, y).kernel_)"
    )

    def run(*arguments):
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)

    return Contest(lambda: run(*ours), {"a scikit-learn script": lambda: run("-c", script)})


warnings.simplefilter("ignore", cv.FitWarning)

ROWS = {
    "`Likelihood` call, Matérn 3/2, n = 100": lambda: one_call(100),
    "`Likelihood` call, n = 100, with `Trend(0)`": lambda: one_call(100, cv.Trend(0)),
    "`Likelihood` call, n = 100, with a free mean": lambda: one_call(100, cv.Param(0.0)),
    "`Likelihood` call, n = 100, with a repeated time": lambda: one_call(100, repeats=1),
    "`Likelihood` call, n = 1,000": lambda: one_call(1_000),
    "`Likelihood` call, n = 1,000, with `Trend(0)`": lambda: one_call(1_000, cv.Trend(0)),
    "Matérn 3/2 value and gradient, n = 200": lambda: markov_gradient(200),
    "Matérn 3/2 value and gradient, n = 1,000": lambda: markov_gradient(1_000),
    "Matérn 3/2 value and gradient, n = 1e6": lambda: markov_gradient(10**6),
    "Matérn 3/2 value and gradient, n = 1e6, with `Trend(0)`": lambda: markov_gradient(
        10**6, cv.Trend(0)
    ),
    "Matérn 3/2 value and gradient, n = 1e7": lambda: markov_gradient(10**7),
    "dense Matérn 5/2 value and gradient, n = 300, 3 scales": lambda: dense_gradient(300, 3),
    "dense Matérn 5/2 value and gradient, n = 3,000, 8 scales": lambda: dense_gradient(3_000, 8),
    "whole fit, concrete, n = 927, 8 scales": concrete,
    "whole fit, concrete, through `GPRegressor`": lambda: concrete(estimator=True),
    "whole fit, RBF, n = 100, 2 scales, through `GPRegressor`": lambda: dense_fit(
        *table(100, 2), True
    ),
    "whole fit, Matérn 3/2, n = 1,000": lambda: series_fit(1_000),
    "whole fit, Matérn 3/2, n = 1e6": lambda: series_fit(10**6),
    "2,000 series of 200 to 2,000 points": lambda: many_series(2000, (200, 2001)),
    "500 series, with a second scale that the model lacks": lambda: many_series(
        500, (200, 2001), cv.Matern(lengthscale=0.1, variance=0.1)
    ),
    "1,000 series of 50 to 200 points": lambda: many_series(1000, (50, 201)),
    "`covary fit`, RBF, n = 1,500, 5 scales": lambda: command_line(1_500, 5),
}
