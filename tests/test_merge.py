import numpy as np
import pytest

from neuralprocesses import Masked, mask_context, merge_contexts

from .helpers import close, gridded, numpy, points


def test_numpy_in_gives_numpy_out(rng):
    (x1, y1), (x2, y2) = points(rng, 3, 2, 4, (1, 5)), points(rng, 2, 2, 4, (2, 5))
    x, y = merge_contexts((x1.astype(float) + 1.7e9, y1), (x2, y2), multiple=4)
    assert (x.shape, y.y.shape, y.mask.shape) == ((3, 5, 2, 4), (3, 5, 4, 4), (3, 5, 1, 4))
    assert (x.dtype, y.y.dtype) == ("float64", "float32")
    close(x[:1, ..., :3] - 1.7e9, x1, 0)
    close(y.y[1:, ..., :2], y2, 0)
    assert y.mask[:, 0, 0].tolist() == [[1, 1, 1, 0], [1, 1, 0, 0], [1, 1, 0, 0]]


def test_native_arrays_and_masks_are_kept(backend, nps, rng):
    (x1, y1), (x2, y2) = points(rng, 3, dim_y=2, batch=(1,)), points(rng, 2, dim_y=2, batch=(1,))
    masked = Masked(backend.array(y2), np.array([[[True, False], [True, True]]]))
    x, y = nps.merge_contexts((x1, y1), (backend.array(x2), masked))
    assert {type(x), type(y.y), type(y.mask)} == {type(masked.y)}
    assert numpy(y.mask).tolist() == [[[1, 1, 1], [1, 1, 1]], [[1, 0, 0], [1, 1, 0]]]


def test_masking_one_grid_with_a_shared_axis(rng):
    (rows, columns), y = gridded(rng, (3, 2))
    x, masked = mask_context((rows[0, 0], columns), y, multiple=(4, 1))
    assert [a.shape for a in x] == [(2, 1, 4), (2, 1, 2)]
    assert masked.mask[1, 0].tolist() == [[1, 1]] * 3 + [[0, 0]]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda rng: points(rng, 2, dim_y=2), "number of channels: 1 and 2"),
        (lambda rng: points(rng, 2, dim_x=2), "number of coordinates"),
        (lambda rng: gridded(rng, (2,)), "scattered and gridded"),
        (lambda rng: (points(rng, 2)[0], points(rng, 3)[1]), "y of set 1 has shape"),
        (lambda rng: (np.ones((1, 1, 1)), Masked(*np.full((2, 1, 1, 1), 255))), "0 and 1"),
    ],
)
def test_sets_that_do_not_go_together(rng, other, message):
    with pytest.raises(ValueError, match=message):
        merge_contexts(points(rng, 3), other(rng))
