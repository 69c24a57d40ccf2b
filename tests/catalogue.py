"""Every kernel, alone and combined, with the method that the planner must choose for it."""

from typing import NamedTuple

import numpy as np

import covary as cv

METHODS = ["diagonal", "low_rank", "markov", "dense"]


class Model(NamedTuple):
    kernel: cv.Kernel
    method: str
    columns: int = 1
    is_quicker_dense: bool = False
    """On a few points, although its method applies."""

    @property
    def methods(self):
        """Every method that applies: the planned one, and all that are more general."""
        return METHODS[METHODS.index(self.method) :]

    def points(self, count, seed):
        """Unsorted points between 0 and 4, where every kernel below is defined."""
        points = np.random.default_rng(seed).uniform(0, 4, (count, self.columns))
        return points[:, 0] if self.columns == 1 else points

    def __str__(self):
        return f"{type(self.kernel).__name__ if 'Custom' in repr(self.kernel) else self.kernel}"


def rough(s, t):
    return 2.0 ** -abs(s - t)


M12 = cv.Matern(nu=0.5, lengthscale=1.7, variance=0.6)
M32 = cv.Matern(nu=1.5, lengthscale=0.8, variance=1.3)
M52 = cv.Matern(nu=2.5, lengthscale=0.6, variance=2.0)
RINGING = cv.Oscillator(period=1.3, quality=4.0, variance=0.7)

MODELS = [
    Model(cv.White(0.7), "diagonal"),
    Model(cv.White(0.7) * cv.RBF() + cv.Linear(0.2) * cv.White(), "diagonal", 2),
    Model(cv.Constant(2.0), "low_rank"),
    Model(cv.Linear(0.5), "low_rank", 3),
    Model(cv.Cosine(period=1.7, variance=0.4), "low_rank"),
    Model(cv.Linear(0.8) + cv.White(0.1), "low_rank"),
    Model((cv.Constant() + cv.Linear(0.3)) * (cv.Constant() + cv.Linear(0.3)), "low_rank", 2),
    Model(cv.Linear().on([2, 0]) * cv.Cosine(period=3).on(1) + cv.White(0.2), "low_rank", 3),
    Model(cv.Wiener(1.5), "markov"),
    Model(cv.Wiener(0.5, start=-2), "markov"),
    Model(cv.BrownianBridge(start=-0.5, end=4, variance=2), "markov"),
    Model(cv.IntegratedWiener(order=1, variance=3), "markov"),
    Model(cv.IntegratedWiener(order=2, start=-0.5), "markov"),
    Model(cv.OrnsteinUhlenbeck(rate=2, volatility=0.7), "markov"),
    Model(M12, "markov"),
    Model(M32, "markov"),
    Model(M52, "markov"),
    Model(cv.Matern(nu=4.5, lengthscale=0.3), "markov"),
    Model(cv.Matern(nu=10.5, lengthscale=0.2), "markov", is_quicker_dense=True),
    Model(RINGING, "markov"),
    Model(cv.Oscillator(period=2, quality=0.5), "markov"),
    Model(cv.Oscillator(period=0.4, quality=0.05), "markov"),
    Model(RINGING + cv.Oscillator(period=3, quality=1) + M12, "markov"),
    Model(3 * M12 * (cv.Cosine(period=0.9) + cv.Constant(1.1)), "markov"),
    Model(cv.Constant(5) + cv.Linear(0.3) + M32 + cv.White(0.05), "markov"),
    Model(M32 * RINGING + cv.Wiener() * M52, "markov"),
    Model(cv.Wiener() * cv.BrownianBridge(end=4) * cv.IntegratedWiener(), "markov"),
    Model((M12 + cv.Linear() + cv.White(0.3)) * (cv.Wiener() + cv.Constant()), "markov"),
    Model(M32.on(1) * cv.Linear().on([0, 2]) + cv.Linear(0.2), "markov", 3),
    Model(cv.RBF(lengthscale=0.3, variance=2), "dense"),
    Model(cv.RBF(lengthscale=[1, 2, 0.5]) + cv.Constant(3) + cv.White(0.1), "dense", 3),
    Model(cv.Matern(nu=0.8, lengthscale=1.2), "dense"),
    Model(cv.Matern(nu=2.5, lengthscale=[1, 2]), "dense", 2),
    Model(cv.RationalQuadratic(alpha=0.7, lengthscale=0.9), "dense", 2),
    Model(cv.Periodic(period=[1.5, 2.5], lengthscale=0.8), "dense", 2),
    Model(cv.Spherical(lengthscale=2.5), "dense", 3),
    Model(cv.OrnsteinUhlenbeck(rate=0.4), "dense", 2),
    Model(cv.FractionalBrownian(hurst=0.3), "dense"),
    Model(cv.FractionalBrownian(hurst=0.8, variance=2), "dense", 2),
    Model(cv.FractionalNoise(hurst=0.8), "dense"),
    Model(cv.Wiener().on(0) * cv.Wiener().on(1), "dense", 2),
    Model(cv.White().on(0) + M32.on(1), "dense", 2),
    Model((cv.RBF(lengthscale=0.4) + cv.Linear()) * (M12 + cv.Constant()), "dense"),
    Model(cv.Custom(rough, variance=2) + cv.Linear(0.1), "dense"),
]


def many_series(kernel, count, sizes=(150, 500)):
    rng = np.random.default_rng(0)
    times = [
        rng.permutation(np.cumsum(rng.exponential(0.1, rng.integers(*sizes)))) for _ in range(count)
    ]
    errors = [rng.uniform(0.05, 0.2, len(t)) for t in times]
    values = [cv.GP(kernel, 3)(t, noise=0.1).sample(rng=seed) for seed, t in enumerate(times)]
    return times, values, errors
