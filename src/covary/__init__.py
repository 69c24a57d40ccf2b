"""Gaussian processes: write the model once, and get the fastest exact algorithm."""

import importlib
import importlib.util
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from covary.api import *  # noqa: F403

__version__ = "0.2.0"


def __getattr__(name: str) -> Any:
    """Nothing is loaded until it is used, so that the command line can answer at once."""
    if name.isidentifier() and name[0] != "_" and importlib.util.find_spec(f"covary.{name}"):
        return importlib.import_module(f"covary.{name}")
    if name[:1] != "_" or name == "__all__":
        api = importlib.import_module("covary.api")
        globals().update({public: getattr(api, public) for public in ("__all__", *api.__all__)})
    if name not in globals():
        raise AttributeError(f"module 'covary' has no attribute {name!r}")
    return globals()[name]


def __dir__() -> list[str]:
    return sorted([*__getattr__("__all__"), "dask", "plot", "sklearn", "testing", "__version__"])
