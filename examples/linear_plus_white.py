"""Four processes with the covariance alpha s t + beta [s = t], around the mean sin t."""

import matplotlib.pyplot as plt
import numpy as np

import covary as cv

PANELS = {
    "linear term dominant, low variance": (0.01, 0.001),
    "white term dominant, low variance": (0.001, 0.01),
    "linear term dominant, high variance": (1, 0.1),
    "white term dominant, high variance": (1, 10),
}

t = np.linspace(-3, 3, 100)
_, axes = plt.subplots(2, 2, figsize=(8, 5.5), sharex=True, layout="constrained")
for ax, (title, (alpha, beta)) in zip(axes.flat, PANELS.items(), strict=True):
    f = cv.GP(cv.Linear(alpha) + cv.White(beta), mean=np.sin)
    cv.plot.paths(f(t), 30, rng=0, ax=ax)
    ax.set_title(f"{title}\n" + rf"$\alpha$ = {alpha}, $\beta$ = {beta}", fontsize="medium")
for ax in axes[-1]:
    ax.set_xlabel("t")
plt.savefig("linear_plus_white.png", dpi=100)
print("Wrote linear_plus_white.png")
