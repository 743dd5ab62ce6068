"""Saves and restores the state that training resumes from.

Checkpoints are no declared output of a job, since Snakemake deletes those before a retry.
"""

import logging
import zlib
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from endostride.errors import DamagedFile, StudyError
from endostride.formats.atomic import PARTIAL_SUFFIX, replacing
from endostride.formats.versions import check_stamp, stamp

log = logging.getLogger(__name__)
_CHECKPOINT_FILES = "step*.safetensors"


def tensors_checksum(tensors: dict[str, Tensor]) -> str:
    """Returns the CRC-32 of the tensors' names and bytes, as eight hexadecimal digits."""
    checksum = 0
    for name, tensor in sorted(tensors.items()):
        content = tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy()
        checksum = zlib.crc32(name.encode(), checksum)
        checksum = zlib.crc32(content.data, checksum)
    return f"{checksum:08x}"


def newest_undamaged(folder: Path) -> tuple[Path, dict[str, Tensor]] | None:
    """Returns the path and the tensors of the newest undamaged checkpoint, if there is one."""
    for path in sorted(folder.glob(_CHECKPOINT_FILES), reverse=True):
        try:
            with safe_open(path, "pt") as file:
                metadata = file.metadata() or {}
                check_stamp(metadata.get("format"), "checkpoint", path)
                tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            # The checksum is optional in version 1 of the format.
            if "crc32" not in metadata or metadata["crc32"] == tensors_checksum(tensors):
                return path, tensors
        except (SafetensorError, DamagedFile):
            pass
        log.warning("%s is damaged, so it is passed over.", path)
    return None


def save_tensors(path: Path, tensors: dict[str, Tensor], kind: str) -> None:
    """Writes a safetensors file atomically. `kind` names its format: "checkpoint" or "encoder"."""
    on_host = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    metadata = {"format": stamp(kind)}
    # An encoder's checksum is in a file beside it, so that equal weights always give equal bytes.
    if kind == "checkpoint":
        metadata["crc32"] = tensors_checksum(on_host)
    try:
        with replacing(path) as temporary:
            save_file(on_host, temporary, metadata=metadata)
            # safetensors leaves its files readable by their owner alone.
            temporary.chmod(path.parent.stat().st_mode & 0o666)
    except (OSError, SafetensorError) as error:
        raise StudyError(
            f"{path} could not be written: {error}. If the disk is full, free some space and "
            "start again: training goes on from the last checkpoint."
        ) from error


class Checkpoints:
    """The checkpoints of one run, each with its model, optimiser, gradient scaler and history."""

    def __init__(
        self,
        folder: Path,
        model: nn.Module,
        optimiser: torch.optim.Optimizer,
        scaler: torch.amp.GradScaler,
    ) -> None:
        self.folder = folder
        self.model = model
        self.optimiser = optimiser
        self.scaler = scaler
        self._last_whole: Path | None = None

    def save(self, history: Tensor, finished: bool) -> None:
        """Writes a checkpoint and deletes the others. `history` has a row for each step done.

        Until the run is `finished`, the checkpoint before is kept as a spare.
        """
        tensors = {f"model/{name}": value for name, value in self.model.state_dict().items()}
        # A finished run keeps its weights, so that a rerun of its job costs no training.
        if not finished:
            for index, state in self.optimiser.state_dict()["state"].items():
                tensors |= {f"optimiser/{index}/{name}": value for name, value in state.items()}
        for name, value in self.scaler.state_dict().items():  # It has none, except in fp16.
            tensors[f"scaler/{name}"] = torch.tensor(value)
        path = self.folder / f"step{len(history):09d}.safetensors"
        save_tensors(path, tensors | {"history": history}, "checkpoint")

        spare = None if finished else self._last_whole
        for other in self.folder.glob(_CHECKPOINT_FILES):
            if other not in (path, spare):
                other.unlink()
        self._last_whole = path

    def remove_leftovers(self) -> None:
        """Deletes half-written files. Only the process that owns the folder may call this."""
        for pattern in (f".*{PARTIAL_SUFFIX}", ".tmp*"):
            for path in self.folder.glob(pattern):
                path.unlink()

    def restore(self) -> Tensor | None:
        """Loads the newest undamaged checkpoint, and returns its history. None if there is none."""
        found = newest_undamaged(self.folder)
        if not found:
            return None
        self._last_whole, tensors = found
        self._load(tensors)
        return tensors["history"]

    def _load(self, tensors: dict[str, Tensor]) -> None:
        """Puts a checkpoint's tensors into the model, the optimiser and the scaler."""
        weights: dict[str, Tensor] = {}
        states: dict[int, dict[str, Tensor]] = {}
        for key, tensor in tensors.items():
            match key.split("/"):
                case ["model", name]:
                    weights[name] = tensor
                case ["optimiser", index, name]:
                    states.setdefault(int(index), {})[name] = tensor
                case ["scaler", name] if self.scaler.is_enabled():
                    self.scaler.load_state_dict(self.scaler.state_dict() | {name: tensor.item()})
        self.model.load_state_dict(weights)
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": states})
