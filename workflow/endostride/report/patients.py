"""What to call the units that a study splits and counts, since they are not always patients."""

from endostride.formats.dataset import DatasetIndex
from endostride.study.record import StudyRecord

PATIENT = "patient"


def patient_noun(study: StudyRecord, index: DatasetIndex, external: str = "") -> str:
    """Returns "patient" if the data say whose each video is, in the index or its `external` part.

    Else each video without one counts for itself. The units are then "video", or "case" if the
    others are grouped by patient.
    """
    if (external or index.name) not in study.without_patients:
        return PATIENT
    videos = index.tested(external) if external else [v for v in index.videos if not v.dataset]
    return "video" if len({video.patient for video in videos}) == len(videos) else "case"


def unknown_patients(name: str) -> str:
    """Returns the caveat of such a data set. It names no video, so any report can hold it."""
    return (
        f"In {name}, a video whose patient is not known counts for itself, so one person may be "
        "in both training and test."
    )
