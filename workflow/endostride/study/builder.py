"""What the parts of one plan share."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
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
    def __init__(self, config: Config, names: Names) -> None:
        self.config, self.names, self.defaults = config, names, default_settings()
        self.jobs: list[Job] = []
        self.problems: list[str] = []
        self.caveats: dict[str, str] = {}
        self.without_sources: set[str] = set()
        """The encoders whose frames cannot be stored at their own size, as the videos are gone."""
        self.guard = Guard(config, names)
        self.has_default_folds = False
        self._fingerprints = Fingerprints(paths.SOURCES)
        self._sources: dict[str, Source] = {}
        self._data: dict[DataRequest, DataPlan] = {}
        self._code: dict[str, dict[Path, str]] = {}

    def source(self, name: str) -> Source:
        if name not in self._sources:
            self._sources[name] = Source(self.config, name, self._fingerprints)
        return self._sources[name]

    def settle_folds(self, may_cross_validate: bool) -> None:
        """Replaces split.folds: auto in `config`. Nothing may have been planned yet."""
        if self.config.split.folds != "auto":
            return
        if may_cross_validate:
            source = self.source(self.config.dataset)
            self.has_default_folds = gets_default_folds(self.config, source)
            source.has_default_folds = self.has_default_folds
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

    @cached_property
    def folds(self) -> list[str]:
        """A study without cross-validation has one, with no name."""
        try:
            return (
                list(self.source(self.config.dataset).folds.folds)
                if self.config.split.folds
                else [""]
            )
        except StudyError:
            return [""]  # Planning the data reports it.

    def data(self, request: DataRequest) -> DataPlan:
        if request not in self._data:
            sources, first = list(map(self.source, (request.name, *request.external))), None
            if request.fold and request.fold != self.folds[0]:
                first = self.data(replace(request, fold=self.folds[0]))
            self._data[request] = plan_data(sources, request, self.names, first)
        return self._data[request]

    def code(self, name: str | None) -> dict[Path, str]:
        """The checksums of a plug-in's files. Empty for one of our own parts."""
        if not name or ":" not in name:
            return {}
        if name not in self._code:
            self._code[name] = {file: self.names.checksum(file) for file in plugin_files(name)[1]}
        return self._code[name]

    @property
    def data_plans(self) -> list[DataPlan]:
        return list(self._data.values())

    @property
    def warnings(self) -> tuple[str, ...]:
        found = [warning for each in self._sources.values() for warning in each.dataset.warnings]
        used = {
            column for name, task in self.config.tasks.items() for column in columns_of(name, task)
        }
        found += [w for each in self._sources.values() for w in each.dataset.unused_columns(used)]
        shares = self.config.split.model_dump(exclude={"folds"}).items()
        is_chosen = not shares <= self.defaults["split"].items()
        if is_chosen and not any(each.split for each in self.data_plans):
            found.append("split has no effect here, since the data come with a split of their own.")
        unused = self.config.split.model_dump(include={"val", "seed"}).items()
        if self.config.split.folds == "published" and not unused <= self.defaults["split"].items():
            found.append("split.val and split.seed have no effect on the published folds.")
        if self.config.split.folds and self.config.split.test != self.defaults["split"]["test"]:
            found.append("split.test has no effect, since each patient is tested in one fold.")
        found += [*self._about_replaced_split(), *self._about_videos_without_labels()]
        return tuple(dict.fromkeys([*found, *self.guard.warnings, *self.caveats]))

    def _about_replaced_split(self) -> Iterator[str]:
        source = self._sources.get(self.config.dataset)
        if not source or self.config.split.folds in (None, "published"):
            return
        if any(video.split in SPLITS for video in source.videos):
            yield (
                "split.folds replaces the split that the data bring, so the patients who are "
                "marked test are trained on in the other folds. For a test set that must stay "
                "apart, give its videos the split external, or name it in evaluate.external."
            )

    def _about_videos_without_labels(self) -> Iterator[str]:
        """The first sentence has no name or number, so that a report without names can keep it."""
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
        splits = [each.split for each in self.data_plans if each.split]
        return bool(splits) and all(getattr(split, "follows_settings", True) for split in splits)
