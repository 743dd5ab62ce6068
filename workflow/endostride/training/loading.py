"""Feeds batches to the device. Threads decode them into a few buffers, which the device reads."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from pathlib import Path
from threading import Thread

import numpy as np
import torch
from torch import Tensor

from endostride.data.canvas import PLAIN, Canvas, Part
from endostride.training.recipe import Batches

_BUFFERS = 4
_BYTES_READ_AT_ONCE = 1 << 23


class _Buffer(Canvas):
    def __init__(self, painters: Executor, device: torch.device) -> None:
        self._painters, self._device = painters, device
        self._memory = torch.empty(0, dtype=torch.uint8)
        self._copied: torch.cuda.Event | None = None

    def pixels(self, *shape: int) -> np.ndarray:
        if self._copied:
            self._copied.synchronize()
        if self._memory.shape != shape:
            pinned = self._device.type == "cuda"
            self._memory = torch.empty(shape, dtype=torch.uint8, pin_memory=pinned)
        return self._memory.numpy()

    def fill(self, paint: Callable[[Part], None], parts: Iterable[Part]) -> None:
        started = [self._painters.submit(paint, part) for part in parts]
        wait(started)  # To wake once, and not for each part.
        for each in started:
            each.result()

    def send(
        self, batch: dict[str, np.ndarray], side: torch.cuda.Stream | None
    ) -> dict[str, Tensor]:
        """The copy runs on the `side` stream, so that it overlaps the step before."""
        if not side:
            return _as_tensors(batch, self._device)
        with torch.cuda.stream(side):
            moved = _as_tensors(batch, self._device)
            self._copied = side.record_event()
        computing = torch.cuda.current_stream(self._device)
        computing.wait_event(self._copied)
        for tensor in moved.values():
            tensor.record_stream(computing)
        return moved


def _as_tensors(batch: dict[str, np.ndarray], device: torch.device) -> dict[str, Tensor]:
    return {
        key: torch.from_numpy(each).to(device, non_blocking=True) for key, each in batch.items()
    }


def batches_on(
    device: torch.device, batches: Batches, steps: range, positions: range, workers: int
) -> Generator[dict[str, Tensor], None, None]:
    """A batch is valid until the next is asked for."""
    if not workers:
        yield from (_as_tensors(batches(step, positions, PLAIN), device) for step in steps)
        return
    side = torch.cuda.Stream(device) if device.type == "cuda" else None
    # A new thread would otherwise pin its memory through the first GPU.
    choose = partial(torch.cuda.set_device, device) if side else None
    with (
        ThreadPoolExecutor(workers) as painters,
        ThreadPoolExecutor(_BUFFERS, "", choose) as makers,
    ):
        waiting, pending = iter(steps), deque[tuple[_Buffer, Future]]()

        def refill(buffer: _Buffer) -> None:
            if (step := next(waiting, None)) is not None:
                pending.append((buffer, makers.submit(batches, step, positions, buffer)))

        for _ in range(_BUFFERS):
            refill(_Buffer(painters, device))
        while pending:
            buffer, batch = pending.popleft()
            yield buffer.send(batch.result(), side)
            refill(buffer)


def read_ahead(files: Iterable[Path]) -> None:
    """Brings them into the system's cache, in the background. A network file system gives a file
    in sequence far faster than the scattered frames that training asks for."""

    def read() -> None:
        scratch = bytearray(_BYTES_READ_AT_ONCE)
        for path in files:
            with suppress(OSError), path.open("rb", buffering=0) as file:  # Decoding reports it.
                while file.readinto(scratch):
                    pass

    Thread(target=read, daemon=True).start()
