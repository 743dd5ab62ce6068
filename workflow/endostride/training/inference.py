"""Runs a frozen encoder on a device."""

from collections.abc import Sequence

import numpy as np
import torch

from endostride.errors import StudyError
from endostride.models.encoders import ClipEncoder
from endostride.training.devices import uses_bf16


class DeviceEncoder:
    """`ClipEncoder.embed` for NumPy arrays."""

    def __init__(self, encoder: ClipEncoder, device: torch.device, precision: str = "auto") -> None:
        self.encoder, self.device = encoder.to(device), device
        self.bf16 = uses_bf16(precision, device)

    @torch.inference_mode()
    def __call__(self, frames: np.ndarray, clips: Sequence[np.ndarray]) -> list[np.ndarray]:
        pixels, *indices = (torch.from_numpy(array).to(self.device) for array in (frames, *clips))
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16):
            vectors = [part.cpu().numpy() for part in self.encoder.embed(pixels, indices)]
        if not np.isfinite(vectors).all():
            raise StudyError("The encoder gave numbers that are not finite. Check its weights.")
        return vectors
