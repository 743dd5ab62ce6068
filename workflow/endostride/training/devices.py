"""Chooses the device and the precision, and joins the processes that torchrun started."""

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
    """Returns this process's device for the `device` setting, and checks that a GPU works.

    `gpus` is how many this job asked for on each node.
    """
    if setting == "cpu" or (setting == "auto" and not gpus):
        return torch.device("cpu")
    found = torch.cuda.device_count() if torch.cuda.is_available() else 0
    needed = max(gpus, 1)
    if found < needed:
        raise StudyError(
            f"This job asked for {needed} GPU(s), and PyTorch {torch.__version__} finds "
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
    """Selects the GPU and computes on it.

    torch calls a GPU available even if it has no code for it.
    """
    torch.cuda.set_device(device)
    torch.ones(1, device=device).add(1).item()


def precision_on(device: torch.device, setting: str) -> str:
    """Returns "float32", "bf16" or "fp16": the `setting`, or what "auto" means on `device`."""
    if setting != "auto":
        return setting
    if device.type != "cuda":
        return "float32"
    return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"


def autocast(device: torch.device, precision: str) -> torch.autocast:
    """Returns the context that computes in `precision`. For "float32", autocasting is off."""
    dtype = torch.float16 if precision == "fp16" else torch.bfloat16
    return torch.autocast(device.type, dtype, enabled=precision != "float32")


@dataclass(frozen=True)
class ProcessGroup:
    """The `size` processes that train one model together, as the one with this `rank` sees them."""

    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """Tells whether this is the leading process, the one that writes the files."""
        return self.rank == 0

    def share_of(self, batch_size: int) -> range:
        """Returns this process's positions in the global batch."""
        if batch_size % self.size:
            raise StudyError(
                f"A batch of {batch_size} cannot be shared by {self.size} GPUs. "
                "Ask for a number of GPUs that divides batch_size."
            )
        per_process = batch_size // self.size
        return range(self.rank * per_process, (self.rank + 1) * per_process)

    def agree(self, *flags: bool) -> list[bool]:
        """Returns, for each flag, whether it is true in any process. All processes must call it.

        The flags go over the CPU, so no GPU waits.
        """
        if self.size == 1:
            return list(flags)
        votes = torch.tensor(flags, dtype=torch.int32)
        distributed.all_reduce(votes)
        return votes.bool().tolist()

    def in_any_process(self, flag: bool) -> bool:
        """Tells whether `flag` is true in any process. All processes must call it."""
        (agreed,) = self.agree(flag)
        return agreed

    def average_(self, values: Tensor) -> None:
        """Replaces `values` with their mean over the processes, in place."""
        if self.size > 1:
            distributed.all_reduce(values)
            values /= self.size


@contextmanager
def joined_process_group(device: torch.device) -> Iterator[ProcessGroup]:
    """Joins the process group that torchrun's variables describe. A lone process is a group too."""
    size = int(os.environ.get("WORLD_SIZE", 1))
    if size == 1:
        yield ProcessGroup(device)
        return
    rank = int(os.environ["RANK"])
    backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
    rendezvous = os.environ.get(RENDEZVOUS_VARIABLE, "env://")
    distributed.init_process_group(backend, rendezvous, rank=rank, world_size=size)
    yield ProcessGroup(device, rank, size)
    # Not after an error: it would wait for the others, which wait for this process.
    distributed.destroy_process_group()
