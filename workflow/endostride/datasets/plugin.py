"""A data set whose video sheet and labels come from the user's own code."""

import hashlib
from functools import cached_property
from pathlib import Path

from endostride.config.plugins import create_plugin, fixed_seed
from endostride.config.reading import READING_COLUMNS, Reading, with_cells
from endostride.config.sources import PluginOptions
from endostride.datasets.sheet import SheetDataset
from endostride.datasets.sheet_options import SheetOptions
from endostride.errors import StudyError
from endostride.formats.sheets import Records


class PluginDataset(SheetDataset):
    """Reads the dicts that a plug-in's `videos()` and `labels()` yield as the rows of sheets."""

    Options = PluginOptions

    def __init__(self, options: PluginOptions) -> None:
        unlisted = getattr(options, "unlisted", "unknown")
        if unlisted not in ("unknown", "negative"):
            raise StudyError(
                f"{options.kind}: unlisted is '{unlisted}'. Write unknown or negative."
            )
        stated = {name: getattr(options, name, None) for name in READING_COLUMNS}
        try:
            reading = with_cells(Reading(), stated).model_dump(include=set(READING_COLUMNS))
        except ValueError as error:
            raise StudyError(f"{options.kind}: {error}") from error
        # The name stands where the sheet's would: in messages, and as the base of relative paths.
        super().__init__(
            SheetOptions(kind="sheet", videos=Path(options.kind), unlisted=unlisted, **reading)
        )
        arguments = options.model_dump(exclude={"kind", "unlisted", *READING_COLUMNS})
        self._plugin = create_plugin(options.kind, arguments)
        if not hasattr(self._plugin, "videos"):
            raise StudyError(
                f"{options.kind} has no method videos(). Add one that yields a dict for each."
            )

    @fixed_seed()
    def _video_rows(self) -> Records:
        return Records(f"{self.options.videos}.videos()", self._plugin.videos())

    @cached_property
    @fixed_seed()
    def _given_labels(self) -> Records | None:
        """Returns the plug-in's labels, or None if it has no method `labels`."""
        labels = getattr(self._plugin, "labels", None)
        if not labels:
            return None
        return Records(f"{self.options.videos}.labels()", labels())

    def _label_records(self) -> Records | None:
        return self._given_labels

    def _label_fingerprint(self) -> str | None:
        labels = self._given_labels
        if labels is None:
            return None
        return hashlib.sha256(repr(labels.cells).encode()).hexdigest()
