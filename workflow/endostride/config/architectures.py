"""The named model sizes."""

from typing import Literal

from endostride.config.base import Record

PATCH = 16
Family = Literal["videomae", "vjepa"]
"""Whose table of positions, and whose first weights, a video transformer has."""


class Stack(Record):
    """The size of a stack of transformer blocks."""

    width: int
    depth: int
    heads: int
    mlp: int | None = None
    """The width inside a block's MLP, unless it is four times `width`."""

    def flop(self, tokens: float) -> float:
        """Of a forward pass."""
        return tokens * self.depth * self.width * (24 * self.width + 4 * tokens)


class VideoArchitecture(Record):
    frames: int
    size: int
    tubelet: int
    patch: int
    encoder: Stack
    decoder: Stack | None = None
    final_norm: Literal["before", "after", "none"] = "before"
    """Or after the mean of the tokens, as in models that were fine-tuned."""
    norm_eps: float = 1e-6
    family: Family = "videomae"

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


class ImageArchitecture(Record):
    size: int
    patch: int
    encoder: Stack
    layer_scale: bool = False
    registers: int = 0
    pre_norm: bool = False
    pools_patches: bool = False
    """Their mean is normalised and taken in place of the class token, as in a fine-tuned MAE."""
    norm_eps: float = 1e-6

    @property
    def side(self) -> int:
        return self.size // self.patch


def whole_patches(size: int, patch: int) -> int:
    """The nearest size that patches fill exactly."""
    return max(1, round(size / patch)) * patch


# Width, depth and heads of the encoder, then of VideoMAE's decoder.
_SIZES = {
    "tiny": ((96, 4, 3), (48, 2, 3)),
    "small": ((384, 12, 6), (192, 4, 3)),
    "base": ((768, 12, 12), (384, 4, 6)),
    "large": ((1024, 24, 16), (512, 4, 8)),
}
_HEADS_OF_HUGE_MODELS = {1280: 16, 1408: 16, 1664: 16}


def video_architecture(
    model: str, frames: int, size: int, tubelet: int = 2, family: Family = "videomae"
) -> VideoArchitecture:
    encoder, decoder = (Stack(width=w, depth=d, heads=h) for w, d, h in _SIZES[model])
    return VideoArchitecture(
        frames=frames,
        size=size,
        tubelet=tubelet,
        patch=PATCH,
        encoder=encoder,
        decoder=decoder if family == "videomae" else None,
        family=family,
    )


def image_architecture(model: str, size: int) -> ImageArchitecture:
    encoder = video_architecture(model, 2, size).encoder
    return ImageArchitecture(size=whole_patches(size, PATCH), patch=PATCH, encoder=encoder)


def usual_heads(width: int) -> int:
    named = {encoder[0]: encoder[2] for encoder, _ in _SIZES.values()}
    return (named | _HEADS_OF_HUGE_MODELS).get(width, max(1, width // 64))


def size_name(stack: Stack) -> str:
    known = {(e[0], e[1]): name for name, (e, _) in _SIZES.items()}
    name = known.get((stack.width, stack.depth))
    if name is None or name == "tiny":  # Ours is smaller than the ViT-tiny of the literature.
        return f"ViT-{stack.width}×{stack.depth}"
    return f"ViT-{name[0].upper()}"
