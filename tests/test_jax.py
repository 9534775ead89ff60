import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import neuralprocesses.jax as nps

from .helpers import build, close, same_prediction, task


def test_a_training_step_compiles_with_optax(rng):
    model, data, optimiser = build(nps, "convgnp", span=2), task(rng), optax.adam(1e-2)

    @jax.jit
    def step(model, state, *data):
        loss, gradient = jax.value_and_grad(lambda m: -nps.loglik(m, *data).mean())(model)
        with jax.numpy_dtype_promotion("standard"):
            updates, state = optimiser.update(gradient, state)
        return optax.apply_updates(model, updates), state, loss

    trained, state, first = step(model, optimiser.init(model), *data)
    for _ in range(30):
        trained, state, loss = step(trained, state, *data)
    assert loss < first - 1
    assert all(jax.tree.leaves(jax.tree.map(lambda a, b: jnp.any(a != b), model, trained)))


def test_vmap_over_tasks_and_over_models(rng):
    model, data = build(nps, "convgnp"), task(rng)
    expected = nps.loglik(model, *data)
    close(jax.jit(jax.vmap(lambda *task: nps.loglik(model, *task, span=2)))(*data), expected)
    ensemble = jax.tree.map(lambda p: jnp.stack([p, p]), model)
    close(jax.jit(jax.vmap(lambda m: nps.loglik(m, *data, span=2)))(ensemble)[1], expected)


def test_under_jit_a_missing_key_is_an_error(rng):
    prediction = build(nps, "gnp")(*task(rng)[:3])
    with pytest.raises(ValueError, match="need a key"):
        jax.jit(lambda p: p.sample())(prediction)
    assert np.isfinite(prediction.sample()).all()
    assert prediction.sample(jax.random.PRNGKey(0), 3)[1].shape == (3, 2, 1, 5)


def test_a_foreign_pytree_is_trained():
    chain = nps.Chain(jax.tree_util.Partial(jnp.multiply, jnp.array(2.0)), jnp.tanh)
    (gradient,) = jax.tree.leaves(jax.grad(lambda f: f(jnp.array(0.5)))(chain))
    close(gradient, 0.5 / np.cosh(1) ** 2)
    nps.set_parameters(chain, dict.fromkeys(nps.named_parameters(chain), np.array(4.0)))
    close(chain(jnp.array(0.5)), np.tanh(2))


def test_a_module_used_twice_is_refused():
    layer = nps.Linear(2, 2)
    with pytest.raises(ValueError, match="used twice"):
        nps.Chain(layer, nps.Chain(layer))


def test_float64_needs_x64(rng):
    with pytest.raises(ValueError, match="jax_enable_x64"):
        nps.Linear(2, 2, jnp.float64)
    data = task(rng)
    expected = build(nps, "convgnp")(*data[:3])
    with jax.enable_x64():
        model = build(nps, "convgnp")
        same_prediction(model(*data[:3]), expected)
        assert jax.jit(lambda m: nps.loglik(m, *data, span=2))(model).dtype == "float64"


def test_integer_inputs_are_not_rounded_in_silence():
    model = build(nps, "convgnp", points_per_unit=1 / 60, span=1300)
    x, y = np.arange(1, 1200, 61, dtype="int32")[None, None], np.ones((1, 1, 20), "float32")
    compiled = jax.jit(lambda x: model(x, y, x).mean)
    close(compiled(x), model(x, y, x).mean)
    with pytest.raises(Exception, match="too large for float32"):
        compiled(x + 200_000_000).block_until_ready()


def test_one_learnable_activation_serves_all_levels(rng):
    model = build(
        nps, "convgnp", unet_activations=jax.tree_util.Partial(jnp.maximum, jnp.zeros(()))
    )
    assert sum("activations" in name for name in nps.named_parameters(model)) == 1
    assert np.isfinite(nps.loglik(model, *task(rng))).all()


def test_forward_mode_agrees_with_reverse_mode(rng):
    model, (xc, yc, xt, yt) = build(nps, "gnp"), task(rng)
    forward, reverse = (
        jax.jit(mode(lambda yc: nps.loglik(model, xc, yc, xt, yt)))(yc)
        for mode in (jax.jacfwd, jax.jacrev)
    )
    close(forward, reverse)
