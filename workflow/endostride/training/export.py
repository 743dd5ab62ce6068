"""Writes a finished run's encoder, which loads without the study."""

import csv
import io
from pathlib import Path

from torch import nn

from endostride.formats.atomic import write_text
from endostride.formats.encoder import CARD, HISTORY, WEIGHTS, EncoderCard
from endostride.training.checkpoints import save_tensors
from endostride.training.loop import Outcome
from endostride.training.recipe import Recipe


def save_encoder(
    folder: Path, card: EncoderCard, encoder: nn.Module, recipe: Recipe, outcome: Outcome
) -> None:
    """The card is written last, and marks the run as done."""
    save_tensors(folder / WEIGHTS, encoder.state_dict(), "encoder")
    history = io.StringIO()
    writer = csv.writer(history, lineterminator="\n")
    writer.writerow(["step", "learning_rate", *recipe.logged])
    for step, logged in enumerate(outcome.history):
        writer.writerow([step + 1, recipe.learning_rate(step), *logged])
    write_text(folder / HISTORY, history.getvalue())
    card.model_copy(update={"performance": outcome.performance}).write(folder / CARD)
