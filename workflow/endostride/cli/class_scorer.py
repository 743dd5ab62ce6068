"""For endostride score: applies a classifier to a video, and writes the page or the table."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from endostride.cli.new_scores import distances, doubts_about, lanes_of, score_columns, summary_of
from endostride.cli.one_video import Embedded, NewVideo, clip_positions, embed_clips
from endostride.config.parts import kind_named
from endostride.data.decoding import shown_images
from endostride.formats.results import write_results
from endostride.formats.unusable import reasons_at
from endostride.probes.classifier import Classifier
from endostride.report.review import Lane, Review, media_folder, write_review
from endostride.report.style import save_figure, wrapped
from endostride.report.timeline import RESEARCH_ONLY, class_timeline, timeline
from endostride.tasks.samples import Samples

log = logging.getLogger(__name__)
_TITLE_INCHES = 5.5


class _Scored(NamedTuple):
    """A video's scores, with all that is shown beside them."""

    clips: Embedded
    table: pd.DataFrame
    lanes: Sequence[Lane]
    attention: np.ndarray | None
    warnings: Sequence[str]


class ClassScorer:
    """Scores one video after another with the same classifier."""

    def __init__(
        self,
        classifier: Classifier,
        device: torch.device,
        *,
        task: str,
        title: str,
        fitted_as: str,
        synthetic: bool,
        known: Samples | None = None,
    ) -> None:
        """`title` is what the page calls the `task`, and `fitted_as` names the probe and its data.

        `known` are the study's own samples with their embeddings, to compare a video with.
        """
        self._classifier = classifier
        self._device = device
        self._task = task
        self._title = title
        self._fitted_as = fitted_as
        self._synthetic = synthetic
        self._known = known
        self._kind = kind_named(classifier.kind)
        self._is_calibrated = all(classifier.calibration.is_fitted)

    def write(self, video: NewVideo, out: Path) -> dict[str, object]:
        """Writes the page or the table `out`. Returns the video's cells in summary.csv."""
        scored = self._score(video)
        for warning in scored.warnings:
            log.warning("Warning: %s", warning)
        if out.suffix.lower() == ".html":
            self._write_page(video, scored, out)
        else:
            self._write_table(video, scored, out)
        cells = summary_of(scored.table, scored.lanes, scored.clips, self._kind)
        return cells | {"warnings": " ".join(scored.warnings)}

    def _score(self, video: NewVideo) -> _Scored:
        """Embeds the video's clips as the study did its own, and scores them."""
        classifier = self._classifier
        steps = classifier.preprocessing
        frames = 1 if steps.of_stills else steps.frames
        positions = clip_positions(
            video.source, video.store, frames, steps.stride, video.hop, steps.trailing
        )
        if steps.of_stills:
            positions = positions.repeat(steps.frames, axis=1)
        clips = embed_clips(classifier.encoder, self._device, video.store, positions)
        outputs = classifier.read_out(clips.vectors)

        columns = {
            "start": clips.positions[:, 0],
            "time": clips.times[:, 0],
            "end_time": clips.times[:, -1],
        }
        scores = classifier.scores(outputs)
        columns |= score_columns(self._task, self._kind, classifier.calibration, scores)
        if self._known and self._kind.is_yes_or_no:
            columns |= distances(self._known, outputs.vectors)
        table = pd.DataFrame(columns).assign(
            unusable=reasons_at(clips.unusable, clips.times[:, -1]),
            synthetic=self._synthetic,
            note=RESEARCH_ONLY,
        )
        warnings = [*video.warnings, *doubts_about(self._known, outputs.vectors, table)]
        if steps.of_stills:
            warnings.append("The model was fitted on still images, and was not tested on video.")
        if not self._is_calibrated:
            warnings.append("Too few patients had each class to calibrate all of the scores.")
        lanes = lanes_of(self._title, self._kind, classifier.calibration, scores)
        return _Scored(clips, table, lanes, outputs.attention, warnings)

    def _write_table(self, video: NewVideo, scored: _Scored, out: Path) -> None:
        """Writes the scores to `out` as CSV, and their plot beside it."""
        write_results(out, scored.table)
        title_lines = [f"{video.source.name}, by {video.model_name}"]
        title_lines += [wrapped(warning, _TITLE_INCHES) for warning in scored.warnings]
        title = "\n".join(title_lines)
        unusable = scored.clips.unusable
        if "mahalanobis" in scored.table:
            (lane,) = scored.lanes
            shown = scored.table.assign(**{f"{self._task}_score": lane.scores})
            figure = timeline(shown, self._task, np.array([lane.threshold]), title, unusable)
        else:
            shown = scored.table.assign(
                **{f"score_{lane.name}": lane.scores for lane in scored.lanes}
            )
            names = [lane.name for lane in scored.lanes]
            figure = class_timeline(shown, self._task, names, title, unusable)
        save_figure(figure, out.with_suffix(".pdf"), self._synthetic)

    def _write_page(self, video: NewVideo, scored: _Scored, out: Path) -> None:
        """Writes the page to `out`, and the movie and the scores to a folder beside it."""
        clips = scored.clips
        hidden = video.hidden
        review = Review(
            title=video.source.name,
            about=f"Scored by {video.model_name}, with {self._fitted_as}.",
            warnings=scored.warnings,
            noun="alarms" if self._kind.is_yes_or_no else "predicted stretches",
            lanes=scored.lanes,
            ends=clips.positions[:, -1],
            times=clips.frame_times,
            kept=clips.kept,
            attention=scored.attention,
            unusable=clips.unusable,
            is_calibrated=self._is_calibrated,
        )
        frame_count = np.flatnonzero(clips.kept)[-1] + 1
        # The table first, since it marks the folder as ours even if this is interrupted.
        write_results(media_folder(out) / "scores.csv", scored.table)
        images = shown_images(video.source, hidden.fps, hidden.picture, frame_count, hidden.reading)
        write_review(out, review, images)
