"""Does this define a Gaussian process? The two conditions of Kolmogorov's extension theorem."""

from covary.checking.consistency import check_consistency
from covary.checking.report import Report
from covary.checking.validity import check

__all__ = ["Report", "check", "check_consistency"]
