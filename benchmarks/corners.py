"""Every task on awkward kernels and shapes, from 30 points up."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from fitting import table
from processes import celerite, matern, oscillators
from scipy.linalg import cho_factor, cho_solve, toeplitz
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from timing import NOISE, Contest, series

import covary as cv
from covary.sklearn import GPRegressor

Brief = partial(Contest, seconds=0)

DENSE = {
    "RBF x Periodic + RationalQuadratic": (
        1,
        cv.RBF(lengthscale=2, variance=1) * cv.Periodic(period=0.3, lengthscale=1)
        + cv.RationalQuadratic(lengthscale=0.5, alpha=2, variance=1),
        1.0 * kernels.RBF(2) * kernels.ExpSineSquared(1, 0.3)
        + 1.0 * kernels.RationalQuadratic(0.5, 2),
    ),
    "Matérn 0.8, 2 columns": (
        2,
        cv.Matern(nu=0.8, lengthscale=0.4, variance=1),
        1.0 * kernels.Matern(0.4, nu=0.8),
    ),
    "RBF, 50 columns": (50, cv.RBF(lengthscale=[3] * 50, variance=1), 1.0 * kernels.RBF([3] * 50)),
}


def dense(model, task, n):
    (columns, kernel, theirs), gp = DENSE[model], cv.GP(DENSE[model][1], 0)
    x, y = table(2 * n, columns)
    x, new, y = x[:n], x[n:], y[:n]
    x[::10] = x[1::10]  # repeats

    def regressor(kind=GaussianProcessRegressor):
        return kind(theirs, alpha=NOISE, optimizer=None).fit(x, y)

    def moments():
        law = gp(x, noise=NOISE).condition(y)(new)
        return law.mean, law.std

    def by_cholesky():
        matrix = theirs(new) + 1e-9 * np.eye(n)
        return np.random.default_rng(0).multivariate_normal(0 * y, matrix, 30, method="cholesky")

    if task == "gradient":
        ll = cv.Likelihood(cv.GP(kernel, 0), x, y, noise=cv.Fixed(NOISE))
        peer = partial(regressor().log_marginal_likelihood, theirs.theta, eval_gradient=True)
        return Brief(
            lambda: ll.value_and_grad(ll.start)[0], {"scikit-learn": lambda: peer()[0]}, True
        )
    ours, peer, comparable = {
        "logpdf": (
            lambda: gp(x, noise=NOISE).logpdf(y),
            lambda: regressor().log_marginal_likelihood_value_,
            True,
        ),
        "prediction": (moments, lambda: regressor().predict(new, return_std=True), True),
        "estimator": (
            lambda: regressor(GPRegressor).predict(new, return_std=True),
            lambda: regressor().predict(new, return_std=True),
            True,
        ),
        "30 draws": (lambda: gp(new).sample(30, rng=0), by_cholesky, False),
        "30 posterior draws": (
            lambda: gp(x, noise=NOISE).condition(y)(new).sample(30, rng=0),
            lambda: regressor().sample_y(new, 30),
            False,
        ),
    }[task]
    return Brief(ours, {"NumPy" if peer is by_cholesky else "scikit-learn": peer}, comparable)


def markov(task, n):
    (kernel, term), (t, y) = oscillators() if task == "shuffled" else matern(), series(n)
    gp, rng = cv.GP(kernel), np.random.default_rng(1)
    new, many = (
        np.sort(rng.uniform(0, t[-1], n)),
        rng.standard_normal((200 * (task == "200 series"), n)),
    )
    if task == "shuffled":
        t = rng.choice(t, n)

    def sorted_first():
        order = np.argsort(t)
        return celerite(term, t[order]).log_likelihood(y[order])

    def all_series():
        model = celerite(term, t)
        return model.log_likelihood(0 * y) - 0.5 * (many.T * model.apply_inverse(many.T)).sum(
            axis=0
        )

    ours, peer = {
        "shuffled": (lambda: gp(t, noise=NOISE).logpdf(y), sorted_first),
        "200 series": (lambda: gp(t, noise=NOISE).logpdf(many), all_series),
        "mean": (
            lambda: gp(t, noise=NOISE).condition(y)(new).mean,
            lambda: celerite(term, t).predict(y, t=new),
        ),
        "200 draws": (
            lambda: gp(t, noise=NOISE).sample(200, rng=0),
            lambda: celerite(term, t).sample(size=200),
        ),
    }[task]
    return Brief(ours, {"celerite2": peer}, task != "200 draws")


def by_matrix(matrix, y):
    factor = cho_factor(matrix + NOISE * np.eye(len(y)), overwrite_a=True, check_finite=False)
    log_det = 2 * np.log(factor[0].diagonal()).sum()
    return -0.5 * (y @ cho_solve(factor, y) + log_det + len(y) * np.log(2 * np.pi))


def even_steps(n):
    t, y = np.arange(n), series(n)[1]
    peers = {"SciPy": lambda: by_matrix(toeplitz(np.exp(-0.5 * (t / 5) ** 2)), y)}
    return Brief(lambda: cv.GP(cv.RBF(lengthscale=5))(t, noise=NOISE).logpdf(y), peers, True)


def features(n):
    x, y = table(n, 50)

    def by_woodbury():
        factor = cho_factor(x.T @ x + NOISE * np.eye(50))
        squares = (y @ y - (y @ x) @ cho_solve(factor, y @ x)) / NOISE
        log_det = 2 * np.log(factor[0].diagonal()).sum() + (n - 50) * np.log(NOISE)
        return -0.5 * (squares + log_det + n * np.log(2 * np.pi))

    ours = partial(cv.GP(cv.Linear()), x, noise=NOISE)
    return Brief(lambda: ours().logpdf(y), {"SciPy": by_woodbury}, True)


def separable(side):
    import gpytorch
    import torch
    from linear_operator.operators import KroneckerProductLinearOperator

    axis, y = np.linspace(0, 1, side), series(side * side)[1]
    gp = cv.GP(cv.RBF(lengthscale=0.2))

    def theirs():
        factor = torch.tensor(np.exp(-0.5 * ((axis - axis[:, None]) / 0.2) ** 2))
        matrix = KroneckerProductLinearOperator(factor, factor).add_jitter(NOISE)
        with gpytorch.settings.max_cholesky_size(0):
            law = gpytorch.distributions.MultivariateNormal(torch.zeros(len(y)).double(), matrix)
            return law.log_prob(torch.tensor(y)).item()

    return Brief(lambda: gp(cv.Grid(axis, axis), noise=NOISE).logpdf(y), {"GPyTorch": theirs})


def command_line(n, m):
    """Two new processes, each from a saved model and a CSV file of points to a CSV file."""
    import joblib

    folder, (x, y) = Path(tempfile.gettempdir()), table(n + m, 3)
    model, theirs, at, out = (
        str(folder / f"covary-{name}") for name in ("m.json", "m.pkl", "x.csv", "y.csv")
    )
    np.savetxt(at, x[n:], delimiter=",", header="x0,x1,x2", comments="")
    cv.fit(cv.RBF(), x[:n], y[:n]).save(model)
    joblib.dump(GaussianProcessRegressor(alpha=NOISE, optimizer=None).fit(x[:n], y[:n]), theirs)
    script = (
        f"import joblib, numpy as np; x = np.loadtxt({at!r}, delimiter=',', skiprows=1);"
        f"m, s = joblib.load({theirs!r}).predict(x, return_std=True);"
        f"np.savetxt({out!r}, np.c_[x, m, s, m - 2 * s, m + 2 * s], delimiter=',')"
    )

    def run(*arguments):
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)

    peers = {"a scikit-learn script": lambda: run("-c", script)}
    return Brief(lambda: run("-m", "covary", "predict", model, "--at", at, "-o", out), peers)


def new_process():
    def run(script):
        subprocess.run([sys.executable, "-c", f"import numpy as np; {script}"], check=True)

    ours = "import covary as cv; cv.GP(cv.RBF())(np.linspace(0, 1, 100)).sample(30)"
    theirs = (
        "from sklearn.gaussian_process import GaussianProcessRegressor as G;"
        "G().sample_y(np.linspace(0, 1, 100)[:, None], 30)"
    )
    return Brief(lambda: run(ours), {"scikit-learn": lambda: run(theirs)})


TASKS = ("logpdf", "gradient", "prediction", "estimator", "30 draws", "30 posterior draws")
SERIES = {
    "shuffled": "three terms, shuffled times with repeats, logpdf",
    "200 series": "Matérn 3/2, logpdf of 200 series",
    "mean": "Matérn 3/2, posterior mean",
    "200 draws": "Matérn 3/2, 200 draws",
}

ROWS = {
    **{
        f"{model}, {task}, n = {n:,}": partial(dense, model, task, n)
        for model in DENSE
        for task in TASKS
        for n in (30, 1500)
    },
    **{
        f"{name}, n = {n:,}": partial(markov, task, n)
        for task, name in SERIES.items()
        for n in (30, 2000, 100_000)
    },
    **{f"RBF on even steps, logpdf, n = {n:,}": partial(even_steps, n) for n in (60, 500, 5000)},
    **{f"Linear, 50 columns, logpdf, n = {n:,}": partial(features, n) for n in (100, 200_000)},
    **{f"RBF on a {k}² grid, logpdf": partial(separable, k) for k in (10, 700)},
    "`covary predict`, 1,000 data, 100,000 rows": lambda: command_line(1000, 100_000),
    "`python`, a new process that draws 30 paths of 100 points": new_process,
}
