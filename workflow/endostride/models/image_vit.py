"""A plain image transformer that can drop patches and take any size, as MSN needs."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from endostride.config.architectures import ImageArchitecture
from endostride.models.transformer import Transformer
from endostride.models.video_vit import take


class PatchEmbedding(nn.Module):
    def __init__(self, architecture: ImageArchitecture) -> None:
        super().__init__()
        self.patch = architecture.patch
        self.proj = nn.Conv2d(3, architecture.encoder.width, self.patch, stride=self.patch)

    def forward(self, images: Tensor, kept: Tensor | None) -> Tensor:
        """[B, 3, H, W] to [B, K, D]. Only the `kept` patches [B, K] are multiplied."""
        side = images.shape[-1] // self.patch
        patches = images.reshape(-1, 3, side, self.patch, side, self.patch).permute(
            0, 2, 4, 1, 3, 5
        )
        patches = patches.reshape(len(images), side * side, -1)
        patches = patches if kept is None else take(patches, kept)
        return functional.linear(patches, self.proj.weight.flatten(1), self.proj.bias)


def resized_positions(table: Tensor, side: int) -> Tensor:
    """A square grid of positions [N, D] as [side², D]: bicubic, with no antialiasing."""
    old = round(len(table) ** 0.5)
    if old == side:
        return table
    # As a matrix, since the gradient of interpolate is slow on a CPU and unordered on a GPU.
    identity = torch.eye(old, device=table.device)[None, None]
    along = functional.interpolate(identity, (side, old), mode="bicubic")[0, 0]
    with torch.autocast(table.device.type, enabled=False):
        return torch.kron(along.float(), along.float()) @ table


class ImageViT(Transformer):
    """Apart from the attention biases, its parameters have timm's names."""

    def __init__(self, architecture: ImageArchitecture) -> None:
        a, width = architecture, architecture.encoder.width
        super().__init__(a.encoder, a.norm_eps, a.layer_scale)
        self.architecture = a
        self.patch_embed = PatchEmbedding(a)
        self.cls_token = nn.Parameter(0.02 * torch.randn(1, 1, width))
        self.reg_token = (
            nn.Parameter(0.02 * torch.randn(1, a.registers, width)) if a.registers else None
        )
        self.pos_embed = nn.Parameter(0.02 * torch.randn(1, 1 + a.side**2, width))
        self.norm_pre = nn.LayerNorm(width, eps=a.norm_eps) if a.pre_norm else nn.Identity()
        self.apply(initialise_like_msn)

    def forward(self, images: Tensor, kept: Tensor | None = None) -> Tensor:
        """Standardised [B, 3, H, W] to the class token after the final norm, [B, D]."""
        keep = None if self.architecture.pools_patches else 1
        return self._pooled(self.through_blocks(self._embedded(images, kept), keep))

    def _pooled(self, tokens: Tensor) -> Tensor:
        if self.architecture.pools_patches:
            return self.norm(tokens[:, 1 + self.architecture.registers :].mean(dim=1))
        return self.norm(tokens[:, 0])

    def tokens(self, images: Tensor) -> Tensor:
        """[B, N, D], after the final norm. The patches come last."""
        return self.transform(self._embedded(images))

    def layers(self, images: Tensor) -> list[Tensor]:
        """[B, D] for each block, as if it were the last."""
        return list(map(self._pooled, self.after_each_block(self._embedded(images))))

    def _embedded(self, images: Tensor, kept: Tensor | None = None) -> Tensor:
        positions = resized_positions(
            self.pos_embed[0, 1:], images.shape[-1] // self.architecture.patch
        )
        patches = self.patch_embed(images, kept) + (
            positions if kept is None else functional.embedding(kept, positions)
        )
        leading = self.cls_token + self.pos_embed[:, :1]
        if self.reg_token is not None:
            leading = torch.cat([leading, self.reg_token], dim=1)
        tokens = torch.cat([leading.expand(len(images), -1, -1), patches], dim=1)
        return self.norm_pre(tokens)


def initialise_like_msn(module: nn.Module) -> None:
    if isinstance(module, nn.Linear):
        nn.init.normal_(module.weight, std=0.02)
    elif isinstance(module, nn.Conv2d):
        nn.init.kaiming_normal_(module.weight)
    if isinstance(module, nn.Linear | nn.Conv2d) and module.bias is not None:
        nn.init.zeros_(module.bias)


def seeded_image_vit(architecture: ImageArchitecture, seed: int) -> ImageViT:
    """The weights that pre-training from scratch with this seed starts from."""
    torch.manual_seed(seed)
    return ImageViT(architecture)


def at_size(network: ImageViT, size: int) -> ImageViT:
    """A copy whose positions are laid out for images of `size`, a multiple of the patch."""
    copy = ImageViT(network.architecture.model_copy(update={"size": size}))
    table = network.pos_embed.detach()[0]
    table = torch.cat([table[:1], resized_positions(table[1:], copy.architecture.side)])
    copy.load_state_dict(network.state_dict() | {"pos_embed": table[None]})
    return copy
