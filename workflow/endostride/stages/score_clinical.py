"""Alarms, and scores by video, site and polyp, from the stored predictions."""

from pathlib import Path

import pandas as pd

from endostride.formats.results import read_results, write_results
from endostride.formats.scores import read_predictions
from endostride.plan import paths
from endostride.plan.jobs import stride_study_of
from endostride.protocols.clinical import WatchedVideo, clinical_scores, distance_scores
from endostride.report.results import Results
from endostride.report.review_tables import clinical_table
from endostride.report.table import save_table
from endostride.stages.launch import Allocation

_WHICH = ["encoder", "stride", "seed", "eval_stride", "protocol"]
_BREAKDOWN = [*_WHICH, "by", "group", "metric", "value", "note"]
_POLYPS = [
    *_WHICH,
    *("video", "polyp", "size_mm", "histology", "first_seen_seconds", "frames"),
    *("detected", "seconds_to_detection"),
]


def run(file: Path, allocation: Allocation) -> None:
    results = Results(stride_study_of(file))
    videos = [WatchedVideo.load(video) for video in results.index.videos if video.split == "test"]
    sources = results.metrics.query(
        "task == 'polyp' and protocol in ('linear', 'mahalanobis') and predictions != ''"
    ).drop_duplicates("predictions")
    breakdown, polyps = [], []
    for which in sources.to_dict("records"):
        predictions = read_predictions(which["predictions"])
        if which["protocol"] == "linear":
            scores, found = clinical_scores(predictions, videos, results.config.evaluate.hop)
            polyps += [which | row for row in found]
        else:
            scores = distance_scores(predictions, videos)
        breakdown += [which | row for row in scores]
    for path, rows, columns in (
        (paths.BREAKDOWN, breakdown, _BREAKDOWN),
        (paths.POLYPS, polyps, _POLYPS),
    ):
        write_results(path, pd.DataFrame(rows, columns=[*columns, "synthetic"]))
    save_table(clinical_table(results, read_results(paths.BREAKDOWN)), paths.table("clinical"))
