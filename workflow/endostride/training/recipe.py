"""Defines the `Recipe`, which is what a method gives the training loop."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from endostride.data.canvas import Canvas

Batches = Callable[[int, range, Canvas], dict[str, np.ndarray]]
"""Makes a batch from the step, positions in the global batch, and the memory for its pixels."""


class Update(NamedTuple):
    """What a recipe gets of the optimiser. `step` does nothing if fp16 gradients overflowed."""

    param_groups: list[dict[str, Any]]
    step: Callable[[], object]


class Recipe(ABC):
    """A model with its batches, optimiser and schedule. The loop minimises its first output."""

    model: nn.Module
    """Takes a batch's entries by name, and returns one number for each of `logged`."""
    batches: Batches
    """A pure function of the step and of positions in the global batch."""
    steps: int
    batch_size: int
    """The size of the global batch, which all processes share."""
    logged: tuple[str, ...] = ("loss",)
    """The names of the model's outputs. The loss comes first."""
    has_static_shapes = True
    """If not, it is not compiled, and does without cuDNN's attention."""
    unit = "clips"
    """What a batch is made of."""
    if_diverging = "Lower learning_rate, or set max_gradient_norm or precision: float32."
    """Advice that names only settings which this method has."""

    @abstractmethod
    def optimiser(self) -> torch.optim.Optimizer:
        """Returns a new optimiser. It is called once the model is on its device."""

    @abstractmethod
    def learning_rate(self, step: int) -> float:
        """Returns the learning rate of a step. Steps count from 0."""

    def prepare(self, step: int) -> None:  # noqa: B027
        """Runs before each step's forward pass, for example to seed torch."""

    def warning(self, means: dict[str, float]) -> str | None:
        """Returns what looks wrong in the recent means of `logged`, or None if nothing does."""
        return None

    def update(self, optimiser: Update, step: int) -> None:
        """Applies the gradients."""
        optimiser.step()

    def picture(self, batch: dict[str, Tensor]) -> np.ndarray | None:
        """Returns a uint8 RGB picture [H, W, 3] of how training is going, if the method has one."""
        return None


def adamw(
    model: nn.Module, decay: float, betas: tuple[float, float], undecayed: Collection[str] = ()
) -> torch.optim.AdamW:
    """Returns a fused AdamW for the model's trained parameters, in two groups.

    The first group is decayed. The second holds biases, norms and the `undecayed` names.
    """
    with_decay = []
    without_decay = []
    for name, parameter in model.named_parameters():
        if not parameter.requires_grad:
            continue
        if parameter.ndim <= 1 or name in undecayed:
            without_decay.append(parameter)
        else:
            with_decay.append(parameter)
    groups: list[dict[str, Any]] = [
        {"params": with_decay, "weight_decay": decay},
        {"params": without_decay, "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, betas=betas, fused=True)
