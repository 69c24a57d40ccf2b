"""The priors that are written out agree with SciPy's."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from covary.fitting.model.priors import LogPrior

PRIORS = [
    stats.norm(1, 2),
    stats.cauchy(scale=3),
    stats.t(4, loc=-1, scale=0.5),
    stats.expon(scale=2),
    stats.gamma(a=2.5, scale=0.3),
    stats.gamma(1e-4),
    stats.halfcauchy(0.5),
    stats.halfnorm(0, 3),
    stats.invgamma(3, 0, 2),
    stats.lognorm(0.7, scale=20),
    stats.beta(2, 3),
    stats.norm(0, -1),
]


@pytest.mark.parametrize("prior", PRIORS, ids=[prior.dist.name for prior in PRIORS])
def test_inside_and_outside_the_support(prior):
    values = [-3.0, 0.0, 1e-120, 1e-9, 0.4, 0.5, 1.0, 17.0, 1e9, 1e120, np.nan]
    with np.errstate(all="ignore"):
        ours = pickle.loads(pickle.dumps(LogPrior(prior)))
        assert_allclose([ours(x) for x in values], prior.logpdf(values), rtol=1e-12, atol=1e-12)
