import numpy as np
import pytest
import torch

import neuralprocesses.torch as nps

from .helpers import KINDS, build, close, numpy, same_prediction, task


def test_a_model_is_a_module_with_the_same_names():
    model = build(nps, "convgnp")
    weights = [name for name in model.state_dict() if not name.endswith(".geometry")]
    assert weights == list(nps.named_parameters(model))
    assert not any(module.training for module in model.eval().modules())


def test_hooks_run(rng):
    model, calls = build(nps, "convgnp"), []
    layers = [model.decoder[0].before_turn_layers[1], model.decoder[0], model.decoder[2], model]
    for layer in layers:
        layer.register_forward_hook(lambda layer, *_: calls.append(layer))
    nps.loglik(model, *task(rng))
    assert calls == layers


def test_hooks_run_on_coders_with_their_own_rule(rng):
    model, (xc, yc, xt, _) = build(nps, "convgnp"), task(rng)
    seen = []
    model.encoder.register_forward_hook(lambda _, inputs, output: seen.append(output[1].shape[1]))
    model.decoder[1].register_forward_hook(lambda _, inputs, output: (output[0], 0 * output[1]))
    mean = numpy(model(xc, yc, xt).mean)
    assert seen == [2]
    assert np.ptp(mean) == 0


def test_foreign_layers_train_and_follow_eval(rng):
    model = nps.construct_convgnp(unet_channels=(4, 4), unet_activations=torch.nn.PReLU(4))
    model = nps.Model(model.encoder, nps.Chain(torch.nn.Dropout(), model.decoder))
    data = task(rng)
    nps.loglik(model, *data).sum().backward()
    assert model.decoder[1][0].activations[0].f.weight.grad.abs().min() > 0
    assert nps.num_params(model) == sum(p.numel() for p in model.parameters())
    assert nps.loglik(model, *data)[0] != nps.loglik(model, *data)[0]
    assert nps.loglik(model.eval(), *data)[0] == nps.loglik(model, *data)[0]


def test_a_slice_of_a_chain_is_a_chain(rng):
    model = build(nps, "convgnp")
    assert nps.Model(model.encoder, model.decoder[:-1])(*task(rng)[:3]).shape == (2, 5, 5)


def test_a_blueprint_used_twice_shares_its_weights():
    import neuralprocesses as core

    layer = core.Linear(2, 2)
    assert nps.num_params(nps.Chain(layer, layer)) == 6


@pytest.mark.parametrize("kind", KINDS)
def test_float64(rng, kind):
    data, single = task(rng)[:3], build(nps, kind)
    double = build(nps, kind, dtype=torch.float64)
    assert {p.dtype for p in double.parameters()} == {double(*data).mean.dtype} == {torch.float64}
    same_prediction(double(*data), single(*data))
    same_prediction(single.double()(*data), double(*data), tolerance=1e-5)


def test_batches_of_a_data_loader(rng):
    model, (xc, yc, xt, yt) = build(nps, "convgnp"), task(rng)
    tasks = [([((xc[i],), yc[i])], xt[i], yt[i]) for i in range(2)]
    (batch,) = torch.utils.data.DataLoader(tasks, batch_size=2)
    close(nps.loglik(model, *batch), nps.loglik(model, xc, yc, xt, yt))


def test_distributed_data_parallel(rng, tmp_path):
    model, data = build(nps, "convgnp"), task(rng)
    store = torch.distributed.FileStore(str(tmp_path / "store"), 1)
    torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    try:
        wrapped = torch.nn.parallel.DistributedDataParallel(model, find_unused_parameters=True)
        for _ in range(2):
            score = nps.loglik(wrapped, *data)
            score.sum().backward()
    finally:
        torch.distributed.destroy_process_group()
    close(score, nps.loglik(model, *data))
    assert all(p.grad.abs().max() > 0 for p in model.parameters())
    assert nps.num_params(wrapped) == nps.num_params(model)


def test_functional_gradients(rng):
    model, data = build(nps, "convgnp"), list(map(torch.tensor, task(rng)))
    model(*data[:3]).logpdf(data[3]).sum().backward()

    def score(parameters):
        return torch.func.functional_call(model, parameters, (*data[:3],)).logpdf(data[3]).sum()

    for name, gradient in torch.func.grad(score)(dict(model.named_parameters())).items():
        close(gradient, model.get_parameter(name).grad)
