"""Runs a frozen encoder on a device."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from endostride.data.embedding import Embedder
from endostride.errors import StudyError
from endostride.models.encoders import ClipEncoder
from endostride.models.transformer import Block
from endostride.training.compiling import CompileCache, is_compiler_error
from endostride.training.devices import autocast, precision_on
from endostride.training.kernels import fastest_kernels, widest
from endostride.training.memory import if_memory_runs_out

log = logging.getLogger(__name__)
_TOO_LITTLE_MEMORY = "Lower compute.embed_batch_size, which changes no result."


class DeviceEncoder(Embedder):
    """Embeds clips in three steps, `send`, `embed` and `fetch`, so that a GPU need not wait."""

    def __init__(self, encoder: ClipEncoder, device: torch.device, precision: str = "auto") -> None:
        self.encoder = encoder.to(device)
        self.device = device
        self.size = encoder.size
        self.precision = precision_on(device, precision)
        self._width = widest(encoder)
        self._copy_stream = torch.cuda.Stream(device) if device.type == "cuda" else None
        self._cache: CompileCache | None = None

    def compile(self, cache: Path) -> None:
        """Compiles the blocks of our own transformers, with a cache in the folder `cache`.

        The blocks are alike, so compiling one serves for all. Other networks stay as they are.
        """
        blocks = [module for module in self.encoder.modules() if isinstance(module, Block)]
        if not blocks:
            return
        shapes = [parameter.shape for parameter in self.encoder.parameters()]
        self._cache = CompileCache(cache, self.device, shapes, self.precision)
        self._width = 0  # So that fastest_kernels leaves the compiled blocks alone.
        for block in blocks:
            block.compile()

    def send(self, frames: np.ndarray, clips: np.ndarray) -> tuple[Tensor, Tensor]:
        """Returns uint8 `frames` [U, H, W, 3] and the indices [B, T] into them, on the device.

        The copy holds up only this thread, and overlaps the batches before it.
        """
        pixels = torch.from_numpy(frames)
        indices = torch.from_numpy(clips)
        if not self._copy_stream:
            return pixels, indices
        with torch.cuda.stream(self._copy_stream), if_memory_runs_out(_TOO_LITTLE_MEMORY):
            return pixels.to(self.device), indices.to(self.device)

    def embed(self, frames: Tensor, clips: Tensor) -> Tensor:
        """Returns the features [B, D] of the clips that were sent, still on the device."""
        if self._copy_stream:
            # Otherwise the copying stream could reuse their memory while this one still reads it.
            for tensor in (frames, clips):
                tensor.record_stream(torch.cuda.current_stream(self.device))
        try:
            return self._embed(frames, clips)
        except RuntimeError as error:
            if not is_compiler_error(error):
                raise
            log.warning("torch.compile failed, so embedding goes on without it: %s", str(error))
        torch.compiler.set_stance("force_eager")
        return self._embed(frames, clips)

    @torch.inference_mode()
    def _embed(self, frames: Tensor, clips: Tensor) -> Tensor:
        kernels = fastest_kernels(self.device, self.precision, self._width)
        with autocast(self.device, self.precision), kernels, if_memory_runs_out(_TOO_LITTLE_MEMORY):
            return self.encoder.embed(frames, clips)

    def fetch(self, batches: Sequence[Tensor]) -> np.ndarray:
        """Returns the results of `embed` as one array [N, D], and checks that they are finite."""
        vectors = torch.cat(list(batches)).cpu().numpy()
        if not np.isfinite(vectors).all():
            advice = ", or set precision: float32" if self.precision == "fp16" else ""
            raise StudyError(
                f"The encoder gave numbers that are not finite. Check its weights{advice}."
            )
        if self._cache:
            self._cache.save()
            self._cache = None
        return vectors
