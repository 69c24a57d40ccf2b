"""The pictures of the tutorial's first, second, fourth and sixth facts."""

import matplotlib.pyplot as plt
import numpy as np

import covary as cv


def panels(name, left, right):
    figure, axes = plt.subplots(1, 2, figsize=(9, 3.3), layout="constrained")
    left(axes[0])
    right(axes[1])
    figure.savefig(f"{name}.png", dpi=100)


def scatter(ax, pairs, x, y):
    ax.plot(*pairs.T, ".", markersize=2, alpha=0.5)
    ax.set(xlabel=x, ylabel=y, title=f"correlation {np.corrcoef(pairs.T)[0, 1]:.2f}")
    ax.set_aspect("equal", "datalim")


smooth, wiener = cv.GP(cv.RBF(), mean=np.cos), cv.GP(cv.Wiener(2.0))


def paths_with_marks(ax, gp, marks):
    marginal = gp(np.linspace(0, 4, 401))
    cv.plot.band(marginal, ax=ax, color="0.3")
    cv.plot.paths(marginal, 15, rng=0, ax=ax)
    for mark in marks:
        ax.axvline(mark, color="C1", linewidth=0.8)
    ax.set(xlabel="t", title="paths, their mean and a 95% band")


def box(s, t):
    return 1.0 * (abs(s - t) < 1)


def box_matrix(ax):
    t = np.linspace(0, 4, 60)
    ax.pcolormesh(t, t, box(t, t[:, None]), cmap="RdBu_r", vmin=-1, vmax=1)
    ax.set(aspect="equal", xlabel="s", ylabel="t", title="1 where |s - t| < 1")


def box_spectrum(ax):
    t = np.linspace(0, 4, 60)
    values = np.linalg.eigvalsh(box(t, t[:, None]))[::-1]
    ax.bar(range(60), values, color=np.where(values < 0, "C3", "C0"))
    ax.set(xlabel="direction", ylabel="variance", title="some variances would be negative")


def wiener_matrix(ax):
    cv.plot.covariance(wiener(np.linspace(0, 4, 200)), ax=ax)
    ax.set(xlabel="s", ylabel="t", title="2 min(s, t)")


at_marks = wiener([1, 3]).sample(3000, rng=0)
panels(
    "tutorial",
    lambda ax: paths_with_marks(ax, smooth, [0, 1]),
    lambda ax: scatter(ax, smooth([0, 1]).sample(3000, rng=0), "X(0)", "X(1)"),
)
panels("tutorial_existence", box_matrix, box_spectrum)
panels("tutorial_wiener", lambda ax: paths_with_marks(ax, wiener, []), wiener_matrix)
panels(
    "tutorial_increments",
    lambda ax: scatter(ax, at_marks, "W(1)", "W(3)"),
    lambda ax: scatter(ax, np.diff(at_marks, prepend=0), "W(1)", "W(3) - W(1)"),
)
