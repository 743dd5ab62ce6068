"""endostride labels: writes a data set's labels as they were read, as one label sheet."""

import csv
import json
import re
import sys
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryFile

from endostride.cli.destinations import is_sheet_of_read_labels, require_free
from endostride.cli.study import config_of, enter_study
from endostride.config.load import load_config, merged
from endostride.config.schema import Config
from endostride.config.yaml_files import read_yaml
from endostride.datasets.fingerprints import Fingerprints
from endostride.datasets.sheet_entries import PLACING
from endostride.datasets.sheet_exports import READ_FROM
from endostride.errors import StudyError, listed, raise_all
from endostride.formats.atomic import replacing
from endostride.formats.dataset import Video
from endostride.jobs import paths
from endostride.jobs.names import Names
from endostride.running.own_files import paths_named
from endostride.study.numbering import Numbering
from endostride.study.source import Source

_FORMULA = re.compile(r"[=@].|[+-](?![\d.,+-]*(?:[eE][+-]?\d+)?$)")
"""How a cell begins that a spreadsheet would run. A signed number and a grade such as ++ do not."""


def run(arguments: Namespace) -> int:
    """Writes the labels to --out. Returns the exit status."""
    # Before entering the study's folder, which changes what a relative path means.
    out = arguments.out.absolute()
    if out.suffix.lower() != ".csv":
        raise StudyError("--out must end in .csv.")
    files = enter_study(arguments)
    config = _config_with(files, arguments.dataset)
    name = arguments.dataset or config.dataset
    written = [read_yaml(file) for file in files]
    require_free({out: is_sheet_of_read_labels}, [*files, *paths_named(written)])
    _require_outside_labels(out, config, name)

    source = Source(config, name, Fingerprints(paths.SOURCES, samples_only=True))
    dataset = source.dataset
    raise_all(dataset.problems)
    raise_all(dataset.check_labels(source.videos))
    count = _write(out, dataset.label_rows(_numbered(source)), name)
    for warning in dict.fromkeys(dataset.warnings):
        print(f"Warning: {warning}", file=sys.stderr)
    print(f"{arguments.out}: {count:,} rows of labels of {name}.")
    return 0


def _config_with(files: list[Path], dataset: str | None) -> Config:
    """Returns the checked settings with that data set, which the study need not use yet."""
    config = config_of(files)
    if dataset is None or dataset in config.datasets:
        return config
    settings: dict = {}
    for file in files:
        settings = merged(settings, read_yaml(file))
    return load_config({"dataset": dataset, "datasets": settings.get("datasets", {})}, files)


def _require_outside_labels(out: Path, config: Config, dataset: str) -> None:
    """Refuses a place in a folder of labels, where the sheet would be read as more labels."""
    for folder in paths_named(getattr(config.datasets[dataset], "labels", None)):
        if out.resolve().is_relative_to(folder):
            raise StudyError(
                f"{out} would be read as one more file of the labels in {folder}. Give --out a "
                "place outside that folder."
            )


def _numbered(source: Source) -> list[Video]:
    """Returns the videos, each with the numbers by which its frames are to be written."""
    if source.dataset.has_stills:
        return source.videos
    numbering = Numbering(source, Names())
    raise_all(numbering.problems)
    source.dataset.warnings += numbering.warnings
    if open_folders := numbering.undecided:
        source.dataset.warnings.append(
            f"The column frame counts the images of {listed(open_folders)} from 0, whatever their "
            "names. To read the sheet back, give the data set frame_numbers: position."
        )
    return [
        video.model_copy(update={"file_numbers": numbering.for_writing(video)})
        for video in source.videos
    ]


def _write(out: Path, rows: Iterable[dict[str, str]], dataset: str) -> int:
    """Writes the rows under a header of all their columns, and returns how many there are."""
    found: dict[str, None] = {}
    count = 0
    # The header is known only after the last row, and there may be millions.
    with TemporaryFile("w+", encoding="utf-8") as waiting:
        for row in rows:
            found |= dict.fromkeys(row)
            print(json.dumps(row), file=waiting)
            count += 1
        if not count:
            raise StudyError(f"{dataset} has no labels to write. Give the data set labels.")
        first_column = next(iter(found))  # The video, or the image.
        placing = [first_column, *(name for name in PLACING if name in found)]
        others = [name for name in found if name != READ_FROM]
        columns = list(dict.fromkeys([*placing, *others, READ_FROM]))
        waiting.seek(0)
        with replacing(out) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(map(_as_text, columns))
            for row in map(json.loads, waiting):
                writer.writerow(_as_text(row.get(name, "")) for name in columns)
    return count


def _as_text(cell: str) -> str:
    """Returns a cell with an apostrophe in front, if a spreadsheet would take it for a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell
