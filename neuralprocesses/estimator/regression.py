"""A first guess of each output from the others at its place.

A network comes close to it by itself, but not for values that are larger than any in training.
"""

import numpy as np

from ..ops import Array
from .scaling import Rows


def beside(context: Rows, targets: Rows) -> Rows:
    """Gives the targets the mean values of the context at their very places, or NaN."""
    site = _number_rows(np.concatenate([context.place, targets.place]))[1]
    seen, (own, wanted) = ~np.isnan(context.values), np.split(site, [len(context.place)])
    sums, counts = np.zeros((2, len(site), seen.shape[1]))
    np.add.at(sums, own, np.nan_to_num(context.values))
    np.add.at(counts, own, seen)
    return targets._replace(values=sums[wanted] / np.where(counts[wanted], counts[wanted], np.nan))


def guess(covariance: Array, values: Array) -> tuple[Array, Array]:
    """Conditions each output in ``(b, c, n)`` on those others that are not NaN.

    Returns its mean, and the share of its variance that is left.
    """
    values, eye = values.swapaxes(1, 2), np.eye(len(covariance))
    seen = np.reshape(~np.isnan(values), (-1, len(eye)))
    first, pattern = _number_rows(seen)
    seen, pattern = seen[first], pattern.reshape(values.shape[:2])
    both = seen[:, :, None] & seen[:, None]
    precision = both * np.linalg.inv(np.where(both, covariance, eye))
    pivots = np.where(seen, np.diagonal(precision, axis1=1, axis2=2), 1)[..., None]
    weights = np.where(seen[..., None], eye - precision / pivots, covariance @ precision)
    left = np.maximum(1 - np.sum(weights * covariance, axis=2) / np.diag(covariance), 1e-6)
    mean = np.einsum("bnij,bnj->bin", weights[pattern], np.nan_to_num(values))
    return mean, left[pattern].swapaxes(1, 2)


def _number_rows(array: Array) -> tuple[Array, Array]:
    """Returns the first row of each kind, and each row's kind. As bytes, they sort far faster."""
    keys = np.ascontiguousarray(array).view(f"V{array.itemsize * array.shape[1]}").ravel()
    return np.unique(keys, return_index=True, return_inverse=True)[1:]
