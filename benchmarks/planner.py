"""The planner's choice beside every other exact method: python benchmarks/planner.py"""

from itertools import product

import numpy as np
from timing import NOISE, best_times, milliseconds

import covary as cv

METHODS = ("low_rank", "markov", "kronecker", "circulant", "toeplitz", "dense")
SLOWER = 1.5

SERIES = {
    "Matérn 3/2": cv.Matern(lengthscale=20),
    "Matérn 21/2": cv.Matern(nu=10.5, lengthscale=20),
    "a state of 36": cv.Matern(nu=2.5) * cv.Oscillator(period=9) * cv.Matern(nu=5.5),
    "RBF": cv.RBF(lengthscale=20),
    "fBM": cv.FractionalBrownian(hurst=0.7),
    "60 cosines": sum(cv.Cosine(period=2.1 + k) for k in range(60)),
}
TASKS = {
    "one draw": lambda law, x: law.sample(rng=0),
    "1,000 draws": lambda law, x: law.sample(1000, rng=0),
    "logpdf": lambda law, x: law.logpdf(np.zeros(law.shape)),
    "variances": lambda law, x: law.condition(np.zeros(law.shape))(x).var,
}


def problems():
    for (name, kernel), n in product(SERIES.items(), (30, 100, 400, 3000)):
        yield f"{name}, n = {n:,}", kernel, np.arange(1.0, n + 1)
    for side in (8, 20, 50):
        grid = cv.Grid(np.arange(side), np.arange(side))
        yield f"RBF, {side}² grid", cv.RBF(lengthscale=3), grid
        yield f"Matérn 3/2, {side}² grid", cv.Matern(lengthscale=3), grid


def main():
    print(f"Choices that take over {SLOWER} times the best:\n")
    print("| Problem | Task | Chosen | ms | Best | ms |\n|---|---|---|--:|---|--:|")
    count = 0
    for (name, kernel, x), (task, work) in product(problems(), TASKS.items()):
        calls = {}
        for method in (None, *METHODS):

            def call(method=method, kernel=kernel, x=x, work=work):
                return work(cv.GP(kernel)(x, noise=NOISE, method=method), x)

            try:
                call()
            except cv.MethodError:
                continue
            calls[method] = call
        times, count = best_times(calls, seconds=0, full_rank=0), count + 1
        if times[None] > SLOWER * times[best := min(times, key=times.get)]:
            chosen = cv.GP(kernel)(x, noise=NOISE).plan("sample" if "draw" in task else "logpdf")
            cells = (
                name,
                task,
                chosen.method,
                milliseconds(times[None]),
                best,
                milliseconds(times[best]),
            )
            print(f"| {' | '.join(cells)} |", flush=True)
    print(f"\n{count} were tried.")


if __name__ == "__main__":
    main()
