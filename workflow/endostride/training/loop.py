"""The training loop: it can be killed at any moment, and goes on from its last checkpoint.

A `Recipe` is what is trained: a model, with its batches, optimiser and schedule. A `ProcessGroup`
is the processes that train it together, of which only the leading one writes files. The history has
a row for each step, with the numbers that the recipe logs and then those in `WATCHED`.
"""

import json
import logging
import signal
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from endostride.config.schema import ComputeSettings
from endostride.errors import StudyError
from endostride.formats.atomic import write_text
from endostride.formats.encoder import CHECKPOINTS
from endostride.training.checkpoints import Checkpoints
from endostride.training.compiling import COMPILE_CACHE
from endostride.training.devices import ProcessGroup, precision_on
from endostride.training.loading import batches_on
from endostride.training.memory import if_memory_runs_out, memory_budget
from endostride.training.monitor import Monitor
from endostride.training.recipe import Recipe
from endostride.training.step import Stepper
from endostride.training.watching import WATCHED, FeatureWatch

log = logging.getLogger(__name__)
_PERFORMANCE = "performance.json"
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_SLOW_SAVE_SECONDS = 1
_WORK_FOR_EACH_SAVE = 20
"""After a slow checkpoint, training goes on at least this many times as long as it took."""


@dataclass(frozen=True)
class LoopOptions:
    """How the loop runs a recipe."""

    precision: str = "auto"
    compile: bool = True
    """Whether to use torch.compile, which happens only on a GPU and with static shapes."""
    workers: int = 0
    """The threads that decode batches ahead. With 0, the training thread decodes them."""
    checkpoint_seconds: float = 300
    report_seconds: float = 15
    recompute: bool | None = None
    """Whether the backward pass recomputes activations. With None, it does if they do not fit."""
    cache: Path | None = None
    """The folder for torch.compile's results."""
    last_step: int | None = None
    """The number of steps after which to end, if that is before the recipe's schedule does."""
    after_steps: Mapping[int, Callable[[], None]] = field(default_factory=dict)
    """What the leading process does once that many steps are done. It comes before that step's
    checkpoint, so no run resumes beyond it without having done it."""


def loop_options(
    compute: ComputeSettings, precision: str, device: torch.device, threads: int
) -> LoopOptions:
    """Returns the options for a job with these `compute` settings and `threads` CPU cores."""
    workers = compute.workers
    if workers is None:
        # On a CPU the cores are better spent on the network.
        workers = threads - 1 if device.type == "cuda" else 0
    return LoopOptions(
        precision=precision,
        compile=compute.compile,
        workers=workers,
        checkpoint_seconds=compute.checkpoint_seconds,
        recompute=compute.recompute,
        cache=COMPILE_CACHE,
    )


@dataclass(frozen=True)
class Outcome:
    """What a finished training gives, besides the trained model."""

    history: np.ndarray
    """The logged numbers of every step, [steps, len(recipe.logged)]."""
    performance: dict[str, Any]
    """The speed and memory use, as `measured_performance` returns them."""
    stopped_by: str | None
    """The name of a signal that came during the last step."""
    watched: np.ndarray
    """The features' statistics [steps, len(WATCHED)], NaN where they were not measured."""


def train(
    recipe: Recipe,
    folder: Path,
    team: ProcessGroup,
    options: LoopOptions,
    watch: FeatureWatch | None = None,
) -> Outcome:
    """Trains `recipe.model` in place, from the newest checkpoint in `folder` if there is one.

    The leading process must own `folder`. A signal before the last step has a checkpoint saved,
    and then raises a StudyError.
    """
    precision = precision_on(team.device, options.precision)
    room = memory_budget(team.device, options.recompute)
    compiled = options.compile and team.device.type == "cuda" and recipe.has_static_shapes
    stepper = Stepper(recipe, team, precision, compiled, room, options.cache)
    checkpoints = Checkpoints(folder / CHECKPOINTS, recipe.model, stepper.optimiser, stepper.scaler)
    logged = len(recipe.logged)
    steps = options.last_step or recipe.steps
    history = torch.full((steps, logged + len(WATCHED)), torch.nan, device=team.device)
    if team.leads:
        checkpoints.remove_leftovers()
    first_step = _resume(checkpoints, history)

    with _catching_signals() as signals, if_memory_runs_out(lambda: _memory_advice(stepper)):
        if first_step < steps:
            attempt = _Attempt(stepper, checkpoints, history, folder, options, watch)
            attempt.run(first_step, signals)
    values, watched = np.hsplit(history.cpu().numpy(), [logged])
    return Outcome(
        history=values,
        performance=measured_performance(folder),
        stopped_by=signals[0] if signals else None,
        watched=watched,
    )


def _resume(checkpoints: Checkpoints, history: Tensor) -> int:
    """Loads the newest checkpoint, and its rows into `history`. Returns the steps that are done."""
    restored = checkpoints.restore()
    if restored is None:
        return 0
    # The columns of WATCHED are optional in version 1 of the checkpoint format.
    done, columns = restored.shape
    history[:done, :columns] = restored
    log.info("Resuming from step %d of %d.", done, len(history))
    return done


def _memory_advice(stepper: Stepper) -> str:
    """Returns what the user can do when the GPU has run out of memory."""
    if stepper.recomputes:
        opening = "Activations are recomputed already, so"
    else:
        opening = "Set compute.recompute: true, or"
    return (
        f"{opening} ask for a GPU with more memory, or for pre-training, more GPUs. The results "
        "stay the same. A lower batch_size would change them."
    )


def measured_performance(folder: Path) -> dict[str, Any]:
    """Returns the speed and memory use that the run in `folder` recorded.

    The result is empty if the record is lost, since only training again could replace it.
    """
    try:
        return json.loads((folder / _PERFORMANCE).read_bytes())
    except (FileNotFoundError, ValueError):
        return {}


class _Attempt:
    """This process's training, from where it resumes until the last step or a signal."""

    def __init__(
        self,
        stepper: Stepper,
        checkpoints: Checkpoints,
        history: Tensor,
        folder: Path,
        options: LoopOptions,
        watch: FeatureWatch | None,
    ) -> None:
        self._stepper = stepper
        self._recipe = stepper.recipe
        self._team = stepper.team
        self._checkpoints = checkpoints
        self._history = history
        self._folder = folder
        self._options = options
        self._watch = watch
        self._logged_columns = len(stepper.recipe.logged)
        self._seconds_between_saves = options.checkpoint_seconds
        self._seconds_without_batch = 0.0
        self._monitor: Monitor | None = None
        """Only the leading process has one."""

    def run(self, first_step: int, signals: list[str]) -> None:
        """Takes the steps from `first_step` on. `signals` grows when a signal arrives."""
        recipe = self._recipe
        team = self._team
        steps = range(first_step, len(self._history))
        positions = team.share_of(recipe.batch_size)
        batches = batches_on(team.device, recipe.batches, steps, positions, self._options.workers)
        with ExitStack() as stack:
            stack.enter_context(closing(batches))
            if team.leads:
                self._monitor = Monitor(self._folder, recipe, first_step, steps.stop)
                stack.enter_context(self._monitor.board)
            self._take_steps(steps, batches, signals)
            self._write_performance()

    def _take_steps(
        self, steps: range, batches: Iterator[dict[str, Tensor]], signals: list[str]
    ) -> None:
        """Trains on a batch at each step, and reports, saves or stops whenever that is due."""
        team = self._team
        checked = steps.start
        saved_at = reported_at = time.monotonic()
        for step in steps:
            batch = self._next_batch(batches)
            self._history[step, : self._logged_columns] = self._stepper(step, batch)
            now = time.monotonic()
            done = step + 1
            finished = done == steps.stop
            action = self._options.after_steps.get(done)
            self._watch_features(step)

            # Processes differ in their signals and clocks, but all must take the same branch.
            stop, save, report = team.agree(
                bool(signals),
                now - saved_at > self._seconds_between_saves and team.leads,
                now - reported_at > self._options.report_seconds or step == steps.start,
            )
            save = save or stop or finished or action is not None
            if not (save or report):
                continue

            recent = self._checked_rows(checked, done, weights_too=save)
            checked = done
            reported_at = now
            if action and team.leads:
                action()
            if save and team.leads:
                self._save(done, finished)
            if self._monitor:
                self._monitor.report(done, recent)
            if stop and not finished:
                team.agree(True)  # No process may leave before the checkpoint is written.
                cause = signals[0] if signals else "a signal"
                raise StudyError(
                    f"Stopped by {cause}. Step {done} is saved; a rerun resumes there."
                )
            if save:
                if self._monitor:
                    self._monitor.show(done, self._recipe.picture(batch))
                saved_at = time.monotonic()

    def _next_batch(self, batches: Iterator[dict[str, Tensor]]) -> dict[str, Tensor]:
        """Returns the next batch, and counts the time spent waiting for it."""
        asked_at = time.monotonic()
        batch = next(batches)
        self._seconds_without_batch += time.monotonic() - asked_at
        return batch

    def _watch_features(self, step: int) -> None:
        """Measures and reports the encoder's features, if that is due after this step."""
        done = step + 1
        if not (self._watch and self._watch.is_due(done, self._recipe.steps)):
            return
        statistics = self._watch(self._team.device, self._stepper.precision)
        self._history[step, self._logged_columns :] = torch.tensor(statistics)
        if self._monitor:
            self._monitor.report_features(done, *statistics)

    def _checked_rows(self, start: int, stop: int, weights_too: bool) -> np.ndarray:
        """Averages these steps' history over the processes, and returns its logged columns.

        Raises a StudyError if training has diverged. This waits for the device, and so is not done
        at every step.
        """
        self._team.average_(self._history[start:stop])
        rows = self._history[start:stop, : self._logged_columns].cpu().numpy()
        losses = rows[:, 0]
        _require_finite(losses, start, self._recipe, weights_too)
        return rows

    def _save(self, done: int, finished: bool) -> None:
        """Writes a checkpoint. If that is slow, the next ones are spaced further apart."""
        began = time.monotonic()
        self._checkpoints.save(self._history[:done], finished)
        took = time.monotonic() - began
        if took > _SLOW_SAVE_SECONDS:
            usual = self._options.checkpoint_seconds
            self._seconds_between_saves = max(usual, _WORK_FOR_EACH_SAVE * took)

    def _write_performance(self) -> None:
        """Records this attempt's speed and memory use, if this is the leading process."""
        if not self._monitor:
            return
        stepper = self._stepper
        performance = self._monitor.performance(self._team.device, self._seconds_without_batch)
        performance |= {
            "bf16": stepper.precision == "bf16",
            "precision": stepper.precision,
            "recomputed": stepper.recomputes,
            "compiled": stepper.compiled,
            "processes": self._team.size,
        }
        write_text(self._folder / _PERFORMANCE, json.dumps(performance, indent=1))


def _require_finite(losses: np.ndarray, first_step: int, recipe: Recipe, weights_too: bool) -> None:
    """Raises a StudyError if a loss since `first_step` is not finite, or else a weight.

    The weights are checked before each checkpoint, so that diverged ones are never saved.
    """
    bad = np.flatnonzero(~np.isfinite(losses))
    if len(bad):
        fault = f"The loss is {losses[bad[0]]} at step {first_step + bad[0] + 1}"
    elif weights_too and not all(weight.isfinite().all() for weight in recipe.model.parameters()):
        fault = f"The weights are not finite after step {first_step + len(losses)}"
    else:
        return
    raise StudyError(f"{fault}. {recipe.if_diverging}")


@contextmanager
def _catching_signals() -> Iterator[list[str]]:
    """Catches SIGTERM and SIGINT, and gives the list to which their names are added.

    A Ctrl-C after any earlier signal stops at once.
    """
    received: list[str] = []

    def note(number: int, frame: object) -> None:
        if number == signal.SIGINT and received:
            raise KeyboardInterrupt
        received.append(signal.Signals(number).name)

    previous = {number: signal.signal(number, note) for number in _STOP_SIGNALS}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
