"""What the probes that train a network share: a grid of trials, of which val chooses one."""

from collections.abc import Callable
from itertools import product
from typing import TypeVar

import numpy as np
from scipy.special import softmax

from endostride.config.probes import TrialGrid
from endostride.errors import StudyError
from endostride.probes import CannotFit, Fit, Workplace, at_the_end, trial_fact
from endostride.tasks.samples import Samples
from endostride.training.devices import Team
from endostride.training.loop import LoopOptions, train
from endostride.training.supervised import SupervisedRecipe, Trial

Chosen = TypeVar("Chosen", bound=SupervisedRecipe)


def as_targets(samples: Samples) -> np.ndarray:
    """int64 [N], -1 if unknown; or for a multilabel task, float32 [N, C], NaN if unknown."""
    if samples.task.kind == "multilabel":
        return samples.target.astype(np.float32)
    return np.nan_to_num(samples.target, nan=-1).astype(np.int64)


def best_of_grid(
    make: Callable[[Trial], Chosen],
    samples: Samples,
    grid: TrialGrid,
    workplace: Workplace,
    team: Team,
    options: LoopOptions,
) -> tuple[Chosen, Fit]:
    """Each trial resumes on its own."""
    val, classes = samples.of("val"), len(samples.classes)
    perfect = val.target - 0.5 if val.target.ndim > 1 else np.eye(classes)[as_targets(val)]
    if np.isnan(val.merit(np.nan_to_num(perfect))):
        raise CannotFit(f"val has too few {samples.task.name} labels to choose an epoch by")
    best, facts, by_rate = None, [], dict.fromkeys(grid.learning_rate, -np.inf)
    for rate, decay in product(grid.learning_rate, grid.weight_decay):
        recipe = make(Trial(rate, decay, grid.epochs, workplace.seed, val.merit))
        if name := train(recipe, workplace.folder / recipe.trial.name, team, options).stopped_by:
            raise StudyError(f"Stopped by {name}. This trial is saved; a rerun goes on after it.")
        merits = recipe.model.merits
        note = f"best epoch {int(merits.argmax()) + 1}"
        facts.append(trial_fact(samples, recipe.trial.name, float(merits.max()), note))
        by_rate[rate] = max(by_rate[rate], float(merits.max()))
        if best is None or merits.max() > best.model.merits.max():
            best = recipe
    assert best
    best.model.eval()
    facts += at_the_end("learning_rate", by_rate)
    held_out = samples.held_out
    scores = np.zeros((len(held_out), classes))
    for split in set(held_out.table["split"]):
        scores[held_out.in_split(split)] = best.logits(best.model.best, split)
    as_logits = samples.task.kind in ("binary", "multilabel")
    return best, Fit(scores if as_logits else softmax(scores, axis=1), facts)
