"""The GPU gives the CPU's answers. Where there is none, a stand-in runs the small cases."""

import pickle
from contextlib import nullcontext

import numpy as np
import pretend_gpu
import pytest
from catalogue import MODELS
from commands import covary, table
from conftest import HAS_GPU, needs_gpu
from numpy.testing import assert_allclose, assert_array_equal

import covary as cv
from covary.runtime.devices import GPU, device_of, on_host
from covary.sklearn import GPRegressor

X = np.random.default_rng(0).random((40, 2))
Y = np.sin(5 * X[:, 0]) + np.random.default_rng(1).normal(0, 0.1, 40)


@pytest.fixture(autouse=True, scope="module")
def _some_gpu():
    with nullcontext() if HAS_GPU else pretend_gpu.installed():
        yield


def assert_same(find, tolerance=1e-10):
    """`find(device)` gives arrays."""
    for ours, expected in zip(find("cuda"), find("cpu"), strict=True):
        assert (device_of(ours), ours.dtype) == (GPU, expected.dtype)
        assert_allclose(
            on_host(ours), expected, rtol=0, atol=tolerance * max(1, abs(expected).max())
        )


def assert_same_likelihood(*arguments, **options):
    ours, expected = (cv.Likelihood(*arguments, **options, device=d) for d in ("cuda", "cpu"))
    assert ours.plan().device == "cuda"
    theta = np.linspace(-0.9, -0.2, len(ours.names))
    (value, slope), found = expected.value_and_grad(theta), ours.value_and_grad(theta)
    assert [ours(theta), found[0]] == pytest.approx([value, value], rel=1e-10)
    assert_allclose(found[1], slope, rtol=0, atol=1e-8 * abs(slope).max())
    assert_array_equal(ours.value_and_grad(theta)[1], found[1])


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_a_seed_gives_the_same_paths(model):
    x = model.points(19, seed=1)
    x[3] = x[8]

    def draws(device):
        for points, noise in ((x, 0.1), (np.unique(x, axis=0)[:17], 0)):
            marginal = cv.GP(model.kernel, 2.0)(points, noise=noise, device=device)
            assert marginal.plan("sample").device == device
            yield marginal.sample(3, rng=0, first=5)

    assert_same(draws, 1e-7 if model.method == "dense" else 1e-11)


@pytest.mark.parametrize("method", ["dense", cv.Vecchia(4, 6)], ids=["dense", "vecchia"])
@pytest.mark.parametrize(
    "model", [m for m in MODELS if "markov" in m.methods[:1] or m.method == "dense"], ids=str
)
@pytest.mark.exhaustive
def test_densities_gradients_and_posteriors(model, method):
    x, new, f = model.points(13, seed=1), model.points(8, seed=2), cv.GP(model.kernel, cv.Trend(0))
    x[2], new[0], new[1], errors = x[6], x[0], new[5], np.linspace(0.2, 0.4, 13)
    assert_same_likelihood(f, x, Y[:13], noise=cv.Param(0.1), yerr=errors, method=method)

    def answers(device):
        law = f(x, yerr=errors, method=method, device=device).condition(Y[:13])(new, noise=0.1)
        return law.mean, law.var, law.cov, law.logpdf([Y[:8], Y[8:16]]), law.sample(2, rng=0)

    assert_same(answers, 1e-8)


@pytest.mark.parametrize(
    "kernel",
    [
        cv.Matern(nu=40, lengthscale=[0.3, 0.4], angle=cv.Param(20)),
        cv.Matern(nu=cv.Param(0.7)) * cv.Periodic(),
        cv.RBF(lonlat=True),
        cv.Linear() * cv.FractionalBrownian(),
    ],
    ids=repr,
)
def test_other_geometries_far_from_the_origin(kernel):
    assert_same_likelihood(cv.GP(kernel, 0), X[:15] + np.array([30, 0]), Y[:15])


TIMES = np.linspace(0, 1, 49)
ON_GRIDS = [
    (cv.FractionalBrownian(hurst=0.3), TIMES, "circulant"),
    (cv.FractionalBrownian(hurst=0.7), TIMES + 7.3, "circulant"),
    (cv.FractionalBrownian(hurst=0.7), TIMES - 0.5, "circulant"),
    (cv.RBF(lengthscale=0.1) + cv.Wiener() + cv.White(0.1), TIMES[::-1], "circulant"),
    (cv.Periodic(period=0.37, lengthscale=3), TIMES, "circulant"),
    (cv.Matern(lengthscale=0.1), cv.Grid(TIMES[::6], TIMES[::8]), "circulant"),
    (cv.Spherical(lengthscale=0.3), cv.Grid(*[TIMES[::12]] * 3), "circulant"),
    (cv.Wiener().on(0) * cv.Wiener().on(1), cv.Grid(TIMES[::6], TIMES[::8]), "kronecker"),
]


@pytest.mark.parametrize(("kernel", "points", "method"), ON_GRIDS)
def test_draws_on_grids(kernel, points, method):
    laws = {d: cv.GP(kernel)(points, method=method, device=d) for d in ("cpu", "cuda")}
    assert laws["cuda"].plan("sample").device == "cuda"
    assert_same(lambda device: [laws[device].sample(3, rng=1, first=1)])


@pytest.mark.parametrize(
    "options",
    [{}, {"antithetic": True}, {"sobol": "bridge"}, {"sobol": "pca"}, {"dtype": "f4"}],
    ids=str,
)
def test_motions_and_other_ways_to_draw(options):
    pair = cv.GeometricBrownianMotion(initial=[1, 2], correlation=[[1, 0.5], [0.5, 1]])

    def draws(device):
        for motion in (pair, cv.MeanReversion(initial=3)):
            yield from motion(TIMES[:5], device=device).batches(5, 3, rng=0, **options)

    assert_same(draws, 1e-6 if "dtype" in options else 1e-10)


def test_a_singular_matrix_keeps_the_same_points():
    def draws(device):
        marginal = cv.GP(cv.RBF(lengthscale=2))(X, device=device)
        assert marginal.rank == cv.GP(cv.RBF(lengthscale=2))(X).rank < len(X)
        return marginal.sample(2, rng=0), marginal.cov

    assert_same(draws, 1e-13)


def test_what_stays_on_the_cpu_says_so_and_ends_on_the_gpu():
    t = np.arange(5000.0)

    def answers(device):
        prior = cv.GP(cv.Matern())(t, noise=0.1, device=device)
        law = prior.condition(y := prior.sample(rng=0))(t[:9] + 0.5)
        return y, prior.logpdf(y[None]), law.mean, law.std, law.sample(2, rng=1), *law.interval()

    assert_same(answers)
    plan = cv.GP(cv.Matern())(t, device="cuda").plan("logpdf")
    assert plan.device == "cpu"
    assert "stays on the CPU: one long recursion is faster" in str(plan)


def test_a_posterior_moves_between_devices_and_through_pickle():
    posterior = cv.GP(cv.Matern())(GPU.put(X), noise=0.1, device="cuda").condition(GPU.put(Y))
    assert_same(lambda device: [pickle.loads(pickle.dumps(posterior(X, device=device))).mean])
    assert np.isfinite(posterior.draw(rng=0)(X[:2] + 0.1)).all()


def test_fits_the_estimator_and_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x, y, kernel = X[:14], Y[:14], cv.Matern(lengthscale=cv.Fixed(0.5))
    options = {"noise": cv.Fixed(0.01), "starts": 1}
    expected = cv.fit(kernel, x, y, **options)
    model = GPRegressor(kernel, device="cuda", **options).fit(x, y)
    assert_allclose(model.predict(X), expected.predict(X).mean, atol=1e-5)
    assert model.fit_.cross_validate(2, refit=False).rmse == pytest.approx(
        expected.cross_validate(2, refit=False).rmse, rel=1e-4
    )
    np.savetxt("data.csv", np.c_[x, y], delimiter=",", header="a,b,y", comments="")
    assert (
        "on the GPU"
        in covary(
            f"fit data.csv --x a,b --y y --kernel '{kernel}' --noise 'Fixed(0.01)' --starts 1 "
            "--device cuda -o m.json"
        ).stdout
    )
    for command in (
        "predict m.json --at data.csv --draws 1",
        "sample m.json --grid 0:1:2 --grid 0:1:3",
        "sample --kernel 'Wiener()' --paths 2",
        "sample --process 'BrownianMotion()' --barrier 0.1 --paths 2",
    ):
        ours, theirs = (table(covary(f"{command} --seed 0 --device {d}")) for d in ("cuda", "cpu"))
        assert_allclose(ours, theirs, atol=1e-8)


def test_pictures():
    series = cv.fit(cv.Wiener(), X[:, 0], Y, device="cuda")
    assert len(cv.plot.fit(series).lines) == 2
    law = series.posterior(X[:9, 0])
    assert len(cv.plot.paths(law, 3, ax=cv.plot.band(law)).lines) == 4
    assert cv.plot.covariance(law).collections


def test_too_little_memory_is_refused_before_any_work():
    x = np.random.default_rng(0).random((400_000, 2))
    with pytest.raises(cv.TooLargeError, match=r"the GPU has .* free.*Vecchia"):
        cv.fit(cv.Matern(), x, x[:, 0], device="cuda")
    with pytest.raises(cv.TooLargeError, match=r"the GPU has .* free.*batches"):
        cv.GP(cv.Wiener())(x[:, 0], device="cuda").sample(10**6)


@needs_gpu
@pytest.mark.parametrize(
    ("kernel", "points", "paths"),
    [
        (cv.Wiener(), np.linspace(0, 1, 1001), 5003),
        (cv.Matern(nu=2.5) + cv.Oscillator() + cv.Linear(), np.linspace(0, 9, 70_001), 131),
        (cv.Matern(nu=6.5) * cv.Matern(nu=7.5), np.linspace(0, 90, 101), 77),
        (cv.FractionalBrownian(hurst=0.2), np.linspace(0, 1, 4097), 5001),
        (cv.FractionalNoise(hurst=0.8), np.arange(1e6), 3),
        (cv.Matern(lengthscale=20), cv.Grid(np.arange(1000), np.arange(700)), 5),
        (cv.Matern(nu=0.5), np.random.default_rng(0).random((3001, 3)), 500),
    ],
)
def test_large_draws(kernel, points, paths):
    assert_same(
        lambda device: [cv.GP(kernel)(points, device=device).sample(paths, rng=0, first=3)], 1e-9
    )


@needs_gpu
@pytest.mark.parametrize(("count", "method"), [(3001, None), (100_003, cv.Vecchia(30))])
def test_large_likelihoods_and_predictions(count, method):
    x = np.random.default_rng(0).random((count, 3))
    f, y = cv.GP(cv.Matern(lengthscale=[0.1, 0.2, 0.3]), cv.Trend(1)), np.sin(9 * x[:, 0])
    assert_same_likelihood(f, x, y, method=method)

    def answers(device):
        law = f(x, noise=0.1, method=method, device=device).condition(y)(x[:20_001] + 0.01)
        return law.mean, law.var

    assert_same(answers, 1e-9)


@needs_gpu
def test_results_pass_to_pytorch_without_a_copy():
    torch = pytest.importorskip("torch")
    paths = cv.GP(cv.Wiener())(TIMES, device="cuda").sample(9, rng=0)
    tensor = torch.from_dlpack(paths)
    assert (tensor.is_cuda, tensor.data_ptr()) == (True, paths.data.ptr)
    assert np.isfinite(cv.GP(cv.Wiener())(TIMES).logpdf(tensor)).all()
