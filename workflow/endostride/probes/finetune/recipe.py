"""Fine-tunes an encoder with a linear layer, once for each trial.

A trial is one learning rate and weight decay of the grid. A recipe tells the training loop its
model, batches and updates. A view is a randomly cropped and augmented copy of a frame.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from endostride.config.probes import FinetuneSettings
from endostride.data.canvas import PLAIN, Canvas
from endostride.data.embedding import VideoClips, embed_videos
from endostride.data.sampling import ImageSampler, Purpose, keyed_rng
from endostride.data.view_draws import GLOBAL_AREA, Augmentation
from endostride.formats.embeddings import write_embeddings
from endostride.formats.encoder import EncoderCard, read_card
from endostride.formats.origins import claim, embedding_file
from endostride.models.encoders import ClipEncoder, ImageClipEncoder, open_encoder
from endostride.models.mstcn import label_loss
from endostride.probes import Fit, FitEnvironment, training_samples
from endostride.probes.frames import FRAMES_AT_ONCE, clips_of, sampler_of
from endostride.probes.search import as_targets, best_of_grid
from endostride.tasks.samples import Samples
from endostride.training.augmentation import ViewMaker, to_planes
from endostride.training.checkpoints import tensors_checksum
from endostride.training.devices import ProcessGroup, choose_device
from endostride.training.inference import DeviceEncoder
from endostride.training.loading import read_ahead
from endostride.training.loop import loop_options
from endostride.training.recipe import adamw
from endostride.training.schedules import warm_cosine
from endostride.training.supervised import SupervisedRecipe, Trial

_VIEWS = Augmentation(blur=False, grey=False)
"""Colour tells types of tissue apart, and the EndoSSL code never removes it in fine-tuning."""
_ADAM_BETAS = (0.9, 0.999)


class _Classifier(nn.Module):
    """An encoder with a linear head, which augments its own input and returns its loss."""

    def __init__(self, encoder: ClipEncoder, classes: int, frames: int, size: int) -> None:
        super().__init__()
        self.encoder = encoder
        self.frames = frames
        self.size = encoder.size or size
        if isinstance(encoder, ImageClipEncoder):
            mean = tuple((encoder.mean / 255).tolist())
            std = tuple((encoder.std / 255).tolist())
        else:  # These take grey levels from 0 to 255.
            mean = (0.0,) * 3
            std = (1 / 255,) * 3
        self.views = ViewMaker(_VIEWS, mean, std)
        with torch.no_grad():
            blank = torch.zeros(1, frames, 3, self.size, self.size, dtype=torch.uint8)
            width = encoder.eval()(blank).shape[1]
            self.head = nn.Linear(width, classes)

    def forward(self, images: Tensor, draws: Tensor, target: Tensor) -> Tensor:
        """Returns the loss on uint8 `images` [B * T, S, S, 3].

        `draws` holds each clip's random augmentation, so all frames of a clip get the same view.
        """
        draws = draws.repeat_interleave(self.frames, dim=0)
        views = self.views(to_planes(images), draws, self.size)[0]
        if isinstance(self.encoder, ImageClipEncoder):
            features = self.encoder.network(views).unflatten(0, (-1, self.frames)).mean(dim=1)
        else:
            features = self.encoder(views.round().byte().unflatten(0, (-1, self.frames)))
        logits = self.head(features).float()
        if target.ndim > 1:
            return label_loss(logits, target)
        return functional.cross_entropy(logits, target)


@dataclass(frozen=True)
class _LabelledImages:
    """Makes the batches, which hold the arguments of `_Classifier.forward`."""

    sampler: ImageSampler
    target: np.ndarray
    views: Augmentation

    def __call__(
        self, step: int, positions: range, canvas: Canvas = PLAIN
    ) -> dict[str, np.ndarray]:
        items = self.sampler.items(step, positions)
        rngs = (
            keyed_rng(self.sampler.seed, Purpose.CROP, step, position) for position in positions
        )
        draws = np.stack([self.views.draw(rng, [GLOBAL_AREA]) for rng in rngs])
        return {
            "images": self.sampler.images(items, canvas),
            "draws": draws,
            "target": self.target[items],
        }


class FinetuneRecipe(SupervisedRecipe):
    """Trains an encoder and its linear head, for one trial."""

    unit = "samples"
    if_diverging = (
        "Lower learning_rate, or set precision: float32, under probes.finetune or msn.finetune."
    )

    def __init__(
        self,
        encoder: ClipEncoder,
        sampler: ImageSampler,
        target: np.ndarray,
        scored: Mapping[str, Sequence[VideoClips]],
        classes: int,
        trial: Trial,
        threads: int = 1,
        precision: str = "auto",
        grey: bool = False,
    ) -> None:
        """`target` has the label of each of the sampler's items; `scored` is by split."""
        self.batch_size = sampler.batch_size
        self.scored = scored
        self.threads = threads
        self._precision = precision
        self.batches = _LabelledImages(sampler, target, replace(_VIEWS, grey=grey))
        torch.manual_seed(trial.seed)
        store, positions = scored["val"][0]
        network = _Classifier(encoder, classes, positions.shape[1], store.info.size)
        super().__init__(network, trial, math.ceil(len(sampler) / self.batch_size))

    def optimiser(self) -> torch.optim.Optimizer:
        """Returns AdamW with the trial's weight decay."""
        return adamw(self.model.live, self.trial.weight_decay, _ADAM_BETAS)

    def learning_rate(self, step: int) -> float:
        """Returns the rate at that step: a warm-up from a tenth of the peak, then a cosine to 0."""
        peak = self.trial.learning_rate
        warmup_steps = self.steps // 20
        return warm_cosine(step, self.steps, warmup_steps, peak / 10, peak, 0)

    def features(self, network: nn.Module, videos: Sequence[VideoClips]) -> Iterator[np.ndarray]:
        """Yields the embeddings [N, D] that the network's encoder gives for each video."""
        assert isinstance(network, _Classifier)
        encoder = DeviceEncoder(network.encoder, self.device, self._precision)
        batch_size = max(1, FRAMES_AT_ONCE // network.frames)
        return embed_videos(encoder, videos, batch_size, self.threads)

    @torch.no_grad()
    def logits(self, network: nn.Module, split: str) -> np.ndarray:
        """Returns the network's logits [N, C] for the samples of a split."""
        assert isinstance(network, _Classifier)
        features = np.concatenate(list(self.features(network, self.scored[split])))
        return network.head(torch.from_numpy(features).to(self.device)).cpu().numpy()


def fit(samples: Samples, settings: FinetuneSettings, environment: FitEnvironment) -> Fit:
    """Fine-tunes once for each trial, and returns the scores of the one that did best on val.

    It also stores that encoder's embeddings, if `environment.features` names a folder for them.
    """
    team = ProcessGroup(choose_device(environment.device, environment.gpus))
    card = read_card(environment.encoder)
    options = loop_options(
        environment.compute, settings.precision, team.device, environment.threads
    )

    train = training_samples(samples)
    sampler = sampler_of(clips_of(train, card), settings.batch_size, environment.seed)
    scored = {split: clips_of(samples.of(split), card) for split in set(samples.table["split"])}
    if options.workers:
        read_ahead([store.path for store in sampler.stores])

    def make(trial: Trial) -> FinetuneRecipe:
        encoder = open_encoder(environment.encoder, environment.plugin)
        classes = len(samples.classes)
        target = as_targets(train)
        return FinetuneRecipe(
            encoder,
            sampler,
            target,
            scored,
            classes,
            trial,
            options.workers,
            options.precision,
            bool(settings.grey),
        )

    best, result = best_of_grid(make, samples, settings, environment, team, options)
    if environment.features:
        _write_features(best, samples, card, environment.features)
    return result


def _write_features(
    recipe: FinetuneRecipe, samples: Samples, card: EncoderCard, folder: Path
) -> None:
    """Stores the embeddings of the recipe's best epoch, for each video that `folder` lacks."""
    network = recipe.model.best
    # A trial that was trained again may have ended elsewhere.
    claim(folder, tensors_checksum(network.state_dict()))
    for rows, clips in zip(samples.by_store(), clips_of(samples, card), strict=True):
        path = embedding_file(folder, clips.store.path)
        if path.exists():
            continue
        name = samples.table["video"].iat[rows[0]]
        starts = samples.table["start"].to_numpy()[rows]
        (vectors,) = recipe.features(network, [clips])
        write_embeddings(path, name, starts, clips.store.times[starts], vectors)
