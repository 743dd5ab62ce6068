"""Applies a trained attentive probe to new clips, and tells where in the frame it attends."""

from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from endostride.errors import NoGrid, StudyError
from endostride.formats.encoder import CHECKPOINTS
from endostride.models.attentive import AttentiveClassifier
from endostride.models.encoders import ClipEncoder, ReadOut
from endostride.models.grids import TokenLayout
from endostride.probes.attentive import AttentiveSettings
from endostride.probes.attentive.recipe import classifier_for
from endostride.training.checkpoints import newest_undamaged

_BEST_PREFIX = "model/best."


class ProbeOutputs(NamedTuple):
    """What an encoder and its probe give for N clips."""

    vectors: np.ndarray
    """[N, D], the encoder's usual embeddings."""
    logits: np.ndarray
    """[N, C]."""
    attention: np.ndarray | None
    """[N, rows, columns] over the clip's last frame; None unless an attentive probe tells."""


def best_classifier(fit: Path, settings: AttentiveSettings) -> AttentiveClassifier:
    """Returns the probe with its best weights, from `fit`, the folder that it was trained in."""
    checkpoint = newest_undamaged(fit / CHECKPOINTS)
    if not checkpoint:
        raise StudyError(
            f"{fit} has lost the probe's weights. Delete {fit.parent}, and run the study."
        )
    _, tensors = checkpoint
    best = {
        name.removeprefix(_BEST_PREFIX): tensor
        for name, tensor in tensors.items()
        if name.startswith(_BEST_PREFIX)
    }
    classes, width = best["linear.weight"].shape
    classifier = classifier_for(width, classes, settings)
    classifier.load_state_dict(best)
    return classifier


class AttentiveReadOut(ReadOut):
    """An encoder with its attentive probe. Each vector holds all parts of `ProbeOutputs`."""

    def __init__(self, encoder: ClipEncoder, classifier: AttentiveClassifier) -> None:
        super().__init__(encoder, self._read_out)
        self.classifier = classifier.eval()

    @cached_property
    def _layout(self) -> TokenLayout | None:
        """Where the last frame is among the encoder's tokens, or None if that is not known."""
        assert isinstance(self.network, ClipEncoder)
        try:
            return self.network.token_layout
        except NoGrid:
            return None

    def _read_out(self, frames: Tensor, clips: Tensor) -> Tensor:
        """Returns each clip's embedding, logits and attention: [N, D + C + rows * columns]."""
        encoder = self.network
        assert isinstance(encoder, ClipEncoder)
        tokens = encoder.tokens(frames, clips).float()
        parts = [encoder.embed(frames, clips), self.classifier(tokens)]
        if self._layout:
            _, weights_by_head = self.classifier.attend(tokens)
            on_last_frame = self._layout.last_frame(weights_by_head.mT).mean(dim=-1)
            parts.append(on_last_frame.flatten(1))
        return torch.cat(parts, dim=1)

    def parts(self, joined: np.ndarray) -> ProbeOutputs:
        """Splits the vectors that this encoder gave into embeddings, logits and attention."""
        rows, columns = (self._layout.rows, self._layout.columns) if self._layout else (0, 0)
        attention_start = joined.shape[1] - rows * columns
        logits_start = attention_start - self.classifier.linear.out_features
        vectors, logits, weights = np.split(joined, [logits_start, attention_start], axis=1)
        attention = weights.reshape(-1, rows, columns) if self._layout else None
        return ProbeOutputs(vectors, logits, attention)
