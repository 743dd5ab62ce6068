"""Reads a finished study's CSV files, and looks up its numbers for the tables and figures.

An `Address` names one number, and its fields are columns of metrics.csv. With some left empty, it
names a part of the study: a row is an encoder, a line is an encoder with the stride of its scored
clips, a column is a task with a `protocol` (a probe) and a metric, and a cell is all metrics of one
line on one task by one probe. An entry is one planned fit: a cell under one seed, in one fold.

A row may have an `arm` (its values under `sweep`), a `family` (its group in a paper's table) and a
`panel` (its ablation). The matrix scores every encoder at every stride. An index lists a data set's
videos with their splits.
"""

import copy
import math
import re
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from itertools import count, takewhile
from pathlib import Path
from typing import Any, Self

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
from endostride.report.summary import ADDRESS_COLUMNS, AGAINST_COLUMNS, against_columns
from endostride.report.wording import joined
from endostride.study.address import Address, Comparison, column, matrix_protocol, terms
from endostride.study.record import Entry, StudyRecord
from endostride.tasks.task import Task

_UNDEFINED = Interval(math.nan, math.nan, note="the score is undefined")
_LEFT_OUT = (
    "Warnings that name videos or files are left out. To read them, set report.pixels: true."
)


class Results:
    """Looks up a study's numbers by their `Address`, and says what to call things.

    `address(line, column)` names the score where a line and a column of a table meet.
    """

    def __init__(self, study: StudyRecord) -> None:
        self.study = study
        self.config = study.config
        self.folder = paths.FOLDER[study.rule]
        self.strides = list(study.strides)
        self._read_index = cache(DatasetIndex.read)
        self.indices = {name: self.index_of(task) for name, task in study.tasks.items()}
        """The data of each task."""
        self.synthetic = any(index.synthetic for index in self.indices.values())
        self._table = _read(self.folder / "metrics.csv")
        self._positions = self._table.groupby(ADDRESS_COLUMNS, sort=False).indices
        # A report looks up thousands of numbers, and pandas is slow to select a few rows.
        self._columns = {name: values.to_numpy() for name, values in self._table.items()}
        self.metrics = self._table[self._table["layer"] == ""]
        """The rows of metrics.csv, but for those of single blocks."""
        self.external = ""
        self.fold = ""

    def index_of(self, task: Task) -> DatasetIndex:
        """Returns the data of a task as one of the entries has it: in its fold, at its size."""
        return self._read_index(task.index)

    def noun_of(self, task: str) -> str:
        """Returns what `noun` does, for the data of one task."""
        return patient_noun(self.study, self.indices[task], self.external)

    def within(self, external: str = "", fold: str = "") -> Self:
        """Returns the same results, whose addresses are of an external data set or of one fold."""
        scoped = copy.copy(self)
        scoped.external = external
        scoped.fold = fold
        return scoped

    @property
    def elsewhere(self) -> list[Self]:
        """Returns the results at each site that a fold leaves out, and on each external set."""
        sites = self.study.folds if self.config.split.folds == "site" else ()
        datasets = dict.fromkeys(entry.cell.external for entry in self.study.entries)
        at_sites = [self.within(fold=site) for site in sites]
        return at_sites + [self.within(external=name) for name in datasets if name]

    # Lines and columns

    @cached_property
    def lines(self) -> list[Address]:
        """Returns each encoder at its pre-training stride; or if it has none, at each stride.

        Ablations are left out.
        """
        by_stride = any(task.cells_have_stride for task in self.study.tasks.values())
        strides = self.strides if by_stride else [""]
        lines: list[Address] = []
        for row in self.rows:
            if not row.panel:
                lines += map(row.at, [row.own_stride] if row.own_stride else strides)
        return lines

    @cached_property
    def rows(self) -> list[Address]:
        """Returns the study's encoders."""
        return self.study.rows

    def is_own(self, address: Address) -> bool:
        """Tells whether this is one of the pre-trained encoders that the study is about."""
        return address.row in self.study.own_rows

    @cached_property
    def subjects(self) -> list[Address]:
        """Returns the lines that the study is about: its own encoders, or all if it has none."""
        return [line for line in self.lines if self.is_own(line)] or self.lines

    @cached_property
    def entries(self) -> dict[Address, Entry]:
        """Returns each cell's first entry."""
        return {entry.cell: entry for entry in reversed(self.study.entries)}

    def is_run(self, address: Address) -> bool:
        """Tells whether the study fits this cell at all."""
        entry = self.entries.get(address.cell)
        return bool(entry and entry.scores)

    @cached_property
    def columns(self) -> list[Address]:
        """Returns each task by each probe that was run for it, with the metric that is shown."""
        fitted = (entry for entry in self.study.entries if entry.scores)
        decides = {(entry.cell.task, entry.cell.protocol): entry.decides for entry in fitted}
        return [
            column(name, probe, task.metric if decides[name, probe] else task.ranking_metric)
            for name, task in self.study.tasks.items()
            for probe in self.study.probes
            if (name, probe) in decides
        ]

    @cached_property
    def first_column(self) -> Address:
        """Returns the first task by its first probe, under the primary comparison's metric."""
        task = self.study.first_task
        fallback = column(task.name, next(iter(self.study.probes)), task.metric)
        first = next((found for found in self.columns if found.task == task.name), fallback)
        if self.primary:
            return first.by(self.primary.first.metric)
        return first.by(task.target_kind.ranking_metric or first.metric)

    @cached_property
    def shown_columns(self) -> list[Address]:
        """Returns `columns`, led by `first_column` if that has a score."""
        if not self.has(self.address(self.subjects[0], self.first_column)):
            return self.columns
        return list(dict.fromkeys([self.first_column, *self.columns]))

    def address(self, line: Address, column: Address) -> Address:
        """Returns the address of the score where a line and a column meet."""
        # A diagnostic's task, such as the site, is on the samples of the first.
        task = self.study.tasks.get(column.task, self.study.first_task)
        return line._replace(
            eval_stride=line.eval_stride if task.cells_have_stride else "",
            task=column.task,
            protocol=column.protocol,
            metric=column.metric,
            external=self.external,
            fold=self.fold,
        )

    @property
    def primary(self) -> Comparison | None:
        """Returns the one difference that the study sets out to test, if it has one."""
        return self.study.primary

    @property
    def headline(self) -> Address:
        """Returns the first side of the primary comparison; or without one, the first score."""
        if self.primary:
            return self.primary.first._replace(external=self.external, fold=self.fold)
        return self.address(self.subjects[0], self.first_column)

    # Numbers

    def has(self, address: Address) -> bool:
        """Tells whether metrics.csv has a row for that number."""
        return address in self._positions

    def runs(self, address: Address) -> pd.DataFrame:
        """Returns a number's rows of metrics.csv: one for each seed, and each draw of labels."""
        return self._table.iloc[self._positions.get(address, [])]

    def _of_runs(self, address: Address, name: str) -> np.ndarray:
        """Returns the column with that name of `runs(address)`."""
        return self._columns[name][self._positions.get(address, [])]

    def terms(self, address: Address) -> dict[Address, float]:
        """Returns the measured scores that add up to `address`, each with its weight.

        That is `address` itself, unless it combines two strides of the matrix, as their mean does.
        """
        return terms(address, self.config.compared_strides)

    def values(self, address: Address) -> np.ndarray:
        """Returns a number's value in each run. It is a single NaN if there is none."""
        total = np.zeros(1)
        for term, weight in self.terms(address).items():
            values = self._of_runs(term, "value")
            total = total + weight * (values if len(values) else np.nan)
        return total

    def mean(self, address: Address) -> float:
        """Returns a number's mean over its runs."""
        return float(self.values(address).mean())

    def notes(self, address: Address) -> list[str]:
        """Returns what its runs note about a number, such as why it is undefined."""
        notes = (note for term in self.terms(address) for note in self._of_runs(term, "note"))
        return list(dict.fromkeys(filter(None, notes)))

    def counts(self, addresses: Iterable[Address], what: str = "patients") -> set[int]:
        """Returns how many `patients` or `clips` each of these numbers rests on. 0 is left out."""
        found = set()
        for address in addresses:
            for term in self.terms(address):
                found |= set(self._of_runs(term, what).tolist())
        return found - {0}

    @property
    def test_patients(self) -> int:
        """Returns how many patients have a labelled sample in the score of the `headline`."""
        return max(self.counts([self.headline]), default=0)

    def is_diagnostic(self, address: Address) -> bool:
        """Tells whether a number only checks the study, and is none of its results."""
        return "diagnostic" in self._columns and any(self._of_runs(address, "diagnostic"))

    def layers(self, address: Address) -> list[Address]:
        """Returns the same number from each block, if the blocks were probed."""
        by_depth = (address._replace(layer=str(depth)) for depth in count(1))
        return list(takewhile(self.has, by_depth))

    def metric(self, address: Address) -> Metric | None:
        """Returns the metric of a score. A diagnostic or a fact about a fit has none."""
        task = self.study.tasks.get(address.task)
        return metric_named(address.metric, task.kind) if task else None

    def trivial(self, address: Address) -> float:
        """Returns what no skill, such as a constant answer, would score; or NaN if unknown."""
        metric = self.metric(address)
        reference = metric.reference if metric else None
        if isinstance(reference, str):
            return self.mean(address.by(reference))
        return math.nan if reference is None else reference

    def lead(self, address: Address, over: float) -> float:
        """Returns by how much a score is better than `over`, whichever way its metric runs."""
        metric = self.metric(address)
        sign = -1 if metric and not metric.higher_is_better else 1
        return sign * (self.mean(address) - over)

    def is_no_better(self, address: Address, than: float) -> bool:
        """Tells whether a score fails to beat `than`. It is False if either is undefined."""
        return self.lead(address, than) <= 1e-12

    def beats_constant(self, address: Address) -> bool:
        """Tells whether a score is clearly better than a constant answer's.

        It judges by the paired interval; or where there is none, by the score alone. It is True if
        either score is undefined.
        """
        if self.is_no_better(address, self.trivial(address)):
            return False
        return not self.interval(address).lead_low <= 0

    def predictions(self, address: Address) -> list[pd.DataFrame]:
        """Returns each run's predictions on the scored split; none if nothing could be fitted."""
        tables = []
        for run in self.runs(address).query("predictions != ''").itertuples():
            table = read_predictions(run.predictions)
            tables.append(table[table["split"] == run.split])
        return tables

    @cached_property
    def fit_record(self) -> pd.DataFrame:
        """Returns the rows of metrics.csv on what each fit chose on val, each with its `cell`."""
        rows = self.metrics.query("split == 'val' and fraction == 1 and panel == ''")
        cells = [Address(*fields).cell for fields in rows[ADDRESS_COLUMNS].to_numpy()]
        return rows.assign(cell=pd.Series(cells, rows.index, dtype=object))

    # Intervals and differences

    @cached_property
    def _intervals(self) -> dict[tuple[Any, ...], Interval]:
        return _intervals_by(_read(self.folder / "intervals.csv"), ADDRESS_COLUMNS)

    @cached_property
    def _differences(self) -> dict[tuple[Any, ...], Interval]:
        table = _read(self.folder / "differences.csv")
        table = table.assign(against_protocol=table.get("against_protocol", table["protocol"]))
        table = table.assign(**{name: "" for name in AGAINST_COLUMNS if name not in table})
        return _intervals_by(table, [*ADDRESS_COLUMNS, *AGAINST_COLUMNS])

    @cached_property
    def _against(self) -> dict[tuple[Address, Address], Address]:
        """Returns the cell that a cell is compared with, by that first cell and the other's row."""
        return {(pair.first, pair.second.row): pair.second for pair in self.study.comparisons}

    def against(self, address: Address, other: Address) -> Address | None:
        """Returns the number of `other`'s encoder that `address` is compared with, if any."""
        cell = self._against.get((address.cell, other.row))
        return address.in_cell(cell) if cell else None

    def interval(self, address: Address) -> Interval:
        """Returns a score's 95 % interval."""
        return self._intervals.get(address, _UNDEFINED)

    def difference(self, first: Address, second: Address | None) -> Interval:
        """Returns the paired difference `first` minus `second`, with its interval."""
        if not second:
            return _UNDEFINED
        return self._differences.get((*first, *against_columns(second).values()), _UNDEFINED)

    # Names

    def shown(self, name: str) -> str:
        """Returns what to call a data set, an encoder or a task."""
        given = self.config.report.shown(name)
        task = self.study.tasks.get(name)
        return task.title if task and task.title and given == name else given

    @property
    def noun(self) -> str:
        """Returns "patient"; or "video", "image" or "case", where the data name no patients."""
        nouns = set(map(self.noun_of, self.indices))
        return nouns.pop() if len(nouns) == 1 else "case"

    def data_name(self, *tasks: str) -> str:
        """Returns the names of the data sets of these tasks, or of all."""
        names = []
        for task in tasks or self.indices:
            index = self.indices[task]
            names.append(self.shown(index.name) + (" (synthetic data)" if index.synthetic else ""))
        return joined(dict.fromkeys(names))

    def name_parts(self, line: Address, with_stride: bool = True) -> list[str]:
        """Returns an encoder's name, and then all that tells this line from its other ones."""
        name = self.config.report.shown(line.encoder)
        if name == line.encoder and self.is_own(line):
            name = self.study.titles.get(name, name)
        parts = [name]
        for setting in line.arm.replace("pretrain.", "").split(", "):
            if setting and setting != f"objective={line.encoder}":
                parts.append(setting)
        if self.is_in_two_families(line):
            parts.append(line.family)
        if len(self.strides) > 1:
            if line.stride and (with_stride or not line.own_stride):
                parts.append(f"stride {line.stride}")
            if with_stride and line.eval_stride and not line.own_stride:
                parts.append(f"at stride {line.eval_stride}")
        return parts

    def name(self, line: Address, with_stride: bool = True) -> str:
        """Returns the name of a line, or of a row."""
        return ", ".join(self.name_parts(line, with_stride))

    def is_in_two_families(self, row: Address) -> bool:
        """Tells whether the same encoder is also a row of another family, such as "frozen"."""
        namesakes = (
            other for other in self.rows if (other.encoder, other.panel) == (row.encoder, row.panel)
        )
        return any(other.family != row.family for other in namesakes)

    def probe_title(self, protocol: str) -> str:
        """Returns what to call a protocol's probe, in the matrix or outside it."""
        probes = self.study.probes
        in_matrix = {matrix_protocol(name): title for name, title in probes.items()}
        return (in_matrix | probes).get(protocol, protocol)

    def metric_title(self, address: Address) -> str:
        """Returns what to call the metric of a score."""
        metric = self.metric(address)
        return metric.title if metric else address.metric

    def score_title(self, address: Address) -> str:
        """Returns a score's task and metric in words, such as "polyp AUROC"."""
        return f"{self.shown(address.task)} {self.metric_title(address)}"

    @cached_property
    def _video_numbers(self) -> dict[str, int]:
        names = (video.name for index in self.indices.values() for video in index.videos)
        return {name: number for number, name in enumerate(dict.fromkeys(names), 1)}

    def video_name(self, name: str) -> str:
        """Returns a video's name; or in a report without pixels, its row in videos.csv."""
        # A video is often named after its patient.
        return name if self.config.report.pixels else f"video {self._video_numbers[name]}"

    # Warnings

    @cached_property
    def _names(self) -> set[str]:
        """Returns the names of all videos and patients."""
        videos = [video for index in self.indices.values() for video in index.videos]
        return {name for video in videos for name in (video.name, video.patient)}

    def _is_private(self, text: str) -> bool:
        """Tells whether `text` holds a path or one of those names, which `report.pixels` allows."""
        if self.config.report.pixels:
            return False
        held = (re.escape(name) for name in self._names if name in text)
        return "/" in text or any(re.search(rf"(?<!\w){name}(?!\w)", text) for name in held)

    @cached_property
    def _unknown_patients(self) -> list[str]:
        examples = {
            video.dataset or index.name: video
            for index in self.indices.values()
            for video in index.videos
        }
        scored = (name for name in self.study.without_patients if name in examples)
        return [unknown_patients(self.shown(name), examples[name]) for name in scored]

    @property
    def caveats(self) -> list[str]:
        """Returns what every table of scores has to say about the data and the encoders."""
        of_data = []
        for index in self.indices.values():
            for caveat in index.caveats:
                # A caveat lists its files after a colon.
                is_private = self._is_private(caveat)
                of_data.append(f"{caveat.partition(': ')[0]}." if is_private else caveat)
        return list(dict.fromkeys([*of_data, *self._unknown_patients, *self.study.caveats]))

    @property
    def warnings(self) -> list[str]:
        """Returns what the planning, the reading of data and the import of models warned of."""
        of_data = [warning for index in self.indices.values() for warning in index.warnings]
        # These name videos and paths freely, so they can only go whole.
        warnings = [
            _LEFT_OUT if self._is_private(warning) else warning
            for warning in (*self.study.warnings, *of_data)
        ]
        for row, folders in self.study.encoders().items():
            card = read_card(next(iter(folders)))
            warnings += [f"{self.shown(row.encoder)}: {guess}" for guess in card.guesses]
        nameless = [] if self.config.report.pixels else self._unknown_patients
        return list(dict.fromkeys([*nameless, *warnings]))


def _read(path: Path) -> pd.DataFrame:
    """Reads a CSV file of scores, and adds the columns of an address that it has no use for."""
    table = read_results(path).rename(columns={"frames": "clips"})
    if "step" in table:  # Only the figure `training` shows checkpoints.
        table = table[table["step"].isna()].reset_index(drop=True)
    if "dataset" in table:
        table["external"] = table["dataset"].where(table["split"] == "external", "")
    absent = {name: empty for name, empty in Address()._asdict().items() if name not in table}
    return table.assign(**absent).fillna({"fraction": 1})


def _intervals_by(table: pd.DataFrame, columns: Sequence[str]) -> dict[tuple[Any, ...], Interval]:
    """Returns each row of `table` as an `Interval`, by its values in `columns`."""
    keys = table[list(columns)].itertuples(index=False, name=None)
    values = table.reindex(columns=Interval._fields).itertuples(index=False, name=None)
    return {key: Interval(*value) for key, value in zip(keys, values, strict=True)}
