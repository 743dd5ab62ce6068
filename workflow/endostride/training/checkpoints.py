"""Resume state. It is no declared output, since Snakemake deletes those before a retry."""

import logging
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from endostride.errors import StudyError
from endostride.formats.atomic import PARTIAL_SUFFIX, replacing
from endostride.formats.versions import check_stamp, stamp

log = logging.getLogger(__name__)


def save_tensors(path: Path, tensors: dict[str, Tensor], kind: str) -> None:
    on_host = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    try:
        with replacing(path) as temporary:
            save_file(on_host, temporary, metadata={"format": stamp(kind)})
            # safetensors leaves its files readable by their owner alone.
            temporary.chmod(path.parent.stat().st_mode & 0o666)
    except (OSError, SafetensorError) as error:
        raise StudyError(
            f"{path} could not be written: {error}. If the disk is full, free some space and "
            "start again: training goes on from the last checkpoint."
        ) from error


class Checkpoints:
    def __init__(self, folder: Path, model: nn.Module, optimiser: torch.optim.Optimizer) -> None:
        self.folder, self.model, self.optimiser = folder, model, optimiser
        self._good: Path | None = None

    def save(self, history: Tensor, finished: bool) -> None:
        """`history` has a row for each step done. The checkpoint before is kept as a spare."""
        tensors = {f"model/{name}": value for name, value in self.model.state_dict().items()}
        # A finished run keeps its weights, so that a rerun of its job costs no training.
        states = {} if finished else self.optimiser.state_dict()["state"]
        for index, state in states.items():
            tensors |= {f"optimiser/{index}/{name}": value for name, value in state.items()}
        path = self.folder / f"step{len(history):09d}.safetensors"
        save_tensors(path, tensors | {"history": history}, "checkpoint")
        for other in self.folder.glob("step*.safetensors"):
            if other != path and (finished or other != self._good):
                other.unlink()
        self._good = path

    def remove_leftovers(self) -> None:
        """Half-written files. Only the owner of the folder may call this."""
        for pattern in (f".*{PARTIAL_SUFFIX}", ".tmp*"):
            for path in self.folder.glob(pattern):
                path.unlink()

    def restore(self) -> Tensor | None:
        """Loads the newest checkpoint that is whole, and returns its history."""
        for path in sorted(self.folder.glob("step*.safetensors"), reverse=True):
            try:
                with safe_open(path, "pt") as file:
                    check_stamp((file.metadata() or {}).get("format"), "checkpoint", path)
                    tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            except SafetensorError as error:
                log.warning("%s is damaged (%s), so it is passed over.", path, error)
                continue
            self._good = path
            self._load(tensors)
            return tensors["history"]
        return None

    def _load(self, tensors: dict[str, Tensor]) -> None:
        weights: dict[str, Tensor] = {}
        states: dict[int, dict[str, Tensor]] = {}
        for key, tensor in tensors.items():
            match key.split("/"):
                case ["model", name]:
                    weights[name] = tensor
                case ["optimiser", index, name]:
                    states.setdefault(int(index), {})[name] = tensor
        self.model.load_state_dict(weights)
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": states})
