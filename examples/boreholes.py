"""Simulate the thickness of a layer from 60 boreholes, and find how likely a large volume is."""

import matplotlib.pyplot as plt
import numpy as np

import covary as cv

# The boreholes are made up, so that the answer can be checked.
rng = np.random.default_rng(1)
holes = rng.uniform(0, [3000, 2000], (60, 2))
truth = cv.GP(cv.Matern(nu=1.5, lengthscale=[500, 300], variance=4), mean=10)
thickness = truth(holes, yerr=0.1).sample(rng=1)

fit = cv.fit(cv.GP(cv.Matern(nu=1.5)), holes, thickness, yerr=0.1, noise=0)
print(fit)

field = fit.posterior(cv.Grid(np.linspace(0, 3000, 301), np.linspace(0, 2000, 201)))
print(field.plan("sample"))
draws = field.sample(200, rng=0)
low, high = np.quantile((draws > 12).mean(axis=(1, 2)), [0.05, 0.95])
print(f"With 90% probability, {low:.1%} to {high:.1%} of the area is thicker than 12 m.")
print(f"The kriged map, which is too smooth, says {np.mean(field.mean > 12):.1%}.")

_, axes = plt.subplots(1, 3, figsize=(12, 3.2), layout="constrained", sharey=True)
cv.plot.fields(field, [field.mean, *draws[:2]], axes=axes, names=["east, m", "north, m"])
for ax, title in zip(axes, ["kriged mean", "one draw", "another"], strict=True):
    ax.plot(*holes.T, "k.", markersize=3)
    ax.set_title(title)
plt.savefig("boreholes.png", dpi=120)
