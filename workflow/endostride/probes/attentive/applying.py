"""A trained attentive probe, applied to new clips."""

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
from endostride.training.checkpoints import newest_whole

_BEST = "model/best."


class Seen(NamedTuple):
    vectors: np.ndarray
    """[N, D], the encoder's usual embeddings."""
    logits: np.ndarray
    """[N, C]."""
    attention: np.ndarray | None
    """[N, side, side] over the clip's last frames; None if the order of the tokens is not known."""


class Looking(ReadOut):
    """Its vectors are the parts of `Seen`, side by side."""

    def __init__(self, encoder: ClipEncoder, fit: Path, settings: AttentiveSettings) -> None:
        """`fit` is the folder that the probe was trained in."""
        super().__init__(encoder, self._look)
        if not (found := newest_whole(fit / CHECKPOINTS)):
            raise StudyError(
                f"{fit} has lost the probe's weights. Delete {fit.parent}, and run the study."
            )
        best = {k.removeprefix(_BEST): v for k, v in found[1].items() if k.startswith(_BEST)}
        self._classes, width = best["linear.weight"].shape
        self.classifier, self._side = classifier_for(width, self._classes, settings).eval(), 0
        self.classifier.load_state_dict(best)

    def _look(self, frames: Tensor, clips: Tensor) -> Tensor:
        encoder = self.network
        assert isinstance(encoder, ClipEncoder)
        tokens = encoder.tokens(frames, clips).float()
        if isinstance(encoder, VideoClipEncoder):
            self._side = encoder.network.architecture.side
        elif not encoder.frames:  # A frame's patches come after its class token and registers.
            self._side = math.isqrt(tokens.shape[1] // clips.shape[1])
        weights = self.classifier.attend(tokens)[1].mean(dim=1)
        last = weights[:, weights.shape[1] - self._side**2 :]
        return torch.cat([encoder.embed(frames, [clips])[0], self.classifier(tokens), last], dim=1)

    def parts(self, joined: np.ndarray) -> Seen:
        end = joined.shape[1] - self._side**2
        vectors, logits, weights = np.split(joined, [end - self._classes, end], axis=1)
        return Seen(
            vectors, logits, weights.reshape(-1, self._side, self._side) if self._side else None
        )
