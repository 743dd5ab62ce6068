"""Defines the `Recipe`, which is what a method gives the training loop."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from endostride.data.canvas import Canvas
from endostride.training.layer_rates import LayerRates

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
    layer_rates: LayerRates | None = None
    """What lowers the learning rate within the encoder. The optimiser must then be `adamw`'s."""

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
    model: nn.Module,
    decay: float,
    betas: tuple[float, float],
    undecayed: Collection[str] = (),
    layer_rates: LayerRates | None = None,
) -> torch.optim.AdamW:
    """Returns a fused AdamW for the model's trained parameters, in pairs of groups.

    The first of a pair is decayed. The second holds biases, norms and the `undecayed` names. There
    is one pair, and a further one for each depth that `layer_rates` tells apart.
    """
    groups: dict[tuple[int | None, bool], list[nn.Parameter]] = {}
    for name, parameter in model.named_parameters():
        if not parameter.requires_grad:
            continue
        depth = layer_rates.depth_of(parameter) if layer_rates else None
        for decays in (True, False):
            groups.setdefault((depth, decays), [])
        groups[depth, parameter.ndim > 1 and name not in undecayed].append(parameter)
    options: list[dict[str, Any]] = [
        {"params": members, "weight_decay": decay * decays, "decays": decays, "depth": depth}
        for (depth, decays), members in groups.items()
    ]
    return torch.optim.AdamW(options, betas=betas, fused=True)


def set_weight_decay(optimiser: Update, decay: float) -> None:
    """Sets the weight decay of those groups of `adamw` that are decayed."""
    for group in optimiser.param_groups:
        if group["decays"]:
            group["weight_decay"] = decay
