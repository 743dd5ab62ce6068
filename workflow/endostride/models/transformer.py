"""Transformer blocks for video and images, with VideoMAE's parameter names."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from endostride.config.architectures import Stack, VideoArchitecture

NORM_EPS = 1e-6


def position_table(tokens: int, width: int) -> Tensor:
    """[tokens, width]: sine and cosine, interleaved, of the flat token index."""
    frequency = 10000.0 ** (-torch.arange(0, width, 2, dtype=torch.float64) / width)
    angle = torch.arange(tokens, dtype=torch.float64)[:, None] * frequency
    return torch.stack([angle.sin(), angle.cos()], dim=-1).flatten(1).float()


def position_table_by_axis(slices: int, side: int, width: int) -> Tensor:
    """[tokens, width]: V-JEPA's. Time, row and column each get their sines, then their cosines."""
    count = -(-width // 6)
    frequency = 10000.0 ** (-torch.arange(count, dtype=torch.float64) / count)
    places = torch.cartesian_prod(*(torch.arange(n) for n in (slices, side, side)))
    angle = places[:, :, None] * frequency
    return torch.cat([angle.sin(), angle.cos()], dim=-1).flatten(1)[:, :width].float()


class Attention(nn.Module):
    """Keys have no bias, which could not change the softmax."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.q_bias = nn.Parameter(torch.zeros(width))
        self.v_bias = nn.Parameter(torch.zeros(width))
        self.proj = nn.Linear(width, width)

    def forward(self, tokens: Tensor, keep: int | None = None) -> Tensor:
        """[B, N, D] to [B, keep, D]: all tokens are attended to, but only the first ones ask."""
        if keep == 1:
            return self._first_token_alone(tokens)
        width = tokens.shape[-1]
        bias = torch.cat([self.q_bias, torch.zeros_like(self.q_bias), self.v_bias])
        if keep is None:
            parts = functional.linear(tokens, self.qkv.weight, bias).chunk(3, dim=-1)
        else:
            query_weight, others_weight = self.qkv.weight.split([width, 2 * width])
            query = functional.linear(tokens[:, :keep], query_weight, self.q_bias)
            parts = (query, *functional.linear(tokens, others_weight, bias[width:]).chunk(2, -1))
        query, key, value = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        mixed = functional.scaled_dot_product_attention(query, key, value)
        return self.proj(mixed.transpose(1, 2).flatten(2))

    def _first_token_alone(self, tokens: Tensor) -> Tensor:
        to_query, to_key, to_value = self.qkv.weight.chunk(3)
        query = functional.linear(tokens[:, 0], to_query, self.q_bias)
        mixed, _ = attend_once(query, tokens, to_key, to_value, self.heads)
        return self.proj((mixed + self.v_bias)[:, None])


def attend_once(
    query: Tensor, tokens: Tensor, to_key: Tensor, to_value: Tensor, heads: int
) -> tuple[Tensor, Tensor]:
    """One query [B, D] on tokens [B, N, D]: the result [B, D], and the weights [B, heads, N].

    It is cheaper to apply the key and value matrices to that query and to its result than to every
    token.
    """
    to_key, to_value = (matrix.unflatten(0, (heads, -1)) for matrix in (to_key, to_value))
    query = query.unflatten(1, (heads, -1))
    sought = torch.einsum("bhd,hdw->bhw", query * query.shape[-1] ** -0.5, to_key)
    weights = (sought @ tokens.mT).softmax(dim=-1)
    return torch.einsum("bhw,hdw->bhd", weights @ tokens, to_value).flatten(1), weights


class Mlp(nn.Module):
    def __init__(self, width: int, inner: int | None = None) -> None:
        super().__init__()
        self.fc1 = nn.Linear(width, inner or 4 * width)
        self.fc2 = nn.Linear(inner or 4 * width, width)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.fc2(functional.gelu(self.fc1(tokens)))


class LayerScale(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gamma = nn.Parameter(torch.ones(width))

    def forward(self, tokens: Tensor) -> Tensor:
        return tokens * self.gamma


class Block(nn.Module):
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
        self.ls1, self.ls2 = (LayerScale(width) if scaled else nn.Identity() for _ in range(2))

    def forward(self, tokens: Tensor, keep: int | None = None) -> Tensor:
        kept = tokens if keep is None else tokens[:, :keep]
        kept = kept + self.ls1(self.attn(self.norm1(tokens), keep))
        return kept + self.ls2(self.mlp(self.norm2(kept)))


class Transformer(nn.Module):
    _recomputes = False

    def __init__(self, stack: Stack, eps: float = NORM_EPS, scaled: bool = False) -> None:
        super().__init__()
        blocks = (
            Block(stack.width, stack.heads, eps, scaled, stack.mlp) for _ in range(stack.depth)
        )
        self.blocks = nn.ModuleList(blocks)
        self.norm: nn.Module = nn.LayerNorm(stack.width, eps=eps)

    def set_grad_checkpointing(self) -> None:
        """Each block then keeps only its input for the backward pass. The name is timm's."""
        self._recomputes = True

    def through_blocks(self, tokens: Tensor, keep: int | None = None) -> Tensor:
        """[B, N, D] to [B, keep or N, D]. The last block computes only what is kept."""
        for depth, block in enumerate(self.blocks, 1):
            inputs = tokens, keep if depth == len(self.blocks) else None
            if self._recomputes and torch.is_grad_enabled():
                tokens = checkpoint(block, *inputs, use_reentrant=False, preserve_rng_state=False)
            else:
                tokens = block(*inputs)
        return tokens

    def after_each_block(self, tokens: Tensor) -> Iterator[Tensor]:
        for block in self.blocks:
            yield (tokens := block(tokens))

    def transform(self, tokens: Tensor, keep: int | None = None) -> Tensor:
        return self.norm(self.through_blocks(tokens, keep))


class VideoTransformer(Transformer):
    """With a fixed table of positions, which is not among its weights."""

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
    """Small weights, and the deeper a block is, the less it adds."""
    for module in network.modules():
        if isinstance(module, nn.Linear | nn.Conv3d):
            nn.init.normal_(module.weight, std=0.02)
            if module.bias is not None:
                nn.init.zeros_(module.bias)
    for depth, block in enumerate((m for m in network.modules() if isinstance(m, Block)), 1):
        block.attn.proj.weight /= (2 * depth) ** 0.5
        block.mlp.fc2.weight /= (2 * depth) ** 0.5


def initialise_linear(module: nn.Module) -> None:
    if isinstance(module, nn.Linear):
        nn.init.xavier_uniform_(module.weight)
        if module.bias is not None:
            nn.init.zeros_(module.bias)
