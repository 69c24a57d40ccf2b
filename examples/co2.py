"""Condition a process on the Mauna Loa CO2 record, and draw its possible futures."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import covary as cv

data = Path(__file__).parent / "data" / "co2_monthly.csv"
t, co2 = np.loadtxt(data, delimiter=",", skiprows=1, usecols=(1, 2), unpack=True)

# Every term is Markov, so the cost grows only linearly with the length of the record.
trend = cv.IntegratedWiener(start=1958, variance=0.01) + cv.Constant(1e7) + cv.Linear(1.0)
season = cv.Matern(nu=1.5, lengthscale=290) * (
    cv.Cosine(period=1, variance=4) + cv.Cosine(period=0.5, variance=0.3)
)
weather = cv.Matern(nu=0.5, lengthscale=1.7, variance=0.28)
f = cv.GP(trend + season + weather)

# Keep the last five years back, to judge the forecast by.
seen = t < 1997
observed = f(t[seen], noise=0.04)
print(observed.plan("condition"))
posterior = observed.condition(co2[seen])

lower, upper = posterior(t[~seen], noise=0.04).interval(0.95)
inside = (lower < co2[~seen]) & (co2[~seen] < upper)
print(f"The 95% band holds {inside.sum()} of the {inside.size} months that were kept back.")

future = posterior(np.linspace(1988, 2012, 1500))
_, ax = plt.subplots(figsize=(8, 3.8), layout="constrained")
cv.plot.paths(future, 8, rng=0, ax=ax, color="C1", linewidth=0.6, label="posterior paths")
cv.plot.band(future, ax=ax, linewidth=1, label="mean and 95% band")
ax.plot(t[seen], co2[seen], "k.", markersize=3, label="observed")
ax.plot(t[~seen], co2[~seen], "o", color="k", mfc="w", mew=0.6, markersize=2.5, label="kept back")
ax.set(xlim=(1988, 2012), ylim=(345, None), xlabel="year", ylabel="CO₂ at Mauna Loa, ppm")
ax.xaxis.get_major_locator().set_params(integer=True)
ax.legend(frameon=False)
plt.savefig("co2.png", dpi=120)
print("Wrote co2.png")
