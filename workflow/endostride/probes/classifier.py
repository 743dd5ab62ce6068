"""An encoder with its fitted probe, which turns clips into calibrated probabilities.

Logits are what the probe gives, and scores are those in the form that a study stores. In shapes, B
and N count clips, T a clip's frames, D features and C classes or labels.
"""

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor, nn

from endostride.config.base import Record
from endostride.config.parts import kind_named
from endostride.data.images import resize
from endostride.metrics.calibration import Calibration
from endostride.models.colour import colour_statistics
from endostride.models.encoders import ClipEncoder
from endostride.probes.attentive.applying import AttentiveReadOut, ProbeOutputs
from endostride.probes.linear import LinearHead
from endostride.tasks.kinds.base import TargetKind


class Preprocessing(Record):
    """How a study turned videos into the clips that a classifier takes."""

    size: int
    """The side of the square that whole frames were squashed to and stored at, in pixels."""
    jpeg_quality: int
    frames: int
    """How many frames the encoder sees at once."""
    stride: int | str
    """The step between those frames, in frames or as seconds such as "0.5s"."""
    hop: int | str
    """The step between clips."""
    trailing: bool
    """Whether the answer is about a clip's last frame."""
    of_stills: bool
    """Whether it was fitted on still images, each of which a video encoder saw repeated."""


class ColourEncoder(ClipEncoder):
    """Gives colour statistics in the way that a network gives its features."""

    def embed(self, frames: Tensor, clips: Tensor) -> Tensor:
        """Returns the statistics [B, 60] of the clips, on the CPU."""
        statistics = colour_statistics(frames.contiguous().cpu().numpy(), clips.cpu().numpy())
        return torch.from_numpy(statistics).float()


def final_scores(kind: TargetKind, logits: np.ndarray) -> np.ndarray:
    """Returns a probe's `logits` [N, C] as the float64 scores that a study stores."""
    logits = logits.astype(np.float64)
    return kind.final_scores(logits if kind.has_thresholds else softmax(logits, axis=1))


class Classifier(nn.Module):
    """Maps uint8 RGB clips [B, T, 3, H, W] to float64 probabilities [B, C]. It gives no gradients.

    A yes/no task has two columns, and the second is for yes.
    """

    def __init__(
        self,
        encoder: ClipEncoder,
        head: LinearHead | None,
        kind: str,
        calibration: Calibration,
        preprocessing: Preprocessing,
    ) -> None:
        """Without a `head`, `encoder` holds an attentive probe. `kind` is that of the target."""
        super().__init__()
        self.encoder = encoder
        self.head = head
        self.kind = kind
        self.calibration = calibration
        self.preprocessing = preprocessing
        self.eval()

    @property
    def classes(self) -> tuple[str, ...]:
        """The name of each column of the probabilities."""
        return self.calibration.classes

    @property
    def threshold(self) -> float | Tensor | None:
        """The probability from which on the answer is yes.

        With several labels it is a tensor [C] on the CPU. It is None for classes that exclude one
        another, where the answer is the likeliest.
        """
        kind = kind_named(self.kind)
        if not kind.has_thresholds:
            return None
        thresholds = self.calibration.probability_thresholds
        if kind.has_several_labels:
            return torch.tensor(thresholds, dtype=torch.float64)
        return thresholds[0]

    def forward(self, clips: Tensor) -> Tensor:
        """Returns the probabilities [B, C], on the device of the clips."""
        scores = self.scores(self.outputs(clips))
        return torch.from_numpy(self.calibration.probabilities(scores)).to(clips.device)

    @torch.no_grad()
    def outputs(self, clips: Tensor) -> ProbeOutputs:
        """Returns the embeddings and the logits of the clips."""
        return self.read_out(self.encoder(self._prepared(clips)).cpu().numpy())

    def read_out(self, vectors: np.ndarray) -> ProbeOutputs:
        """Returns the embeddings and the logits, from the `vectors` that `encoder` gave."""
        if isinstance(self.encoder, AttentiveReadOut):
            return self.encoder.parts(vectors)
        assert self.head
        return ProbeOutputs(vectors, self.head.logits(vectors), None)

    def scores(self, outputs: ProbeOutputs) -> np.ndarray:
        """Returns the scores [N, C], which `calibration` takes."""
        return final_scores(kind_named(self.kind), outputs.logits)

    def _prepared(self, clips: Tensor) -> Tensor:
        """Checks the clips, and resizes them in the steps that the study took."""
        if clips.dtype != torch.uint8 or clips.ndim != 5 or clips.shape[2] != 3:
            raise ValueError(
                f"Give uint8 clips [B, T, 3, H, W], not {clips.dtype} {list(clips.shape)}."
            )
        usual = self.preprocessing
        length = 1 if usual.of_stills else usual.frames
        if clips.shape[1] != length:
            raise ValueError(f"This model takes clips with T = {length}, not {clips.shape[1]}.")
        clips = _squashed(_squashed(clips, usual.size), self.encoder.size or usual.size)
        return clips.expand(-1, usual.frames, -1, -1, -1)


def _squashed(clips: Tensor, size: int) -> Tensor:
    """Returns uint8 clips [B, T, 3, H, W] with frames of `size` by `size` pixels."""
    if clips.shape[3:] == (size, size):
        return clips
    frames = clips.flatten(0, 1).permute(0, 2, 3, 1).contiguous().cpu().numpy()
    resized = torch.from_numpy(np.stack([resize(frame, size) for frame in frames]))
    return resized.permute(0, 3, 1, 2).unflatten(0, clips.shape[:2]).to(clips.device)
