"""Contests in fractional paths, fields, path queries and Sobol paths, set-up included."""

import math

import numpy as np
import stochastic_rs
from stochastic.processes.continuous import FractionalBrownianMotion
from timing import Contest

import covary as cv


def fractional(paths, steps):
    t = np.linspace(0, 1, steps)

    def by_rust():
        process = stochastic_rs.PyFbm(0.7, steps, t=1.0, seed=0)
        return process.sample_par(paths) if paths > 1 else process.sample()

    def by_stochastic():
        process = FractionalBrownianMotion(0.7, rng=np.random.default_rng(0))
        return [process.sample(steps - 1) for _ in range(paths)]

    peers = {"stochastic-rs": by_rust, "stochastic": by_stochastic}
    return Contest(lambda: cv.GP(cv.FractionalBrownian(hurst=0.7))(t).sample(paths, rng=0), peers)


def field(shape, cells):
    """Matérn 3/2, with a length scale of so many cells."""
    import gaussianfft

    def theirs():
        reach = 4.744 * cells / math.sqrt(3)  # its range is where the correlation is 0.05
        variogram = gaussianfft.variogram("matern32", reach, reach, reach)
        return gaussianfft.simulate(variogram, *(each for count in shape for each in (count, 1.0)))

    def ours():
        return cv.GP(cv.Matern(lengthscale=cells))(cv.Grid(*map(np.arange, shape))).sample(rng=0)

    return Contest(ours, {"gaussianfft": theirs})


def conditional_fields(kernel, with_peer=True):
    import gstools

    rng, axis = np.random.default_rng(0), np.linspace(0, 1, 512)
    x = rng.random((500, 2))
    y = cv.GP(kernel)(x).sample(rng=0)

    def ours():
        return cv.GP(kernel)(x).condition(y)(cv.Grid(axis, axis)).sample(20, rng=0)

    def theirs():
        model = gstools.Matern(dim=2, nu=1.5, len_scale=kernel.lengthscale / math.sqrt(2))
        fields = gstools.CondSRF(gstools.krige.Simple(model, x.T, y))
        fields.set_pos([axis, axis], "structured")
        return [fields(seed=seed) for seed in range(20)]

    return Contest(ours, {"GSTools": theirs} if with_peer else {}, once=True)


def queries(count, at_once=False):
    import torch
    import torchsde

    times = np.random.default_rng(0).random(count).tolist()

    def ours():
        path = cv.GP(cv.Wiener()).draw(rng=0)
        return path(times) if at_once else [path(t) for t in times]

    def theirs():
        path = torchsde.BrownianInterval(0.0, 1.0, size=(1,), dtype=torch.float64)
        return [path(0.0, t) for t in times]

    return Contest(ours, {"torchsde": theirs} if count <= 10**4 else {})


def sobol_bridge(paths, steps, copied):
    """Unless its paths are `copied` to an array, QuantLib only makes them, and drops each."""
    import QuantLib as ql

    def theirs():
        points = ql.UniformLowDiscrepancySequenceGenerator(steps, 1)
        normals = ql.GaussianLowDiscrepancySequenceGenerator(points)
        process = ql.OrnsteinUhlenbeckProcess(0.0, 1.0)
        generator = ql.GaussianSobolPathGenerator(process, 1.0, steps, normals, True)
        if copied:
            return np.array([np.fromiter(generator.next().value(), float) for _ in range(paths)])
        for _ in range(paths):
            generator.next()
        return None

    def ours():
        t = np.arange(1, steps + 1) / steps
        return cv.GP(cv.Wiener())(t).sample(paths, rng=0, sobol="bridge")

    return Contest(ours, {"QuantLib": theirs})


def hurst_fit(n):
    t = np.arange(n)
    y = cv.GP(cv.FractionalNoise(hurst=0.8))(t).sample(rng=0)
    return Contest(lambda: cv.fit(cv.FractionalNoise(), t, y, noise=0), {})


def sheet(side):
    grid, kernel = cv.Grid(*[np.linspace(0, 1, side)] * 2), cv.Wiener().on(0) * cv.Wiener().on(1)
    return Contest(lambda: cv.GP(kernel)(grid).sample(rng=0), {})


ROWS = {
    "fBM, 2,000 paths x 4,096": lambda: fractional(2_000, 4_096),
    "fBM, 1 x 2^20": lambda: fractional(1, 2**20),
    "fBM, 1 x 1e7": lambda: fractional(1, 10**7),
    "fBM, 30 x 250": lambda: fractional(30, 250),
    "Matérn 3/2 field, 1024², length scale 10 cells": lambda: field((1024, 1024), 10),
    "Matérn 3/2 field, 1024², 50 cells": lambda: field((1024, 1024), 50),
    "Matérn 3/2 field, 1024², 200 cells": lambda: field((1024, 1024), 200),
    "Matérn 3/2 field, 128³, 4 cells": lambda: field((128,) * 3, 4),
    "Matérn 3/2 field, 128³, 12 cells": lambda: field((128,) * 3, 12),
    "Matérn 3/2 field, 3000², 50 cells": lambda: field((3000, 3000), 50),
    "Matérn 3/2 field, 100 x 70, 5 cells": lambda: field((100, 70), 5),
    "Brownian sheet, 1024²": lambda: sheet(1024),
    "20 conditional fields, 512², 500 data, Matérn 3/2": lambda: conditional_fields(
        cv.Matern(lengthscale=0.07)
    ),
    "the same, Matérn 1/2": lambda: conditional_fields(cv.Matern(nu=0.5, lengthscale=0.07), False),
    "the same, Spherical": lambda: conditional_fields(cv.Spherical(lengthscale=0.2), False),
    "10,000 queries of one Wiener path, one by one": lambda: queries(10_000),
    "10,000 queries of one Wiener path, in one call": lambda: queries(10_000, True),
    "100,000 queries, one by one": lambda: queries(100_000),
    "Sobol bridge paths, 2^16 x 256, as an array": lambda: sobol_bridge(2**16, 256, True),
    "Sobol bridge paths, 2^16 x 256, which QuantLib drops": lambda: sobol_bridge(2**16, 256, False),
    "Sobol bridge paths, 2^12 x 2,500, which QuantLib drops": lambda: sobol_bridge(
        2**12, 2500, False
    ),
    "fitting H, n = 50,000": lambda: hurst_fit(50_000),
    "fitting H, n = 500,000": lambda: hurst_fit(500_000),
}
