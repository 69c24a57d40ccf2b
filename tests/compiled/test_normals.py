"""The random generator: published answers, the normal law to its tails, and independence."""

import mpmath as mp
import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import stats

import covary as cv
from covary.compiled import normals

# From kat_vectors in Random123, by the generator's authors: counter, key, output.
KNOWN_ANSWERS = [
    ("0 0 0 0", "0 0", "6627e8d5 e169c58d bc57ac4c 9b00dbd8"),
    ("ffffffff " * 4, "ffffffff " * 2, "408f276d 41c83b0e a20bc7c6 6d5451fd"),
    (
        "243f6a88 85a308d3 13198a2e 03707344",
        "a4093822 299f31d0",
        "d16cfe09 94fdcceb 5001e420 24126ea1",
    ),
]

philox = numba.njit(normals.philox.py_func)
box_muller = numba.njit(normals.box_muller.py_func)
words = st.integers(0, 2**64 - 1)


def hexadecimal(text):
    return tuple(np.uint64(int(word, 16)) for word in text.split())


def exact_box_muller(radial, angular):
    with mp.workdps(40):
        radius = mp.sqrt(-2 * mp.log(((radial >> 12) + mp.mpf(0.5)) / 2**52))
        angle = (mp.mpf(angular >> 12) / 2**52 - 0.5) * mp.pi / 2
        radius *= -1 if angular & 1 else 1
        pair = float(radius * mp.cos(angle)), float(radius * mp.sin(angle))
    return pair[::-1] if angular & 2 else pair


@pytest.mark.parametrize(("counter", "key", "output"), KNOWN_ANSWERS)
def test_known_answers(counter, key, output):
    assert philox(*hexadecimal(counter), *hexadecimal(key)) == hexadecimal(output)


@given(words, st.integers(0, 63), words)
def test_box_muller_is_exact_to_rounding_far_into_the_tails(radial, shift, angular):
    for word in (radial >> shift, 2**64 - 1 - (radial >> shift)):
        pair = box_muller(np.uint64(word), np.uint64(angular))
        assert pair == pytest.approx(exact_box_muller(word, angular), rel=1e-15, abs=0)


@given(words, st.integers(0, 100), st.integers(0, 2**60))
def test_a_stream_is_box_muller_of_philox(key, stream, pair):
    parts = (pair % 2**32, pair >> 32, stream, 0, key % 2**32, key >> 32)
    a, b, c, d = map(int, philox(*map(np.uint64, parts)))
    expected = exact_box_muller(a << 32 | b, c << 32 | d)
    made = normals.standard_normals(key, stream, 2 * pair, 200)[:2]
    assert made.tolist() == pytest.approx(expected, rel=1e-15, abs=0)


@given(st.integers(0, 300), st.integers(1, 300))
def test_any_part_of_a_stream_has_the_same_bits(start, count):
    whole = normals.standard_normals(5, 1, 0, 600)
    assert_array_equal(normals.standard_normals(5, 1, start, count), whole[start : start + count])


def test_the_law_and_its_tails():
    edges = np.array([-np.inf, -5, -4.5, *np.arange(-4, 4.1, 0.25), 4.5, 5, np.inf])
    counts = sum(
        np.histogram(normals.standard_normals(1, 0, part * 10**7, 10**7), edges)[0]
        for part in range(10)
    )
    expected = 1e8 * np.diff(stats.norm.cdf(edges))
    assert stats.chisquare(counts, expected).pvalue > 1e-3
    for tail in (0, 1, -2, -1):
        assert abs(counts[tail] - expected[tail]) < 4 * np.sqrt(expected[tail])


@pytest.mark.parametrize("transform", [np.positive, np.square])
def test_paths_times_and_seeds_are_independent(transform):
    white = cv.GP(cv.White())(np.arange(50_001))
    across_paths = white.sample(60, rng=0)
    across_times = cv.GP(cv.White())(np.arange(61)).sample(50_000, rng=0).T
    across_seeds = np.array([white.sample(rng=seed) for seed in range(60)])
    for series in (across_paths, across_times, across_seeds):
        correlations = np.corrcoef(transform(series))[np.triu_indices(len(series), 1)]
        scores = correlations * np.sqrt(series.shape[1])
        assert abs(scores).max() < 4.7
        assert stats.kstest(scores, "norm").pvalue > 1e-3


def test_a_generator_gives_its_seeds_paths_and_then_moves_on():
    marginal, generator = cv.GP(cv.Wiener())([1, 2, 3]), np.random.default_rng(3)
    first, second = marginal.sample(2, rng=generator), marginal.sample(2, rng=generator)
    assert_array_equal(first, marginal.sample(2, rng=3))
    assert not np.isin(first, second).any()
    assert not np.isin(marginal.sample(), marginal.sample()).any()


def test_a_posterior_does_not_reuse_the_normals_of_data_with_its_seed():
    f, t = cv.GP(cv.Wiener()), np.arange(1, 5001)
    truth, y = f(t).sample(rng=0), f(t, noise=1).sample(rng=0)
    posterior = f(t, noise=1).condition(y)(t)
    errors = np.array([truth, posterior.sample(rng=0)]) - posterior.mean
    assert abs(np.corrcoef(errors)[0, 1]) < 0.08
