"""Looks for held-out footage among what is trained on. A run's jobs and `check` both call this.

A frame store holds one video's decoded frames. An `IndexJob` lists a data set's videos with their
splits. Its `outside`, if given, is what encoders have learned from elsewhere: other stores, and the
cards that describe finished encoders. A card keeps a trace of each training video, which is a small
summary by which a copy is recognised.
"""

from collections.abc import Sequence

from endostride.data.duplicates import Footage, pairs_to_compare, shared_footage
from endostride.data.traces import Trace, traces_in
from endostride.formats.encoder import EncoderCard
from endostride.formats.frames import FrameStore
from endostride.jobs.copies import copies_of
from endostride.jobs.records import IndexJob, OutsideTraining, StoredVideo


def footage_leaks(job: IndexJob) -> list[str]:
    """Returns a problem for each pair of the job's stored videos that shows the same footage.

    Copies among a data set's own still images are no problem, as its index leaves them unscored.
    """
    videos = [stored for stored in job.videos if stored.row is None]
    stores = [FrameStore(stored.store) for stored in videos]
    if job.outside:
        stills = [stored for stored in job.videos if stored.row is not None]
        return [
            *_with_outside_training(videos, stores, job.outside),
            *_with_outside_stills(stills, job.outside),
        ]
    splits = [str(stored.video.split) for stored in videos]
    names = [f"{stored.listed.name} ({stored.video.split})" for stored in videos]
    return [
        f"Leakage: {names[first]} and {names[second]} show the same footage. Take one of them out "
        "of the study."
        for first, second in shared_footage(stores, pairs_to_compare(stores, splits))
    ]


def _with_outside_stills(held_out: Sequence[StoredVideo], outside: OutsideTraining) -> list[str]:
    """Compares the held-out still images with those of other data sets that are trained on."""
    return [
        f"Leakage: {copy.listed.name}, which is in {copy.role}, is the same picture as "
        f"{original.listed.name}, which is pre-trained on. Take one of them out of the study."
        for copy, original in copies_of(outside.stills, held_out)
    ]


def _with_outside_training(
    held_out: Sequence[StoredVideo], stores: Sequence[FrameStore], outside: OutsideTraining
) -> list[str]:
    """Compares the held-out videos with what encoders have learned from elsewhere."""
    videos: list[Footage] = list(stores)
    # What to say of each video that is trained on, by its place in `videos`.
    told: dict[int, str] = {}
    for name, store in outside.stores.items():
        told[len(videos)] = f"{name}, which is pre-trained on. Take one of them out of the study."
        videos.append(FrameStore(store))
    for file in outside.cards:
        for stored in traces_in(EncoderCard.read(file), file.parent).values():
            told[len(videos)] = (
                f"a video that the encoder {file.parent} was pre-trained on. Move its patient to "
                "train, or leave this encoder out."
            )
            videos.append(Trace(stored))
    groups = ["trained on" if place in told else "held out" for place in range(len(videos))]
    return [
        f"Leakage: {held_out[scored].listed.name}, which is in {held_out[scored].role}, "
        f"shows the same footage as {told[trained_on]}"
        for scored, trained_on in shared_footage(videos, pairs_to_compare(videos, groups))
    ]
