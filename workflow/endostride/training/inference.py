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
from endostride.training.compiling import CompileCache, is_the_compilers
from endostride.training.devices import autocast, precision_on
from endostride.training.kernels import fastest_kernels, widest
from endostride.training.memory import if_memory_runs_out

log = logging.getLogger(__name__)
_TOO_LITTLE_MEMORY = "Lower compute.embed_batch_size, which changes no result."


class DeviceEncoder(Embedder):
    def __init__(self, encoder: ClipEncoder, device: torch.device, precision: str = "auto") -> None:
        self.encoder, self.device, self.size = encoder.to(device), device, encoder.size
        self.precision, self._width = precision_on(device, precision), widest(encoder)
        self._side = torch.cuda.Stream(device) if device.type == "cuda" else None
        self._cache: CompileCache | None = None

    def compile(self, cache: Path) -> None:
        """The blocks of our transformers are alike, so compiling one serves for all."""
        if blocks := [module for module in self.encoder.modules() if isinstance(module, Block)]:
            shapes = [each.shape for each in self.encoder.parameters()]
            self._cache, self._width = CompileCache(cache, self.device, shapes, self.precision), 0
        for block in blocks:
            block.compile()

    def send(self, frames: np.ndarray, clips: Sequence[np.ndarray]) -> list[Tensor]:
        """The copy holds up only this thread, and overlaps the batches before it."""
        tensors = list(map(torch.from_numpy, (frames, *clips)))
        if not self._side:
            return tensors
        with torch.cuda.stream(self._side), if_memory_runs_out(_TOO_LITTLE_MEMORY):
            return [each.to(self.device) for each in tensors]

    def embed(self, frames: Tensor, clips: Sequence[Tensor]) -> list[Tensor]:
        for each in (frames, *clips) if self._side else ():
            each.record_stream(torch.cuda.current_stream(self.device))
        try:
            return self._embed(frames, clips)
        except RuntimeError as error:
            if not is_the_compilers(error):
                raise
            log.warning("torch.compile failed, so embedding goes on without it: %s", str(error))
        torch.compiler.set_stance("force_eager")
        return self._embed(frames, clips)

    @torch.inference_mode()
    def _embed(self, frames: Tensor, clips: Sequence[Tensor]) -> list[Tensor]:
        kernels = fastest_kernels(self.device, self.precision, self._width)
        with autocast(self.device, self.precision), kernels, if_memory_runs_out(_TOO_LITTLE_MEMORY):
            return self.encoder.embed(frames, clips)

    def fetch(self, batches: Sequence[Tensor]) -> np.ndarray:
        if not np.isfinite(vectors := torch.cat(list(batches)).cpu().numpy()).all():
            advice = ", or set precision: float32" if self.precision == "fp16" else ""
            raise StudyError(
                f"The encoder gave numbers that are not finite. Check its weights{advice}."
            )
        if self._cache:
            self._cache.save()
            self._cache = None
        return vectors
