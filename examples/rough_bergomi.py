"""The rough Bergomi model: exact variance paths, and the implied volatility smiles they give."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr

import covary as cv

hurst, eta, rho, forward_variance = 0.07, 1.9, -0.9, 0.235**2
t, step = np.linspace(0, 1, 253, retstep=True)
w, z = cv.Volterra(hurst)(t).sample_with_driver(20_000, rng=0, antithetic=True)
variance = forward_variance * np.exp(eta * z - eta**2 / 2 * t ** (2 * hurst))

# Given w, the log price is normal, so each path has a Black-Scholes price.
# The variance is exact at the times t. These two integrals of it are Euler sums.
integrated = np.cumsum(variance[:, :-1] * step, axis=1)
driven = np.cumsum(np.sqrt(variance[:, :-1]) * np.diff(w), axis=1)


def put(spot, strike, total_variance):
    std = np.sqrt(total_variance)
    d = np.log(strike / spot) / std + std / 2
    return strike * ndtr(d) - spot * ndtr(d - std)


def implied_volatility(log_strike, days):
    strike, total = np.exp(log_strike), integrated[:, days - 1]
    spots = np.exp(rho * driven[:, days - 1] - rho**2 / 2 * total)
    price = put(spots / spots.mean(), strike, (1 - rho**2) * total).mean()
    return brentq(lambda sigma: put(1, strike, sigma**2 * t[days]) - price, 0.01, 2)


_, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
left.plot(t, np.sqrt(variance[0]), linewidth=0.8)
left.set(xlabel="years", ylabel="volatility on one path")
for name, days in {"1 month": 21, "3 months": 63, "1 year": 252}.items():
    log_strikes = np.linspace(-0.5, 0.25, 16) * np.sqrt(t[days])
    right.plot(log_strikes, [implied_volatility(k, days) for k in log_strikes], label=name)
    print(f"{name}: implied volatility at the money {implied_volatility(0, days):.3f}")
right.set(xlabel="log strike", ylabel="implied volatility")
right.legend(frameon=False)
plt.savefig("rough_bergomi.png", dpi=100)
