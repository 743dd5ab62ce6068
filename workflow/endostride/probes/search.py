"""What the probes that train a network share: a grid of trials, of which val chooses one."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import product
from pathlib import Path
from typing import TypeVar

import numpy as np
from scipy.special import softmax
from torch import Tensor

from endostride.config.probes import TrialGrid
from endostride.errors import StudyError
from endostride.probes import CannotFit, Fit, Workplace, at_the_end, trial_fact
from endostride.probes.validation import can_choose_on_val
from endostride.tasks.samples import Samples
from endostride.training.devices import Team
from endostride.training.loop import LoopOptions, train
from endostride.training.recipe import Recipe
from endostride.training.supervised import SupervisedRecipe, Trial

Chosen = TypeVar("Chosen", bound=SupervisedRecipe)


def as_targets(samples: Samples) -> np.ndarray:
    """int64 [N], -1 if unknown; or for a multilabel task, float32 [N, C], NaN if unknown."""
    if samples.kind.has_several_labels:
        return samples.target.astype(np.float32)
    return np.nan_to_num(samples.target, nan=-1).astype(np.int64)


def trials_of(grid: TrialGrid, samples: Samples, seed: int) -> list[Trial]:
    if not can_choose_on_val(samples):
        raise CannotFit(f"val has too few {samples.task.name} labels to choose an epoch by")
    val = samples.of("val")
    pairs = product(grid.learning_rate, grid.weight_decay)
    return [Trial(rate, decay, grid.epochs, seed, val.merit) for rate, decay in pairs]


def finish(recipe: Recipe, folder: Path, team: Team, options: LoopOptions) -> None:
    if name := train(recipe, folder, team, options).stopped_by:
        raise StudyError(f"Stopped by {name}. This trial is saved; a rerun goes on after it.")
    recipe.model.eval()


def chosen_fit(
    samples: Samples, merits: Iterable[tuple[Trial, Tensor]], logits: Callable[[str], np.ndarray]
) -> Fit:
    """From each trial's merit by epoch, and the best one's `logits` [N, classes] of a split."""
    facts, by_rate = [], dict[float, float]()
    for trial, by_epoch in merits:
        best, note = float(by_epoch.max()), f"best epoch {int(by_epoch.argmax()) + 1}"
        facts.append(trial_fact(samples, trial.name, best, note))
        by_rate[trial.learning_rate] = max(by_rate.get(trial.learning_rate, best), best)
    facts += at_the_end("learning_rate", by_rate)
    held_out = samples.held_out
    scores = np.zeros((len(held_out), len(samples.classes)))
    for split in set(held_out.table["split"]):
        scores[held_out.in_split(split)] = logits(split)
    return Fit(scores if samples.kind.has_thresholds else softmax(scores, axis=1), facts)


def best_of_grid(
    make: Callable[[Trial], Chosen],
    samples: Samples,
    grid: TrialGrid,
    workplace: Workplace,
    team: Team,
    options: LoopOptions,
) -> tuple[Chosen, Fit]:
    """One trial after another. Each resumes on its own."""
    best, merits = None, []
    for trial in trials_of(grid, samples, workplace.seed):
        finish(recipe := make(trial), workplace.folder / trial.name, team, options)
        merits.append((trial, recipe.model.merits))
        if best is None or recipe.model.merits.max() > best.model.merits.max():
            best = recipe
    assert best
    return best, chosen_fit(samples, merits, partial(best.logits, best.model.best))
