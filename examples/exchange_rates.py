"""Bridge the krona's nine-year gap from other currencies: python exchange_rates.py rates.csv

The file has the European Central Bank's daily reference rates: date, usd, jpy, gbp, chf and isk.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import covary as cv

table = np.genfromtxt(sys.argv[1], delimiter=",", names=True, dtype=["M8[D]", *"ddddd"])
days, rates = table["date"], {name: np.log(table[name]) for name in table.dtype.names[1:]}

fit = cv.fit(cv.Wiener(), days, rates, noise=0)
print(fit)

gap = np.isnan(rates["isk"])
bridge = fit.posterior.output("isk")(days[gap])
alone = cv.fit(cv.Wiener(), days, rates["isk"], noise=0).posterior(days[gap])
print(f"The widest deviation of log(isk) is {bridge.std.max():.3f}; alone, {alone.std.max():.3f}.")

_, ax = plt.subplots(figsize=(8, 4), layout="constrained")
cv.plot.paths(bridge, 3, rng=0, ax=ax, color="C1", linewidth=0.5, label="paths it could have taken")
cv.plot.band(bridge, ax=ax, label="given the other currencies")
ax.plot(days[gap], alone.mean, "k:", label="a plain Brownian bridge")
ax.plot(days, rates["isk"], "k", linewidth=0.8, label="observed")
ax.set_ylabel("log of krónur a euro")
ax.legend(frameon=False, loc="upper left")
plt.savefig("exchange_rates.png", dpi=110)
