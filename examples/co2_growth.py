"""Split the Mauna Loa CO2 record into a trend and a season, and find how fast the trend rises."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import covary as cv

data = Path(__file__).parent / "data" / "co2_monthly.csv"
year, co2 = np.loadtxt(data, delimiter=",", skiprows=1, usecols=(1, 2), unpack=True)
year = np.round(12 * year) / 12

# Each value is a month's mean. Kernels of one name make one component.
months = cv.Averages({"year": year}, {"year": year + 1 / 12})
trend = cv.Matern(nu=2.5, name="trend") + cv.Matern(nu=1.5, name="trend")
season = cv.Oscillator(period=1, name="season") + cv.Oscillator(period=0.5, name="season")
fit = cv.fit(trend + season, months, co2)
fit.labels = fit.labels._replace(y="CO₂ at Mauna Loa, ppm")
print(fit)

growth = fit.posterior.component("trend", "mean").derivative()
starts = np.arange(1960, 2000, 10)
decades = growth(cv.Averages(starts, starts + 10))
for start, mean, std in zip(starts, decades.mean, decades.std, strict=True):
    print(f"{start}s: {mean:.2f} ± {std:.2f} ppm a year")

_, axes = plt.subplots(4, 1, figsize=(8, 7), layout="constrained", sharex=True)
cv.plot.components(fit, axes=[axes[0], *axes[2:]])
cv.plot.band(growth(np.linspace(year[0], year[-1], 1500)), ax=axes[1], linewidth=0.8)
axes[1].set_ylabel("growth, ppm a year")
plt.savefig("co2_growth.png", dpi=110)
print("Wrote co2_growth.png")
