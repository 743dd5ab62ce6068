"""Any stored encoder as one kind of module. An image is a clip of one frame."""

from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from endostride.errors import StudyError
from endostride.formats.encoder import WEIGHTS, EncoderCard, read_card
from endostride.models.image_vit import ImageViT, seeded_image_vit
from endostride.models.public import load_public_model
from endostride.models.video_vit import VideoViT, seeded_video_vit


class ClipEncoder(nn.Module):
    network: nn.Module
    size: int
    """The side of the frames that it takes, in pixels."""

    def embed(self, frames: Tensor, clips: Sequence[Tensor]) -> list[Tensor]:
        """`frames` is uint8 [U, size, size, 3] and each of `clips` holds indices [B, T] into it,
        so that overlapping clips share their frames. Gives float32 [B, D] for each."""
        raise NotImplementedError


class VideoClipEncoder(ClipEncoder):
    def __init__(self, network: VideoViT) -> None:
        super().__init__()
        self.network, self.size = network, network.architecture.size

    def embed(self, frames: Tensor, clips: Sequence[Tensor]) -> list[Tensor]:
        return [self.network(frames[index]) for index in clips]


class ImageClipEncoder(ClipEncoder):
    """A clip is the mean of its frames' features."""

    mean: Tensor
    std: Tensor

    def __init__(self, network: nn.Module, card: EncoderCard) -> None:
        super().__init__()
        assert card.image_size
        self.network, self.size = network, card.image_size
        self.register_buffer("mean", 255 * torch.tensor(card.mean), persistent=False)
        self.register_buffer("std", 255 * torch.tensor(card.std), persistent=False)

    def features(self, frames: Tensor) -> Tensor:
        """uint8 [U, size, size, 3] to float32 [U, D]."""
        return self.network(((frames - self.mean) / self.std).permute(0, 3, 1, 2)).float()

    def embed(self, frames: Tensor, clips: Sequence[Tensor]) -> list[Tensor]:
        features = torch.cat([self.features(part) for part in frames.split(128)])
        return [features[index].mean(dim=1) for index in clips]


def build_network(card: EncoderCard) -> VideoViT | ImageViT:
    """With the weights that training under the card's seed starts from."""
    with torch.random.fork_rng(devices=[]):
        if card.architecture:
            return seeded_video_vit(card.architecture, card.seed or 0)
        assert card.image_architecture
        return seeded_image_vit(card.image_architecture, card.seed or 0)


def open_encoder(folder: Path) -> ClipEncoder:
    card = read_card(folder)
    if card.kind in ("timm", "huggingface"):
        return ImageClipEncoder(load_public_model(card, folder), card).eval()
    if card.kind == "colour":
        raise StudyError(f"{folder} holds colour statistics, which are no network. Name another.")
    network = build_network(card)
    if card.kind != "untrained":
        network.load_state_dict(load_file(folder / WEIGHTS))
    if isinstance(network, VideoViT):
        return VideoClipEncoder(network).eval()
    return ImageClipEncoder(network, card).eval()
