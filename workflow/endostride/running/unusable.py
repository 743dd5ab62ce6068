"""Tells a study's jobs which videos to list in unusable.csv, and sums that file up after a run.

An index is the file that lists a data set's videos at one size of frame. A final job writes tables,
figures or pages.
"""

import csv
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from endostride.formats.unusable import DETECTOR_VERSION, shares_in_words
from endostride.jobs.identity import digest
from endostride.jobs.records import FinalJob
from endostride.report.wording import counted
from endostride.study.data import DataPlan

_MOST_VIDEOS_NAMED = 8


def with_every_video(job: FinalJob, data: Sequence[DataPlan]) -> FinalJob:
    """Returns the job with the indices of all whole frames, if it writes unusable.csv.

    Those include the archives, which no task reads. The largest frames come first.
    """
    if "write_unusable" not in job.steps:
        return job
    whole = sorted((part for part in data if not part.request.crops), key=lambda part: -part.size)
    indices = tuple(dict.fromkeys(part.index.output for part in whole))
    awaited = tuple(dict.fromkeys((*job.inputs["index"], *indices)))
    changes = {
        "inputs": job.inputs | {"index": awaited, "whole_frames": indices},
        "revision": digest("unusable", DETECTOR_VERSION, indices=indices),
    }
    return job.model_copy(update=changes)


def summary_of(table: Path) -> str:
    """Returns how much of each video is unusable, the worst first; or "" if nothing is."""
    shares: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    # Not with pandas, whose import would slow down a run that has nothing to do.
    with table.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            shares[row["video"]][row["reason"]] += float(row["share"])
    if not shares:
        return ""
    worst_first = sorted(shares, key=lambda video: -sum(shares[video].values()))
    lines = [f"Unusable stretches in {counted(len(shares), 'video')}, listed in {table.resolve()}:"]
    for video in worst_first[:_MOST_VIDEOS_NAMED]:
        lines.append(f"  {video}: {shares_in_words(shares[video])}")
    if others := worst_first[_MOST_VIDEOS_NAMED:]:
        lines.append(f"  and {len(others):,} more")
    return "\n".join(lines)
