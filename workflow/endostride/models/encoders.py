"""Any stored encoder as one kind of module. An image is a clip of one frame."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from endostride.config.sources import PluginOptions
from endostride.errors import StudyError
from endostride.formats.damage import reading
from endostride.formats.encoder import WEIGHTS, EncoderCard, read_card
from endostride.formats.weights import verify_weights
from endostride.models.foreign import load_exactly
from endostride.models.from_transformers import Pooled
from endostride.models.image_vit import ImageViT, seeded_image_vit
from endostride.models.plugin_network import plugin_network, weights_checksum
from endostride.models.public import layers_of, load_public_model, tokens_of
from endostride.models.video_vit import VideoViT, seeded_video_vit

_FRAMES_AT_ONCE = 128


class ClipEncoder(nn.Module):
    network: nn.Module
    size: int | None = None
    """The side of the frames that it takes, in pixels; None if it takes any."""
    frames: int | None = None
    """How many frames a clip must have; None if any number will do."""

    def forward(self, clips: Tensor) -> Tensor:
        """uint8 RGB [B, T, 3, H, W] to float32 [B, D]. Frames are squashed to `size`."""
        if clips.dtype != torch.uint8 or clips.ndim != 5 or clips.shape[2] != 3:
            raise ValueError(
                f"Give uint8 clips [B, T, 3, H, W], not {clips.dtype} {list(clips.shape)}."
            )
        if self.frames not in (None, clips.shape[1]):
            raise ValueError(
                f"This encoder takes clips of {self.frames} frames, not {clips.shape[1]}."
            )
        frames = clips.flatten(0, 1)
        if self.size and frames.shape[2:] != (self.size, self.size):
            resized = functional.interpolate(
                frames.float(), self.size, mode="bilinear", antialias=True
            )
            frames = resized.round().byte()
        index = torch.arange(len(frames), device=clips.device).view(clips.shape[:2])
        return self.embed(frames.permute(0, 2, 3, 1), [index])[0]

    def embed(self, frames: Tensor, clips: Sequence[Tensor]) -> list[Tensor]:
        """`frames` is uint8 [U, size, size, 3] and each of `clips` holds indices [B, T] into it,
        so that overlapping clips share their frames. Gives float32 [B, D] for each."""
        raise NotImplementedError

    def tokens(self, frames: Tensor, clips: Tensor) -> Tensor:
        """As `embed` for one set of clips, but before pooling: [B, N, D]."""
        raise NotImplementedError

    def layers(self, frames: Tensor, clips: Tensor) -> list[Tensor]:
        """As `embed` for one set of clips, but from each block. The last is the usual embedding."""
        raise NotImplementedError


class VideoClipEncoder(ClipEncoder):
    network: VideoViT

    def __init__(self, network: VideoViT) -> None:
        super().__init__()
        self.network, self.size = network, network.architecture.size
        self.frames = network.architecture.frames

    def embed(self, frames: Tensor, clips: Sequence[Tensor]) -> list[Tensor]:
        return [self.network(frames[index]) for index in clips]

    def tokens(self, frames: Tensor, clips: Tensor) -> Tensor:
        return self.network.tokens(frames[clips])

    def layers(self, frames: Tensor, clips: Tensor) -> list[Tensor]:
        return self.network.layers(frames[clips])


class ImageClipEncoder(ClipEncoder):
    """A clip is the mean of its frames' features."""

    size: int
    mean: Tensor
    std: Tensor

    def __init__(self, network: nn.Module, card: EncoderCard) -> None:
        super().__init__()
        assert card.image_size
        self.network, self.size = network, card.image_size
        self.register_buffer("mean", 255 * torch.tensor(card.mean), persistent=False)
        self.register_buffer("std", 255 * torch.tensor(card.std), persistent=False)

    def _standardised(self, frames: Tensor) -> Iterator[Tensor]:
        for part in frames.split(_FRAMES_AT_ONCE):
            yield ((part - self.mean) / self.std).permute(0, 3, 1, 2)

    def embed(self, frames: Tensor, clips: Sequence[Tensor]) -> list[Tensor]:
        features = torch.cat([self.network(part).float() for part in self._standardised(frames)])
        return [features[index].mean(dim=1) for index in clips]

    def tokens(self, frames: Tensor, clips: Tensor) -> Tensor:
        """Those of all the clip's frames, joined."""
        parts = [tokens_of(self.network, part) for part in self._standardised(frames)]
        return torch.cat(parts)[clips].flatten(1, 2)

    def layers(self, frames: Tensor, clips: Tensor) -> list[Tensor]:
        parts = [layers_of(self.network, part) for part in self._standardised(frames)]
        return [torch.cat(each).float()[clips].mean(dim=1) for each in zip(*parts, strict=True)]


class PublicVideoEncoder(ClipEncoder):
    network: Pooled
    mean: Tensor
    std: Tensor

    def __init__(self, network: Pooled, card: EncoderCard) -> None:
        super().__init__()
        self.network, self.size, self.frames = network, card.image_size, card.frames
        self.mean, self.std = (
            nn.Buffer(255 * torch.tensor(each), persistent=False) for each in (card.mean, card.std)
        )

    def _standardised(self, frames: Tensor, clips: Tensor) -> Tensor:
        return ((frames[clips] - self.mean) / self.std).permute(0, 1, 4, 2, 3)

    def embed(self, frames: Tensor, clips: Sequence[Tensor]) -> list[Tensor]:
        return [self.network(self._standardised(frames, index)).float() for index in clips]

    def tokens(self, frames: Tensor, clips: Tensor) -> Tensor:
        return self.network.tokens(self._standardised(frames, clips))

    def layers(self, frames: Tensor, clips: Tensor) -> list[Tensor]:
        return self.network.layers(self._standardised(frames, clips))


class ReadOut(ClipEncoder):
    """Gives something other than the embedding, wherever an encoder is run."""

    def __init__(self, encoder: ClipEncoder, read: Callable[[Tensor, Tensor], Tensor]) -> None:
        """`read` takes the frames and one set of clips."""
        super().__init__()
        self.network, self.size, self.frames = encoder, encoder.size, encoder.frames
        self._read = read

    def embed(self, frames: Tensor, clips: Sequence[Tensor]) -> list[Tensor]:
        return [self._read(frames, index).float() for index in clips]


class EveryLayer(ReadOut):
    """All blocks' embeddings, side by side."""

    def __init__(self, encoder: ClipEncoder) -> None:
        def read(frames: Tensor, clips: Tensor) -> Tensor:
            layers = encoder.layers(frames, clips)
            self.widths[:] = [each.shape[1] for each in layers]
            return torch.cat(layers, dim=1)

        super().__init__(encoder, read)
        self.widths: list[int] = []
        """Known once it has run."""


class PluginEncoder(ClipEncoder):
    """A user's module with the signature of `ClipEncoder.forward`."""

    def __init__(self, options: PluginOptions, expected_weights: str | None = None) -> None:
        """`expected_weights` is the checksum that the module's weights must have."""
        super().__init__()
        self.network = plugin_network(options)
        self.name = options.kind
        if expected_weights and weights_checksum(self.network) != expected_weights:
            raise StudyError(
                f"{self.name} now has other weights than when the study was last started, so its "
                "features would not match the stored ones. Put its files back as they were, or run "
                "the study again. If nothing has changed, this machine draws other random numbers: "
                "save the weights to a file, and load them from that."
            )

    def embed(self, frames: Tensor, clips: Sequence[Tensor]) -> list[Tensor]:
        results = [self.network(frames[index].permute(0, 1, 4, 2, 3)).float() for index in clips]
        if results[0].ndim != 2 or len(results[0]) != len(clips[0]):
            raise StudyError(
                f"{self.name} gave the shape {list(results[0].shape)}. Return [clips, width]."
            )
        return results


def build_network(card: EncoderCard) -> VideoViT | ImageViT:
    """With the weights that training under the card's seed starts from."""
    with torch.random.fork_rng(devices=[]):
        if card.architecture:
            return seeded_video_vit(card.architecture, card.seed or 0)
        assert card.image_architecture
        return seeded_image_vit(card.image_architecture, card.seed or 0)


def open_encoder(folder: Path, plugin: str | None = None) -> ClipEncoder:
    """Folders get shared, so one that names a plug-in opens only if `plugin` names it too."""
    card = read_card(folder)
    if card.plugin and card.plugin.kind != plugin:
        raise StudyError(
            f"{folder} would run the code {card.plugin.kind}, so it is not opened. If you trust "
            f'that code, name it yourself: kind: "{card.plugin.kind}" under encoders, plugin= in '
            "load_encoder, or --plugin on the command line."
        )
    verify_weights(folder)
    return encoder_of(card, folder)


def encoder_of(card: EncoderCard, folder: Path) -> ClipEncoder:
    """The caller vouches for the card."""
    if card.kind in ("timm", "huggingface"):
        return as_clip_encoder(load_public_model(card, folder), card)
    if card.plugin:
        return PluginEncoder(card.plugin, card.plugin_weights).eval()
    if card.kind == "colour":
        raise StudyError(f"{folder} holds colour statistics, which are no network. Name another.")
    network = build_network(card)
    if card.kind != "untrained":
        with reading(folder / WEIGHTS, SafetensorError):
            weights = load_file(folder / WEIGHTS)
        load_exactly(network, weights, str(folder / WEIGHTS))
    return as_clip_encoder(network, card)


def as_clip_encoder(network: nn.Module, card: EncoderCard) -> ClipEncoder:
    if isinstance(network, VideoViT):
        return VideoClipEncoder(network).eval()
    if isinstance(network, Pooled) and card.frames:
        return PublicVideoEncoder(network, card).eval()
    return ImageClipEncoder(network, card).eval()
