"""REAL-Colon (Biffi et al., 2024), unpacked, in its archives, or still to be downloaded."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from endostride.config.base import Count, Split, UserPath
from endostride.config.parts import Level
from endostride.config.sources import KindOptions
from endostride.datasets import voc
from endostride.datasets.archives import Member, in_order, numbered_files
from endostride.datasets.base import YES_OR_NO, Dataset, Published
from endostride.datasets.fingerprints import (
    FILES_SIZED,
    Fingerprints,
    evenly_spaced,
    holds_content,
    sampled_file,
    sampled_folder,
    whole_file,
)
from endostride.datasets.real_colon_sections import ARTICLE, SECTIONS, five_folds, read_sections
from endostride.errors import StudyError, suggest
from endostride.formats.dataset import Download, Lesion, Video
from endostride.formats.sheets import Row, Sheet

if TYPE_CHECKING:
    from endostride.data.decoding import Decoded
    from endostride.data.images import Packer
    from endostride.datasets.figshare import Listing
    from endostride.formats.frames import FrameStore
    from endostride.formats.labels import Flag

VIDEO_INFO, LESION_INFO, LISTING = "video_info.csv", "lesion_info.csv", "figshare.json"
SECTIONS_ZIP = "sections.zip"
_FRAME_FORMS = ("_frames", "_frames.tar.gz")
# The authors' README spells the folder without its s.
_LABEL_FORMS = ("_annotations", "_annotation", "_annotations.tar.gz")


def official_split(name: str) -> Split:
    """Of each study's 15 videos, 1-10 train, 11-12 validate and 13-15 test."""
    number = int(name[4:])
    return "train" if number <= 10 else "val" if number <= 12 else "test"


def _frame_number(video: str, suffix: str) -> Callable[[str], int | None]:
    # One video numbers its files 0.0, 1.0, ...
    pattern = re.compile(rf"{video}_(\d+)(?:\.0)?\.{suffix}", re.IGNORECASE)
    return lambda name: int(match[1]) if (match := pattern.fullmatch(name)) else None


class RealColonOptions(KindOptions):
    root: UserPath
    videos: tuple[str, ...] | None = None
    download: bool = False
    delete_archives: bool = False
    archives_on_disk: Count = 3
    url: str = "https://api.figshare.com/v2/articles/22202866"
    sections: UserPath | None = None


def _sections(f1: float, jaccard: float, **others: float) -> dict[str, float]:
    return {"weighted_f1": f1, "weighted_jaccard": jaccard, **others}


class RealColon(Dataset[RealColonOptions]):
    Options = RealColonOptions
    frame_labels: ClassVar = {"polyp": YES_OR_NO, "section": SECTIONS}
    usual_tasks: ClassVar = {"section": {"metric": "weighted_f1", "metrics": ["withdrawal_error"]}}
    credit = "REAL-Colon: Biffi et al., Scientific Data 11:539 (2024), CC BY 4.0."
    citation = "biffi2024realcolon"
    # By Biffi et al. (ColonTCN), and by the authors of Colon-Audit and Colon-Audit-Mamba.
    published_over_time = Published(
        {
            "Linear probe on one frame (GastroNet)": _sections(0.529, 0.369),
            "ColonTCN, which sees the future": _sections(0.762, 0.647, withdrawal_error=0.031),
            "Colon-Audit": _sections(0.741, 0.613, withdrawal_error=0.091),
            "Colon-Audit-Mamba, causal": _sections(0.772, 0.652, withdrawal_error=0.076),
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
        from endostride.datasets.figshare import Listing

        url = f"{self.options.url.rstrip('/').rpartition('/')[0]}/{ARTICLE}"
        return Listing(url, self.options.root / f"figshare-{ARTICLE}.json").get(".zip")

    def download_of(self, path: Path | None) -> Download | None:
        if self.options.download and path == self.options.root / SECTIONS_ZIP:
            return self._published_sections
        if self.options.download and path and path.name.endswith((".tar.gz", "_info.csv")):
            return self._listing.get(path.name)
        return None

    def _info(self, name: str) -> Path:
        path = self.options.root / name
        if not path.exists() and (download := self.download_of(path)):
            from endostride.datasets.figshare import ATTEMPTS_WHILE_PLANNING, fetch

            fetch(download, path, ATTEMPTS_WHILE_PLANNING)
        return path

    @property
    def _or_download(self) -> str:
        """Ends a sentence that tells where to put a missing file."""
        if self.options.download:
            return f", or start again later: {self.options.url} does not list it now."
        return ", or set download: true."

    @cached_property
    def _rows(self) -> dict[str, Row]:
        path = self._info(VIDEO_INFO)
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
        self._info(LESION_INFO)
        videos = []
        for name in sorted(set(self.options.videos or self._rows)):
            try:
                videos += self._video(name, fingerprints)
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

    def _video(self, name: str, fingerprints: Fingerprints) -> list[Video]:
        """Empty if the user neither holds this video nor asked for it."""
        if name not in self._rows:
            raise StudyError(
                f"videos: '{name}' is not in {VIDEO_INFO}. {suggest(name, list(self._rows))}"
            )
        row = self._rows[name]
        count, fps = row.whole_number("num_frames"), row.number("fps")
        if not fps or not count:
            raise row.error("fps and num_frames must be above 0. Restore the file.")
        frames = self._find(name, _FRAME_FORMS, count, fingerprints)
        labels = self._find(name, _LABEL_FORMS, count, fingerprints)
        if not frames and not self.options.videos:
            return []
        if not frames or not labels:
            missing = self.options.root / (name + ("_annotations" if frames else "_frames"))
            raise StudyError(
                f"{missing} is missing. Place that folder or its .tar.gz there{self._or_download}"
            )
        video = Video(
            name=name,
            patient=name,
            site=name[:3],
            split=official_split(name),
            fps=fps,
            expected_frames=count,
            source=frames[0],
            fingerprint=frames[1],
            label_source=labels[0],
            label_fingerprint=labels[1],
        )
        return [video]

    def _find(
        self, name: str, forms: tuple[str, ...], count: int, fingerprints: Fingerprints
    ) -> tuple[Path, str] | None:
        """Where to read, and the identity.

        Of frames, the form seen first keeps giving the identity, so that unpacking or deleting an
        archive reruns nothing. Labels get corrected, so theirs follows the form that is there.
        """
        paths = [self.options.root / (name + form) for form in forms]
        paths.sort(key=lambda path: not (forms is _LABEL_FORMS and holds_content(path)))
        ranked = sorted(paths, key=lambda path: not fingerprints.knows(path))
        for path in paths if forms is _LABEL_FORMS and holds_content(paths[0]) else ranked:
            measure = partial(self.measure, expected_frames=count)
            if fingerprint := fingerprints.of(path, measure, self.download_of(path)):
                return next(filter(holds_content, (path, *paths)), path), fingerprint
        return None

    def measure(self, path: Path, expected_frames: int | None) -> str:
        if not path.is_dir():
            return sampled_file(path) if path.name.endswith(".tar.gz") else whole_file(path)
        # Names are predicted, not listed: stored frames are named after this fingerprint.
        video, is_frames = path.name[:7], path.name.endswith("_frames")
        suffix = ".jpg" if is_frames else ".xml"
        suffix = ".0" + suffix if (path / f"{video}_0.0{suffix}").exists() else suffix
        numbers = evenly_spaced(range(expected_frames or 0), FILES_SIZED // 2)
        names = [f"{video}_{number}{suffix}" for number in numbers]
        sampled = sampled_folder(path, [name for name in names if (path / name).exists()])
        # Labels are cheap to redo, so any change to their folder counts.
        return sampled if is_frames else f"{sampled}-{path.stat().st_mtime_ns}"

    @cached_property
    def _section_files(self) -> dict[str, Path]:
        """By name. The folders of frames and annotations are too large to search."""
        if given := self.options.sections:
            return {path.name: path for path in (given, *given.rglob("*.csv"))}
        entries = sorted(self.options.root.iterdir())
        folders = (p for p in entries if p.is_dir() and not re.match(r"\d{3}-\d{3}_|\.|__", p.name))
        return {p.name: p for p in (*(p for f in folders for p in f.rglob("*.csv")), *entries)}

    def for_labels(self, video: Video, columns: Sequence[str], fingerprints: Fingerprints) -> Video:
        if "section" not in columns:
            return video
        files = self._section_files
        zips = [path for name, path in files.items() if name.lower().endswith(".zip")]
        source = files.get(f"{video.name}.csv", self.options.root / SECTIONS_ZIP)
        if not source.exists() and len(zips) == 1:
            source = zips[0]
        if not (fingerprint := fingerprints.of(source, whole_file, self.download_of(source))):
            raise StudyError(
                f"The sections of {video.name} are missing. Place {video.name}.csv, or the zip "
                f"file of doi:10.6084/m9.figshare.{ARTICLE}, in "
                f"{self.options.sections or self.options.root}{self._or_download}"
            )
        return video.model_copy(update={"label_source": source, "label_fingerprint": fingerprint})

    def classes(self, video: Video, store: FrameStore, column: str) -> list[str | None]:
        assert video.label_source
        return read_sections(video.label_source, video.name, len(store))

    def published_folds(self) -> dict[str, dict[str, Split]]:
        return five_folds()

    def cells_of(self, video: Video, column: str, level: Level) -> set[str] | None:
        lesions = self._rows[video.name].number("num_lesions") if column != "section" else None
        return None if lesions is None else set(YES_OR_NO) if lesions else {"0"}

    def frames(self, video: Video, packer: Packer, scratch: Path) -> Decoded:
        from endostride.data.prefetch import map_ahead
        from endostride.formats.frames import StoredFrame, StoreInfo
        from endostride.progress import Progress

        count, fps = self.length(video)
        progress = Progress("frames read", count)

        def pack(member: Member) -> tuple[int, float, bytes]:
            progress.advance()
            return member.number, *packer.pack_file(member.content, member.place)

        members = numbered_files(video.source, _frame_number(video.name, "jpg"))
        ordered = in_order(map_ahead(pack, members, packer.threads), count, video.source, scratch)
        frames = (StoredFrame(n, n / fps, brightness, jpeg) for n, brightness, jpeg in ordered)
        return StoreInfo(packer.size, fps), frames

    def flag(self, video: Video, store: FrameStore, column: str) -> Flag:
        from endostride.formats.labels import Flag

        assert video.label_source
        labels = Flag.unknown(len(store))
        for member in numbered_files(video.label_source, _frame_number(video.name, "xml")):
            if member.number >= len(store):
                raise StudyError(
                    f"{member.place} is past the last frame, {len(store) - 1}. "
                    "Download the annotations again."
                )
            boxes = voc.parse(member.content, member.place).objects
            labels.values[member.number] = bool(boxes)
            ids = {box["unique_id"] for box in boxes if box.get("unique_id")}
            labels.ids[member.number] = tuple(sorted(ids))
        return labels

    @cached_property
    def _lesions(self) -> dict[str, dict[str, Lesion]]:
        lesions: dict[str, dict[str, Lesion]] = defaultdict(dict)
        path = self.options.root / LESION_INFO
        for row in Sheet(path, ("unique_object_id", "unique_video_name")) if path.exists() else ():
            lesions[row.required("unique_video_name")][row.required("unique_object_id")] = Lesion(
                size_mm=row.number("size_[mm]"), histology=row.text("histology_class")
            )
        return lesions

    def lesions(self, video: Video) -> dict[str, Lesion]:
        return self._lesions[video.name]

    def lesion_fingerprint(self) -> str | None:
        path = self.options.root / LESION_INFO
        return sampled_file(path) if path.exists() else None
