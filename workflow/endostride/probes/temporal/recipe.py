"""Trains MS-TCN on stored embeddings, once for each trial.

A trial is one learning rate and weight decay of the grid. A recipe tells the training loop its
model, batches and updates.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from endostride.config.probes import TemporalSettings
from endostride.data.canvas import PLAIN, Canvas
from endostride.data.sampling import shuffled_item
from endostride.models.mstcn import MsTcn, mstcn_loss
from endostride.probes import Fit, FitEnvironment, training_samples
from endostride.probes.search import as_targets, best_of_grid
from endostride.tasks.samples import Samples
from endostride.training.devices import ProcessGroup, choose_device
from endostride.training.loop import LoopOptions
from endostride.training.supervised import SupervisedRecipe, Trial


class _Temporal(nn.Module):
    """MS-TCN on features that are standardised by the training videos. It returns its loss."""

    def __init__(self, network: MsTcn, train: np.ndarray) -> None:
        super().__init__()
        self.network = network
        self.mean = nn.Buffer(torch.from_numpy(train.mean(axis=0)))
        self.std = nn.Buffer(torch.from_numpy(train.std(axis=0) + 1e-6))

    def logits(self, features: Tensor) -> Tensor:
        """Returns each stage's logits [stages, T, C] for one video's `features` [T, D]."""
        return self.network((features - self.mean) / self.std)

    def forward(self, features: Tensor, target: Tensor) -> Tensor:
        return mstcn_loss(self.logits(features), target)


class TemporalRecipe(SupervisedRecipe):
    """Trains MS-TCN for one trial, a video at a time."""

    batch_size = 1
    unit = "videos"
    if_diverging = "Lower learning_rate, under probes.temporal or msn.temporal."

    def __init__(
        self,
        features: Mapping[str, Sequence[np.ndarray]],
        targets: Sequence[np.ndarray],
        classes: int,
        settings: TemporalSettings,
        trial: Trial,
    ) -> None:
        """`features` holds [T, D] for each video of each split; `targets` are train's."""
        self.features = features
        train = features["train"]
        torch.manual_seed(trial.seed)
        shape = settings.model_dump(include={"stages", "layers", "channels", "causal"})
        width = train[0].shape[1]
        has_one_label = targets[0].ndim == 1
        mstcn = MsTcn(width, classes, **shape, exclusive=has_one_label)
        network = _Temporal(mstcn, np.concatenate(train))
        super().__init__(network, trial, len(train))

        def batch(step: int, positions: range, canvas: Canvas = PLAIN) -> dict[str, np.ndarray]:
            video = shuffled_item(trial.seed, step, len(train))
            return {"features": train[video], "target": targets[video]}

        self.batches = batch

    def optimiser(self) -> torch.optim.Optimizer:
        """Returns Adam with the trial's weight decay."""
        return torch.optim.Adam(
            self.model.live.parameters(), weight_decay=self.trial.weight_decay, fused=True
        )

    def learning_rate(self, step: int) -> float:
        """Returns the trial's learning rate, which is the same at every step."""
        return self.trial.learning_rate

    @torch.no_grad()
    def logits(self, network: nn.Module, split: str) -> np.ndarray:
        """Returns the last stage's logits [N, C] for the samples of a split."""
        assert isinstance(network, _Temporal)
        videos = (torch.from_numpy(video).to(self.device) for video in self.features[split])
        return torch.cat([network.logits(video)[-1] for video in videos]).cpu().numpy()


def fit(samples: Samples, settings: TemporalSettings, environment: FitEnvironment) -> Fit:
    """Trains MS-TCN for each trial, and returns the scores of the one that did best on val."""
    # This only checks that there is something to learn. Unlabelled samples stay in the sequences.
    training_samples(samples)
    team = ProcessGroup(choose_device(environment.device, environment.gpus))
    # Not compiled, since every video has a length of its own.
    options = LoopOptions(
        "float32", compile=False, checkpoint_seconds=environment.compute.checkpoint_seconds
    )
    splits = {split: samples.of(split) for split in set(samples.table["split"])}
    features = {
        split: [in_split.vectors[rows] for rows in in_split.by_video().values()]
        for split, in_split in splits.items()
    }
    target = as_targets(splits["train"])
    targets = [target[rows] for rows in splits["train"].by_video().values()]

    def make(trial: Trial) -> TemporalRecipe:
        return TemporalRecipe(features, targets, len(samples.classes), settings, trial)

    _, result = best_of_grid(make, samples, settings, environment, team, options)
    return result
