"""The primitives for PyTorch."""

import contextlib
import importlib
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import lab as B
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from .. import ops
from . import replay


def _import_lab() -> None:
    """Imports lab's extension, which for `B.jit` alone wants a function that torch has dropped."""

    def trace(*args: Any, **kwargs: Any) -> None:
        raise NotImplementedError("This torch has no jit.trace for lab's jit. Use torch.compile.")

    names = vars(torch.jit)
    names.setdefault("trace", trace)
    try:
        importlib.import_module("lab.torch")
    finally:
        if names["trace"] is trace:
            del names["trace"]


_import_lab()

implements = ops.implementer(B.TorchNumeric)

implements(ops.stop_gradient)(Tensor.detach)
implements(ops.full)(lambda like, shape, value: like.new_full(tuple(shape), value))
implements(ops.argsort)(lambda x: torch.argsort(x, dim=-1, stable=True))
implements(ops.put)(lambda x, index, values: x.index_put((index,), values))
implements(ops.clip)(torch.clamp)
implements(ops.activate)(lambda x, name: getattr(functional, name)(x))
implements(ops.normal_cdf)(lambda x: 0.5 * torch.erfc(x * -math.sqrt(0.5)))
implements(ops.normal_quantile)(torch.special.ndtri)
implements(ops.reshaped)(torch.reshape)
implements(ops.permuted)(torch.permute)
implements(ops.joined)(lambda first, arrays, axis: torch.cat(tuple(arrays), axis))
implements(ops.unstack)(torch.unbind)
implements(ops.flip)(torch.flip)
implements(ops.layer_norm)(lambda x, w, b: functional.layer_norm(x, w.shape, w, b))
implements(ops.no_graph)(lambda like: torch.no_grad())
implements(ops.loop)(replay.loop)
implements(ops.matmul)(torch.matmul)
implements(ops.eigenvectors)(lambda a: torch.linalg.eigh(a)[1].contiguous())
implements(ops.qr_triangle)(lambda a: torch.linalg.qr(a).R)
ops.is_random_state.register(torch.Generator, lambda value: True)


@implements(ops.convert)
def _convert(like: Tensor, value: Any, dtype: str) -> Tensor:
    if not isinstance(value, Tensor):
        # The copy takes care of reversed, read-only and big-endian arrays.
        staged = "float32" if dtype == "bfloat16" else dtype
        value = torch.from_numpy(np.array(value, staged))
    kind = getattr(torch, dtype)
    if value.dtype is kind and value.device == like.device:
        return value
    # A copy to a GPU is staged before it returns, so nothing has to wait for the GPU.
    return value.to(like.device, kind, non_blocking=like.is_cuda)


@implements(ops.widest_float)
def _widest_float(like: Tensor) -> str:
    return "float32" if like.is_mps else "float64"


@implements(ops.emulates_bfloat16)
def _emulates_bfloat16(like: Tensor) -> bool:
    native = torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return like.is_cpu and not native


@implements(ops.is_concrete)
def _is_concrete(*arrays: Tensor) -> bool:
    traced = arrays[0].is_meta or torch.compiler.is_compiling()
    return not (traced or any(map(replay.varies, arrays)))


@implements(ops.for_inputs_only)
@contextlib.contextmanager
def _for_inputs_only(like: Tensor, inputs: Any, parameters: Iterable[Tensor]) -> Iterator[None]:
    asked = any(getattr(array, "requires_grad", False) for array in ops.list_arrays(inputs))
    trained = [p for p in parameters if p.requires_grad and p.is_leaf] if asked else []
    try:
        for parameter in trained:
            parameter.requires_grad = False
        with torch.set_grad_enabled(asked and torch.is_grad_enabled()):
            yield
    finally:
        for parameter in trained:
            parameter.requires_grad = True


@implements(ops.mode)
def _mode(like: Tensor) -> Any:
    return torch.is_inference_mode_enabled(), torch.is_autocast_enabled(
        "cuda" if like.is_cuda else "cpu"
    )


@implements(ops.stamp)
def _stamp(parameter: Tensor) -> Any:
    # Fused optimisers and `.data` write without counting, so some values are looked at too.
    values = None
    if parameter.is_cpu and not torch._C._are_functorch_transforms_active():
        values = parameter.detach().flatten()[:: parameter.numel() // 16 | 1].tolist()
    version = None if parameter.is_inference() else parameter._version
    return id(parameter), parameter.dtype, parameter.device, version, values


@implements(ops.fetch)
def _fetch(like: Tensor, arrays: Sequence[Tensor]) -> list[np.ndarray | None]:
    if not arrays or not _is_concrete(*arrays):
        return [None] * len(arrays)
    if not all(a.is_cpu for a in arrays):
        dtype = _widest_float(like)
        joined = torch.cat([_convert(like, a.detach(), dtype).flatten() for a in arrays])
        parts = joined.cpu().split([a.numel() for a in arrays])
        arrays = [p.view(a.shape).to(a.dtype) for p, a in zip(parts, arrays, strict=True)]
    if torch._C._are_functorch_transforms_active():  # There, torch 2.9 has only `item`.
        return [np.reshape([v.item() for v in a.detach().flatten()], a.shape) for a in arrays]
    views = (None if 0 < a.numel() <= 256 else _peek(a) for a in arrays)
    return [
        np.reshape(a.tolist(), a.shape) if v is None else v
        for a, v in zip(arrays, views, strict=True)
    ]


@implements(ops.peek)
def _peek(x: Tensor) -> np.ndarray | None:
    plain = type(x) is Tensor and not torch._C._are_functorch_transforms_active()
    if plain and x.is_cpu and x.dtype != torch.bfloat16 and _is_concrete(x):
        return x.detach().numpy()
    return None


@implements(ops.guard)
def _guard(x: Tensor, ok: Tensor, message: str) -> Tensor:
    torch._assert_async(ok, message)
    return torch.where(ok, x, math.nan)


class _ClosedForm(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, forward: Any, backward: Any, *args: Tensor) -> Any:
        result, intermediate = forward(*args)
        context.functions = forward, backward
        context.save_for_backward(intermediate, *args)
        return result

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Any:
        forward, backward = context.functions
        intermediate, *args = context.saved_tensors
        if torch.is_grad_enabled():  # A second derivative needs its graph too.
            intermediate = forward(*args)[1]
        return None, None, *backward(*gradients, intermediate, *args)


@implements(ops.with_gradient)
def _with_gradient(*args: Tensor, forward: Any, backward: Any) -> Tensor:
    if torch._C._are_functorch_transforms_active():
        return forward(*args)[0]
    return _ClosedForm.apply(forward, backward, *args)


@implements(ops.quadratic_forms)
def _quadratic_forms(x: Tensor, matrices: Tensor) -> Tensor:
    """By symmetry, the gradient for ``x`` can reuse the one large product of the result."""

    def forward(x: Tensor, matrices: Tensor) -> tuple[Tensor, Tensor]:
        products = ops.linear(x, matrices.flatten(0, 1), None).unflatten(1, matrices.shape[:2])
        return (x[:, None] @ products.mT)[:, 0], products

    def backward(gradient: Tensor, products: Tensor, x: Tensor, matrices: Tensor) -> Any:
        columns = x.T.contiguous()
        weighted = (gradient.T.contiguous()[:, None] * columns).flatten(0, 1)
        outer = ops.linear(weighted, columns, None)
        return 2 * (gradient[:, None] @ products)[:, 0], outer.view(matrices.shape)

    return _with_gradient(x, matrices, forward=forward, backward=backward)


@implements(ops.sum_over)
def _sum_over(count: Tensor, term: Callable[..., Tensor], *args: Tensor) -> Any:
    return sum(term(i, *args) for i in _arange(count, int(count)))


@implements(ops.scan_chunks)
def _scan_chunks(first: Tensor, rest: Sequence[Tensor], size: int, f: Any, carry: Any) -> Any:
    n, whole, size = first.shape[1], None, size if first.is_cpu else size * ops.ACCELERATED
    if n <= size or torch.is_grad_enabled() or torch._C._are_functorch_transforms_active():
        return ops.loop_over_chunks(first, rest, size, f, carry)
    # Written in place, the results take half the memory.
    for start in range(0, n, size):
        carry, result = f(carry, *(array[:, start : start + size] for array in (first, *rest)))
        if result is not None:
            whole = result.new_empty(len(result), n, *result.shape[2:]) if whole is None else whole
            whole[:, start : start + size] = result
    return carry, whole


@implements(ops.arange)
def _arange(like: Tensor, n: int) -> Tensor:
    return torch.arange(n, dtype=like.dtype, device=like.device)


@implements(ops.pad)
def _pad(x: Tensor, widths: Sequence[tuple[int, int]]) -> Tensor:
    if x.numel() == 0:  # torch 2.9 cannot leave an axis empty. The sum keeps the graph.
        own = zip(x.shape[x.dim() - len(widths) :], widths, strict=True)
        sizes = [n + sum(pair) for n, pair in own]
        return x.sum(dtype=x.dtype).repeat(*x.shape[: x.dim() - len(widths)], *sizes)
    return functional.pad(x, [width for pair in reversed(widths) for width in pair])


@implements(ops.pad_edges)
def _pad_edges(x: Tensor, widths: Sequence[tuple[int, int]]) -> Tensor:
    if x.numel() == 0:
        return _pad(x, [*widths, (0, 0)])
    if x.dim() == 3:  # With the channels as the width of an image, no view is needed.
        return functional.pad(x, (0, 0, *widths[0]), mode="replicate")
    flat = [width for pair in reversed(widths) for width in pair]
    return functional.pad(x.movedim(-1, 1), flat, mode="replicate").movedim(1, -1)


@implements(ops.take)
def _take(x: Tensor, index: Any, axis: int) -> Tensor:
    return x.index_select(axis, _convert(x, index, "int64"))


@implements(ops.take_along)
def _take_along(x: Tensor, index: Tensor) -> Tensor:
    return x.gather(-1, index.long().unsqueeze(-2).expand(*x.shape[:-1], index.shape[-1]))


@implements(ops.gather_sum)
def _gather_sum(table: Tensor, index: Tensor, weight: Tensor) -> Tensor:
    if torch.is_grad_enabled() and (table.requires_grad or weight.requires_grad):
        # The fused operation sorts the indices for its gradient, which takes longer.
        rows = table.index_select(0, index.flatten().long()).unflatten(0, index.shape)
        return torch.bmm(weight[:, None], rows).squeeze(1)
    return functional.embedding_bag(
        index, table.contiguous(), per_sample_weights=weight, mode="sum"
    )


@implements(ops.scatter_sum)
def _scatter_sum(table: Tensor, index: Tensor, weight: Tensor, values: Tensor) -> Tensor:
    updates = (weight[:, :, None] * values[:, None]).flatten(0, 1)
    return table.index_add_(0, index.flatten().long(), updates)


@implements(ops.attention)
def _attention(query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None) -> Tensor:
    query, key, value = (x.transpose(1, 2) for x in (query, key, value))
    return functional.scaled_dot_product_attention(query, key, value, bias).transpose(1, 2)


@implements(ops.cholesky)
def _cholesky(a: Tensor) -> Tensor:
    lower, failed = torch.linalg.cholesky_ex(a)  # `cholesky` waits for the device.
    if _peek(failed) is not None and not failed.any():
        return lower
    return torch.where(failed[..., None, None] > 0, math.nan, lower)


@implements(ops.solve_triangular)
def _solve_triangular(lower: Tensor, b: Tensor, transposed: bool) -> Tensor:
    return torch.linalg.solve_triangular(lower.mT if transposed else lower, b, upper=transposed)


@implements(ops.randn)
def _randn(
    like: Tensor, state: torch.Generator | None, shape: Sequence[int]
) -> tuple[torch.Generator | None, Tensor]:
    device = like.device if state is None else state.device
    draws = torch.randn(tuple(shape), generator=state, dtype=like.dtype, device=device)
    return state, draws.to(like.device)
