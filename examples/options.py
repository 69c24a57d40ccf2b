"""Price a barrier option and an Asian option, and compare three ways to draw the paths."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.stats import norm

import covary as cv

spot, strike, rate, sigma = 100, 100, 0.05, 0.3
stock, discount = (
    cv.GeometricBrownianMotion(drift=rate, volatility=sigma, initial=spot),
    np.exp(-rate),
)


def call(log_mean, log_std):
    """The price of a call on a lognormal value."""
    d = (log_mean - np.log(strike)) / log_std
    return discount * (
        np.exp(log_mean + log_std**2 / 2) * norm.cdf(d + log_std) - strike * norm.cdf(d)
    )


# A call that dies if the stock ever falls to 90. Eight steps are enough.
barrier, growth = 90, rate - sigma**2 / 2
coarse = stock(np.linspace(0, 1, 9))
paths = coarse.sample(2**16, rng=0, sobol="bridge")
payoff = discount * np.maximum(paths[:, -1] - strike, 0)
mirrored = call(np.log(barrier**2 / spot) + growth, sigma) * (barrier / spot) ** (
    2 * growth / sigma**2
)
print(f"barrier option, closed form: {call(np.log(spot) + growth, sigma) - mirrored:.3f}")
alive = 1 - coarse.crossing_probability(paths, barrier)
print(f"  in continuous time:        {np.mean(payoff * alive):.3f}")
print(f"  at the grid points alone:  {np.mean(payoff * (paths.min(axis=1) > barrier)):.3f}")

# A call on the geometric mean of 64 prices.
t = np.arange(1, 65) / 64
exact = call(np.log(spot) + growth * t.mean(), sigma * np.sqrt(np.minimum.outer(t, t).mean()))
ways = {"plain": {}, "antithetic": {"antithetic": True}, "Sobol, bridge": {"sobol": "bridge"}}
counts = 2 ** np.arange(6, 15)
_, ax = plt.subplots(layout="constrained")
for name, options in ways.items():
    errors = []
    for seed in range(20):
        average = np.exp(np.log(stock(t).sample(counts[-1], rng=seed, **options)).mean(axis=1))
        running = discount * np.maximum(average - strike, 0).cumsum()[counts - 1] / counts
        errors.append(running - exact)
    error = np.sqrt(np.mean(np.square(errors), axis=0))
    print(f"Asian option, {exact:.4f}, {name}: error {error[-1]:.4f} at {counts[-1]:,} paths")
    ax.loglog(counts, error, "o-", label=name)
ax.set(xlabel="paths", ylabel="root mean squared error of the Asian price")
ax.legend(frameon=False)
plt.savefig("options.png", dpi=120)
