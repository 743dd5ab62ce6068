"""VideoMAE v2 (Wang et al., 2023): reconstruction of masked tubes, with a masked decoder.

A tubelet is one patch over a few consecutive frames, and is one token. It has P pixels, and so 3 P
`values`. A query is a token that the decoder is asked to reconstruct.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from endostride.config.architectures import VideoArchitecture
from endostride.models.transformer import INITIAL_STD, VideoTransformer, initialise_linear
from endostride.models.video_vit import from_tubelets, seeded_video_vit, take, to_tubelets

_SPREAD_EPS = 255e-6
"""The official 1e-6, in grey levels."""
_MASK_GREY = 128


class Decoder(VideoTransformer):
    """A transformer with a linear head, which predicts the pixels of tubelets."""

    def __init__(self, architecture: VideoArchitecture) -> None:
        assert architecture.decoder
        super().__init__(architecture.decoder, architecture)
        values = 3 * architecture.tubelet * architecture.patch**2
        self.head = nn.Linear(architecture.decoder.width, values)
        initialise_linear(self.head)

    def forward(self, tokens: Tensor, keep: int) -> Tensor:
        """Returns the pixels [B, keep, 3, P] for the first `keep` of `tokens` [B, N, D]."""
        # The head's rows are stored with the channel last.
        weight = self.head.weight.unflatten(0, (-1, 3)).transpose(0, 1).flatten(0, 1)
        bias = self.head.bias.view(-1, 3).T.flatten()
        return functional.linear(self.transform(tokens, keep), weight, bias).unflatten(-1, (3, -1))


def _centred(tubelets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the centred pixels of uint8 tubelets [B, L, values], their mean and their spread.

    The pixels are float32 [B, L, 3, P]. The mean and the spread, an SD that is never zero, are
    those of each tubelet's channels, [B, L, 3, 1]. All are in grey levels.
    """
    pixels = _planar(tubelets)
    mean = pixels.mean(dim=-1, keepdim=True)
    deviation = torch.linalg.vector_norm(pixels.sub_(mean), dim=-1, keepdim=True)
    return pixels, mean, deviation / (pixels.shape[-1] - 1) ** 0.5 + _SPREAD_EPS


def _planar(tubelets: Tensor) -> Tensor:
    """Returns uint8 tubelets [B, L, values] as float32 [B, L, 3, P]."""
    # With the three channels last, no operation on them could use vector instructions.
    return tubelets.unflatten(-1, (-1, 3)).mT.to(
        torch.float32, memory_format=torch.contiguous_format
    )


class VideoMAE(nn.Module):
    """The encoder and the decoder. With `normalise`, each tubelet's target is standardised."""

    def __init__(self, architecture: VideoArchitecture, seed: int, normalise: bool = True) -> None:
        super().__init__()
        self.architecture = architecture
        self.normalise = normalise
        self.encoder = seeded_video_vit(architecture, seed)
        self.decoder = Decoder(architecture)
        decoder_width = self.decoder.head.in_features
        self.encoder_to_decoder = nn.Linear(architecture.encoder.width, decoder_width, bias=False)
        self.mask_token = nn.Parameter(torch.empty(1, 1, decoder_width))
        nn.init.trunc_normal_(self.mask_token, std=INITIAL_STD, a=-INITIAL_STD, b=INITIAL_STD)

    def predict(self, tubelets: Tensor, visible: Tensor, queries: Tensor, keep: int) -> Tensor:
        """Returns the predicted pixels [B, keep, 3, P] of the first `keep` of `queries`.

        `tubelets` is uint8 [B, N, values]. `visible` [B, V] and `queries` [B, Q] are token indices.
        """
        seen = self.encoder_to_decoder(self.encoder.encode_visible(tubelets, visible))
        positions = self.decoder.positions
        tokens = torch.cat([self.mask_token + positions[queries], seen + positions[visible]], dim=1)
        return self.decoder(tokens, keep)

    def targets(self, tubelets: Tensor) -> Tensor:
        """Returns what is to be predicted for uint8 tubelets [B, L, values], as [B, L, 3, P].

        With `normalise`, each channel of each tubelet is standardised. Otherwise pixels go from 0
        to 1.
        """
        if not self.normalise:
            return _planar(tubelets).div_(255)
        pixels, _, spread = _centred(tubelets)
        return pixels.div_(spread)

    def forward(self, clips: Tensor, visible: Tensor, queries: Tensor, weights: Tensor) -> Tensor:
        """Returns the mean squared error of the reconstruction, as [1].

        `clips` is uint8 [B, T, H, W, 3]. `visible` and `queries` are as in `token_indices`.
        `weights` [B, L] is the share of the loss that each of the first L queries has.
        """
        tubelets = to_tubelets(clips, self.architecture)
        keep = weights.shape[1]
        predicted = self.predict(tubelets, visible, queries, keep)
        targets = self.targets(take(tubelets, queries[:, :keep]))
        errors = functional.mse_loss(predicted.float(), targets, reduction="none").sum(dim=(2, 3))
        return (errors * weights).sum().unsqueeze(0) / tubelets.shape[-1]

    @torch.no_grad()
    def reconstruct(self, clip: Tensor, visible: Tensor) -> Tensor:
        """Returns one clip, what the encoder saw, and the reconstruction: uint8 [3, T, H, W, 3].

        Normalised predictions are shown with each tubelet's true mean and spread.
        """
        tubelets = to_tubelets(clip[None], self.architecture)
        everywhere = torch.arange(self.architecture.tokens, device=clip.device)[None]
        predicted = self.predict(tubelets, visible[None], everywhere, everywhere.shape[1]).float()
        _, mean, spread = _centred(tubelets)
        levels = predicted * spread + mean if self.normalise else 255 * predicted
        filled = levels.mT.flatten(2).clamp(0, 255).byte()
        filled[0, visible] = tubelets[0, visible]
        masked = torch.full_like(tubelets, _MASK_GREY)
        masked[0, visible] = tubelets[0, visible]
        return from_tubelets(torch.cat([tubelets, masked, filled]), self.architecture)
