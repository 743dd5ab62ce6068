"""V-JEPA (Bardes et al., 2024): an encoder, its slowly following copy, and a predictor."""

import copy

import torch
from torch import Tensor, nn
from torch.nn import functional

from endostride.config.architectures import VideoArchitecture
from endostride.models.transformer import VideoTransformer, initialise_like_vjepa
from endostride.models.video_vit import seeded_video_vit, take, to_tubelets
from endostride.objectives.vjepa import MASK_KINDS, predictor_of


class Predictor(VideoTransformer):
    def __init__(self, grid: VideoArchitecture) -> None:
        super().__init__(stack := predictor_of(grid.encoder), grid)
        self.embed = nn.Linear(grid.encoder.width, stack.width)
        self.proj = nn.Linear(stack.width, grid.encoder.width)
        self.mask_tokens = nn.ParameterList(torch.zeros(1, 1, stack.width) for _ in MASK_KINDS)
        initialise_like_vjepa(self)

    def forward(self, encoded: Tensor, context: Tensor, targets: Tensor, kind: int) -> Tensor:
        """From the `encoded` context [B, C, D] to a guess for each of the targets, [B, T, D]."""
        asked = self.mask_tokens[kind] + self.positions[targets]
        tokens = torch.cat([asked, self.embed(encoded) + self.positions[context]], dim=1)
        return self.proj(self.transform(tokens, keep=targets.shape[1]))


class VJepa(nn.Module):
    def __init__(self, architecture: VideoArchitecture, seed: int) -> None:
        super().__init__()
        self.encoder = seeded_video_vit(architecture, seed)
        self.predictor = Predictor(architecture)
        self.target = copy.deepcopy(self.encoder).requires_grad_(False)

    def forward(self, clips: Tensor, **masks: Tensor) -> Tensor:
        """The loss, [1]. `clips` is uint8 [B, T, H, W, 3]; `masks` has the token indices context0
        and targets0, and so on for each kind of mask."""
        with torch.no_grad():
            wanted = self.target.tokens(clips).float()
            wanted = functional.layer_norm(wanted, wanted.shape[-1:])
        tubelets, losses = to_tubelets(clips, self.encoder.architecture), []
        for kind in range(len(MASK_KINDS)):
            context, targets = masks[f"context{kind}"], masks[f"targets{kind}"]
            encoded = self.encoder.encode_visible(tubelets, context)
            guessed = self.predictor(encoded, context, targets, kind)
            losses.append(functional.l1_loss(guessed.float(), take(wanted, targets)))
        return torch.stack(losses).mean(dim=0, keepdim=True)

    @torch.no_grad()
    def follow(self, momentum: float) -> None:
        target, encoder = list(self.target.parameters()), list(self.encoder.parameters())
        torch._foreach_lerp_(target, encoder, 1 - momentum)  # type: ignore[arg-type]
