import numpy as np
import pytest

from neuralprocesses import Masked

from .backends import BACKENDS
from .helpers import build, close, numpy, same_prediction, task, total_loglik, weights

DOES_NOT_FIT = "do not fit in the static grid"


@pytest.fixture(params=["tensorflow", "jax"])
def backend(request):
    return BACKENDS[request.param]


@pytest.fixture
def model(nps):
    return build(nps, "convgnp")


@pytest.fixture
def data(backend, rng):
    return list(map(backend.array, task(rng)))


def test_a_span_follows_the_data_and_masks_cross_the_boundary(backend, model, data):
    compiled = backend.compile(lambda model, *data: model(*data, span=2))
    xc, yc, xt, _ = data
    yc = Masked(yc, yc > 0)
    for shifts in ([0, 0], [-37.3, 2000.5]):
        shift = backend.array(np.reshape(shifts, (2, 1, 1)))
        moved = xc + shift, yc, xt + shift
        same_prediction(compiled(model, *moved), model(*moved))
    with pytest.raises(Exception, match=DOES_NOT_FIT):
        numpy(compiled(model, xc * 20, yc, xt).mean)
    with pytest.raises(Exception, match=DOES_NOT_FIT):
        numpy(compiled(model, xc, yc, xt * 20).mean)
    with pytest.raises(Exception, match="cannot be told apart"):
        numpy(compiled(model, xc + 1.7e9, yc, xt + 1.7e9).mean)


def test_bounds_given_to_the_builder_do_not_limit_eager_calls(backend, nps, model, data):
    bounded, (xc, yc, xt, _) = build(nps, "convgnp", bounds=(-1, 1)), data
    compiled = backend.compile(lambda model, *data: model(*data))
    same_prediction(compiled(bounded, xc, yc, xt), model(xc, yc, xt))
    same_prediction(bounded(xc, yc, xt + 9), model(xc, yc, xt + 9))
    with pytest.raises(Exception, match=DOES_NOT_FIT):
        numpy(compiled(bounded, xc, yc, xt + 9).mean)


def test_a_precomputed_grid_allows_for_the_learnt_scales(backend, nps, model, data):
    grown = {name: w + np.log(6) * (w.ndim == 0) for name, w in weights(model).items()}
    nps.set_parameters(model, grown)
    with pytest.raises(Exception, match=DOES_NOT_FIT):
        numpy(backend.compile(lambda model: nps.loglik(model, *data, bounds=(-1, 1)))(model))

    traces = []

    def score(model, grid, *data):
        traces.append(None)
        return nps.loglik(model, *data, grid=grid)

    compiled, (xc, yc, xt, yt) = backend.compile(score), data
    for shift in (0, 100):
        moved = xc + shift, yc, xt + shift, yt
        grid = model.grid(*moved[:3])
        close(compiled(model, grid, *moved), nps.loglik(model, *moved))
    assert len(traces) == 1
    with pytest.raises(ValueError, match=DOES_NOT_FIT):
        nps.loglik(model, *data, grid=grid)


def test_without_a_static_size_the_error_names_the_options(backend, model, data):
    with pytest.raises(ValueError, match=r"span=.*bounds=.*grid="):
        backend.compile(lambda model, *data: model(*data))(model, *data[:3])


def test_shapes_are_still_checked(backend, nps, model, data):
    with pytest.raises(ValueError, match="yt has shape"):
        backend.compile(lambda *data: nps.loglik(model, *data, span=2))(*data[:3], data[1])


def test_sampling_with_a_state(backend, nps, model, data):
    def run(state, model, *data):
        return nps.predict(state, model, *data, num_samples=2, span=2)[1:]

    eager = run(backend.state(0), model, *data[:3])
    for a, b in zip(backend.compile(run)(backend.state(0), model, *data[:3]), eager, strict=True):
        close(a, b)


@pytest.mark.parametrize("empty", [0, 2])
def test_an_empty_set_in_two_dimensions(backend, nps, rng, empty):
    model, data = build(nps, "convgnp", dim_x=2), task(rng, 2)
    data[empty : empty + 2] = (array[..., :0] for array in data[empty : empty + 2])
    reference = BACKENDS["torch"]
    expected = reference.gradients(total_loglik, build(reference.nps, "convgnp", dim_x=2), *data)

    def gradients():
        return backend.gradients(lambda model: total_loglik(model, *data, span=2), model)

    for name, gradient in backend.compile(gradients)().items():
        close(gradient, expected[name], 1e-3)
