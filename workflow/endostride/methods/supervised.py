"""Supervised training on the shared loop: after each epoch it validates, and keeps the best."""

import copy
import math
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from endostride.config.msn import TemporalSettings
from endostride.data.embedding import embed_clips
from endostride.data.sampling import ImageSampler, Purpose, keyed_rng, shuffled_item
from endostride.data.views import GLOBAL_AREA, Augmentation
from endostride.formats.frames import FrameStore
from endostride.methods.views import ViewMaker, to_planes
from endostride.models.encoders import ImageClipEncoder
from endostride.models.mstcn import MsTcn, mstcn_loss
from endostride.training.inference import DeviceEncoder
from endostride.training.recipe import Recipe, adamw
from endostride.training.schedules import warm_cosine


@dataclass(frozen=True)
class Trial:
    learning_rate: float
    weight_decay: float
    epochs: int
    seed: int
    merit: Callable[[np.ndarray], float]
    """Of the classes [N] that are predicted for the validation frames."""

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
        """[N, classes] for the frames of `split`, in order."""

    @property
    def device(self) -> torch.device:
        return self.model.merits.device

    def prepare(self, step: int) -> None:
        torch.manual_seed(int(keyed_rng(self.trial.seed, Purpose.DROPOUT, step, 0).integers(2**63)))

    def update(self, optimiser: torch.optim.Optimizer, step: int) -> None:
        optimiser.step()
        epochs_done, rest = divmod(step + 1, self.steps_per_epoch)
        if rest:
            return
        merit = self.trial.merit(self.logits(self.model.live.eval(), "val").argmax(axis=1))
        self.model.live.train()
        if merit > self.model.merits.max():
            self.model.best.load_state_dict(self.model.live.state_dict())
        self.model.merits[epochs_done - 1] = merit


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
    if_diverging = "Lower msn.temporal.learning_rate."

    def __init__(
        self,
        features: Mapping[str, Sequence[np.ndarray]],
        targets: Sequence[np.ndarray],
        classes: int,
        settings: TemporalSettings,
        trial: Trial,
    ) -> None:
        """`features` holds [T, D] for each video of each split; `targets` [T] for each of train."""
        self.features, train = features, features["train"]
        torch.manual_seed(trial.seed)
        shape = settings.model_dump(include={"stages", "layers", "channels", "causal"})
        network = _Temporal(MsTcn(train[0].shape[1], classes, **shape), np.concatenate(train))
        super().__init__(network, trial, len(train))

        def batch(step: int, positions: range) -> dict[str, np.ndarray]:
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


class _Classifier(nn.Module):
    def __init__(self, encoder: ImageClipEncoder, classes: int) -> None:
        super().__init__()
        self.encoder = encoder
        mean, std = (tuple((levels / 255).tolist()) for levels in (encoder.mean, encoder.std))
        self.views = ViewMaker(_FINETUNE_VIEWS, mean, std)
        with torch.no_grad():
            blank = torch.zeros(1, encoder.size, encoder.size, 3, dtype=torch.uint8)
            self.head = nn.Linear(encoder.eval().features(blank).shape[1], classes)

    def forward(self, images: Tensor, draws: Tensor, target: Tensor) -> Tensor:
        view = self.views(to_planes(images), draws, self.encoder.size)[0]
        return functional.cross_entropy(self.head(self.encoder.network(view)).float(), target)


_FINETUNE_VIEWS = Augmentation(blur=False)


@dataclass(frozen=True)
class _LabelledImages:
    sampler: ImageSampler
    target: np.ndarray

    def __call__(self, step: int, positions: range) -> dict[str, np.ndarray]:
        items = self.sampler.items(step, positions)
        rngs = (keyed_rng(self.sampler.seed, Purpose.CROP, step, p) for p in positions)
        draws = np.stack([_FINETUNE_VIEWS.draw(rng, [GLOBAL_AREA]) for rng in rngs])
        return {"images": self.sampler.images(items), "draws": draws, "target": self.target[items]}


class FinetuneRecipe(SupervisedRecipe):
    """An image encoder and a linear layer, trained end to end."""

    unit = "images"
    if_diverging = "Lower msn.finetune.learning_rate, or set msn.finetune.precision: float32."

    def __init__(
        self,
        encoder: ImageClipEncoder,
        sampler: ImageSampler,
        target: np.ndarray,
        held_out: Mapping[str, Sequence[tuple[FrameStore, np.ndarray]]],
        classes: int,
        trial: Trial,
        threads: int = 1,
    ) -> None:
        """`target` has a class for each of the sampler's items; `held_out` has the frames to
        score in each video of val and test."""
        self.batch_size, self.held_out, self.threads = sampler.batch_size, held_out, threads
        self.batches = _LabelledImages(sampler, target)
        torch.manual_seed(trial.seed)
        super().__init__(
            _Classifier(encoder, classes), trial, math.ceil(len(sampler) / self.batch_size)
        )

    def optimiser(self) -> torch.optim.Optimizer:
        return adamw(self.model.live, self.trial.weight_decay, (0.9, 0.999))

    def learning_rate(self, step: int) -> float:
        peak = self.trial.learning_rate
        return warm_cosine(step, self.steps, self.steps // 20, peak / 10, peak, 0)

    def features(self, network: nn.Module, store: FrameStore, frames: np.ndarray) -> np.ndarray:
        """[N, D] of the `frames` [N] of one video."""
        assert isinstance(network, _Classifier)
        embed, size = DeviceEncoder(network.encoder, self.device), network.encoder.size
        return embed_clips(
            embed,
            store,
            frames[:, None],
            ["natural"],
            size=size,
            batch_size=128,
            threads=self.threads,
        )[0]

    @torch.no_grad()
    def logits(self, network: nn.Module, split: str) -> np.ndarray:
        assert isinstance(network, _Classifier)
        features = np.concatenate(
            [self.features(network, *video) for video in self.held_out[split]]
        )
        return network.head(torch.from_numpy(features).to(self.device)).cpu().numpy()
