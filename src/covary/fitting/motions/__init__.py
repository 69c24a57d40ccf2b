"""Fitting a motion to a path, in the motion's own parameters."""

from covary.fitting.motions.estimation import fit_motion
from covary.fitting.motions.result import MotionFit, motion_from_json

__all__ = ["MotionFit", "fit_motion", "motion_from_json"]
