"""Writes the methods' paragraph on the data: their size, their split and their stored frames.

An index lists a data set's videos with their splits, and a store is the file of one video's frames.
`noun` is "patient"; or "video" or "case", where the data do not say whose each video is.
"""

from collections.abc import Iterable, Iterator

from endostride.config.base import SPLITS
from endostride.config.parts import dataset_named
from endostride.formats.dataset import DatasetIndex, IndexedVideo
from endostride.formats.frames import FrameStore
from endostride.report.methods.sentences import cite, sentence
from endostride.report.patients import PATIENT, patient_noun
from endostride.report.results import Results
from endostride.report.wording import counted, joined


def paragraph(results: Results) -> Iterator[str]:
    """Yields the sentences on each data set, first on that of the task with labels on frames."""
    first = results.indices[results.study.labelled_task.name]
    by_name: dict[str, DatasetIndex] = {}
    for index in (first, *results.indices.values()):
        by_name.setdefault(index.name, index)
    for index in by_name.values():
        yield from _about_dataset(results, index)


def _about_dataset(results: Results, index: DatasetIndex) -> Iterator[str]:
    """Yields the sentences on one data set: its size, its split, external tests and its images."""
    own = [video for video in index.videos if video.split != "external"]
    noun = patient_noun(results.study, index)
    reader = dataset_named(index.kind)
    unit = "image" if reader.has_stills else "video"
    size = counted(len(own), "still image" if reader.has_stills else unit)
    if noun != unit:
        size += f" of {counted(_patients(own), noun)}"
    if not reader.has_stills:
        size += f", with {sum(video.frames for video in own):,} frames"
    yield sentence(
        f"The data were {results.shown(index.name)}",
        cite(reader.citation) if reader.citation else "",
        f": {size}.",
    )
    yield reader.methods
    if index.synthetic:
        yield "They are synthetic, and show nothing about patients."
    yield _about_split(results, own, noun)
    if noun != PATIENT:
        yield (
            f"{'An image' if reader.has_stills else 'A video'} whose patient was not known counted "
            "for itself, so one person may have been in both training and test."
        )
    if any(video.is_still for video in index.videos):
        copies = sum(1 for video in index.videos if video.copy_of and video.split != "val")
        yield (
            "Test images that were copies or near copies of training or validation images were "
            f"not scored; there were {copies or 'none'}."
            if not results.study.folds
            else "A test image that was a near copy of an image in another fold was not scored."
        )
    external = (video.dataset or index.name for video in index.videos if video.split == "external")
    for name in dict.fromkeys(external):
        count = counted(_patients(index.tested(name)), patient_noun(results.study, index, name))
        yield f"An external test on {count} of {results.shown(name)} was only scored."
    sides = joined(f"{side} × {side}" for side in _stored_sides(results, index.name))
    yield (
        f"Images were scaled to {sides} pixels, and stored as JPEG of quality "
        f"{results.config.frames.quality}."
    )


def _about_split(results: Results, videos: list[IndexedVideo], noun: str) -> str:
    """Returns the sentence on the sizes of the splits, or those on the folds."""
    folds = results.study.folds
    if not folds:
        by_split = [[video for video in videos if video.split == split] for split in SPLITS]
        sizes = joined(map(_patients, by_split))
        return f"The training, validation and test splits held {sizes} {noun}s, and shared none."
    kinds = {"site": " that each leave out a site", "published": ", as published"}
    kind = kinds.get(str(results.config.split.folds), "")
    return (
        f"The {noun}s were cross-validated in {len(folds)} folds{kind}. Whatever was "
        "trained for a test score was trained again in each fold, with some of the other "
        f"{noun}s held out for validation."
    )


def _patients(videos: Iterable[IndexedVideo]) -> int:
    """Counts the different patients of these videos."""
    return len({video.patient for video in videos})


def _stored_sides(results: Results, dataset: str) -> list[int]:
    """Returns each size in pixels at which some encoder read the data set's frames."""
    indices = (DatasetIndex.read(path) for path in results.study.indices)
    stores = {index.videos[0].store for index in indices if index.name == dataset}
    return sorted({FrameStore(store).info.size for store in stores})
