"""Priors in a model file. A SciPy distribution is its name and its numbers, so no code is kept."""

from typing import Any, NoReturn

lazy from scipy import stats

from covary.errors import InputError

_LEFT_OUT = True


def with_priors_as_json(saved: Any, *, required: bool) -> Any:
    """A copy of nested lists and dicts. Unless it is `required`, a function is left out."""
    if isinstance(saved, list):
        return [with_priors_as_json(each, required=required) for each in saved]
    if not isinstance(saved, dict):
        return saved
    if "prior" in saved:
        return saved | {"prior": _prior_to_json(saved["prior"], required=required)}
    return {key: with_priors_as_json(each, required=required) for key, each in saved.items()}


def prior_from_json(saved: Any) -> Any:
    if isinstance(saved, bool):
        return _lost_prior if saved else None
    if (family := _family(saved["name"])) is None:
        raise ValueError(f"it has the unknown prior {saved['name']!r}")
    return family(*map(float, saved["args"]), **{k: float(v) for k, v in saved["kwds"].items()})


def _prior_to_json(prior: Any, *, required: bool) -> Any:
    if prior is None:
        return False
    name = getattr(getattr(prior, "dist", None), "name", None)
    if isinstance(name, str) and type(_family(name)) is type(prior.dist):
        keywords = {key: repr(float(value)) for key, value in prior.kwds.items()}
        return {"name": name, "args": [repr(float(each)) for each in prior.args], "kwds": keywords}
    if required and prior is not _lost_prior:
        raise InputError(
            "A prior that is a function cannot be saved, as a model file holds no code. Give a "
            "frozen scipy.stats distribution, or leave it out with save(path, priors=False)."
        )
    return _LEFT_OUT


def _family(name: str) -> Any:
    found = getattr(stats, name, None)
    return found if isinstance(found, stats.rv_continuous) else None


def _lost_prior(value: float) -> NoReturn:
    raise InputError(
        "This model's file holds no priors, so it cannot be fitted again. Use refit=False."
    )
