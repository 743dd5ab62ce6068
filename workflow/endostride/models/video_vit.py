"""The video transformer of VideoMAE (Tong et al., 2022) and V-JEPA (Bardes et al., 2024).

A tubelet is one patch over a few consecutive frames, and becomes one token. The tubelets of the
same frames are a slice. In shapes, B counts clips, T frames, N tokens and D features, and `values`
are the pixel values of one tubelet.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from endostride.config.architectures import VideoArchitecture
from endostride.formats.encoder import IMAGENET_MEAN, IMAGENET_STD
from endostride.models.transformer import VideoTransformer, initialise_like_vjepa


def to_tubelets(clips: Tensor, architecture: VideoArchitecture) -> Tensor:
    """Cuts clips [B, T, H, W, 3] into tubelets [B, N, values].

    Tokens run over time, row and column. A token's values run over frame, row, column and channel.
    """
    side = architecture.side
    patch = architecture.patch
    cut = clips.reshape(-1, architecture.slices, architecture.tubelet, side, patch, side, patch * 3)
    return cut.permute(0, 1, 3, 5, 2, 4, 6).reshape(len(clips), architecture.tokens, -1)


def from_tubelets(tubelets: Tensor, architecture: VideoArchitecture) -> Tensor:
    """Joins tubelets [B, N, values] into clips [B, T, H, W, 3], and so undoes `to_tubelets`."""
    side = architecture.side
    patch = architecture.patch
    size = architecture.size
    cut = tubelets.reshape(
        -1, architecture.slices, side, side, architecture.tubelet, patch, patch * 3
    )
    return cut.permute(0, 1, 4, 2, 5, 3, 6).reshape(-1, architecture.frames, size, size, 3)


def take(tokens: Tensor, index: Tensor) -> Tensor:
    """Returns the tokens [B, K, D] at `index` [B, K] of `tokens` [B, N, D].

    It does what `torch.gather` would, but by copying whole rows.
    """
    first_rows = torch.arange(len(tokens), device=index.device)[:, None] * tokens.shape[1]
    rows = (index + first_rows).flatten()
    return tokens.flatten(0, 1).index_select(0, rows).unflatten(0, index.shape)


class TubeletEmbedding(nn.Module):
    """Standardises tubelets by ImageNet's mean and SD, and embeds them.

    It is the official 3-D convolution as a matrix product, so that tubelets can be left out.
    """

    scale: Tensor
    shift: Tensor

    def __init__(self, architecture: VideoArchitecture) -> None:
        super().__init__()
        kernel = (architecture.tubelet, architecture.patch, architecture.patch)
        self.proj = nn.Conv3d(3, architecture.encoder.width, kernel, stride=kernel)
        pixels = architecture.tubelet * architecture.patch**2
        mean = torch.tensor(IMAGENET_MEAN).repeat(pixels)
        std = torch.tensor(IMAGENET_STD).repeat(pixels)
        self.register_buffer("scale", 1 / (255 * std), persistent=False)
        self.register_buffer("shift", -mean / std, persistent=False)

    def forward(self, tubelets: Tensor) -> Tensor:
        """Returns the tokens [B, N, D] of uint8 tubelets [B, N, values]."""
        standardised = tubelets.float().mul_(self.scale).add_(self.shift)
        weight = self.proj.weight.permute(0, 2, 3, 4, 1).flatten(1)
        return functional.linear(standardised, weight, self.proj.bias)


class VideoViT(VideoTransformer):
    """A vision transformer on the tubelets of uint8 RGB clips [B, T, H, W, 3]."""

    def __init__(self, architecture: VideoArchitecture) -> None:
        super().__init__(architecture.encoder, architecture, architecture.norm_eps)
        self.architecture = architecture
        self.width = architecture.encoder.width
        if architecture.final_norm == "none":
            self.norm = nn.Identity()
        self.patch_embed = TubeletEmbedding(architecture)
        if architecture.family == "vjepa":
            initialise_like_vjepa(self.patch_embed)

    def encode_visible(self, tubelets: Tensor, visible: Tensor) -> Tensor:
        """Returns the tokens [B, V, D] of a masked clip, after the final norm.

        Of the uint8 `tubelets` [B, N, values], it sees only those at the indices `visible` [B, V].
        """
        return self.transform(self.patch_embed(take(tubelets, visible)) + self.positions[visible])

    def forward(self, clips: Tensor) -> Tensor:
        """Returns the clips' float32 features [B, D]: the mean of all tokens.

        The architecture says whether the final norm comes before or after the mean.
        """
        return self._pooled(self.through_blocks(self._embedded(clips)))

    def tokens(self, clips: Tensor) -> Tensor:
        """Returns the clips' tokens [B, N, D], after the final norm."""
        return self.transform(self._embedded(clips))

    def layers(self, clips: Tensor) -> list[Tensor]:
        """Returns the features [B, D] after each block, as if it were the last."""
        return list(map(self._pooled, self.after_each_block(self._embedded(clips))))

    def _embedded(self, clips: Tensor) -> Tensor:
        """Returns the first block's input [B, N, D]."""
        return self.patch_embed(to_tubelets(clips, self.architecture)) + self.positions

    def _pooled(self, tokens: Tensor) -> Tensor:
        """Returns the mean token [B, D], with the final norm before or after the mean."""
        if self.architecture.final_norm == "before":
            return self.norm(tokens).float().mean(dim=1)
        return self.norm(tokens.float().mean(dim=1))


def seeded_video_vit(architecture: VideoArchitecture, seed: int) -> VideoViT:
    """Seeds torch, and returns the network that pre-training from scratch starts from."""
    torch.manual_seed(seed)
    return VideoViT(architecture)
