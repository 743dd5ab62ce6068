"""Gives an encoder's layers lower learning rates than the new head on top of it.

A head with random weights sends large and meaningless gradients into the encoder. So the encoder
may wait until the head has learnt something, and its early blocks may learn more slowly than its
late ones.
"""

from torch import nn

from endostride.config.continuing import Protection
from endostride.models.transformer import Transformer


class LayerRates:
    """Says what share of the schedule's learning rate each parameter gets, at each step."""

    def __init__(
        self, encoder: Transformer, settings: Protection, steps: int, warmup: float
    ) -> None:
        """`warmup` is the share of the `steps` over which the encoder's rate rises, once it may."""
        self._decay = settings.layer_decay or 1
        self._waits = round((settings.head_warmup or 0) * steps)
        self._rises = max(round(warmup * steps), 1)
        self._depths: dict[nn.Parameter, int] = {}
        # Without either, the optimiser has two groups, as runs that are to be resumed expect.
        if settings.layer_decay or settings.head_warmup:
            self._depths = _depths_below_the_head(encoder)

    def depth_of(self, parameter: nn.Parameter) -> int | None:
        """Returns how far below the head it lies, or None if it gets the schedule's own rate."""
        return self._depths.get(parameter)

    def share(self, depth: int | None, step: int) -> float:
        """Returns the share of the learning rate at that depth. Steps count from 0."""
        if depth is None:
            return 1
        share = self._decay**depth
        if self._waits:
            risen = (step + 1 - self._waits) / self._rises
            share *= min(max(risen, 0), 1)
        return share


def _depths_below_the_head(encoder: Transformer) -> dict[nn.Parameter, int]:
    """Returns 0 for the final norm, 1 for the last block, and most for all before the first."""
    depths = dict.fromkeys(encoder.parameters(), len(encoder.blocks) + 1)
    for depth, layer in enumerate([encoder.norm, *reversed(encoder.blocks)]):
        depths |= dict.fromkeys(layer.parameters(), depth)
    return depths
