"""Finds the frames of each sample, for the probes that run the encoder themselves."""

from endostride.data.clips import encoder_grid
from endostride.data.embedding import VideoClips
from endostride.data.sampling import ImageSampler
from endostride.formats.encoder import EncoderCard
from endostride.formats.frames import FrameStore
from endostride.tasks.samples import Samples

FRAMES_AT_ONCE = 128
"""How many frames go through the encoder in one batch, when it is not being trained."""


def clips_of(samples: Samples, card: EncoderCard) -> list[VideoClips]:
    """Returns for each store the frames that the encoder of `card` sees of its samples."""
    sampling = samples.sampling
    centres = samples.table["centre"].to_numpy()
    clips = []
    for rows in samples.by_store():
        store = FrameStore(samples.stores[samples.table["video"].iat[rows[0]]])
        grid = encoder_grid(
            card,
            store,
            sampling.frames,
            sampling.stride,
            sampling.hop,
            sampling.trailing,
            sampling.trailing_stride,
        )
        clips.append(VideoClips(store, grid.positions(centres[rows])))
    return clips


def sampler_of(clips: list[VideoClips], batch_size: int, seed: int) -> ImageSampler:
    """Returns a sampler that draws shuffled training batches from these clips."""
    stores, positions = zip(*clips, strict=True)
    return ImageSampler(stores, positions, batch_size, seed)
