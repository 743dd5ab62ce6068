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
    """One point of a search over hyperparameters, and how its epochs are scored."""

    learning_rate: float
    weight_decay: float
    epochs: int
    seed: int
    merit: Callable[[np.ndarray], float]
    """Scores the logits [N, classes] of the validation samples. Higher is better."""

    @property
    def name(self) -> str:
        """Returns the learning rate and the weight decay, as a name for the trial."""
        return f"learning_rate={self.learning_rate:g},weight_decay={self.weight_decay:g}"


class BestEpochKeeper(nn.Module):
    """The network that is trained, `live`, with a copy from its `best` epoch so far.

    The copy and the epochs' scores are part of the model, and so of every checkpoint.
    """

    merits: Tensor
    """Each epoch's validation score. It is -inf if the epoch is yet to come, or scored NaN."""

    def __init__(self, live: nn.Module, epochs: int) -> None:
        super().__init__()
        self.live = live
        self.best = copy.deepcopy(live).requires_grad_(False)
        self.register_buffer("merits", torch.full((epochs,), -math.inf, dtype=torch.float64))

    def forward(self, **batch: Tensor) -> Tensor:
        """Returns the live network's loss on the batch, as [1]."""
        return self.live(**batch).unsqueeze(0)


class SupervisedRecipe(Recipe):
    """Trains a network for one trial. A subclass adds the batches, optimiser and schedule."""

    model: BestEpochKeeper

    def __init__(self, network: nn.Module, trial: Trial, steps_per_epoch: int) -> None:
        """`network` takes a batch and returns its loss."""
        self.trial = trial
        self.steps_per_epoch = steps_per_epoch
        self.model = BestEpochKeeper(network, trial.epochs)
        self.steps = trial.epochs * steps_per_epoch

    @abstractmethod
    def logits(self, network: nn.Module, split: str) -> np.ndarray:
        """Returns the network's logits [N, classes] for the samples of `split`, in order."""

    @property
    def device(self) -> torch.device:
        """Returns the device that the model is on."""
        return self.model.merits.device

    def prepare(self, step: int) -> None:
        """Seeds torch by the step, so that a resumed run draws the same dropout."""
        rng = keyed_rng(self.trial.seed, Purpose.DROPOUT, step, 0)
        torch.manual_seed(int(rng.integers(2**63)))

    def update(self, optimiser: Update, step: int) -> None:
        """Applies the gradients, and validates if this step ends an epoch."""
        optimiser.step()
        epochs_done, steps_into_epoch = divmod(step + 1, self.steps_per_epoch)
        if steps_into_epoch == 0:
            self._validate(epoch=epochs_done - 1)

    def _validate(self, epoch: int) -> None:
        """Scores the live network, and copies it if it beats all earlier epochs."""
        merit = self.trial.merit(self.logits(self.model.live.eval(), "val"))
        self.model.live.train()
        if merit > self.model.merits.max():
            self.model.best.load_state_dict(self.model.live.state_dict())
        self.model.merits[epoch] = -math.inf if math.isnan(merit) else merit
