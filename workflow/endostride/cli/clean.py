"""endostride clean: lists, then removes, what the current study does not use."""

import shutil
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from tabulate import tabulate

from endostride.cli.study import config_of, enter_study
from endostride.config.load import read_yaml
from endostride.config.schema import Config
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
    config_files = enter_study(arguments)
    config = config_of(config_files)
    raise_all(phantom_objections(config))
    if not arguments.dry_run:
        _require_quiet()
    plans = _plans(config)
    # The files themselves, since the checked settings leave out the entries that are not in use.
    settings = [*config_files, *map(read_yaml, config_files)]
    settings += [started.model_dump() for started in started_configs().values()]
    files = leftovers(plans, set(paths_named(settings)))
    costly, exposure = irreplaceable(plans, files), Exposure(plans)
    found = as_folders(files if arguments.irreplaceable else _without(costly, files, exposure))
    _show(found)
    if arguments.irreplaceable:
        for each in costly:
            print(f"Warning: {each.path} {each.reason}")
    elif costly:
        _explain_what_is_kept(costly, exposure)
    if arguments.dry_run or not found:
        return 0
    if not (arguments.yes or _agrees()):
        print("Nothing was removed. To remove without being asked, add --yes.", file=sys.stderr)
        return 1
    # Job files last: until then they let an interrupted clean be noticed.
    for path in sorted(found, key=lambda path: path.is_relative_to(paths.JOBS)):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
    print("Removed.")
    return 0


def _without(kept: Sequence[Irreplaceable], files: list[Path], exposure: Exposure) -> list[Path]:
    """Returns the `files` that go. A kept encoder loses samples that may show hidden pixels."""
    staying = {each.path for each in kept}
    staying |= {each.job_file.with_suffix(end) for each in kept for end in (".json", ".receipt")}
    samples_must_go = exposure.concerns_samples
    return [
        file
        for file in files
        if staying.isdisjoint([file, *file.parents]) or (samples_must_go and is_sample(file))
    ]


def _show(found: Sequence[Path]) -> None:
    if not found:
        print("There is nothing to remove.")
        return
    sizes = list(map(_bytes, found))
    rows = zip(map(_readable, sizes), found, strict=True)
    print(tabulate(rows, tablefmt="plain", colalign=["right"]))
    print(f"\n{len(found)} item(s), {_readable(sum(sizes))}, are not used by this study.")


def _explain_what_is_kept(kept: Sequence[Irreplaceable], exposure: Exposure) -> None:
    print("\nThese are not used either, but are kept. To remove them too, add --irreplaceable.")
    for each in kept:
        print(f"{_readable(_bytes(each.path))}  {each.path} {each.reason}")
    stores = [str(each.path) for each in kept if each.path.parent == paths.FRAMES]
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
    """Also of a study that is not in `studies`, if it has been run here by naming its files."""
    names = Names()
    plans = [build_plan(config, study, names) for study in config.studies]
    # A video whose row cannot be read is in no plan, and its work would count as unused.
    raise_all([problem for plan in plans for problem in plan.problems])
    for study in DESIGNS.keys() - set(config.studies):
        if paths.started(study).exists():
            plans.append(build_plan(config, study, names))
    return plans


def _require_quiet() -> None:
    locks = (*paths.RESULTS.glob(f"encoders/*/*/{RUN_LOCK}"), *paths.EVALUATIONS.rglob(RUN_LOCK))
    running = paths.RUN_LOCK.exists() and try_lock(paths.RUN_LOCK) is None
    if running or any(is_live(lock.parent) for lock in locks):
        raise StudyError("The workflow, or one of its jobs, is running here. Let it finish first.")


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
