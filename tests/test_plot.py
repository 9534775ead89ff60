import importlib
import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest
from PIL import Image
from scipy import stats

import neuralprocesses as core
from neuralprocesses import plot
from neuralprocesses.data import construct_predefined_gens
from neuralprocesses.inference.evaluate import evaluate

from .backends import BACKENDS
from .helpers import build, close, numpy, points, task


@pytest.fixture(autouse=True)
def _figures():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture
def torch():
    return BACKENDS["torch"].nps


def drawn(ax, gid):
    return [artist for artist in ax.get_children() if artist.get_gid() == gid]


def band(ax, x):
    vertices = drawn(ax, "band")[0].get_paths()[0].vertices
    ends = [vertices[vertices[:, 0] == value, 1] for value in x]
    return np.array([(end.min(), end.max()) for end in ends]).T


def cells(ax):
    return np.ma.filled(ax.collections[0].get_array(), np.nan)


def dots(ax, i=0):
    return np.asarray(ax.collections[i].get_offsets()).T


def picture(rng, channels):
    axes = np.linspace(0, 1, 4), np.linspace(0, 1, 5)
    y, mask = rng.random((2, channels, 4, 5)), rng.random((2, 1, 4, 5)) < 0.5
    mask[:, :, 2] = False
    return axes, core.Masked(y, mask), axes, y


def test_prediction_draws_the_model_and_the_data(nps, backend, rng):
    model, (xc, yc, xt, yt) = build(nps, "gnp", num_dec_layers=1), task(rng)
    yc[1, 0, 0] = np.nan
    figure, ax = plt.subplots()
    batch = tuple(map(backend.array, (xc, yc, xt, yt)))
    assert plot.prediction(model, batch, index=1, level=0.8, resolution=5, ax=ax) is figure
    x, mean = drawn(ax, "mean")[0].get_data()
    expected = model(xc[1], yc[1], x[None])
    normal = stats.norm(numpy(expected.mean)[0], numpy(expected.var)[0] ** 0.5)
    close(mean, normal.mean())
    close(band(ax, x), normal.interval(0.8))
    close(dots(ax), [xc[1, 0, 1:], yc[1, 0, 1:]])
    close(dots(ax, 1), [xt[1, 0], yt[1, 0]])
    assert len({tuple(line.get_ydata()) for line in drawn(ax, "sample")}) == 3


def test_the_band_of_a_latent_model_is_that_of_the_mixture(torch, rng):
    model, (xc, yc, xt, _) = build(torch, "gnp", dim_lv=2, likelihood="het"), task(rng)
    (ax,) = plot.prediction(model, (xc, yc, xt), resolution=4, seed=3, xlim=(-2, 2)).axes
    x = np.linspace(-2, 2, 4)
    _, draws = model(BACKENDS["torch"].state(3), xc[0], yc[0], x[None], num_samples=64)
    normal = stats.norm(numpy(draws.mean)[:, 0], numpy(draws.var)[:, 0] ** 0.5)
    for end, p in zip(band(ax, x), (0.025, 0.975), strict=True):
        np.testing.assert_allclose(normal.cdf(end).mean(axis=0), p, atol=1e-3)


def test_the_band_of_counts_is_whole_and_has_no_samples(torch, rng):
    model, (xc, yc, xt, _) = build(torch, "gnp", likelihood="poisson"), task(rng)
    (ax,) = plot.prediction(model, (xc, yc, xt), resolution=6).axes
    x, mean = drawn(ax, "mean")[0].get_data()
    close(band(ax, x), stats.poisson(mean).interval(0.95))
    assert not drawn(ax, "sample")


@pytest.mark.parametrize("dim_y", [1, 2])
def test_a_generator_brings_its_true_process(torch, dim_y):
    tasks = construct_predefined_gens(dim_y=dim_y, batch_size=2)["eq"]
    model, last = build(torch, "convgnp", dim_yc=(1,) * dim_y, dim_yt=dim_y), dim_y - 1
    assert dots(plot.prediction(model, tasks).axes[0]).size
    batch = next(b for b in map(tasks.batch, range(9)) if b["contexts"][last][0].size)
    (ax,) = plot.prediction(model, batch, truth=tasks, index=1, channel=last, resolution=7).axes
    mean, _, upper = drawn(ax, "truth")
    process = tasks.posterior(batch, mean.get_xdata()[None, None])
    close(mean.get_ydata(), process.mean[1, last])
    close(upper.get_ydata(), process.quantile(0.975)[1, last])
    close(dots(ax), np.concatenate(batch["contexts"][last], axis=1)[1])
    assert not drawn(plot.prediction(model, tasks, truth=False).axes[0], "truth")


def test_a_model_with_aux_t_is_drawn_at_its_targets(torch, rng):
    model, (xc, yc, xt, yt) = build(torch, "gnp", dim_aux_t=1), task(rng)
    (ax,) = plot.prediction(model, {"xc": xc, "yc": yc, "xt": xt, "yt": yt, "aux_t": 2 * xt}).axes
    expected = numpy(model(xc, yc, xt, aux_t=2 * xt).mean)[0, 0]
    close(drawn(ax, "mean")[0].get_ydata(), expected[np.argsort(xt[0, 0])])


@pytest.mark.parametrize("channels", [1, 3])
def test_image_draws_pixels_in_the_order_of_the_array(torch, rng, channels):
    model, batch = build(torch, "gnp", dim_x=2, dim_y=channels), picture(rng, channels)
    axes = plot.image(model, batch, index=1, limits=(0, 1)).axes
    expected, y, mask = model(*batch[:3]), batch[3][1], batch[1].mask[1, 0]
    mean, var = numpy(expected.mean)[1], numpy(expected.var)[1]
    if channels == 1:
        np.testing.assert_array_equal(cells(axes[1]), np.where(mask, y[0], np.nan))
        close(cells(axes[2]), mean[0])
    else:
        np.testing.assert_array_equal(cells(axes[1])[..., 3], mask)
        close(cells(axes[0])[..., :3], np.moveaxis(y, 0, -1))
        close(cells(axes[2])[..., :3], np.moveaxis(mean, 0, -1).clip(0, 1))
    close(cells(axes[3]), var.mean(axis=0) ** 0.5)
    assert all(ax.yaxis_inverted() and not ax.xaxis_inverted() for ax in axes)


def test_field_draws_scattered_context_and_a_map(torch, rng):
    model, (xc, yc, xt, yt) = build(torch, "gnp", dim_x=2), task(rng, 2)
    _, axes = plt.subplots(1, 3)
    plot.field(model, (xc, yc, xt, yt), resolution=3, ax=axes)
    close(dots(axes[0]), xc[0])
    close(cells(axes[0]), yc[0, 0])
    grid = tuple(np.linspace(x.min(), x.max(), 3) for x in np.hstack([xc[0], xt[0]]))
    close(cells(axes[1]), numpy(model(xc[0], yc[0], grid).mean)[0].T)


def test_gif_has_a_frame_for_each_size(torch, rng, tmp_path):
    model, batch = build(torch, "gnp"), task(rng)
    (ax,) = plot.gif(model, batch, tmp_path / "a.gif", sizes=(0, 2, 9)).axes
    with Image.open(tmp_path / "a.gif") as frames:
        assert frames.n_frames == 3
    xc, yc = dots(ax)
    x, mean = drawn(ax, "mean")[0].get_data()
    assert len(set(xc) & {*batch[0][0, 0], *batch[2][0, 0]}) == 9
    close(mean, numpy(model(xc[None], yc[None], x[None]).mean)[0])

    model = build(torch, "gnp", dim_x=2, dim_y=3)
    axes = plot.gif(model, picture(rng, 3), tmp_path / "b.gif", sizes=(0, 7)).axes
    assert cells(axes[1])[..., 3].sum() == 7


def test_percentiles_picks_the_worst_and_the_best_task(torch, rng):
    model, batches = build(torch, "gnp"), [task(rng) for _ in range(3)]
    scores = np.concatenate([numpy(torch.loglik(model, *b, normalise=True)) for b in batches])
    top, *axes = plot.percentiles(model, iter(batches), at=(0, 100)).axes
    close([line.get_xdata()[0] for line in drawn(top, "mark")], [scores.min(), scores.max()])
    for ax, i in zip(axes, (scores.argmin(), scores.argmax()), strict=True):
        close(dots(ax)[0], batches[i // 2][0][i % 2, 0])
    x, density = drawn(top, "density")[0].get_data()
    assert density.sum() * (x[1] - x[0]) == pytest.approx(1, abs=0.02)

    figure = plot.percentiles(build(torch, "gnp", dim_x=2), picture(rng, 1), at=(0, 100))
    assert len({figure.axes[i].collections[0].get_clim() for i in (3, 6)}) == 1


def test_calibration_draws_coverage_and_keeps_labels_as_text(torch, rng):
    result, name = evaluate(build(torch, "gnp"), task(rng)), r"_$\nonsense$"
    figure = plot.calibration({name: result}, title=name)
    figure.canvas.draw()
    (ax,) = figure.axes
    levels, found = drawn(ax, "coverage")[0].get_data()
    close(found, [np.mean(abs(result.pit - 0.5) <= level / 2) for level in levels])
    assert ax.get_title() == ax.get_legend().get_texts()[0].get_text() == name


def test_learning_curve_smooths_and_skips_losses_that_are_not_finite():
    losses = [9, 6, np.nan, 3, 6, 0]
    history = [{"step": i, "seconds": i / 2, "loss": loss} for i, loss in enumerate(losses)]
    history[3]["valid"] = 4.0
    (ax,) = plot.learning_curve(history, x="seconds", smooth=3).axes
    close(drawn(ax, "loss")[0].get_data(), [[0, 0.5, 1.5, 2, 2.5], [9, 6, 3, 6, 0]])
    close(drawn(ax, "mean")[0].get_ydata(), [9, 6, 5, 3, 3])
    close(drawn(ax, "valid")[0].get_data(), [[1.5], [4]])


def test_encoding_draws_the_density_of_the_context(nps, rng):
    model = nps.construct_convgnp(points_per_unit=8, unet_channels=(2,), encoder_scales=0.2)
    xc, yc = points(rng, 3)
    density, _ = plot.encoding(model, (xc, yc, xc), index=1).axes
    x, found = drawn(density, "channel")[0].get_data()
    close(found, np.exp(-0.5 * ((x[:, None] - xc[1, 0]) / 0.2) ** 2).sum(axis=1))


@pytest.mark.parametrize("kind", ["cnp", "agnp", "tnp", "fullconvgnp"])
def test_encoding_draws_every_kind_of_encoder(torch, rng, kind):
    axes = plot.encoding(build(torch, kind), task(rng), max_channels=3).axes
    assert 1 <= len(axes) <= 3
    assert all(ax.has_data() for ax in axes)


def test_bad_input_is_named(torch, rng, tmp_path):
    model, batch = build(torch, "gnp"), task(rng)
    for call, message in [
        (lambda: plot.prediction(model, batch, index=2), "index is 2, but the batch has 2"),
        (lambda: plot.prediction(model, batch, channel=1), "channel is 1"),
        (lambda: plot.prediction(model, batch, level=95), "level must lie"),
        (lambda: plot.prediction(model, batch, truth=3), "truth must be"),
        (lambda: plot.prediction(model, batch, ax=plt.subplots(2)[1]), "ax holds 2 axes"),
        (lambda: plot.image(model, batch), "use prediction"),
        (lambda: plot.gif(model, batch, tmp_path / "a.png"), "path must end in"),
        (lambda: plot.gif(model, batch, tmp_path / "a.gif", sizes=[13]), "has 12 points"),
        (lambda: plot.percentiles(model, batch, at=[101]), "at must hold"),
        (lambda: plot.calibration(model), "results must be"),
        (lambda: plot.learning_curve([]), "history has no row"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call()


def test_without_matplotlib_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.delitem(sys.modules, "neuralprocesses.plot")
    with pytest.raises(ImportError, match=r"`plot` extra"):
        importlib.import_module("neuralprocesses.plot")
