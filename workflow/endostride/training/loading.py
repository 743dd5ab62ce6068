"""Feeds batches to the device."""

import signal
from collections.abc import Iterable, Iterator

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from endostride.errors import StudyError
from endostride.training.recipe import Batches

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


class _ByStep(Dataset):
    def __init__(self, batches: Batches, positions: range) -> None:
        self.batches, self.positions = batches, positions

    def __getitem__(self, step: int) -> dict[str, np.ndarray] | StudyError:
        try:
            return self.batches(step, self.positions)
        except StudyError as error:
            return error  # Raised here, it would reach the trainer as the text of a traceback.


def _raising(batches: Iterable[dict[str, Tensor] | StudyError]) -> Iterator[dict[str, Tensor]]:
    for batch in batches:
        if isinstance(batch, StudyError):
            raise batch
        yield batch


def _outlive_signals(worker: int) -> None:
    # Slurm signals every process. The trainer needs its workers until it has saved.
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def batches_on(
    device: torch.device, batches: Batches, steps: range, positions: range, workers: int
) -> Iterator[dict[str, Tensor]]:
    loader = DataLoader(
        _ByStep(batches, positions),
        batch_size=None,
        sampler=steps,
        num_workers=workers,
        pin_memory=device.type == "cuda",
        worker_init_fn=_outlive_signals,
    )
    loaded = _raising(loader)
    yield from _copied_ahead(loaded, device) if device.type == "cuda" else loaded


def _copied_ahead(
    batches: Iterable[dict[str, Tensor]], device: torch.device
) -> Iterator[dict[str, Tensor]]:
    """Copies on a stream of their own, so that each overlaps the step that is still running."""
    copying = torch.cuda.Stream(device)
    for batch in batches:
        with torch.cuda.stream(copying):
            moved = {name: tensor.to(device, non_blocking=True) for name, tensor in batch.items()}
        computing = torch.cuda.current_stream(device)
        computing.wait_stream(copying)
        for tensor in moved.values():
            tensor.record_stream(computing)
        yield moved
