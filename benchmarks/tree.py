"""Contests between BrownianTree and torchsde's Brownian motions, set-up included."""

from types import SimpleNamespace

import numpy as np
from timing import Contest

import covary as cv


def queries(count, shape, areas=False, at_once=False):
    """Values at scattered times, or increments and areas between scattered pairs of times."""
    import torch
    import torchsde

    intervals = np.sort(np.random.default_rng(0).random((count, 2)))
    if not areas:
        intervals[:, 0] = 0
    pairs = intervals.tolist()

    def ask(W):
        for s, t in pairs:
            W(s, t, return_U=areas)

    def ours():
        W = cv.BrownianTree(0, 1, shape, rng=0)
        return W(*intervals.T, return_U=areas) if at_once else ask(W)

    def theirs():
        options = {"dtype": torch.float64, "entropy": 0}
        options["levy_area_approximation"] = "space-time" if areas else "none"
        ask(torchsde.BrownianInterval(0.0, 1.0, shape, **options))

    return Contest(ours, {"torchsde": theirs}, once=areas and count >= 10**4)


def solve(paths, steps):
    """torchsde's SRK method for a geometric Brownian motion, on our tree and on its default."""
    import torch
    import torchsde

    sde = SimpleNamespace(
        noise_type="diagonal", sde_type="ito", f=lambda t, y: y / 8, g=lambda t, y: y / 2
    )
    y0 = torch.ones(paths, 1, dtype=torch.float64)

    def run(bm):
        return torchsde.sdeint(sde, y0, [0, 1], bm=bm, method="srk", dt=1 / steps)

    return Contest(
        lambda: run(cv.BrownianTree(0, 1, y0.shape, rng=0)), {"torchsde": lambda: run(None)}
    )


ROWS = {
    "tree, 10,000 scattered values of shape (3,), one by one": lambda: queries(10_000, (3,)),
    "the same, in one call": lambda: queries(10_000, (3,), at_once=True),
    "tree, 10,000 increments with areas, one by one": lambda: queries(10_000, (3,), areas=True),
    "tree, 1,000 increments with areas, shape (256,)": lambda: queries(1000, (256,), areas=True),
    "tree, 100 increments with areas, shape (65,536,)": lambda: queries(100, (2**16,), areas=True),
    "SRK in torchsde, 64 paths x 250 steps": lambda: solve(64, 250),
    "SRK in torchsde, 16,384 paths x 250 steps": lambda: solve(2**14, 250),
    "SRK in torchsde, 16,384 paths x 256 steps": lambda: solve(2**14, 256),
}
