"""What a fit is asked, and what it finds."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from covary.devices import CPU, Device
from covary.fitting import diagnosis
from covary.fitting.model import Model, Noise
from covary.fitting.objective import Objective
from covary.fitting.observations import Observations
from covary.fitting.progress import Progress
from covary.fitting.search import Search
from covary.inputs import Array
from covary.planner import Method
from covary.process import GP


@dataclass(frozen=True, eq=False)
class Request:
    """The arguments of `fit`, once read."""

    gp: GP
    data: Observations
    noise: Noise
    method: Method
    starts: int | None
    device: Device = CPU

    def on(self, rows: Any) -> "Request":
        noise = self.noise if isinstance(self.noise, float) else self.noise[rows]
        return replace(self, data=self.data.take(rows), noise=noise)

    def hiding(self, rows: Any) -> "Request":
        """With these rows unobserved."""
        return replace(self, data=replace(self.data, y=np.where(rows, np.nan, self.data.y)))

    def model(self) -> Model:
        return Model(self.gp, self.data, self.noise, self.method, self.device)


@dataclass(frozen=True, eq=False)
class Estimate:
    """`stderr` is None until it is asked for. It is then found from `coordinates`."""

    gp: GP
    noise: float | Array
    params: dict[str, Any]
    logpdf: float
    log_likelihood: float
    warnings: tuple[str, ...]
    stderr: dict[str, Any] | None = None
    coordinates: Array = field(default_factory=lambda: np.empty(0))


def estimate(request: Request, progress: Progress, *, diagnose: bool = True) -> Estimate:
    model = request.model()
    objective, said = Objective(model, model.data), []
    if model.slots:
        search = Search(objective)
        summit = search.run(request.starts, progress)
        coordinates, logpdf = summit.coordinates, summit.value
        if not objective.plan.exact:  # with the neighbours that the fitted process will have
            logpdf = Objective(model, model.data).value(coordinates)
        log_likelihood = logpdf - model.log_prior(coordinates)
        said = diagnosis.remarks(search.ranges, summit, log_likelihood) if diagnose else []
    else:
        coordinates = np.empty(0)
        logpdf = objective.prior_at(coordinates).score(objective.y[None]).logpdf.item()
        if logpdf == -np.inf:
            raise objective.refusal(coordinates)
    found = estimate_at(request, model, coordinates, float(logpdf))
    return replace(found, warnings=tuple(said))


def estimate_at(request: Request, model: Model, coordinates: Array, logpdf: float) -> Estimate:
    # exp(log(bound)) may lie a rounding error outside the bound.
    bounds = [slot.param.bounds if slot.param else (-np.inf, np.inf) for slot in model.slots]
    values = np.clip(model.values(coordinates), *np.reshape(bounds, (-1, 2)).T)
    for number, slot in enumerate(model.slots):
        if slot.search.kind == "angle" and np.isinf(slot.bounds).all():
            values[number] %= 180
    numbers = values.tolist()
    return Estimate(
        GP(model.kernel_at(numbers), model.mean_at(numbers)),
        model.noise_at(numbers) if isinstance(request.noise, float) else request.noise,
        model.by_key(values),
        logpdf,
        logpdf - model.log_prior(coordinates),
        (),
        coordinates=coordinates,
    )


def standard_errors(request: Request, found: Estimate) -> dict[str, Any]:
    if found.stderr is not None or not found.params:
        return found.stderr or {}
    model = request.model()
    return model.by_key(diagnosis.standard_errors(Objective(model, model.data), found.coordinates))
