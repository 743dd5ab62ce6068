"""VideoMAE v2 (Wang et al., 2023): reconstruction of masked tubes, with a masked decoder."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from endostride.config.architectures import VideoArchitecture
from endostride.models.transformer import VideoTransformer, initialise_linear
from endostride.models.video_vit import from_tubelets, seeded_video_vit, take, to_tubelets


class Decoder(VideoTransformer):
    def __init__(self, architecture: VideoArchitecture) -> None:
        assert architecture.decoder
        super().__init__(architecture.decoder, architecture)
        values = 3 * architecture.tubelet * architecture.patch**2
        self.head = nn.Linear(architecture.decoder.width, values)
        initialise_linear(self.head)

    def forward(self, tokens: Tensor, keep: int) -> Tensor:
        """[B, N, D] to pixels [B, keep, 3, P]. The head's rows are stored with the channel last."""
        weight = self.head.weight.unflatten(0, (-1, 3)).transpose(0, 1).flatten(0, 1)
        bias = self.head.bias.view(-1, 3).T.flatten()
        return functional.linear(self.transform(tokens, keep), weight, bias).unflatten(-1, (3, -1))


def _centred(tubelets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """uint8 [B, L, values] to float32 [B, L, 3, P] about each channel's mean; that mean; and the
    spread that targets are divided by. All are in grey levels."""
    pixels = _planar(tubelets)
    mean = pixels.mean(dim=-1, keepdim=True)
    deviation = torch.linalg.vector_norm(pixels.sub_(mean), dim=-1, keepdim=True)
    return pixels, mean, deviation / (pixels.shape[-1] - 1) ** 0.5 + 255e-6


def _planar(tubelets: Tensor) -> Tensor:
    # With the three channels last, no operation on them could use vector instructions.
    return tubelets.unflatten(-1, (-1, 3)).mT.to(
        torch.float32, memory_format=torch.contiguous_format
    )


class VideoMAE(nn.Module):
    def __init__(self, architecture: VideoArchitecture, seed: int, normalise: bool = True) -> None:
        super().__init__()
        self.architecture, self.normalise = architecture, normalise
        self.encoder = seeded_video_vit(architecture, seed)
        self.decoder = Decoder(architecture)
        widths = architecture.encoder.width, self.decoder.head.in_features
        self.encoder_to_decoder = nn.Linear(*widths, bias=False)
        self.mask_token = nn.Parameter(torch.empty(1, 1, widths[1]))
        nn.init.trunc_normal_(self.mask_token, std=0.02, a=-0.02, b=0.02)

    def predict(self, tubelets: Tensor, visible: Tensor, queries: Tensor, keep: int) -> Tensor:
        """[B, keep, 3, P], for the first `keep` of `queries`."""
        seen = self.encoder_to_decoder(self.encoder.encode_visible(tubelets, visible))
        positions = self.decoder.positions
        tokens = torch.cat([self.mask_token + positions[queries], seen + positions[visible]], dim=1)
        return self.decoder(tokens, keep)

    def targets(self, tubelets: Tensor) -> Tensor:
        """uint8 [B, L, values] to float32 [B, L, 3, P], normalised per tubelet and channel."""
        if not self.normalise:
            return _planar(tubelets).div_(255)
        pixels, _, spread = _centred(tubelets)
        return pixels.div_(spread)

    def forward(self, clips: Tensor, visible: Tensor, queries: Tensor, weights: Tensor) -> Tensor:
        """The loss, [1]. `clips` is uint8 [B, T, H, W, 3]; `visible` and `queries` are as in
        `token_indices`; `weights` [B, L] is each leading query's share of the loss."""
        tubelets = to_tubelets(clips, self.architecture)
        keep = weights.shape[1]
        predicted = self.predict(tubelets, visible, queries, keep)
        targets = self.targets(take(tubelets, queries[:, :keep]))
        errors = functional.mse_loss(predicted.float(), targets, reduction="none").sum(dim=(2, 3))
        return (errors * weights).sum().unsqueeze(0) / tubelets.shape[-1]

    @torch.no_grad()
    def reconstruct(self, clip: Tensor, visible: Tensor) -> Tensor:
        """uint8 [3, T, H, W, 3]: one clip, what the encoder saw, and the reconstruction.

        Normalised predictions are shown with each tubelet's true mean and spread.
        """
        tubelets = to_tubelets(clip[None], self.architecture)
        everywhere = torch.arange(self.architecture.tokens, device=clip.device)[None]
        predicted = self.predict(tubelets, visible[None], everywhere, everywhere.shape[1]).float()
        _, mean, spread = _centred(tubelets)
        levels = predicted * spread + mean if self.normalise else 255 * predicted
        filled, masked = levels.mT.flatten(2).clamp(0, 255).byte(), torch.full_like(tubelets, 128)
        filled[0, visible] = masked[0, visible] = tubelets[0, visible]
        return from_tubelets(torch.cat([tubelets, masked, filled]), self.architecture)
