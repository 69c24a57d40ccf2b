"""The planner's account of its choice, as users see it."""

from dataclasses import dataclass

from covary.runtime.devices import GPU
from covary.runtime.display import as_html
from covary.runtime.memory import format_bytes


@dataclass(frozen=True)
class Plan:
    """The solver chosen for a task, with the reasons and the cost. Made by `Marginal.plan`.

    Print it to read them.

    Attributes
    ----------
    task
        "sample", "logpdf" or "condition".
    method
        The name of the solver, such as "markov" or "dense".
    reasons
        Why this method applies, and why no faster one does.
    cost
        The time complexity, as text.
    memory
        Roughly how many bytes it needs, in addition to the paths themselves.
    exact
        Whether the method makes no approximation.
    device
        Where the main work is done: "cpu" or "cuda".

    Examples
    --------
    >>> import covary as cv
    >>> plan = cv.GP(cv.Wiener())(range(1000)).plan("sample")
    >>> plan.method, plan.exact
    ('markov', True)
    """

    task: str
    method: str
    reasons: tuple[str, ...]
    cost: str
    memory: int
    exact: bool = True
    device: str = "cpu"

    def __repr__(self) -> str:
        return "\n".join(self._lines())

    def _repr_html_(self) -> str:
        return as_html(self._lines())

    def _lines(self) -> list[str]:
        lines = [*self.reasons, f"cost: {self.cost}; about {format_bytes(self.memory)} of memory"]
        title = f"{self.task}: {self.method} ({'exact' if self.exact else 'approximate'})"
        return [
            title + ", on the GPU" * (self.device == GPU.name),
            *(f"  {each}" for each in lines),
        ]
