"""The Riemann-Liouville (Volterra) process, drawn together with the Wiener path that drives it."""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from covary.errors import InputError
from covary.inference.finite_gp import FiniteGP, bind
from covary.inference.gaussian import Gaussian
from covary.inputs.arrays import ZERO, Array, Seed
from covary.inputs.coercion import as_points
from covary.inputs.lattice import enclosing_grid
from covary.inputs.points import Points
from covary.kernels.riemann_liouville import RiemannLiouville, WithDriver
from covary.planner import Plan
from covary.process import GP, Marginal
from covary.process.ensemble import Construction, Drawable, Fill
from covary.runtime.devices import CPU
from covary.runtime.memory import require_memory
from covary.runtime.threads import slices
from covary.wiener.clock import elapsed
from covary.wiener.convolution import GridSampler, grid_sampler


@dataclass(frozen=True)
class Volterra:
    """The Riemann-Liouville (Volterra) process, which drives rough volatility models.

    For a Wiener process w, with times measured from `start`::

        z(t) = sqrt(2H) ∫ (t - s)^(H - 1/2) dw(s),  over s from 0 to t

    Its variance is t^(2H), as for fractional Brownian motion, but its increments are not
    stationary. H = 0.5 gives w itself. Call it on times to get its distribution there, which can
    draw z and w together with no discretisation error. With dates, the unit of time is the day.

    Parameters
    ----------
    hurst
        H, the Hurst exponent, strictly between 0 and 1.
    start
        The time at which z and w are 0. By default 0, or the first date if the times are dates.

    Examples
    --------
    >>> import covary as cv
    >>> w, z = cv.Volterra(hurst=0.1)([0, 1, 2, 3]).sample_with_driver(1000, rng=0)
    >>> w.shape, z.shape
    ((1000, 4), (1000, 4))
    """

    hurst: float = 0.5
    _: KW_ONLY
    start: Any = None

    def __post_init__(self) -> None:
        self._kernel  # noqa: B018 (it checks the parameters)

    @property
    def _kernel(self) -> RiemannLiouville:
        start = {} if self.start is None else {"start": self.start}
        return RiemannLiouville(hurst=self.hurst, **start)

    def __call__(self, t: ArrayLike) -> VolterraPaths:
        """The distribution of the process at the times `t`.

        Parameters
        ----------
        t
            Times or dates, none before `start`. Shape (n,). Draws are fastest if they lie on an
            even grid through `start`.

        Returns
        -------
        VolterraPaths
            A `Marginal` that also has `sample_with_driver`.

        Examples
        --------
        >>> import covary as cv
        >>> cv.Volterra(hurst=0.25)([0, 1, 4]).var
        array([0., 1., 2.])
        """
        return VolterraPaths(self, as_points(t, "t"))


class VolterraPaths(Marginal):
    """The distribution of a `Volterra` process at n times. Made by calling it on those times.

    It is a `Marginal`, whose draws can come with the Wiener paths that drive them.

    Examples
    --------
    >>> import covary as cv
    >>> cv.Volterra(hurst=0.1)([1, 2]).cov.round(3)
    array([[1.   , 0.297],
           [0.297, 1.149]])
    """

    def __init__(self, process: Volterra, points: Points) -> None:
        if (columns := len(points.columns)) > 1:
            raise InputError(f"t must be one column of times; got {columns} columns.")
        self._volterra = process
        process._kernel.started_by(points).accept(points, "t")  # so that errors speak of t
        super().__init__(GP(process._kernel)._started_by(points), points, None, None, None, CPU)

    def __repr__(self) -> str:
        return f"<Paths of {self._volterra!r} at {len(self):,} times>"

    def __reduce__(self) -> tuple[Any, ...]:
        return VolterraPaths, (self._volterra, self._given)

    def sample_with_driver(
        self,
        size: int | None = None,
        *,
        rng: Seed = None,
        first: int = 0,
        antithetic: bool = False,
        sobol: Construction = None,
        dtype: DTypeLike = np.float64,
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """Draw paths of the process, and of the Wiener process that drives it.

        Parameters
        ----------
        size, rng, first, antithetic, sobol, dtype
            As for `sample`, which gives the same z for the same arguments.

        Returns
        -------
        w, z : ndarray
            The driver and the process, each of shape (size, n), or (n,) if `size` is left out.

        Examples
        --------
        >>> import covary as cv
        >>> import numpy as np
        >>> paths = cv.Volterra(hurst=0.1)([1, 2, 3])
        >>> w, z = paths.sample_with_driver(5, rng=0)
        >>> np.array_equal(z, paths.sample(5, rng=0))
        True
        """
        pairs = self._pairs.sample(
            size, rng=rng, first=first, antithetic=antithetic, sobol=sobol, dtype=dtype
        )
        return pairs[..., 0, :], pairs[..., 1, :]

    def plan(self, task: str = "sample") -> Plan:
        """Report which method a task will use, why, and at what cost.

        Parameters
        ----------
        task
            "sample", "logpdf" or "condition".

        Returns
        -------
        Plan
            Print it to read the reasons.

        Examples
        --------
        >>> import covary as cv
        >>> cv.Volterra(hurst=0.1)(range(10_000)).plan().method
        'convolution'
        """
        return self._pairs._proper.plan(task) if task == "sample" else super().plan(task)

    @cached_property
    def _pairs(self) -> _Pairs:
        return _Pairs(self._volterra._kernel.hurst, elapsed(self.points, self._volterra.start))

    def _source(self, *options: Any, **named: Any) -> Fill:
        fill_pairs, count = self._pairs._source(*options, **named), len(self)

        def fill(out: Array, first: int) -> None:
            for rows in slices(len(out), max(self.batch_size, 4)):
                fill_pairs(pairs := np.empty((len(out[rows]), 2 * count)), first + rows.start)
                out[rows] = pairs[:, count:]

        return fill


class _Pairs(Drawable):
    """The joint distribution of w and z. A path has one row for each."""

    def __init__(self, hurst: float, times: Array) -> None:
        rows = np.column_stack([np.tile(times, 2), np.repeat([0.0, 1.0], len(times))])
        joint, sampler = bind(WithDriver(hurst=hurst), rows, ZERO, ZERO), _sampler_for(hurst, times)
        if not sampler:
            job = f"Drawing a Volterra path at {len(times):,} uneven times"
            require_memory(8 * len(rows) ** 2, job, "Take an even grid through the start.")
        self._joint = _OnGrid(joint, sampler) if sampler else joint

    @property
    def shape(self) -> tuple[int, ...]:
        return 2, self._joint.count // 2

    @property
    def _proper(self) -> Gaussian:
        return self._joint


class _OnGrid(FiniteGP):
    """The same distribution, with draws that need no matrix of its own."""

    def __init__(self, joint: FiniteGP, sampler: GridSampler) -> None:
        super().__init__(joint.binding, joint.kernel, joint.structure, joint.mean, joint.noise)
        self._on_grid = sampler

    def plan(self, task: str) -> Plan:
        return self._on_grid.plan if task == "sample" else super().plan(task)

    def draw_centred(self, out: Array, key: int, first: int) -> None:
        self._on_grid.draw(out, key, first)


def _sampler_for(hurst: float, times: Array) -> GridSampler | None:
    """If the times lie on an even grid from 0, and fill enough of it."""
    grid = enclosing_grid(np.union1d(times, 0.0)[:, None])
    if not (grid and grid.lattice.steps and len(grid.lattice) > 1):
        return None
    (step,) = grid.lattice.steps
    return grid_sampler(hurst, step, len(grid.lattice) - 1, np.rint(times / step).astype(np.intp))
