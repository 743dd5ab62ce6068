"""endostride clean: lists, then removes, what the current study does not use.

Irreplaceable files are trained weights, and frames whose source is gone or has changed. They go
only with --irreplaceable. Hidden pixels are those that the study now crops, masks or excludes, and
that files from an earlier run may still show.
"""

import shutil
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from rich import filesize
from tabulate import tabulate

from endostride.cli.study import config_of, enter_study
from endostride.config.schema import Config
from endostride.config.yaml_files import read_yaml
from endostride.errors import StudyError, listed, raise_all
from endostride.formats.damage import DAMAGED_SUFFIX
from endostride.formats.locks import RUN_LOCK, is_live, try_lock
from endostride.jobs import paths
from endostride.jobs.names import Names
from endostride.presets import DESIGNS
from endostride.running.exposure import Exposure
from endostride.running.irreplaceable import Irreplaceable, irreplaceable
from endostride.running.leftovers import as_folders, leftovers
from endostride.running.own_files import is_sample, paths_named
from endostride.running.plans import Plan, build_plan, started_configs
from endostride.running.starting import phantom_objections


def run(arguments: Namespace) -> int:
    """Lists the unused files, and removes them if the user agrees. Returns the exit status."""
    config_files = enter_study(arguments)
    config = config_of(config_files)
    raise_all(phantom_objections(config))
    if not arguments.dry_run:
        _require_nothing_running()
    plans = _plans(config)
    unused = leftovers(plans, _paths_in_settings(config_files))
    costly = irreplaceable(plans, unused)
    exposure = Exposure(plans)
    if not arguments.irreplaceable:
        unused = _without(costly, unused, exposure)
    to_remove = as_folders(unused)

    _show(to_remove)
    if arguments.irreplaceable:
        for item in costly:
            print(f"Warning: {item.path} {item.reason}")
    elif costly:
        _explain_what_is_kept(costly, exposure)

    if arguments.dry_run or not to_remove:
        return 0
    if not (arguments.yes or _user_agrees()):
        print("Nothing was removed. To remove without being asked, add --yes.", file=sys.stderr)
        return 1
    _remove(to_remove)
    print("Removed.")
    return 0


def _paths_in_settings(config_files: list[Path]) -> set[Path]:
    """Returns the config files, and each path that they or a started study's settings name."""
    # The files themselves, since the checked settings leave out the entries that are not in use.
    settings = [*config_files, *map(read_yaml, config_files)]
    settings += [started.model_dump() for started in started_configs().values()]
    return set(paths_named(settings))


def _remove(files_and_folders: Sequence[Path]) -> None:
    # Job files last: until then they let an interrupted clean be noticed.
    for path in sorted(files_and_folders, key=lambda path: path.is_relative_to(paths.JOBS)):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def _without(kept: Sequence[Irreplaceable], files: list[Path], exposure: Exposure) -> list[Path]:
    """Returns the `files` that go. A kept encoder loses samples that may show hidden pixels."""
    staying = set()
    for item in kept:
        staying.add(item.path)
        staying.add(item.job_file.with_suffix(".json"))
        staying.add(item.job_file.with_suffix(".receipt"))
    samples_must_go = exposure.concerns_samples
    return [
        file
        for file in files
        if staying.isdisjoint([file, *file.parents]) or (samples_must_go and is_sample(file))
    ]


def _show(found: Sequence[Path]) -> None:
    """Prints what would be removed, with its sizes."""
    if not found:
        print("There is nothing to remove.")
        return
    sizes = list(map(_bytes, found))
    rows = zip(map(filesize.decimal, sizes), found, strict=True)
    print(tabulate(rows, tablefmt="plain", colalign=["right"]))
    print(f"\n{len(found)} item(s), {filesize.decimal(sum(sizes))}, are not used by this study.")


def _explain_what_is_kept(kept: Sequence[Irreplaceable], exposure: Exposure) -> None:
    print("\nThese are not used either, but are kept. To remove them too, add --irreplaceable.")
    for item in kept:
        print(f"{filesize.decimal(_bytes(item.path))}  {item.path} {item.reason}")
    stores = [str(item.path) for item in kept if item.path.parent == paths.FRAMES]
    showing = [
        store
        for store in stores
        if exposure.may_show_hidden_pixels(Path(store.removesuffix(DAMAGED_SUFFIX)))
    ]
    if showing:
        print(
            "Warning: these are kept, and may still show pixels that the study hides now: "
            f"{listed(showing)}. To remove only those, delete them by hand."
        )


def _plans(config: Config) -> list[Plan]:
    """Plans each study in `studies`, and any other that has been run here by naming its files."""
    names = Names()
    plans = [build_plan(config, study, names) for study in config.studies]
    # A video whose row cannot be read is in no plan, and its work would count as unused.
    raise_all([problem for plan in plans for problem in plan.problems])
    for study in DESIGNS.keys() - set(config.studies):
        if paths.started(study).exists():
            plans.append(build_plan(config, study, names))
    return plans


def _require_nothing_running() -> None:
    """Raises a StudyError if the workflow, or a job that trains, holds its lock here."""
    locks = (*paths.RESULTS.glob(f"encoders/*/*/{RUN_LOCK}"), *paths.EVALUATIONS.rglob(RUN_LOCK))
    running = paths.RUN_LOCK.exists() and try_lock(paths.RUN_LOCK) is None
    if running or any(is_live(lock.parent) for lock in locks):
        raise StudyError("The workflow, or one of its jobs, is running here. Let it finish first.")


def _user_agrees() -> bool:
    try:
        return input("Remove them? [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        return False


def _bytes(path: Path) -> int:
    """Returns the size of a file, or of all files in a folder. Links are not followed."""
    return sum(file.lstat().st_size for file in (path, *path.rglob("*")) if not file.is_dir())
