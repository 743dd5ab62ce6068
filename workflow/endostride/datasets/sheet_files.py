"""Lists the files under a data set's option `labels`, and takes their fingerprint.

The fingerprint is taken at every start, so it reads the files' bytes and parses none of them.
"""

import hashlib
import json
import os
from pathlib import Path

from natsort import natsorted

from endostride.datasets.annotations.files import opened_zip, syntax_of, xml_members
from endostride.datasets.fingerprints import whole_file
from endostride.datasets.sheet_options import SheetOptions
from endostride.errors import StudyError
from endostride.formats.sheets import Sheet

_TABLES = (".csv", ".tsv", ".xlsx", ".xlsm")
OF_EXPORTS = (".json", ".boris", ".zip", ".xml")
OF_THEIR_OWN = (*_TABLES, *OF_EXPORTS)
"""In a folder, a file with one of these suffixes is a sheet or an export; or else VOC's."""
_OF_YOLO = (".txt", ".yaml", ".yml", ".names")


def files_in(folder: Path, options: SheetOptions) -> list[Path]:
    """Returns the files in a folder and below it that may hold labels, in their natural order."""
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        found += [
            Path(parent, name)
            for name in names
            if name.lower().endswith((*OF_THEIR_OWN, *_OF_YOLO))
            if not name.startswith((".", "~$"))  # Excel makes the latter while a file is open.
        ]
    video_sheet = options.videos
    return natsorted(
        (
            file
            for file in found
            if file.name != video_sheet.name or file.resolve() != video_sheet.resolve()
        ),
        key=lambda file: file.parts,
    )


def open_sheet(path: Path, options: SheetOptions) -> Sheet:
    """Opens a label sheet, and finds its header."""
    titles = options.worksheets.labels if options.worksheets else ()
    return Sheet(path, ("video",), options.columns, titles)


def label_tables(options: SheetOptions) -> list[Path]:
    """Returns the files of labels that are tables: label sheets, and BORIS's exported events."""
    files = []
    for path in options.label_paths:
        if path.is_dir():
            files += [file for file in files_in(path, options) if file.suffix.lower() in _TABLES]
        elif path.is_file() and syntax_of(path) is None:
            files.append(path)
    return files


def _content_fingerprint(path: Path, options: SheetOptions) -> str:
    """Returns a fingerprint of one of the files or folders under `labels`.

    An export may find its video by its own name, so that enters too. A table's name does not.
    """
    if not path.is_dir() and syntax_of(path) is None:
        return whole_file(path)
    digest = hashlib.sha256(os.fsencode(f"{path.parent.name}/{path.name}"))
    for file in files_in(path, options) if path.is_dir() else [path]:
        digest.update(os.fsencode(file.relative_to(path)))
        digest.update(_file_fingerprint(file).encode())
    return "labels-" + digest.hexdigest()[:20]


def _file_fingerprint(file: Path) -> str:
    if file.suffix.lower() != ".zip":
        return whole_file(file)
    with opened_zip(file) as archive:  # It may also hold gigabytes of images.
        return repr([(member.CRC, member.file_size) for member in xml_members(archive)])


def label_fingerprint(options: SheetOptions) -> str:
    """Returns a fingerprint of all the labels, and of the options that say how to read them."""
    fingerprints = []
    for path in options.label_paths:
        if not path.exists():
            raise StudyError(f"The labels file {path} is missing. Check the path.")
        try:
            fingerprints.append(_content_fingerprint(path, options))
        except OSError as error:
            raise StudyError(f"{error.filename} cannot be read: {error.strerror}.") from error
    content = " ".join(fingerprints)
    if len(fingerprints) > 1:
        content = "labels-" + hashlib.sha256(content.encode()).hexdigest()[:20]
    headings = json.dumps(options.columns, sort_keys=True) if options.columns else ""
    worksheets = "/".join(options.worksheets.labels) if options.worksheets else ""
    rate = f" at {options.label_studio_fps}" if options.label_studio_fps else ""
    return content + headings + worksheets + rate
