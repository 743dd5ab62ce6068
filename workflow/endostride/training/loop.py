"""The training loop: it can be killed at any moment, and goes on from its last checkpoint."""

import json
import logging
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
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
from endostride.training.devices import Team, precision_on
from endostride.training.loading import batches_on
from endostride.training.memory import if_memory_runs_out, room_on
from endostride.training.monitor import Monitor
from endostride.training.recipe import Recipe
from endostride.training.step import Stepper
from endostride.training.watching import WATCHED, FeatureWatch

log = logging.getLogger(__name__)
_PERFORMANCE = "performance.json"
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_SLOW_SAVE_SECONDS, _WORK_FOR_EACH_SAVE = 1, 20


@dataclass(frozen=True)
class LoopOptions:
    precision: str = "auto"
    compile: bool = True
    workers: int = 0
    checkpoint_seconds: float = 300
    report_seconds: float = 15
    recompute: bool | None = None
    cache: Path | None = None


def loop_options(
    compute: ComputeSettings, precision: str, device: torch.device, threads: int
) -> LoopOptions:
    # On a CPU the cores are better spent on the network.
    spare = threads - 1 if device.type == "cuda" else 0
    workers = spare if compute.workers is None else compute.workers
    return LoopOptions(
        precision,
        compute.compile,
        workers,
        compute.checkpoint_seconds,
        recompute=compute.recompute,
        cache=COMPILE_CACHE,
    )


@dataclass(frozen=True)
class Outcome:
    history: np.ndarray
    """[steps, len(recipe.logged)]."""
    performance: dict[str, Any]
    stopped_by: str | None
    """A signal that came during the last step."""
    watched: np.ndarray
    """[steps, len(WATCHED)], NaN where the features were not looked at."""


def train(
    recipe: Recipe,
    folder: Path,
    team: Team,
    options: LoopOptions,
    watch: FeatureWatch | None = None,
) -> Outcome:
    """Trains `recipe.model` in place. The leading process must own `folder`."""
    precision, room = (
        precision_on(team.device, options.precision),
        room_on(team.device, options.recompute),
    )
    compiled = options.compile and team.device.type == "cuda" and recipe.has_static_shapes
    stepper = Stepper(recipe, team, precision, compiled, room, options.cache)
    checkpoints = Checkpoints(folder / CHECKPOINTS, recipe.model, stepper.optimiser, stepper.scaler)
    logged = len(recipe.logged)
    history = torch.full((recipe.steps, logged + len(WATCHED)), torch.nan, device=team.device)
    first = 0
    if team.leads:
        checkpoints.remove_leftovers()
    if (earlier := checkpoints.restore()) is not None:
        first = len(earlier)
        history[:first, : earlier.shape[1]] = earlier  # The first release watched nothing.
        log.info("Resuming from step %d of %d.", first, recipe.steps)
    with _catching_signals() as signals, if_memory_runs_out(lambda: _memory_advice(stepper)):
        if first < recipe.steps:
            steps = range(first, recipe.steps)
            _run(stepper, checkpoints, history, steps, folder, options, signals, watch)
    values, watched = np.hsplit(history.cpu().numpy(), [logged])
    return Outcome(values, measured_performance(folder), next(iter(signals), None), watched)


def _memory_advice(stepper: Stepper) -> str:
    first = "Activations are recomputed already, so"
    if not stepper.recomputes:
        first = "Set compute.recompute: true, or"
    return (
        f"{first} ask for a GPU with more memory, or for pre-training, more GPUs. The results stay "
        "the same. A lower batch_size would change them."
    )


def measured_performance(folder: Path) -> dict[str, Any]:
    """Empty if the record is lost, since only training again could replace it."""
    try:
        return json.loads((folder / _PERFORMANCE).read_bytes())
    except (FileNotFoundError, ValueError):
        return {}


def _run(
    stepper: Stepper,
    checkpoints: Checkpoints,
    history: Tensor,
    steps: range,
    folder: Path,
    options: LoopOptions,
    signals: list[str],
    watch: FeatureWatch | None,
) -> None:
    recipe, team, first, interval = (
        stepper.recipe,
        stepper.team,
        steps.start,
        options.checkpoint_seconds,
    )
    with ExitStack() as stack:
        positions = team.share_of(recipe.batch_size)
        batches = batches_on(team.device, recipe.batches, steps, positions, options.workers)
        stack.enter_context(closing(batches))
        monitor = Monitor(folder, recipe, first) if team.leads else None
        if monitor:
            stack.enter_context(monitor.board)
        checked, waited, logged = first, 0.0, len(recipe.logged)
        saved_at = reported_at = time.monotonic()
        for step in steps:
            asked_at = time.monotonic()
            batch = next(batches)
            waited += time.monotonic() - asked_at
            history[step, :logged] = stepper(step, batch)
            done, now = step + 1, time.monotonic()
            finished = done == recipe.steps
            if watch and watch.is_due(done, recipe.steps):
                features = watch(team.device, stepper.precision)
                history[step, logged:] = torch.tensor(features)
                if monitor:
                    monitor.report_features(done, *features)
            stop, save, report = team.agree(
                bool(signals),
                now - saved_at > interval and team.leads,
                now - reported_at > options.report_seconds or step == first,
            )
            save = save or stop or finished
            if not (save or report):
                continue
            team.average_(history[checked:done])
            recent = history[checked:done, :logged].cpu().numpy()
            _require_finite(recent[:, 0], checked, recipe, weights_too=save)
            checked, reported_at = done, now
            if monitor and save:
                began = time.monotonic()
                checkpoints.save(history[:done], finished)
                if (took := time.monotonic() - began) > _SLOW_SAVE_SECONDS:
                    interval = max(options.checkpoint_seconds, _WORK_FOR_EACH_SAVE * took)
            if monitor:
                monitor.report(done, recent)
            if stop and not finished:
                team.agree(True)  # No process may leave before the checkpoint is written.
                raise StudyError(
                    f"Stopped by {signals[0] if signals else 'a signal'}. "
                    f"Step {done} is saved; a rerun resumes there."
                )
            if monitor and save:
                monitor.show(done, recipe.picture(batch))
            saved_at = time.monotonic() if save else saved_at
        if monitor:
            performance = monitor.performance(team.device, waited)
            performance |= {
                "bf16": stepper.precision == "bf16",
                "precision": stepper.precision,
                "recomputed": stepper.recomputes,
                "compiled": stepper.compiled,
                "processes": team.size,
            }
            write_text(folder / _PERFORMANCE, json.dumps(performance, indent=1))


def _require_finite(losses: np.ndarray, first_step: int, recipe: Recipe, weights_too: bool) -> None:
    """The weights are checked before each checkpoint, so that none is ever poisoned."""
    bad = np.flatnonzero(~np.isfinite(losses))
    if len(bad):
        fault = f"The loss is {losses[bad[0]]} at step {first_step + bad[0] + 1}"
    elif weights_too and not all(each.isfinite().all() for each in recipe.model.parameters()):
        fault = f"The weights are not finite after step {first_step + len(losses)}"
    else:
        return
    raise StudyError(f"{fault}. {recipe.if_diverging}")


@contextmanager
def _catching_signals() -> Iterator[list[str]]:
    """The names of the signals so far. A second Ctrl-C stops at once."""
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
