"""The two parts of a floor: the operations of a workload, and the machine's peak rate.

Both come from torch. The count has matrix products, convolutions and attention, as this package
does them, and leaves out elementwise work and the optimiser.
"""

import math
import time

import torch
from measure import prepare
from sides import serve
from torch.utils.flop_counter import FlopCounterMode
from workloads import Workload

import neuralprocesses.torch as nps


def attention(queries, keys, *_, **__):
    return 4 * math.prod(queries) * keys[-2]


def attention_backward(gradient, queries, keys, *_, **__):
    return 2 * attention(queries, keys)


UNCOUNTED = {
    torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: attention,
    torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward: attention_backward,
}


def count(function, *args):
    with FlopCounterMode(display=False, custom_mapping=UNCOUNTED) as counter:
        function(*args)
    return counter.get_total_flops()


def peak(framework, dtype):
    """Returns the best rate of a large convolution and of a large matrix product, a second."""
    torch.backends.cuda.matmul.allow_tf32 = True  # Convolutions use it by default.
    emulated = nps.ops.emulates_bfloat16(torch.zeros((), device=framework.device))
    dtype = "float32" if emulated else dtype
    size = 1 if framework.device == "cpu" else 4

    def draw(*shape):
        return torch.randn(shape, device=framework.device).to(getattr(torch, dtype))

    image, kernel = draw(4 * size**2, 64, 64, 256), draw(256, 3, 3, 256)
    operations = [
        (torch.conv2d, image.movedim(-1, 1), kernel.movedim(-1, 1)),
        (torch.matmul, *draw(2, 2048 * size, 2048 * size)),
    ]
    rates = []
    for function, *args in operations:
        flops = count(function, *args)
        for _ in range(8):
            framework.wait()
            began = time.perf_counter()
            framework.wait(function(*args))
            rates.append(flops / (time.perf_counter() - began))
    return max(rates)


def start(side, workload=None, dtype=None):
    framework = side.framework()
    if workload is None:
        return lambda _: {"rate": peak(framework, dtype)}
    run, tasks, _ = prepare(side, Workload(**workload), framework)
    return lambda _: {"flops": count(run, *tasks[0])}


if __name__ == "__main__":
    serve(start)
