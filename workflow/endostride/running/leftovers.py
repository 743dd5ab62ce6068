"""Finds what the workflow made under results, and the present settings do not use.

A plan is every job of one study, and its finals are the jobs that write its tables, figures and
pages. A store is the file of one video's decoded frames. An encoder's samples are the pictures that
its pre-training saved. Both may show pixels that a mask hides now. Debris is a half-written or
damaged file. An encoder's card is the JSON file that describes it.
"""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from endostride.config.parts import dataset_named
from endostride.errors import listed
from endostride.formats.encoder import CARD, SAMPLE
from endostride.formats.kept import GRIDS, VECTORS, kept_files
from endostride.formats.origins import ORIGIN, embedding_file
from endostride.jobs import paths
from endostride.jobs.records import EmbedJob, FitJob, IndexJob
from endostride.running.exposure import Exposure
from endostride.running.own_files import (
    RESULT_FILES,
    is_debris,
    is_sample,
    is_stored_work,
    paths_named,
)
from endostride.running.plans import Plan, report_of
from endostride.running.schedule import Schedule

_WITH_PICTURES = (".html", ".png", ".pdf")


def leftovers(plans: Sequence[Plan], named: Collection[Path]) -> list[Path]:
    """Returns the files that the workflow wrote, and that the `plans` neither use nor read.

    `named` are further absolute paths of the user's, which stay whatever they look like.
    """
    used = {path for plan in plans for path in _used(plan)}
    inputs = {*named, *(path for plan in plans for path in _inputs(plan))}
    samples_must_go = Exposure(plans).concerns_samples
    outdated = set(_outdated_pictures(plans))
    found = []
    for file, in_named_folder in _files_under(paths.RESULTS, inputs):
        is_unused = used.isdisjoint([file, *file.parents])
        if in_named_folder:
            # An encoder that is used as a baseline does not need its samples.
            is_leftover = is_unused and is_sample(file) and samples_must_go
        else:
            is_leftover = (
                is_debris(file) or file in outdated or (is_unused and is_stored_work(file))
            )
        if is_leftover:
            found.append(file)
    return found


def _files_under(
    folder: Path, inputs: Collection[Path], in_named_folder: bool = False
) -> Iterator[tuple[Path, bool]]:
    """Yields each file that is no input itself, and whether it lies in a folder that is one."""
    real = folder.resolve()
    if not real.is_dir():
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        path = folder / entry.name
        is_input = real / entry.name in inputs
        if folder == paths.RESULTS and entry.is_dir():
            # These may be links to a larger disk. Naming one does not make our files the user's.
            yield from _files_under(path, inputs)
        elif entry.is_dir(follow_symlinks=False):
            yield from _files_under(path, inputs, in_named_folder or is_input)
        elif not (is_input or entry.is_symlink()):
            yield path, in_named_folder


def as_folders(files: Collection[Path]) -> list[Path]:
    """Returns the `files`, with a folder in place of its content wherever that is all of it."""
    chosen = set(files)
    holding = {parent for file in files for parent in file.parents}

    def is_whole(path: Path) -> bool:
        if path.is_symlink() or not path.is_dir():
            return path in chosen
        return all(map(is_whole, path.iterdir()))

    def items(folder: Path) -> Iterator[Path]:
        for path in sorted(folder.iterdir()):
            if path in holding and (folder == paths.RESULTS or not is_whole(path)):
                yield from items(path)
            elif path in holding or path in chosen:
                yield path

    return list(items(paths.RESULTS)) if files else []


def _used(plan: Plan) -> Iterator[Path]:
    """Yields the files and the folders of a plan."""
    report = report_of([plan])
    stores_by_index = {data.index.output: data.stores for data in plan.data}
    yield plan.study.file
    yield paths.roster(plan.study.rule, plan.study.name)
    for job in (*plan.jobs, *plan.finals, *plan.on_request, report):
        yield from (job.file, job.receipt)
        if job.marker:
            yield from (job.marker, job.marker.with_suffix(".json"))
        has_folder = job.output.name in (CARD, "scores.parquet")
        yield job.output.parent if has_folder else job.output
        if isinstance(job, IndexJob):
            yield from (video.labels for video in job.videos)
            yield from (paths.stretches_of(video.store) for video in job.videos)
            if dataset_named(job.source.kind).synthetic:
                yield paths.PHANTOM_VIDEOS
        if isinstance(job, EmbedJob):
            for folder in job.folders:
                yield folder / ORIGIN
                yield from (embedding_file(folder, store) for store in job.stores.values())
            yield from _kept(job.root, job.stores.values(), VECTORS)
        if isinstance(job, FitJob) and job.shares_grids:
            yield from _kept(job.root, stores_by_index[job.task.index].values(), GRIDS)


def _kept(root: Path, stores: Iterable[Path], suffix: str) -> Iterator[Path]:
    """Yields what an encoder has kept of these stores, with the origins of those folders."""
    for file in kept_files(root, stores, suffix):
        yield from (file, file.with_name(ORIGIN))


def _inputs(plan: Plan) -> Iterator[Path]:
    """Yields the user's own files, since a sheet, a video or weights may lie anywhere."""
    videos = [video for data in plan.data for source in data.sources for video in source.videos]
    sources = {path for video in videos for path in (video.source, video.label_source)}
    code = {file for job in plan.jobs for file in job.code}
    for path in paths_named([plan.study.config.model_dump(), *sources, *code]):
        yield path
        if (path.parent / CARD).exists():  # One file of an encoder stands for its folder.
            yield path.parent


def _outdated_pictures(plans: Sequence[Plan]) -> Iterator[Path]:
    """Yields the figures and pages of earlier settings. Tables hold no pixels, and may stay."""
    finals = [job for plan in plans for job in (*plan.finals, *plan.on_request)]
    finals.append(report_of(plans))
    schedule = Schedule([*(job for plan in plans for job in plan.jobs), *finals])
    current = {path for job in finals if not schedule.is_due(job) for path in job.outputs}
    for path in sorted(RESULT_FILES):
        if path.suffix in _WITH_PICTURES and path not in current:
            yield path


def unmasked_warning(plans: Sequence[Plan]) -> str | None:
    """Returns a warning if more of a video is hidden now than when it was stored before."""
    # Deleting the old stores by hand leaves the samples, and a killed job a partial file.
    others = any(paths.RESULTS.glob(f"encoders/*/*/{SAMPLE}")) or any(paths.FRAMES.glob(".*"))
    names = [name for store, name in Exposure(plans).exposed().items() if others or store.exists()]
    if not names:
        return None
    return (
        "Unmasked pixels are still on disk, from before the present mask, crop or exclusion, or "
        f"from before an edit of the video: {listed(list(dict.fromkeys(names)))}. To remove them, "
        "run: endostride clean"
    )
