"""Says what to call the units that a study splits and counts, which are not always patients.

An index lists a data set's videos, with any external ones that are only scored.
"""

from endostride.formats.dataset import DatasetIndex
from endostride.study.record import StudyRecord

PATIENT = "patient"


def patient_noun(study: StudyRecord, index: DatasetIndex, external: str = "") -> str:
    """Returns "patient", "video" or "case" for the index, or for its `external` data set.

    It is "patient" if the data say whose each video is. Else each video without a patient counts
    for itself. The units are then "video", or "case" if the others are grouped by patient.
    """
    if (external or index.name) not in study.without_patients:
        return PATIENT
    if external:
        videos = index.tested(external)
    else:
        videos = [video for video in index.videos if not video.dataset]
    return "video" if len({video.patient for video in videos}) == len(videos) else "case"


def unknown_patients(name: str) -> str:
    """Returns the caveat of a data set that does not say whose each video is.

    It names no video, so any report can hold it.
    """
    return (
        f"In {name}, a video whose patient is not known counts for itself, so one person may be "
        "in both training and test."
    )
