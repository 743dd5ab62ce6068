"""Shows a training run's progress: in the log, in a status file and in TensorBoard."""

import logging
import time
from pathlib import Path

import cv2
import numpy as np
import torch
from torch.utils.tensorboard import SummaryWriter

from endostride.formats.atomic import replacing
from endostride.formats.encoder import SAMPLE
from endostride.formats.training_status import PROGRESS, TrainingStatus
from endostride.metrics.spread import IF_COLLAPSED, collapse
from endostride.progress import clock, peak_megabytes
from endostride.training.recipe import Recipe

log = logging.getLogger(__name__)


class Monitor:
    """Reports on one attempt at a run, from when `first_step` steps are done to `last_step`."""

    def __init__(self, folder: Path, recipe: Recipe, first_step: int, last_step: int) -> None:
        self.folder = folder
        self.recipe = recipe
        self.first_step = first_step
        self.last_step = last_step
        self.reported_step = first_step
        self.started = time.monotonic()
        self.reported_at = self.started
        # purge_step hides what a killed attempt wrote after its last checkpoint.
        self.board = SummaryWriter(folder / "tensorboard", purge_step=first_step + 1)

    def report(self, step: int, history: np.ndarray) -> None:
        """Reports the speed, and the means of the logged numbers, once `step` steps are done.

        `history` is [steps since the last report, len(recipe.logged)].
        """
        recipe = self.recipe
        now = time.monotonic()
        steps_per_second = (step - self.reported_step) / (now - self.reported_at)
        self.reported_step = step
        self.reported_at = now
        means = dict(zip(recipe.logged, history.mean(axis=0).tolist(), strict=True))
        progress = TrainingStatus(
            step=step,
            steps=recipe.steps,
            loss=means["loss"],
            samples_per_second=steps_per_second * recipe.batch_size,
            seconds_left=(self.last_step - step) / steps_per_second,
        )
        progress.write(self.folder / PROGRESS)
        means["learning_rate"] = recipe.learning_rate(step - 1)
        log.info(
            "step %d/%d, %s, %.1f %s/s, %s left",
            step,
            recipe.steps,
            ", ".join(f"{name} {value:.4g}" for name, value in means.items()),
            progress.samples_per_second,
            recipe.unit,
            clock(progress.seconds_left),
        )
        warning = recipe.warning(means)
        if warning:
            log.warning(warning)
        scalars = means | {"clips_per_second": progress.samples_per_second}
        for name, value in scalars.items():
            self.board.add_scalar(name, value, step)
        self.board.flush()

    def report_features(self, step: int, rank: float, spread: float) -> None:
        """Reports the features' effective rank and spread, and warns if they show a collapse."""
        log.info("step %d, effective rank %.1f, spread %.3f", step, rank, spread)
        sign = collapse(rank, spread)
        if sign:
            log.warning("The encoder has collapsed: %s. %s", sign, IF_COLLAPSED)
        self.board.add_scalar("effective_rank", rank, step)
        self.board.add_scalar("spread", spread, step)

    def show(self, step: int, picture: np.ndarray | None) -> None:
        """Puts a uint8 RGB picture [H, W, 3] into TensorBoard and a PNG file. None is skipped."""
        if picture is None:
            return
        self.board.add_image("sample", picture, step, dataformats="HWC")
        with replacing(self.folder / SAMPLE, durable=False) as temporary:
            bgr = picture[..., ::-1]
            _, png = cv2.imencode(".png", bgr)
            temporary.write_bytes(png.tobytes())

    def performance(self, device: torch.device, waited: float) -> dict[str, float | str]:
        """Returns this attempt's speed, with its start-up, and its peak memory in MiB.

        `waited` is the seconds that it spent waiting for batches.
        """
        seconds = self.reported_at - self.started
        samples = (self.reported_step - self.first_step) * self.recipe.batch_size
        on_gpu = device.type == "cuda"
        return {
            "device": torch.cuda.get_device_name(device) if on_gpu else "CPU",
            "clips_per_second": samples / seconds,
            "data_wait_share": waited / seconds,
            "peak_host_mb": peak_megabytes(),
            "peak_gpu_mb": torch.cuda.max_memory_reserved(device) / 2**20 if on_gpu else 0.0,
        }
