"""Looks at an encoder's features while it trains, since no loss shows a collapse."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from endostride.data.clips import encoder_grid
from endostride.data.embedding import VideoClips, embed_videos
from endostride.formats.encoder import EncoderCard
from endostride.formats.frames import FrameStore
from endostride.metrics.spread import effective_rank, spread
from endostride.models.encoders import as_clip_encoder
from endostride.training.inference import DeviceEncoder

WATCHED = ("effective_rank", "spread")
_SAMPLES, _MOST_LOOKS, _LEAST_STEPS_APART = 32, 50, 50


class FeatureWatch:
    """On the same training samples each time, spread evenly over the videos."""

    def __init__(self, network: nn.Module, card: EncoderCard, stores: Sequence[FrameStore]) -> None:
        self._network, self._card, self._clips = network, card, list[VideoClips]()
        video_of, share = np.divmod((np.arange(_SAMPLES) + 0.5) * len(stores) / _SAMPLES, 1)
        for video in np.unique(video_of):
            grid = encoder_grid(card, store := stores[int(video)], 1, 1, 1, trailing=True)
            ends = grid.centres[(share[video_of == video] * len(grid.centres)).astype(int)]
            self._clips.append(VideoClips(store, grid.positions(ends)))

    @staticmethod
    def is_due(done: int, steps: int) -> bool:
        return done == steps or done % max(steps // _MOST_LOOKS, _LEAST_STEPS_APART) == 0

    def __call__(self, device: torch.device, precision: str) -> tuple[float, float]:
        """The values of WATCHED. They are NaN if the weights have diverged."""
        if not all(each.isfinite().all() for each in self._network.parameters()):
            return np.nan, np.nan
        training = {module: module.training for module in self._network.modules()}
        encoder = DeviceEncoder(as_clip_encoder(self._network, self._card), device, precision)
        vectors = np.concatenate([each for (each,) in embed_videos(encoder, self._clips, 8)])
        for module, was_training in training.items():
            module.training = was_training
        return effective_rank(vectors), spread(vectors)
