"""Predictions from tables and labelled grids, in their own units.

It needs the extra ``estimator``: scikit-learn, pandas and xarray, and Dask for blocks.
"""

from .grids import fill_gaps, predict_grid
from .regressor import NeuralProcessRegressor

__all__ = ["NeuralProcessRegressor", "fill_gaps", "predict_grid"]
