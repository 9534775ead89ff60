"""What many groups reveal of a place that they share, such as a station or a pixel."""

import functools
from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.utils.extmath import randomized_svd

from ..ops import Array

VISITS = 20
"""The number of groups that must observe a place, for each number that is learnt of it."""
PATTERNS = 6
MEMORISED = 20
"""Roughly how many numbers a model fits to the particular sites that it is trained on."""
DISTINCT = 0.1
"""The share of the anomalies' variance that the usual ones have, if sites are fully distinct."""
TOLERANCE = 0.01
"""The fraction of a cell to which places are rounded, to tell whether two are one."""


@dataclass(frozen=True)
class Sites:
    """Features of known places: a 1, the usual anomaly, and the leading patterns of anomalies.

    An anomaly is a value less the mean of its group. Any other place has zeros.

    Attributes:
        character: How much the sites differ from each other for good, from 0 to 1.
    """

    place: Array
    features: Array
    character: float

    @classmethod
    def fit(cls, place: Array, values: Array, group: Array) -> "Sites | None":
        """Summarises the places that groups share, if most rows are at such."""
        _, first, site = np.unique(_keys(place), return_index=True, return_inverse=True)
        places, groups, outputs = place[first], group.max() + 1, values.shape[1]
        visits = np.bincount(np.unique(site * groups + group) // groups)
        known = visits >= VISITS
        if known[site].mean() < 0.5:
            return None

        # A matrix has a row for each site, and a column for each output of each group.
        row, output = np.nonzero(~np.isnan(values))
        found, column = values[row, output], group[row] * outputs + output
        means = np.bincount(column, found) / np.maximum(np.bincount(column), 1)
        anomalies, seen = (
            scipy.sparse.csr_array((entries, (site[row], column)), (len(places), groups * outputs))
            for entries in (found - means[column], np.ones(len(found)))
        )
        anomalies, seen = anomalies[known], seen[known]
        count = min(PATTERNS, int(np.median(visits[known])) // VISITS, known.sum())
        patterns = randomized_svd(anomalies, count, random_state=0)[2].T
        weights = np.hstack([np.tile(np.eye(outputs), (groups, 1)), patterns])
        loadings = (anomalies @ weights) / (
            seen @ weights**2 + 3 * (weights**2).mean(axis=0) + 1e-12
        )
        lasting = np.mean(loadings[:, :outputs] ** 2) / (np.mean(anomalies.data**2) + 1e-12)
        loadings /= np.sqrt((loadings**2).mean(axis=0)) + 1e-12
        features = np.pad(loadings, [(0, 0), (1, 0)], constant_values=1)
        return cls(places[known], features.astype("float32"), min(float(lasting) / DISTINCT, 1.0))

    def widening(self, features: Array) -> Array:
        """Returns a factor on the spread for each row, from features that end in those of its site.

        Validation sees only known sites, and part of what a model learns of a few is their own.
        """
        new = features[:, -self.features.shape[1]] == 0
        return np.where(new, np.sqrt(1 + self.character * MEMORISED / len(self.place)), 1)

    @functools.cached_property
    def _table(self) -> tuple[pd.Index, Array]:
        """The keys of the sites, and their features with a last row for any other place."""
        return pd.Index(_keys(self.place)), np.pad(self.features, [(0, 1), (0, 0)])

    def __call__(self, place: Array) -> Array:
        keys, features = self._table
        return features.take(keys.get_indexer(_keys(place)), axis=0)


def _keys(place: Array) -> Array:
    """Hashes each place to 64 bits."""
    keys = np.zeros(len(place), "uint64")
    for axis in place.T:
        keys = pd.util.hash_array(keys ^ (np.rint(axis / TOLERANCE) + 0.0).view("uint64"))
    return keys
