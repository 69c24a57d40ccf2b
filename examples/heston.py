"""Solve Heston's model on one Brownian tree at several step sizes, and check the prices."""

from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np
from scipy.integrate import quad_vec

import covary as cv

# dS = S sqrt(v) dW1 and dv = rate (level - v) dt + xi sqrt(v) dW2, with correlation rho.
spot, v0, rate, level, xi, rho = 100, 0.04, 2.0, 0.04, 0.4, -0.7
strikes = np.arange(80, 121, 10)


def closed_form():
    """Calls that expire at time 1, by Lewis's integral of the characteristic function."""

    def integrand(u):
        b = rate - rho * xi * (1j * u + 0.5)
        d = np.sqrt(b**2 + xi**2 * (u**2 + 0.25))
        g, decay = (b - d) / (b + d), np.exp(-d)
        from_level = rate * level * (b - d - 2 * np.log((1 - g * decay) / (1 - g)))
        from_v0 = v0 * (b - d) * (1 - decay) / (1 - g * decay)
        exponent = (from_level + from_v0) / xi**2 + 1j * u * np.log(spot / strikes)
        return np.exp(exponent).real / (u**2 + 0.25)

    return spot - np.sqrt(spot * strikes) / np.pi * quad_vec(integrand, 0, np.inf)[0]


def euler(W, steps):
    """Yield the stock's prices after each step of Euler's method, with full truncation."""
    stock, v = spot, v0
    for s, t in pairwise(np.linspace(0, 1, steps + 1)):
        dw, independent = W(s, t).T
        dz, variance = rho * dw + np.sqrt(1 - rho**2) * independent, np.maximum(v, 0)
        stock = stock * np.exp(np.sqrt(variance) * dw - variance * (t - s) / 2)
        v = v + rate * (level - variance) * (t - s) + xi * np.sqrt(variance) * dz
        yield stock


W, exact = cv.BrownianTree(0, 1, shape=(40_000, 2), rng=0), closed_form()
print(f"strikes      {strikes}\nclosed form  {exact.round(2)}")
_, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
for steps in (4, 16, 64):
    paths = np.array(list(euler(W, steps)))
    payoffs = np.maximum(paths[-1, :, None] - strikes, 0)
    gain = paths[-1, :, None] - spot  # its mean is 0, so it serves as a control variate
    payoffs -= gain * (gain.T @ payoffs) / (gain.T @ gain)
    price, error = payoffs.mean(axis=0), 2 * payoffs.std(axis=0) / np.sqrt(len(payoffs))
    print(f"{steps:2} steps     {price.round(2)} ± {error.round(2)}")
    left.plot(np.linspace(0, 1, steps + 1), [spot, *paths[:, 0]], label=f"{steps} steps")
    right.errorbar(strikes, price - exact, error, fmt="o-", capsize=3)
left.set(xlabel="years", ylabel="stock price", title="One path, refined")
left.legend(frameon=False)
right.axhline(0, color="black", linewidth=0.8)
right.set(xlabel="strike", ylabel="price less closed form", title="Calls, ± 2 standard errors")
plt.savefig("heston.png", dpi=100)
