"""Trains the attentive probe: its whole grid side by side, on one pass of the encoder.

A recipe tells the training loop its model, batches and updates. A trial is one learning rate and
weight decay of the grid, and its merit is the task's metric on val, signed so that more is better.
"""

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
from endostride.probes import CannotFit, Fit, FitEnvironment, training_samples
from endostride.probes.attentive import AttentiveSettings
from endostride.probes.frames import FRAMES_AT_ONCE, clips_of, sampler_of
from endostride.probes.search import as_targets, chosen_fit, finish, trials_of
from endostride.tasks.samples import Samples
from endostride.training.devices import ProcessGroup, choose_device
from endostride.training.inference import DeviceEncoder
from endostride.training.loading import read_ahead
from endostride.training.loop import loop_options
from endostride.training.recipe import Recipe, Update
from endostride.training.schedules import cosine
from endostride.training.supervised import Trial

MOST_KEPT_BYTES = 1e9
"""Training tokens that fit in this are computed once. Otherwise the encoder runs in every epoch."""
_BYTES_IN_FLOAT32 = 4


def classifier_for(width: int, classes: int, settings: AttentiveSettings) -> AttentiveClassifier:
    """Returns an untrained classifier for tokens of that width."""
    heads = settings.heads or math.gcd(width, usual_heads(width))
    if width % heads:
        raise StudyError(
            f"The encoder's tokens are {width} wide, which {heads} heads cannot share. Set "
            "probes.attentive.heads to auto."
        )
    return AttentiveClassifier(width, heads, settings.depth, classes)


def _class_weights(target: np.ndarray, classes: int, balanced: bool) -> np.ndarray:
    """Returns each class's weight [C] in the loss. The labels of a multilabel task weigh alike."""
    if not balanced or target.ndim > 1:
        return np.ones(classes)
    counts = np.bincount(target, minlength=classes)
    return len(target) / np.count_nonzero(counts) / np.maximum(counts, 1)


class _Grid(nn.Module):
    """A classifier for each trial (`live`), and a copy of the best one so far (`best`).

    The frozen encoder is no part of it, and so of no checkpoint.
    """

    merits: Tensor
    """[trials, epochs]: the merit after each epoch."""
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
        self.best = first.requires_grad_(False)
        self._encode = encode
        shape = (len(trials), trials[0].epochs)
        self.merits = nn.Buffer(torch.full(shape, -math.inf, dtype=torch.float64))
        self.class_weights = nn.Buffer(torch.tensor(class_weights).float(), persistent=False)

    def set_grad_checkpointing(self) -> None:
        """Makes the backward pass hold the activations of only one classifier at a time."""
        self._recomputes = True

    def _classify(self, classifier: nn.Module, tokens: Tensor) -> Tensor:
        if self._recomputes:
            return checkpoint(classifier, tokens, use_reentrant=False, preserve_rng_state=False)
        return classifier(tokens)

    def forward(self, inputs: Tensor, target: Tensor) -> Tensor:
        """Returns the trials' mean loss [1], on tokens [B, N, D] or uint8 clips [B, T, S, S, 3]."""
        tokens = inputs if inputs.is_floating_point() else self._encode(inputs)
        by_trial = [self._classify(classifier, tokens) for classifier in self.live]
        logits = torch.stack(by_trial).float()
        if target.ndim > 1:
            return label_loss(logits, target)[None]
        targets = target.expand(len(logits), -1)
        losses = functional.cross_entropy(logits.mT, targets, reduction="none")
        return (losses * self.class_weights[target]).mean()[None]


class AttentiveRecipe(Recipe):
    """Trains all trials of the attentive probe at once, on a frozen encoder."""

    model: _Grid
    unit = "samples"
    has_static_shapes = False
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
        seed = trials[0].seed
        self._encoder = encoder.requires_grad_(False)
        self._clips = clips
        self._target = target
        self._trials = trials
        self._precision = settings.precision
        self._threads = threads
        self._sampler = sampler_of(clips["train"], settings.batch_size, seed)
        self.batch_size = settings.batch_size
        self.batches = self._batch
        self._steps_per_epoch = math.ceil(len(target) / self.batch_size)
        self.steps = settings.epochs * self._steps_per_epoch

        # A blank clip shows how many tokens the encoder gives, and how wide they are.
        store, positions = clips["train"][0]
        self._frames = positions.shape[1]
        side = encoder.size or store.info.size
        blank = torch.zeros(self._frames, side, side, 3, dtype=torch.uint8)
        _, count, width = encoder.tokens(blank, torch.arange(self._frames)[None]).shape
        self.keeps_tokens = _BYTES_IN_FLOAT32 * len(target) * count * width <= MOST_KEPT_BYTES

        weights = _class_weights(target, classes, settings.balanced)
        torch.manual_seed(seed)
        self.model = _Grid(classifier_for(width, classes, settings), trials, weights, self._encode)

    def optimiser(self) -> torch.optim.Optimizer:
        """Returns AdamW with a group for each trial, and moves the encoder to the grid's device."""
        self._encoder.to(self.model.merits.device)
        groups = [
            {"params": classifier.parameters(), "weight_decay": trial.weight_decay}
            for classifier, trial in zip(self.model.live, self._trials, strict=True)
        ]
        return torch.optim.AdamW(groups, fused=True)

    def learning_rate(self, step: int) -> float:
        """Returns the learning rate at that step, as a share of each trial's own."""
        return cosine(step / self.steps, 1, 0)

    def _encode(self, clips: Tensor) -> Tensor:
        """Returns the tokens [B, N, D] of uint8 clips [B, T, S, S, 3]."""
        index = torch.arange(clips.shape[:2].numel(), device=clips.device).view(clips.shape[:2])
        return self._encoder.tokens(clips.flatten(0, 1), index).float()

    def _read(self, split: str, read: Callable[[Tensor], Tensor]) -> np.ndarray:
        """Applies `read` to the tokens of the split's samples, and joins what it returns."""

        def read_clips(frames: Tensor, clips: Tensor) -> Tensor:
            return read(self._encoder.tokens(frames, clips).float())

        read_out = ReadOut(self._encoder, read_clips)
        encoder = DeviceEncoder(read_out, self.model.merits.device, self._precision)
        batch_size = max(1, FRAMES_AT_ONCE // self._frames)
        videos = embed_videos(encoder, self._clips[split], batch_size, self._threads)
        return np.concatenate(list(videos))

    @cached_property
    def _tokens(self) -> np.ndarray:
        """Returns the tokens of all training samples."""
        return self._read("train", lambda tokens: tokens)

    def _batch(self, step: int, positions: range, canvas: Canvas = PLAIN) -> dict[str, np.ndarray]:
        """Returns the arguments of `_Grid.forward` for those positions of a step's batch."""
        items = self._sampler.items(step, positions)
        if self.keeps_tokens:
            return {"inputs": self._tokens[items], "target": self._target[items]}
        frames = self._sampler.images(items, canvas)
        size = self._encoder.size
        if size and size != frames.shape[1]:
            frames = np.stack([resize(frame, size) for frame in frames])
        clips = frames.reshape(len(items), -1, *frames.shape[1:])
        return {"inputs": clips, "target": self._target[items]}

    def update(self, optimiser: Update, step: int) -> None:
        """Takes a step at each trial's own learning rate, and validates after each epoch."""
        for group, trial in zip(optimiser.param_groups, self._trials, strict=True):
            group["lr"] *= trial.learning_rate
        optimiser.step()
        epochs_done, rest = divmod(step + 1, self._steps_per_epoch)
        if rest == 0:
            self._validate(epoch=epochs_done - 1)

    def _validate(self, epoch: int) -> None:
        """Records each trial's merit, and keeps the weights of one that beats all before it."""
        grid = self.model

        def classify(tokens: Tensor) -> Tensor:
            return torch.stack([classifier(tokens) for classifier in grid.live], dim=1)

        logits = self._read("val", classify)
        for number, trial in enumerate(self._trials):
            merit = trial.merit(logits[:, number])
            if merit > grid.merits.max():
                grid.best.load_state_dict(grid.live[number].state_dict())
            grid.merits[number, epoch] = -math.inf if math.isnan(merit) else merit

    def logits(self, split: str) -> np.ndarray:
        """Returns the best classifier's logits [N, C] for the samples of a split."""
        return self._read(split, self.model.best)


def fit(samples: Samples, settings: AttentiveSettings, environment: FitEnvironment) -> Fit:
    """Trains the grid, and returns the scores of the trial and epoch that did best on val."""
    team = ProcessGroup(choose_device(environment.device, environment.gpus))
    card = read_card(environment.encoder)
    if "tokens" not in card.offers:
        raise CannotFit("the encoder has no tokens")
    options = loop_options(
        environment.compute, settings.precision, team.device, environment.threads
    )
    train = training_samples(samples)
    trials = trials_of(settings, samples, environment.seed)
    clips = {split: clips_of(samples.of(split), card) for split in set(samples.table["split"])}
    clips["train"] = clips_of(train, card)
    encoder = open_encoder(environment.encoder, environment.plugin)
    target = as_targets(train)
    recipe = AttentiveRecipe(
        encoder, clips, target, len(samples.classes), settings, trials, options.workers
    )
    if recipe.keeps_tokens:
        options = replace(options, workers=0)  # There is nothing to decode.
    if options.workers:
        read_ahead([video.store.path for video in clips["train"]])
    finish(recipe, environment.folder, team, options)
    return chosen_fit(samples, zip(trials, recipe.model.merits, strict=True), recipe.logits)
