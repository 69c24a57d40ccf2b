"""Contests in Vecchia's approximation, with 30 neighbours and an exponential kernel."""

import os

import numpy as np
import satellite
from timing import NOISE, Contest

import covary as cv

METHOD = cv.Vecchia(neighbors=30)
PROCESS = cv.GP(cv.Matern(nu=0.5, lengthscale=0.1, variance=1.0), mean=0)


def scatter(n, columns=2):
    rng = np.random.default_rng(0)
    x = rng.random((n, columns))
    return x, np.sin(9 * x.sum(axis=1)) + rng.normal(0, 0.3, n)


def gpboost_model(x):
    import gpboost

    return gpboost.GPModel(
        gp_coords=x, cov_function="exponential", gp_approx="vecchia", num_neighbors=30
    )


def one_call(n, columns=2):
    x, y = scatter(n, columns)
    ours, theirs = cv.Likelihood(PROCESS, x, y, noise=NOISE, method=METHOD), gpboost_model(x)
    theta, values = ours.start, np.array([NOISE, 1, 0.1])
    return Contest(lambda: ours(theta), {"GPBoost": lambda: theirs.neg_log_likelihood(values, y)})


def set_up(n):
    """Ours includes one likelihood call, as it searches only when it must."""
    x, y = scatter(n)
    return Contest(
        lambda: PROCESS(x, noise=NOISE, method=METHOD).logpdf(y),
        {"GPBoost": lambda: gpboost_model(x)},
    )


def fit_and_predict(gp, x, y, new, device="cpu"):
    law = cv.fit(gp, x, y, method=METHOD, device=device).predict(new)
    return law.mean, law.var


def satellite_scene():
    if "COVARY_DATA" not in os.environ:
        return None
    (x, y), (new, _) = (
        satellite.read(os.environ["COVARY_DATA"], part) for part in ("train", "test")
    )

    def theirs():
        model = gpboost_model(x)
        model.fit(y=y, X=np.c_[np.ones(len(x)), x])
        model.set_prediction_data(num_neighbors_pred=60)
        return model.predict(
            gp_coords_pred=new, X_pred=np.c_[np.ones(len(new)), new], predict_var=True
        )

    return Contest(
        lambda: fit_and_predict(satellite.PLAIN, x, y, new), {"GPBoost": theirs}, once=True
    )


def growth(n):
    x, new = np.random.default_rng(0).random((2, n, 2))
    y = PROCESS(x, noise=NOISE, method=METHOD).sample(rng=0)
    return Contest(
        lambda: fit_and_predict(cv.Matern(nu=0.5, lengthscale=1), x, y, new), {}, once=True
    )


ROWS = {
    "Vecchia, one likelihood call, n = 1e5": lambda: one_call(10**5),
    "Vecchia, one likelihood call, n = 3,000, 4 columns": lambda: one_call(3000, 4),
    "Vecchia, ordering and neighbour search, n = 1e5": lambda: set_up(10**5),
    "Vecchia, satellite fit and prediction": satellite_scene,
    "Vecchia, fit and predict, n = m = 1e5": lambda: growth(10**5),
    "Vecchia, fit and predict, n = m = 1e6": lambda: growth(10**6),
}
