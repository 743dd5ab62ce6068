"""V-JEPA 2's attentive classifier (Assran et al., 2025)."""

import torch
from torch import Tensor, nn

from endostride.models.transformer import Block, Mlp, attend_once, initialise_like_vjepa

_EPS = 1e-5


class AttentiveClassifier(nn.Module):
    def __init__(self, width: int, heads: int, depth: int, classes: int) -> None:
        super().__init__()
        self.heads = heads
        self.blocks = nn.Sequential(*(Block(width, heads, _EPS) for _ in range(depth - 1)))
        self.query = nn.Parameter(0.02 * torch.randn(1, width))
        self.norm1, self.norm2 = nn.LayerNorm(width, _EPS), nn.LayerNorm(width, _EPS)
        self.q, self.kv = nn.Linear(width, width), nn.Linear(width, 2 * width)
        self.mlp, self.linear = Mlp(width), nn.Linear(width, classes)
        initialise_like_vjepa(self)

    def attend(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """[B, N, D] to what the query gathers [B, D], and where it looks [B, heads, N]."""
        query, tokens = self.q(self.query).expand(len(tokens), -1), self.norm1(self.blocks(tokens))
        to_key, to_value = self.kv.weight.chunk(2)
        gathered, weights = attend_once(query, tokens, to_key, to_value, self.heads)
        return gathered + self.kv.bias.chunk(2)[1], weights

    def forward(self, tokens: Tensor) -> Tensor:
        """[B, N, D] to logits [B, classes]."""
        pooled = self.query + self.attend(tokens)[0]
        return self.linear(pooled + self.mlp(self.norm2(pooled)))
