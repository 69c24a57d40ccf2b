"""Every public name has a NumPy-style docstring that covers its signature."""

import inspect
import re

import pytest

import covary as cv
import covary.dask
import covary.plot
import covary.sklearn
import covary.testing


def defined_in(module):
    names = getattr(module, "__all__", None) or [n for n in vars(module) if not n.startswith("_")]
    found = {f"{module.__name__}.{name}": getattr(module, name) for name in names}
    return {
        name: value
        for name, value in found.items()
        if callable(value) and value.__module__.startswith(module.__name__)
    }


PUBLIC = {
    name: value
    for module in (cv, covary.dask, covary.plot, covary.sklearn, covary.testing)
    for name, value in defined_in(module).items()
}


def sections(value):
    parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.cleandoc(value.__doc__ or ""), flags=re.M)
    return {"Summary": parts[0].strip(), **dict(zip(parts[1::2], parts[2::2], strict=True))}


def is_made_by_users(value):
    """Results and errors come from covary, so their constructors are not documented."""
    results = (
        cv.Accuracy,
        cv.Expansion,
        cv.Fit,
        cv.Fits,
        cv.Marginal,
        cv.MotionFit,
        cv.Path,
        cv.Plan,
    )
    results += (cv.Posterior, cv.Ranking, cv.Report, cv.Validation, cv.Variogram)
    results += (covary.dask.Prediction,)
    return not (inspect.isclass(value) and issubclass(value, (Exception, *results)))


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_is_documented(name):
    value = PUBLIC[name]
    found = sections(value)
    assert found["Summary"]
    assert ">>>" in found.get("Examples", "")
    if inspect.isfunction(value):
        assert found.get("Returns")
    if is_made_by_users(value):
        heads = re.findall(r"^\S[^:\n]*", found.get("Parameters", ""), flags=re.M)
        described = set(re.findall(r"\w+", " ".join(heads)))
        public = {each for each in inspect.signature(value).parameters if each[0] != "_"}
        assert public <= described
