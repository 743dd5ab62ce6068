"""Measures an encoder's features while it trains, since no loss shows a collapse.

The effective rank is how many directions the features use. The spread is their distance from their
mean, over their length.
"""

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
_SAMPLES = 32
_BATCH_SIZE = 8
_MEASUREMENTS_IN_A_LONG_RUN = 50
_LEAST_STEPS_APART = 50


class FeatureWatch:
    """Measures the features of the same training samples each time, spread evenly over videos."""

    def __init__(self, network: nn.Module, card: EncoderCard, stores: Sequence[FrameStore]) -> None:
        """`card` says which input `network` takes, and `stores` hold the videos' frames."""
        self._network = network
        self._card = card
        self._clips = _evenly_spread_clips(card, stores)

    @staticmethod
    def is_due(done: int, steps: int) -> bool:
        """Tells whether to measure once `done` of a run's `steps` are done."""
        interval = max(steps // _MEASUREMENTS_IN_A_LONG_RUN, _LEAST_STEPS_APART)
        return done == steps or done % interval == 0

    def __call__(self, device: torch.device, precision: str) -> tuple[float, float]:
        """Returns the effective rank and the spread. They are NaN if the weights have diverged."""
        if not all(weight.isfinite().all() for weight in self._network.parameters()):
            return np.nan, np.nan
        # Wrapping the network puts all of its modules in eval mode.
        modes = {module: module.training for module in self._network.modules()}
        encoder = DeviceEncoder(as_clip_encoder(self._network, self._card), device, precision)
        vectors = np.concatenate(list(embed_videos(encoder, self._clips, _BATCH_SIZE)))
        for module, was_training in modes.items():
            module.training = was_training
        return effective_rank(vectors), spread(vectors)


def _evenly_spread_clips(card: EncoderCard, stores: Sequence[FrameStore]) -> list[VideoClips]:
    """Returns `_SAMPLES` clips, evenly spaced as if the videos were equally long and in a row."""
    stores = [store for store in stores if store.gaps != ((0, len(store)),)]
    places = (np.arange(_SAMPLES) + 0.5) * len(stores) / _SAMPLES
    video_of_sample, share_of_video = np.divmod(places, 1)
    clips = []
    for video in np.unique(video_of_sample):
        store = stores[int(video)]
        grid = encoder_grid(card, store, frames=1, stride=1, hop=1, trailing=True)
        shares = share_of_video[video_of_sample == video]
        last_frames = grid.centres[(shares * len(grid.centres)).astype(int)]
        clips.append(VideoClips(store, grid.positions(last_frames)))
    return clips
