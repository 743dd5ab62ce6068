"""Finds the unused files that no run could make again, so that `endostride clean` spares them.

Those are trained weights, and the frame stores whose video is gone or has changed. A store is the
file of one video's decoded frames. A fingerprint is a hash of a video's content. A plan is every
job of one study, under the present settings.
"""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from endostride.config.parts import dataset_named, is_plugin
from endostride.datasets import open_dataset
from endostride.datasets.file_hashes import fingerprint_of
from endostride.datasets.fingerprints import (
    Fingerprints,
    holds_content,
    measure,
    sampled_part,
    still_matches,
)
from endostride.formats.damage import DAMAGED_SUFFIX
from endostride.formats.dataset import Video
from endostride.jobs import paths
from endostride.jobs.records import ExtractJob
from endostride.running.exposure import extraction_of
from endostride.running.plans import Plan

_TRAINING_RULES = ("pretrain", "finetune", "train_temporal")


class Irreplaceable(NamedTuple):
    """Something that `clean` removes only with a second flag."""

    path: Path
    """A frame store, or the folder of a training job."""
    reason: str
    """Why it is kept, as the end of a sentence that begins with the path."""
    job_file: Path
    """The file that says what it was made from. That is kept for as long as `path` is."""


def irreplaceable(plans: Sequence[Plan], files: Collection[Path]) -> list[Irreplaceable]:
    """Returns what is irreplaceable among the `files`, which the `plans` do not use."""
    return [*_trained(files), *_without_a_source(plans, files)]


def _trained(files: Collection[Path]) -> Iterator[Irreplaceable]:
    """Yields the folder of each training job that has weights among the `files`."""
    weights = [file for file in files if file.suffix == ".safetensors"]
    folders = sorted({folder for file in weights for folder in file.parents})
    for rule in _TRAINING_RULES:
        root = Path(paths.OUTPUT[rule].partition("{name}")[0])
        names = [folder.relative_to(root) for folder in folders if folder.is_relative_to(root)]
        for name in names:
            if _is_folder_of_a_job(rule, name):
                reason = "holds trained weights. They cannot be made again without training."
                yield Irreplaceable(root / name, reason, paths.job_file(rule, str(name)))


def _is_folder_of_a_job(rule: str, name: Path) -> bool:
    """Tells whether `name` is a whole job's folder.

    An encoder's is NAME/seedK. A probe's lies right in that of its encoder, which may have no seed.
    """
    has_seed = len(name.parts) > 1 and name.parts[1].startswith("seed")
    depth_of_encoder = 2 if has_seed else 1
    if rule == "pretrain":
        return has_seed and len(name.parts) == depth_of_encoder
    return len(name.parts) == depth_of_encoder + 1


def _without_a_source(plans: Sequence[Plan], files: Collection[Path]) -> Iterator[Irreplaceable]:
    """Yields the stores among the `files` whose video is gone, changed or unknown."""
    videos = [stored.video for plan in plans for data in plan.data for stored in data.videos]
    at_hand = {video.fingerprint for video in videos if holds_content(video.own_source)}
    fingerprints = Fingerprints(paths.SOURCES)
    for file in files:
        store = Path(str(file).removesuffix(DAMAGED_SUFFIX))
        was_made_again = store != file and store.exists()
        if store.parent != paths.FRAMES or store.suffix != ".arrow" or was_made_again:
            continue
        job = extraction_of(store)
        job_file = paths.job_file("extract_frames", store.stem)
        if not job:
            reason = "may be the only copy of its frames: its source is not known."
            yield Irreplaceable(file, reason, job_file)
            continue
        for video in job.videos:
            if video.fingerprint not in at_hand and not _is_as_it_was(video, job, fingerprints):
                lost = video.own_source if video.is_still else video.source
                reason = f"cannot be made again, since {lost} is gone or has changed."
                yield Irreplaceable(file, reason, job_file)
                break


def _is_as_it_was(video: Video, job: ExtractJob, fingerprints: Fingerprints) -> bool:
    """Tells whether a video that `job` decoded is still there, with the same content."""
    if dataset_named(job.source.kind).synthetic:
        return True
    if not holds_content(video.own_source):
        return False
    if video.is_still:
        return fingerprint_of(video.own_source.read_bytes()) == video.fingerprint
    if video.files:
        is_whole = all((video.source / name).exists() for name in video.files)
        return is_whole and fingerprints.of_images(video.source, video.files) == video.fingerprint
    # The old settings may name a plug-in, which must not run on the word of a stored file.
    if is_plugin(job.source.kind):
        samples = measure(video.source)
    else:
        samples = open_dataset(job.source).measure(video.source, video.expected_frames)
    if samples == sampled_part(video.fingerprint):
        return fingerprints.of(video.source, lambda path: samples) == video.fingerprint
    return still_matches(video.source, video.fingerprint, samples)
