"""A finished study as data frames."""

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

Stride = int | str | None


class OpenStudy:
    """Arguments are the names in Table 1 and metrics.csv. `stride` is that of pre-training; or for
    an encoder that has none, that of the clips."""

    def __init__(self, folder: str | Path, study: str | None = None) -> None:
        self.folder = Path(folder).expanduser().resolve()
        if self.folder.name == paths.RESULTS.name and not (self.folder / paths.RESULTS).exists():
            self.folder = self.folder.parent
        if not (self.folder / paths.JOBS).is_dir():
            raise StudyError(f"No study has been run in {self.folder}. Check the path.")
        with chdir(self.folder):
            found = {each.rule: each for each in started_studies()}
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
        self._entries = [
            entry
            for entry in self._study.entries
            if entry.scores and not (entry.diagnostic or entry.cell.external or entry.cell.panel)
            if entry.cell.fraction == 1
        ]

    def _summary(self, name: str) -> pd.DataFrame:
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
        """metrics.csv: a row for each number and seed."""
        return self._summary("metrics")

    @property
    def intervals(self) -> pd.DataFrame:
        return self._summary("intervals")

    @property
    def differences(self) -> pd.DataFrame:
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
        """A row for each labelled held-out sample, of one task by one probe (by default the first).

        Encoders, strides and seeds that are not named are all included. Columns tell them apart.
        """
        entries = matching(self._entries, encoder=encoder, task=task, probe=probe, arm=arm)
        entries = matching(entries, task=entries[0].cell.task, probe=entries[0].cell.protocol)
        parts = []
        with chdir(self.folder):
            for entry in matching(entries, stride=stride, seed=seed, eval_stride=eval_stride):
                assert entry.scores
                fit = read_fit(entry, read_outcomes(entry.scores)[entry.part])
                if fit.table is None or not fit.outcome.fitted:
                    raise StudyError(
                        f"{entry.cell.row.encoder} has no predictions: {fit.outcome.note}."
                    )
                parts.append(_named(entry, fit.table, "task", "probe"))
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
        """A row for each sample of every split, with a column for each task's label, and
        `embedding`, float32 [D]. It is always of one encoder: what is not named is the first."""
        stored = [entry for entry in self._entries if entry.features]
        if not stored:
            raise StudyError(f"The study in {self.folder} stores no embeddings.")
        wanted = {"encoder": encoder, "stride": stride, "seed": seed, "arm": arm, "fold": fold}
        entries = matching(stored, **wanted, eval_stride=eval_stride)
        entries = sorted(entries, key=lambda entry: entry.in_matrix)
        entry = matching(entries, task=task)[0]
        assert entry.features and entry.encoder and entry.sampling
        with chdir(self.folder):
            if not is_current(entry.features, entry.encoder):
                raise StudyError(
                    f"{entry.features} is missing or out of date. Run the study first."
                )
            samples = load_samples(entry.task, entry.sampling, entry.features)
            table = _with_labels(samples, [e for e in entries if e.features == entry.features])
        return _named(entry, table.assign(fold=entry.fold, embedding=list(samples.vectors)))


def _named(entry: Entry, table: pd.DataFrame, *more: str) -> pd.DataFrame:
    names = ("encoder", "arm", "stride", "eval_stride", "seed", *more)
    who = pd.DataFrame({name: PROPERTIES[name](entry) for name in names}, table.index)
    return _with_numeric_seeds(pd.concat([who, table], axis=1))


def _with_numeric_seeds(table: pd.DataFrame) -> pd.DataFrame:
    if "seed" not in table:
        return table
    return table.assign(seed=pd.to_numeric(table["seed"]).astype("Int64"))


def _with_labels(samples: Samples, entries: Sequence[Entry]) -> pd.DataFrame:
    table = samples.table.copy()
    for entry in {each.task.name: each for each in reversed(entries)}.values():
        assert entry.sampling
        task, keys = entry.task, ["video"] if entry.task.level == "video" else ["video", "centre"]
        if not task.labels.columns or (samples.task.level == "video" and task.level != "video"):
            continue
        own = load_samples(task, entry.sampling)
        if own.kind.has_several_labels:
            labels = dict(zip(own.classes, own.target.T, strict=True))
        elif task.labels.classes and own.kind.has_classes:
            codes = np.nan_to_num(own.target, nan=-1).astype(int)
            labels = {task.name: pd.Categorical.from_codes(codes, own.classes, own.kind.is_ordered)}
        else:
            labels = {task.name: own.target}
        # A task may be called as a column of ours is.
        labels = {
            f"{n}_label" if n in (*samples.table, *PROPERTIES) else n: v for n, v in labels.items()
        }
        labels = {name: each for name, each in labels.items() if name not in table}
        table = table.merge(own.table[keys].assign(**labels), "left", keys)
    return table
