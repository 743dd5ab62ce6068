"""Writes the methods' sentences on the unusable stretches that pre-training left out."""

from collections.abc import Iterator, Sequence

from endostride.config.schema import Arm
from endostride.formats.unusable import REASONS
from endostride.report.wording import joined

_DESCRIPTIONS = {
    "blank": "blank (one flat colour or a test card)",
    "frozen": "frozen (a held picture)",
    "blurred": "blurred",
}


def skipping_sentences(arms: Sequence[Arm]) -> Iterator[str]:
    """Yields what these combinations of settings skipped, and nothing if none skipped any."""
    choices = {frozenset(arm.skip) for arm in arms if arm.objective}
    named = frozenset().union(*choices)
    skipped = [_DESCRIPTIONS[reason] for reason in REASONS if reason in named]
    if not skipped:
        return
    opening = "Stretches" if len(choices) == 1 else "Where pretrain.skip named them, stretches"
    yield (
        f"{opening} of video that were {joined(skipped, 'or')} were left out of pre-training, but "
        "not out of any evaluation. They were found automatically, by fixed rules on up to five "
        "frames a second."
    )
