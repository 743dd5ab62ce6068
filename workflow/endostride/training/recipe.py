"""What a method gives the training loop."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from endostride.data.canvas import Canvas

Batches = Callable[[int, range, Canvas], dict[str, np.ndarray]]


class Update(NamedTuple):
    """The optimiser, whose step is left out when fp16 gradients have overflowed."""

    param_groups: list[dict[str, Any]]
    step: Callable[[], object]


class Recipe(ABC):
    model: nn.Module
    """Takes a batch's entries by name, and returns one number for each of `logged`."""
    batches: Batches
    """A pure function of the step and of positions in the global batch."""
    steps: int
    batch_size: int
    logged: tuple[str, ...] = ("loss",)
    has_static_shapes = True
    """If not, it is not compiled, and does without cuDNN's attention."""
    unit = "clips"
    """What a batch is made of."""
    if_diverging = "Lower learning_rate, or set max_gradient_norm or precision: float32."
    """Advice that names only settings which this method has."""

    @abstractmethod
    def optimiser(self) -> torch.optim.Optimizer:
        """Called once the model is on its device."""

    @abstractmethod
    def learning_rate(self, step: int) -> float: ...

    def prepare(self, step: int) -> None:  # noqa: B027
        """Called before each step's forward pass."""

    def warning(self, means: dict[str, float]) -> str | None:
        """What looks wrong in the recent means of `logged`, if anything does."""
        return None

    def update(self, optimiser: Update, step: int) -> None:
        """Applies the gradients."""
        optimiser.step()

    def picture(self, batch: dict[str, Tensor]) -> np.ndarray | None:
        """uint8 RGB [H, W, 3] that shows how training is going."""
        return None


def adamw(
    model: nn.Module, decay: float, betas: tuple[float, float], undecayed: Collection[str] = ()
) -> torch.optim.AdamW:
    """The first group is decayed. The second holds biases, norms and the `undecayed` names."""
    groups: list[list[nn.Parameter]] = [[], []]
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            groups[parameter.ndim <= 1 or name in undecayed].append(parameter)
    return torch.optim.AdamW(
        [{"params": groups[0], "weight_decay": decay}, {"params": groups[1], "weight_decay": 0.0}],
        betas=betas,
        fused=True,
    )
