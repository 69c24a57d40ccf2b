"""Sample the two variances of the Nile's flow with emcee, which this example needs."""

from pathlib import Path

import emcee
import matplotlib.pyplot as plt
import numpy as np

import covary as cv

data = Path(__file__).parent / "data" / "nile_flow.csv"
year, volume = np.loadtxt(data, delimiter=",", skiprows=1, unpack=True)


def vague(variance):
    """The log density of a half-normal prior, of scale 300, on the standard deviation."""
    return -variance / (2 * 300**2) - 0.5 * np.log(variance)


f = cv.GP(cv.Wiener(cv.Param(prior=vague)))
ll = cv.Likelihood(f, year, volume, noise=cv.Param(prior=vague))

rng = np.random.default_rng(0)
walkers = ll.start + 0.1 * rng.normal(size=(16, len(ll.names)))
sampler = emcee.EnsembleSampler(*walkers.shape, ll)
sampler.run_mcmc(emcee.State(walkers, random_state=np.random.RandomState(0).get_state()), 1500)
draws = ll.params(sampler.get_chain(discard=300, thin=5, flat=True))

for name, values in draws.items():
    low, middle, high = np.quantile(values, [0.05, 0.5, 0.95])
    print(f"{name}: {middle:.0f}, and with 90% probability from {low:.0f} to {high:.0f}")

_, ax = plt.subplots(layout="constrained")
ax.loglog(draws["wiener.variance"], draws["noise"], ".", markersize=2, alpha=0.4, label="draws")
estimates = cv.fit(cv.Wiener(), year, volume).params.values()
ax.plot(*estimates, "k+", markersize=12, label="maximum likelihood")
ax.set(xlabel="variance of the level's yearly change", ylabel="noise variance")
ax.legend(frameon=False)
plt.savefig("nile_mcmc.png", dpi=120)
