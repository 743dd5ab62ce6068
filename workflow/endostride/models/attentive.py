"""V-JEPA 2's attentive classifier (Assran et al., 2025)."""

import torch
from torch import Tensor, nn

from endostride.models.transformer import (
    INITIAL_STD,
    Block,
    Mlp,
    attend_once,
    initialise_like_vjepa,
)

_EPS = 1e-5


class AttentiveClassifier(nn.Module):
    """Classifies a set of tokens: a learnt query attends to them, and a linear layer follows.

    `depth` counts the query's attention and the `depth - 1` self-attention blocks before it.
    """

    def __init__(self, width: int, heads: int, depth: int, classes: int) -> None:
        super().__init__()
        self.heads = heads
        self.blocks = nn.Sequential(*(Block(width, heads, _EPS) for _ in range(depth - 1)))
        self.query = nn.Parameter(INITIAL_STD * torch.randn(1, width))
        self.norm1 = nn.LayerNorm(width, _EPS)
        self.norm2 = nn.LayerNorm(width, _EPS)
        self.q = nn.Linear(width, width)
        self.kv = nn.Linear(width, 2 * width)
        self.mlp = Mlp(width)
        self.linear = nn.Linear(width, classes)
        initialise_like_vjepa(self)

    def attend(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the query's result [B, D] and its weights [B, heads, N] on `tokens` [B, N, D]."""
        query = self.q(self.query).expand(len(tokens), -1)
        tokens = self.norm1(self.blocks(tokens))
        to_key, to_value = self.kv.weight.chunk(2)
        attended, weights = attend_once(query, tokens, to_key, to_value, self.heads)
        # The keys' bias cannot change the softmax, and the weights of the values sum to 1.
        _, value_bias = self.kv.bias.chunk(2)
        return attended + value_bias, weights

    def forward(self, tokens: Tensor) -> Tensor:
        """Returns the logits [B, classes] of `tokens` [B, N, D]."""
        attended, _ = self.attend(tokens)
        pooled = self.query + attended
        return self.linear(pooled + self.mlp(self.norm2(pooled)))
