"""Feeds batches to the device. Threads decode them into a few buffers, which the device reads.

A `Canvas` gives a batch the memory for its pixels, and runs the calls that decode into it.
"""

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
    """Memory for one batch's pixels, which is reused. For a GPU it is pinned."""

    def __init__(self, decoders: Executor, device: torch.device) -> None:
        self._decoders = decoders
        self._device = device
        self._memory = torch.empty(0, dtype=torch.uint8)
        self._copied: torch.cuda.Event | None = None

    def pixels(self, *shape: int) -> np.ndarray:
        """Returns the memory as uint8, once the batch before has been copied out of it."""
        if self._copied:
            self._copied.synchronize()
        if self._memory.shape != shape:
            pinned = self._device.type == "cuda"
            self._memory = torch.empty(shape, dtype=torch.uint8, pin_memory=pinned)
        return self._memory.numpy()

    def fill(self, paint: Callable[[Part], None], parts: Iterable[Part]) -> None:
        """Calls `paint` on all parts in the decoding threads, and raises their first error."""
        futures = [self._decoders.submit(paint, part) for part in parts]
        wait(futures)  # To wake once, and not for each part.
        for future in futures:
            future.result()

    def send(
        self, batch: dict[str, np.ndarray], copy_stream: torch.cuda.Stream | None
    ) -> dict[str, Tensor]:
        """Returns the batch on the device. On `copy_stream`, the copy overlaps the step before."""
        if not copy_stream:
            return _as_tensors(batch, self._device)
        with torch.cuda.stream(copy_stream):
            moved = _as_tensors(batch, self._device)
            self._copied = copy_stream.record_event()
        compute_stream = torch.cuda.current_stream(self._device)
        compute_stream.wait_event(self._copied)
        for tensor in moved.values():
            tensor.record_stream(compute_stream)
        return moved


def _as_tensors(batch: dict[str, np.ndarray], device: torch.device) -> dict[str, Tensor]:
    return {
        key: torch.from_numpy(array).to(device, non_blocking=True) for key, array in batch.items()
    }


def batches_on(
    device: torch.device, batches: Batches, steps: range, positions: range, workers: int
) -> Generator[dict[str, Tensor], None, None]:
    """Yields the batch of each step, on `device`. A batch is valid until the next is asked for.

    `positions` are this process's share of the global batch. `workers` threads decode ahead, and
    with none, the calling thread decodes each batch when it is asked for.
    """
    if not workers:
        for step in steps:
            yield _as_tensors(batches(step, positions, PLAIN), device)
        return
    copy_stream = torch.cuda.Stream(device) if device.type == "cuda" else None
    # A new thread would otherwise pin its memory through the first GPU.
    select_gpu = partial(torch.cuda.set_device, device) if copy_stream else None
    with (
        ThreadPoolExecutor(workers) as decoders,
        ThreadPoolExecutor(_BUFFERS, initializer=select_gpu) as batch_makers,
    ):
        remaining_steps = iter(steps)
        pending: deque[tuple[_Buffer, Future]] = deque()

        def refill(buffer: _Buffer) -> None:
            step = next(remaining_steps, None)
            if step is not None:
                pending.append((buffer, batch_makers.submit(batches, step, positions, buffer)))

        for _ in range(_BUFFERS):
            refill(_Buffer(decoders, device))
        while pending:
            buffer, batch = pending.popleft()
            yield buffer.send(batch.result(), copy_stream)
            refill(buffer)


def read_ahead(files: Iterable[Path]) -> None:
    """Reads `files` into the system's cache, in the background.

    A network file system gives a file in sequence far faster than the scattered frames that
    training asks for.
    """

    def read() -> None:
        scratch = bytearray(_BYTES_READ_AT_ONCE)
        for path in files:
            with suppress(OSError), path.open("rb", buffering=0) as file:  # Decoding reports it.
                while file.readinto(scratch):
                    pass

    Thread(target=read, daemon=True).start()
