"""The satellite temperatures of Heaton et al. (2019): python benchmarks/satellite.py FOLDER

FOLDER holds heaton_train.csv.gz and heaton_test.csv.gz. Models are chosen on the training rows
alone, by hiding those under the scene's own clouds turned over. The test rows are then scored for
the plain model, and for the chosen one.
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np

import covary as cv

STEP = 0.009274


def turned(nu):
    return cv.Matern(nu=nu, angle=cv.Param())


PLAIN = cv.GP(cv.Matern(nu=0.5, lengthscale=0.1), cv.Trend(1))
MODELS = {
    "plain": PLAIN,
    "turned": cv.GP(turned(0.5), cv.Trend(1)),
    "two scales": cv.GP(turned(1.5) + turned(0.5), cv.Trend(1)),
    "two scales, level only": cv.GP(turned(1.5) + turned(0.5), cv.Trend(0)),
}


def read(folder, part):
    rows = np.loadtxt(Path(folder) / f"heaton_{part}.csv.gz", delimiter=",", skiprows=1)
    return rows[:, :2], rows[:, 2]


def holes(x):
    cells = tuple(np.rint((x - x.min(axis=0)) / STEP).astype(int).T)
    clouded = np.ones([axis.max() + 1 for axis in cells], dtype=bool)
    clouded[cells] = False
    return [clouded[::i, ::j][cells] for i, j in ((-1, -1), (-1, 1), (1, -1))]


def scores(fit, x, y, new_x, new_y, method):
    law = fit.gp(x, noise=fit.noise, method=method).condition(y)(new_x, noise=fit.noise)
    return cv.Validation(new_y, law.mean, law.var)


def on_holes(fit, x, y, method):
    found = [scores(fit, x[~hole], y[~hole], x[hole], y[hole], method) for hole in holes(x)]
    return cv.Validation(
        *(np.concatenate([getattr(f, k) for f in found]) for k in ("y", "mean", "var"))
    )


def main(folder):
    warnings.simplefilter("ignore", cv.FitWarning)
    (x, y), method, fits, crps = read(folder, "train"), cv.Vecchia(30), {}, {}
    for name, gp in MODELS.items():
        start = time.perf_counter()
        fits[name] = fit = cv.fit(gp, x, y, method=method)
        seconds, found = time.perf_counter() - start, on_holes(fit, x, y, method)
        crps[name] = found.crps
        print(
            f"{name}: {seconds:.0f} s, logpdf {fit.logpdf:.0f}; holes: {found}\n  {fit.gp}",
            flush=True,
        )
    for count in (30, 100, 200):
        print(f"plain, from {count}; holes:", on_holes(fits["plain"], x, y, cv.Vecchia(30, count)))
    for name in ("plain", min(crps, key=crps.get)):
        print(f"{name}; test rows:", scores(fits[name], x, y, *read(folder, "test"), method))


if __name__ == "__main__":
    main(sys.argv[1])
