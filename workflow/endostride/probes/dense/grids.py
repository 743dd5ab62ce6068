"""Yields the grids of tokens that a frozen encoder gives for samples, a batch at a time.

The encoder runs only on the samples whose grids no earlier fit has kept.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from endostride.data.embedding import VideoClips, embed_videos
from endostride.errors import NoGrid
from endostride.formats.encoder import read_card
from endostride.formats.kept_frames import keep_frames
from endostride.formats.origins import Origin, settled_precision
from endostride.probes import CannotFit, FitEnvironment
from endostride.probes.dense.kept_grids import KeptGrids
from endostride.probes.frames import clips_of
from endostride.progress import Progress
from endostride.tasks.samples import Samples

if TYPE_CHECKING:
    from endostride.models.encoders import ClipEncoder


class GridReader:
    """The encoder of one fit. It is loaded only if a grid is missing, as that is slow."""

    def __init__(self, environment: FitEnvironment) -> None:
        self._environment = environment
        self._card = read_card(environment.encoder)
        self._kept = KeptGrids(environment.grids, 1e9 * environment.compute.grids_gb)

    @cached_property
    def _encoder(self) -> "ClipEncoder":
        from endostride.models.encoders import open_encoder

        return open_encoder(self._environment.encoder, self._environment.plugin)

    @property
    def taken_from(self) -> str:
        """Says where in the encoder the grids are from, such as "the last block"."""
        return self._kept.taken_from or self._encoder.grid_origin

    def batches(self, samples: Samples) -> Iterator[np.ndarray]:
        """Yields float32 [B, rows, columns, D], in the order of the samples."""
        size = self._environment.compute.embed_batch_size
        batches = [batch for clips in clips_of(samples, self._card) for batch in clips.pieces(size)]
        are_kept = [self._kept.has(batch) for batch in batches]
        missing = [
            batch._replace(positions=batch.positions[~is_kept])
            for batch, is_kept in zip(batches, are_kept, strict=True)
            if not is_kept.all()
        ]
        computed = self._computed(missing)
        for batch, is_kept in zip(batches, are_kept, strict=True):
            new = iter(() if is_kept.all() else next(computed))
            grids = [
                self._kept.read(batch.store.path, clip) if kept else next(new)
                for clip, kept in zip(batch.positions, is_kept, strict=True)
            ]
            yield np.stack(grids)

    def _computed(self, batches: Sequence[VideoClips]) -> Iterator[np.ndarray]:
        """Runs the encoder over the batches, and keeps their grids."""
        from endostride.probes.dense.read_out import GridReadOut
        from endostride.training.devices import choose_device, precision_on
        from endostride.training.inference import DeviceEncoder

        environment = self._environment
        device = choose_device(environment.device, environment.gpus)
        precision = precision_on(device, "auto")
        if environment.grids:
            precision = settled_precision([environment.grids], precision)
        threads = environment.threads if device.type == "cuda" else 1
        size = environment.compute.embed_batch_size
        progress = Progress("frames", sum(len(batch.positions) for batch in batches))
        try:
            read_out = GridReadOut(self._encoder, with_embeddings=bool(environment.embeddings))
            embedder = DeviceEncoder(read_out, device, precision)
            # Each batch counts as a video, so that no more than one is held at a time.
            results = embed_videos(embedder, batches, size, threads, progress)
            for batch, joined in zip(batches, results, strict=True):
                grids, embeddings = read_out.parts(joined)
                self._kept.add(batch, grids, self._encoder.grid_origin)
                if embeddings is not None:
                    self._leave_embeddings(batch, embeddings, precision)
                yield grids
        except NoGrid as reason:
            raise CannotFit(f"the encoder cannot tell where a finding is, since {reason}") from None

    def _leave_embeddings(self, batch: VideoClips, embeddings: np.ndarray, precision: str) -> None:
        """Keeps the frames' usual embeddings, so that other tasks need not compute them."""
        assert self._environment.embeddings
        root, weights = self._environment.embeddings
        origin = Origin(made_from=weights, precision=precision)
        keep_frames(root, origin, batch.store, batch.positions[:, -1], embeddings)
