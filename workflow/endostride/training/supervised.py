"""Supervised training on the shared loop: after each epoch it validates, and keeps the best."""

import copy
import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from endostride.data.sampling import Purpose, keyed_rng
from endostride.training.recipe import Recipe, Update


@dataclass(frozen=True)
class Trial:
    learning_rate: float
    weight_decay: float
    epochs: int
    seed: int
    merit: Callable[[np.ndarray], float]
    """Of the logits [N, classes] of the validation samples."""

    @property
    def name(self) -> str:
        return f"learning_rate={self.learning_rate:g},weight_decay={self.weight_decay:g}"


class KeepingBest(nn.Module):
    """The best epoch's weights are part of the model, and so of every checkpoint."""

    merits: Tensor

    def __init__(self, live: nn.Module, epochs: int) -> None:
        super().__init__()
        self.live, self.best = live, copy.deepcopy(live).requires_grad_(False)
        self.register_buffer("merits", torch.full((epochs,), -math.inf, dtype=torch.float64))

    def forward(self, **batch: Tensor) -> Tensor:
        return self.live(**batch).unsqueeze(0)


class SupervisedRecipe(Recipe):
    model: KeepingBest

    def __init__(self, network: nn.Module, trial: Trial, steps_per_epoch: int) -> None:
        """`network` takes a batch and returns its loss."""
        self.trial, self.steps_per_epoch = trial, steps_per_epoch
        self.model, self.steps = KeepingBest(network, trial.epochs), trial.epochs * steps_per_epoch

    @abstractmethod
    def logits(self, network: nn.Module, split: str) -> np.ndarray:
        """[N, classes] for the samples of `split`, in order."""

    @property
    def device(self) -> torch.device:
        return self.model.merits.device

    def prepare(self, step: int) -> None:
        torch.manual_seed(int(keyed_rng(self.trial.seed, Purpose.DROPOUT, step, 0).integers(2**63)))

    def update(self, optimiser: Update, step: int) -> None:
        optimiser.step()
        epochs_done, rest = divmod(step + 1, self.steps_per_epoch)
        if rest:
            return
        merit = self.trial.merit(self.logits(self.model.live.eval(), "val"))
        self.model.live.train()
        if merit > self.model.merits.max():
            self.model.best.load_state_dict(self.model.live.state_dict())
        self.model.merits[epochs_done - 1] = -math.inf if math.isnan(merit) else merit
