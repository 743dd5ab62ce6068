"""How the attentive probe is trained: its whole grid side by side, on one pass of the encoder."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from endostride.config.architectures import usual_heads
from endostride.data.canvas import PLAIN, Canvas
from endostride.data.embedding import VideoClips, embed_videos
from endostride.data.images import resize
from endostride.errors import StudyError
from endostride.formats.encoder import read_card
from endostride.models.attentive import AttentiveClassifier
from endostride.models.encoders import ClipEncoder, ReadOut, open_encoder
from endostride.models.mstcn import label_loss
from endostride.probes import CannotFit, Fit, Workplace, training_samples
from endostride.probes.attentive import AttentiveSettings
from endostride.probes.frames import FRAMES_AT_ONCE, clips_of, sampler_of
from endostride.probes.search import as_targets, chosen_fit, finish, trials_of
from endostride.tasks.samples import Samples
from endostride.training.devices import Team, choose_device
from endostride.training.inference import DeviceEncoder
from endostride.training.loading import read_ahead
from endostride.training.loop import loop_options
from endostride.training.recipe import Recipe, Update
from endostride.training.schedules import cosine
from endostride.training.supervised import Trial

MOST_KEPT_BYTES = 1e9
"""Training tokens that fit in this are computed once. Otherwise the encoder runs in every epoch."""


def classifier_for(width: int, classes: int, settings: AttentiveSettings) -> AttentiveClassifier:
    heads = settings.heads or math.gcd(width, usual_heads(width))
    if width % heads:
        raise StudyError(
            f"The encoder's tokens are {width} wide, which {heads} heads cannot share. Set "
            "probes.attentive.heads to auto."
        )
    return AttentiveClassifier(width, heads, settings.depth, classes)


class _Grid(nn.Module):
    """The frozen encoder is no part of it, and so of no checkpoint."""

    merits: Tensor
    """[trials, epochs]."""
    class_weights: Tensor
    _recomputes = False

    def __init__(
        self,
        first: AttentiveClassifier,
        trials: Sequence[Trial],
        class_weights: np.ndarray,
        encode: Callable[[Tensor], Tensor],
    ) -> None:
        super().__init__()
        self.live = nn.ModuleList(copy.deepcopy(first) for _ in trials)
        self.best, self._encode = first.requires_grad_(False), encode
        shape = len(trials), trials[0].epochs
        self.merits = nn.Buffer(torch.full(shape, -math.inf, dtype=torch.float64))
        self.class_weights = nn.Buffer(torch.tensor(class_weights).float(), persistent=False)

    def set_grad_checkpointing(self) -> None:
        """The backward pass then holds the activations of one classifier at a time."""
        self._recomputes = True

    def _classify(self, classifier: nn.Module, tokens: Tensor) -> Tensor:
        if self._recomputes:
            return checkpoint(classifier, tokens, use_reentrant=False, preserve_rng_state=False)
        return classifier(tokens)

    def forward(self, inputs: Tensor, target: Tensor) -> Tensor:
        """`inputs` are tokens [B, N, D], or uint8 clips [B, T, S, S, 3]."""
        tokens = inputs if inputs.is_floating_point() else self._encode(inputs)
        logits = torch.stack([self._classify(each, tokens) for each in self.live]).float()
        if target.ndim > 1:
            return label_loss(logits, target)[None]
        each = functional.cross_entropy(logits.mT, target.expand(len(logits), -1), reduction="none")
        return (each * self.class_weights[target]).mean()[None]


class AttentiveRecipe(Recipe):
    model: _Grid
    unit, has_static_shapes = "samples", False
    if_diverging = "Lower learning_rate, or set precision: float32, under probes.attentive."

    def __init__(
        self,
        encoder: ClipEncoder,
        clips: Mapping[str, list[VideoClips]],
        target: np.ndarray,
        classes: int,
        settings: AttentiveSettings,
        trials: Sequence[Trial],
        threads: int = 1,
    ) -> None:
        """`clips` is by split, and `target` has the labels of those in train."""
        self._encoder, self._clips, self._target = encoder.requires_grad_(False), clips, target
        self._trials, self._precision, self._threads = trials, settings.precision, threads
        self._sampler = sampler_of(clips["train"], settings.batch_size, trials[0].seed)
        self.batch_size, self.batches = settings.batch_size, self._batch
        self._steps_per_epoch = math.ceil(len(target) / self.batch_size)
        self.steps = settings.epochs * self._steps_per_epoch
        store, positions, _ = clips["train"][0]
        self._frames, side = positions.shape[1], encoder.size or store.info.size
        blank = torch.zeros(self._frames, side, side, 3, dtype=torch.uint8)
        _, count, width = encoder.tokens(blank, torch.arange(self._frames)[None]).shape
        self.keeps_tokens = 4 * len(target) * count * width <= MOST_KEPT_BYTES
        weights = np.ones(classes)
        if settings.balanced and target.ndim == 1:
            counts = np.bincount(target, minlength=classes)
            weights = len(target) / np.count_nonzero(counts) / np.maximum(counts, 1)
        torch.manual_seed(trials[0].seed)
        self.model = _Grid(classifier_for(width, classes, settings), trials, weights, self._encode)

    def optimiser(self) -> torch.optim.Optimizer:
        self._encoder.to(self.model.merits.device)
        groups = [
            {"params": classifier.parameters(), "weight_decay": trial.weight_decay}
            for classifier, trial in zip(self.model.live, self._trials, strict=True)
        ]
        return torch.optim.AdamW(groups, fused=True)

    def learning_rate(self, step: int) -> float:
        """As a share of each trial's own."""
        return cosine(step / self.steps, 1, 0)

    def _encode(self, clips: Tensor) -> Tensor:
        index = torch.arange(clips.shape[:2].numel(), device=clips.device).view(clips.shape[:2])
        return self._encoder.tokens(clips.flatten(0, 1), index).float()

    def _read(self, split: str, read: Callable[[Tensor], Tensor]) -> np.ndarray:
        """`read` of the tokens of the split's samples."""
        read_out = ReadOut(self._encoder, lambda *clips: read(self._encoder.tokens(*clips).float()))
        encoder = DeviceEncoder(read_out, self.model.merits.device, self._precision)
        batch_size = max(1, FRAMES_AT_ONCE // self._frames)
        videos = embed_videos(encoder, self._clips[split], batch_size, self._threads)
        return np.concatenate([each for (each,) in videos])

    @cached_property
    def _tokens(self) -> np.ndarray:
        return self._read("train", lambda tokens: tokens)

    def _batch(self, step: int, positions: range, canvas: Canvas = PLAIN) -> dict[str, np.ndarray]:
        items = self._sampler.items(step, positions)
        if self.keeps_tokens:
            return {"inputs": self._tokens[items], "target": self._target[items]}
        frames, size = self._sampler.images(items, canvas), self._encoder.size
        if size and size != frames.shape[1]:
            frames = np.stack([resize(frame, size) for frame in frames])
        clips = frames.reshape(len(items), -1, *frames.shape[1:])
        return {"inputs": clips, "target": self._target[items]}

    def update(self, optimiser: Update, step: int) -> None:
        for group, trial in zip(optimiser.param_groups, self._trials, strict=True):
            group["lr"] *= trial.learning_rate
        optimiser.step()
        epochs_done, rest = divmod(step + 1, self._steps_per_epoch)
        if rest:
            return
        grid = self.model
        logits = self._read("val", lambda tokens: torch.stack([c(tokens) for c in grid.live], 1))
        for number, trial in enumerate(self._trials):
            merit = trial.merit(logits[:, number])
            if merit > grid.merits.max():
                grid.best.load_state_dict(grid.live[number].state_dict())
            grid.merits[number, epochs_done - 1] = -math.inf if math.isnan(merit) else merit

    def logits(self, split: str) -> np.ndarray:
        return self._read(split, self.model.best)


def fit(samples: Samples, settings: AttentiveSettings, workplace: Workplace) -> Fit:
    team, card = Team(choose_device(workplace.device, workplace.gpus)), read_card(workplace.encoder)
    if "tokens" not in card.offers:
        raise CannotFit("the encoder has no tokens")
    options = loop_options(workplace.compute, settings.precision, team.device, workplace.threads)
    train, trials = training_samples(samples), trials_of(settings, samples, workplace.seed)
    clips = {split: clips_of(samples.of(split), card) for split in set(samples.table["split"])}
    clips["train"] = clips_of(train, card)
    encoder, target = open_encoder(workplace.encoder, workplace.plugin), as_targets(train)
    recipe = AttentiveRecipe(
        encoder, clips, target, len(samples.classes), settings, trials, options.workers
    )
    if recipe.keeps_tokens:
        options = replace(options, workers=0)  # There is nothing to decode.
    if options.workers:
        read_ahead([each.store.path for each in clips["train"]])
    finish(recipe, workplace.folder, team, options)
    return chosen_fit(samples, zip(trials, recipe.model.merits, strict=True), recipe.logits)
