"""A process, its noise and its data, with the parameters that those data can tell apart."""

from collections.abc import Sequence

import numpy as np

from covary.errors import InputError
from covary.fitting.model.free_kernel import FreeKernel
from covary.fitting.model.free_mean import FreeMean, mean_slots
from covary.fitting.model.free_noise import FreeNoise
from covary.fitting.model.identifiability import Terms
from covary.fitting.model.observations import Observations
from covary.fitting.model.origins import anchored
from covary.fitting.model.outputs import require_more_values, require_variation
from covary.fitting.model.slots import kernel_slots, tied
from covary.fitting.model.table import ParameterTable
from covary.fitting.noise import VaryingNoise
from covary.inputs.arrays import Array
from covary.kernels import Coregional
from covary.kernels.terms import globe_of
from covary.kernels.transformed import accept
from covary.means import MeanFunction, Trend, as_mean
from covary.parameters import LeftOut
from covary.planner import Method
from covary.process import GP
from covary.runtime.devices import Device

Noise = float | Array | VaryingNoise
"""A variance, which may be marked, or one for each row, which is held."""


class Model:
    """What is to be fitted.

    Attributes
    ----------
    data, rows
        The observed rows alone, and their numbers among all. Noise that is held for each row is
        among their errors.
    table, slots
        The free hyperparameters.
    kernel, mean, noise
        Each as a function of the values in the table.
    leaves, terms, powers
        The elementary kernels, the products of them that show in the data, and the power of each
        slot in each of those. With several outputs, `powers` has a row for each term and output.
    """

    def __init__(
        self, gp: GP, data: Observations, noise: Noise, method: Method, device: Device
    ) -> None:
        self.method, self.device, self.outputs = method, device, gp.outputs
        if isinstance(noise, np.ndarray):
            data = Observations(data.points, data.y, data.errors + noise, data.labels)
            noise = 0.0
        if not (seen := data.seen).any():
            raise InputError("y is NaN in every row, so there is nothing to fit.")
        self.data = data if seen.all() else data.take(seen)
        self.rows = np.flatnonzero(seen)
        points = self.data.points
        self.columns = len(points.columns)
        self.noise = FreeNoise(noise, points, self.outputs)
        require_variation(self.data, self.outputs)

        kernel, mean = gp.kernel, self._mean_of(gp)
        of_mean = mean_slots(mean)
        if mean.trend or of_mean:
            kernel = anchored(kernel, data.points, under_trend=not of_mean)
        kernel = kernel.started_by(data.points)
        accept(kernel, data.points)
        self.globe = globe_of(kernel)

        spans = np.ptp(points.from_origin, axis=0)
        slots = kernel_slots(list(kernel.leaves(range(self.columns))), spans)
        trend = mean.regressors(points, self.outputs, self.globe)
        terms = Terms(kernel, slots, points, len(self.outputs), trend)
        slots = tied(slots + self.noise.level_slots(kernel_has_noise=terms.has_noise) + of_mean)
        kept = terms.distinguishable(slots)
        terms.drop_absorbed([slot for slot in slots if slot not in kept])
        self.slots = kept + self.noise.weight_slots()
        self.leaves, self.terms, self.powers = terms.leaves, terms.visible, terms.powers(self.slots)

        self.kernel = FreeKernel(kernel, self.leaves, self.slots)
        widths = self.kernel.widths | {"noise.waves": len(self.noise.prior_stds)}
        self.table = ParameterTable(self.slots, widths)
        self.mean = FreeMean(mean, self.table)
        self.noise.find_slots(self.table)
        self._require_enough_values()

    @property
    def has_priors(self) -> bool:
        return bool(self.table.priors or self.noise.waves)

    def log_prior(self, coordinates: Array) -> float:
        return self.table.log_prior(coordinates) + self.noise.log_prior(coordinates)

    def log_prior_gradient(self, coordinates: Array) -> Array:
        gradient = self.table.log_prior_gradient(coordinates)
        self.noise.add_log_prior_gradient(coordinates, gradient)
        return gradient

    def gp_at(self, values: Sequence[float]) -> GP:
        return GP(self.kernel.at(values), self.mean.at(values))

    def _mean_of(self, gp: GP) -> MeanFunction:
        """Left out, it is an unknown constant, unless only slopes are observed of some output."""
        if not isinstance(gp.mean, LeftOut):
            return as_mean(gp.mean)
        levelled = {group.output for group in self.noise.groups if not group.axes}
        return as_mean(Trend(0) if len(levelled) == max(1, len(self.outputs)) else 0.0)

    def _require_enough_values(self) -> None:
        free = {place.leaf for slot in self.slots for place in slot.places}
        factors = sum(
            isinstance(leaf, Coregional) and n in free for n, (leaf, _) in enumerate(self.leaves)
        )
        if factors and len(self.outputs) > 1:
            # Each of those has a variance for an output, and a correlation with the others.
            trend = self.mean.function.regressors(self.data.points)
            count = 2 * factors + bool(self.noise.slots) + (trend.rank if trend else 0)
            require_more_values(self.data, self.outputs, count)
