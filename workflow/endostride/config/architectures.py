"""The named model sizes."""

from endostride.config.base import Record

PATCH = 16


class Stack(Record):
    """The size of a stack of transformer blocks."""

    width: int
    depth: int
    heads: int


class VideoArchitecture(Record):
    frames: int
    size: int
    tubelet: int
    patch: int
    encoder: Stack
    decoder: Stack

    @property
    def slices(self) -> int:
        return self.frames // self.tubelet

    @property
    def side(self) -> int:
        """Patches along one side of a frame."""
        return self.size // self.patch

    @property
    def tokens(self) -> int:
        return self.slices * self.side**2


# Width, depth and heads of the encoder, then of VideoMAE's decoder.
_SIZES = {
    "tiny": ((96, 4, 3), (48, 2, 3)),
    "small": ((384, 12, 6), (192, 4, 3)),
    "base": ((768, 12, 12), (384, 4, 6)),
    "large": ((1024, 24, 16), (512, 4, 8)),
}


def video_architecture(model: str, frames: int, size: int, tubelet: int = 2) -> VideoArchitecture:
    encoder, decoder = (Stack(width=w, depth=d, heads=h) for w, d, h in _SIZES[model])
    return VideoArchitecture(
        frames=frames, size=size, tubelet=tubelet, patch=PATCH, encoder=encoder, decoder=decoder
    )
