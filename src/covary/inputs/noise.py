"""Noise that is given by a model, and not by numbers."""

from abc import ABC, abstractmethod

from covary.inputs.arrays import Array
from covary.inputs.points import Points


class NoiseFunction(ABC):
    """A noise variance that depends on the input or on the type of observation."""

    @abstractmethod
    def of_rows(self, points: Points) -> Array:
        """The variance at each row."""
