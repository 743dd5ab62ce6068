"""The settings that protect a start: the encoder that pre-training goes on from."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from endostride.config.base import NotNegative, Positive, Record, Share


def _not_boolean(rate: Any) -> Any:
    if isinstance(rate, bool):
        raise ValueError("write a number, not yes or no")
    return rate


Rate = Annotated[NotNegative, BeforeValidator(_not_boolean)]
"""The learning rate of pre-training. At 0 the encoder stays what it began as."""


class Protection(Record):
    """Two ways to change an encoder more slowly than the new head on it. None turns one off."""

    layer_decay: Annotated[Positive, Field(le=1)] | None = None
    """Each block's learning rate, as a share of that of the block above it."""
    head_warmup: Share | None = None
    """The share of the steps in which only the head learns."""


DEFAULTS_WITH_A_START: dict[str, dict[str, Any]] = {
    "msn": {
        "epochs": 10,
        "learning_rate": 1e-4,
        "layer_decay": 0.9,
        "head_warmup": 0.1,
        "momentum": "auto",
        "focal_size": "auto",
    },
}
"""What replaces an objective's usual defaults in the section `pretrain`, if that names a start.

docs/continuing.md gives their sources. The objectives on clips have none, since other defaults
would rename the encoders that users have already trained from a start.
"""
