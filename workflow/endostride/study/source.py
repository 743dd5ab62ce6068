"""Lists a data set's videos for the planner, and splits them into train, val and test.

A fold is one of the several splits of a cross-validation. External videos are only scored, and so
are in no split that is drawn here. Sheets are the user's tables of videos and of labels, and a cell
is one value in them. A fingerprint is a hash of content. `names.reading` is a cache that keeps a
slow result between runs, until the `state` that it is given changes.
"""

from functools import cached_property, partial
from pathlib import Path

from endostride.config.base import SPLITS
from endostride.config.parts import kind_named
from endostride.config.schema import Config, TaskSettings
from endostride.datasets import open_dataset
from endostride.datasets.fingerprints import Fingerprints
from endostride.datasets.folds import SavedFolds, assign_folds, published_folds
from endostride.datasets.splits import SavedSplit, assign_splits
from endostride.errors import StudyError
from endostride.formats.dataset import LabelColumns, Video
from endostride.formats.sheets import as_flag, class_key, column_name
from endostride.jobs import paths
from endostride.jobs.identity import digest, slug
from endostride.jobs.names import Names
from endostride.tasks.reading import as_class
from endostride.tasks.task import BRIGHTNESS


def columns_of(name: str, settings: TaskSettings) -> list[str]:
    """Returns a task's columns as the sheets are read. Brightness has none."""
    if settings.columns:
        return list(map(column_name, settings.columns))
    return [] if name == BRIGHTNESS else [column_name(name)]


def split_file(dataset: str, folds: int | str | None) -> Path:
    """Returns the file that a data set's split, or its folds, are saved in."""
    name = f"{slug(dataset)}.{folds}-folds" if folds else slug(dataset)
    return Path(paths.SPLITS.format(name=name))


class Source:
    """A data set, listed once for all that a study wants of it."""

    def __init__(self, config: Config, name: str, fingerprints: Fingerprints) -> None:
        self.config = config
        self.name = name
        self.fingerprints = fingerprints
        self.dataset = open_dataset(config.datasets[name])
        self.videos = self.dataset.videos(fingerprints)
        self.only_for_pretraining = [video for video in self.videos if video.is_archived]
        self.scored = [video for video in self.videos if not video.is_archived]
        self.internal = [video for video in self.scored if video.split != "external"]
        """The videos that are divided into train, val and test."""
        self.has_default_folds = False
        self._markings: dict[str, str | None] = {}

    @cached_property
    def state(self) -> str:
        """A hash that changes with the labels, so that a long sheet need not be read each time."""
        marks = sorted(
            (video.name, video.source.name, video.label_fingerprint or "") for video in self.videos
        )
        lesions = self.dataset.lesion_fingerprint()
        return digest("labels", reader=self.dataset.reader, marks=marks, lesions=lesions)

    def markings_state(self, video: Video) -> str | None:
        """Returns a fingerprint of the video's boxes and outlines. Each is taken only once."""
        if video.name not in self._markings:
            self._markings[video.name] = self.dataset.markings_fingerprint(video, self.fingerprints)
        return self._markings[video.name]

    def own_labels(self, names: Names) -> dict[str, str]:
        """Returns the fingerprint of each video's own label rows."""
        read = partial(self.dataset.own_label_fingerprints, self.videos)
        try:
            return names.reading(f"{self.name}/fingerprints", self.state, read)
        except StudyError:
            return names.reading(f"{self.name}/fingerprints", self.state, dict)  # Its check tells.

    def negative_by_default(self, names: Names) -> list[str]:
        """Returns the videos that are negative throughout only because no label row names them."""
        if getattr(self.dataset.options, "unlisted", None) != "negative":
            return []
        read = partial(self.dataset.without_label_rows, self.videos)
        try:
            without_rows = names.reading(f"{self.name}/without rows", self.state, read)
        except StudyError:
            return []  # The check of its labels tells.
        scored = {video.name for video in self.scored}
        return [name for name in without_rows if name in scored]

    def for_labels(
        self, videos: list[Video], wanted: LabelColumns, problems: list[str]
    ) -> list[Video]:
        """Returns the videos, each with the file that has the `wanted` labels for it."""
        found = []
        for video in videos:
            try:
                video = self.dataset.for_labels(video, wanted.columns, self.fingerprints)
            except StudyError as error:
                problems.append(str(error))
            found.append(video)
        return found

    @property
    def split_file(self) -> Path:
        """The file that its split, or its folds, are saved in."""
        return split_file(self.name, self.config.split.folds)

    @cached_property
    def folds(self) -> SavedFolds:
        """Each fold's split of the videos: the published ones, the saved ones, or new ones."""
        if self.config.split.folds == "published":
            published = self.dataset.published_folds()
            return published_folds(
                self.internal, published, self.config.split, self.dataset.warnings
            )
        return assign_folds(
            self.internal,
            self._findings,
            self.config.split,
            self.split_file,
            self.has_default_folds,
        )

    def in_fold(self, fold: str) -> tuple[list[Video], SavedSplit | SavedFolds | None]:
        """Returns the videos with their splits in that fold, and what has to be saved of those."""
        saved: SavedSplit | SavedFolds
        if self.config.split.folds:
            saved = self.folds
            # No fold is named if another data set of the study could not be divided.
            places = saved.folds.get(fold) or next(iter(saved.folds.values()))
        elif self._to_be_split:
            saved = self._split
            places = {video.name: saved.videos[video.name] for video in self._to_be_split}
        else:
            return self.scored, None
        moved = [
            video.model_copy(update={"split": places[video.name].split})
            if video.name in places
            else video
            for video in self.internal
        ]
        return [*moved, *(video for video in self.videos if video.split == "external")], saved

    @cached_property
    def _to_be_split(self) -> list[Video]:
        """The videos whose split the study draws.

        Still images often come without val, which is then drawn from their train split.
        """
        given = {video.split for video in self.internal}
        if None in given:
            return self.internal
        if self.dataset.has_stills and "val" not in given:
            return [video for video in self.internal if video.split == "train"]
        return []

    @cached_property
    def _split(self) -> SavedSplit:
        """The one fixed split: the saved one, or a new one."""
        given = {video.split for video in self.internal}
        splits = SPLITS if None in given or "test" not in given else SPLITS[:2]
        split = assign_splits(
            self._to_be_split, self._findings, self.config.split, self.split_file, splits
        )
        if not split.follows_settings:
            self.dataset.warnings.append(
                f"The split in {self.split_file} is used as it was saved. It is not the one "
                "that the settings under split give now, since they or the patients have changed. "
                "To split afresh, delete that file; the encoders are then trained again."
            )
        return split

    def _findings(self, video: Video) -> set[str]:
        """Returns the classes in a video, by which a new split is stratified.

        They are those of the first task that has labels. That is the same for every study, as the
        split is.
        """
        columns, task = self._first_labelled_task
        kind = kind_named(task.kind) if task.kind else None
        if kind and not kind.has_classes:
            return set()
        has_classes = task.classes or (kind and not kind.has_thresholds)
        found = set()
        for column in columns:
            for cell in self.dataset.cells_of(video, column, task.level) or ():
                if has_classes or as_flag(cell) is None:
                    found.add(class_key(as_class(cell, task.classes) or ""))
                elif as_flag(cell):
                    found.add(column)
        return found - {""}

    @cached_property
    def _first_labelled_task(self) -> tuple[list[str], TaskSettings]:
        """The columns and the settings of the first task that has labels.

        A data set that none of them uses goes by its column polyp.
        """
        for name, settings in self.config.tasks.items():
            columns = columns_of(name, settings)
            if columns and self.config.dataset_of(name) == self.name:
                return columns, settings
        return ["polyp"], TaskSettings()
