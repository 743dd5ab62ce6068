"""Writes the study.yaml of `endostride init` for a folder of still images."""

import json
import sys
from collections.abc import Callable
from pathlib import Path

from endostride.cli.init_survey import Survey
from endostride.datasets.image_annotations import read_image_annotations
from endostride.errors import StudyError

_STUDY = """\
# yaml-language-server: $schema=study.schema.json
# In this folder: endostride check, then endostride run. What is not set here has its default.

dataset: mine
datasets:
  mine:
    kind: images
{paths}
    # sheet: images.csv       # image,patient, so that no patient is in two splits; and any labels

pretrain: false
baselines: [{baselines}]  # add dinov2-small or resnet18, which are downloaded
seeds: [0]
{split}
evaluate:
  tasks: [{tasks}]
  probes: [linear]
{entries}
report:
  names: {{mine: our images}}   # what captions call the data
  width: page                 # or column, for a paper with two
"""
_FOLDS = """
split:
  folds: 5                    # the folders give no train and test, so all images are tested in turn
"""


def stills_study(survey: Survey, written: Callable[[Path], str]) -> str:
    """Returns the text of study.yaml. `written` gives a path as the study has to name it."""
    paths = _folders(survey)
    places = [survey.place(folder) for folder in survey.images]
    tasks = {}
    if "outlines" in paths:
        tasks["outline"] = "{kind: segmentation}"
    elif _has_boxes(survey.root):
        paths["labels"] = survey.root
        tasks["where"] = "{kind: localisation}"
    classes = {place.classes[-1].casefold() for place in places if place.classes}
    # Beside masks or boxes, folders are more often centres or parts of the data than classes.
    if len(classes) > 1 and not tasks:
        tasks["class"] = "{columns: [class]}"

    splits = {place.split for place in places}
    lacks_a_split = "test" not in splits if "val" in splits else splits == {"test"}
    entries = "".join(f"  {name}: {entry}\n" for name, entry in tasks.items())
    return _STUDY.format(
        paths="\n".join(f"    {key}: {quoted(written(path))}" for key, path in paths.items()),
        # The colour baseline has no grid of tokens, and so cannot say where a finding is.
        baselines="untrained" if paths.keys() - {"root"} else "untrained, colour",
        split=_FOLDS if lacks_a_split else "",
        tasks=", ".join(tasks) or "brightness",
        entries=f"tasks:\n{entries}" if tasks else "",
    )


def quoted(text: str) -> str:
    """Returns a text as YAML reads it back unchanged."""
    return json.dumps(text, ensure_ascii=False)


def _folders(survey: Survey) -> dict[str, Path]:
    """Returns the options root and, if there are masks, outlines."""
    if len(survey.images) == 1 and len(survey.mask_folders) == 1:
        return {"root": next(iter(survey.images)), "outlines": survey.mask_folders[0]}
    if not (survey.mask_folders or survey.has_masks_beside_images):
        return {"root": survey.root}
    if all(survey.place(folder).content == "outlines" for folder in survey.mask_folders):
        return {"root": survey.root, "outlines": survey.root}
    only_folder = survey.mask_folders[0] if len(survey.mask_folders) == 1 else None
    return {"root": survey.root, "outlines": only_folder or survey.outlines or survey.root}


def _has_boxes(root: Path) -> bool:
    """Tells whether annotations with boxes lie among the images."""
    try:
        images = read_image_annotations(root) or ()
    except StudyError as error:
        print(f"Warning: {error}", file=sys.stderr)
        return False
    return any(drawn.box for image in images for drawn in image.shapes)
