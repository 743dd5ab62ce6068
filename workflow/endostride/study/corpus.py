"""Gathers the videos and the still images that one run of pre-training sees: its corpus.

Of a data set that a task uses, that is the training patients of one fold, with the videos that are
marked for pre-training alone. Of any other, an archive, it is every video. A store is the file of
one video's decoded frames, or of many still images.
"""

from pathlib import Path
from typing import NamedTuple

from endostride.jobs.identity import digest
from endostride.jobs.records import StoredVideo
from endostride.study.builder import PlanBuilder
from endostride.study.data import DataPlan, DataRequest, content_of
from endostride.study.design import Corpus
from endostride.study.stills import content_of_images
from endostride.study.tasks import TaskPlans


class PlannedCorpus(NamedTuple):
    """What an encoder is trained on."""

    parts: list[DataPlan]
    """The data whose train splits make it up."""

    def _training(self, data: DataPlan) -> list[StoredVideo]:
        return [stored for stored in data.videos if stored.video.split == "train"]

    @property
    def videos(self) -> list[tuple[DataPlan, StoredVideo]]:
        """Returns each video with its data.

        They are ordered by content, so that renaming one or reordering a sheet retrains nothing.
        """
        found = []
        for data in self.parts:
            videos = (stored for stored in self._training(data) if stored.row is None)
            ordered = sorted(videos, key=lambda stored: content_of(stored.store))
            found += [(data, stored) for stored in ordered]
        return found

    @property
    def stills(self) -> list[tuple[DataPlan, StoredVideo]]:
        """Returns each still image with its data. They are in the order of their content too."""
        every_one = ((data, stored) for data in self.parts for stored in self._training(data))
        return [(data, stored) for data, stored in every_one if stored.row is not None]

    @property
    def rows_of_stills(self) -> dict[Path, list[int | None]]:
        """Returns the rows that are trained on, in each store of still images."""
        rows: dict[Path, list[int | None]] = {}
        for _, image in self.stills:
            rows.setdefault(image.store, []).append(image.row)
        return rows

    @property
    def contents(self) -> list[str]:
        """Returns hashes of the pixels that are trained on, and of no others in the same stores."""
        hashes = [content_of(stored.store) for _, stored in self.videos]
        for data in self.parts:
            images = [stored.video for stored in self._training(data) if stored.row is not None]
            if images:
                quality = data.sources[0].config.frames.quality
                stills = content_of_images(images)
                hashes.append(digest("frames", stills=stills, size=data.size, quality=quality))
        return hashes


def plan_corpus(
    builder: PlanBuilder, corpus: Corpus, tasks: TaskPlans, size: int, fold: str
) -> PlannedCorpus:
    """Plans the frames of `corpus` at `size` pixels, for the encoder that is tested in `fold`."""
    if corpus.task:
        parts = [tasks.of(size, fold)[corpus.task].data]
    elif corpus.frames:
        parts = [builder.data(DataRequest(corpus.frames.dataset, corpus.frames.size, fold=fold))]
    else:
        # Sorted, so that listing them in another order retrains nothing.
        names = sorted(corpus.datasets or [builder.config.dataset])
        parts = [
            tasks.whole_frames(name, size, fold)
            if name in tasks.datasets
            else builder.data(DataRequest(name, size, all_train=True))
            for name in names
        ]
    crops = parts[0].request.crops
    for request in [data.request for data in parts if not data.request.all_train]:
        if builder.source(request.name).only_for_pretraining:
            marked = DataRequest(
                request.name, request.size, crops=crops, all_train=True, marked=True
            )
            parts.append(builder.data(marked))
    if corpus.only_unlabelled:
        parts = []
    if corpus.unlabelled:
        dataset, side = corpus.unlabelled
        parts.append(builder.data(DataRequest(dataset, side, crops=crops, all_train=True)))
    return PlannedCorpus(parts)
