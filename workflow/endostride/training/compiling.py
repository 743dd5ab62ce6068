"""torch.compile: its cache in the study, and telling its failures from others."""

import hashlib
import logging
from pathlib import Path

import torch

from endostride.formats.atomic import replacing

log = logging.getLogger(__name__)
COMPILE_CACHE = Path("results/compiled")


def is_the_compilers(error: Exception) -> bool:
    """Running out of memory, say, is not, and would only happen again."""
    from torch._dynamo.exc import TorchDynamoException

    return isinstance(error, TorchDynamoException)


def compiler_works(device: torch.device) -> bool:
    try:
        torch.compile(torch.sigmoid)(torch.ones(1, device=device))
    except RuntimeError as error:
        if not is_the_compilers(error):
            raise
        log.warning("torch.compile failed, so training goes on without it: %s", error)
        return False
    return True


class CompileCache:
    """torch keeps its own in a node's temporary folder, so each job would start from nothing."""

    def __init__(self, folder: Path, device: torch.device, *shapes: object) -> None:
        hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"
        key = hashlib.sha256(repr((torch.__version__, hardware, shapes)).encode()).hexdigest()
        self._path, self.loaded = folder / f"{key[:20]}.compiled", False
        if self._path.exists():
            checksum, _, content = self._path.read_bytes().partition(b" ")
            if checksum == _checksum(content):
                self.loaded = bool(torch.compiler.load_cache_artifacts(content))

    def save(self) -> None:
        if not self.loaded and (found := torch.compiler.save_cache_artifacts()):
            with replacing(self._path) as temporary:
                temporary.write_bytes(_checksum(found[0]) + b" " + found[0])


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()
