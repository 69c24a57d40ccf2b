"""What the planner knows of a solver. Nothing above the planner knows more."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple

from covary.inputs.arrays import Array, Index
from covary.planner.problem import Method, Problem
from covary.runtime.devices import CPU, GPU, Device
from covary.solvers.protocol import Factor, Sampler
from covary.structures import Structure

TASKS = ("sample", "logpdf", "condition")
Factorise = Callable[[Structure, Array], Factor]
"""From a structure and a diagonal to their factor, at the points that it was bound to."""


class Earlier(NamedTuple):
    """A factor, and the place of each of its points among some later ones."""

    factor: Factor
    places: Index


class Algorithm(ABC):
    """When a solver applies, what it costs, and how it is set up.

    It solves for the full-rank part of a structure and the diagonal. The planner adds any features
    and trend by the Woodbury identity.

    Attributes
    ----------
    name, tasks, exact
        As `method=` takes it, what it can do, and whether it makes no approximation.
    needs_grid
        Whether it suits only some points, so that it may not suit the data and new points alike.
    needs_even_steps
        Whether only an unbroken stretch of its points suits it, and a well-conditioned matrix.
    is_recursive
        Whether it takes O(n) for any points, and keeps the digits of any noise, however small.
    forms_matrix
        Whether it holds all the covariances.
    trial_rows
        Past the first number of rows, a fit tries its starts on about the second.
    stages
        It then takes so many times more rows at each stage, from so many times the trials' rows.
    """

    name: ClassVar[str]
    tasks: ClassVar[tuple[str, ...]] = TASKS
    exact: ClassVar[bool] = True
    needs_grid: ClassVar[bool] = False
    needs_even_steps: ClassVar[bool] = False
    is_recursive: ClassVar[bool] = False
    forms_matrix: ClassVar[bool] = False
    trial_rows: ClassVar[tuple[float, int]] = (20_000, 10_000)
    stages: ClassVar[tuple[int, float]] = (1, math.inf)

    @abstractmethod
    def obstacle(self, problem: Problem, task: str) -> str:
        """Why it cannot serve a task, or "" if it can."""

    @abstractmethod
    def account(self, problem: Problem, task: str) -> tuple[str, str]:
        """Why it can, and how its time grows."""

    @abstractmethod
    def floats(self, problem: Problem, task: str) -> int:
        """About how many numbers it holds."""

    def bind(self, problem: Problem) -> Factorise:
        """Do the work that no hyperparameter changes. For "logpdf" and "condition"."""
        raise NotImplementedError

    def sampler(self, problem: Problem) -> Sampler:
        """For "sample"."""
        raise NotImplementedError

    def depends_on_values(self, problem: Problem) -> bool:
        """Whether other values of the hyperparameters could change its `obstacle`."""
        return False

    def includes_features(self, problem: Problem) -> bool:
        """Whether it solves for the kernel's features too."""
        return False

    def extended(self, earlier: Earlier, problem: Problem) -> Factor | None:
        """The factor, if it can be had more quickly from one at some of the points."""
        return None

    def adapted(self, problem: Problem) -> Method:
        """For an approximation: its method, tuned to these values, if that changes anything."""
        return None

    def placement(self, problem: Problem, task: str) -> tuple[Device, str]:
        """Where the work is done if the GPU is asked for, and what there is to say of that."""
        if task == "sample":
            return GPU, "the set-up is on the CPU"
        return CPU, "it stays on the CPU: it has no large matrix"

    def where_drawn(self, problem: Problem, paths: int) -> Device:
        """The device whose arrays its sampler fills, if the GPU is asked for."""
        return self.placement(problem, "sample")[0]

    @staticmethod
    def features_obstacle(problem: Problem) -> str:
        if problem.forced or problem.few_features:
            return ""
        return f"its {problem.structure.rank:,} features are too many for {problem.size:,} points"
