"""The video transformer of VideoMAE (Tong et al., 2022) and V-JEPA (Bardes et al., 2024)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from endostride.config.architectures import VideoArchitecture
from endostride.formats.encoder import IMAGENET_MEAN, IMAGENET_STD
from endostride.models.transformer import VideoTransformer, initialise_like_vjepa


def to_tubelets(clips: Tensor, architecture: VideoArchitecture) -> Tensor:
    """[B, T, H, W, 3] to [B, N, values]. Tokens run over time, row and column; a token's values
    over frame, row, column and channel."""
    a = architecture
    cut = clips.reshape(-1, a.slices, a.tubelet, a.side, a.patch, a.side, a.patch * 3)
    return cut.permute(0, 1, 3, 5, 2, 4, 6).reshape(len(clips), a.tokens, -1)


def from_tubelets(tubelets: Tensor, architecture: VideoArchitecture) -> Tensor:
    a = architecture
    cut = tubelets.reshape(-1, a.slices, a.side, a.side, a.tubelet, a.patch, a.patch * 3)
    return cut.permute(0, 1, 4, 2, 5, 3, 6).reshape(-1, a.frames, a.size, a.size, 3)


def take(tokens: Tensor, index: Tensor) -> Tensor:
    """[B, N, D] and [B, K] to [B, K, D], by copying whole rows."""
    first_rows = torch.arange(len(tokens), device=index.device)[:, None] * tokens.shape[1]
    return (
        tokens.flatten(0, 1)
        .index_select(0, (index + first_rows).flatten())
        .unflatten(0, index.shape)
    )


class TubeletEmbedding(nn.Module):
    """The official 3-D convolution as a matrix product, so that tubelets can be left out."""

    scale: Tensor
    shift: Tensor

    def __init__(self, architecture: VideoArchitecture) -> None:
        super().__init__()
        kernel = (architecture.tubelet, architecture.patch, architecture.patch)
        self.proj = nn.Conv3d(3, architecture.encoder.width, kernel, stride=kernel)
        pixels = architecture.tubelet * architecture.patch**2
        mean, std = (torch.tensor(v).repeat(pixels) for v in (IMAGENET_MEAN, IMAGENET_STD))
        self.register_buffer("scale", 1 / (255 * std), persistent=False)
        self.register_buffer("shift", -mean / std, persistent=False)

    def forward(self, tubelets: Tensor) -> Tensor:
        """uint8 [B, N, values] to [B, N, D]."""
        standardised = tubelets.float().mul_(self.scale).add_(self.shift)
        weight = self.proj.weight.permute(0, 2, 3, 4, 1).flatten(1)
        return functional.linear(standardised, weight, self.proj.bias)


class VideoViT(VideoTransformer):
    def __init__(self, architecture: VideoArchitecture) -> None:
        super().__init__(architecture.encoder, architecture, architecture.norm_eps)
        self.architecture, self.width = architecture, architecture.encoder.width
        if architecture.final_norm == "none":
            self.norm = nn.Identity()
        self.patch_embed = TubeletEmbedding(architecture)
        if architecture.family == "vjepa":
            initialise_like_vjepa(self.patch_embed)

    def encode_visible(self, tubelets: Tensor, visible: Tensor) -> Tensor:
        """uint8 [B, N, values] and token indices [B, V] to [B, V, D]."""
        return self.transform(self.patch_embed(take(tubelets, visible)) + self.positions[visible])

    def forward(self, clips: Tensor) -> Tensor:
        """uint8 [B, T, H, W, 3] to float32 [B, D]: the mean of all tokens after the final norm."""
        return self._pooled(self.through_blocks(self._embedded(clips)))

    def tokens(self, clips: Tensor) -> Tensor:
        """[B, N, D], after the final norm."""
        return self.transform(self._embedded(clips))

    def layers(self, clips: Tensor) -> list[Tensor]:
        """[B, D] for each block, as if it were the last."""
        return list(map(self._pooled, self.after_each_block(self._embedded(clips))))

    def _embedded(self, clips: Tensor) -> Tensor:
        return self.patch_embed(to_tubelets(clips, self.architecture)) + self.positions

    def _pooled(self, tokens: Tensor) -> Tensor:
        if self.architecture.final_norm == "before":
            return self.norm(tokens).float().mean(dim=1)
        return self.norm(tokens.float().mean(dim=1))


def seeded_video_vit(architecture: VideoArchitecture, seed: int) -> VideoViT:
    """The weights that pre-training with this seed starts from."""
    torch.manual_seed(seed)
    return VideoViT(architecture)
