"""Faster float32 products on AMD's CPUs.

There torch's matrix product keeps to slow AVX2 code, but its convolution goes through oneDNN, which
does not. A linear layer is a 1 x 1 convolution, so the same arithmetic can take that way. With
AVX-512 that always pays. With only AVX2, it pays for linear layers that need no gradient.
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

_LEAST_WIDTH = 192
_LEAST_ROWS = 256
"""With a narrower matrix or fewer rows, the convolution costs more than it saves."""
_LEAST_IMAGES = 16
"""On one thread, torch gives oneDNN no smaller batch."""
_LEAST_KEYS = 768
"""Attention with fewer keys or queries is left to torch."""
_QUERIES_AT_ONCE = 224


@cache
def _amd_instructions() -> str:
    """Returns "AVX512" or "AVX2" if this is such a CPU of AMD's and torch has oneDNN; else ""."""
    instructions = torch.backends.cpu.get_cpu_capability()
    if instructions not in ("AVX512", "AVX2") or not torch.backends.mkldnn.is_available():
        return ""
    cpus = Path("/proc/cpuinfo")
    return instructions if cpus.exists() and "AuthenticAMD" in cpus.read_text() else ""


def fastest_kernels(device: torch.device, precision: str, width: int) -> AbstractContextManager:
    """Returns a context that sends products through oneDNN where that is faster, or an idle one.

    `width` is the model's `widest`. With 0, the usual kernels are always used.
    """
    if device.type != "cpu" or precision != "float32" or width < _LEAST_WIDTH:
        return nullcontext()
    if _amd_instructions() == "AVX512":
        return ThroughOneDnn()
    if _amd_instructions() == "AVX2" and not torch.is_grad_enabled():
        return ThroughOneDnn(with_attention=False)
    return nullcontext()


def widest(model: torch.nn.Module) -> int:
    """Returns the greatest shorter side of the model's weight matrices, or 0 if it has none."""
    matrices = [parameter for parameter in model.parameters() if parameter.ndim == 2]
    return max((min(matrix.shape) for matrix in matrices), default=0)


class ThroughOneDnn(TorchFunctionMode):
    """A context in which large linear layers go through oneDNN.

    If it is `with_attention`, so does attention over many tokens, where no gradient is needed.
    """

    def __init__(self, with_attention: bool = True) -> None:
        super().__init__()
        self._with_attention = with_attention

    def __torch_function__(
        self, function: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        if function is functional.linear and not kwargs:
            inputs, weight, *_ = args
            rows = inputs.numel() // max(inputs.shape[-1], 1)
            if rows >= _LEAST_ROWS and min(weight.shape) >= _LEAST_WIDTH:
                return linear(*args)
        if function is functional.scaled_dot_product_attention and len(args) == 3 and not kwargs:
            tokens = min(tensor.shape[-2] for tensor in args)
            if self._with_attention and tokens >= _LEAST_KEYS and not torch.is_grad_enabled():
                return _attention(*args)
        return function(*args, **(kwargs or {}))


def linear(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Returns what `functional.linear` would, computed as a 1 x 1 convolution."""
    count = rows.shape[:-1].numel()
    # The rows become the pixels of equally large images, as few as oneDNN is given.
    divisors = (number for number in range(_LEAST_IMAGES, count) if count % number == 0)
    images = next(divisors, count)
    planes = rows.reshape(images, -1, 1, rows.shape[-1]).permute(0, 3, 1, 2)
    products = functional.conv2d(planes, weight[:, :, None, None], bias)
    return products.permute(0, 2, 3, 1).reshape(*rows.shape[:-1], -1)


def _attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Returns scaled dot-product attention. All arguments and the result are [B, heads, N, D]."""
    result = torch.empty_like(query)
    for sample in zip(query, key, value, result, strict=True):
        for queries, keys, values, out in zip(*sample, strict=True):
            _attend_with_one_head(queries, keys, values, out)
    return result


def _attend_with_one_head(queries: Tensor, keys: Tensor, values: Tensor, out: Tensor) -> None:
    """Fills `out` [N, D], in blocks of queries whose scores stay in the CPU's cache."""
    scaled_keys = keys * keys.shape[-1] ** -0.5
    transposed_values = values.T.contiguous()
    query_blocks = queries.split(_QUERIES_AT_ONCE)
    out_blocks = out.split(_QUERIES_AT_ONCE)
    for query_block, out_block in zip(query_blocks, out_blocks, strict=True):
        weights = linear(query_block.contiguous(), scaled_keys).softmax(-1)
        out_block.copy_(linear(weights, transposed_values))
