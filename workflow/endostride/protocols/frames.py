"""The frames of a multi-class task, their low-shot subsets, and their scores."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from endostride.data.clips import single_frames
from endostride.errors import StudyError
from endostride.formats.dataset import DatasetIndex
from endostride.formats.embeddings import read_embeddings
from endostride.formats.frames import FrameStore
from endostride.formats.labels import FrameLabels
from endostride.formats.origins import embedding_file
from endostride.formats.scores import Evaluation, Score
from endostride.metrics.intervals import jackknife
from endostride.metrics.phases import METRICS, REFERENCES, confusions, phase_metrics


@dataclass(frozen=True)
class Frames:
    index: DatasetIndex
    table: pd.DataFrame
    """video, patient, split; start (the row in the store); frame (in the source); time; target
    (a class number, -1 if unknown)."""

    @classmethod
    def load(cls, index: DatasetIndex, every: int | str) -> Self:
        number = {name: i for i, name in enumerate(index.classes)}
        parts = []
        for video in index.videos:
            store, names = FrameStore(video.store), FrameLabels.read(video.labels).classes or []
            rows = single_frames(video, every)
            columns = {"start": rows, "frame": store.numbers[rows], "time": store.times[rows]}
            target = [number.get(names[row] or "", -1) for row in rows]
            who = {"video": video.name, "patient": video.patient, "split": video.split}
            parts.append(pd.DataFrame(who | columns | {"target": target}))
        frames = cls(index, pd.concat(parts, ignore_index=True))
        for split, least in (("train", 2), ("val", 1), ("test", 1)):
            if (found := len(set(frames.of(split)["target"]) - {-1})) < least:
                raise StudyError(
                    f"The {split} split of {index.name} has {found} labelled class(es), and needs "
                    f"{least}. Add labelled videos to it."
                )
        return frames

    def of(self, split: str) -> pd.DataFrame:
        return self.table[self.table["split"] == split]

    def by_video(self, split: str) -> list[tuple[Path, pd.DataFrame]]:
        """Each video's store and rows, in the order of `of`."""
        store_of = {video.name: video.store for video in self.index.videos}
        return [
            (store_of[name], rows) for name, rows in self.of(split).groupby("video", sort=False)
        ]

    def features(self, folder: Path, split: str) -> list[np.ndarray]:
        """[T, D] for each video of `by_video`."""
        return [
            read_embeddings(embedding_file(folder, store), rows["start"].to_numpy())
            for store, rows in self.by_video(split)
        ]

    def subset(self, fraction: float, draw: int) -> Self:
        """Keeps val, test and that share of the labelled training videos.

        A draw's subsets are nested, and do not depend on the encoder. Videos that bring a new
        class come first, and a subset is lengthened until it has two classes.
        """
        labelled = self.of("train").query("target >= 0")
        classes = {name: set(rows) for name, rows in labelled.groupby("video")["target"]}
        order = sorted(classes, key=lambda name: hashlib.sha256(f"{draw}/{name}".encode()).digest())
        least = 1
        if len(classes[order[0]]) < 2:
            other = next(name for name in order if classes[name] - classes[order[0]])
            order.insert(1, order.pop(order.index(other)))
            least = 2
        chosen = order[: max(least, round(fraction * len(order)))]
        kept = (self.table["split"] != "train") | self.table["video"].isin(chosen)
        return replace(self, table=self.table[kept])

    def merit(self, predicted: np.ndarray) -> float:
        """F-F1 of class numbers predicted for `of("val")`."""
        return phase_metrics(self._confusions(self.of("val"), predicted)[1], ["f_f1"])["f_f1"]

    def _confusions(
        self, rows: pd.DataFrame, predicted: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each labelled video's patient, and its confusion matrix."""
        known = rows["target"].to_numpy() >= 0
        rows = rows[known]
        video = pd.factorize(rows["video"])[0]
        matrices = confusions(
            rows["target"].to_numpy(), predicted[known], video, len(self.index.classes)
        )
        return rows.drop_duplicates("video")["patient"].to_numpy(), matrices

    def _phase_by_clock(self, rows: pd.DataFrame) -> np.ndarray:
        """The commonest training class at each second. A temporal model can learn this much
        without looking, since phases keep their order."""
        train = self.of("train").query("target >= 0")
        usual = pd.crosstab(train["time"].round(), train["target"]).idxmax(axis=1)
        return usual.reindex(rows["time"].round(), method="nearest").to_numpy()

    def evaluation(
        self, task: str, protocol: str, split: str, logits: np.ndarray, trials: Sequence[Score]
    ) -> Evaluation:
        """Scores the `logits` [N, classes] of `of(split)`."""
        rows, predicted = self.of(split), logits.argmax(axis=1)
        patient_of, matrices = self._confusions(rows, predicted)
        names = [*METRICS, *["vote_accuracy"] * (task == "polyps")]
        patients, scores = sorted(set(patient_of)), list(trials)
        for name, value in phase_metrics(matrices, names).items():

            def without(kept: np.ndarray, name: str = name) -> float:
                return phase_metrics(matrices[kept], [name])[name]

            replicates = [] if name in REFERENCES else jackknife(without, patient_of, patients)
            counts = int(matrices.sum()), len(patients), len(patients)
            scores.append(Score(name, value, "", split, *counts, replicates))
        scores.append(Score("training_videos", self.of("train")["video"].nunique(), split="train"))
        if task == "phases":
            by_clock = phase_metrics(self._confusions(rows, self._phase_by_clock(rows))[1])
            scores += [Score(f"{m}_time_only", by_clock[m], split=split) for m in ("f_f1", "v_f1")]
        classes = np.array([*self.index.classes, None], object)
        predictions = rows.assign(
            target=classes[rows["target"]], predicted=classes[predicted], score=logits.max(axis=1)
        )
        return Evaluation(task, protocol, scores, predictions)


def trial_score(trial: str, merit: float, epoch: int | None = None) -> Score:
    return Score("trial_f_f1", merit, f"best epoch {epoch}" if epoch else "", "val", trial=trial)
