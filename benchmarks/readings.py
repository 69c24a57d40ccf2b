"""Contests in slopes, averages, components, outputs and updates."""

import numpy as np
from fitting import THETA, jax_in_float64
from scattered import scatter
from sklearn import gaussian_process
from timing import NOISE, Contest, series

import covary as cv

TWO_SCALES = cv.Matern(nu=2.5, lengthscale=20, name="trend") + cv.Oscillator(period=6, quality=5)


def beside_the_plain_posterior(n, kernel, chosen):
    t, y = series(n)
    new = np.linspace(t[0], t[-1], n)

    def moments(choose):
        law = choose(cv.GP(kernel)(t, noise=NOISE).condition(y))(new)
        return law.mean, law.var

    return Contest(lambda: moments(chosen), {"the plain posterior": lambda: moments(lambda f: f)})


def exposures(n, *, gradient=False):
    jax = jax_in_float64()
    import smolgp

    t, y = series(n + 1)
    t, widths, y = (t[1:] + t[:-1]) / 2, 0.7 * np.diff(t), y[1:]

    def logpdf(theta, t, widths, y):
        variance, period, noise = jax.numpy.exp(theta)
        kernel = smolgp.kernels.IntegratedSHO(2 * np.pi / period, 3.0, variance**0.5)
        return smolgp.GaussianProcess(kernel, (t, widths), noise=noise).log_probability(y)

    theirs = jax.jit(jax.value_and_grad(logpdf) if gradient else logpdf)
    arguments = [jax.numpy.array(each) for each in (THETA, t, widths, y)]
    gp = cv.GP(cv.Oscillator(variance=1, period=2, quality=cv.Fixed(3)), 0)

    def ours():
        return gp(cv.Averages(t - widths / 2, t + widths / 2), noise=NOISE).logpdf(y)

    if not gradient:
        return Contest(ours, {"smolgp": lambda: np.asarray(theirs(*arguments))}, True)
    ll = cv.Likelihood(gp, cv.Averages(t - widths / 2, t + widths / 2), y, noise=NOISE)
    peers = {"smolgp": lambda: np.append(*map(np.asarray, theirs(*arguments)))}
    return Contest(lambda: np.append(*ll.value_and_grad(THETA)), peers, True)


def with_gradients(n, columns, *, gradient):
    import gpytorch
    import torch

    x = scatter(n, columns)[0]
    values, slopes = np.sin(x.sum(axis=1)), np.cos(x.sum(axis=1))[:, None].repeat(columns, axis=1)
    gp = cv.GP(cv.RBF(lengthscale=[1] * columns, variance=1), 0)
    both = cv.Together(x, cv.Slopes(x))
    ll = cv.Likelihood(gp, both, [values, slopes], noise=NOISE)

    kernel = gpytorch.kernels.ScaleKernel(gpytorch.kernels.RBFKernelGrad(ard_num_dims=columns))
    kernel.double().initialize(outputscale=1.0, **{"base_kernel.lengthscale": 1.0})
    points, y = torch.tensor(x), torch.tensor(np.column_stack([values, slopes])).ravel()

    def theirs():
        with gpytorch.settings.max_cholesky_size(len(y)), torch.set_grad_enabled(gradient):
            matrix = kernel(points).add_jitter(NOISE)
            logpdf = gpytorch.distributions.MultivariateNormal(0 * y, matrix).log_prob(y)
            if gradient:
                logpdf.backward()
        return logpdf.item()

    def ours():
        if gradient:
            return ll.value_and_grad(ll.start)[0]
        return gp(both, noise=NOISE).logpdf([values, slopes])

    return Contest(ours, {"GPyTorch": theirs}, True)


def updates(n, steps=100):
    """Each step takes one observation in, and predicts at the next point."""
    x, y = scatter(n + steps + 1, 3)

    def ours():
        f = cv.GP(cv.Matern(nu=2.5, lengthscale=0.5))(x[:n], noise=NOISE).condition(y[:n])
        for k in range(n, n + steps):
            f = f(x[k : k + 1], noise=NOISE).condition(y[k : k + 1])
            ahead = f(x[k + 1 : k + 2])
            found = ahead.mean, ahead.std
        return found

    def theirs():
        kernel = gaussian_process.kernels.Matern(0.5, nu=2.5)
        model = gaussian_process.GaussianProcessRegressor(kernel, alpha=NOISE, optimizer=None)
        for k in range(n, n + steps):
            found = model.fit(x[: k + 1], y[: k + 1]).predict(x[k + 1 : k + 2], return_std=True)
        return found

    return Contest(ours, {"scikit-learn": theirs}, True, once=True)


def stream(n, steps=100):
    t, y = series(n + steps + 2)
    first = cv.GP(cv.Matern(), cv.Trend(0))(t[:n], noise=NOISE).condition(y[:n])
    first = first(t[n : n + 1], noise=NOISE).condition(y[n : n + 1])

    def ours():
        f = first
        for k in range(n + 1, n + steps + 1):
            f = f(t[k : k + 1], noise=NOISE).condition(y[k : k + 1])
            ahead = f(t[k + 1 : k + 2])
            found = ahead.mean, ahead.std
        return found

    return Contest(ours, {})


def outputs(n, count):
    t, between = series(n)[0], 0.5 + 0.5 * np.eye(count)
    gp = cv.GP(cv.Matern(lengthscale=2) * cv.Coregional(between), 0)
    ll = cv.Likelihood(gp, t, gp(t, noise=NOISE).sample(rng=0), noise=NOISE)
    return Contest(lambda: ll.value_and_grad(ll.start), {})


ROWS = {
    "a slope's posterior, Matérn 3/2, n = m = 1e6": lambda: beside_the_plain_posterior(
        10**6, cv.Matern(), cv.GP.derivative
    ),
    "a slope's posterior, two terms": lambda: beside_the_plain_posterior(
        10**6, TWO_SCALES, cv.GP.derivative
    ),
    "a component's posterior, two terms": lambda: beside_the_plain_posterior(
        10**6, TWO_SCALES, lambda f: f.component("trend")
    ),
    "exposures, logpdf, n = 1e4": lambda: exposures(10**4),
    "exposures, with the gradient, n = 1e4": lambda: exposures(10**4, gradient=True),
    "exposures, logpdf, n = 300": lambda: exposures(300),
    "exposures, logpdf, n = 1e5": lambda: exposures(10**5),
    "values and slopes, logpdf, n = 500, d = 6": lambda: with_gradients(500, 6, gradient=False),
    "values and slopes, with the gradient, n = 500, d = 6": lambda: with_gradients(
        500, 6, gradient=True
    ),
    "values and slopes, with the gradient, n = 60, d = 3": lambda: with_gradients(
        60, 3, gradient=True
    ),
    "three outputs, value and gradient, n = 1e5": lambda: outputs(10**5, 3),
    "100 updates, dense, from n = 2,000": lambda: updates(2000),
    "100 updates, dense, from n = 200": lambda: updates(200),
    "100 updates, Markov, from n = 1,000": lambda: stream(1000),
    "100 updates, Markov, from n = 1e6": lambda: stream(10**6),
}
