"""Opens any stored encoder as one kind of module, a `ClipEncoder`.

An encoder is stored as a folder with its weights and its card, the record that says what kind of
network it is and how it was made. A public model is one that timm or transformers runs, and a
plug-in is a user's own module. An image is a clip of one frame.

In shapes, B counts clips, T a clip's frames, U distinct frames, N tokens and D features.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from endostride.config.sources import PluginOptions
from endostride.errors import NoGrid, StudyError
from endostride.formats.damage import reading
from endostride.formats.encoder import WEIGHTS, EncoderCard, read_card
from endostride.formats.weights import verify_weights
from endostride.models.foreign import load_exactly
from endostride.models.from_transformers import Pooled
from endostride.models.grids import LAST_BLOCK, GridSource, TokenLayout
from endostride.models.image_vit import ImageViT, seeded_image_vit
from endostride.models.pixels import sample_frames
from endostride.models.plugin_network import plugin_network, weights_checksum
from endostride.models.public import (
    features_and_grid,
    find_grid,
    gives_both,
    grid_of,
    layers_of,
    load_public_model,
    tokens_of,
)
from endostride.models.video_vit import VideoViT, seeded_video_vit

_FRAMES_AT_ONCE = 128


class ClipEncoder(nn.Module):
    """A network that maps clips to feature vectors. A subclass implements at least `embed`."""

    network: nn.Module
    size: int | None = None
    """The side of the frames that it takes, in pixels; None if it takes any."""
    frames: int | None = None
    """How many frames a clip must have; None if any number will do."""

    def forward(self, clips: Tensor) -> Tensor:
        """Returns the float32 features [B, D] of uint8 RGB clips [B, T, 3, H, W].

        Frames are squashed to `size`.
        """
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
        return self.embed(frames.permute(0, 2, 3, 1), index)

    def embed(self, frames: Tensor, clips: Tensor) -> Tensor:
        """Returns the float32 features [B, D] of the clips.

        `frames` is uint8 [U, size, size, 3]. `clips` holds indices [B, T] into it, so that
        overlapping clips share their frames.
        """
        raise NotImplementedError

    def tokens(self, frames: Tensor, clips: Tensor) -> Tensor:
        """Returns the tokens [B, N, D] before pooling, for clips as in `embed`."""
        raise NotImplementedError

    def grid(self, frames: Tensor, clips: Tensor) -> Tensor:
        """Returns the tokens [B, rows, columns, D] of each clip's last frame, where they lie in it.

        They are float32, for clips as in `embed`. Raises NoGrid if the network has no
        such tokens.
        """
        raise NoGrid("it has no grid of tokens")

    @property
    def grid_origin(self) -> str:
        """Says where `grid` is taken from, such as "the last block" or "stage 3 of 4"."""
        return LAST_BLOCK

    @property
    def token_layout(self) -> TokenLayout:
        """Says where a clip's last frame is among its `tokens`. Raises NoGrid if unknown."""
        raise NoGrid("the order of its tokens is not known")

    def layers(self, frames: Tensor, clips: Tensor) -> list[Tensor]:
        """Returns the features [B, D] after each block, for clips as in `embed`.

        The last entry is the usual embedding.
        """
        raise NotImplementedError


class VideoClipEncoder(ClipEncoder):
    """Runs our own video transformer, which standardises the pixels itself."""

    network: VideoViT

    def __init__(self, network: VideoViT) -> None:
        super().__init__()
        self.network = network
        self.size = network.architecture.size
        self.frames = network.architecture.frames

    def embed(self, frames: Tensor, clips: Tensor) -> Tensor:
        """Returns the mean token [B, D] of each clip."""
        return self.network(frames[clips])

    def tokens(self, frames: Tensor, clips: Tensor) -> Tensor:
        """Returns a token for each tubelet of the clips, [B, N, D]."""
        return self.network.tokens(frames[clips])

    def grid(self, frames: Tensor, clips: Tensor) -> Tensor:
        """Returns the tokens [B, rows, columns, D] of the tubelets that hold the last frame."""
        return self.token_layout.last_frame(self.tokens(frames, clips)).float()

    @property
    def token_layout(self) -> TokenLayout:
        """Says where the last tubelets are among `tokens`."""
        side = self.network.architecture.side
        return TokenLayout(side, side)

    def layers(self, frames: Tensor, clips: Tensor) -> list[Tensor]:
        """Returns the mean token [B, D] after each block."""
        return self.network.layers(frames[clips])


class _StandardisingEncoder(ClipEncoder):
    """The base of encoders whose network takes pixels standardised by its card's mean and SD."""

    size: int
    mean: Tensor
    std: Tensor

    def __init__(self, network: nn.Module, card: EncoderCard) -> None:
        super().__init__()
        assert card.image_size
        self.network = network
        self.size = card.image_size
        self.register_buffer("mean", 255 * torch.tensor(card.mean), persistent=False)
        self.register_buffer("std", 255 * torch.tensor(card.std), persistent=False)

    @cached_property
    def _grid_source(self) -> GridSource:
        """Where the network's grid is. It is found once, on a blank image or clip."""
        leading = (1, self.frames) if self.frames else (1,)
        return find_grid(self.network, self.mean.new_zeros(*leading, 3, self.size, self.size))

    @property
    def grid_origin(self) -> str:
        """Says where `grid` is taken from. Raises NoGrid if there is none."""
        return self._grid_source.origin

    @property
    def token_layout(self) -> TokenLayout:
        """Says where a clip's last frame is among its `tokens`. Raises NoGrid if unknown."""
        return self._grid_source.layout or super().token_layout


class ImageClipEncoder(_StandardisingEncoder):
    """Runs an image network on every frame. A clip's features are the mean of its frames'."""

    def _standardised(self, frames: Tensor) -> Iterator[Tensor]:
        """Yields the standardised frames in batches [at most _FRAMES_AT_ONCE, 3, H, W]."""
        for part in frames.split(_FRAMES_AT_ONCE):
            yield ((part - self.mean) / self.std).permute(0, 3, 1, 2)

    def embed(self, frames: Tensor, clips: Tensor) -> Tensor:
        """Returns the features [B, D] of the clips. Each frame is run only once."""
        features = torch.cat([self.network(part).float() for part in self._standardised(frames)])
        return features[clips].mean(dim=1)

    def tokens(self, frames: Tensor, clips: Tensor) -> Tensor:
        """Returns the tokens of all of a clip's frames, joined to [B, N, D]."""
        parts = [tokens_of(self.network, part) for part in self._standardised(frames)]
        return torch.cat(parts)[clips].flatten(1, 2)

    def grid(self, frames: Tensor, clips: Tensor) -> Tensor:
        """Returns the grid [B, rows, columns, D] of each clip's last frame. No other is run."""
        batches = self._standardised(frames[clips[:, -1]])
        grids = [grid_of(self.network, self._grid_source, batch) for batch in batches]
        return torch.cat(grids).float()

    @cached_property
    def gives_features_with_grid(self) -> bool:
        """Whether one pass can give both. Raises NoGrid if the network has no grid."""
        sample = sample_frames(self.size).permute(0, 2, 3, 1).to(self.mean.device)
        return gives_both(self.network, self._grid_source, next(self._standardised(sample)))

    def features_and_grid(self, frames: Tensor, clips: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the features [B, D] and the grid of each clip's last frame, from one pass."""
        batches = self._standardised(frames[clips[:, -1]])
        both = [features_and_grid(self.network, self._grid_source, batch) for batch in batches]
        features, grids = zip(*both, strict=True)
        return torch.cat(features).float(), torch.cat(grids).float()

    def layers(self, frames: Tensor, clips: Tensor) -> list[Tensor]:
        """Returns the features [B, D] after each block, averaged over a clip's frames."""
        by_batch = [layers_of(self.network, part) for part in self._standardised(frames)]
        by_layer = zip(*by_batch, strict=True)
        return [torch.cat(batches).float()[clips].mean(dim=1) for batches in by_layer]


class PublicVideoEncoder(_StandardisingEncoder):
    """Runs a video model of transformers."""

    network: Pooled

    def __init__(self, network: Pooled, card: EncoderCard) -> None:
        super().__init__(network, card)
        self.frames = card.frames

    def _standardised(self, frames: Tensor, clips: Tensor) -> Tensor:
        """Returns the clips' standardised pixels [B, T, 3, H, W]."""
        return ((frames[clips] - self.mean) / self.std).permute(0, 1, 4, 2, 3)

    def embed(self, frames: Tensor, clips: Tensor) -> Tensor:
        """Returns the model's pooled features [B, D]."""
        return self.network(self._standardised(frames, clips)).float()

    def tokens(self, frames: Tensor, clips: Tensor) -> Tensor:
        """Returns the model's last hidden state, [B, N, D]."""
        return self.network.tokens(self._standardised(frames, clips))

    def grid(self, frames: Tensor, clips: Tensor) -> Tensor:
        """Returns the tokens [B, rows, columns, D] of the time slice that holds the last frame."""
        return grid_of(self.network, self._grid_source, self._standardised(frames, clips)).float()

    def layers(self, frames: Tensor, clips: Tensor) -> list[Tensor]:
        """Returns the pooled features [B, D] after each block."""
        return self.network.layers(self._standardised(frames, clips))


class ReadOut(ClipEncoder):
    """Wraps an encoder so that code which embeds clips gets something else, such as its tokens."""

    def __init__(self, encoder: ClipEncoder, read: Callable[[Tensor, Tensor], Tensor]) -> None:
        """`read` takes the frames and the clips, and returns what replaces the embedding."""
        super().__init__()
        self.network = encoder
        self.size = encoder.size
        self.frames = encoder.frames
        self._read = read

    def embed(self, frames: Tensor, clips: Tensor) -> Tensor:
        """Returns the result of `read`, as float32."""
        return self._read(frames, clips).float()


class EveryLayer(ReadOut):
    """Gives the features of all of an encoder's blocks, side by side in one vector."""

    def __init__(self, encoder: ClipEncoder) -> None:
        def read(frames: Tensor, clips: Tensor) -> Tensor:
            layers = encoder.layers(frames, clips)
            self.widths[:] = [layer.shape[1] for layer in layers]
            return torch.cat(layers, dim=1)

        super().__init__(encoder, read)
        self.widths: list[int] = []
        """The number of features of each block. It is empty until the encoder has run."""


class PluginEncoder(ClipEncoder):
    """Runs a user's module, which has the signature of `ClipEncoder.forward`."""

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

    def embed(self, frames: Tensor, clips: Tensor) -> Tensor:
        """Returns the module's features [B, D], and checks their shape."""
        features = self.network(frames[clips].permute(0, 1, 4, 2, 3)).float()
        if features.ndim != 2 or len(features) != len(clips):
            raise StudyError(
                f"{self.name} gave the shape {list(features.shape)}. Return [clips, width]."
            )
        return features


def build_network(card: EncoderCard) -> VideoViT | ImageViT:
    """Returns the card's network, with the weights that training under its seed starts from."""
    with torch.random.fork_rng(devices=[]):
        if card.architecture:
            return seeded_video_vit(card.architecture, card.seed or 0)
        assert card.image_architecture
        return seeded_image_vit(card.image_architecture, card.seed or 0)


def open_encoder(folder: Path, plugin: str | None = None) -> ClipEncoder:
    """Returns the encoder that is stored in `folder`, after checking its weights' checksums.

    Folders get shared, so one that names a plug-in opens only if `plugin` names it too.
    """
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
    """Returns the encoder that `card` describes, in eval mode, with the weights in `folder`.

    A plug-in that the card names is run, so the caller must trust the card.
    """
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
    """Wraps `network` in the `ClipEncoder` that suits it, and puts it in eval mode."""
    if isinstance(network, VideoViT):
        return VideoClipEncoder(network).eval()
    if isinstance(network, Pooled) and card.frames:
        return PublicVideoEncoder(network, card).eval()
    return ImageClipEncoder(network, card).eval()
