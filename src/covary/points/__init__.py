"""Input points, as users give them and as covary holds them."""

from covary.points.alignment import aligned
from covary.points.coercion import Inputs, as_points
from covary.points.records import Columns, Points, Readings, as_dates, stacked

__all__ = ["Columns", "Inputs", "Points", "Readings", "aligned", "as_dates", "as_points", "stacked"]
