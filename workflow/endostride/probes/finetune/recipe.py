"""How an encoder is fine-tuned."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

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
from endostride.formats.encoder import read_card
from endostride.formats.origins import claim, embedding_file
from endostride.models.encoders import ClipEncoder, ImageClipEncoder, open_encoder
from endostride.models.mstcn import label_loss
from endostride.probes import Fit, Workplace, training_samples
from endostride.probes.frames import FRAMES_AT_ONCE, clips_of, sampler_of
from endostride.probes.search import as_targets, best_of_grid
from endostride.tasks.samples import Samples
from endostride.training.augmentation import ViewMaker, to_planes
from endostride.training.checkpoints import tensors_checksum
from endostride.training.devices import Team, choose_device
from endostride.training.inference import DeviceEncoder
from endostride.training.loading import read_ahead
from endostride.training.loop import loop_options
from endostride.training.recipe import adamw
from endostride.training.schedules import warm_cosine
from endostride.training.supervised import SupervisedRecipe, Trial

_VIEWS = Augmentation(blur=False)


class _Classifier(nn.Module):
    def __init__(self, encoder: ClipEncoder, classes: int, frames: int, size: int) -> None:
        super().__init__()
        self.encoder, self.frames, self.size = encoder, frames, encoder.size or size
        mean, std = (0.0,) * 3, (1 / 255,) * 3  # Others take grey levels.
        if isinstance(encoder, ImageClipEncoder):
            mean, std = (tuple((levels / 255).tolist()) for levels in (encoder.mean, encoder.std))
        self.views = ViewMaker(_VIEWS, mean, std)
        with torch.no_grad():
            blank = torch.zeros(1, frames, 3, self.size, self.size, dtype=torch.uint8)
            self.head = nn.Linear(encoder.eval()(blank).shape[1], classes)

    def forward(self, images: Tensor, draws: Tensor, target: Tensor) -> Tensor:
        """`images` is uint8 [B * T, S, S, 3]. All frames of a clip get the same view."""
        draws = draws.repeat_interleave(self.frames, dim=0)
        views = self.views(to_planes(images), draws, self.size)[0]
        if isinstance(self.encoder, ImageClipEncoder):
            features = self.encoder.network(views).unflatten(0, (-1, self.frames)).mean(dim=1)
        else:
            features = self.encoder(views.round().byte().unflatten(0, (-1, self.frames)))
        logits = self.head(features).float()
        return (label_loss if target.ndim > 1 else functional.cross_entropy)(logits, target)


@dataclass(frozen=True)
class _LabelledImages:
    sampler: ImageSampler
    target: np.ndarray

    def __call__(
        self, step: int, positions: range, canvas: Canvas = PLAIN
    ) -> dict[str, np.ndarray]:
        items = self.sampler.items(step, positions)
        rngs = (keyed_rng(self.sampler.seed, Purpose.CROP, step, p) for p in positions)
        draws = np.stack([_VIEWS.draw(rng, [GLOBAL_AREA]) for rng in rngs])
        return {
            "images": self.sampler.images(items, canvas),
            "draws": draws,
            "target": self.target[items],
        }


class FinetuneRecipe(SupervisedRecipe):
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
    ) -> None:
        """`target` has the label of each of the sampler's items; `scored` is by split."""
        self.batch_size, self.scored, self.threads = sampler.batch_size, scored, threads
        self._precision = precision
        self.batches = _LabelledImages(sampler, target)
        torch.manual_seed(trial.seed)
        store, positions, _ = scored["val"][0]
        network = _Classifier(encoder, classes, positions.shape[1], store.info.size)
        super().__init__(network, trial, math.ceil(len(sampler) / self.batch_size))

    def optimiser(self) -> torch.optim.Optimizer:
        return adamw(self.model.live, self.trial.weight_decay, (0.9, 0.999))

    def learning_rate(self, step: int) -> float:
        peak = self.trial.learning_rate
        return warm_cosine(step, self.steps, self.steps // 20, peak / 10, peak, 0)

    def features(self, network: nn.Module, videos: Sequence[VideoClips]) -> Iterator[np.ndarray]:
        """[N, D] of each."""
        assert isinstance(network, _Classifier)
        encoder = DeviceEncoder(network.encoder, self.device, self._precision)
        batch_size = max(1, FRAMES_AT_ONCE // network.frames)
        return (each for (each,) in embed_videos(encoder, videos, batch_size, self.threads))

    @torch.no_grad()
    def logits(self, network: nn.Module, split: str) -> np.ndarray:
        assert isinstance(network, _Classifier)
        features = np.concatenate(list(self.features(network, self.scored[split])))
        return network.head(torch.from_numpy(features).to(self.device)).cpu().numpy()


def fit(samples: Samples, settings: FinetuneSettings, workplace: Workplace) -> Fit:
    team, card = Team(choose_device(workplace.device, workplace.gpus)), read_card(workplace.encoder)
    options = loop_options(workplace.compute, settings.precision, team.device, workplace.threads)

    train = training_samples(samples)
    sampler = sampler_of(clips_of(train, card), settings.batch_size, workplace.seed)
    scored = {split: clips_of(samples.of(split), card) for split in set(samples.table["split"])}
    if options.workers:
        read_ahead([store.path for store in sampler.stores])

    def make(trial: Trial) -> FinetuneRecipe:
        encoder, classes = open_encoder(workplace.encoder, workplace.plugin), len(samples.classes)
        target = as_targets(train)
        return FinetuneRecipe(
            encoder, sampler, target, scored, classes, trial, options.workers, options.precision
        )

    best, result = best_of_grid(make, samples, settings, workplace, team, options)
    if folder := workplace.features:
        # A trial that was trained again may have ended elsewhere.
        claim(folder, tensors_checksum(best.model.best.state_dict()))
        for (name, rows), clips in zip(
            samples.by_video().items(), clips_of(samples, card), strict=True
        ):
            store = clips.store
            if not (path := embedding_file(folder, store.path)).exists():
                starts = samples.table["start"].to_numpy()[rows]
                (vectors,) = best.features(best.model.best, [clips])
                write_embeddings(path, name, starts, store.times[starts], vectors)
    return result
