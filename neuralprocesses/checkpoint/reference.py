"""Weights that were trained with ``neuralprocesses`` 0.2.7, "the reference".

Its layers and their layouts are ours, but it nests them differently. So a weight is known by
its role: the landmarks in its name, and its place among the weights that share them.
"""

import functools
import importlib
import itertools
import math
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from .. import geometry, ops
from ..architectures.convgnp import construct_convgnp
from ..architectures.convolutional import box_multiple
from ..architectures.gnp import construct_gnp
from ..coders.attention import Attention
from ..coders.discretisation import Discretisation
from ..coders.functional import FunctionalCoder
from ..coders.likelihoods import LowRankGaussianLikelihood
from ..coders.setconv import SetConv
from ..inputs import arguments
from ..model import Model
from ..module import Module, iterate_parameters, named_modules, walk
from ..networks.convolution import Convolution
from ..networks.linear import MLP
from ..ops import Array
from ..parameters import geometry_records, named_parameters, set_parameters

Source = str | os.PathLike[str] | Mapping[str, Any]

BUILDERS: dict[str, Callable[..., Model]] = {"convgnp": construct_convgnp, "gnp": construct_gnp}
_DECODER = "decoder.links.1.coder.links."
"""Each of these builders of the reference has weights whose names start so."""
_LANDMARKS = re.compile(
    r"^(?:en|de)coder|(?:before|after)_turn_layers\.\d+|final_linear|layer(?:1|2|_post)|phi|\w+$"
)
_LEVEL = re.compile(r".*_turn_layers\.\d+\.")
_WITHIN_LEVEL = {"pool": "0.", "nearest": "1.", "linear": "1."}
"""Where the reference has a level's convolution, if it pools after it or resizes before it."""
_CURE = "Give the builder's arguments as in training."


def import_reference(source: Source, architecture: str = "convgnp", **options: Any) -> Any:
    """Makes a model that predicts as one that was trained with ``neuralprocesses`` 0.2.7.

    A convolutional model gets ``boundary="box"``, the grid that it was trained on.

    Args:
        source: Its torch ``state_dict``, with tensors or NumPy arrays, or a file that holds one.
            Reading a file needs torch, and runs no code from the file.
        architecture: The builder: ``"convgnp"``, also for a ConvCNP, or ``"gnp"``.
        options: The arguments that the builder got. The weights do not record them all.

    Raises:
        ValueError: If the weights do not fit these arguments.
    """
    raise TypeError("Use the import_reference of neuralprocesses.torch, .tensorflow or .jax.")


def native_import[M: Module](backend: type[M]) -> Callable[..., M]:
    """Makes the :func:`import_reference` that builds a backend's ``Model``."""

    @functools.wraps(import_reference)
    def import_native(source: Source, architecture: str = "convgnp", **options: Any) -> Any:
        build = BUILDERS[arguments.choice("architecture", architecture, BUILDERS)]
        if architecture == "convgnp" and options.setdefault("boundary", "box") != "box":
            raise ValueError("Weights of 0.2.7 were trained in a box. Leave boundary out.")
        model, weights = backend._adopt(build(**options)), _read(source)  # type: ignore[attr-defined]
        set_parameters(model, _translate(model, weights, stated="points_per_unit" in options))
        return model

    return import_native


def _read(source: Source) -> dict[str, Array]:
    weights: Any = source
    if isinstance(source, str | os.PathLike):
        # Only a backend may import a framework, and this one is needed only now.
        try:
            files = importlib.import_module("neuralprocesses.torch.files")
        except ModuleNotFoundError as error:
            raise ImportError(
                "Reading a torch file needs torch. Install it, or pass the state_dict as a "
                "dictionary of NumPy arrays."
            ) from error
        weights = files.read(source)
    if not isinstance(weights, Mapping):
        raise TypeError(f"source must be a state_dict or its file, not a {type(weights).__name__}.")
    weights = {str(name).removeprefix("module."): value for name, value in weights.items()}
    if not any(name.startswith(_DECODER) for name in weights):
        raise ValueError(
            "source is no state_dict of a ConvGNP or GNP of neuralprocesses 0.2.7: its keys start "
            f"with {list(weights)[:3]}. If it is a larger checkpoint, pass the model's entry."
        )
    return weights


def recognise(module: Module, weights: Mapping[str, Array]) -> bool:
    """Tells whether weights for a module are those of a model of the reference."""
    if not isinstance(module, Model):
        return False
    names = {name for name in weights if name.startswith(_DECODER)}
    ours = {name for name, _ in iterate_parameters(module, buffers=True)}
    return bool(names) and not names & ours and not any(n.endswith(geometry.KEY) for n in weights)


def take_in(model: Any, weights: Mapping[str, Array]) -> dict[str, Array]:
    """Puts a model in the reference's box, and returns its weights as a ``state_dict`` of ours."""
    grids = [module for module in walk(model) if isinstance(module, Discretisation)]
    values = _translate(model, weights, stated=False)
    for grid in grids:
        box = {"boundary": "box", "bounds": None, "multiple": box_multiple(model.decoder[0])}
        geometry.apply(grid, geometry.changes(grid, box))
    return values | geometry_records(model)


def _by_role(names: Iterable[str]) -> dict[tuple[Any, ...], str]:
    def order(name: str) -> list[int]:
        return [int(number) for number in re.findall(r"\b\d+\b", name)]

    roles, counts = {}, Counter[tuple[str, ...]]()
    for name in sorted(names, key=order):
        landmarks = tuple(_LANDMARKS.findall(name))
        roles[*landmarks, counts[landmarks]] = name
        counts[landmarks] += 1
    return roles


def _translate(model: Module, weights: Mapping[str, Array], stated: bool) -> dict[str, Array]:
    """Renames the weights, and checks all that they tell of the model that they are from."""
    weights = {name: _on_host(name, value) for name, value in weights.items()}
    modules = dict(named_modules(model))
    _check_kind(model, list(modules.values()))
    scales = {f"{at}log_scale": m for at, m in modules.items() if isinstance(m, SetConv)}
    shapes = {name: ops.shape(p) for name, p in named_parameters(model).items()}
    ours = _by_role({*shapes, *scales})
    theirs = _by_role(weights if len(weights) <= len(ours) else _without_copies(weights))
    if ours.keys() != theirs.keys():
        missing = [name for role, name in ours.items() if role not in theirs]
        spare = [name for role, name in theirs.items() if role not in ours]
        raise ValueError(
            f"The weights are for another architecture. They have nothing for {missing[:3]}, "
            f"and the model has no place for {spare[:3]}. {_CURE}"
        )
    values = {name: weights[theirs[role]] for role, name in ours.items()}
    for role, name in ours.items():
        if values[name].shape != shapes.get(name, ()):
            raise ValueError(
                f"The weights are for another architecture: {theirs[role]} has shape "
                f"{values[name].shape}, but the model needs {shapes.get(name, ())}. {_CURE}"
            )
        if level := _LEVEL.match(name):
            _check_level(modules[level[0]], theirs[role])
    for grid in (module for module in modules.values() if isinstance(module, Discretisation)):
        _check_scales(grid, [(c, math.exp(values[name])) for name, c in scales.items()], stated)
    return {name: values[name] for name in shapes}


def _check_kind(model: Any, modules: list[Module]) -> None:
    """Refuses a model that would take the weights, but compute something else with them."""
    convolutional = any(isinstance(module, Discretisation) for module in modules)
    attentive = any(isinstance(module, Attention) for module in modules)
    dense_latent = any(
        isinstance(mlp, MLP)
        and isinstance(head, LowRankGaussianLikelihood)
        and mlp.out_dim == head.blocks * head.rank
        for mlp, head in itertools.pairwise(walk(model.encoder, skip=MLP))
    )
    if attentive or dense_latent or convolutional != isinstance(model.encoder, FunctionalCoder):
        raise ValueError(
            "Weights of 0.2.7 load only into a model from construct_convgnp, or construct_gnp "
            "without attention or a dense latent variable. The other models compute something "
            "else here: train them anew."
        )


def _on_host(name: str, value: Any) -> np.ndarray:
    if not hasattr(value, "shape"):
        raise TypeError(f"{name} must be an array, but is a {type(value).__name__}.")
    # Unlike lab, this works on a torch tensor also if that backend has not been imported.
    return np.asarray(value.detach().cpu().double() if hasattr(value, "detach") else value)


def _without_copies(weights: dict[str, np.ndarray]) -> Iterator[str]:
    """Keeps one copy of an encoder that serves all context sets. The reference lists each."""
    for name, value in weights.items():
        first = re.sub(r"(elements\.\d+\.(?:links\.0\.)?elements\.)\d+", r"\g<1>0", name)
        if first == name or not np.array_equal(value, weights.get(first, np.nan)):
            yield name


def _check_level(level: Module, name: str) -> None:
    if isinstance(level, Convolution):
        found = _LEVEL.sub("", name).removesuffix("weight").removesuffix("bias")
        if found != _WITHIN_LEVEL.get(level.resample, ""):
            raise ValueError(
                f"The weights are for other unet_strides or unet_resize_convs: {name} is not "
                f"from a level like {level!r}. {_CURE}"
            )


def _check_scales(grid: Discretisation, scales: list[tuple[SetConv, float]], stated: bool) -> None:
    """Checks the resolution by the length scales, which are the only trace of it."""
    fixed = [(coder.scale, scale) for coder, scale in scales if not coder.learnable]
    for own, saved in fixed:
        if not math.isclose(own, saved, rel_tol=1e-5):
            raise ValueError(
                f"The weights have a length scale of {saved:.6g}, but the model's is fixed at "
                f"{own:.6g}. They are for another points_per_unit, or other scales. {_CURE}"
            )
    cell = 1 / np.min(grid.points_per_unit)
    confirmed = any(math.isclose(saved, cell, rel_tol=1e-5) for _, saved in fixed)
    growth = [saved / coder.scale for coder, saved in scales]
    if min(growth) > 1.5 or max(growth) < 1 / 1.5:
        doubt = f"all their length scales are far from the initial ones ({growth[-1]:.2g} times)"
    elif not (stated or confirmed):
        doubt = "nothing in them confirms it"
    else:
        return
    arguments.warn(
        f"Weights of neuralprocesses 0.2.7 do not record their resolution. They are loaded at "
        f"points_per_unit={grid.points_per_unit}, but {doubt}. Check that it is the one of "
        "training, and state it in import_reference."
    )
