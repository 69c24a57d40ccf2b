"""A random walk tends to the Wiener process as its step shrinks."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.stats import norm

import covary as cv

t, z = np.linspace(0, 1, 1001), np.linspace(-3.2, 3.2, 400)
_, (top, bottom) = plt.subplots(2, 4, figsize=(10, 4.6), sharey="row", layout="constrained")
draws = {f"walk, step {step:g}": cv.RandomWalk(step=step).sample for step in (0.1, 0.01, 0.001)}
draws["Wiener process"] = lambda t, size, rng: cv.GP(cv.Wiener())(t).sample(size, rng=rng)

for above, below, (title, draw) in zip(top, bottom, draws.items(), strict=True):
    cv.plot.paths(t, draw(t, 20, rng=1), ax=above, drawstyle="steps-post")
    above.set(title=title, xlabel="t")
    below.plot(z, norm.cdf(z), color="C1", linewidth=3, alpha=0.5, label="N(0, 1)")
    below.ecdf(draw([1.0], 20_000, rng=2).ravel(), color="C0", linewidth=1, label="20,000 paths")
    below.set(xlabel="value at t = 1", xlim=(z[0], z[-1]))
top[0].set_ylabel("value")
bottom[0].set_ylabel("share at or below")
bottom[0].legend(frameon=False, fontsize="small")
plt.savefig("random_walk.png", dpi=100)
print("Wrote random_walk.png")
