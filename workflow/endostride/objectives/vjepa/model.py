"""V-JEPA (Bardes et al., 2024): an encoder, its moving average, and a predictor.

The encoder sees the context, which is some of a clip's tokens. From that, the predictor estimates
the features that the moving average gives to other tokens, the targets.
"""

import copy

import torch
from torch import Tensor, nn
from torch.nn import functional

from endostride.config.architectures import VideoArchitecture
from endostride.models.transformer import VideoTransformer, initialise_like_vjepa
from endostride.models.video_vit import seeded_video_vit, take, to_tubelets
from endostride.objectives.vjepa import MASK_KINDS, predictor_of


class Predictor(VideoTransformer):
    """A narrow transformer that predicts the targets' features, with a mask token for each mask."""

    def __init__(self, grid: VideoArchitecture) -> None:
        stack = predictor_of(grid.encoder)
        super().__init__(stack, grid)
        self.embed = nn.Linear(grid.encoder.width, stack.width)
        self.proj = nn.Linear(stack.width, grid.encoder.width)
        self.mask_tokens = nn.ParameterList(torch.zeros(1, 1, stack.width) for _ in MASK_KINDS)
        initialise_like_vjepa(self)

    def forward(self, encoded: Tensor, context: Tensor, targets: Tensor, kind: int) -> Tensor:
        """Returns the predicted features [B, T, D] of the targets, from `encoded` [B, C, D].

        `context` [B, C] and `targets` [B, T] are token indices. `kind` is an index into MASK_KINDS.
        """
        queries = self.mask_tokens[kind] + self.positions[targets]
        tokens = torch.cat([queries, self.embed(encoded) + self.positions[context]], dim=1)
        return self.proj(self.transform(tokens, keep=targets.shape[1]))


class VJepa(nn.Module):
    """The encoder, the predictor, and the `target` encoder, which is not trained by gradients."""

    def __init__(self, architecture: VideoArchitecture, seed: int) -> None:
        super().__init__()
        self.encoder = seeded_video_vit(architecture, seed)
        self.predictor = Predictor(architecture)
        self.target = copy.deepcopy(self.encoder).requires_grad_(False)

    def forward(self, clips: Tensor, **masks: Tensor) -> Tensor:
        """Returns the L1 loss of the predictions, averaged over the kinds of mask, as [1].

        `clips` is uint8 [B, T, H, W, 3]. `masks` has the token indices context0 and targets0, and
        so on for each kind of mask.
        """
        with torch.no_grad():
            features = self.target.tokens(clips).float()
            features = functional.layer_norm(features, features.shape[-1:])
        tubelets = to_tubelets(clips, self.encoder.architecture)
        losses = []
        for kind in range(len(MASK_KINDS)):
            context = masks[f"context{kind}"]
            targets = masks[f"targets{kind}"]
            encoded = self.encoder.encode_visible(tubelets, context)
            predicted = self.predictor(encoded, context, targets, kind)
            losses.append(functional.l1_loss(predicted.float(), take(features, targets)))
        return torch.stack(losses).mean(dim=0, keepdim=True)

    @torch.no_grad()
    def follow(self, momentum: float) -> None:
        """Moves the target encoder towards the encoder. A `momentum` of 0 makes them equal."""
        target = list(self.target.parameters())
        encoder = list(self.encoder.parameters())
        torch._foreach_lerp_(target, encoder, 1 - momentum)  # type: ignore[arg-type]
