"""Loops that take their work in lanes or by halves, at the lengths that leave some over."""

import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import covary as cv
from covary.compiled.sums import log_sum


@pytest.mark.parametrize("count", [0, 1, 2, 3, 37, 999, 1000, 1001, 2500])
def test_log_sum(count):
    values = np.exp(np.random.default_rng(count).uniform(0, 700, count))
    for each in (values, 1 / values, np.full(count, np.nextafter(2, 0))):
        assert log_sum(each) == pytest.approx(math.fsum(np.log(each)), rel=1e-14)


@pytest.mark.parametrize("place", [0, 500, 1002])
@pytest.mark.parametrize("value", [0.0, -1.0, 1e-310, math.inf, math.nan])
def test_log_sum_is_nan_unless_every_value_is_positive_and_normal(value, place):
    values = np.ones(1003)
    values[place] = value
    assert math.isnan(log_sum(values))


@pytest.mark.parametrize("kernel", [cv.Wiener(), cv.Matern() + cv.IntegratedWiener()], ids=str)
def test_a_path_has_the_same_bits_in_any_lane(kernel):
    marginal = cv.GP(kernel)(np.linspace(0, 1, 37))
    whole = marginal.sample(7, rng=0)
    for first in range(3):
        for size in range(1, 5):
            assert_array_equal(marginal.sample(size, rng=0, first=first), whole[first:][:size])
