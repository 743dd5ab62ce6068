"""Records how far a training run has come, for `endostride status`."""

from endostride.formats.versions import Document

PROGRESS = "progress.json"


class TrainingStatus(Document):
    """The progress of a training run, at `step` of its `steps`."""

    KIND = "progress"

    step: int
    steps: int
    loss: float
    samples_per_second: float
    seconds_left: float
