"""Bad input gets an error that names the argument and the cause."""

import numpy as np
import pytest

from neuralprocesses import Masked

from .helpers import KINDS, build, gridded, points, task


def spoil(array, value):
    array = array.copy()
    array[1, 0, 2] = value
    return array


FAULTS = {
    "yt transposed": ({"yt": lambda y: y.swapaxes(1, 2)}, "yt has shape.*\n.*swap the last two"),
    "yc transposed": ({"yc": lambda y: y.swapaxes(1, 2)}, "yc has shape.*\n.*swap the last two"),
    "yt of one channel": ({"yt": lambda y: y[:, :1]}, "yt has shape .* takes 2 channels"),
    "yt of one point": ({"yt": lambda y: y[..., :1]}, "yt has shape"),
    "yt of one task": ({"yt": lambda y: y[:1]}, "yt has batch shape"),
    "yc of one channel": ({"yc": lambda y: y[:, :1]}, "yc has shape .* takes 2 channels"),
    "two coordinates": ({"xt": lambda x: x.repeat(2, 1)}, "xt has 2 coordinates.*dim_x is 1"),
    "flat inputs": ({"xc": lambda x: x[0, 0]}, r"xc has shape \(7,\)"),
    "three tasks": ({"xt": lambda x: x[[0, 1, 0]]}, r"xc has \(2,\).*xt has \(3,\)"),
    "ragged": ({"yc": lambda y: [y[0], y[1, :, :3]]}, "yc is not one array.*merge_contexts"),
    "nan in xc": ({"xc": lambda x: spoil(x, np.nan)}, "xc holds NaN"),
    "inf in xt": ({"xt": lambda x: spoil(x, np.inf)}, "xt holds NaN or an infinite"),
    "nan in xc beside a gap": (
        {"xc": lambda x: spoil(x, np.nan), "yc": lambda y: np.where(np.arange(7), y, np.nan)},
        "xc holds NaN",
    ),
    "inf in yc": ({"yc": lambda y: spoil(y, -np.inf)}, "yc holds a value that is infinite"),
    "inf in yt": ({"yt": lambda y: spoil(y, np.inf)}, "yt holds a value that is infinite"),
    "mask of 255": ({"yc": lambda y: Masked(y, np.uint8(255) * (y > 0))}, "mask of yc.*0 and 1"),
    "mask of NaN": ({"yt": lambda y: Masked(y, y * np.nan)}, "mask of yt.*0 and 1"),
    "short mask": ({"yc": lambda y: Masked(y, y[..., :1] > 0)}, "mask of yc has shape"),
    "complex": ({"yc": lambda y: y * 1j}, "yc must be .* real numbers"),
    "dates": ({"xc": lambda x: x.astype(int).astype("M8[D]")}, "xc must be .* real numbers"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_bad_data(nps, rng, kind, subtests):
    model = build(nps, kind, dim_y=2)
    data = dict(zip(["xc", "yc", "xt", "yt"], task(rng, dim_y=2), strict=True))
    for name, (changes, message) in FAULTS.items():
        changed = data | {key: change(data[key]) for key, change in changes.items()}
        with subtests.test(name), pytest.raises((ValueError, TypeError), match=message):
            nps.loglik(model, *changed.values())


def test_bad_context_sets(nps, rng):
    model, xt = build(nps, "convgnp", dim_x=2, dim_yc=(1, 2)), points(rng, 3, 2)[0]
    scattered, (axes, field) = points(rng, 4, 2), gridded(rng, (3, 4), 2)
    with pytest.raises(ValueError, match="takes 2 context sets, but got 1"):
        model(*scattered, xt)
    with pytest.raises(ValueError, match=r"yc of set 0 .* order of dim_yc=\(1, 2\)"):
        model([(axes, field), scattered], xt)
    with pytest.raises(ValueError, match="axes of the grid in the order"):
        model([scattered, (axes[::-1], field)], xt)
    with pytest.raises(ValueError, match="mask of yc of set 1 has shape"):
        model([scattered, (axes, Masked(field, field[:, :1, :1] > 0))], xt)
    with pytest.raises(TypeError, match=r"Expected the data as \(xc, yc, xt\)"):
        model(scattered, xt)


def test_bad_aux_t(nps, rng):
    model, (xc, yc, xt, yt) = build(nps, "convgnp", dim_aux_t=1), task(rng)
    for aux_t, message in [
        (None, "needs aux_t"),
        (yc, "aux_t has shape"),
        (yt.repeat(2, 1), "takes 1 channels"),
        (spoil(yt, np.nan), "aux_t is missing or infinite"),
    ]:
        with pytest.raises(ValueError, match=message):
            model(xc, yc, xt, aux_t=aux_t)
    with pytest.raises(ValueError, match="takes no aux_t"):
        build(nps, "convgnp", dim_aux_t=0, aux_t_mlp_layers=None)(xc, yc, xt, aux_t=yt)


def test_inputs_too_large_for_float32(nps, rng):
    xc, yc, xt, _ = task(rng)
    with pytest.raises(ValueError, match=r"float32 neighbouring grid points.*float64"):
        build(nps, "convgnp")(xc + np.float32(1.7e9), yc, xt + np.float32(1.7e9))


def test_the_globe_in_degrees_is_refused(nps):
    corners = np.array([[[-180.0, 180.0], [-90.0, 90.0]]])
    model = nps.construct_convgnp(dim_x=2, unet_channels=(4,))
    with pytest.raises(ValueError, match=r"26\d,\d{3},\d{3} cells.*lower points_per_unit"):
        model(corners, corners[:, :1], corners)


def test_a_batch_without_any_observation_gets_one_warning(nps, rng):
    model, (xc, yc, xt, yt) = build(nps, "gnp", dim_yc=(1, 1)), task(rng)
    hidden = (xc, Masked(yc, 0 * yc))
    with pytest.warns(UserWarning, match="is it inverted") as caught:
        nps.loglik(model, [hidden, hidden], xt, yt)
    assert [warning.filename for warning in caught] == [__file__]
    nps.loglik(model, [hidden, (xc, yc)], xt, yt)


def test_unknown_keywords(nps, rng):
    model, data = build(nps, "gnp"), task(rng)
    with pytest.raises(TypeError, match=r"'normalize'\. Did you mean 'normalise'"):
        nps.loglik(model, *data, normalize=True)
    with pytest.raises(TypeError, match="Did you mean 'num_samples'"):
        nps.predict(model, *data[:3], n_samples=3)
    with pytest.raises(TypeError, match="Did you mean 'aux_t'"):
        model(*data[:3], aux=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"conv_arch": "unet-typo"}, "conv_arch must be one of"),
        ({"conv_arch": "conv"}, "conv_receptive_field"),
        ({"likelihood": "low-rank"}, "Did you mean 'lowrank'"),
        ({"epsilon": 0}, "epsilon must be finite and positive"),
        ({"dim_x": 6}, "construct_gnp"),
        ({"dim_yc": (1, 0)}, "dim_yc must be an integer"),
        ({"points_per_unit": (8, 8)}, "points_per_unit has 2 entries"),
        ({"unet_kernels": 4}, "kernels must be odd"),
        ({"unet_strides": (2, 2)}, "strides has 2 entries.*3 levels"),
        ({"encoder_scales": -1}, "encoder_scales"),
        ({"bounds": (1, 0)}, "bounds must be"),
        ({"boundary": "torus"}, "boundary must be"),
    ],
)
def test_bad_arguments_of_a_builder(nps, options, message):
    with pytest.raises(ValueError, match=message):
        build(nps, "convgnp", **options)


def test_mistakes_in_a_model_composed_by_hand(nps, rng):
    data = task(rng)

    def run(multiple, *decoder):
        encoder = nps.FunctionalCoder(nps.Discretisation(8, multiple), nps.SetConv(0.1))
        nps.loglik(nps.Model(encoder, nps.Chain(*decoder)), *data)

    back, head = nps.SetConv(0.1), nps.HeterogeneousGaussianLikelihood()
    with pytest.raises(ValueError, match="Give it multiple=9"):
        run(4, nps.UNet(1, 1, 2, (2, 2), strides=3), back, head)
    with pytest.raises(ValueError, match="UNet takes 2 channels"):
        run(2, nps.UNet(1, 2, 2, (2,)), back, head)
    with pytest.raises(ValueError, match="needs an encoding on a 1-D grid"):
        run(2, back, nps.UNet(1, 1, 2, (2,)), head)
    with pytest.raises(ValueError, match="takes 2 channels for each output, but got 1"):
        run(1, back, head)
    with pytest.raises(ValueError, match=r"yt has shape \(2, 1, 5\), but the prediction"):
        run(1, back, nps.Linear(1, 4), head)
    with pytest.raises(TypeError, match="End its decoder with a likelihood"):
        run(1, back)
    with pytest.raises(ValueError, match="must keep the cells"):
        run(1, lambda z: z[..., ::2], back)
    with pytest.raises(ValueError, match="no finite set"):
        run(1, nps.DeepSet(abs))
    with pytest.raises(TypeError, match="in a dict would not be found"):
        nps.Identity().layers = {"first": nps.Linear(1, 1)}
    with pytest.raises(TypeError, match="A link must be"):
        run(1, nps.HeterogeneousGaussianLikelihood)
