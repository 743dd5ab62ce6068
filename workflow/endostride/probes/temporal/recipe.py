"""How MS-TCN is trained."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from endostride.config.probes import TemporalSettings
from endostride.data.canvas import PLAIN, Canvas
from endostride.data.sampling import shuffled_item
from endostride.models.mstcn import MsTcn, mstcn_loss
from endostride.probes import Fit, Workplace, training_samples
from endostride.probes.search import as_targets, best_of_grid
from endostride.tasks.samples import Samples
from endostride.training.devices import Team, choose_device
from endostride.training.loop import LoopOptions
from endostride.training.supervised import SupervisedRecipe, Trial


class _Temporal(nn.Module):
    def __init__(self, network: MsTcn, train: np.ndarray) -> None:
        super().__init__()
        self.network = network
        self.mean = nn.Buffer(torch.from_numpy(train.mean(axis=0)))
        self.std = nn.Buffer(torch.from_numpy(train.std(axis=0) + 1e-6))

    def logits(self, features: Tensor) -> Tensor:
        return self.network((features - self.mean) / self.std)

    def forward(self, features: Tensor, target: Tensor) -> Tensor:
        return mstcn_loss(self.logits(features), target)


class TemporalRecipe(SupervisedRecipe):
    """MS-TCN, a video at a time."""

    batch_size, unit = 1, "videos"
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
        self.features, train = features, features["train"]
        torch.manual_seed(trial.seed)
        shape = settings.model_dump(include={"stages", "layers", "channels", "causal"})
        network = _Temporal(
            MsTcn(train[0].shape[1], classes, **shape, exclusive=targets[0].ndim == 1),
            np.concatenate(train),
        )
        super().__init__(network, trial, len(train))

        def batch(step: int, positions: range, canvas: Canvas = PLAIN) -> dict[str, np.ndarray]:
            video = shuffled_item(trial.seed, step, len(train))
            return {"features": train[video], "target": targets[video]}

        self.batches = batch

    def optimiser(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(
            self.model.live.parameters(), weight_decay=self.trial.weight_decay, fused=True
        )

    def learning_rate(self, step: int) -> float:
        return self.trial.learning_rate

    @torch.no_grad()
    def logits(self, network: nn.Module, split: str) -> np.ndarray:
        assert isinstance(network, _Temporal)
        videos = (torch.from_numpy(video).to(self.device) for video in self.features[split])
        return torch.cat([network.logits(video)[-1] for video in videos]).cpu().numpy()


def fit(samples: Samples, settings: TemporalSettings, workplace: Workplace) -> Fit:
    training_samples(samples)
    team = Team(choose_device(workplace.device, workplace.gpus))
    # Not compiled, since every video has a length of its own.
    options = LoopOptions(
        "float32", compile=False, checkpoint_seconds=workplace.compute.checkpoint_seconds
    )
    splits = {split: samples.of(split) for split in set(samples.table["split"])}
    features = {
        split: [each.vectors[rows] for rows in each.by_video().values()]
        for split, each in splits.items()
    }
    target = as_targets(splits["train"])
    targets = [target[rows] for rows in splits["train"].by_video().values()]

    def make(trial: Trial) -> TemporalRecipe:
        return TemporalRecipe(features, targets, len(samples.classes), settings, trial)

    return best_of_grid(make, samples, settings, workplace, team, options)[1]
