"""A plain image transformer that can drop patches and take any size, as MSN needs.

In shapes, B counts images, N tokens, K the patches that are kept, and D features.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from endostride.config.architectures import ImageArchitecture
from endostride.models.transformer import INITIAL_STD, Transformer
from endostride.models.video_vit import take


class PatchEmbedding(nn.Module):
    """Applies a convolution's weights as a matrix product, so that patches can be left out."""

    def __init__(self, architecture: ImageArchitecture) -> None:
        super().__init__()
        self.patch = architecture.patch
        self.proj = nn.Conv2d(3, architecture.encoder.width, self.patch, stride=self.patch)

    def forward(self, images: Tensor, kept: Tensor | None) -> Tensor:
        """Returns the tokens [B, K, D] of square images [B, 3, H, W].

        Only the patches with the indices `kept` [B, K] are multiplied. None keeps them all.
        """
        side = images.shape[-1] // self.patch
        patches = images.reshape(-1, 3, side, self.patch, side, self.patch)
        patches = patches.permute(0, 2, 4, 1, 3, 5).reshape(len(images), side * side, -1)
        if kept is not None:
            patches = take(patches, kept)
        return functional.linear(patches, self.proj.weight.flatten(1), self.proj.bias)


def resized_positions(table: Tensor, side: int) -> Tensor:
    """Resizes a square grid of positions [N, D] to [side², D]: bicubic, with no antialiasing."""
    old_side = round(len(table) ** 0.5)
    if old_side == side:
        return table
    # As a matrix, since the gradient of interpolate is slow on a CPU and unordered on a GPU.
    identity = torch.eye(old_side, device=table.device)[None, None]
    along_one_axis = functional.interpolate(identity, (side, old_side), mode="bicubic")[0, 0]
    with torch.autocast(table.device.type, enabled=False):
        return torch.kron(along_one_axis.float(), along_one_axis.float()) @ table


class ImageViT(Transformer):
    """A vision transformer. Apart from the attention biases, its parameters have timm's names."""

    def __init__(self, architecture: ImageArchitecture) -> None:
        super().__init__(architecture.encoder, architecture.norm_eps, architecture.layer_scale)
        self.architecture = architecture
        width = architecture.encoder.width
        self.patch_embed = PatchEmbedding(architecture)
        self.cls_token = _random_tokens(1, width)
        registers = architecture.registers
        self.reg_token = _random_tokens(registers, width) if registers else None
        self.pos_embed = _random_tokens(1 + architecture.side**2, width)
        self.norm_pre: nn.Module
        if architecture.pre_norm:
            self.norm_pre = nn.LayerNorm(width, eps=architecture.norm_eps)
        else:
            self.norm_pre = nn.Identity()
        self.apply(initialise_like_msn)

    def forward(self, images: Tensor, kept: Tensor | None = None) -> Tensor:
        """Returns the features [B, D] of standardised images [B, 3, H, W], after the final norm.

        They are the class token, or the mean of the patches if the architecture pools those. With
        `kept` [B, K], the network sees only the patches with these indices.
        """
        keep = None if self.architecture.pools_patches else 1
        return self._pooled(self.through_blocks(self._embedded(images, kept), keep))

    def _pooled(self, tokens: Tensor) -> Tensor:
        """Returns the class token or the mean patch of `tokens` [B, N, D], after the final norm."""
        if self.architecture.pools_patches:
            first_patch = 1 + self.architecture.registers
            return self.norm(tokens[:, first_patch:].mean(dim=1))
        return self.norm(tokens[:, 0])

    def tokens(self, images: Tensor) -> Tensor:
        """Returns all tokens [B, N, D] after the final norm. The patches come last."""
        return self.transform(self._embedded(images))

    def features_and_tokens(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Returns what `forward` and `tokens` do, from one pass."""
        last = self.through_blocks(self._embedded(images))
        return self._pooled(last), self.norm(last)

    def layers(self, images: Tensor) -> list[Tensor]:
        """Returns the features [B, D] after each block, as if it were the last."""
        return list(map(self._pooled, self.after_each_block(self._embedded(images))))

    def _embedded(self, images: Tensor, kept: Tensor | None = None) -> Tensor:
        """Returns the first block's input [B, N, D]: the class token, registers and patches."""
        side = images.shape[-1] // self.architecture.patch
        positions = resized_positions(self.pos_embed[0, 1:], side)
        patches = self.patch_embed(images, kept)
        if kept is None:
            patches = patches + positions
        else:
            patches = patches + functional.embedding(kept, positions)
        leading = self.cls_token + self.pos_embed[:, :1]
        if self.reg_token is not None:
            leading = torch.cat([leading, self.reg_token], dim=1)
        tokens = torch.cat([leading.expand(len(images), -1, -1), patches], dim=1)
        return self.norm_pre(tokens)


def _random_tokens(count: int, width: int) -> nn.Parameter:
    return nn.Parameter(INITIAL_STD * torch.randn(1, count, width))


def initialise_like_msn(module: nn.Module) -> None:
    """Initialises one linear or convolutional layer as MSN does. It is meant for `Module.apply`."""
    if isinstance(module, nn.Linear):
        nn.init.normal_(module.weight, std=INITIAL_STD)
    elif isinstance(module, nn.Conv2d):
        nn.init.kaiming_normal_(module.weight)
    if isinstance(module, nn.Linear | nn.Conv2d) and module.bias is not None:
        nn.init.zeros_(module.bias)


def seeded_image_vit(architecture: ImageArchitecture, seed: int) -> ImageViT:
    """Seeds torch, and returns the network that pre-training from scratch starts from."""
    torch.manual_seed(seed)
    return ImageViT(architecture)


def at_size(network: ImageViT, size: int) -> ImageViT:
    """Returns a copy with its positions laid out for images of `size`, a multiple of the patch."""
    copy = ImageViT(network.architecture.model_copy(update={"size": size}))
    table = network.pos_embed.detach()[0]
    class_position = table[:1]
    patch_positions = resized_positions(table[1:], copy.architecture.side)
    table = torch.cat([class_position, patch_positions])
    copy.load_state_dict(network.state_dict() | {"pos_embed": table[None]})
    return copy
