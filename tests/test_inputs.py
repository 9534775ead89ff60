"""Every entry point takes awkward data, and gives what it gives for the plain form of it."""

import numpy as np
import pytest

from neuralprocesses import Masked

from .helpers import build, close, numpy, points

ENTRIES = {
    "loglik": lambda nps, *args: nps.loglik(*args, num_samples=2, normalise=True)[1],
    "elbo": lambda nps, *args: nps.elbo(*args, normalise=True)[1],
    "predict": lambda nps, *args: nps.predict(*args[:-1], yt=args[-1], num_samples=2)[1][..., :3],
    "ar_loglik": lambda nps, *args: nps.ar_loglik(*args, order="given")[1],
}


def with_point(array, value):
    point = np.broadcast_to(np.reshape(value, (-1, 1)), (*array.shape[:2], 1))
    return np.concatenate([array, point.astype(array.dtype)], axis=-1)


@pytest.mark.parametrize("entry", ENTRIES)
def test_awkward_data_equals_plain_data(backend, nps, rng, entry, subtests):
    model = build(nps, "cnp", dim_y=2, transform="softplus_of_square")
    (xc, yc), xt, yt = points(rng, 6, 1, 2), points(rng, 3)[0], rng.uniform(0.1, 1, (2, 2, 3))
    hidden = Masked(with_point(yc, np.inf), with_point(np.ones((2, 1, 6)), 0))
    forms = {
        "NaN in one channel": (with_point(xc, 0.5), with_point(yc, [np.nan, 1]), xt, yt),
        "not finite under a mask": (with_point(xc, np.nan), hidden, xt, yt),
        "NaN target": (xc, yc, with_point(xt, np.inf), with_point(yt, np.nan)),
        "lists": [array.tolist() for array in (xc, yc, xt, yt)],
        "reversed grid": ((xc[..., ::-1],), yc[..., ::-1], (xt,), yt),
    }

    def run(*data):
        return numpy(ENTRIES[entry](nps, backend.state(0), model, *data))

    expected = run(xc, yc, xt, yt)
    for name, data in forms.items():
        with subtests.test(name):
            close(run(*data), expected)
