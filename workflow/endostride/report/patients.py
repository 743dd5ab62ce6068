"""Says what to call the units that a study splits and counts, which are not always patients.

An index lists a data set's videos, with any external ones that are only scored.
"""

from endostride.formats.dataset import DatasetIndex, IndexedVideo
from endostride.study.record import StudyRecord

PATIENT = "patient"


def patient_noun(study: StudyRecord, index: DatasetIndex, external: str = "") -> str:
    """Returns "patient", "video", "image" or "case" for the index, or its `external` data set.

    It is "patient" if the data say whose each video is. Else each video without a patient counts
    for itself. The units are then "video" or "image"; or "case", if others are grouped by patient.
    """
    if (external or index.name) not in study.without_patients:
        return PATIENT
    if external:
        videos = index.tested(external)
    else:
        videos = [video for video in index.videos if not video.dataset]
    if len({video.patient for video in videos}) < len(videos):
        return "case"
    return "image" if any(video.is_still for video in videos) else "video"


def unknown_patients(name: str, video: IndexedVideo) -> str:
    """Returns the caveat of a data set that does not say whose each video is, given one of them.

    It names no video, so any report can hold it.
    """
    cause = "a video whose patient is not known counts for itself"
    if video.is_still:
        cause = "it is not known which images show one patient"
    if video.dataset:
        return f"In {name}, {cause}, so its intervals may be too narrow."
    return f"In {name}, {cause}, so one person may be in both training and test."
