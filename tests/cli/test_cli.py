"""The covary command."""

import io
import os
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread
from numpy.testing import assert_array_equal
from typer.testing import CliRunner

import covary as cv
from covary.cli import app, output

SAMPLE = ["sample", "--kernel", "Linear(0.01) + White(0.001)", "--mean", "sin(t)", "--grid=-3:3:20"]
T = np.linspace(-3, 3, 20)
PATHS = cv.GP(cv.Linear(0.01) + cv.White(0.001), mean=np.sin)(T).sample(30, rng=0)


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def covary(*arguments):
    return CliRunner().invoke(app, list(arguments), catch_exceptions=False)


def files():
    return sorted(path.name for path in Path().iterdir())


@pytest.mark.parametrize(("batch", "text_batch"), [(2**21, 2**18), (150, 100), (150, 4), (5, 4)])
def test_files_hold_the_librarys_paths_in_any_batches(monkeypatch, batch, text_batch):
    monkeypatch.setattr("covary.runtime.devices.CPU.batch", batch)
    monkeypatch.setattr(output, "_TEXT_BATCH", text_batch)
    for name in ("paths.CSV", "paths.npy"):
        assert "low_rank" in covary(*SAMPLE, "--paths=30", "--seed=0", "-o", name).stderr
    header, *rows = Path("paths.CSV").read_text().splitlines()
    assert header.split(",") == ["t", *(f"path_{i}" for i in range(30))]
    assert_array_equal(np.loadtxt(rows, delimiter=",").T, [T, *PATHS])
    assert_array_equal(np.load("paths.npy"), PATHS)
    assert files() == ["paths.CSV", "paths.npy"]


def test_with_no_file_it_prints_and_tells_the_seed_that_it_chose():
    result = covary(*SAMPLE)
    seed = result.stderr.split("--seed ")[1].strip(".\n")
    assert np.loadtxt(io.StringIO(result.stdout), delimiter=",", skiprows=1).shape == (20, 2)
    assert covary(*SAMPLE, "--seed", seed).stdout == result.stdout


def test_pictures_show_the_users_text_as_text():
    kernel = r"Wiener(name='$\\nonsense{$')"
    assert covary("sample", "--kernel", kernel, "-o", "a.svg", "--plot", "b.png").exit_code == 0
    assert "nonsense{$" in Path("a.svg").read_text()
    assert imread("b.png").std() > 0.02


def test_a_picture_costs_only_the_paths_that_it_shows():
    assert covary(*SAMPLE, f"--paths={10**15}", "--plot", "a.svg").exit_code == 0
    assert "the first 100 of" in Path("a.svg").read_text()


def test_memory_is_bounded(python):
    script = """
import tracemalloc
from covary.cli import app
for paths in (1000, 20_000):
    app(["sample", "--kernel=Wiener()", "--grid=0:1:1000", f"--paths={paths}", "-o", "a.npy"],
        standalone_mode=False)
    tracemalloc.start()
print(tracemalloc.get_traced_memory()[1])
"""
    assert int(python("-c", script, COVARY_NUM_THREADS="2")) < 40e6
    assert np.load("a.npy", mmap_mode="r").shape == (20_000, 1000)


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_a_failure_leaves_the_old_file(monkeypatch, failure):
    def fail(ensemble, batch):
        raise failure

    Path("paths.npy").write_text("old")
    monkeypatch.setattr(output.Ensemble, "_shown", fail)
    assert covary(*SAMPLE, "-o", "paths.npy", "--plot", "paths.png").exit_code != 0
    assert files() == ["paths.npy"]
    assert Path("paths.npy").read_text() == "old"


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--kernel=Weiner()", "Did you mean Wiener?"),
        ("--kernel=Wiener", "Write one as a call"),
        ("--kernel=Wiener() +", "Cannot read the kernel"),
        ("--kernel=RBF(scale=2)", "lengthscale="),
        ("--kernel=RBF() - RBF()", "fails"),
        ("--kernel=Wiener(-1)", "variance is negative"),
        ("--kernel=Wiener()", "negative time"),
        ("--kernel=__import__('pathlib').Path('x').touch()", "cannot contain"),
        ("--kernel=RBF().__class__", "cannot contain"),
        ("--kernel=White(9**9**9**9)", "finite"),
        ("--kernel=" + "(" * 3000 + ")" * 3000, "Cannot read the kernel"),
        ("--kernel=" + "RBF()+" * 500 + "RBF()", "more than 200"),
        ("--mean=open('x', 'w')", "unknown name 'open'"),
        ("--mean=t^2", "Error: The mean cannot contain 't ^ 2'. Write powers with **.\n"),
        ("--mean=log(t)", "mean is nan at row 0"),
        ("--mean=sin(t, t)", "takes 1 argument"),
        ("--grid=0:1", "FIRST:LAST:COUNT"),
        ("--grid=0:100:1", "not their step"),
        ("--grid=0:1:0.01", "FIRST:LAST:COUNT"),
        ("--grid=0:1:1e13", "of memory"),
        ("--paths=100000000000000", "of disk"),
        ("--noise=-1", "noise is -1"),
        ("--method=diagonal", "does not apply"),
        ("--output=paths.xlsx", "must end in"),
        ("--plot=nowhere/paths.png", "no folder nowhere"),
    ],
    ids=lambda text: text[:40],
)
def test_a_mistake_is_named_and_nothing_is_written(option, message):
    others = [each for each in SAMPLE if not (each[:6] == option[:6] == "--grid")]
    result = covary(*others, "-o", "paths.csv", option)
    assert (result.exit_code, files()) == (2, [])
    assert message in result.stderr


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_being_terminated_leaves_no_file(monkeypatch):
    monkeypatch.setattr(output.Ensemble, "_shown", lambda *_: signal.raise_signal(signal.SIGTERM))
    assert (covary(*SAMPLE, "-o", "paths.npy").exit_code, files()) == (143, [])


def test_a_long_run_shows_a_bar_on_a_terminal(monkeypatch, capsys):
    monkeypatch.setattr("covary.runtime.devices.CPU.batch", 20)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    app([*SAMPLE, "--paths=30", "-o", "paths.npy"], standalone_mode=False)
    assert "100%" in capsys.readouterr().err


def test_version():
    assert covary("--version").stdout == f"covary {cv.__version__}\n"


def test_check():
    valid, invalid = (covary("check", "--kernel", "Spherical()", "--dims", d) for d in "34")
    assert (valid.exit_code, invalid.exit_code) == (0, 1)
    assert valid.stdout.startswith("valid: ")
    assert invalid.stdout.startswith("invalid: ")
    assert "vector = " in invalid.stdout
