from functools import partial

import numpy as np
import pytest
import torch
from scipy import stats

import neuralprocesses.torch as nps
from neuralprocesses import data
from neuralprocesses.data.images import resize


def numbered(*shape, missing=0.0):
    """Makes values that tell where they came from."""
    y = np.arange(np.prod(shape), dtype=float).reshape(shape)
    return np.where(np.random.default_rng(0).random(shape) < missing, np.nan, y)


def seen(y):
    return sorted(y[~np.isnan(y)].tolist())


def chosen(split, *shape):
    y = data.ArrayTasks(None, np.ones((64, 1, *shape)), split, batch_size=64).batch(0)
    return ~np.isnan(y["contexts"][0][1][:, 0])


@pytest.mark.parametrize("points", [(30,), (5, 6)])
@pytest.mark.parametrize(
    "split",
    [
        data.Random((0, 40)),
        data.Gaps(count=(0, 3)),
        data.Forecast() & data.Random(0.5),
        data.OneOf(data.Half(), ~data.Subsample(2)),
        data.HideChannels() | data.Random(2),
    ],
)
def test_each_observed_value_is_context_or_target_and_keeps_its_input(split, points):
    y = numbered(4, 3, *points, missing=0.2)
    x = np.arange(30) if len(points) == 1 else None
    batch = data.ArrayTasks(x, y, split, aux_t=numbered(1, 1, *points), batch_size=4).batch(0)
    sets = [*batch["contexts"], (batch["xt"], batch["yt"])]
    assert sorted(value for _, z in sets for value in seen(z)) == seen(y)
    assert len(batch["contexts"]) == (3 if split.by_channel else 1)
    assert set(seen(batch["yt"] % 30 - batch["aux_t"])) == {0}
    for inputs, z in sets:
        if x is None:
            assert z.shape[2:] == points
        else:
            assert set(seen(z % 30 - inputs)) <= {0}
    for _, z in batch["contexts"]:
        assert (np.isnan(z).any(1) == np.isnan(z).all(1)).all()


def test_random_splits_have_their_sizes_and_are_uniform():
    assert set(chosen(data.Random((2, 4)), 4, 5).sum((1, 2))) == {2, 3, 4}
    assert set(chosen(data.Half() & data.Random(0.5), 4, 4).sum((1, 2))) == {4}
    assert stats.chisquare(chosen(data.Random(3), 4, 5).sum(0).ravel()).pvalue > 0.01


def test_spatial_splits_have_their_shapes():
    i, j = np.indices((4, 6))
    assert (chosen(data.Subsample(2), 4, 6) == ((i % 2 == 0) & (j % 2 == 0))).all()
    assert (chosen(data.Forecast(0.3, axis=1), 4, 6) == (j < 4)).all()
    halves = {mask.tobytes() for mask in (i < 2, i >= 2, j < 3, j >= 3)}
    assert {mask.tobytes() for mask in chosen(data.Half(), 4, 6)} == halves
    for gap in ~chosen(data.Gaps(0.25), 21, 41):
        rows, columns = np.nonzero(gap)
        assert (np.ptp(rows), np.ptp(columns), len(rows)) == (4, 9, 50)


def test_targets_can_be_thinned_or_overlap_and_channels_hidden():
    y = numbered(2, 2, 10)
    make = partial(data.ArrayTasks, None, y, batch_size=2)
    assert make(data.Random(4), targets=data.Random(3)).batch(0)["yt"].shape == (2, 2, 3)
    assert seen(make(overlap=True).batch(0)["yt"]) == seen(y)
    batch = make(data.HideChannels(1)).batch(0)
    assert [seen(z) for _, z in batch["contexts"]] == [seen(y[:, 0]), []]


def test_each_pass_holds_every_task_once_in_a_new_order():
    tasks = data.ArrayTasks(None, numbered(10, 1, 1), overlap=True, batch_size=4)
    order = np.concatenate([tasks.batch(i)["yt"].ravel() for i in range(5)])
    assert tasks.num_batches == 3
    assert sorted(order[:10]) == sorted(order[10:]) == list(range(10))
    assert (order[:10] != order[10:]).any()


def test_masks_and_missing_inputs_count_as_missing_values():
    y = numbered(2, 1, 8)
    keep = y % 3 > 0
    x = np.where(keep, y, np.nan)
    for pair in [(y, nps.Masked(y, keep)), (y, np.ma.masked_array(y, ~keep)), (x, y)]:
        batch = data.ArrayTasks(*pair, overlap=True, batch_size=2).batch(0)
        assert seen(batch["yt"]) == y[keep].tolist()
        assert np.isfinite(batch["xt"]).all()


def test_windows_are_consecutive_reach_both_ends_and_keep_timestamps_precise():
    t = 1.7e9 + np.arange(8) ** 2
    batch = data.WindowTasks(t, numbered(8), 5, overlap=True, batch_size=64).batch(0)
    index = batch["yt"].astype(int)
    assert set(index[:, 0, 0]) == {0, 1, 2, 3}
    assert (np.diff(index) == 1).all()
    np.testing.assert_array_equal(batch["xt"], t[index] - t[index[..., :1]])


def test_patches_of_a_field_keep_their_axes():
    axes, field = (np.arange(7), np.arange(9)), numbered(2, 7, 9)
    tasks = data.WindowTasks(axes, field, (3, 4), aux_t=-field[:1], overlap=True, relative=False)
    batch = tasks.batch(0)
    rows, columns = batch["xt"]
    expected = 9 * rows[..., None] + columns[..., None, :]
    np.testing.assert_array_equal(batch["yt"], expected + np.array([0, 63])[:, None, None])
    np.testing.assert_array_equal(batch["aux_t"], -expected)


@pytest.mark.parametrize("shape", [(28, 28), (70, 50)])
def test_resizing_matches_torch(shape):
    images = np.random.default_rng(0).random((2, 3, *shape))
    expected = torch.nn.functional.interpolate(
        torch.tensor(images), 32, mode="bilinear", antialias=True
    )
    np.testing.assert_allclose(resize(images, 32), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("zsmm", "side", "least", "most"),
    [(None, 32, 32**2, 32**2), ("train", 32, 36, 36), ("test", 56, 36, 72)],
)
def test_npf_images(zsmm, side, least, most):
    batch = data.npf_image_tasks(np.full((3, 6, 6), 255, np.uint8), zsmm).batch(0)
    ink = batch["yt"].sum((1, 2, 3)).round()
    assert batch["yt"].shape == (16, 1, side, side)
    assert least <= ink.min() <= ink.max() == most
    assert batch["xt"][0].max() == side / 32
    assert 0.2 < (~np.isnan(batch["contexts"][0][1])).mean((1, 2, 3)).max() <= 0.301


@pytest.mark.parametrize("points", [(12,), (4, 4)])
def test_a_model_scores_split_channels(points):
    y = numbered(2, 2, *points, missing=0.1) / 50
    batch = data.ArrayTasks(None, y, data.HideChannels(0), batch_size=2).batch(0)
    model = nps.construct_convgnp(
        dim_x=len(points), dim_yc=(1, 1), dim_yt=2, points_per_unit=4, unet_channels=(4,)
    )
    assert nps.loglik(model, batch["contexts"], batch["xt"], batch["yt"]).isfinite().all()


def test_collating_in_a_data_loader_equals_separate_calls():
    rng, tasks = np.random.default_rng(0), []
    for n, m in [(3, 5), (0, 2), (7, 1)]:
        (xc, yc), (xt, yt, aux) = rng.random((2, 1, n)), rng.random((3, 1, m))
        tasks.append({"contexts": [(xc, yc)], "xt": xt, "yt": yt, "aux_t": aux})
    model = nps.construct_convgnp(dim_aux_t=1, points_per_unit=8, unet_channels=(4,))

    def score(b):
        return nps.loglik(model, b["contexts"], b["xt"], b["yt"], aux_t=b["aux_t"]).detach().cpu()

    (batch,) = torch.utils.data.DataLoader(tasks, 3, collate_fn=partial(data.collate, multiple=4))
    assert batch["xt"].shape == (3, 1, 8)
    np.testing.assert_allclose(score(batch), [float(score(task)) for task in tasks], rtol=1e-4)


def test_collating_keeps_aggregates_and_true_scores():
    gen = data.GPGenerator(dim_y=2, num_context=(0, 5), num_target=(1, 5), batch_size=2)
    batch = data.collate([gen.batch(i) for i in range(3)])
    np.testing.assert_allclose(gen.posterior(batch).logpdf(batch["yt"]), batch["pred_logpdf"])


Y = np.zeros((4, 2, 5))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: data.ArrayTasks(None, Y[0]), "y has shape"),
        (lambda: data.ArrayTasks(np.zeros((4, 5, 1)), Y), "x has shape"),
        (lambda: data.ArrayTasks(None, [Y[0], Y[0, :, :2]]), "y is ragged"),
        (lambda: data.ArrayTasks(None, Y, aux_t=Y[:2]), "aux_t has shape"),
        (lambda: data.ArrayTasks(None, Y, 0.3), "context must be a Split"),
        (lambda: data.ArrayTasks(None, Y, data.HideChannels(), by_channel=False), "by_channel"),
        (lambda: data.ArrayTasks(None, Y, data.HideChannels(2)).batch(0), "y has 2 channels"),
        (lambda: data.ArrayTasks(None, Y, data.Half(1)).batch(0), "x has 1 coordinates"),
        (lambda: data.WindowTasks(None, Y[0], 6), "size is"),
        (lambda: data.Random(30.0), "size is a fraction"),
        (lambda: data.npf_image_tasks(np.full((1, 8, 8), 255.0)), "images must lie in"),
        (lambda: data.collate([(Y, Y, Y, Y), ([(Y, Y)] * 2, Y, Y)]), "number of context sets"),
    ],
)
def test_errors_name_their_cause(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
