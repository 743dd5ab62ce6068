"""Recognises an export by its content, reads it, and finds its videos."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from endostride.datasets.annotations.boris import is_boris_project, read_boris_project
from endostride.datasets.annotations.boris_tables import read_boris_table
from endostride.datasets.annotations.cholect50 import is_cholect50, read_cholect50
from endostride.datasets.annotations.cvat import is_cvat, read_cvat
from endostride.datasets.annotations.files import read_json, syntax_of
from endostride.datasets.annotations.label_studio import is_label_studio, read_label_studio
from endostride.datasets.annotations.records import (
    AnnotatedFrame,
    AnnotatedVideo,
    Clock,
    Export,
    Mark,
)
from endostride.datasets.annotations.shapes import Boxed
from endostride.datasets.annotations.video_names import (
    ListedVideo,
    VideoFinder,
    file_name,
)
from endostride.datasets.image_annotations import read_image_annotations
from endostride.datasets.image_annotations.records import AnnotatedImage, Drawn
from endostride.datasets.image_annotations.voc_files import read_voc
from endostride.datasets.image_annotations.yolo import read_yolo
from endostride.errors import StudyError, listed

FORMATS = (
    "a label sheet; CVAT for video or for images 1.1; Label Studio's JSON (not JSON-MIN); a BORIS "
    "project or its exported events; CholecT50's JSON; COCO; or a folder of YOLO or VOC files"
)
_IMAGE_TOOLS = "COCO, YOLO or VOC"

Found = list[tuple[ListedVideo, AnnotatedVideo]]
"""What was annotated, each with the study's video."""


def read_export(path: Path, finder: VideoFinder, label_studio_fps: float | None) -> Export | None:
    """Returns what a file holds, or None if it is in no format that names videos."""
    syntax = syntax_of(path)
    if syntax is None:
        return read_boris_table(path, partial(_length_of, finder, str(path)))
    if syntax != "json":
        return read_cvat(path) if is_cvat(path) else None
    content = read_json(path)
    if is_boris_project(content):
        return read_boris_project(path, content)
    if is_cholect50(content):
        return read_cholect50(path, content)
    if is_label_studio(content):
        return read_label_studio(path, content, label_studio_fps)
    return None


def _length_of(finder: VideoFinder, place: str, name: str) -> float | None:
    """Returns the seconds of the video with that file's name, if it is there."""
    from endostride.data.decoding import estimate_length

    video = finder.find([name], place)
    if video:
        with suppress(StudyError, OSError):
            frames, rate = estimate_length(video.source, None)
            return frames / rate
    return None


def read_image_file(path: Path) -> Export | None:
    """Returns what a file of COCO or of VOC holds, or None if it is neither."""
    return _as_export(read_image_annotations(path))


def read_image_folder(folder: Path, files: Sequence[Path]) -> Export | None:
    """Returns what these `files` of VOC, or else of YOLO, hold; or None if they are neither."""
    names = [file.relative_to(folder).as_posix() for file in files]
    of_voc = [name for name in names if name.lower().endswith(".xml")]
    return _as_export(read_voc(folder, of_voc) if of_voc else read_yolo(folder, names))


def _as_export(images: Sequence[AnnotatedImage] | None) -> Export | None:
    if images is None:
        return None
    frames = []
    shared_labels: dict[tuple[str, ...], tuple[str, ...]] = {}
    for image in images:
        marks = [
            Mark(drawn.label, 0, 1, _shape_of(drawn, image.checksum), size=image.size)
            for drawn in image.shapes
        ]
        labels = shared_labels.setdefault(tuple(image.labels), tuple(image.labels))
        frames.append(AnnotatedFrame(image.name, _IMAGE_TOOLS, image.place, labels, marks))
    return Export(frames=frames)


def _shape_of(drawn: Drawn, checksum: str) -> Boxed | None:
    if drawn.box is None:
        return None
    return Boxed(drawn.box, drawn.in_shares, drawn.outline, checksum, tuple(drawn.polygon))


def with_videos(export: Export, path: Path, finder: VideoFinder) -> Found:
    """Returns what is annotated of the study's videos, and warns of the rest in the `export`.

    Raises a StudyError if all of it is about other videos.
    """
    found: Found = []
    strangers = []
    written_as: dict[ListedVideo, str] = {}
    for annotated in export.videos:
        video = _video_of(annotated, path, finder, is_alone=len(export.videos) == 1)
        name = annotated.names[0] if annotated.names else ""
        if video is None:
            strangers.append(file_name(name) or "a video without a name")
        elif written_as.setdefault(video, name) != name:
            raise StudyError(
                f"{annotated.place}: this is the second file in the export that fits the video "
                f"{video.name}. Rename one of the files, in the tool and in the video sheet."
            )
        else:
            found.append((video, annotated))
    found += _frames_by_video(export.frames, path, finder, strangers)
    others = listed(list(dict.fromkeys(strangers)))
    if not found and export.frames:
        raise StudyError(
            f"{path} labels {others}, which no video's folder holds. Give a video the folder of "
            "these frames as its path; or for separate images, use a data set of the kind images."
        )
    if not found and strangers:
        raise StudyError(
            f"{path} labels {others}, which the video sheet lacks. Add it there; or, if the export "
            "is of one video, give the export that video's name."
        )
    if not found:
        raise StudyError(f"{path} holds no annotated video. Export it again, or leave it out.")
    if strangers:
        export.warnings.append(
            f"{path} also labels {others}, which the data set lacks. Those labels are left out."
        )
    return found


def _video_of(
    annotated: AnnotatedVideo, path: Path, finder: VideoFinder, is_alone: bool
) -> ListedVideo | None:
    """Returns the video by what the export calls it, or else by the export's own name."""
    if not is_alone:
        return finder.find(annotated.names, annotated.place)
    if annotated.names:
        return finder.find([*annotated.names, path.stem], annotated.place)
    named = finder.find([path.stem, path.parent.name], annotated.place)
    return named or (finder.videos[0] if len(finder.videos) == 1 else None)


def _frames_by_video(
    frames: Sequence[AnnotatedFrame], path: Path, finder: VideoFinder, strangers: list[str]
) -> Iterator[tuple[ListedVideo, AnnotatedVideo]]:
    """Gathers images into videos. The names of those that are no frame go to `strangers`."""
    by_video: dict[tuple[ListedVideo, bool], dict[int, AnnotatedFrame]] = defaultdict(dict)
    for image in frames:
        hints = [*image.video_names, path.stem, path.parent.name]
        found = finder.find_frame(image.name, hints, image.place)
        if found is None:
            strangers.append(file_name(image.name))
            continue
        of_video = by_video[found.video, found.is_position]
        if of_video.setdefault(found.frame, image) is not image:
            raise StudyError(
                f"{image.place}: this is the second image in the export that fits one frame of "
                f"{found.video.name}. Export each video by itself, and without augmented copies."
            )
    for (video, is_position), images in by_video.items():
        seen = sorted(images)
        marks = [
            mark._replace(start=frame, stop=frame + 1)
            for frame in seen
            for mark in images[frame].marks
        ]
        lists_of_labels = dict.fromkeys(images[frame].labels for frame in seen)
        labels = tuple(dict.fromkeys(name for names in lists_of_labels for name in names))
        tool = images[seen[0]].tool
        clock: Clock = "positions" if is_position else "frames"
        yield video, AnnotatedVideo(tool, str(path), (), labels, marks, clock, seen)
