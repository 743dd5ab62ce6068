"""The shapes of vision transformers, and the sizes that users can name, such as "small"."""

from typing import Literal, NamedTuple

from endostride.config.base import Record

PATCH = 16
"""The side of a patch, in pixels, in the models that a study builds itself."""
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
        """Returns the floating-point operations of a forward pass over that many tokens."""
        return tokens * self.depth * self.width * (24 * self.width + 4 * tokens)


class VideoArchitecture(Record):
    """The shape of a video transformer. A token is a patch of `tubelet` consecutive frames."""

    frames: int
    size: int
    tubelet: int
    patch: int
    encoder: Stack
    decoder: Stack | None = None
    final_norm: Literal["before", "after", "none"] = "before"
    """Whether the last norm comes before the mean of the tokens, or after it as in models that were
    fine-tuned."""
    norm_eps: float = 1e-6
    family: Family = "videomae"

    @property
    def slices(self) -> int:
        """Returns how many tokens a clip has along time."""
        return self.frames // self.tubelet

    @property
    def side(self) -> int:
        """Returns how many patches lie along one side of a frame."""
        return self.size // self.patch

    @property
    def tokens(self) -> int:
        """Returns how many tokens a clip has."""
        return self.slices * self.side**2


class ImageArchitecture(Record):
    """The shape of an image transformer."""

    size: int
    patch: int
    encoder: Stack
    layer_scale: bool = False
    registers: int = 0
    pre_norm: bool = False
    pools_patches: bool = False
    """Whether the patches' normalised mean replaces the class token, as in a fine-tuned MAE."""
    norm_eps: float = 1e-6

    @property
    def side(self) -> int:
        """Returns how many patches lie along one side of an image."""
        return self.size // self.patch


def whole_patches(size: int, patch: int) -> int:
    """Returns the size nearest to `size` that patches fill exactly, in pixels."""
    return max(1, round(size / patch)) * patch


class _Shape(NamedTuple):
    """A `Stack` as plain numbers, so that importing this module builds no pydantic schema."""

    width: int
    depth: int
    heads: int

    def as_stack(self) -> Stack:
        """Returns the record of this shape."""
        return Stack(width=self.width, depth=self.depth, heads=self.heads)


_ENCODERS = {
    "tiny": _Shape(width=96, depth=4, heads=3),
    "small": _Shape(width=384, depth=12, heads=6),
    "base": _Shape(width=768, depth=12, heads=12),
    "large": _Shape(width=1024, depth=24, heads=16),
}
_VIDEOMAE_DECODERS = {
    "tiny": _Shape(width=48, depth=2, heads=3),
    "small": _Shape(width=192, depth=4, heads=3),
    "base": _Shape(width=384, depth=4, heads=6),
    "large": _Shape(width=512, depth=4, heads=8),
}
_HEADS_OF_HUGE_MODELS = {1280: 16, 1408: 16, 1664: 16}
"""By width."""
_USUAL_HEAD_WIDTH = 64


def video_architecture(
    model: str, frames: int, size: int, tubelet: int = 2, family: Family = "videomae"
) -> VideoArchitecture:
    """Returns the video transformer of a named size, for `frames` frames of `size` pixels."""
    return VideoArchitecture(
        frames=frames,
        size=size,
        tubelet=tubelet,
        patch=PATCH,
        encoder=_ENCODERS[model].as_stack(),
        decoder=_VIDEOMAE_DECODERS[model].as_stack() if family == "videomae" else None,
        family=family,
    )


def image_architecture(model: str, size: int) -> ImageArchitecture:
    """Returns the image transformer of a named size, with `size` rounded to whole patches."""
    encoder = _ENCODERS[model].as_stack()
    return ImageArchitecture(size=whole_patches(size, PATCH), patch=PATCH, encoder=encoder)


def usual_heads(width: int) -> int:
    """Returns how many attention heads a transformer of that width usually has."""
    heads_by_width = {shape.width: shape.heads for shape in _ENCODERS.values()}
    heads_by_width |= _HEADS_OF_HUGE_MODELS
    return heads_by_width.get(width, max(1, width // _USUAL_HEAD_WIDTH))


def size_name(stack: Stack) -> str:
    """Returns the literature's name for a size, such as "ViT-S"; or else as in "ViT-96×4"."""
    known = {(shape.width, shape.depth): name for name, shape in _ENCODERS.items()}
    name = known.get((stack.width, stack.depth))
    if name is None or name == "tiny":  # Ours is smaller than the ViT-tiny of the literature.
        return f"ViT-{stack.width}×{stack.depth}"
    return f"ViT-{name[0].upper()}"
