"""VideoMAE v2 (Wang et al., 2023): reconstruction of masked tubes, with a masked decoder."""

import torch
from torch import Tensor, nn

from endostride.config.architectures import VideoArchitecture
from endostride.models.transformer import Transformer, initialise_linear
from endostride.models.video_vit import from_tubelets, seeded_video_vit, take, to_tubelets


class Decoder(Transformer):
    def __init__(self, architecture: VideoArchitecture) -> None:
        super().__init__(architecture.decoder, architecture.tokens)
        values = 3 * architecture.tubelet * architecture.patch**2
        self.head = nn.Linear(architecture.decoder.width, values)
        initialise_linear(self.head)


def _mean_and_spread(tubelets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """uint8 [B, L, values] to pixels [B, L, P, 3] in 0..1, with each channel's statistics."""
    pixels = tubelets.unflatten(-1, (-1, 3)).float() / 255
    variance, mean = torch.var_mean(pixels, dim=2, keepdim=True)
    return pixels, mean, variance.sqrt() + 1e-6


class VideoMAE(nn.Module):
    def __init__(self, architecture: VideoArchitecture, seed: int, normalise: bool = True) -> None:
        super().__init__()
        self.architecture, self.normalise = architecture, normalise
        self.encoder = seeded_video_vit(architecture, seed)
        self.decoder = Decoder(architecture)
        widths = architecture.encoder.width, architecture.decoder.width
        self.encoder_to_decoder = nn.Linear(*widths, bias=False)
        self.mask_token = nn.Parameter(torch.empty(1, 1, widths[1]))
        nn.init.trunc_normal_(self.mask_token, std=0.02, a=-0.02, b=0.02)

    def predict(self, tubelets: Tensor, visible: Tensor, queries: Tensor, keep: int) -> Tensor:
        """[B, keep, values], for the first `keep` of `queries`."""
        seen = self.encoder_to_decoder(self.encoder.encode_visible(tubelets, visible))
        positions = self.decoder.positions
        tokens = torch.cat([self.mask_token + positions[queries], seen + positions[visible]], dim=1)
        return self.decoder.head(self.decoder.transform(tokens, keep))

    def targets(self, tubelets: Tensor) -> Tensor:
        """uint8 [B, L, values] to float32, normalised per tubelet and colour channel."""
        if not self.normalise:
            return tubelets.float() / 255
        pixels, mean, spread = _mean_and_spread(tubelets)
        return ((pixels - mean) / spread).flatten(2)

    def forward(self, clips: Tensor, visible: Tensor, queries: Tensor, weights: Tensor) -> Tensor:
        """The loss, [1]. `clips` is uint8 [B, T, H, W, 3]; `visible` and `queries` are as in
        `token_indices`; `weights` [B, L] is each leading query's share of the loss."""
        tubelets = to_tubelets(clips, self.architecture)
        keep = weights.shape[1]
        predicted = self.predict(tubelets, visible, queries, keep)
        error = predicted.float() - self.targets(take(tubelets, queries[:, :keep]))
        return (error.square().mean(dim=2) * weights).sum().unsqueeze(0)

    @torch.no_grad()
    def reconstruct(self, clip: Tensor, visible: Tensor) -> Tensor:
        """uint8 [3, T, H, W, 3]: one clip, what the encoder saw, and the reconstruction.

        Normalised predictions are shown with each tubelet's true mean and spread.
        """
        tubelets = to_tubelets(clip[None], self.architecture)
        everywhere = torch.arange(self.architecture.tokens, device=clip.device)[None]
        predicted = self.predict(tubelets, visible[None], everywhere, everywhere.shape[1]).float()
        if self.normalise:
            _, mean, spread = _mean_and_spread(tubelets)
            predicted = (predicted.unflatten(-1, (-1, 3)) * spread + mean).flatten(2)
        filled, masked = (255 * predicted).clamp(0, 255).byte(), torch.full_like(tubelets, 128)
        filled[0, visible] = masked[0, visible] = tubelets[0, visible]
        return from_tubelets(torch.cat([tubelets, masked, filled]), self.architecture)
