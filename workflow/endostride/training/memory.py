"""Fits a step into the device's memory, without changing what it computes.

Accumulating smaller batches would change MSN, whose loss looks at the whole batch. So the backward
pass computes the activations again instead.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from weakref import WeakSet

import torch
from torch import Tensor, nn

from endostride.errors import StudyError

USABLE = 0.7
"""The share of the device's memory that a step may keep.

The rest is for temporary results, fragments and the driver.
"""
_COPIES_OF_A_TRAINED_WEIGHT = 4
"""Itself, its gradient and Adam's two moments."""


def memory_budget(device: torch.device, recompute: bool | None = None) -> float:
    """Returns the bytes that a step may keep before its activations are recomputed.

    `recompute` is the setting `compute.recompute`. True leaves no room, and False sets no limit.
    None gives a share of a GPU's memory, and no limit on a CPU.
    """
    if recompute is None and device.type == "cuda":
        return USABLE * torch.cuda.get_device_properties(device).total_memory
    return 0 if recompute else math.inf


def kept_bytes(model: nn.Module, forward: Callable[[], object]) -> int:
    """Returns the bytes that a training step of `model` keeps, by running `forward` once.

    They are the weights, gradients and Adam's moments, and all that `forward` saves for the
    backward pass. That is counted but dropped, so that this fits where the step itself would not.
    """
    weights = list(model.parameters())
    total = 0
    for weight in weights:
        copies = _COPIES_OF_A_TRAINED_WEIGHT if weight.requires_grad else 1
        total += copies * weight.nbytes
    seen = WeakSet(weight.untyped_storage() for weight in weights)

    def count(tensor: Tensor) -> None:
        nonlocal total
        storage = tensor.untyped_storage()
        if storage not in seen:
            seen.add(storage)
            total += storage.nbytes()

    with (
        left_unchanged(list(model.buffers())),
        torch.autograd.graph.saved_tensors_hooks(count, lambda dropped: dropped),
    ):
        forward()
    return total


def recompute_activations(model: nn.Module) -> None:
    """Turns recomputing on in our own networks, and in timm's and Hugging Face's."""
    for module in model.modules():
        if getattr(module, "supports_gradient_checkpointing", False):
            # Newer releases of transformers have the first name, and warn of the second.
            enable: Any = getattr(module, "activation_checkpointing_enable", None)
            enable = enable or module.gradient_checkpointing_enable
            enable({"use_reentrant": False})
        elif hasattr(module, "set_grad_checkpointing"):
            module.set_grad_checkpointing()  # type: ignore[operator]


def running_statistics(model: nn.Module) -> list[Tensor]:
    """Returns the buffers that layers such as BatchNorm update in each forward pass of training."""
    return [
        buffer
        for module in model.modules()
        if getattr(module, "track_running_stats", False)
        for buffer in module.buffers(recurse=False)
    ]


@contextmanager
def left_unchanged(buffers: Sequence[Tensor]) -> Iterator[None]:
    """Gives `buffers` their present values back at the end."""
    before = [buffer.clone() for buffer in buffers]
    yield
    for buffer, value in zip(buffers, before, strict=True):
        buffer.detach().copy_(value)


@contextmanager
def if_memory_runs_out(remedy: str | Callable[[], str]) -> Iterator[None]:
    """Turns torch's error into advice. A `remedy` that is a function is called only then."""
    try:
        yield
    except torch.OutOfMemoryError as error:
        advice = remedy() if callable(remedy) else remedy
        raise StudyError(f"The GPU ran out of memory. {advice}") from error
