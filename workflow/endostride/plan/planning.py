"""What the parts of one plan share."""

from pathlib import Path

from endostride.config.load import default_settings
from endostride.config.plugins import plugin_files
from endostride.config.schema import Config
from endostride.plan.data import DataPlan, DataRequest, Source, plan_data
from endostride.plan.jobs import Job
from endostride.plan.names import Names


class Planning:
    def __init__(self, config: Config, names: Names) -> None:
        self.config, self.names, self.defaults = config, names, default_settings()
        self.jobs: list[Job] = []
        self.problems: list[str] = []
        self.caveats: dict[str, str] = {}
        self._sources: dict[str, Source] = {}
        self._data: dict[DataRequest, DataPlan] = {}
        self._code: dict[str, dict[Path, str]] = {}

    def source(self, name: str) -> Source:
        if name not in self._sources:
            self._sources[name] = Source(self.config, name)
        return self._sources[name]

    def data(self, request: DataRequest) -> DataPlan:
        if request not in self._data:
            self._data[request] = plan_data(self.source(request.name), request, self.names)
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
        found = [warning for each in self.data_plans for warning in each.dataset.warnings]
        chosen = self.config.split.model_dump() != self.defaults["split"]
        if chosen and not any(each.split for each in self.data_plans):
            found.append("split has no effect here, since the data come with a split of their own.")
        return tuple(dict.fromkeys([*found, *self.caveats]))

    @property
    def splits_by_settings(self) -> bool:
        splits = [each.split for each in self.data_plans if each.split]
        return bool(splits) and all(split.follows_settings for split in splits)
