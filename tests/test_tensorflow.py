import keras
import numpy as np
import pytest
import tensorflow as tf

import neuralprocesses.tensorflow as nps

from .helpers import build, close, roughen, same_prediction, task, weights


@pytest.mark.parametrize("xla", [False, True])
def test_a_training_step_compiles_with_a_keras_optimiser(rng, xla):
    model, optimiser = build(nps, "convgnp", span=2), keras.optimizers.Adam(1e-2)
    before, data = weights(model), list(map(tf.constant, task(rng)))

    @tf.function(jit_compile=xla)
    def step(*data):
        with tf.GradientTape() as tape:
            loss = -tf.reduce_mean(nps.loglik(model, *data))
        optimiser.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
        return loss

    losses = [step(*data) for _ in range(30)]
    assert losses[-1] < losses[0] - 1
    assert all((before[name] != w).any() for name, w in weights(model).items())


def test_a_keras_layer_is_tracked_once_it_is_built():
    layer = keras.layers.PReLU(shared_axes=[2])
    with pytest.raises(ValueError, match="not built"):
        nps.Chain(layer)
    layer.build((None, 3, None))
    chain = nps.Chain(nps.Linear(2, 3), layer)
    assert len(chain.trainable_variables) == len(nps.named_parameters(chain)) == 3
    assert nps.num_params(chain) == 12
    holder = nps.Identity()
    holder.layers = [layer]
    assert len(holder.trainable_weights) == 1
    layer.trainable = False
    assert not nps.Chain(layer).trainable_weights


def test_a_checkpoint_restores_every_weight(rng, tmp_path):
    model, data = build(nps, "convgnp"), task(rng)[:3]
    path = tf.train.Checkpoint(model).write(str(tmp_path / "model"))
    blank = build(nps, "convgnp")
    nps.set_parameters(blank, {name: 0 * w for name, w in weights(model).items()})
    tf.train.Checkpoint(blank).read(path).assert_consumed()
    same_prediction(blank(*data), model(*data), tolerance=0)


def test_unknown_sizes_are_refused():
    model = build(nps, "gnp")
    with pytest.raises(ValueError, match="all sizes must be known"):
        tf.function(model).get_concrete_function(*[tf.TensorSpec((2, 1, None))] * 3)


def test_the_frameworks_own_seed_decides():
    draws = []
    for _ in range(2):
        tf.random.set_seed(1)
        layer = nps.Linear(1, 2)
        draws.append(nps.MultiOutputNormal.diagonal(layer.bias, np.ones(2), (1, 2)).sample())
    close(*draws, 0)


def test_a_model_is_a_keras_model(rng, tmp_path):
    model, data = build(nps, "convgnp"), task(rng)[:3]
    outer = keras.layers.Layer()
    outer.inner = model
    assert isinstance(model, keras.Model)
    assert len(outer.trainable_weights) == len(weights(model))
    model.save_weights(tmp_path / "model")
    other = roughen(build(nps, "convgnp"), 1)
    other.load_weights(tmp_path / "model")
    same_prediction(other(*data), model(*data), tolerance=0)


def test_a_keras_model_around_one_saves_and_freezes_it(rng, tmp_path):
    def wrap(inner):
        outer = keras.Model()
        outer.inner, outer.built = inner, True
        return outer

    model, data, path = build(nps, "convgnp"), task(rng)[:3], tmp_path / "outer.weights.h5"
    wrap(model).save_weights(path)
    other = wrap(roughen(build(nps, "convgnp"), 1))
    other.load_weights(path)
    same_prediction(other.inner(*data), model(*data), tolerance=0)
    with pytest.raises(ValueError, match="points_per_unit"):
        wrap(build(nps, "convgnp", points_per_unit=4)).load_weights(path)

    other.inner.trainable = False
    assert not other.trainable_weights
    other.inner.trainable = True
    assert len(other.trainable_weights) == len(weights(model))
