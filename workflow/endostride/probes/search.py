"""Searches a grid, for the probes that train a network.

A trial is one learning rate and weight decay. Its merit is the task's metric on val, signed so that
more is better. A recipe tells the training loop its model, batches and updates.
"""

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
from endostride.probes import CannotFit, Fit, FitEnvironment, grid_end_facts, trial_fact
from endostride.probes.validation import can_choose_on_val
from endostride.tasks.samples import Samples
from endostride.training.devices import ProcessGroup
from endostride.training.loop import LoopOptions, train
from endostride.training.recipe import Recipe
from endostride.training.supervised import SupervisedRecipe, Trial

Chosen = TypeVar("Chosen", bound=SupervisedRecipe)


def as_targets(samples: Samples) -> np.ndarray:
    """Returns the targets as a loss takes them.

    They are int64 [N], -1 if unknown; or for a multilabel task, float32 [N, C], NaN if unknown.
    """
    if samples.kind.has_several_labels:
        return samples.target.astype(np.float32)
    return np.nan_to_num(samples.target, nan=-1).astype(np.int64)


def trials_of(grid: TrialGrid, samples: Samples, seed: int) -> list[Trial]:
    """Returns a trial for each point of the grid. Raises CannotFit if val cannot rank them."""
    if not can_choose_on_val(samples):
        raise CannotFit(f"val has too few {samples.task.name} labels to choose an epoch by")
    val = samples.of("val")
    pairs = product(grid.learning_rate, grid.weight_decay)
    return [Trial(rate, decay, grid.epochs, seed, val.merit) for rate, decay in pairs]


def finish(recipe: Recipe, folder: Path, team: ProcessGroup, options: LoopOptions) -> None:
    """Trains a recipe to its end, from its checkpoint in `folder` if it has one."""
    stopped_by = train(recipe, folder, team, options).stopped_by
    if stopped_by:
        raise StudyError(f"Stopped by {stopped_by}. This trial is saved; a rerun goes on after it.")
    recipe.model.eval()


def chosen_fit(
    samples: Samples, merits: Iterable[tuple[Trial, Tensor]], logits: Callable[[str], np.ndarray]
) -> Fit:
    """Returns the best trial's scores of the held-out samples, with a fact for every trial.

    `merits` pairs each trial with its merit by epoch. For the name of a split, `logits` returns the
    best trial's logits [N, C].
    """
    facts = []
    by_rate: dict[float, float] = {}
    for trial, by_epoch in merits:
        best = float(by_epoch.max())
        note = f"best epoch {int(by_epoch.argmax()) + 1}"
        facts.append(trial_fact(samples, trial.name, best, note))
        by_rate[trial.learning_rate] = max(by_rate.get(trial.learning_rate, best), best)
    facts += grid_end_facts("learning_rate", by_rate)
    held_out = samples.held_out
    scores = np.zeros((len(held_out), len(samples.classes)))
    for split in set(held_out.table["split"]):
        scores[held_out.in_split(split)] = logits(split)
    return Fit(scores if samples.kind.has_thresholds else softmax(scores, axis=1), facts)


def best_of_grid(
    make: Callable[[Trial], Chosen],
    samples: Samples,
    grid: TrialGrid,
    environment: FitEnvironment,
    team: ProcessGroup,
    options: LoopOptions,
) -> tuple[Chosen, Fit]:
    """Trains one trial after another, and returns the best one's recipe and its scores.

    `make` builds a trial's recipe. Each trial has a folder, from which it resumes on its own.
    """
    best = None
    merits = []
    for trial in trials_of(grid, samples, environment.seed):
        recipe = make(trial)
        finish(recipe, environment.folder / trial.name, team, options)
        merits.append((trial, recipe.model.merits))
        if best is None or recipe.model.merits.max() > best.model.merits.max():
            best = recipe
    assert best
    return best, chosen_fit(samples, merits, partial(best.logits, best.model.best))
