"""Transformer blocks for video and images, with VideoMAE's parameter names.

In shapes, B counts samples, N tokens and D features. Where a method takes `keep`, it computes its
result only for that many leading tokens, which saves work in a network's last block.
"""

import math
from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from endostride.config.architectures import Stack, VideoArchitecture

NORM_EPS = 1e-6
INITIAL_STD = 0.02
"""The SD of weights and tokens that start from a normal distribution."""
_POSITION_BASE = 10000.0
"""The frequencies of the position tables fall from 1 towards one over this."""


def position_table(tokens: int, width: int) -> Tensor:
    """Returns VideoMAE's positions [tokens, width]: interleaved sines and cosines of the index."""
    frequency = _POSITION_BASE ** (-torch.arange(0, width, 2, dtype=torch.float64) / width)
    angle = torch.arange(tokens, dtype=torch.float64)[:, None] * frequency
    return torch.stack([angle.sin(), angle.cos()], dim=-1).flatten(1).float()


def position_table_by_axis(slices: int, side: int, width: int) -> Tensor:
    """Returns V-JEPA's positions [slices * side², width], for `slices` steps in time.

    Time, row and column each get their sines, and then their cosines.
    """
    count = math.ceil(width / 6)  # Each of three axes has a sine and a cosine per frequency.
    frequency = _POSITION_BASE ** (-torch.arange(count, dtype=torch.float64) / count)
    places = torch.cartesian_prod(torch.arange(slices), torch.arange(side), torch.arange(side))
    angle = places[:, :, None] * frequency
    return torch.cat([angle.sin(), angle.cos()], dim=-1).flatten(1)[:, :width].float()


class Attention(nn.Module):
    """Multi-head self-attention. The keys have no bias, which could not change the softmax."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.q_bias = nn.Parameter(torch.zeros(width))
        self.v_bias = nn.Parameter(torch.zeros(width))
        self.proj = nn.Linear(width, width)

    def forward(self, tokens: Tensor, keep: int | None = None) -> Tensor:
        """Maps [B, N, D] to [B, keep or N, D]. The kept tokens still attend to all N."""
        if keep == 1:
            return self._first_token_alone(tokens)
        width = tokens.shape[-1]
        bias = torch.cat([self.q_bias, torch.zeros_like(self.q_bias), self.v_bias])
        if keep is None:
            parts = functional.linear(tokens, self.qkv.weight, bias).chunk(3, dim=-1)
        else:
            query_weight, others_weight = self.qkv.weight.split([width, 2 * width])
            query = functional.linear(tokens[:, :keep], query_weight, self.q_bias)
            key, value = functional.linear(tokens, others_weight, bias[width:]).chunk(2, -1)
            parts = (query, key, value)
        query, key, value = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        mixed = functional.scaled_dot_product_attention(query, key, value)
        return self.proj(mixed.transpose(1, 2).flatten(2))

    def _first_token_alone(self, tokens: Tensor) -> Tensor:
        """Returns the result [B, 1, D] for the first token, without computing keys and values."""
        to_query, to_key, to_value = self.qkv.weight.chunk(3)
        query = functional.linear(tokens[:, 0], to_query, self.q_bias)
        mixed, _ = attend_once(query, tokens, to_key, to_value, self.heads)
        return self.proj((mixed + self.v_bias)[:, None])


def attend_once(
    query: Tensor, tokens: Tensor, to_key: Tensor, to_value: Tensor, heads: int
) -> tuple[Tensor, Tensor]:
    """Returns the attention of one query [B, D] to `tokens` [B, N, D].

    That is the result [B, D] and the weights [B, heads, N]. `to_key` and `to_value` are the
    projections [D, D]. It is cheaper to apply them to the query and to its result than to every
    token.
    """
    to_key = to_key.unflatten(0, (heads, -1))
    to_value = to_value.unflatten(0, (heads, -1))
    query = query.unflatten(1, (heads, -1))
    scale = query.shape[-1] ** -0.5
    projected_query = torch.einsum("bhd,hdw->bhw", query * scale, to_key)
    weights = (projected_query @ tokens.mT).softmax(dim=-1)
    attended = torch.einsum("bhw,hdw->bhd", weights @ tokens, to_value)
    return attended.flatten(1), weights


class Mlp(nn.Module):
    """Two linear layers with a GELU between. The `inner` width is four times `width` by default."""

    def __init__(self, width: int, inner: int | None = None) -> None:
        super().__init__()
        self.fc1 = nn.Linear(width, inner or 4 * width)
        self.fc2 = nn.Linear(inner or 4 * width, width)

    def forward(self, tokens: Tensor) -> Tensor:
        """Maps each token [..., D] to a vector of the same width."""
        return self.fc2(functional.gelu(self.fc1(tokens)))


class LayerScale(nn.Module):
    """A learnt factor for each feature."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gamma = nn.Parameter(torch.ones(width))

    def forward(self, tokens: Tensor) -> Tensor:
        """Returns `tokens` [..., D] times the factors."""
        return tokens * self.gamma


class Block(nn.Module):
    """A pre-norm transformer block. With `scaled`, each residual branch ends in a `LayerScale`."""

    def __init__(
        self,
        width: int,
        heads: int,
        eps: float = NORM_EPS,
        scaled: bool = False,
        mlp: int | None = None,
    ) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(width, eps=eps)
        self.attn = Attention(width, heads)
        self.norm2 = nn.LayerNorm(width, eps=eps)
        self.mlp = Mlp(width, mlp)
        self.ls1 = LayerScale(width) if scaled else nn.Identity()
        self.ls2 = LayerScale(width) if scaled else nn.Identity()

    def forward(self, tokens: Tensor, keep: int | None = None) -> Tensor:
        """Maps [B, N, D] to [B, keep or N, D]."""
        kept = tokens if keep is None else tokens[:, :keep]
        kept = kept + self.ls1(self.attn(self.norm1(tokens), keep))
        return kept + self.ls2(self.mlp(self.norm2(kept)))


class Transformer(nn.Module):
    """A stack of blocks and a final norm. A subclass turns its input into tokens."""

    _recomputes = False

    def __init__(self, stack: Stack, eps: float = NORM_EPS, scaled: bool = False) -> None:
        super().__init__()
        blocks = (
            Block(stack.width, stack.heads, eps, scaled, stack.mlp) for _ in range(stack.depth)
        )
        self.blocks = nn.ModuleList(blocks)
        self.norm: nn.Module = nn.LayerNorm(stack.width, eps=eps)

    def set_grad_checkpointing(self) -> None:
        """Makes each block keep only its input for the backward pass. The name is timm's."""
        self._recomputes = True

    def through_blocks(self, tokens: Tensor, keep: int | None = None) -> Tensor:
        """Maps [B, N, D] to [B, keep or N, D], without the final norm."""
        for depth, block in enumerate(self.blocks, 1):
            is_last = depth == len(self.blocks)
            keep_here = keep if is_last else None
            if self._recomputes and torch.is_grad_enabled():
                tokens = checkpoint(
                    block, tokens, keep_here, use_reentrant=False, preserve_rng_state=False
                )
            else:
                tokens = block(tokens, keep_here)
        return tokens

    def after_each_block(self, tokens: Tensor) -> Iterator[Tensor]:
        """Yields the tokens [B, N, D] after each block, without the final norm."""
        for block in self.blocks:
            tokens = block(tokens)
            yield tokens

    def transform(self, tokens: Tensor, keep: int | None = None) -> Tensor:
        """Maps [B, N, D] to [B, keep or N, D], through the blocks and the final norm."""
        return self.norm(self.through_blocks(tokens, keep))


class VideoTransformer(Transformer):
    """A transformer with a fixed table of positions [N, D], which is not among its weights.

    The table and the first weights are VideoMAE's or V-JEPA's, as `grid.family` says.
    """

    positions: Tensor

    def __init__(self, stack: Stack, grid: VideoArchitecture, eps: float = NORM_EPS) -> None:
        super().__init__(stack, eps)
        if grid.family == "videomae":
            table = position_table(grid.tokens, stack.width)
            self.blocks.apply(initialise_linear)
        else:
            table = position_table_by_axis(grid.slices, grid.side, stack.width)
            initialise_like_vjepa(self.blocks)
        self.register_buffer("positions", table, persistent=False)


@torch.no_grad()
def initialise_like_vjepa(network: nn.Module) -> None:
    """Initialises `network` as V-JEPA does: small weights, and smaller outputs in deeper blocks."""
    for module in network.modules():
        if isinstance(module, nn.Linear | nn.Conv3d):
            nn.init.normal_(module.weight, std=INITIAL_STD)
            if module.bias is not None:
                nn.init.zeros_(module.bias)
    blocks = [module for module in network.modules() if isinstance(module, Block)]
    for depth, block in enumerate(blocks, 1):
        block.attn.proj.weight /= (2 * depth) ** 0.5
        block.mlp.fc2.weight /= (2 * depth) ** 0.5


def initialise_linear(module: nn.Module) -> None:
    """Initialises `module` as VideoMAE does if it is a linear layer, and else leaves it alone."""
    if isinstance(module, nn.Linear):
        nn.init.xavier_uniform_(module.weight)
        if module.bias is not None:
            nn.init.zeros_(module.bias)
