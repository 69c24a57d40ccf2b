"""A finished fit is never lost, and a failure is one message."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import typer.core
from commands import T, Y, covary
from matplotlib.image import imread

import covary as cv
from covary.cli import app, pictures
from covary.runtime.files import atomic

FIT = "fit s.csv --kernel Matern() -o m.json"
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX pipes and links")


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"t": T, "CO₂": Y}).to_csv("s.csv", index=False)


def run(line, stdout=subprocess.PIPE, **environment):
    command = [sys.executable, "-m", "covary", *line.split()]
    return subprocess.run(
        command, stdout=stdout, stderr=subprocess.PIPE, env=os.environ | environment
    )


@posix_only
def test_a_reader_that_leaves_costs_no_file():
    reader, writer = os.pipe()
    os.close(reader)
    result = run(f"{FIT} --folds 2 --plot a.png", stdout=writer)
    os.close(writer)
    assert (result.returncode, b"Traceback" in result.stderr) == (0, False)
    np.testing.assert_allclose(cv.load("m.json").y, Y)
    assert imread("a.png").std() > 0.05


def test_a_narrow_encoding_and_a_notebooks_backend():
    backend = "module://a_backend_that_is_not_installed"
    result = run(f"{FIT} --plot a.png", PYTHONIOENCODING="cp1252", MPLBACKEND=backend)
    assert result.returncode == 0, result.stderr
    assert rb"CO\u2082 against t" in result.stdout
    assert cv.load("m.json").labels.y == "CO₂"
    assert imread("a.png").std() > 0.05


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--folds 500", "500 folds, but only 48 observations"),
        ("--horizon 0.1 --plot a.png", "less than one step"),
        ("--sep ab", "Give one character"),
    ],
)
def test_options_are_checked_before_the_fit(monkeypatch, options, message):
    monkeypatch.setattr(cv, "compare", lambda *_, **__: pytest.fail("the fit began"))
    assert message in covary(f"{FIT} {options}", 2).stderr


@pytest.mark.parametrize(
    ("owner", "step", "option"),
    [(cv.Fit, "cross_validate", "--folds 3"), (pictures, "of_fit", "--plot a.png")],
)
def test_running_out_of_memory_after_the_fit(monkeypatch, owner, step, option):
    monkeypatch.setattr(owner, step, lambda *_, **__: np.empty(2**62, np.uint8))
    assert covary(f"{FIT} {option}", 2).stderr.startswith("Error: Out of memory.")
    np.testing.assert_allclose(cv.load("m.json").y, Y)


@posix_only
@pytest.mark.parametrize(
    ("line", "start"),
    [
        ("fit loop.json", "Error: Cannot read loop.json: "),
        ("predict loop.json --horizon 1", "Error: Cannot read loop.json: "),
        ("fit s.csv -o loop.json", "Error: Cannot write loop.json: "),
        ("fit s.csv -o loop.json/m.json", "Error: Cannot write loop.json/m.json: "),
    ],
)
def test_a_loop_of_links(line, start):
    Path("loop.json").symlink_to("loop.json")
    [message] = covary(line, 2).stderr.splitlines()
    assert message.startswith(start)
    with pytest.raises(OSError, match="Cannot write"), atomic(Path("loop.json")):
        pass


def test_a_wildcard_stays_text_on_windows(monkeypatch, capsys):
    Path("gaps.csv").write_text("t,y\n" + "".join(f"{t},{y}\n" for t, y in enumerate([*Y, "*.*"])))
    monkeypatch.setattr(typer.core, "os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    monkeypatch.setattr(
        sys, "argv", ["covary", "fit", "gaps.csv", "--kernel", "RBF()", "--missing", "*.*"]
    )
    app(standalone_mode=False)
    assert "the missing-value code *.* for y" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("low", "is_code"), [([0, 0], False), ([-1.5, -2.5], False), ([-3, -3], True)]
)
def test_advice_on_logarithms_drops_no_real_values(low, is_code):
    pd.DataFrame({"t": T, "y": [*low, *Y[2:]]}).to_csv("counts.csv", index=False)
    message = covary("fit counts.csv --log", 2).stderr
    assert "Leave --log out" in message
    assert ("--missing" in message) == is_code
