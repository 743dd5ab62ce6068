"""endostride clean: lists, then removes, what the current study does not use."""

import shutil
import sys
from argparse import Namespace
from pathlib import Path

from tabulate import tabulate

from endostride.cli.study import config_of, enter_study
from endostride.config.parts import dataset_named
from endostride.config.schema import Config
from endostride.datasets import open_dataset
from endostride.datasets.fingerprints import holds_content, measure, still_matches
from endostride.errors import StudyError, raise_all
from endostride.formats.encoder import CARD, CHECKPOINTS
from endostride.formats.locks import RUN_LOCK, is_live, try_lock
from endostride.plan import paths
from endostride.plan.build import STUDIES, Plan, build_plan
from endostride.plan.jobs import ExtractJob
from endostride.plan.leftovers import extraction_of, leftovers
from endostride.plan.names import Names
from endostride.plan.starting import phantom_objections


def run(arguments: Namespace) -> int:
    config = config_of(enter_study(arguments))
    raise_all(phantom_objections(config))
    if not arguments.dry_run:
        _require_quiet()
    found = leftovers(_plans(config))
    if not found:
        print("There is nothing to remove.")
        return 0
    sizes = list(map(_bytes, found))
    print(
        tabulate(
            zip(map(_readable, sizes), found, strict=True), tablefmt="plain", colalign=["right"]
        )
    )
    print(f"\n{len(found)} item(s), {_readable(sum(sizes))}, are not used by this study.")
    for warning in filter(None, map(_cost, found)):
        print(f"Warning: {warning}")
    if arguments.dry_run:
        return 0
    if not (arguments.yes or _agrees()):
        print("Nothing was removed. To remove without being asked, add --yes.", file=sys.stderr)
        return 1
    # Job files last: until then they let an interrupted clean be noticed.
    for path in sorted(found, key=lambda path: path.is_relative_to(paths.JOBS)):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()
    print("Removed.")
    return 0


def _plans(config: Config) -> list[Plan]:
    """Also of a study that is not in `studies`, if it has been run here by naming its files."""
    names = Names()
    plans = [build_plan(config, study, names) for study in config.studies]
    # A video whose row cannot be read is in no plan, and its work would count as unused.
    raise_all([problem for plan in plans for problem in plan.problems])
    for study in STUDIES.keys() - set(config.studies):
        if paths.started(study).exists():
            plans.append(build_plan(config, study, names))
    return plans


def _require_quiet() -> None:
    locks = (*paths.RESULTS.glob(f"encoders/*/*/{RUN_LOCK}"), *paths.EVALUATIONS.rglob(RUN_LOCK))
    running = paths.RUN_LOCK.exists() and try_lock(paths.RUN_LOCK) is None
    if running or any(is_live(lock.parent) for lock in locks):
        raise StudyError("The workflow, or one of its jobs, is running here. Let it finish first.")


def _cost(path: Path) -> str | None:
    """What it would take to get `path` back, if that is more than running the workflow again."""
    if path.parent == paths.FRAMES and path.suffix == ".arrow":
        job = extraction_of(path)
        if not job:
            return f"{path} may be the only copy of its frames: its source is not known."
        if not dataset_named(job.source.kind).synthetic and not _source_is_as_it_was(job):
            return f"{path} cannot be made again, since {job.video.source} is gone or has changed."
    trained = path.is_relative_to(paths.RESULTS / "encoders") or path.is_relative_to(
        paths.EVALUATIONS / "finetune"
    )
    if trained and (any(path.rglob(CARD)) or any(path.rglob(CHECKPOINTS))):
        return f"{path} holds trained weights. They cannot be made again without training."
    return None


def _source_is_as_it_was(job: ExtractJob) -> bool:
    video = job.video
    # The old settings may name a plug-in, which must not run on the word of a stored file.
    dataset = open_dataset(job.source) if ":" not in job.source.kind else None
    if not holds_content(video.own_source):
        return False
    if video.files:  # Part of a folder, which cannot be measured alone.
        return True
    found = (
        dataset.measure(video.source, video.expected_frames) if dataset else measure(video.source)
    )
    return still_matches(video.source, video.fingerprint, found)


def _agrees() -> bool:
    try:
        return input("Remove them? [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        return False


def _bytes(path: Path) -> int:
    return sum(file.lstat().st_size for file in (path, *path.rglob("*")) if not file.is_dir())


def _readable(size: int) -> str:
    for unit, name in ((10**9, "GB"), (10**6, "MB")):
        if size >= unit:
            return f"{size / unit:.1f} {name}"
    return f"{size / 1000:.1f} kB"
