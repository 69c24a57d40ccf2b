"""Map zinc from a third of its samples, helped by other metals: python cokriging.py meuse.csv

The file is the Meuse data of the R package sp (Rikken and Van Rijn, 1993).
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import covary as cv

soil = np.genfromtxt(sys.argv[1], delimiter=",", names=True)
sites = np.column_stack([soil["x"], soil["y"]])
metals = {name: np.log(soil[name]) for name in ("zinc", "cadmium", "copper", "lead")}
held = np.arange(len(sites)) % 3 > 0
zinc, metals["zinc"] = metals["zinc"][held], np.where(held, np.nan, metals["zinc"])

# Each summand gets its own covariance between the metals. White is their shared nugget.
kernel = cv.Matern(nu=0.5, lengthscale=500) + cv.White()
together = cv.fit(kernel, sites, metals)
print(together)
predictions = {
    "kriging": cv.fit(kernel, sites, metals["zinc"]).predict(sites[held]),
    "cokriging": together.predict(sites[held], output="zinc"),
}

_, axes = plt.subplots(1, 2, figsize=(8, 4), layout="constrained", sharex=True, sharey=True)
for ax, (name, prediction) in zip(axes, predictions.items(), strict=True):
    scores = cv.Validation(zinc, prediction.mean, prediction.var)
    print(f"{name}, at {held.sum()} held-out sites: {scores}")
    ax.errorbar(zinc, prediction.mean, 1.96 * prediction.std, fmt=".", elinewidth=0.4)
    ax.axline((6, 6), slope=1, color="0.4", linewidth=0.8)
    ax.set(title=f"{name}: RMSE {scores.rmse:.3f}", xlabel="log zinc, held out")
axes[0].set_ylabel("predicted, with its 95% interval")
plt.savefig("cokriging.png", dpi=110)
