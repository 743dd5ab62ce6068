"""From every encoder's scores to metrics.csv, intervals.csv and differences.csv."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from endostride.config.schema import Config
from endostride.formats.dataset import DatasetIndex
from endostride.formats.scores import read_scores
from endostride.metrics.intervals import Sample, by_seed, difference_interval, score_interval
from endostride.plan.jobs import StudyJob

OURS = "videomae"
_METRICS_COLUMNS = [
    *("encoder", "stride", "seed", "eval_stride", "task", "protocol", "split", "metric", "value"),
    *("predictions", "note", "clips", "patients", "diagnostic", "dataset", "synthetic"),
]


class Key(NamedTuple):
    """One number, over its seeds. All parts are text, and a baseline's stride is empty."""

    encoder: str
    stride: str
    eval_stride: str
    task: str
    protocol: str
    metric: str


class Comparison(NamedTuple):
    key: Key
    against: Key


def as_text(value: int | str | None) -> str:
    return "" if value is None else str(value)


def gather_scores(study: StudyJob, index: DatasetIndex) -> pd.DataFrame:
    parts = [
        read_scores(path).assign(
            encoder=cell.encoder,
            stride=as_text(cell.stride),
            seed=as_text(cell.seed),
            diagnostic=rule == "evaluate_controls",
        )
        for cell in study.cells
        for rule, path in cell.scores.items()
    ]
    return pd.concat(parts, ignore_index=True).assign(dataset=index.name, synthetic=index.synthetic)


def metrics_table(scores: pd.DataFrame) -> pd.DataFrame:
    return scores[_METRICS_COLUMNS]


def samples_of(scores: pd.DataFrame) -> dict[Key, Sample]:
    """The numbers that have replicates, with all their seeds in the study's order."""
    samples = {}
    for key, rows in scores.groupby(list(Key._fields), sort=False):
        if not rows["replicates"].map(len).any():
            continue
        samples[Key(*key)] = Sample(
            rows["value"].to_numpy(),
            by_seed(rows["replicates"].tolist()),
            int(rows["patients"].min()),
            int(rows["informative"].min()),
            seeded=bool(rows["seed"].iloc[0]),
        )
    return samples


def intervals_table(samples: dict[Key, Sample], config: Config) -> pd.DataFrame:
    rows = [
        (*key, len(sample.values), *score_interval(sample, config.statistics.min_patients))
        for key, sample in samples.items()
    ]
    return pd.DataFrame(rows, columns=[*Key._fields, "seeds", "mean", "sd", "low", "high", "note"])


def stride_comparison(key: Key, config: Config) -> Comparison:
    """Against the reference stride: in the same column of the matrix, else at its own stride."""
    reference = str(config.compared_strides[0])
    column = key.eval_stride if key.protocol.startswith("matrix") else reference
    return Comparison(key, key._replace(stride=reference, eval_stride=column))


def primary_comparison(config: Config) -> Comparison:
    other = str(config.compared_strides[1])
    protocol, column = "linear", other
    if config.evaluate.matrix:
        protocol, column = "matrix", str(config.primary_eval_stride)
    key = Key(OURS, other, column, "polyp", protocol, config.statistics.primary.metric)
    return stride_comparison(key, config)


def _comparisons(key: Key, config: Config) -> Iterator[Comparison]:
    if key.stride != str(config.compared_strides[0]):
        yield stride_comparison(key, config)
    for baseline in config.baselines:
        yield Comparison(key, key._replace(encoder=baseline, stride=""))


def differences_table(samples: dict[Key, Sample], config: Config) -> pd.DataFrame:
    rows = []
    for key in samples:
        for pair in _comparisons(key, config) if key.encoder == OURS else ():
            if other := samples.get(pair.against):
                interval = difference_interval(samples[key], other, config.statistics.min_patients)
                primary = pair == primary_comparison(config)
                rows.append((*key, *pair.against[:2], primary, *interval))
    columns = ["against", "against_stride", "primary", "mean", "sd", "low", "high", "note"]
    return pd.DataFrame(rows, columns=[*Key._fields, *columns])


def videos_table(index: DatasetIndex) -> pd.DataFrame:
    shown = {"patient", "site", "split", "frames", "fps", "labelled_frames", "polyp_frames"}
    return pd.DataFrame({"video": v.name, **v.model_dump(include=shown)} for v in index.videos)
