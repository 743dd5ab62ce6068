"""Faster float32 products on AMD's CPUs with AVX-512.

There torch's matrix product keeps to AVX2, but its convolution goes through oneDNN, which does not.
A linear layer is a 1 x 1 convolution, so the same arithmetic can take that way.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_LEAST_WIDTH, _LEAST_ROWS = 192, 256
"""Below these, the detour costs more than it saves."""
_LEAST_IMAGES = 16
"""On one thread, torch gives oneDNN no smaller batch."""
_QUERIES_AT_ONCE, _LEAST_KEYS = 224, 768


@cache
def onednn_wins() -> bool:
    if torch.backends.cpu.get_cpu_capability() != "AVX512":
        return False
    return (
        torch.backends.mkldnn.is_available() and "AuthenticAMD" in Path("/proc/cpuinfo").read_text()
    )


def fastest_kernels(device: torch.device, precision: str, width: int) -> AbstractContextManager:
    """`width` is the shorter side of the model's largest matrix."""
    suits = device.type == "cpu" and precision == "float32" and width >= _LEAST_WIDTH
    return ThroughOneDnn() if suits and onednn_wins() else nullcontext()


def widest(model: torch.nn.Module) -> int:
    return max((min(each.shape) for each in model.parameters() if each.ndim == 2), default=0)


class ThroughOneDnn(TorchFunctionMode):
    def __torch_function__(
        self, function: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        if function is functional.linear and not kwargs:
            rows = args[0].numel() // max(args[0].shape[-1], 1)
            if rows >= _LEAST_ROWS and min(args[1].shape) >= _LEAST_WIDTH:
                return linear(*args)
        if function is functional.scaled_dot_product_attention and len(args) == 3 and not kwargs:
            tokens = min(each.shape[-2] for each in args)
            if tokens >= _LEAST_KEYS and not torch.is_grad_enabled():
                return _attention(*args)
        return function(*args, **kwargs or {})


def linear(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    count = rows.shape[:-1].numel()
    images = next((n for n in range(_LEAST_IMAGES, count) if count % n == 0), count)
    planes = rows.reshape(images, -1, 1, rows.shape[-1]).permute(0, 3, 1, 2)
    products = functional.conv2d(planes, weight[:, :, None, None], bias)
    return products.permute(0, 2, 3, 1).reshape(*rows.shape[:-1], -1)


def _attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """[B, heads, N, D], in blocks of queries whose scores stay in the cache."""
    result = torch.empty_like(query)
    for parts in zip(query, key, value, result, strict=True):
        for asking, keys, values, out in zip(*parts, strict=True):
            keys, values = keys * keys.shape[-1] ** -0.5, values.T.contiguous()
            for block, place in zip(
                *(t.split(_QUERIES_AT_ONCE) for t in (asking, out)), strict=True
            ):
                place.copy_(linear(linear(block.contiguous(), keys).softmax(-1), values))
    return result
