"""Reads a finished study as data frames.

An entry is the study's record of one result: its encoder, task, probe, seed and fold, and where its
files are. Those paths are relative to the study's folder, so files are read from within it.
"""

import warnings
from collections.abc import Sequence
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd

from endostride.errors import StudyError, listed, suggest
from endostride.formats.results import read_results
from endostride.formats.scores import read_outcomes
from endostride.jobs import paths
from endostride.report.fits import read_fit
from endostride.running.inspection import is_current
from endostride.running.outdated import edited_since_the_run, is_of_the_last_run
from endostride.running.plans import started_studies
from endostride.study.choosing import PROPERTIES, matching
from endostride.study.record import Entry
from endostride.tasks.samples import Samples, load_samples
from endostride.tasks.task import Task

Stride = int | str | None


class OpenStudy:
    """The metrics, predictions and embeddings of a finished study.

    Its methods take the names that Table 1 and metrics.csv use. `stride` is that of pre-training;
    or for an encoder that has none, that of the clips.
    """

    def __init__(self, folder: str | Path, study: str | None = None) -> None:
        """Opens the study in `folder`, which may also be its results folder."""
        self.folder = Path(folder).expanduser().resolve()
        if self.folder.name == paths.RESULTS.name and not (self.folder / paths.RESULTS).exists():
            self.folder = self.folder.parent
        if not (self.folder / paths.JOBS).is_dir():
            raise StudyError(f"No study has been run in {self.folder}. Check the path.")
        with chdir(self.folder):
            found = {record.rule: record for record in started_studies()}
        if not found:
            raise StudyError(f"The study in {self.folder} has lost its record. Run it again.")
        if study and study not in found:
            raise StudyError(f"{self.folder} has no study '{study}'. {suggest(study, list(found))}")
        self._study = found[study or next(iter(found))]
        with chdir(self.folder):
            edited = edited_since_the_run(self._study)
        if edited:
            warnings.warn(
                f"The labels or the rows of {listed(edited)} have changed since the study in "
                f"{self.folder} was run. These are the results from before. Run it again.",
                stacklevel=3,
            )
        self._entries = [entry for entry in self._study.entries if _is_main_result(entry)]

    def _summary(self, name: str) -> pd.DataFrame:
        """Reads one of the study's CSV files, unless it is from before the last change."""
        path = self.folder / paths.FOLDER[self._study.rule] / f"{name}.csv"
        if not path.exists():
            raise StudyError(f"{path} is not there yet. See endostride status.")
        with chdir(self.folder):
            if not is_of_the_last_run(self._study):
                raise StudyError(
                    f"{path} is from before the last change to this study. Finish the run with "
                    "endostride run. For the earlier scores, read that file with pandas."
                )
        return _with_numeric_seeds(read_results(path))

    @property
    def metrics(self) -> pd.DataFrame:
        """Returns metrics.csv, which has a row for each number and seed."""
        return self._summary("metrics")

    @property
    def intervals(self) -> pd.DataFrame:
        """Returns intervals.csv, which has the scores' confidence intervals."""
        return self._summary("intervals")

    @property
    def differences(self) -> pd.DataFrame:
        """Returns differences.csv, which has the comparisons between scores."""
        return self._summary("differences")

    def predictions(
        self,
        encoder: str | None = None,
        *,
        task: str | None = None,
        probe: str | None = None,
        stride: Stride = None,
        seed: int | None = None,
        arm: str | None = None,
        eval_stride: Stride = None,
    ) -> pd.DataFrame:
        """Returns a row for each labelled held-out sample, of one task by one probe.

        The task and the probe are by default the first. Encoders, strides and seeds that are not
        named are all included, and columns tell them apart.
        """
        entries = matching(self._entries, encoder=encoder, task=task, probe=probe, arm=arm)
        entries = matching(entries, task=entries[0].cell.task, probe=entries[0].cell.protocol)
        point = self._study.config.evaluate.operating_point
        parts = []
        with chdir(self.folder):
            for entry in matching(entries, stride=stride, seed=seed, eval_stride=eval_stride):
                assert entry.scores
                fit = read_fit(entry, read_outcomes(entry.scores)[entry.part], point)
                if fit.table is None or not fit.outcome.fitted:
                    raise StudyError(
                        f"{entry.cell.row.encoder} has no predictions: {fit.outcome.note}."
                    )
                parts.append(_with_names(entry, fit.table, "task", "probe"))
        return pd.concat(parts, ignore_index=True)

    def embeddings(
        self,
        encoder: str | None = None,
        stride: Stride = None,
        seed: int | None = None,
        *,
        arm: str | None = None,
        eval_stride: Stride = None,
        fold: int | str | None = None,
        task: str | None = None,
    ) -> pd.DataFrame:
        """Returns one encoder's embeddings, with a row for each sample of every split.

        There is a column for each task's label, and `embedding`, which is float32 [D]. Where an
        argument is left out, the first match is taken.
        """
        stored = [entry for entry in self._entries if entry.features]
        if not stored:
            raise StudyError(f"The study in {self.folder} stores no embeddings.")
        entries = matching(
            stored,
            encoder=encoder,
            stride=stride,
            seed=seed,
            arm=arm,
            fold=fold,
            eval_stride=eval_stride,
        )
        # The main table's entries come before those of the stride matrix.
        entries = sorted(entries, key=lambda entry: entry.in_matrix)
        entry = matching(entries, task=task)[0]
        assert entry.features and entry.encoder and entry.sampling
        with chdir(self.folder):
            if not is_current(entry.features, entry.encoder):
                raise StudyError(
                    f"{entry.features} is missing or out of date. Run the study first."
                )
            samples = load_samples(entry.task, entry.sampling, entry.features)
            sharing_features = [other for other in entries if other.features == entry.features]
            table = _with_labels(samples, sharing_features)
        return _with_names(entry, table.assign(fold=entry.fold, embedding=list(samples.vectors)))


def _is_main_result(entry: Entry) -> bool:
    """Tells whether an entry is scored on all labels, and is no diagnostic, external or panel."""
    if not entry.scores or entry.diagnostic or entry.cell.external or entry.cell.panel:
        return False
    return entry.cell.fraction == 1


def _with_names(entry: Entry, table: pd.DataFrame, *more: str) -> pd.DataFrame:
    """Returns `table` behind columns that name the entry's encoder, and `more` of `PROPERTIES`."""
    names = ("encoder", "arm", "stride", "eval_stride", "seed", *more)
    naming = pd.DataFrame({name: PROPERTIES[name](entry) for name in names}, table.index)
    return _with_numeric_seeds(pd.concat([naming, table], axis=1))


def _with_numeric_seeds(table: pd.DataFrame) -> pd.DataFrame:
    if "seed" not in table:
        return table
    return table.assign(seed=pd.to_numeric(table["seed"]).astype("Int64"))


def _with_labels(samples: Samples, entries: Sequence[Entry]) -> pd.DataFrame:
    """Returns the table of `samples` with the labels of each task that `entries` are about."""
    table = samples.table.copy()
    first_of_task = {entry.task.name: entry for entry in reversed(entries)}
    for entry in first_of_task.values():
        assert entry.sampling
        task = entry.task
        is_finer_than_samples = samples.task.level == "video" and task.level != "video"
        if not task.labels.columns or is_finer_than_samples:
            continue
        labelled = load_samples(task, entry.sampling)
        if set(labelled.stores.values()).isdisjoint(samples.stores.values()):
            continue  # It is of another data set, whose videos may well have the same names.
        columns = {}
        for name, values in _label_columns(task, labelled).items():
            is_taken = name in samples.table or name in PROPERTIES
            column = f"{name}_label" if is_taken else name
            if column not in table:
                columns[column] = values
        keys = ["video"] if task.level == "video" else ["video", "centre"]
        table = table.merge(labelled.table[keys].assign(**columns), how="left", on=keys)
    return table


def _label_columns(task: Task, samples: Samples) -> dict[str, np.ndarray | pd.Categorical]:
    """Returns the samples' labels by column: one column, or one for each of several labels."""
    if samples.kind.has_several_labels:
        return dict(zip(samples.classes, samples.target.T, strict=True))
    if task.labels.classes and samples.kind.has_classes:
        codes = np.nan_to_num(samples.target, nan=-1).astype(int)
        classes = pd.Categorical.from_codes(codes, samples.classes, samples.kind.is_ordered)
        return {task.name: classes}
    return {task.name: samples.target}
