"""Fits a step into the device's memory, without changing what it computes.

Accumulating smaller batches would change MSN, whose loss looks at the whole batch. So the backward
pass computes the activations again instead.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from weakref import WeakSet

import torch
from torch import Tensor, nn

from endostride.errors import StudyError

USABLE = 0.7
"""Of the device's memory. The rest is for passing results, fragments and the driver."""


def room_on(device: torch.device, recompute: bool | None = None) -> float:
    """The bytes that a step may keep, by `compute.recompute`."""
    if recompute is None and device.type == "cuda":
        return USABLE * torch.cuda.get_device_properties(device).total_memory
    return 0 if recompute else math.inf


def kept_bytes(model: nn.Module, forward: Callable[[], object]) -> int:
    """The weights, gradients and Adam's moments, and all that `forward` saves for the backward
    pass. That is counted but dropped, so that this fits where the step itself would not."""
    weights = list(model.parameters())
    total = sum(each.nbytes * (4 if each.requires_grad else 1) for each in weights)
    seen = WeakSet(each.untyped_storage() for each in weights)

    def count(tensor: Tensor) -> None:
        nonlocal total
        if (storage := tensor.untyped_storage()) not in seen:
            seen.add(storage)
            total += storage.nbytes()

    before = [buffer.clone() for buffer in model.buffers()]
    with torch.autograd.graph.saved_tensors_hooks(count, lambda dropped: dropped):
        forward()
    for buffer, value in zip(model.buffers(), before, strict=True):
        buffer.detach().copy_(value)
    return total


def recompute_activations(model: nn.Module) -> None:
    """In our transformers, and in timm's and Hugging Face's models."""
    for module in model.modules():
        if getattr(module, "supports_gradient_checkpointing", False):
            module.gradient_checkpointing_enable({"use_reentrant": False})  # type: ignore[operator]
        elif hasattr(module, "set_grad_checkpointing"):
            module.set_grad_checkpointing()  # type: ignore[operator]


@contextmanager
def if_memory_runs_out(remedy: str) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise StudyError(f"The GPU ran out of memory. {remedy}") from error
