"""Every row of the manual's conversion tables, against the library that it comes from."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from covary.cli.expressions import _KERNELS

TESTS = Path(__file__).parents[1]
PAGE = (TESTS.parent / "docs" / "conversions.md").read_text(encoding="utf-8")
VALUES = {"v": 1.7, "a": 2.3, "n": 1.2, "p": 3.1, "s": 0.6, "c": 0.8, "q": 2.5}
LAGS = np.array([[0, 0], [0.3, 0.1], [-0.7, 1.1], [1.9, 0.4], [0.5, -2.6]])
ROWS = [
    (section.split("\n")[0], *row)
    for section in PAGE.split("\n## ")[1:]
    for row in re.findall(r"^\| `(.*)` \| `(.*)` \|$", section, re.MULTILINE)
]


def built(text, names):
    """The text is the manual's own."""
    return eval(text, {**names, **VALUES, "pi": np.pi, "sqrt": np.sqrt})


def scikit_learn(text):
    x = LAGS[:, :1] + 0.5
    return built(text, vars(pytest.importorskip("sklearn.gaussian_process.kernels")))(x)[0], x


def celerite2(text):
    """As each term's `get_value` gave them, at the same values and lags."""
    saved = json.loads((TESTS / "data" / "celerite2.json").read_text())
    return saved["covariances"][text], LAGS[:, :1]


def gstools(text):
    return built(text, vars(pytest.importorskip("gstools"))).cov_spatial(LAGS.T), LAGS


def gstat(text):
    """As `variogramLine(covariance=TRUE)` gave them, at the same values and lags."""
    return json.loads((TESTS / "data" / "gstat.json").read_text())["covariances"][text], LAGS


PEERS = {"scikit-learn": scikit_learn, "celerite2": celerite2, "GSTools": gstools, "gstat": gstat}


def test_every_table_is_read():
    assert {library for library, _, _ in ROWS} == set(PEERS)


@pytest.mark.parametrize(("library", "theirs", "ours"), ROWS)
def test_a_row(library, theirs, ours):
    expected, x = PEERS[library](theirs)
    assert_allclose(built(ours, _KERNELS)(x)[0], expected, rtol=1e-6, atol=1e-12)
