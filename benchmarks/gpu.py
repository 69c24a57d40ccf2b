"""Test on a GPU, and then time it: python benchmarks/gpu.py [parts of rows' names]

It needs the test extra, CuPy, PyTorch and GPyTorch. Given names, it leaves the tests out.
"""

import os
import subprocess
import sys
import warnings
from importlib.metadata import version
from pathlib import Path

import cupy
import gpytorch
import numpy as np
import scattered
import torch
from timing import NOISE, Contest, best_times, milliseconds, one_time_each

import covary as cv

TESTS = Path(__file__).parents[1] / "tests"


def wiener(paths, steps):
    t = np.linspace(0, 1, steps + 1)[1:]

    def by_torch():
        normals = torch.randn(paths, steps, dtype=torch.float64, device="cuda")
        return normals.mul_(steps**-0.5).cumsum(1)

    return Contest(
        lambda: cv.GP(cv.Wiener())(t, device="cuda").sample(paths, rng=0), {"PyTorch": by_torch}
    )


def beside_cpu(work, once=False):
    return Contest(lambda: work("cuda"), {"covary on the CPU": lambda: work("cpu")}, once=once)


def draws(kernel, x, paths):
    return beside_cpu(lambda device: cv.GP(kernel)(x, device=device).sample(paths, rng=0))


class TheirModel(gpytorch.models.ExactGP):
    def __init__(self, x, y, kernel):
        super().__init__(x, y, gpytorch.likelihoods.GaussianLikelihood())
        self.mean, self.kernel = gpytorch.means.ConstantMean(), gpytorch.kernels.ScaleKernel(kernel)
        self.to(x)

    def forward(self, x):
        return gpytorch.distributions.MultivariateNormal(self.mean(x), self.kernel(x))

    def loss(self):
        objective = gpytorch.mlls.ExactMarginalLogLikelihood(self.likelihood, self)
        return -objective(self(*self.train_inputs), self.train_targets)


def dense_gradient(n, columns):
    x, y = scattered.scatter(n, columns)
    gp = cv.GP(cv.Matern(nu=2.5, lengthscale=[1] * columns, variance=1), 0)
    ours = cv.Likelihood(gp, x, y, noise=NOISE, device="cuda")
    data = (torch.tensor(each, device="cuda") for each in (x, y))
    model = TheirModel(*data, gpytorch.kernels.MaternKernel(2.5, ard_num_dims=columns))
    model.initialize(
        **{"kernel.outputscale": 1, "kernel.base_kernel.lengthscale": 1, "likelihood.noise": NOISE}
    )

    def by_gpytorch():
        with gpytorch.settings.max_cholesky_size(n):
            (loss := model.loss()).backward()
        return -n * loss.item()

    return Contest(lambda: ours.value_and_grad(ours.start)[0], {"GPyTorch": by_gpytorch}, True)


def kin40k():
    """GPyTorch takes its tutorial's recipe: conjugate gradients, and 100 steps of Adam."""
    if "COVARY_DATA" not in os.environ:
        return None
    rows = np.loadtxt(
        Path(os.environ["COVARY_DATA"]) / "uci_kin40k.csv.gz", delimiter=",", skiprows=1
    )
    train, test = rows[rows[:, 9] != 0], rows[rows[:, 9] == 0]

    def report(name, mean, var):
        found = cv.Validation(test[:, 8], *(torch.as_tensor(a).cpu().numpy() for a in (mean, var)))
        print(f"{name} on kin40k: RMSE {found.rmse:.4f}, NLL {found.nll:.3f}")

    def ours():
        law = cv.fit(cv.RBF(), train[:, :8], train[:, 8], device="cuda").predict(test[:, :8])
        report("covary", law.mean, law.var)

    def theirs():
        x, y, new = (
            torch.tensor(a, device="cuda") for a in (train[:, :8], train[:, 8], test[:, :8])
        )
        model = TheirModel(x, y, gpytorch.kernels.RBFKernel(ard_num_dims=8))
        optimiser = torch.optim.Adam(model.parameters(), lr=0.1)
        for _ in range(100):
            optimiser.zero_grad()
            model.loss().backward()
            optimiser.step()
        with torch.no_grad():
            law = model.likelihood(model.eval()(new))
            report("GPyTorch", law.mean, law.variance)

    return Contest(ours, {"GPyTorch": theirs}, once=True)


def vecchia(n, task):
    x, y = scattered.scatter(n)
    ll = {
        device: cv.Likelihood(
            scattered.PROCESS, x, y, noise=NOISE, method=scattered.METHOD, device=device
        )
        for device in ("cpu", "cuda")
    }
    return beside_cpu(lambda device: task(ll[device], ll[device].start))


def vecchia_fit(n):
    x, new = np.random.default_rng(0).random((2, n, 2))
    y = scattered.PROCESS(x, noise=NOISE, method=scattered.METHOD).sample(rng=0)
    gp = cv.Matern(nu=0.5, lengthscale=1)
    return beside_cpu(lambda device: scattered.fit_and_predict(gp, x, y, new, device), once=True)


TIMES, PLANE = np.linspace(0, 1, 4097), cv.Grid(np.arange(1024), np.arange(1024))

ROWS = {
    "Wiener, 1e6 paths x 1,000": lambda: wiener(10**6, 1000),
    "Wiener, 20,000 x 250": lambda: wiener(20_000, 250),
    "Matérn 5/2, 100,000 paths x 4,097": lambda: draws(cv.Matern(nu=2.5), TIMES, 100_000),
    "fBM, 100,000 paths x 4,097": lambda: draws(cv.FractionalBrownian(hurst=0.3), TIMES, 100_000),
    "fBM, 2,000 paths x 4,097": lambda: draws(cv.FractionalBrownian(hurst=0.3), TIMES, 2000),
    "Matérn 3/2 fields, 200 x 1024²": lambda: draws(cv.Matern(lengthscale=50), PLANE, 200),
    "Matérn 3/2 field, 1 x 1024²": lambda: draws(cv.Matern(lengthscale=50), PLANE, 1),
    "dense value and gradient, n = 20,000, d = 8": lambda: dense_gradient(20_000, 8),
    "dense value and gradient, n = 3,000, d = 3": lambda: dense_gradient(3000, 3),
    "Vecchia likelihood, n = 1e6": lambda: vecchia(10**6, cv.Likelihood.__call__),
    "Vecchia value and gradient, n = 1e6": lambda: vecchia(10**6, cv.Likelihood.value_and_grad),
    "Vecchia fit and prediction, n = m = 1e6": lambda: vecchia_fit(10**6),
    "kin40k, fit and prediction": kin40k,
}


def release():
    cupy.fft.config.get_plan_cache().clear()
    cupy.get_default_memory_pool().free_all_blocks()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()


def finished(call, name, peaks):
    """The call, waited for. It notes the GPU memory that each side has held."""

    def run():
        call()
        torch.cuda.synchronize()
        pool = cupy.get_default_memory_pool()
        peaks[name] = pool.total_bytes() if name == "covary" else torch.cuda.max_memory_allocated()

    return run


def main(*wanted):
    warnings.simplefilter("ignore")
    if not wanted:
        # pytest-benchmark, if installed, warns of parallel runs, and warnings are errors.
        options = ["-p", "no:benchmark", "-m", "", "-k", "gpu or cuda"]
        subprocess.run([sys.executable, "-m", "pytest", *options, TESTS / "solvers"], check=True)
    print(f"{torch.cuda.get_device_name()}, {os.cpu_count()} cores, cupy {cupy.__version__},")
    print(", ".join(f"{name} {version(name)}" for name in ("numpy", "torch", "gpytorch")), "\n")
    print("| Work | covary, ms | Peer | Peer, ms | Ratio | covary, GB | Peer, GB |")
    print("|---|--:|---|--:|--:|--:|--:|")
    for name, prepare in ROWS.items():
        if (wanted and not any(part in name for part in wanted)) or not (contest := prepare()):
            continue
        ((peer, theirs),), peaks, times = contest.peers.items(), {}, {}
        if contest.comparable:
            np.testing.assert_allclose(contest.ours(), theirs(), rtol=1e-6)
        for side, call in (("covary", contest.ours), (peer, theirs)):
            release()
            timer = one_time_each if contest.once else best_times
            times |= timer({side: finished(call, side, peaks)})
        print(
            f"| {name} | {milliseconds(times['covary'])} | {peer} | {milliseconds(times[peer])} | "
            f"{times[peer] / times['covary']:.3g} | {peaks['covary'] / 1e9:.1f} | "
            f"{'' if 'CPU' in peer else f'{peaks[peer] / 1e9:.1f}'} |",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
