"""Runs a frozen encoder over samples, and yields their grids of tokens a batch at a time."""

from collections.abc import Iterator

import numpy as np

from endostride.data.embedding import embed_videos
from endostride.errors import NoGrid
from endostride.formats.encoder import read_card
from endostride.models.encoders import ReadOut, open_encoder
from endostride.probes import CannotFit, FitEnvironment
from endostride.probes.frames import clips_of
from endostride.progress import Progress
from endostride.tasks.samples import Samples
from endostride.training.devices import choose_device
from endostride.training.inference import DeviceEncoder


class GridReader:
    """The encoder of one fit, on its device."""

    def __init__(self, environment: FitEnvironment) -> None:
        self.encoder = open_encoder(environment.encoder, environment.plugin)
        device = choose_device(environment.device, environment.gpus)
        self._embedder = DeviceEncoder(ReadOut(self.encoder, self.encoder.grid), device)
        self._card = read_card(environment.encoder)
        self._batch_size = environment.compute.embed_batch_size
        self._threads = environment.threads if device.type == "cuda" else 1

    def batches(self, samples: Samples) -> Iterator[np.ndarray]:
        """Yields float32 [B, rows, columns, D], in the order of the samples."""
        size = self._batch_size
        # Each batch counts as a video, so that no more than one is held at a time.
        batches = [
            clips._replace(positions=clips.positions[first : first + size])
            for clips in clips_of(samples, self._card)
            for first in range(0, len(clips.positions), size)
        ]
        progress = Progress("frames", len(samples))
        try:
            for (grids,) in embed_videos(self._embedder, batches, size, self._threads, progress):
                yield grids
        except NoGrid as reason:
            raise CannotFit(f"the encoder cannot tell where a finding is, since {reason}") from None
