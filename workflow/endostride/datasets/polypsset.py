"""Reads PolypsSet (doi:10.7910/DVN/FCBUOR), of which only the boxes can be used."""

from __future__ import annotations

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from natsort import natsorted

from endostride.config.base import NOMINAL_FPS, Split, UserPath
from endostride.config.sources import KindOptions
from endostride.data.folders import IMAGE_SUFFIXES
from endostride.datasets import voc
from endostride.datasets.base import Dataset
from endostride.datasets.fingerprints import Fingerprints, sampled_folder, sampled_part, whole_file
from endostride.errors import StudyError, listed, suggest
from endostride.formats.dataset import Box, Video

if TYPE_CHECKING:
    from endostride.data.decoding import Decoded, SourceImage
    from endostride.data.images import Packer

CLASSES = ("adenomatous", "hyperplastic")
_FOLDERS: dict[Split, str] = {"train": "train2019", "val": "val2019", "test": "test2019"}
# The training folder is flat and shuffled. Only the end of an annotation's <path> tells its video.
_ORIGINS = [
    re.compile(pattern + "/?$", re.IGNORECASE)
    for pattern in (
        r"(80_Videos_Frames)/(pretest|posttest)/([^/]+)/[^/]+",
        r"(MICCAI2017)/train/([^/]+)/Original/[^/]+",
        r"(MICCAI2017_Test)/test/([^/]+)/[^/]+",
        r"(Set1_Frames)/hyperplastic/(hyperplastic_[^/]+_NBI)/[^/]+",
        r"(CVC-300)/([^/]+)/[^/]+",
        r"(NBI-Frames)/(adenoma_[^/]+)(?:/[^/]+)?",
    )
]


class PolypsSetOptions(KindOptions):
    """The settings of a data set of the kind polypsset."""

    root: UserPath


class PolypsSet(Dataset[PolypsSetOptions]):
    """Colonoscopy images, with a box around each polyp that gives its type."""

    Options = PolypsSetOptions
    box_labels: ClassVar = {"polyp_type": CLASSES}
    credit = "PolypsSet: Harvard Dataverse, doi:10.7910/DVN/FCBUOR."
    citation = "wang2021polypsset"
    methods = "They are colonoscopy images, with a box around each polyp."
    knows_patients = False
    reader = "polypsset"

    def __init__(self, options: PolypsSetOptions) -> None:
        super().__init__(options)
        self._annotations: dict[Path, voc.Annotation] = {}

    def _annotation(self, images: Path, file: str) -> voc.Annotation:
        """Returns the annotation of the image `file` in the folder `images`.

        It is found by its place, since the names inside do not match the shipped files.
        """
        path = (images.with_name("Annotation") / file).with_suffix(".xml")
        if path not in self._annotations:
            if not path.exists():
                raise StudyError(
                    f"{path} is missing, and {images / file} needs it. Unpack it again."
                )
            self._annotations[path] = voc.parse(path.read_bytes(), str(path))
        return self._annotations[path]

    def videos(self, fingerprints: Fingerprints) -> list[Video]:
        """Returns the videos that the images come from, in the published split."""
        root = self._find_root()
        videos = []
        for split, folder in _FOLDERS.items():
            images = root / folder / "Image"
            for name, files in self._files_by_video(split, images).items():
                annotations = [self._annotation(images, file).objects for file in files]
                videos.append(
                    Video(
                        name=name,
                        patient=name,
                        split=split,
                        fps=NOMINAL_FPS,
                        expected_frames=len(files),
                        source=images,
                        files=tuple(files),
                        fingerprint=fingerprints.of_images(images, files),
                        label_fingerprint=hashlib.sha256(repr(annotations).encode()).hexdigest(),
                    )
                )
        return videos

    def _find_root(self) -> Path:
        given = self.options.root
        # Some copies unpack to PolypsSet/PolypsSet.
        for root in (given, given / "PolypsSet", given / "PolypsSet" / "PolypsSet"):
            if (root / "train2019").is_dir():
                return root
        raise StudyError(
            f"{given} has no folder train2019. Set root to PolypsSet's. Obtain it from Harvard "
            "Dataverse, at doi:10.7910/DVN/FCBUOR."
        )

    def _files_by_video(self, split: Split, images: Path) -> dict[str, list[str]]:
        """Groups the images of one split by the video that they come from."""
        files_by_video = defaultdict(list)
        for file in _image_files(images):
            try:
                name = self._video_of(split, images, file)
            except StudyError as error:
                self.problems.append(str(error))
            else:
                files_by_video[name].append(file)
        return files_by_video

    def _video_of(self, split: Split, images: Path, file: str) -> str:
        """Returns the name of the video that an image comes from."""
        origin = self._annotation(images, file).path.replace("\\", "/")
        if split != "train":
            subfolder, _, _ = file.partition("/")
            return f"{split}-{subfolder}"
        for pattern in _ORIGINS:
            if match := pattern.search(origin):
                return "-".join(match.groups())
        raise StudyError(
            f"The annotation of {images / file} has the path '{origin}', which names no known "
            "video. Get the data set again."
        )

    def require_unchanged(self, video: Video, path: Path, fingerprint: str) -> None:
        """Raises a StudyError if the video's own images in `path` have changed."""
        if sampled_folder(path, video.files) != sampled_part(fingerprint):
            raise StudyError(f"{path} has changed since this run began. Start the workflow again.")

    def frames(self, video: Video, packer: Packer, scratch: Path) -> Decoded:
        """Raises a StudyError, since the images are not in the order of time."""
        raise StudyError("PolypsSet's frames are not in order. Use it only for tasks on boxes.")

    def class_order(self, column: str) -> tuple[str, ...]:
        """Returns the two types of polyp, whatever the settings call the label."""
        return CLASSES

    def boxes(self, video: Video, task: str | None) -> list[Box]:
        """Returns the video's boxes. A box's frame is its image's index in `video.files`."""
        boxes = []
        for frame, file in enumerate(video.files):
            place = f"The annotation of {video.source / file}"
            for fields in self._annotation(video.source, file).objects:
                name = fields.get("name", "").lower()
                if name not in CLASSES:
                    raise StudyError(f"{place} has the class '{name}'. {suggest(name, CLASSES)}")
                boxes.append(Box(frame, *voc.corners(fields, place), name))
        return boxes

    def images(self, video: Video, wanted: Collection[int], scratch: Path) -> Iterator[SourceImage]:
        """Yields the `wanted` images at full size, with times at a nominal frame rate."""
        from endostride.data.images import decode_image, in_8_bits

        for frame in sorted(wanted):
            path = video.source / video.files[frame]
            image = in_8_bits(decode_image(path.read_bytes(), str(path)))
            yield frame, frame / NOMINAL_FPS, image

    def audit(self, videos: Sequence[Video]) -> list[str]:
        """Returns a caveat if held-out images are copies of training images."""
        trained = {
            whole_file(video.source / file)
            for video in videos
            if video.split == "train"
            for file in video.files
        }
        copies = [
            f"{video.source.parent.name}/{file}"
            for video in videos
            for file in video.files
            if video.split != "train" and whole_file(video.source / file) in trained
        ]
        if not copies:
            return []
        return [
            f"{len(copies)} held-out image(s) are byte-identical to training images, and are "
            f"scored as published: {listed(copies)}."
        ]


def _image_files(folder: Path) -> list[str]:
    """Returns the paths of all images below `folder`, relative to it, in natural order."""
    return natsorted(
        Path(parent, name).relative_to(folder).as_posix()
        for parent, _, names in os.walk(folder)
        for name in names
        if name.lower().endswith(IMAGE_SUFFIXES) and not name.startswith(".")
    )
