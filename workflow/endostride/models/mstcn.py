"""The multi-stage temporal convolutional network (Abu Farha and Gall, 2019)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_SMOOTHING_WEIGHT = 0.15
_SMOOTHING_LIMIT = 16
"""The most that a squared change of a log-probability between two frames can count."""
_DROPOUT = 0.5


class _Layer(nn.Module):
    """A dilated residual layer. A causal one sees no later frames."""

    def __init__(self, channels: int, dilation: int, causal: bool) -> None:
        super().__init__()
        self.padding = (2 * dilation, 0) if causal else (dilation, dilation)
        self.dilated = nn.Conv1d(channels, channels, 3, dilation=dilation)
        self.mix = nn.Conv1d(channels, channels, 1)
        self.dropout = nn.Dropout(_DROPOUT)

    def forward(self, hidden: Tensor) -> Tensor:
        """Returns the next hidden state, [channels, T] like `hidden`."""
        activated = self.dilated(functional.pad(hidden, self.padding)).relu()
        return hidden + self.dropout(self.mix(activated))


class MsTcn(nn.Module):
    """Classifies every frame of a video. Each stage refines the predictions of the one before."""

    def __init__(
        self,
        width: int,
        classes: int,
        stages: int,
        layers: int,
        channels: int,
        causal: bool,
        exclusive: bool = True,
    ) -> None:
        """The classes are `exclusive` unless several labels can hold at once."""
        super().__init__()
        self.exclusive = exclusive
        self.stages = nn.ModuleList(
            nn.Sequential(
                nn.Conv1d(classes if stage else width, channels, 1),
                *(_Layer(channels, 2**layer, causal) for layer in range(layers)),
                nn.Conv1d(channels, classes, 1),
            )
            for stage in range(stages)
        )

    def forward(self, features: Tensor) -> Tensor:
        """Returns each stage's logits [stages, T, classes] for one video's features [T, D].

        The last stage gives the prediction.
        """
        first_stage, *later_stages = self.stages
        logits = [first_stage(features.T)]
        for stage in later_stages:
            previous = logits[-1]
            probabilities = previous.softmax(0) if self.exclusive else previous.sigmoid()
            logits.append(stage(probabilities))
        return torch.stack(logits).mT


def label_loss(logits: Tensor, target: Tensor) -> Tensor:
    """Returns the mean binary cross-entropy of `logits` [..., N, C] over the known labels.

    `target` [N, C] is NaN where a label is unknown.
    """
    known = ~target.isnan().expand_as(logits)
    losses = functional.binary_cross_entropy_with_logits(
        logits, target.nan_to_num().expand_as(logits), reduction="none"
    )
    return (losses * known).sum() / known.sum()


def mstcn_loss(logits: Tensor, target: Tensor) -> Tensor:
    """Returns the cross-entropy and the smoothing term of `logits` [stages, T, classes].

    Both are summed over the stages. `target` [T] holds classes, and -1 where that is unknown. With
    several labels it is [T, classes], as in `label_loss`.
    """
    stages = len(logits)
    if target.ndim > 1:
        log_p = functional.logsigmoid(logits.float())
        cross_entropy = label_loss(logits.float(), target)
    else:
        log_p = logits.float().log_softmax(dim=-1)
        cross_entropy = functional.nll_loss(log_p.mT, target.expand(stages, -1), ignore_index=-1)
    changes = (log_p[:, 1:] - log_p[:, :-1].detach()).square().clamp(max=_SMOOTHING_LIMIT)
    smoothing = _SMOOTHING_WEIGHT * changes.sum() / max(changes.numel(), 1)
    return stages * (cross_entropy + smoothing)
