"""The cases of the survey: each public feature, at a small and a large size."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class Size:
    batch: int
    contexts: int
    targets: int
    width: float


SIZES = {"small": Size(3, 13, 21, 2.6), "large": Size(6, 450, 700, 11.0)}


@dataclass(frozen=True)
class Case:
    """Times ``call(scene, state, model, *task)``, where ``scene`` has ``nps`` and the size."""

    call: Callable
    builder: str = "convgnp"
    options: dict = field(default_factory=dict)
    kind: str = "infer"  # Or "train" for a step, "eager" to never compile, "plain" to just call.
    peer: bool = True
    values: Callable = np.asarray  # Maps normal draws into the support.
    shrink: int = 1  # Divides the large size, for costly cases.

    def size(self, name):
        size, by = SIZES[name], self.shrink if name == "large" else 1
        return Size(size.batch, size.contexts // by, size.targets // by, size.width / by)

    def task(self, size):
        """Draws ``contexts, xt, yt``."""
        rng, climate = np.random.default_rng(0), self.builder.startswith("climate")
        dim_x, dim_y = 2 if climate else self.options.get("dim_x", 1), self.options.get("dim_y", 1)

        def points(n):
            y = self.values(rng.standard_normal((size.batch, dim_y, n)))
            return rng.uniform(0, size.width, (size.batch, dim_x, n)).astype("f"), y.astype("f")

        def grid(channels, n):
            axis = np.tile(np.linspace(0, size.width, n, dtype="f"), (size.batch, 1, 1))
            return (axis, axis), rng.standard_normal((size.batch, channels, n, n), "f")

        contexts = [points(size.contexts)]
        if climate:
            contexts += [grid(25, 9), grid(1, 40), points(size.contexts)]
        return contexts, *points(size.targets)


def objective(name, **options):
    """Calls a function of the model and the data, with ``yt`` if it scores."""

    def call(scene, state, model, contexts, xt, yt):
        data = (contexts, xt) if name.endswith("predict") else (contexts, xt, yt)
        result = getattr(scene.nps, name)(*state, model, *data, **options, **scene.static)
        return result if name.endswith("predict") or not state else result[1]

    return call


def on_prediction(function):
    """Calls ``function(prediction, state, yt)``. The time includes that of the model."""

    def call(scene, state, model, contexts, xt, yt):
        prediction = model(*state, contexts, xt, **scene.static)
        return function(prediction[1] if state else prediction, state, yt)

    return call


def downscale(scene, state, model, contexts, xt, yt):
    return scene.nps.loglik(model, contexts, xt, yt, aux_t=yt, **scene.static)


def posterior(scene, state, model, contexts, xt, yt):
    return model.condition(contexts).update(xt, yt)(xt).mean


def merge(scene, state, model, contexts, xt, yt):
    return scene.nps.merge_contexts(*[contexts[0], (xt, yt)] * 8, multiple=16)[1].y


def mask(scene, state, model, contexts, xt, yt):
    return scene.nps.mask_context(xt, yt, multiple=16)[1].y


def build(scene, *_):
    return scene.build()


def fit(scene, state, model, *task):
    return scene.nps.fit(model, [task], steps=10, progress=False).model


def evaluate(scene, state, model, *task):
    scene.nps.evaluate(model, [task])


def save(scene, state, model, *_):
    with tempfile.TemporaryDirectory() as folder:
        scene.nps.save(model, Path(folder, "model"))


def load(scene, state, model, *_):
    if scene.kept is None:
        scene.kept = tempfile.TemporaryDirectory()
        scene.nps.save(model, Path(scene.kept.name, "model"))
    return scene.nps.load(Path(scene.kept.name, "model"))


def generator(make, peer=True):
    """Times a batch of ``make(nps, dtype, batch_size=, num_tasks=)``, of 9 or 36 tasks."""

    def call(scene, *_):
        if scene.kept is None:
            batch = scene.size.batch**2
            scene.kept = make(scene.nps, scene.dtype, batch_size=batch, num_tasks=batch)
        scene.kept.generate_batch()

    return Case(call, "gnp", TINY, "plain", peer)


def predefined(name):
    return lambda nps, dtype, **sizes: nps.construct_predefined_gens(dtype, **sizes)[name]


def own(name, *args, **options):
    return lambda nps, _, **sizes: getattr(nps.data, name)(*args, **options, **sizes)


def predator_prey(nps, dtype, **sizes):
    """Makes a batch simulate its own tasks, and not take them from a stock."""
    return nps.PredPreyGenerator(dtype, big_batch_size=sizes["batch_size"], **sizes)


HET, LATENT = {"likelihood": "het"}, {"likelihood": "het", "dim_lv": 16}
TINY = {"width": 16, "dim_embedding": 16, "num_enc_layers": 1, "num_dec_layers": 1}
TINY |= {"num_basis_functions": 64}
CONV = {"conv_receptive_field": 2}
LOGLIK, MOMENTS = objective("loglik"), on_prediction(lambda p, state, yt: (p.mean, p.var))
IMAGES = np.random.default_rng(0).random((64, 1, 32, 32), "f")

MODELS = {
    "cnp": Case(LOGLIK, "cnp", peer=False),
    "gnp": Case(LOGLIK, "gnp", shrink=3),
    "gnp-het": Case(LOGLIK, "gnp", HET, shrink=3),
    "agnp": Case(LOGLIK, "agnp", shrink=3),
    "np": Case(LOGLIK, "gnp", LATENT, shrink=3),
    "anp": Case(LOGLIK, "agnp", LATENT, shrink=3),
    "convcnp": Case(LOGLIK, options=HET),
    "convgnp": Case(LOGLIK),
    "convnp": Case(LOGLIK, options=LATENT),
    **{f"convgnp-{a}": Case(LOGLIK, options={"conv_arch": a}) for a in ("unet-res", "unet-sep")},
    **{
        f"convgnp-{arch}": Case(LOGLIK, options=CONV | {"conv_arch": arch}, shrink=2)
        for arch in ("conv", "conv-res", "conv-sep")
    },
    "convgnp-resize": Case(LOGLIK, options={"unet_resize_convs": True}),
    "convgnp-2d": Case(
        LOGLIK, options={"dim_x": 2, "points_per_unit": 12, "unet_channels": (32,) * 4}
    ),
    "convgnp-3d": Case(
        LOGLIK, options={"dim_x": 3, "points_per_unit": 3, "unet_channels": (8,) * 2}, shrink=2
    ),
    "fullconvgnp": Case(
        LOGLIK, "fullconvgnp", {"points_per_unit": 32, "unet_channels": (32,) * 4}, shrink=2
    ),
    "tnp": Case(LOGLIK, "tnp", peer=False),
    "tnp-equivariant": Case(LOGLIK, "tnp", {"equivariant": True}, peer=False, shrink=3),
    "tnp-latents": Case(LOGLIK, "tnp", {"num_latents": 32}, peer=False),
}
MULTIRES = dict.fromkeys(["width_lr", "width_mr", "width_hr", "width_bridge"], 16)
MULTIRES |= {"mr_deg": 0.3, "hr_deg": 0.1}
LIKELIHOODS = {  # Whether the peer has it, a map into its support, and its further methods.
    "het": (True, np.asarray, "sample kl entropy cdf quantile"),
    "lowrank": (True, np.asarray, "sample kl entropy cdf quantile"),
    "spikes-beta": (True, lambda y: np.clip(y, 0, 1), "sample kl cdf quantile"),
    "bernoulli-gamma": (True, lambda y: np.maximum(y, 0), "sample kl cdf quantile"),
    "mixture": (False, np.asarray, "sample cdf quantile"),
    "student-t": (False, np.asarray, "sample entropy cdf quantile"),
    "poisson": (False, lambda y: np.round(y**2), "sample kl entropy cdf quantile"),
    "bernoulli": (False, lambda y: y > 0, "sample kl"),
    "categorical": (False, lambda y: y == y.max(1, keepdims=True), "sample kl"),
}
METHODS = {
    "sample": lambda p, state, yt: p.sample(*state, 16),
    "kl": lambda p, state, yt: p.kl(p),
    "entropy": lambda p, state, yt: p.entropy(),
    "cdf": lambda p, state, yt: p.cdf(yt),
    "quantile": lambda p, state, yt: p.quantile(0.9),
}


def likelihood_cases(name, peer, values, methods):
    """Puts a likelihood on a tiny model, so that it takes most of the time."""
    options = TINY | {"likelihood": name, "dim_y": 4 if name == "categorical" else 1}
    case = Case(LOGLIK, "gnp", options, "infer", peer, values)
    yield f"{name} step", replace(case, kind="train")
    yield f"{name} moments", replace(case, call=MOMENTS)
    for method in methods.split():
        gaussian = name in ("het", "lowrank") and method in ("kl", "entropy")
        shared = peer and (gaussian or method == "sample")
        yield f"{name} {method}", replace(case, call=on_prediction(METHODS[method]), peer=shared)


CASES = {
    **{f"{name} step": replace(case, kind="train") for name, case in MODELS.items()},
    **{f"{name} moments": replace(case, call=MOMENTS) for name, case in MODELS.items()},
    "climate-mlp step": Case(downscale, "climate_convgnp_mlp", {"width_lr": 32}, "train"),
    "climate-multires step": Case(LOGLIK, "climate_convgnp_multires", MULTIRES, "train", shrink=2),
    **dict(pair for name, row in LIKELIHOODS.items() for pair in likelihood_cases(name, *row)),
    "transform step": Case(LOGLIK, "gnp", TINY | {"transform": "positive"}, "train", values=np.exp),
    "loglik": Case(LOGLIK),
    "loglik convnp": Case(objective("loglik", num_samples=8), options=LATENT),
    "elbo np step": Case(objective("elbo", num_samples=4), "gnp", LATENT, "train", shrink=5),
    "elbo convnp step": Case(objective("elbo", num_samples=4), options=LATENT, kind="train"),
    "predict": Case(objective("predict")),
    "predict convnp": Case(objective("predict", num_samples=8), options=LATENT),
    **{
        f"{function} {name}": replace(MODELS[name], call=objective(function, **options), shrink=12)
        for function, options in {"ar_predict": {"num_samples": 4}, "ar_loglik": {}}.items()
        for name in ("convcnp", "convgnp", "gnp-het", "tnp")
    },
    "condition": Case(posterior, kind="eager", peer=False),
    "merge_contexts": Case(merge, "gnp", TINY),
    "mask_context": Case(mask, "gnp", TINY),
    **{
        f"generator {name}": generator(predefined(name))
        for name in ("eq", "matern", "weakly-periodic", "sawtooth", "mixture", "mix-eq")
    },
    "generator predator-prey": generator(predator_prey),
    "generator tnp": generator(own("tnp_gp_tasks"), peer=False),
    "generator npf": generator(own("npf_gp_tasks", "all"), peer=False),
    "generator images": generator(own("npf_image_tasks", IMAGES), peer=False),
    **{f"build {name}": Case(build, name, kind="plain") for name in ("gnp", "convgnp")},
    **{f.__name__: Case(f, kind="plain", peer=False) for f in (fit, evaluate, save, load)},
}
SIZELESS = "import", "build gnp", "build convgnp", "save", "load"
