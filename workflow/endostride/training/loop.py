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
    checkpoints = Checkpoints(folder / "checkpoints", recipe.model, stepper.optimiser)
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
    recorded = folder / _PERFORMANCE
    performance = json.loads(recorded.read_bytes()) if recorded.exists() else {}
    return Outcome(history.cpu().numpy(), performance)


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
            _require_finite(recent[:, 0], checked, recipe.model if save else None)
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


def _require_finite(losses: np.ndarray, first_step: int, model: torch.nn.Module | None) -> None:
    """The weights are checked too if `model` is given, so that no checkpoint is ever poisoned."""
    bad = np.flatnonzero(~np.isfinite(losses))
    if len(bad):
        fault = f"The loss is {losses[bad[0]]} at step {first_step + bad[0] + 1}"
    elif model and not all(parameter.isfinite().all() for parameter in model.parameters()):
        fault = f"The weights are not finite after step {first_step + len(losses)}"
    else:
        return
    raise StudyError(
        f"{fault}. Lower learning_rate, or set max_gradient_norm or precision: float32."
    )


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
