"""Keeps torch.compile's cache in the study's folder, and tells its failures from others.

Loading the cache runs it as code, and a study's folder may come from someone else. So each file is
signed with a secret that stays in the user's home folder, and only a file so signed is loaded.
"""

import hmac
import logging
import os
import secrets
from pathlib import Path

import torch

from endostride.formats.atomic import replacing

log = logging.getLogger(__name__)
COMPILE_CACHE = Path("results/compiled")
_SECRET_BYTES = 32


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
    """One file with torch.compile's results. It is loaded at once, if the user has signed it.

    torch keeps its own cache in a node's temporary folder, so each job would start from nothing.
    """

    def __init__(self, folder: Path, device: torch.device, *shapes: object) -> None:
        """The file is named after torch's version, the hardware and the `repr` of `shapes`.

        The secret enters the name too, so that users who share a study each keep their own files.
        """
        self.loaded = False
        self._secret = _own_secret()
        hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"
        key = self._signature(repr((torch.__version__, hardware, shapes)).encode())
        self._path = folder / f"{key[:20].decode()}.compiled"
        if self._secret and self._path.exists():
            signature, _, content = self._path.read_bytes().partition(b" ")
            if hmac.compare_digest(signature, self._signature(content)):
                self.loaded = bool(torch.compiler.load_cache_artifacts(content))

    def save(self) -> None:
        """Writes what has been compiled so far, unless the file was loaded or cannot be signed."""
        if self.loaded or not self._secret:
            return
        artifacts = torch.compiler.save_cache_artifacts()
        if artifacts:
            content, _ = artifacts
            with replacing(self._path) as temporary:
                temporary.write_bytes(self._signature(content) + b" " + content)

    def _signature(self, content: bytes) -> bytes:
        return hmac.digest(self._secret, content, "sha256").hex().encode()


def _own_secret() -> bytes:
    """Returns the user's secret, and first makes one if need be. It is empty if none can be kept.

    Of two jobs that make one at once, the later wins. The other's file is then compiled again.
    """
    try:
        settings = Path(os.environ.get("XDG_CONFIG_HOME", ""))
        if not settings.is_absolute():  # A relative path would lead into the study's folder.
            settings = Path.home() / ".config"
        file = settings / "endostride" / "compiled.key"
        if not file.exists() or file.stat().st_size != _SECRET_BYTES:
            with replacing(file) as temporary:
                temporary.touch(mode=0o600)
                temporary.write_bytes(secrets.token_bytes(_SECRET_BYTES))
        return file.read_bytes()
    except (OSError, RuntimeError) as error:  # The second says that there is no home folder.
        log.warning(
            "Compiled code is not kept for other jobs, since there is no key to sign it (%s). "
            "Set XDG_CONFIG_HOME to a folder of your own that the nodes can write to.",
            error,
        )
        return b""
