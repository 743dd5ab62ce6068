"""What lies under results, but is no part of the present settings."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from endostride.config.parts import dataset_named
from endostride.errors import StudyError, listed
from endostride.formats.atomic import PARTIAL_SUFFIX
from endostride.formats.damage import DAMAGED_SUFFIX
from endostride.formats.encoder import (
    CARD,
    CHECKPOINTS,
    HISTORY,
    PUBLIC_MODEL,
    SAMPLE,
    WEIGHTS,
)
from endostride.formats.origins import ORIGIN, embedding_file
from endostride.formats.weights import CHECKSUMS
from endostride.plan import paths
from endostride.plan.build import Plan, report_of
from endostride.plan.jobs import EmbedJob, ExtractJob, IndexJob
from endostride.plan.schedule import Schedule

_OURS = (
    *("frames", "labels", "datasets", "encoders", "baselines", "embeddings", "evaluations"),
    *("projections", "downloads", "phantom", "jobs"),
)
"""The folders in which every file is the workflow's."""
_WITH_PICTURES = (".html", ".png", ".pdf")


def leftovers(plans: Sequence[Plan]) -> list[Path]:
    """Files, and folders of which nothing is used. Only what the workflow wrote is listed."""
    used = {path for plan in plans for path in _used(plan)}
    # A user may have put a source, or another study's encoder, anywhere.
    used |= {_relative(path) for plan in plans for path in _sources(plan)}
    holding = {parent for path in used for parent in path.parents}

    def walk(folder: Path) -> Iterator[Path]:
        for entry in sorted(folder.iterdir()) if folder.is_dir() and folder not in used else ():
            if entry in holding:
                yield from walk(entry)
            elif entry not in used:
                yield entry

    found = [path for name in _OURS for path in walk(paths.RESULTS / name)]
    listed_whole = set(found)
    found += [
        path
        for pattern in (f".*{PARTIAL_SUFFIX}", f"*{DAMAGED_SUFFIX}")
        for path in sorted(paths.RESULTS.rglob(pattern))
        if listed_whole.isdisjoint([path, *path.parents])
    ]
    return [*found, *_outdated_pictures(plans)]


def _relative(path: Path) -> Path:
    root = paths.RESULTS.resolve()
    inside = path.resolve().is_relative_to(root)
    return paths.RESULTS / path.resolve().relative_to(root) if inside else path


def _used(plan: Plan) -> Iterator[Path]:
    report = report_of([plan])
    yield from (plan.study.file, paths.started(plan.study.rule), paths.RUN_LOCK)
    yield paths.roster(plan.study.rule, plan.study.name)
    for job in (*plan.jobs, *plan.finals, report):
        yield from (job.file, job.receipt)
        has_folder = job.output.name in (CARD, "scores.parquet")
        yield job.output.parent if has_folder else job.output
        if isinstance(job, IndexJob):
            yield from (each.labels for each in job.videos)
            yield from [paths.PHANTOM_VIDEOS] if dataset_named(job.source.kind).synthetic else []
        if isinstance(job, EmbedJob):
            for folder in (folder for each in job.sets for folder in each.folders.values()):
                yield folder / ORIGIN
                yield from (embedding_file(folder, store) for store in job.stores.values())


def _sources(plan: Plan) -> Iterator[Path]:
    for options in plan.study.config.encoders.values():
        path = Path(getattr(options, "path", None) or getattr(options, "name", None) or "-")
        if options.kind == "saved":  # Not its samples, which may show what is masked now.
            kept = (CARD, WEIGHTS, CHECKSUMS, HISTORY, PUBLIC_MODEL, CHECKPOINTS)
            folders = [path, *path.glob("seed*")]
            yield from (folder / name for folder in folders for name in kept)
        else:
            yield path
    yield from (each.video.source for data in plan.data for each in data.videos)


def _outdated_pictures(plans: Sequence[Plan]) -> Iterator[Path]:
    """Outdated tables hold no pixels, and stay until a run replaces them."""
    finals = [*(job for plan in plans for job in plan.finals), report_of(plans)]
    schedule = Schedule([*(job for plan in plans for job in plan.jobs), *finals])
    current = {path for job in finals if not schedule.is_due(job) for path in job.outputs}
    for path in (*paths.FINAL["stride"], *paths.FINAL["msn"], paths.REPORT):
        if path.suffix in _WITH_PICTURES and path.exists() and path not in current:
            yield path


def extraction_of(store: Path) -> ExtractJob | None:
    """What an earlier run said about a store, if that is still known."""
    try:
        return ExtractJob.read(paths.job_file("extract_frames", store.stem))
    except StudyError:
        return None


def unmasked_warning(plans: Sequence[Plan]) -> str | None:
    """If a video has a mask, a crop or an exclusion now, but was stored with another before."""
    videos = [each for plan in plans for data in plan.data for each in data.videos]
    hidden = {each.video.fingerprint: each.video for each in videos if each.video.picture}
    if not hidden:
        return None
    used = {each.store.stem for each in videos}
    earlier = {
        path.stem
        for path in (*paths.FRAMES.glob("*.arrow"), *paths.JOBS.glob("extract_frames/*.json"))
    }
    # Deleting the old stores by hand leaves the samples, and a killed job a partial file.
    others = any(paths.RESULTS.glob(f"encoders/*/*/{SAMPLE}")) or any(paths.FRAMES.glob(".*"))
    exposed = []
    for store in map(paths.store, sorted(earlier - used)):
        if not (job := extraction_of(store)):
            exposed += [store.name] if store.exists() else []
        elif (now := hidden.get(job.video.fingerprint)) and now.picture != job.video.picture:
            exposed += [now.name] if store.exists() or others else []
    if not exposed:
        return None
    return (
        "Unmasked pixels are still on disk, from before the present mask, crop or exclusion: "
        f"{listed(list(dict.fromkeys(exposed)))}. To remove them, run: endostride clean"
    )
