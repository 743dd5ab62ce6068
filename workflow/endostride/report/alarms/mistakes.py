"""Finds the clips on which the alarms of the first yes/no task go most wrong.

A clip raises an alarm if its score reaches the probe's threshold. A line is an encoder with the
stride of the clips that it is scored on, and `results.subjects` are the lines that the study is
about. An `Address` names a line, or one of its scores. An entry is one planned fit of a probe; it
`decides` if the probe answers yes or no, and does not only rank.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from endostride.data.clips import ClipGrid
from endostride.formats.dataset import IndexedVideo
from endostride.formats.frames import FrameStore
from endostride.probes.thresholds import THRESHOLD
from endostride.progress import moment
from endostride.report.results import Results
from endostride.study.address import Address, column
from endostride.tasks.samples import frame_labels

WORST_SHOWN = 6


class Mistake(NamedTuple):
    """A clip that a probe got wrong."""

    video: IndexedVideo
    positions: np.ndarray
    """[T]: the frames of the clip."""
    telling: int
    """The frame nearest its centre that has the clip's label."""
    time: str
    """The time of that frame, as text."""


def worst_mistakes(results: Results) -> dict[tuple[Address, str], list[Mistake]]:
    """Returns the worst "false alarms" and the worst "missed" clips of each line.

    They are those of the first seed, by the threshold of the alarms. No video has two in one list.
    """
    if not results.study.alarm_tasks:
        return {}
    task = results.study.alarm_tasks[0]
    deciding = {entry.cell.protocol for entry in results.study.entries if entry.decides}
    protocol = next((name for name in results.study.probes if name in deciding), "")
    found = {}
    for line in results.subjects:
        address = results.address(line, column(task.name, protocol, "auroc"))
        seeds = results.predictions(address)
        if not seeds:
            continue
        clips = seeds[0].assign(excess=seeds[0]["score"] - seeds[0][THRESHOLD])
        false_alarms = clips.query("target == 0 and excess >= 0")
        missed = clips.query("target == 1 and excess < 0")
        for kind, wrong in (
            ("false alarms", false_alarms.sort_values("excess", ascending=False)),
            ("missed", missed.sort_values("excess")),
        ):
            worst = wrong.drop_duplicates("video").head(WORST_SHOWN)
            found[line, kind] = list(_described(results, address, worst))
    return found


def _described(results: Results, address: Address, clips: pd.DataFrame) -> Iterator[Mistake]:
    """Yields a `Mistake` for each row of the predictions in `clips`."""
    index = results.indices[address.task]
    videos = {video.name: video for video in index.videos}
    entry = results.entries[address.cell]
    sampling = entry.sampling
    assert sampling
    for clip in clips.itertuples():
        video = videos[clip.video]
        grid = ClipGrid.of(video, sampling.frames, sampling.stride, sampling.hop)
        positions = grid.offsets + clip.centre
        labels = frame_labels(entry.task, index, video)[positions, 0]
        matching = positions[labels == clip.target]
        telling = int(matching[np.abs(matching - clip.centre).argmin()])
        yield Mistake(video, positions, telling, moment(FrameStore(video.store).times[telling]))
