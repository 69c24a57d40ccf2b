"""Time covary beside its peers: python benchmarks/run.py [a section, or part of a row's name]

Each side makes its whole public call, from the parameters to the answer, in float64. The two
sides take turns, and each one's best time counts. Answers are compared where there is one.
"""

import os
import platform
import subprocess
import sys
import tempfile
import time
from importlib.metadata import distributions

import corners
import fitting
import numpy as np
import processes
import readings
import rough
import scattered
import simulation
import tree
from timing import best_times, milliseconds, one_time_each, peak_megabytes

SECTIONS = {
    "processes": processes.ROWS,
    "simulation": simulation.ROWS,
    "rough": rough.ROWS,
    "tree": tree.ROWS,
    "fitting": fitting.ROWS,
    "vecchia": scattered.ROWS,
    "readings": readings.ROWS,
    "corners": corners.ROWS,
}

STARTS = {
    "first ever use: draw, score and predict": ("cv.Matern()", 1_000),
    "the same again": ("cv.Matern()", 1_000),
    "a new kernel combination": ("cv.Matern(nu=2.5) * cv.Cosine() + cv.Wiener()", 1_000),
    "another, at n = 300,000": ("cv.Matern() + cv.Matern(nu=0.5)", 300_000),
    "that again": ("cv.Matern() + cv.Matern(nu=0.5)", 300_000),
}


def start_up():
    print("\n| New process, from an empty compile cache | Seconds |\n|---|--:|")
    with tempfile.TemporaryDirectory() as cache:
        for name, (kernel, n) in STARTS.items():
            script = (
                f"import covary as cv; t = range({n}); m = cv.GP({kernel})(t, noise=100);"
                "p = m.condition(m.sample())(t); p.mean, p.var"
            )
            start = time.perf_counter()
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            subprocess.run([sys.executable, "-c", script], env=environment, check=True)
            print(f"| {name} | {time.perf_counter() - start:.1f} |")


def main(wanted=""):
    packages = (
        "covary",
        "numpy",
        "numba",
        "celerite2",
        "stochastic",
        "stochastic-rs",
        "scikit-learn",
        "jax",
        "tinygp",
        "gpytorch",
        "gaussianfft",
        "gstools",
        "torchsde",
        "QuantLib",
        "gpboost",
        "smolgp",
    )
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()},")
    installed = {each.name.lower().replace("_", "-"): each.version for each in distributions()}
    print(", ".join(f"{name} {installed.get(name.lower(), 'absent')}" for name in packages), "\n")
    print("| Work | covary, ms | Fastest peer | Peer, ms | Ratio | covary's arrays, MB |")
    print("|---|--:|---|--:|--:|--:|")
    named = {name: row for own in SECTIONS.values() for name, row in own.items() if wanted in name}
    for name, prepare in SECTIONS.get(wanted, named).items():
        try:
            contest = prepare()
        except ModuleNotFoundError as error:
            print(f"{name}: skipped, as {error.name} is not installed", file=sys.stderr)
            continue
        if contest is None:  # it needs data that are not here
            continue
        for peer in contest.peers.values() if contest.comparable else ():
            np.testing.assert_allclose(contest.ours(), peer(), rtol=1e-6, atol=1e-6)
        calls = {"covary": contest.ours, **contest.peers}
        times = one_time_each(calls) if contest.once else best_times(calls, contest.seconds)
        ours, versus = times.pop("covary"), "| |"
        if times:
            peer = min(times, key=times.get)
            versus = f"{peer} | {milliseconds(times[peer])} | {times[peer] / ours:.3g}"
        memory = "" if name.startswith("`") else f"{peak_megabytes(contest.ours):.1f}"
        print(f"| {name} | {milliseconds(ours)} | {versus} | {memory} |", flush=True)
    if wanted in "start-up":
        start_up()


if __name__ == "__main__":
    main(*sys.argv[1:])
