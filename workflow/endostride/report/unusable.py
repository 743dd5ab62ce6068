"""Lists the unusable stretches of every video of a study.

An index is the file that lists a data set's videos, and a store is the file of one video's frames.
"""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from endostride.formats.dataset import DatasetIndex, IndexedVideo
from endostride.formats.unusable import FoundStretches, shares_in_words
from endostride.jobs.unusable import unusable_in
from endostride.progress import Progress

_COLUMNS = ["video", "start", "end", "reason", "share", "dataset"]


class SurveyedVideo(NamedTuple):
    """A video, with its unusable stretches."""

    name: str
    """As "archive/video", unless it is of the study's main data set."""
    dataset: str
    store: Path
    found: FoundStretches

    @property
    def in_words(self) -> str:
        """Returns how much of it is unusable, such as "12 % blank, 3 % blurred"."""
        shares: dict[str, float] = defaultdict(float)
        for stretch in self.found.stretches:
            shares[stretch.reason] += self.found.share(stretch)
        return shares_in_words(shares)


def origin_of(index: DatasetIndex, video: IndexedVideo) -> tuple[str, str]:
    """Returns the name of a video's data set, and the video's name within that."""
    if video.dataset:
        return video.dataset, video.name.removeprefix(f"{video.dataset}/")
    return index.name, video.name


def survey(indices: Sequence[Path], main_dataset: str) -> dict[tuple[str, str], SurveyedVideo]:
    """Returns each video of these indices once, by its data set and its name in that.

    A video that several of them list is judged by its store in the first. Still images are left
    out.
    """
    stores: dict[tuple[str, str], Path] = {}
    for index in map(DatasetIndex.read, indices):
        for video in index.videos:
            if not video.is_still:
                stores.setdefault(origin_of(index, video), video.store)

    has_one_dataset = len({dataset for dataset, _ in stores}) == 1
    progress = Progress("videos checked for unusable stretches", len(stores))
    videos = {}
    for (dataset, name), store in sorted(stores.items()):
        shown = name if has_one_dataset or dataset == main_dataset else f"{dataset}/{name}"
        videos[dataset, name] = SurveyedVideo(shown, dataset, store, unusable_in(store))
        progress.advance()
    return videos


def table_of(videos: Sequence[SurveyedVideo]) -> pd.DataFrame:
    """Returns unusable.csv: a row for each stretch, with its share of its video's time."""
    rows = [
        (
            video.name,
            round(stretch.start, 3),
            round(stretch.end, 3),
            stretch.reason,
            float(f"{video.found.share(stretch):.4g}"),
            video.dataset,
        )
        for video in videos
        for stretch in video.found.stretches
    ]
    return pd.DataFrame(rows, columns=_COLUMNS)
