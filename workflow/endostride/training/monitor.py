"""What a training run shows while it goes: a log line, a status file and TensorBoard."""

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
    def __init__(self, folder: Path, recipe: Recipe, first_step: int) -> None:
        self.folder, self.recipe = folder, recipe
        self.first_step = self.reported_step = first_step
        self.started = self.reported_at = time.monotonic()
        # purge_step hides what a killed attempt wrote after its last checkpoint.
        self.board = SummaryWriter(folder / "tensorboard", purge_step=first_step + 1)

    def report(self, step: int, history: np.ndarray) -> None:
        """`history` [steps since the last report, len(recipe.logged)]."""
        recipe, now = self.recipe, time.monotonic()
        steps_per_second = (step - self.reported_step) / (now - self.reported_at)
        self.reported_step, self.reported_at = step, now
        means = dict(zip(recipe.logged, history.mean(axis=0).tolist(), strict=True))
        progress = TrainingStatus(
            step=step,
            steps=recipe.steps,
            loss=means["loss"],
            samples_per_second=steps_per_second * recipe.batch_size,
            seconds_left=(recipe.steps - step) / steps_per_second,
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
        if warning := recipe.warning(means):
            log.warning(warning)
        for name, value in (means | {"clips_per_second": progress.samples_per_second}).items():
            self.board.add_scalar(name, value, step)
        self.board.flush()

    def report_features(self, step: int, rank: float, spread: float) -> None:
        log.info("step %d, effective rank %.1f, spread %.3f", step, rank, spread)
        if sign := collapse(rank, spread):
            log.warning("The encoder has collapsed: %s. %s", sign, IF_COLLAPSED)
        self.board.add_scalar("effective_rank", rank, step)
        self.board.add_scalar("spread", spread, step)

    def show(self, step: int, picture: np.ndarray | None) -> None:
        if picture is None:
            return
        self.board.add_image("sample", picture, step, dataformats="HWC")
        with replacing(self.folder / SAMPLE, durable=False) as temporary:
            temporary.write_bytes(cv2.imencode(".png", picture[..., ::-1])[1].tobytes())

    def performance(self, device: torch.device, waited: float) -> dict[str, float | str]:
        """Of this attempt, with its start-up. `waited` is the seconds without a batch."""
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
