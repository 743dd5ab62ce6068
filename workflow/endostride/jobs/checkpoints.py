"""Defines the jobs that give an encoder as it was at a share of its run's steps: a checkpoint.

A checkpoint has a folder and a job of its own, so that the run's name does not depend on it. The
run leaves the weights in that folder as it passes the step, and the checkpoint's job only makes an
encoder of them. If the run is already past that step, the job replays the run up to it.
"""

from pathlib import Path

from pydantic import Field

from endostride.jobs.records import PretrainJob


class CheckpointedJob(PretrainJob):
    """A run of pre-training that keeps checkpoints, or the job of one of those."""

    keeps: dict[Path, float] = Field(default_factory=dict)
    """The folders of the checkpoints that it passes, each with its share of the steps."""
    share: float = 1
    """The share of the steps that its own encoder has had."""
    trains: bool = True
    """False if its weights come from another job."""


def step_at(share: float, steps: int) -> int:
    """Returns how many of a run's `steps` are done at that share. It is at least one."""
    return max(1, round(share * steps))
