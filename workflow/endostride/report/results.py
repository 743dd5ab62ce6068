"""A finished study, as its tables, figures and report read it: from the CSV files."""

import copy
import math
import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import count, takewhile
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from endostride.formats.dataset import DatasetIndex
from endostride.formats.encoder import read_card
from endostride.formats.results import read_results
from endostride.formats.scores import read_predictions
from endostride.jobs import paths
from endostride.metrics import Metric, metric_named
from endostride.metrics.intervals import Interval
from endostride.report.patients import patient_noun, unknown_patients
from endostride.report.summary import AGAINST_COLUMNS, KEY_COLUMNS, Key, against_parts, keys_of
from endostride.study.record import Cell, Entry, Row, StudyRecord, combined, matrix_protocol

_UNDEFINED = Interval(math.nan, math.nan, note="the score is undefined")
_LEFT_OUT = (
    "Warnings that name videos or files are left out. To read them, set report.pixels: true."
)


class View(NamedTuple):
    """A line of a table: an encoder, and the stride of the clips that it is scored on."""

    row: Row
    at: str = ""


class Column(NamedTuple):
    task: str
    protocol: str
    metric: str


class Results:
    def __init__(self, study: StudyRecord) -> None:
        self.study, self.config, self.folder = study, study.config, paths.FOLDER[study.rule]
        self.strides = [str(stride) for stride in self.config.strides]
        read = {path: DatasetIndex.read(path) for path in {t.index for t in study.tasks.values()}}
        self.indices = {name: read[task.index] for name, task in study.tasks.items()}
        self.synthetic = any(index.synthetic for index in self.indices.values())
        self._table = _read(self.folder / "metrics.csv")
        self.metrics = self._table[self._table["layer"] == ""]
        self._rows = self._table.groupby(KEY_COLUMNS, sort=False).indices
        self.on = self.fold = ""
        self.shown = self.config.report.shown

    def within(self, on: str = "", fold: str = "") -> Self:
        """The same results, whose keys are those of an external data set, or of one fold."""
        scoped = copy.copy(self)
        scoped.on, scoped.fold = on, fold
        return scoped

    @property
    def elsewhere(self) -> list[Self]:
        """At each site that a fold leaves out, and on each external data set."""
        sites = self.study.folds if self.config.split.folds == "site" else ()
        external = dict.fromkeys(entry.cell.on for entry in self.study.entries if entry.cell.on)
        return [*(self.within(fold=site) for site in sites), *map(self.within, external)]

    @property
    def noun(self) -> str:
        """Returns "patient"; or "video" or "case", where the data do not say whose videos are."""
        nouns = {patient_noun(self.study, index, self.on) for index in self.indices.values()}
        return nouns.pop() if len(nouns) == 1 else "case"

    def counts(self, keys: Iterable[Key], what: str = "patients") -> set[int]:
        """Returns how many `patients` or `clips` each of these numbers rests on. 0 is left out."""
        found = set()
        for key in keys:
            for cell in combined(key.cell, self.config.compared_strides):
                found |= set(self.rows(key.in_cell(cell))[what].tolist())
        return found - {0}

    @property
    def test_patients(self) -> int:
        """Returns how many patients have a labelled sample in the score of the headline."""
        return max(self.counts([self.headline]), default=0)

    def data_name(self, *tasks: str) -> str:
        indices = [self.indices[task] for task in tasks or self.indices]
        names = (self.shown(i.name) + " (synthetic data)" * i.synthetic for i in indices)
        return " and ".join(dict.fromkeys(names))

    @cached_property
    def _video_numbers(self) -> dict[str, int]:
        names = (video.name for index in self.indices.values() for video in index.videos)
        return {name: number for number, name in enumerate(dict.fromkeys(names), 1)}

    def video_name(self, name: str) -> str:
        """A video is often named after its patient. Its number is its row in videos.csv."""
        return name if self.config.report.pixels else f"video {self._video_numbers[name]}"

    @cached_property
    def _private(self) -> re.Pattern[str]:
        """Finds a path, or the name of a video or a patient, unless those may be shown."""
        videos = [video for index in self.indices.values() for video in index.videos]
        names = "|".join({re.escape(name) for v in videos for name in (v.name, v.patient)})
        return re.compile("(?!)" if self.config.report.pixels else rf"/|(?<!\w)({names})(?!\w)")

    @property
    def caveats(self) -> list[str]:
        of_data = [caveat for index in self.indices.values() for caveat in index.caveats]
        of_data = [f"{c.partition(': ')[0]}." if self._private.search(c) else c for c in of_data]
        return list(dict.fromkeys([*of_data, *self._unknown_patients, *self.study.caveats]))

    @property
    def _unknown_patients(self) -> list[str]:
        return [unknown_patients(self.shown(name)) for name in self.study.without_patients]

    @property
    def warnings(self) -> list[str]:
        of_data = (warning for index in self.indices.values() for warning in index.warnings)
        guesses = (
            f"{self.shown(row.encoder)}: {guess}"
            for row, folders in self.study.encoders().items()
            for guess in read_card(next(iter(folders))).guesses
        )
        # These name videos and paths freely, so they can only go whole.
        told = [
            _LEFT_OUT if self._private.search(w) else w for w in (*self.study.warnings, *of_data)
        ]
        nameless = [] if self.config.report.pixels else self._unknown_patients
        return list(dict.fromkeys([*nameless, *told, *guesses]))

    @cached_property
    def views(self) -> list[View]:
        """An encoder that was pre-trained at a stride is seen at that; any other at each."""
        by_stride = any(task.cells_have_stride for task in self.study.tasks.values())
        strides = self.strides if by_stride else [""]
        return [
            View(row, at)
            for row in self.study.rows
            for at in ([row.stride] if row.own_stride else strides)
        ]

    @cached_property
    def subjects(self) -> list[View]:
        """What the study is about: the encoders that it trains, if it trains any."""
        return [view for view in self.views if view.row.stride] or self.views

    @cached_property
    def _all_rows(self) -> list[Row]:
        return self.study.rows

    @property
    def varies_only_stride(self) -> bool:
        """Its own encoders can then be named by that alone."""
        return not self.config.arms[1:] and self.config.strides == self.config.training_strides

    def name(self, view: View, with_stride: bool = True) -> str:
        row, at = view
        parts = [self.shown(row.encoder)]
        if row.stride and parts == [row.encoder]:
            parts = [self.study.titles.get(row.encoder, row.encoder)]
        arm = row.arm.replace("pretrain.", "").split(", ")
        parts += [each for each in arm if each != f"objective={row.encoder}"]
        if row.family and any(
            r[::4] == row[::4] and r.family != row.family for r in self._all_rows
        ):
            parts.append(row.family)
        if row.stride and self.strides[1:] and (with_stride or not row.own_stride):
            parts.append(f"stride {row.stride}")
        if with_stride and self.strides[1:] and at and not row.own_stride:
            parts.append(f"at stride {at}")
        return ", ".join(filter(None, parts))

    @cached_property
    def columns(self) -> list[Column]:
        """Each task by each probe that was run for it, with the metric that stands for them."""
        ran = {(e.cell.task, e.cell.protocol): e.decides for e in self.study.entries if e.scores}
        return [
            Column(name, probe, task.metric if ran[name, probe] else "auroc")
            for name, task in self.study.tasks.items()
            for probe in self.study.probes
            if (name, probe) in ran
        ]

    @cached_property
    def first_column(self) -> Column:
        """Returns the first task by its first probe, under the metric of the primary comparison."""
        task = next(iter(self.study.tasks.values()))
        own = (column for column in self.columns if column.task == task.name)
        column = next(own, Column(task.name, next(iter(self.study.probes)), task.metric))
        if self.study.primary:
            return column._replace(metric=self.study.primary[1])
        return column._replace(metric="auroc") if task.kind == "binary" else column

    @cached_property
    def shown_columns(self) -> list[Column]:
        """Returns `columns`, led by that of the primary comparison's metric if they lack it."""
        if not self.has(self.key(self.subjects[0], *self.first_column)):
            return self.columns
        return list(dict.fromkeys([self.first_column, *self.columns]))

    @property
    def headline(self) -> Key:
        """Returns the first side of the primary comparison; or without one, the first score."""
        if self.primary:
            return self.primary[0]._replace(on=self.on, fold=self.fold)
        return self.key(self.subjects[0], *self.first_column)

    @cached_property
    def entries(self) -> dict[Cell, Entry]:
        """Returns each cell's first entry."""
        return {entry.cell: entry for entry in reversed(self.study.entries)}

    @cached_property
    def fit_record(self) -> pd.DataFrame:
        """Returns the rows about the choices that each fit made, each with its `cell`."""
        rows = self.metrics.query("split == 'val' and fraction == 1 and panel == ''")
        keys = map(Key.of, rows[KEY_COLUMNS].to_numpy())
        cells = [(key.row, key.at, key.task, key.protocol) for key in keys]
        return rows.assign(cell=pd.Series(cells, rows.index, dtype=object))

    def probe_title(self, protocol: str) -> str:
        """Returns what to call a protocol's probe, in the matrix or outside it."""
        probes = self.study.probes
        titles = {matrix_protocol(name): title for name, title in probes.items()} | probes
        return titles.get(protocol, protocol)

    def key(self, view: View, task: str, protocol: str, metric: str) -> Key:
        # A diagnostic's task, such as the site, is on the samples of the first.
        tasks = self.study.tasks
        by_stride = tasks.get(task, next(iter(tasks.values()))).cells_have_stride
        at = view.at if by_stride else ""
        return Key(view.row, at, task, protocol, metric, self.on, fold=self.fold)

    def metric(self, task: str, name: str) -> Metric | None:
        tasks = self.study.tasks
        return metric_named(name, tasks[task].kind) if task in tasks else None

    def title(self, task: str, name: str) -> str:
        return metric.title if (metric := self.metric(task, name)) else name

    def has(self, key: Key) -> bool:
        return key.flat in self._rows

    def layers(self, key: Key) -> list[Key]:
        """The same number from each block, if the blocks were probed."""
        return list(takewhile(self.has, (key._replace(layer=str(n)) for n in count(1))))

    def rows(self, key: Key) -> pd.DataFrame:
        """One for each seed, or for each draw of a share of the training videos."""
        return self._table.iloc[self._rows.get(key.flat, [])]

    def values(self, key: Key) -> np.ndarray:
        total = np.zeros(1)
        for cell, weight in combined(key.cell, self.config.compared_strides).items():
            own = self.rows(key.in_cell(cell))["value"].to_numpy()
            total = total + weight * (own if len(own) else np.nan)
        return total

    def mean(self, key: Key) -> float:
        return float(self.values(key).mean())

    def trivial(self, key: Key) -> float:
        """What no skill would score. NaN if that is not known."""
        reference = metric.reference if (metric := self.metric(key.task, key.metric)) else None
        if isinstance(reference, str):
            return self.mean(key._replace(metric=reference))
        return math.nan if reference is None else reference

    def is_no_better(self, key: Key, than: float) -> bool:
        metric = self.metric(key.task, key.metric)
        sign = -1 if metric and not metric.higher_is_better else 1
        return sign * (self.mean(key) - than) <= 1e-12

    def beats_constant(self, key: Key) -> bool:
        """By the paired interval, or where there is none, by the score alone."""
        return not (self.is_no_better(key, self.trivial(key)) or self.interval(key).lead_low <= 0)

    def notes(self, key: Key) -> list[str]:
        cells = combined(key.cell, self.config.compared_strides)
        notes = (note for cell in cells for note in self.rows(key.in_cell(cell))["note"])
        return list(dict.fromkeys(filter(None, notes)))

    def predictions(self, key: Key) -> list[pd.DataFrame]:
        """On the split that is scored, for each seed; none if nothing could be fitted."""
        rows = self.rows(key).query("predictions != ''")
        tables = zip(map(read_predictions, rows["predictions"]), rows["split"], strict=True)
        return [table[table["split"] == split] for table, split in tables]

    @cached_property
    def _intervals(self) -> dict[tuple[Any, ...], Interval]:
        return _by(_read(self.folder / "intervals.csv"), KEY_COLUMNS)

    @cached_property
    def _differences(self) -> dict[tuple[Any, ...], Interval]:
        table = _read(self.folder / "differences.csv")
        table = table.assign(against_protocol=table.get("against_protocol", table["protocol"]))
        table = table.assign(**{name: "" for name in AGAINST_COLUMNS if name not in table})
        return _by(table, [*KEY_COLUMNS, *AGAINST_COLUMNS])

    @cached_property
    def _against(self) -> dict[tuple[Cell, Row], Cell]:
        return {(cell, other.row): other for cell, other in self.study.comparisons}

    def against(self, key: Key, row: Row) -> Key | None:
        """The number of `row` that `key` is compared with, if there is one."""
        other = self._against.get((key.cell, row))
        return other and key.in_cell(other)

    def interval(self, key: Key) -> Interval:
        return self._intervals.get(key.flat, _UNDEFINED)

    def difference(self, key: Key, other: Key | None) -> Interval:
        found = other and self._differences.get((*key.flat, *against_parts(other.cell)))
        return found or _UNDEFINED

    @property
    def primary(self) -> tuple[Key, Key] | None:
        return self.study.primary and keys_of(*self.study.primary)


def _read(path: Path) -> pd.DataFrame:
    """A study's files lack the columns that it has no use for."""
    table = read_results(path).rename(columns={"frames": "clips"})
    table["on"] = (
        table["dataset"].where(table["split"] == "external", "") if "dataset" in table else ""
    )
    absent = dict.fromkeys(KEY_COLUMNS, "") | {"fraction": 1}
    return table.assign(**{name: each for name, each in absent.items() if name not in table})


def _by(table: pd.DataFrame, columns: Sequence[str]) -> dict[tuple[Any, ...], Interval]:
    keys = table[list(columns)].itertuples(index=False, name=None)
    values = table.reindex(columns=Interval._fields).itertuples(index=False, name=None)
    return {key: Interval(*value) for key, value in zip(keys, values, strict=True)}
