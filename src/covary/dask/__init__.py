"""The same models on a Dask cluster. Dask does all of the scheduling."""

try:
    import distributed  # noqa: F401
except ImportError:
    raise ImportError("covary.dask needs Dask. Install covary with its dask extra.") from None

from covary.dask.arrays import Prediction, predict, sample
from covary.dask.series import fit_each
from covary.dask.vecchia import Vecchia

__all__ = ["Prediction", "Vecchia", "fit_each", "predict", "sample"]
