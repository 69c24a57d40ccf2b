"""Ordinary inputs on which other libraries go wrong, with answers from 80-digit arithmetic."""

import json
from pathlib import Path

import numpy as np
import pytest

import covary as cv
from covary.cli.expressions import parse_kernel

CASES = json.loads((Path(__file__).parents[1] / "data" / "hard_cases.json").read_text())
ANSWERED = [
    pytest.param(case, method, id=f"{case['name']}-{method}")
    for case in CASES
    for method in ([None, "markov"] if case["name"].startswith("ss_") else [None])
    if "error" not in case
]
REFUSED = [pytest.param(case, id=case["name"]) for case in CASES if "error" in case]


def process(case):
    return cv.GP(parse_kernel(case["kernel"]), mean=case["mean"])


@pytest.mark.parametrize(("case", "method"), ANSWERED)
def test_answer(case, method):
    f, rtol = process(case), case["rtol"]
    marginal = f(case["x"], noise=case["noise"], method=method)
    prior, posterior = f(case["x_new"]), marginal.condition(case["y"])(case["x_new"])

    assert marginal.logpdf(case["y"]) == pytest.approx(case["logpdf"], rel=rtol, abs=0)
    mean_scale = np.maximum(np.abs(case["mean_new"]), prior.std)
    assert np.all(abs(posterior.mean - case["mean_new"]) <= rtol * mean_scale)
    assert np.all(abs(posterior.var - case["var_new"]) <= rtol * prior.var)
    assert posterior.var.min() >= 0


@pytest.mark.parametrize("case", REFUSED)
def test_refusal(case):
    with pytest.raises(cv.CovaryError) as refusal:
        process(case)(case["x"], noise=case["noise"]).condition(case["y"])
    assert case["error"] in str(refusal.value)
