"""Applies a trained attentive probe to new clips, and tells where in the frame it attends."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from endostride.errors import StudyError
from endostride.formats.encoder import CHECKPOINTS
from endostride.models.encoders import ClipEncoder, ReadOut, VideoClipEncoder
from endostride.probes.attentive import AttentiveSettings
from endostride.probes.attentive.recipe import classifier_for
from endostride.training.checkpoints import newest_undamaged

_BEST_PREFIX = "model/best."


class AttentiveOutputs(NamedTuple):
    """What the encoder and its attentive probe give for N clips."""

    vectors: np.ndarray
    """[N, D], the encoder's usual embeddings."""
    logits: np.ndarray
    """[N, C]."""
    attention: np.ndarray | None
    """[N, side, side] over the clip's last frames; None if the order of the tokens is not known."""


class AttentiveReadOut(ReadOut):
    """An encoder with its attentive probe. Each vector holds all parts of `AttentiveOutputs`."""

    def __init__(self, encoder: ClipEncoder, fit: Path, settings: AttentiveSettings) -> None:
        """Loads the probe's best weights from `fit`, the folder that it was trained in."""
        super().__init__(encoder, self._read_out)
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
        self._classes, width = best["linear.weight"].shape
        self.classifier = classifier_for(width, self._classes, settings).eval()
        self.classifier.load_state_dict(best)
        self._side = 0
        """The patches along one side of a frame, or 0 while that is not known."""

    def _read_out(self, frames: Tensor, clips: Tensor) -> Tensor:
        """Returns each clip's embedding, logits and attention: [N, D + C + side * side]."""
        encoder = self.network
        assert isinstance(encoder, ClipEncoder)
        tokens = encoder.tokens(frames, clips).float()
        if isinstance(encoder, VideoClipEncoder):
            self._side = encoder.network.architecture.side
        elif not encoder.frames:  # A frame's patches come after its class token and registers.
            self._side = math.isqrt(tokens.shape[1] // clips.shape[1])
        _, weights_by_head = self.classifier.attend(tokens)
        weights = weights_by_head.mean(dim=1)
        on_last_frames = weights[:, weights.shape[1] - self._side**2 :]
        vectors = encoder.embed(frames, [clips])[0]
        return torch.cat([vectors, self.classifier(tokens), on_last_frames], dim=1)

    def parts(self, joined: np.ndarray) -> AttentiveOutputs:
        """Splits the vectors that this encoder gave into embeddings, logits and attention."""
        attention_start = joined.shape[1] - self._side**2
        logits_start = attention_start - self._classes
        vectors, logits, weights = np.split(joined, [logits_start, attention_start], axis=1)
        attention = weights.reshape(-1, self._side, self._side) if self._side else None
        return AttentiveOutputs(vectors, logits, attention)
