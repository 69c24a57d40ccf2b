"""What a user says of the approximation."""

from dataclasses import dataclass, field

from covary.errors import InputError
from covary.inputs.arrays import as_count
from covary.solvers.vecchia.graph import Graph
from covary.solvers.vecchia.regressions import Regressions, Sums

_PREDICTING = 100


@dataclass(frozen=True)
class Vecchia:
    """The Vecchia (nearest-neighbour) approximation, a `method` for very many scattered points.

    It puts the n points in order, and approximates their joint density by the product of each one's
    conditional density given its nearest earlier neighbours. Time and memory are linear in n.

    Parameters
    ----------
    neighbors
        The number of earlier points that each is conditioned on. With n - 1, the result is exact.
    prediction_neighbors
        The number of observations that each new point is predicted from. By default 100, or
        `neighbors` + 1 if that is more.
    graph
        For internal use: the neighbour sets that a fit holds fixed while the parameters change.

    Examples
    --------
    >>> import covary as cv
    >>> cv.GP(cv.RBF())([[0, 0], [1, 2]], method=cv.Vecchia(neighbors=30)).plan().exact
    False
    """

    neighbors: int = 30
    prediction_neighbors: int | None = None
    graph: Graph | None = field(default=None, kw_only=True, repr=False, compare=False)
    """Neighbours that are kept while the parameters change, so that the density is smooth."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "neighbors", as_count(self.neighbors, "neighbors", least=1))
        if not isinstance(self.graph, Graph | None):
            raise InputError("Vecchia takes neighbors= and prediction_neighbors=.")
        wanted = self.prediction_neighbors
        count = max(_PREDICTING, self.neighbors + 1) if wanted is None else wanted
        object.__setattr__(
            self, "prediction_neighbors", as_count(count, "prediction_neighbors", least=1)
        )

    def shared_out(self, whole: Regressions, graph: Graph) -> Sums:
        """What does the sums. A cluster's workers may."""
        return whole
