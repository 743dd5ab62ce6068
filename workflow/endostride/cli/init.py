"""endostride init: a study folder to edit and run."""

import csv
import io
import os
import statistics
import sys
from argparse import Namespace
from collections import Counter
from pathlib import Path

from natsort import natsorted

from endostride.cli.schema import schema_text
from endostride.cli.study import STUDY_FILE
from endostride.config.load import workflow_root
from endostride.data.clips import span
from endostride.data.decoding import estimate_length
from endostride.data.folders import UNWRAP_DICOM, image_names
from endostride.errors import StudyError, listed
from endostride.formats.atomic import write_text

_VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mkv", ".mov", ".avi", ".wmv", ".asf", ".mpg", ".mpeg", ".vob", ".webm"),
    *(".ts", ".mts", ".m2ts", ".mxf", ".flv", ".dv", ".m2v", ".h264", ".264", ".hevc", ".h265"),
)
_FEWEST_IMAGES = 4
_PROFILE = Path("profiles/slurm/config.yaml")
_STUDY = """\
# yaml-language-server: $schema=study.schema.json
# In this folder: endostride check, then endostride run. What is not set here has its default.

dataset: {dataset}
datasets:
  mine:
    kind: sheet
    videos: videos.csv        # fill in patient, so that no patient is in two splits
    # labels: labels.csv      # video,start,end,polyp or video,frame,polyp; see evaluate.tasks
    # unlisted: negative      # if the labels list only the polyps
    # crop: auto              # removes the recorder's panel; then look at results/frames.html

strides: [1, {stride}]              # frames between a clip's frames; "1s" gives seconds
seeds: [0, 1, 2]

report:
  names: {{mine: our videos}}   # what captions call the data
  width: page                 # or column, for a paper with two
"""
_SIZES = """
# Small enough for a first run on a laptop. The paper's sizes are on the right, and need a GPU.
clip:
  frames: {frames:<18}# 16
  size: 64                    # 224
pretrain:
  model: tiny                 # small
  steps: 150                  # 31250
evaluate:
  hop: {hop:<21}# 1s
"""


def run(arguments: Namespace) -> int:
    folder: Path = arguments.folder
    sources = _sources(arguments.videos) if arguments.videos else []
    frames, stride, hop = _sizes_that_fit(sources)
    profile = (workflow_root() / _PROFILE).read_text().partition("\n")[2]
    files = {
        # The phantom has sizes of its own.
        STUDY_FILE: (_STUDY + _SIZES if sources else _STUDY).format(
            dataset="mine" if sources else "phantom", frames=frames, stride=stride, hop=hop
        ),
        Path("videos.csv"): _sheet(sources, arguments.videos, folder),
        Path("study.schema.json"): schema_text() + "\n",
        _PROFILE: "# endostride run --profile slurm\n" + profile,
    }
    if taken := [str(name) for name in files if (folder / name).exists()]:
        raise StudyError(
            f"{folder} already has {listed(taken)}. Name another folder, or remove those."
        )
    for name, text in files.items():
        write_text(folder / name, text)
    found = f"{len(sources)} video(s)" if sources else "the built-in phantom"
    print(
        f"{folder} holds a study of {found}. Edit study.yaml and videos.csv, and there: "
        "endostride run"
    )
    return 0


def _sources(root: Path) -> list[Path]:
    """Video files, and folders that hold images but no video."""
    found, dicom = [], 0
    for parent, folders, names in os.walk(root):
        folders[:] = [name for name in folders if not name.startswith(".")]
        videos = [n for n in names if n.lower().endswith(_VIDEO_SUFFIXES) and not n.startswith(".")]
        found += [Path(parent, name) for name in videos]
        if not videos and len(image_names(Path(parent))) >= _FEWEST_IMAGES:
            found.append(Path(parent))
        dicom += sum(name.lower().endswith((".dcm", "dicomdir")) for name in names)
    if dicom:
        print(f"Warning: {dicom} DICOM file(s) are left out. {UNWRAP_DICOM}", file=sys.stderr)
    if not found:
        raise StudyError(f"{root} holds no video files and no folders of frames. Check the path.")
    return natsorted(found, key=str)


def _sheet(sources: list[Path], root: Path, folder: Path) -> str:
    def name(path: Path) -> str:
        # A spreadsheet would run a name that starts like a formula.
        return (path.resolve().name if path.is_dir() else path.stem).lstrip("=+-@ ") or "video"

    uses = Counter(name(path).casefold() for path in sources)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["video", "path", "patient", "site", "fps"])
    for path in sources:
        video = name(path) if uses[name(path).casefold()] == 1 else f"./{path.relative_to(root)}"
        inside = path.absolute().is_relative_to(folder.absolute())
        writer.writerow(
            [
                video,
                f"./{path.absolute().relative_to(folder.absolute())}"
                if inside
                else path.absolute(),
                "",
                "",
                "",
            ]
        )
    return text.getvalue()


def _sizes_that_fit(sources: list[Path]) -> tuple[int, int, str]:
    """A clip's frames, the larger stride and the hop: the paper's, unless the videos are short."""
    lengths = []
    for path in sources:
        try:
            lengths.append(estimate_length(path, None)[0])
        except StudyError as error:
            print(f"Warning: {error}", file=sys.stderr)
    typical = statistics.median(lengths or [sys.maxsize])
    choices = ((16, 30, "1s"), (16, 8, "8"), (8, 4, "2"), (4, 3, "1"))
    return next((each for each in choices if 1.5 * span(*each[:2]) <= typical), choices[-1])
