"""Reads REAL-Colon (Biffi et al., 2024), unpacked, in its archives, or still to be downloaded.

A video's name, such as 002-013, gives the number of its clinical study and its number in that.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from endostride.config.base import Count, Split, UserPath
from endostride.config.parts import Level
from endostride.config.sources import KindOptions
from endostride.datasets.archives import Member, in_order, numbered_files
from endostride.datasets.base import YES_OR_NO, Published
from endostride.datasets.fingerprints import Fingerprints, sampled_file, whole_file
from endostride.datasets.lesion_sizes import SIZE, WithLesionSizes, as_cell
from endostride.datasets.markings import MarkedFrame
from endostride.datasets.real_colon_files import Finder, frame_number, measure_source
from endostride.datasets.real_colon_polyps import read_flag, read_lesions, read_markings
from endostride.datasets.real_colon_sections import ARTICLE, SECTIONS, five_folds, read_sections
from endostride.errors import StudyError, suggest
from endostride.formats.dataset import Download, Lesion, Shape, Video
from endostride.formats.sheets import Row, Sheet

if TYPE_CHECKING:
    from endostride.data.decoding import Decoded
    from endostride.data.images import Packer
    from endostride.datasets.figshare import Listing
    from endostride.formats.frames import FrameStore
    from endostride.formats.labels import Flag

VIDEO_INFO = "video_info.csv"
LESION_INFO = "lesion_info.csv"
LISTING = "figshare.json"
SECTIONS_ZIP = "sections.zip"
_NOT_SEARCHED = re.compile(r"\d{3}-\d{3}_|\.|__")
"""Matches the folders of a video's frames or annotations, and hidden ones."""
_SUBGROUPS = ("sex", "age", "scope", "endoscope_brand", "bbps")
_LAST_TRAIN_VIDEO = 10
_LAST_VAL_VIDEO = 12


def official_split(name: str) -> Split:
    """Returns a video's split. Of each study's 15, 1-10 train, 11-12 validate and 13-15 test."""
    _, _, digits = name.partition("-")
    number = int(digits)
    if number <= _LAST_TRAIN_VIDEO:
        return "train"
    if number <= _LAST_VAL_VIDEO:
        return "val"
    return "test"


class RealColonOptions(KindOptions):
    """The settings of a data set of the kind real-colon."""

    root: UserPath
    videos: tuple[str, ...] | None = None
    download: bool = False
    delete_archives: bool = False
    archives_on_disk: Count = 3
    url: str = "https://api.figshare.com/v2/articles/22202866"
    sections: UserPath | None = None


def _scores(f1: float, jaccard: float, **others: float) -> dict[str, float]:
    return {"weighted_f1": f1, "weighted_jaccard": jaccard, **others}


class RealColon(WithLesionSizes[RealColonOptions]):
    """Whole colonoscopies, with their polyps' boxes and sizes, and the sections of the colon."""

    Options = RealColonOptions
    frame_labels: ClassVar = {"polyp": YES_OR_NO, "section": SECTIONS}
    usual_tasks: ClassVar = {"section": {"metric": "weighted_f1", "metrics": ["withdrawal_error"]}}
    credit = "REAL-Colon: Biffi et al., Scientific Data 11:539 (2024), CC BY 4.0."
    citation = "biffi2024realcolon"
    # By Biffi et al. (ColonTCN), and by the authors of Colon-Audit and Colon-Audit-Mamba.
    published_over_time = Published(
        {
            "Linear probe on one frame (GastroNet)": _scores(0.529, 0.369),
            "ColonTCN, which sees the future": _scores(0.762, 0.647, withdrawal_error=0.031),
            "Colon-Audit": _scores(0.741, 0.613, withdrawal_error=0.091),
            "Colon-Audit-Mamba, causal": _scores(0.772, 0.652, withdrawal_error=0.076),
        },
        "all 60 videos at 5 frames a second",
    )
    methods = "They are recordings of whole colonoscopies."
    reader = "real-colon"

    @cached_property
    def _listing(self) -> Listing:
        from endostride.datasets.figshare import Listing

        return Listing(self.options.url, self.options.root / LISTING)

    @cached_property
    def _published_sections(self) -> Download | None:
        """Returns the zip file of the sections, which is in a Figshare article of its own."""
        from endostride.datasets.figshare import Listing

        articles_url, _, _ = self.options.url.rstrip("/").rpartition("/")
        cache = self.options.root / f"figshare-{ARTICLE}.json"
        return Listing(f"{articles_url}/{ARTICLE}", cache).get(".zip")

    def download_of(self, path: Path | None) -> Download | None:
        """Returns where to fetch an archive, a table or the sections, if `download` is set."""
        if not self.options.download or path is None:
            return None
        if path == self.options.root / SECTIONS_ZIP:
            return self._published_sections
        if path.name.endswith((".tar.gz", "_info.csv")):
            return self._listing.get(path.name)
        return None

    def _info_file(self, name: str) -> Path:
        """Returns the path of one of the two tables, after downloading it if need be."""
        path = self.options.root / name
        if path.exists():
            return path
        if download := self.download_of(path):
            from endostride.datasets.figshare import ATTEMPTS_WHILE_PLANNING, fetch

            fetch(download, path, ATTEMPTS_WHILE_PLANNING)
        return path

    @property
    def _or_download(self) -> str:
        """Returns the end of a sentence that tells where to put a missing file."""
        if self.options.download:
            return f", or start again later: {self.options.url} does not list it now."
        return ", or set download: true."

    @cached_property
    def _rows(self) -> dict[str, Row]:
        """Returns the rows of video_info.csv, by the videos' names."""
        path = self._info_file(VIDEO_INFO)
        if not path.exists():
            raise StudyError(
                f"{path} is missing. Set root to the folder of REAL-Colon{self._or_download}"
            )
        rows = {}
        for row in Sheet(path, ("unique_video_name", "fps", "num_frames")):
            name = row.required("unique_video_name")
            if not re.fullmatch(r"\d{3}-\d{3}", name):
                raise row.error(f"'{name}' is not a name such as 001-001. Restore the file.")
            rows[name] = row
        return rows

    def videos(self, fingerprints: Fingerprints) -> list[Video]:
        """Returns the videos that the settings name, or else all that can be had."""
        self._info_file(LESION_INFO)
        videos = []
        for name in sorted(set(self.options.videos or self._rows)):
            try:
                if video := self._video(name, fingerprints):
                    videos.append(video)
            except StudyError as error:
                self.problems.append(str(error))
        if not videos and not self.problems:
            self.problems.append(
                f"{self.options.root} holds no SSS-VVV_frames folder or archive. "
                f"Place one there{self._or_download}"
            )
        if len(videos) < len(self._rows):
            self.warnings.append(
                f"This study has {len(videos)} of the {len(self._rows)} videos in {VIDEO_INFO}."
            )
        return videos

    def _video(self, name: str, fingerprints: Fingerprints) -> Video | None:
        """Returns the video, or None if the user neither holds it nor asked for it."""
        if name not in self._rows:
            raise StudyError(
                f"videos: '{name}' is not in {VIDEO_INFO}. {suggest(name, list(self._rows))}"
            )
        row = self._rows[name]
        count = row.whole_number("num_frames")
        fps = row.number("fps")
        if not fps or not count:
            raise row.error("fps and num_frames must be above 0. Restore the file.")
        finder = Finder(self.options.root, fingerprints, self.download_of)
        frames = finder.frames(name, count)
        labels = finder.labels(name, count)
        if not frames and not self.options.videos:
            return None
        if not frames or not labels:
            missing = self.options.root / (name + ("_annotations" if frames else "_frames"))
            raise StudyError(
                f"{missing} is missing. Place that folder or its .tar.gz there{self._or_download}"
            )
        study, _, _ = name.partition("-")
        return Video(
            name=name,
            patient=name,
            site=study,
            split=official_split(name),
            fps=fps,
            expected_frames=count,
            source=frames.path,
            fingerprint=frames.fingerprint,
            label_source=labels.path,
            label_fingerprint=labels.fingerprint,
        )

    def measure(self, path: Path, expected_frames: int | None) -> str:
        """Returns the fingerprint of a folder or an archive, or of every byte of another file."""
        return measure_source(path, expected_frames or 0)

    @cached_property
    def _section_files(self) -> dict[str, Path]:
        """Returns the paths that may hold the sections, by their base names."""
        if given := self.options.sections:
            return {path.name: path for path in (given, *given.rglob("*.csv"))}
        entries = sorted(self.options.root.iterdir())
        nested: list[Path] = []
        for entry in entries:
            # The folders of frames and annotations are too large to search.
            if entry.is_dir() and not _NOT_SEARCHED.match(entry.name):
                nested += entry.rglob("*.csv")
        return {path.name: path for path in (*nested, *entries)}

    def for_labels(self, video: Video, columns: Sequence[str], fingerprints: Fingerprints) -> Video:
        """Returns `video` with the label source of these `columns`, and its exact fingerprint.

        Only here is every XML file looked at, which a study of the sections alone is spared.
        """
        if "section" in columns:
            return self._with_sections(video, fingerprints)
        if SIZE in columns and not self.label_cells(SIZE, "frame"):
            raise StudyError(
                f"{self.options.root / LESION_INFO} is missing or has no 'size [mm]', and {SIZE} "
                f"is read from it. Place the published file there{self._or_download}"
            )
        assert video.label_source and video.label_fingerprint
        exact = fingerprints.of_annotations(video.label_source, video.label_fingerprint)
        return video.model_copy(update={"label_fingerprint": exact})

    def _with_sections(self, video: Video, fingerprints: Fingerprints) -> Video:
        """Returns `video` with the file of its sections as the label source."""
        files = self._section_files
        zips = [path for name, path in files.items() if name.lower().endswith(".zip")]
        source = files.get(f"{video.name}.csv", self.options.root / SECTIONS_ZIP)
        if not source.exists() and len(zips) == 1:
            source = zips[0]
        fingerprint = fingerprints.of(source, whole_file, self.download_of(source))
        if not fingerprint:
            raise StudyError(
                f"The sections of {video.name} are missing. Place {video.name}.csv, or the zip "
                f"file of doi:10.6084/m9.figshare.{ARTICLE}, in "
                f"{self.options.sections or self.options.root}{self._or_download}"
            )
        return video.model_copy(update={"label_source": source, "label_fingerprint": fingerprint})

    def classes(self, video: Video, store: FrameStore, column: str) -> list[str | None]:
        """Returns each frame's section of the colon."""
        assert video.label_source
        return read_sections(video.label_source, video.name, len(store))

    def published_folds(self) -> dict[str, dict[str, Split]]:
        """Returns the five folds that were published with the sections."""
        return five_folds()

    def label_cells(self, column: str, level: Level) -> dict[str, str]:
        """Returns each different value of a label. Without lesion_info.csv, there is no size."""
        if column != SIZE:
            return super().label_cells(column, level)
        sizes = [lesion.size_mm for own in self._lesions.values() for lesion in own.values()]
        cells = (as_cell(size) for size in sizes if size is not None)
        return dict.fromkeys(cells, str(self.options.root / LESION_INFO))

    def cells_of(self, video: Video, column: str, level: Level) -> set[str] | None:
        """Returns a label's values in one video, as far as the two tables tell them."""
        if column == "section":
            return None
        if column == SIZE:
            return self.sizes_of(video)
        lesions = self._rows[video.name].number("num_lesions")
        if lesions is None:
            return None
        return set(YES_OR_NO) if lesions else {"0"}

    def subgroup_columns(self) -> list[str]:
        """Returns the columns of video_info.csv on the patient, and "scope" for its make."""
        return list(_SUBGROUPS)

    def subgroup_cell(self, video: Video, column: str) -> str:
        """Returns a video's value in video_info.csv."""
        heading = "endoscope_brand" if column == "scope" else column
        return self._rows[video.name].cells.get(heading, "")

    def frames(self, video: Video, packer: Packer, scratch: Path) -> Decoded:
        """Returns the video's frames in order, from its folder or straight from its archive."""
        from endostride.data.prefetch import map_ahead
        from endostride.formats.frames import StoredFrame, StoreInfo
        from endostride.progress import Progress

        count, fps = self.length(video)
        progress = Progress("frames read", count)

        def pack(member: Member) -> StoredFrame:
            progress.advance()
            number, place, content = member
            return packer.row_of_file(number, number / fps, content, place)

        members = numbered_files(video.source, frame_number(video.name, "jpg"))
        frames = in_order(map_ahead(pack, members, packer.threads), count, video.source, scratch)
        return StoreInfo(packer.size, fps), frames

    def flag(self, video: Video, store: FrameStore, column: str) -> Flag:
        """Returns whether each frame has a box, with the polyps' ids."""
        return read_flag(video, len(store))

    def marked_labels(self, shape: Shape) -> list[str]:
        """Returns the labels that are marked in that way. Polyps have boxes, and no outlines."""
        return ["polyp"] if shape == "boxes" else []

    def markings(
        self, video: Video, store: FrameStore, columns: Sequence[str], shape: Shape
    ) -> Iterator[MarkedFrame]:
        """Yields each frame that has an annotation. One without a box shows no polyp."""
        return read_markings(video, len(store))

    @cached_property
    def _lesions(self) -> dict[str, dict[str, Lesion]]:
        """Returns the lesions in lesion_info.csv, by video and then by id."""
        path = self.options.root / LESION_INFO
        return read_lesions(path) if path.exists() else {}

    def lesions(self, video: Video) -> dict[str, Lesion]:
        """Returns the video's lesions by their ids, or none without lesion_info.csv."""
        return self._lesions.get(video.name, {})

    def lesion_fingerprint(self) -> str | None:
        """Returns the fingerprint of lesion_info.csv, or None if it is not there."""
        path = self.options.root / LESION_INFO
        return sampled_file(path) if path.exists() else None
