"""A scikit-learn estimator. It needs the `sklearn` extra."""

from covary.sklearn.regressor import GPRegressor

__all__ = ["GPRegressor"]
