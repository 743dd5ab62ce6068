"""Writes a finished run's encoder, which loads without the study.

Its folder holds the weights, the history of the training, and the card, which is the record of what
the encoder is and how it was made.
"""

import csv
import io
import shutil
from collections.abc import Sequence
from pathlib import Path

from torch import nn

from endostride.formats.atomic import write_text
from endostride.formats.encoder import (
    CARD,
    CHECKPOINTS,
    HISTORY,
    KEPT_WEIGHTS,
    WEIGHTS,
    EncoderCard,
)
from endostride.formats.weights import record_checksums
from endostride.training.checkpoints import save_tensors
from endostride.training.loop import Outcome, measured_performance
from endostride.training.recipe import Recipe
from endostride.training.watching import WATCHED


def save_encoder(
    folder: Path, card: EncoderCard, encoder: nn.Module, recipe: Recipe, outcome: Outcome
) -> None:
    """Writes the weights of `encoder`, a CSV file with a row for each step, and the card."""
    save_tensors(folder / WEIGHTS, encoder.state_dict(), "encoder")
    history = io.StringIO()
    writer = csv.writer(history, lineterminator="\n")
    writer.writerow(["step", "learning_rate", *recipe.logged, *WATCHED])
    for step, (logged, watched) in enumerate(zip(outcome.history, outcome.watched, strict=True)):
        writer.writerow([step + 1, recipe.learning_rate(step), *logged, *watched])
    write_text(folder / HISTORY, history.getvalue())
    (folder / KEPT_WEIGHTS).unlink(missing_ok=True)
    _finish(folder, card)


def keep_weights(folders: Sequence[Path], encoder: nn.Module) -> None:
    """Leaves the present weights in each folder that has no encoder yet, for `restore_encoder`."""
    for folder in folders:
        if not (folder / WEIGHTS).exists():
            folder.mkdir(parents=True, exist_ok=True)
            save_tensors(folder / KEPT_WEIGHTS, encoder.state_dict(), "encoder")


def restore_encoder(folder: Path, card: EncoderCard) -> None:
    """Makes an encoder of the weights that were kept in `folder`, without any training."""
    shutil.rmtree(folder / CHECKPOINTS, ignore_errors=True)
    (folder / KEPT_WEIGHTS).replace(folder / WEIGHTS)
    _finish(folder, card)


def _finish(folder: Path, card: EncoderCard) -> None:
    """Writes the checksums, and last of all the card, which marks the run as done."""
    record_checksums(folder)
    finished = card.model_copy(update={"performance": measured_performance(folder)})
    finished.write(folder / CARD)
