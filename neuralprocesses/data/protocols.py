"""The tasks of the Neural Process Family and of Transformer Neural Processes."""

from typing import Any

import numpy as np

from ..distributions.kernels import EQ, Matern, Periodic
from ..distributions.normal import MultiOutputNormal
from ..inputs import arguments
from ..ops import Array
from .arrays import ArrayTasks
from .gp import GPGenerator
from .images import ShiftedImages, resize
from .mixture import MixtureGenerator
from .records import numbers
from .splits import Random

# The inputs are on [-1, 1], so distances are half those that are published for [-2, 2].
_NPF_PROCESSES = {
    "rbf": (EQ(0.1), 0.0),
    "periodic": (Periodic(0.5, 0.25), 0.0),
    "noisy-matern": (Matern(0.1, 1.5), 0.1),
    "variable-matern": (Matern((0.005, 0.15), 1.5), 0.0),
}
_NPF_POINTS = 128
_NPF_LEAST_SD = 0.01


def npf_gp_tasks(name: str, *, seed: int = 0, **kwargs: Any) -> GPGenerator | MixtureGenerator:
    """Makes GP tasks with 128 targets on [-1, 1], of which 0 to 50 are also the context.

    ``pred_logpdf_diag`` is the ceiling for factorised predictions whose standard deviation is
    at least 0.01. There is no joint score, as it is infinite.

    Args:
        name: ``"rbf"``, ``"periodic"``, ``"noisy-matern"``, ``"all"`` to mix those three, or
            ``"variable-matern"``.
        kwargs: ``dtype``, ``num_tasks`` and ``batch_size``, as for :class:`Tasks`.

    References:
        Dubois et al. (2020), Neural Process Family.
    """
    if arguments.choice("name", name, [*_NPF_PROCESSES, "all"]) == "all":
        parts = (npf_gp_tasks(n, seed=seed, **kwargs) for n in ("rbf", "periodic", "noisy-matern"))
        return MixtureGenerator(*parts, seed=seed)
    kernel, noise = _NPF_PROCESSES[name]
    return _ContextAmongTargets(
        seed=seed, kernel=kernel, noise=noise, dist_x=(-1, 1), num_target=_npf_others, **kwargs
    )


def npf_image_tasks(images: Any, zsmm: str | None = None, **kwargs: Any) -> ArrayTasks:
    """Makes tasks with up to 30% of the pixels as context, and all of them as targets.

    Args:
        images: ``(N, height, width)`` or ``(N, c, height, width)``, in [0, 1] or as uint8.
        zsmm: By default, images are resized to 32 x 32 on [-1, 1]. ``"train"`` shifts one on
            a canvas of that size, and ``"test"`` two on 56 x 56, on [-1.75, 1.75].
        kwargs: ``dtype``, ``seed``, ``num_tasks`` and ``batch_size``, as for :class:`ArrayTasks`.

    References:
        Dubois et al. (2020), Neural Process Family.
    """
    images = numbers("images", images)
    if images.ndim not in (3, 4) or images.shape[-1] <= 4:
        raise ValueError(
            f"images has shape {images.shape}, but must be (N, height, width) or "
            "(N, channels, height, width)."
        )
    images = images / np.float32(255 if images.dtype == np.uint8 else 1)
    if (images < 0).any() or (images > 1).any():
        raise ValueError("images must lie in [0, 1], or be uint8.")
    images = images[:, None] if images.ndim == 3 else images
    kwargs = {"context": Random((0.0, 0.3)), "overlap": True, **kwargs}
    if zsmm is None:
        return ArrayTasks(None, resize(images, 32), **kwargs)
    side, count = (
        (32, 1) if arguments.choice("zsmm", zsmm, ("train", "test")) == "train" else (56, 2)
    )
    return ShiftedImages(images, side, count=count, extent=side / 32, **kwargs)


def tnp_gp_tasks(name: str = "rbf", **kwargs: Any) -> GPGenerator:
    """Makes GP tasks on [-2, 2], each with its own length in [0.1, 0.6) and scale in [0.1, 1).

    A batch has 3 to 46 context points, at least 3 targets, and at most 49 points in all. The
    noise has a standard deviation of 0.02.

    Args:
        name: ``"rbf"``, or ``"matern"`` for the Matern 5/2 kernel.
        kwargs: ``dtype``, ``seed``, ``num_tasks`` and ``batch_size``, as for :class:`Tasks`.

    References:
        Nguyen and Grover (2022), Transformer Neural Processes.
    """
    kind = EQ if arguments.choice("name", name, ("rbf", "matern")) == "rbf" else Matern
    kernel = kind((0.1, 0.6), scale=(0.1, 1.0))
    return GPGenerator(
        kernel=kernel, noise=0.02**2, num_context=(3, 46), num_target=_tnp_targets, **kwargs
    )


def _npf_others(num_context: int) -> int:
    return _NPF_POINTS - num_context


def _tnp_targets(num_context: int) -> tuple[int, int]:
    return 3, 49 - num_context


class _ContextAmongTargets(GPGenerator):
    """Puts the context, with the same noise, in front of the targets."""

    def draw(self, rng: np.random.Generator, index: int) -> dict[str, Any]:
        batch = super().draw(rng, index)
        for key, known in zip(("xt", "yt"), batch["contexts"][0], strict=True):
            batch[key] = np.concatenate([known, batch[key]], axis=-1)
        return batch

    def scores(self, batch: dict[str, Any]) -> dict[str, Array]:
        n = batch["contexts"][0][0].shape[-1]
        others = self.posterior(batch, batch["xt"][..., n:])
        known = batch["yt"][:, 0, :n]
        mean = np.concatenate([known, others.mean[:, 0]], axis=-1)
        var = np.concatenate([np.zeros_like(known), others.var[:, 0]], axis=-1)
        best = MultiOutputNormal.diagonal(mean, np.maximum(var, _NPF_LEAST_SD**2), (1, _NPF_POINTS))
        return {"pred_logpdf_diag": best.logpdf(batch["yt"])}
