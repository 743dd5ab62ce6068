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
from endostride.training.devices import Team, uses_bf16
from endostride.training.loading import STOP_SIGNALS, batches_on
from endostride.training.monitor import Monitor
from endostride.training.recipe import Recipe
from endostride.training.step import Stepper

log = logging.getLogger(__name__)
_PERFORMANCE = "performance.json"


@dataclass(frozen=True)
class LoopOptions:
    precision: str = "auto"
    compile: bool = True
    workers: int = 0
    checkpoint_seconds: float = 300
    report_seconds: float = 15


def loop_options(
    compute: ComputeSettings, precision: str, device: torch.device, threads: int
) -> LoopOptions:
    # On a CPU the cores are better spent on the network.
    spare = threads - 1 if device.type == "cuda" else 0
    workers = spare if compute.workers is None else compute.workers
    return LoopOptions(precision, compute.compile, workers, compute.checkpoint_seconds)


@dataclass(frozen=True)
class Outcome:
    history: np.ndarray
    """[steps, len(recipe.logged)]."""
    performance: dict[str, Any]


def train(recipe: Recipe, folder: Path, team: Team, options: LoopOptions) -> Outcome:
    """Trains `recipe.model` in place. The leading process must own `folder`."""
    positions = team.share_of(recipe.batch_size)
    bf16 = uses_bf16(options.precision, team.device)
    stepper = Stepper(recipe, team, bf16, options.compile and team.device.type == "cuda")
    checkpoints = Checkpoints(folder / CHECKPOINTS, recipe.model, stepper.optimiser)
    history = torch.zeros(recipe.steps, len(recipe.logged), device=team.device)
    first = 0
    if team.leads:
        checkpoints.remove_leftovers()
    if (earlier := checkpoints.restore()) is not None:
        first = len(earlier)
        history[:first] = earlier
        log.info("Resuming from step %d of %d.", first, recipe.steps)
    if first < recipe.steps:
        _run(stepper, checkpoints, history, first, positions, folder, team, options)
    return Outcome(history.cpu().numpy(), measured_performance(folder))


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
    first: int,
    positions: range,
    folder: Path,
    team: Team,
    options: LoopOptions,
) -> None:
    recipe, steps = stepper.recipe, range(first, stepper.recipe.steps)
    with ExitStack() as stack:
        signals = stack.enter_context(_catching_signals())
        batches = batches_on(team.device, recipe.batches, steps, positions, options.workers)
        stack.enter_context(closing(batches))  # type: ignore[type-var]
        monitor = Monitor(folder, recipe, first) if team.leads else None
        if monitor:
            stack.enter_context(monitor.board)
        checked, waited = first, 0.0
        saved_at = reported_at = time.monotonic()
        for step in steps:
            asked_at = time.monotonic()
            batch = next(batches)
            waited += time.monotonic() - asked_at
            history[step] = stepper(step, batch)
            done, now = step + 1, time.monotonic()
            finished = done == recipe.steps
            stop, save, report = team.agree(
                bool(signals),
                now - saved_at > options.checkpoint_seconds,
                now - reported_at > options.report_seconds or step == first,
            )
            save = save or stop or finished
            if not (save or report):
                continue
            # The only place where the host waits for the device.
            team.average_(history[checked:done])
            recent = history[checked:done].cpu().numpy()
            _require_finite(recent[:, 0], checked, recipe, weights_too=save)
            checked, reported_at = done, now
            if monitor and save:
                checkpoints.save(history[:done], finished)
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
                "bf16": stepper.bf16,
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

    previous = {number: signal.signal(number, note) for number in STOP_SIGNALS}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
