"""Fit the Mauna Loa CO2 record up to 1997, and judge the forecast by the years that followed."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import covary as cv

data = Path(__file__).parent / "data" / "co2_monthly.csv"
t, co2 = np.loadtxt(data, delimiter=",", skiprows=1, usecols=(1, 2), unpack=True)
seen = t < 1997

# No value is given, not even the length of a year. Every term is Markov, so the cost is linear.
trend, weather = cv.IntegratedWiener(name="trend"), cv.Matern(nu=0.5, name="weather")
season = cv.Oscillator() + cv.Oscillator()
fit = cv.fit(cv.GP(trend + weather + season, mean=cv.Trend(1)), t[seen], co2[seen])
print(fit)

lower, upper = fit.predict(t[~seen]).interval(0.95)
inside = (lower < co2[~seen]) & (co2[~seen] < upper)
print(f"The 95% band holds {inside.sum()} of the {inside.size} months that were kept back.")

future = fit.posterior(np.linspace(1988, 2012, 1500))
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
