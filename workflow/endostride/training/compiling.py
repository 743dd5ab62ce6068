"""Keeps torch.compile's cache in the study's folder, and tells its failures from others."""

import hashlib
import logging
from pathlib import Path

import torch

from endostride.formats.atomic import replacing

log = logging.getLogger(__name__)
COMPILE_CACHE = Path("results/compiled")


def is_compiler_error(error: Exception) -> bool:
    """Tells whether `error` is a failure of torch.compile, which running eagerly would avoid.

    Running out of memory, say, is not, and would only happen again.
    """
    from torch._dynamo.exc import TorchDynamoException

    return isinstance(error, TorchDynamoException)


def compiler_works(device: torch.device) -> bool:
    """Tells whether torch.compile can compile a trivial function. If not, it logs a warning."""
    try:
        torch.compile(torch.sigmoid)(torch.ones(1, device=device))
    except RuntimeError as error:
        if not is_compiler_error(error):
            raise
        log.warning("torch.compile failed, so training goes on without it: %s", error)
        return False
    return True


class CompileCache:
    """One file with torch.compile's results. It is loaded at once, if it exists and is undamaged.

    torch keeps its own cache in a node's temporary folder, so each job would start from nothing.
    """

    def __init__(self, folder: Path, device: torch.device, *shapes: object) -> None:
        """The file is named after torch's version, the hardware and the `repr` of `shapes`."""
        hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"
        key = hashlib.sha256(repr((torch.__version__, hardware, shapes)).encode()).hexdigest()
        self._path = folder / f"{key[:20]}.compiled"
        self.loaded = False
        if self._path.exists():
            checksum, _, content = self._path.read_bytes().partition(b" ")
            if checksum == _checksum(content):
                self.loaded = bool(torch.compiler.load_cache_artifacts(content))

    def save(self) -> None:
        """Writes what has been compiled so far, unless the file was loaded."""
        if self.loaded:
            return
        artifacts = torch.compiler.save_cache_artifacts()
        if artifacts:
            content, _ = artifacts
            with replacing(self._path) as temporary:
                temporary.write_bytes(_checksum(content) + b" " + content)


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()
