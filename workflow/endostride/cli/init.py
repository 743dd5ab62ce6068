"""endostride init: writes a study folder to edit and run.

A source is one video: a file, or a folder of frames. Still images get a study of their own.
Without either, the study is of the phantom, which is the built-in synthetic data set.
"""

import csv
import io
import statistics
import sys
from argparse import Namespace
from collections import Counter
from functools import partial
from pathlib import Path
from typing import NamedTuple

from natsort import natsorted

from endostride.cli.init_stills import quoted, stills_study
from endostride.cli.init_survey import Survey
from endostride.cli.schema import schema_text
from endostride.cli.study import STUDY_FILE
from endostride.config.load import workflow_root
from endostride.data.clips import span
from endostride.data.decoding import estimate_length
from endostride.data.folders import UNWRAP_DICOM
from endostride.errors import StudyError, listed
from endostride.formats.atomic import write_text

_CLIP_SPANS_IN_A_VIDEO = 1.5
"""The median video must be this many times as long as a clip at the larger stride."""
_PROFILE = Path("profiles/slurm/config.yaml")
_SHEET = Path("videos.csv")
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
{outlines}
strides: [1, {stride}]              # frames between a clip's frames; "1s" gives seconds
seeds: [0, 1, 2]

report:
  names: {{mine: our videos}}   # what captions call the data
  width: page                 # or column, for a paper with two
"""
_OUTLINES = """\
    outlines: {}
    # To score them, list outline in evaluate.tasks, with tasks: {{outline: {{kind: segmentation}}}}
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


class _Sizes(NamedTuple):
    frames: int
    """In a clip."""
    stride: int
    """The larger of the study's two."""
    hop: str
    """Between the clips that are scored."""


_SIZES_TO_TRY = (_Sizes(16, 30, "1s"), _Sizes(16, 8, "8"), _Sizes(8, 4, "2"), _Sizes(4, 3, "1"))
"""The paper's, and then ever shorter clips."""


def run(arguments: Namespace) -> int:
    """Writes the new study's files, unless any of them exists. Returns the exit status."""
    folder: Path = arguments.folder
    to_edit, found = _files_for(
        arguments.videos or arguments.images, folder, bool(arguments.images)
    )
    files = {**to_edit, Path("study.schema.json"): schema_text() + "\n", _PROFILE: _profile_text()}
    if taken := [str(name) for name in files if (folder / name).exists()]:
        raise StudyError(
            f"{folder} already has {listed(taken)}. Name another folder, or remove those."
        )
    for name, text in files.items():
        write_text(folder / name, text)
    names = " and ".join(map(str, to_edit))
    print(f"{folder} holds a study of {found}. Edit {names}, and there: endostride run")
    return 0


def _profile_text() -> str:
    """Returns the workflow's Slurm profile, with a first line that says how to use it here."""
    _, _, after_first_line = (workflow_root() / _PROFILE).read_text().partition("\n")
    return "# endostride run --profile slurm\n" + after_first_line


def _files_for(root: Path | None, folder: Path, are_stills: bool) -> tuple[dict[Path, str], str]:
    """Returns the files that depend on what is under `root`, and words for what that is."""
    if root is None:
        # The phantom has sizes of its own.
        study = _STUDY.format(dataset="phantom", stride=_SIZES_TO_TRY[0].stride, outlines="")
        return {STUDY_FILE: study, _SHEET: _sheet([], folder, folder)}, "the built-in phantom"

    survey = Survey(root)
    if survey.dicom_files:
        print(
            f"Warning: {survey.dicom_files} DICOM file(s) are left out. {UNWRAP_DICOM}",
            file=sys.stderr,
        )
    written = partial(_path_in_study, folder=folder)
    if are_stills and not survey.images:
        raise StudyError(f"{root} holds no folder of still images. Check the path.")
    if are_stills or survey.holds_stills:
        count = sum(map(len, survey.images.values()))
        return {STUDY_FILE: stills_study(survey, written)}, f"{count:,} still image(s)"

    sources = natsorted(survey.sources, key=str)
    if not sources:
        raise StudyError(f"{root} holds no video files and no folders of frames. Check the path.")
    outlines = _OUTLINES.format(quoted(written(survey.outlines))) if survey.outlines else ""
    sizes = _sizes_that_fit(sources)
    study = _STUDY.format(dataset="mine", stride=sizes.stride, outlines=outlines)
    study += _SIZES.format(frames=sizes.frames, hop=sizes.hop)
    return {STUDY_FILE: study, _SHEET: _sheet(sources, root, folder)}, f"{len(sources)} video(s)"


def _sheet(sources: list[Path], root: Path, folder: Path) -> str:
    """Returns the text of videos.csv, for the `sources` under `root` and a study in `folder`."""
    uses = Counter(_short_name(source).casefold() for source in sources)
    text = io.StringIO()
    writer = csv.DictWriter(text, ["video", "path", "patient", "site", "fps"], lineterminator="\n")
    writer.writeheader()
    for source in sources:
        name = _short_name(source)
        if uses[name.casefold()] > 1:
            name = f"./{source.relative_to(root)}"
        writer.writerow({"video": name, "path": _path_in_study(source, folder)})
    return text.getvalue()


def _short_name(source: Path) -> str:
    """Returns a video's name: that of its folder of frames, or of its file without the suffix."""
    name = source.resolve().name if source.is_dir() else source.stem
    # A spreadsheet would run a name that starts like a formula.
    return name.lstrip("=+-@ ") or "video"


def _path_in_study(source: Path, folder: Path) -> str:
    """Returns a path: relative if it is inside the study's `folder`, and else absolute."""
    path = source.absolute()
    if path.is_relative_to(folder.absolute()):
        return f"./{path.relative_to(folder.absolute())}"
    return str(path)


def _sizes_that_fit(sources: list[Path]) -> _Sizes:
    """Returns the paper's sizes, or smaller ones if the videos are too short for those."""
    lengths = []
    for source in sources:
        try:
            lengths.append(estimate_length(source, None)[0])
        except StudyError as error:
            print(f"Warning: {error}", file=sys.stderr)
    if not lengths:
        return _SIZES_TO_TRY[0]
    typical_frames = statistics.median(lengths)
    for sizes in _SIZES_TO_TRY:
        if _CLIP_SPANS_IN_A_VIDEO * span(sizes.frames, sizes.stride) <= typical_frames:
            return sizes
    return _SIZES_TO_TRY[-1]
