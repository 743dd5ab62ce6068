"""The EndoSSL study's scores: gathered into CSV files, and read back from them."""

import math
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from endostride.formats.dataset import DatasetIndex
from endostride.formats.phase_files import write_phases
from endostride.formats.results import read_results
from endostride.formats.scores import read_predictions, read_scores
from endostride.metrics.intervals import Interval, Sample, by_seed, score_interval
from endostride.plan import paths
from endostride.plan.identity import slug
from endostride.plan.jobs import Entry, MsnStudyJob

_WHO = ["family", "encoder", "panel", "task"]
_NUMBER = [*_WHO, "protocol", "split", "metric"]
_METRICS_COLUMNS = [
    *("encoder", "family", "panel", "seed", "task", "protocol", "fraction", "draw", "split"),
    *("metric", "value", "predictions", "note", "frames", "patients", "dataset", "synthetic"),
]
_COLUMNS = {
    paths.MSN_METRICS: _METRICS_COLUMNS,
    paths.MSN_INTERVALS: [*_NUMBER, "synthetic", *Interval._fields],
    paths.MSN_TRIALS: [*_METRICS_COLUMNS[:9], "trial", "f_f1", "note", "synthetic"],
}


def gather(study: MsnStudyJob) -> dict[Path, pd.DataFrame]:
    """metrics.csv, intervals.csv and trials.csv."""
    indices = {task: DatasetIndex.read(path) for task, path in study.indices.items()}
    parts = []
    for entry in study.entries:
        index = indices[entry.task]
        who = entry.model_dump(include={*_WHO, "seed"}) | {
            "dataset": index.name,
            "synthetic": index.synthetic,
        }
        parts += [read_scores(path).assign(**who) for path in entry.scores]
    if not parts:
        return {path: pd.DataFrame(columns=columns) for path, columns in _COLUMNS.items()}
    scores = pd.concat(parts, ignore_index=True).rename(columns={"clips": "frames"})
    scores[["fraction", "draw"]] = scores["subset"].str.rsplit("-", n=1, expand=True).map(float)
    scores["draw"] = scores["draw"].astype(int)
    is_trial = scores["trial"] != ""
    trials = scores[is_trial].assign(f_f1=scores["value"])
    intervals = []
    with_replicates = scores[(scores["replicates"].map(len) > 0) & (scores["fraction"] == 1)]
    for key, rows in with_replicates.groupby([*_NUMBER, "synthetic"], sort=False):
        patients = int(rows["patients"].min())
        seeded = len(rows) == len(study.config.msn.seeds)
        replicates = by_seed(rows["replicates"].tolist())
        sample = Sample(rows["value"].to_numpy(), replicates, patients, patients, seeded)
        intervals.append((*key, *score_interval(sample, study.config.statistics.min_patients)))
    return {
        paths.MSN_METRICS: scores.loc[~is_trial, _METRICS_COLUMNS],
        paths.MSN_INTERVALS: pd.DataFrame(intervals, columns=_COLUMNS[paths.MSN_INTERVALS]),
        paths.MSN_TRIALS: trials[_COLUMNS[paths.MSN_TRIALS]],
    }


class MsnResults:
    def __init__(self, study: MsnStudyJob) -> None:
        self.study, self.settings = study, study.config.msn
        self.indices = {task: DatasetIndex.read(path) for task, path in study.indices.items()}
        self.metrics = read_results(paths.MSN_METRICS)
        self.synthetic = any(index.synthetic for index in self.indices.values())

    def entries(self, panel: str = "", task: str | None = None) -> list[Entry]:
        """Those of the first seed, which stand for all seeds."""
        first = self.settings.seeds[0]
        return [
            e
            for e in self.study.entries
            if (e.panel, e.seed) == (panel, first) and task in (None, e.task)
        ]

    @staticmethod
    def _select(table: pd.DataFrame, entry: Entry, protocol: str, metric: str) -> pd.DataFrame:
        wanted = entry.model_dump(include=set(_WHO)) | {"protocol": protocol, "metric": metric}
        return table[np.all([table[name] == value for name, value in wanted.items()], axis=0)]

    def rows(
        self, entry: Entry, protocol: str, metric: str, low_shot: bool = False
    ) -> pd.DataFrame:
        """One for each seed; or with `low_shot`, for each of the first seed's subsets."""
        rows = self._select(self.metrics, entry, protocol, metric)
        return rows[rows["seed"] == str(entry.seed) if low_shot else rows["fraction"] == 1]

    def values(self, entry: Entry, protocol: str, metric: str) -> np.ndarray:
        return self.rows(entry, protocol, metric)["value"].to_numpy()

    def predictions(self, entry: Entry, protocol: str) -> pd.DataFrame | None:
        """Of the first seed."""
        files = self.rows(entry, protocol, "f_f1")["predictions"]
        return read_predictions(files.iloc[0]) if len(files) else None

    @cached_property
    def _intervals(self) -> pd.DataFrame:
        return read_results(paths.MSN_INTERVALS)

    def interval(self, entry: Entry, protocol: str, metric: str) -> Interval:
        rows = self._select(self._intervals, entry, protocol, metric)[list(Interval._fields)]
        return Interval(*rows.iloc[0]) if len(rows) else Interval(math.nan, math.nan)

    def data_name(self, *tasks: str) -> str:
        indices = [self.indices[task] for task in tasks or self.indices]
        return " and ".join(
            dict.fromkeys(i.name + " (synthetic data)" * i.synthetic for i in indices)
        )


def export_phases(results: MsnResults, folder: Path) -> None:
    """Each row's test predictions in Cholec80's format, and the truth beside them."""
    chosen = results.metrics.query(
        "task == 'phases' and panel == '' and fraction == 1 and metric == 'f_f1'"
    )
    names = list(dict.fromkeys(zip(chosen["family"], chosen["encoder"], strict=True)))
    for row in chosen.itertuples():
        number = names.index((row.family, row.encoder)) + 1
        run = folder / f"{number}-{slug(row.encoder)}" / f"{row.protocol}-seed{row.seed}"
        videos = read_predictions(row.predictions).dropna(subset="target").groupby("video")
        files = _file_names(list(videos.groups))
        for video, frames in videos:
            for place, column in ((run, "predicted"), (folder / "truth", "target")):
                write_phases(place / files[video], frames["frame"], frames[column])


def _file_names(videos: list[str]) -> dict[str, str]:
    plain = [slug(video) for video in videos]
    clash = len({name.lower() for name in plain}) < len(plain)
    return {
        v: f"{name}{f'-{n}' * clash}-phase.txt"
        for n, (v, name) in enumerate(zip(videos, plain, strict=True))
    }
