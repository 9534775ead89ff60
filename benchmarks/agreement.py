"""Compares predictions with those of ``neuralprocesses`` 0.2.7, over random models and data.

The peer makes the weights and predicts. This package imports the weights and predicts too.
"""

import argparse
import importlib
import json
import subprocess
import sys
import tempfile
import warnings
from collections import defaultdict

import lab as B
import numpy as np

TOLERANCE = 1e-4  # Relative to the largest value of an output.
LIKELIHOODS = ["het", "lowrank", "spikes-beta", "bernoulli-gamma"]


def draw_options(rng):
    def pick(*options):
        return options[rng.integers(len(options))]

    def several(n, *options):
        return [pick(*options) for _ in range(n)]

    architecture, likelihood = pick(*["convgnp"] * 6, "gnp"), pick(*LIKELIHOODS)
    options = {
        "dim_x": pick(1, 1, 1, 2, 2, 2, 3),
        "dim_yc": several(pick(1, 2, 3), 1, 2),
        "dim_yt": pick(1, 2),
        "likelihood": likelihood,
        "num_basis_functions": pick(2, 5),
    }
    if likelihood in LIKELIHOODS[:2]:
        options["transform"] = pick(None, None, None, "positive", "softplus", [0, 1])
    if architecture != "convgnp":
        return architecture, options | {
            "dim_embedding": pick(4, 6),
            "width": pick(5, 8),
            "num_enc_layers": pick(1, 2),
            "num_dec_layers": pick(1, 3),
            "enc_same": len(set(options["dim_yc"])) == 1 and pick(False, True),
            "nonlinearity": pick("ReLU", "LeakyReLU"),
        }
    levels, density = pick(1, 2, 3, 4), pick(5, 10, 16, 50) if options["dim_x"] < 3 else 5
    return architecture, options | {
        "points_per_unit": density,
        "margin": pick(0.1, 0.1, 0.25),
        "conv_arch": pick(
            *["unet"] * 6, "unet-res", "unet-sep", "unet-res-sep", "conv-res", "conv"
        ),
        "unet_channels": several(levels, 3, 4, 6),
        "unet_kernels": several(levels, 3, 5),
        "unet_strides": several(levels, 1, 2, 2),
        "unet_resize_convs": pick(False, True),
        "unet_resize_conv_interp_method": pick("nearest", "bilinear")
        if options["dim_x"] == 2
        else "nearest",
        "conv_receptive_field": 8 / density,
        "conv_layers": pick(2, 3),
        "conv_channels": 4,
        "dim_aux_t": pick(None, None, 2),
        "aux_t_mlp_layers": several(pick(1, 2), 4, 5),
        "encoder_scales": pick(None, 0.5 / density, 2 / density),
        "encoder_scales_learnable": pick(False, True),
        "decoder_scale_learnable": pick(False, True),
        "divide_by_density": pick(True, True, False),
        "epsilon": pick(1e-4, 1e-2),
    }


def draw_data(rng, architecture, options):
    """Draws a batch: on round numbers or not, scattered or gridded, with gaps or without."""
    dim, convolutional, on_round_numbers = options["dim_x"], architecture == "convgnp", rng.random()
    arrays = {}

    def inputs(name):
        x = rng.uniform(0, 1, (2, dim, 6))
        x = np.round(x, 1) if on_round_numbers < 0.5 else x
        if convolutional and dim > 1 and rng.random() < 0.4:
            arrays.update({f"{name}/{i}": x[:, i : i + 1, : 3 + i] for i in range(dim)})
            return tuple(range(3, 3 + dim))
        arrays[name] = x
        return (6,)

    for i, channels in enumerate(options["dim_yc"]):
        points = inputs(f"xc/{i}")
        arrays[f"yc/{i}"] = rng.standard_normal((2, channels, *points))
        if convolutional and rng.random() < 0.4:
            arrays[f"mask/{i}"] = rng.random((2, 1, *points)) < 0.6
    points = inputs("xt")
    if options.get("dim_aux_t"):
        arrays["aux_t"] = rng.standard_normal((2, options["dim_aux_t"], *points))
    yt = rng.uniform(0.1, 0.9, (2, options["dim_yt"], *points))
    spikes = {"spikes-beta": [0, 1], "bernoulli-gamma": [0]}.get(options["likelihood"])
    arrays["yt"] = np.where(rng.random(yt.shape) < 0.3, rng.choice(spikes), yt) if spikes else yt
    return {name: np.ascontiguousarray(array, "float32") for name, array in arrays.items()}


def under(prefix, arrays):
    return {k.removeprefix(prefix): a for k, a in arrays.items() if k.startswith(prefix)}


def outputs(nps, model, options, data):
    """Computes all that the two packages should agree on."""

    def inputs(name):
        return data[name] if name in data else tuple(under(f"{name}/", data).values())

    contexts = [
        (inputs(f"xc/{i}"), nps.Masked(y, data[f"mask/{i}"]) if f"mask/{i}" in data else y)
        for i, y in under("yc/", data).items()
    ]
    aux_t = {"aux_t": data["aux_t"]} if "aux_t" in data else {}
    prediction = model(contexts, inputs("xt"), **aux_t)
    results = {"logpdf": nps.loglik(model, contexts, inputs("xt"), data["yt"], **aux_t)}
    if not options.get("transform"):  # After one, the peer's are not the moments.
        results |= {"mean": prediction.mean, "var": prediction.var}
    return {name: np.array(B.to_numpy(result), order="C") for name, result in results.items()}


def write(path, cases):
    """Saves cases, each a builder's name, its arguments and named arrays."""
    arrays = {f"{i}/{name}": a for i, case in enumerate(cases) for name, a in case[2].items()}
    np.savez_compressed(path, cases=json.dumps([case[:2] for case in cases]), **arrays)


def read(path):
    with np.load(path) as file:
        arrays = dict(file)
    cases = json.loads(arrays.pop("cases").item())
    return [(*case, under(f"{i}/", arrays)) for i, case in enumerate(cases)]


def errors(nps, architecture, options, arrays):
    """Imports the peer's weights, and returns the relative error of each output."""
    model = nps.import_reference(under("weights/", arrays), architecture, **options)
    ours = outputs(nps, model, options, under("data/", arrays))
    theirs = under("outputs/", arrays)
    assert {name: a.shape for name, a in ours.items()} == {k: a.shape for k, a in theirs.items()}
    return {name: np.abs(ours[name] - a).max() / np.abs(a).max() for name, a in theirs.items()}


def run_peer():
    """Reads cases, and writes them with weights and outputs. It leaves out those that fail."""
    import torch

    import neuralprocesses.torch as nps

    assert not hasattr(nps, "import_reference"), "The peer has imported this package."
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    done = []
    for architecture, options, data in read(sys.argv[2]):
        tuples = {k: tuple(v) if isinstance(v, list) else v for k, v in options.items()}
        try:
            model = getattr(nps, f"construct_{architecture}")(**tuples)
            for parameter in model.parameters():  # As they start, the context hardly matters.
                if parameter.ndim > 1:
                    parameter *= 1.5
                elif parameter.requires_grad:
                    parameter += 0.1 * torch.randn(parameter.shape)
            results = outputs(nps, model, options, {k: torch.tensor(a) for k, a in data.items()})
        except Exception as error:
            print(f"0.2.7 fails with {error!r:.90} on {architecture} {options}")
            continue
        weights = {name: w.numpy().copy() for name, w in model.state_dict().items()}
        parts = {"data": data, "weights": weights, "outputs": results}
        arrays = {f"{part}/{name}": a for part in parts for name, a in parts[part].items()}
        done.append((architecture, options, arrays))
    write(sys.argv[2], done)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", help="a Python that has neuralprocesses 0.2.7 and torch")
    parser.add_argument("--cases", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--backend", default="torch", choices=["torch", "tensorflow", "jax"])
    parser.add_argument("--options", help="a JSON list of [builder, arguments], in place of draws")
    parser.add_argument("--keep", help="an .npz for the weights, data and the peer's outputs")
    args = parser.parse_args()

    rng = np.random.default_rng(args.seed)
    drawn = [draw_options(rng) for _ in range(args.cases)]
    if args.options:
        with open(args.options) as file:
            drawn = json.load(file)
    with tempfile.TemporaryDirectory() as folder:
        path = args.keep or f"{folder}/cases.npz"
        write(path, [(*case, draw_data(rng, *case)) for case in drawn])
        subprocess.run([args.peer, "-E", __file__, "--as-peer", path], check=True)
        cases = read(path)

    nps = importlib.import_module(f"neuralprocesses.{args.backend}")
    warnings.filterwarnings("ignore", "Every context point")
    found, failures = defaultdict(list), 0
    for architecture, options, arrays in cases:
        error = errors(nps, architecture, options, arrays)
        found[architecture].append(np.max(list(error.values())))
        if not found[architecture][-1] <= TOLERANCE:
            failures += 1
            print(f"Differs by {error} on {architecture} {options}")
    for architecture, own in found.items():
        print(
            f"{architecture}: {len(own)} models, median {np.median(own):.1e}, most {max(own):.1e}"
        )
    print(f"{len(cases) - failures} passed, {failures} failed, {len(drawn) - len(cases)} skipped")
    sys.exit(failures > 0 or not cases)


if __name__ == "__main__":
    run_peer() if sys.argv[1] == "--as-peer" else main()
