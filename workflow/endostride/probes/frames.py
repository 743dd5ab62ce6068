"""What the probes that run the encoder themselves share: their samples' frames."""

from endostride.data.clips import encoder_grid
from endostride.data.embedding import VideoClips
from endostride.data.sampling import ImageSampler
from endostride.formats.encoder import EncoderCard
from endostride.formats.frames import FrameStore
from endostride.tasks.samples import Samples

FRAMES_AT_ONCE = 128


def clips_of(samples: Samples, card: EncoderCard) -> list[VideoClips]:
    clips, s = [], samples.sampling
    for name, rows in samples.by_video().items():
        store = FrameStore(samples.stores[name])
        grid = encoder_grid(card, store, s.frames, s.stride, s.hop, s.trailing, s.trailing_stride)
        clips.append(VideoClips(store, grid.positions(samples.table["centre"].to_numpy()[rows])))
    return clips


def sampler_of(clips: list[VideoClips], batch_size: int, seed: int) -> ImageSampler:
    stores, positions, _ = zip(*clips, strict=True)
    return ImageSampler(stores, positions, batch_size, seed)
