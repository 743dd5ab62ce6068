"""The device, the precision, and the team of processes that torchrun started."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, distributed

from endostride.errors import StudyError

RENDEZVOUS_VARIABLE = "ENDOSTRIDE_RENDEZVOUS"
_FOR_OLDER_GPUS = (
    "A V100, a P100 or a driver before 580 needs another build: pip uninstall -y torch "
    "torchvision && pip install torch torchvision --index-url https://download.pytorch.org/whl/cu126"
)


def choose_device(setting: str, gpus: int) -> torch.device:
    """`gpus` is how many this job asked for on each node."""
    if setting == "cpu" or (setting == "auto" and not gpus):
        return torch.device("cpu")
    found = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if found < max(gpus, 1):
        raise StudyError(
            f"This job asked for {max(gpus, 1)} GPU(s), and PyTorch {torch.__version__} finds "
            f"{found}. Check the partition, the driver and that PyTorch is a CUDA build. "
            f"To use the CPU on purpose, set device: cpu. {_FOR_OLDER_GPUS}"
        )
    device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    try:
        _run_a_kernel(device)
    except RuntimeError as error:
        raise StudyError(
            f"PyTorch {torch.__version__}, built for CUDA {torch.version.cuda}, cannot use the GPU "
            f"{torch.cuda.get_device_name(device)}: {str(error).splitlines()[0]}. {_FOR_OLDER_GPUS}"
        ) from error
    # cuDNN would otherwise round the inputs of float32 convolutions to 10 bits.
    torch.backends.cudnn.allow_tf32 = False
    return device


def _run_a_kernel(device: torch.device) -> None:
    """torch calls a GPU available even if it has no code for it."""
    torch.cuda.set_device(device)
    torch.ones(1, device=device).add(1).item()


def precision_on(device: torch.device, setting: str) -> str:
    """float32, bf16 or fp16."""
    if setting != "auto":
        return setting
    if device.type != "cuda":
        return "float32"
    return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"


def autocast(device: torch.device, precision: str) -> torch.autocast:
    kind = torch.float16 if precision == "fp16" else torch.bfloat16
    return torch.autocast(device.type, kind, enabled=precision != "float32")


@dataclass(frozen=True)
class Team:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def share_of(self, batch_size: int) -> range:
        """This process's positions in the global batch."""
        if batch_size % self.size:
            raise StudyError(
                f"A batch of {batch_size} cannot be shared by {self.size} GPUs. "
                "Ask for a number of GPUs that divides batch_size."
            )
        each = batch_size // self.size
        return range(self.rank * each, (self.rank + 1) * each)

    def agree(self, *flags: bool) -> list[bool]:
        """Each flag is true if it is in any process. Goes over the CPU, so no GPU waits."""
        if self.size == 1:
            return list(flags)
        votes = torch.tensor(flags, dtype=torch.int32)
        distributed.all_reduce(votes)
        return votes.bool().tolist()

    def average_(self, values: Tensor) -> None:
        if self.size > 1:
            distributed.all_reduce(values)
            values /= self.size


@contextmanager
def joined_team(device: torch.device) -> Iterator[Team]:
    size = int(os.environ.get("WORLD_SIZE", 1))
    if size == 1:
        yield Team(device)
        return
    rank = int(os.environ["RANK"])
    backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
    meeting_place = os.environ.get(RENDEZVOUS_VARIABLE, "env://")
    distributed.init_process_group(backend, meeting_place, rank=rank, world_size=size)
    yield Team(device, rank, size)
    # Not after an error: it would wait for the others, which wait for this process.
    distributed.destroy_process_group()
