"""The multi-stage temporal convolutional network (Abu Farha and Gall, 2019)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_SMOOTHING_WEIGHT, _SMOOTHING_LIMIT = 0.15, 16


class _Layer(nn.Module):
    def __init__(self, channels: int, dilation: int, causal: bool) -> None:
        super().__init__()
        self.padding = (2 * dilation, 0) if causal else (dilation, dilation)
        self.dilated = nn.Conv1d(channels, channels, 3, dilation=dilation)
        self.mix = nn.Conv1d(channels, channels, 1)
        self.dropout = nn.Dropout(0.5)

    def forward(self, hidden: Tensor) -> Tensor:
        return hidden + self.dropout(
            self.mix(self.dilated(functional.pad(hidden, self.padding)).relu())
        )


class MsTcn(nn.Module):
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
        """One video [T, D] to each stage's logits [stages, T, classes]. The last stage predicts."""
        logits = [self.stages[0](features.T)]
        for stage in self.stages[1:]:
            logits.append(stage(logits[-1].softmax(0) if self.exclusive else logits[-1].sigmoid()))
        return torch.stack(logits).mT


def label_loss(logits: Tensor, target: Tensor) -> Tensor:
    """The mean binary cross-entropy of `logits` [..., N, C]. `target` [N, C] is NaN if unknown."""
    known = ~target.isnan().expand_as(logits)
    each = functional.binary_cross_entropy_with_logits(
        logits, target.nan_to_num().expand_as(logits), reduction="none"
    )
    return (each * known).sum() / known.sum()


def mstcn_loss(logits: Tensor, target: Tensor) -> Tensor:
    """Cross-entropy and the smoothing term, summed over stages. `target` [T] is -1 if unknown; or
    it is [T, classes], as in `label_loss`."""
    if target.ndim > 1:
        log_p, wrong = functional.logsigmoid(logits.float()), label_loss(logits.float(), target)
    else:
        log_p = logits.float().log_softmax(dim=-1)
        wrong = functional.nll_loss(log_p.mT, target.expand(len(logits), -1), ignore_index=-1)
    jumps = (log_p[:, 1:] - log_p[:, :-1].detach()).square().clamp(max=_SMOOTHING_LIMIT)
    return len(logits) * (wrong + _SMOOTHING_WEIGHT * jumps.sum() / max(jumps.numel(), 1))
