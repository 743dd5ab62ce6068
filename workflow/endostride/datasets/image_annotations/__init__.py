"""Reads what annotation tools export for still images: COCO, YOLO, Pascal VOC and CVAT.

The format is recognised from the content. An image that no annotation lists is not returned, and so
stays unknown.
"""

from pathlib import Path, PurePosixPath

from endostride.datasets.fingerprints import whole_file
from endostride.datasets.image_annotations.records import AnnotatedImage
from endostride.datasets.image_annotations.voc_files import is_voc, read_voc
from endostride.datasets.image_annotations.yolo import read_yolo
from endostride.datasets.image_folders import files_under


def read_image_annotations(path: Path) -> list[AnnotatedImage] | None:
    """Returns the images that a file or a folder annotates, or None if it has no such format."""
    if path.is_dir():
        return _read_folder(path)
    if path.suffix.lower() in (".yaml", ".yml"):  # YOLO's data.yaml stands for its folder.
        return read_yolo(path.parent, files_under(path.parent))
    if is_voc(path):
        return read_voc(path.parent, [path.name])
    return _read_export(path)


def _read_folder(folder: Path) -> list[AnnotatedImage] | None:
    """Reads the VOC files and the exports under `folder`; or if it has none, its YOLO files."""
    names = files_under(folder)
    voc_names = []
    others = []
    images = []
    for name in names:
        if name.lower().endswith(".xml") and is_voc(folder / name):
            voc_names.append(name)
        elif name.lower().endswith((".xml", ".json", ".zip")):
            exported = _read_export(folder / name)
            if exported is None:
                others.append(name)
            else:
                images += _in_subfolder(exported, folder, PurePosixPath(name).parent)
    if voc_names:
        # Any other XML file among them is a damaged one, and has to be reported.
        folders = {name.rpartition("/")[0] for name in voc_names}
        voc_names += [
            name
            for name in others
            if name.lower().endswith(".xml") and name.rpartition("/")[0] in folders
        ]
        images += read_voc(folder, voc_names)
    return images or read_yolo(folder, names)


def _in_subfolder(
    images: list[AnnotatedImage], folder: Path, subfolder: PurePosixPath
) -> list[AnnotatedImage]:
    """Names the images of an export with its `subfolder`, if they lie beside it."""
    present = set(files_under(folder / subfolder)) if images and subfolder.name else set()
    return [
        image._replace(name=f"{subfolder}/{image.name}") if image.name in present else image
        for image in images
    ]


def _read_export(path: Path) -> list[AnnotatedImage] | None:
    """Reads a file of COCO or of CVAT. Returns None for any other."""
    from endostride.datasets.annotations.cvat import is_cvat, read_cvat_images
    from endostride.datasets.annotations.files import syntax_of
    from endostride.datasets.image_annotations.coco import read_coco

    images = None
    if syntax_of(path) == "json":
        images = read_coco(path)
    elif is_cvat(path):
        images = read_cvat_images(path)
    if images is None:
        return None
    checksum = whole_file(path)
    return [
        image._replace(checksum=checksum) if any(drawn.outline for drawn in image.shapes) else image
        for image in images
    ]
