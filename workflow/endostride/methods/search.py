"""A grid of trials, of which the validation split chooses one."""

from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import TypeVar

import numpy as np

from endostride.config.msn import TrialGrid
from endostride.methods.supervised import SupervisedRecipe, Trial
from endostride.training.devices import Team
from endostride.training.loop import LoopOptions, train

Chosen = TypeVar("Chosen", bound=SupervisedRecipe)


def best_of_grid(
    make: Callable[[Trial], Chosen],
    grid: TrialGrid,
    seed: int,
    merit: Callable[[np.ndarray], float],
    folder: Path,
    team: Team,
    options: LoopOptions,
) -> tuple[Chosen, list[tuple[str, float, int]]]:
    """The best trial; and each one's name, best merit and best epoch. Each resumes on its own."""
    best, trials = None, []
    for rate, decay in product(grid.learning_rate, grid.weight_decay):
        recipe = make(Trial(rate, decay, grid.epochs, seed, merit))
        train(recipe, folder / recipe.trial.name, team, options)
        merits = recipe.model.merits
        trials.append((recipe.trial.name, float(merits.max()), int(merits.argmax()) + 1))
        if best is None or merits.max() > best.model.merits.max():
            best = recipe
    assert best
    best.model.eval()
    return best, trials
