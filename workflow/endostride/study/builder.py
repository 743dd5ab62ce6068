"""Collects the jobs, the problems and the warnings of one study while it is being planned.

A source is a data set with its videos listed. A `DataPlan` is the jobs that store its frames and
labels, at one size of frame and in one fold of the cross-validation. Sheets are the user's tables
of videos and of labels. The guard checks that no encoder is scored on what it was pre-trained on.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from endostride.config.base import SPLITS
from endostride.config.load import default_settings
from endostride.config.plugins import plugin_files
from endostride.config.schema import Config
from endostride.datasets.fingerprints import Fingerprints
from endostride.errors import StudyError, listed
from endostride.jobs import paths
from endostride.jobs.names import Names
from endostride.jobs.records import Job
from endostride.study.data import DataPlan, DataRequest, plan_data
from endostride.study.default_folds import DEFAULT_FOLDS, gets_default_folds
from endostride.study.guard import Guard
from endostride.study.source import Source, columns_of


class PlanBuilder:
    """Holds what the steps of planning share. Each data set is listed, and planned, only once."""

    def __init__(self, config: Config, names: Names) -> None:
        self.config = config
        self.names = names
        self.defaults = default_settings()
        self.jobs: list[Job] = []
        self.problems: list[str] = []
        """Messages about what is wrong. The study must not run unless this stays empty."""
        self.caveats: dict[str, str] = {}
        """Notes that a table of scores must carry. Each maps to the encoder that it is about."""
        self.without_sources: set[str] = set()
        """The encoders whose frames cannot be stored at their own size, as the videos are gone."""
        self.used_columns = {
            column for name, task in config.tasks.items() for column in columns_of(name, task)
        }
        """The columns of the sheets that some task reads."""
        self.guard = Guard(config, names)
        self.has_default_folds = False
        self._fingerprints = Fingerprints(paths.SOURCES)
        self._sources: dict[str, Source] = {}
        self._data: dict[DataRequest, DataPlan] = {}
        self._code: dict[str, dict[Path, str]] = {}

    def source(self, name: str) -> Source:
        """Returns the data set of that name, with its videos listed."""
        if name not in self._sources:
            self._sources[name] = Source(self.config, name, self._fingerprints)
        return self._sources[name]

    def settle_folds(self, may_cross_validate: bool) -> None:
        """Replaces split.folds: auto in `config` by a number of folds, or by None for one split.

        Call it before anything is planned.
        """
        if self.config.split.folds != "auto":
            return
        if may_cross_validate:
            source = self.source(self.config.dataset)
            of_tasks = dict.fromkeys(map(self.config.dataset_of, self.config.tasks))
            others = [self.source(name) for name in of_tasks if name != source.name]
            self.has_default_folds = gets_default_folds(self.config, source, others)
            for divided in (source, *others):
                divided.has_default_folds = self.has_default_folds
        folds = DEFAULT_FOLDS if self.has_default_folds else None
        split = self.config.split.model_copy(update={"folds": folds})
        self.config = self.config.model_copy(update={"split": split})
        for source in self._sources.values():
            source.config = self.config
        if self.has_default_folds and any(arm.objective for arm in self.config.arms):
            self.names.notices.append(
                f"This study began with {folds} folds and keeps them, so each encoder is "
                f"pre-trained {folds} times. Write split: {{folds: {folds}}} to agree, or split: "
                "{folds: null} for one fixed split, which tests fewer patients."
            )

    def _folds_of(self, dataset: str) -> list[str]:
        """Returns the names of a data set's folds. A fixed split is one fold, with no name."""
        if not self.config.split.folds:
            return [""]
        try:
            return list(self.source(dataset).folds.folds)
        except StudyError:
            return [""]  # Planning the data reports it.

    def shared_folds(self, datasets: Iterable[str]) -> list[str]:
        """Returns the names of the folds, which all of a study's data sets must have alike."""
        by_dataset = {name: self._folds_of(name) for name in dict.fromkeys(datasets)}
        first, *others = by_dataset.values()
        if any(folds != first and "" not in (*first, *folds) for folds in others):
            raise StudyError(
                f"split.folds is {self.config.split.folds}, which gives {listed(list(by_dataset))} "
                "different folds. Write a number, or score one data set in each study."
            )
        return first if all(folds == first for folds in others) else [""]

    def data(self, request: DataRequest) -> DataPlan:
        """Plans the frames and the labels that `request` asks for."""
        if request not in self._data:
            sources = [self.source(name) for name in (request.name, *request.external)]
            first_fold = self._folds_of(request.name)[0] if request.fold else ""
            first = None
            if request.fold != first_fold:
                first = self.data(replace(request, fold=first_fold))
            self._data[request] = plan_data(sources, request, self.names, first)
        return self._data[request]

    def code(self, name: str | None) -> dict[Path, str]:
        """Returns the checksum of each file of a plug-in, which is named as "my_module:Thing".

        A built-in objective, probe or metric has none.
        """
        if not name or ":" not in name:
            return {}
        if name not in self._code:
            self._code[name] = {file: self.names.checksum(file) for file in plugin_files(name)[1]}
        return self._code[name]

    @property
    def data_plans(self) -> list[DataPlan]:
        """Each data set, at each size of frame and in each fold that was asked for."""
        return list(self._data.values())

    @property
    def warnings(self) -> tuple[str, ...]:
        """All that the user should know about the data and the settings."""
        datasets = [source.dataset for source in self._sources.values()]
        found = [warning for dataset in datasets for warning in dataset.warnings]
        for dataset in datasets:
            found += dataset.unused_columns(self.used_columns)
        found += self._about_unused_split_settings()
        found += self._about_replaced_split()
        found += self._about_videos_without_labels()
        return tuple(dict.fromkeys([*found, *self.guard.warnings, *self.caveats]))

    def _about_unused_split_settings(self) -> Iterator[str]:
        split = self.config.split
        usual = self.defaults["split"]
        changed = {key for key in ("val", "test", "seed") if getattr(split, key) != usual[key]}
        if changed and not any(data.split for data in self.data_plans):
            yield "split has no effect here, since the data come with a split of their own."
        if split.folds == "published" and changed & {"val", "seed"}:
            yield "split.val and split.seed have no effect on the published folds."
        if split.folds and "test" in changed:
            yield "split.test has no effect, since each patient is tested in one fold."

    def _about_replaced_split(self) -> Iterator[str]:
        if self.config.split.folds in (None, "published"):
            return
        in_folds = {data.sources[0] for data in self.data_plans if data.request.fold}
        if any(video.split in SPLITS for source in in_folds for video in source.videos):
            yield (
                "split.folds replaces the split that the data bring, so the patients who are "
                "marked test are trained on in the other folds. For a test set that must stay "
                "apart, give its videos the split external, or name it in evaluate.external."
            )

    def _about_videos_without_labels(self) -> Iterator[str]:
        """Yields two warnings about videos that count as negative for want of a label row.

        The first names no video, so that a report without names keeps it.
        """
        flagged = dict.fromkeys(
            source
            for data in self.data_plans
            if data.request.labels.flags
            if not (data.request.labels.of_video or data.request.all_train)
            for source in data.sources
        )
        for source in flagged:
            if videos := source.negative_by_default(self.names):
                yield (
                    "Some videos have no label row at all, and unlisted: negative counts all their "
                    "frames as negative, in the test too. That is right only if they were looked "
                    "through. If they were not, take them out of the video sheet."
                )
                yield f"In {source.name}, no label row is about: {listed(videos, 30)}."

    @property
    def without_patients(self) -> tuple[str, ...]:
        """The data sets that do not say whose each video is."""
        sources = self._sources.values()
        return tuple(source.name for source in sources if not source.dataset.knows_patients)

    @property
    def splits_by_settings(self) -> bool:
        """Whether `config.split` is what split the patients."""
        splits = [data.split for data in self.data_plans if data.split]
        return bool(splits) and all(getattr(split, "follows_settings", True) for split in splits)
