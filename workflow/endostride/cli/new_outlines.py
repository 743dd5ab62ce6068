"""For endostride score: applies a probe of outlines or boxes to a video.

An entry is the study's record of one fit. Its head gives a map of logits on the encoder's grid of
tokens. Shapes use N for the scored frames, T for the frames of a clip, and C for the labels.
"""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from endostride.cli.one_video import Embedded, NewVideo, embed_clips
from endostride.data.clips import encoder_grid
from endostride.data.decoding import SourceImage, shown_images, with_crop_found
from endostride.errors import StudyError
from endostride.formats.dataset import DatasetIndex
from endostride.formats.encoder import read_card
from endostride.formats.results import write_results
from endostride.formats.scores import read_outcomes
from endostride.formats.unusable import reasons_at
from endostride.models.encoders import ReadOut, open_encoder
from endostride.probes.dense.head import HEAD, Head
from endostride.report.found_regions import Framing, found_regions
from endostride.report.review import Lane, Outlines, Review, media_folder, write_review
from endostride.report.style import save_figure, wrapped
from endostride.report.timeline import RESEARCH_ONLY, class_timeline
from endostride.study.record import Entry

log = logging.getLogger(__name__)
_TITLE_INCHES = 5.5
_SCORE_OF_A_ZERO_LOGIT = 0.5


class OutlineScorer:
    """Outlines one video after another with the same probe."""

    def __init__(self, entry: Entry, device: torch.device) -> None:
        """Loads the entry's encoder and head. Raises a StudyError if no head could be fitted."""
        assert entry.encoder and entry.scores
        outcome = read_outcomes(entry.scores)[entry.part]
        if not outcome.fitted:
            raise StudyError(
                f"{entry.cell.encoder} has no probe for {entry.task.name}: {outcome.note}. "
                "Choose another with --encoder or --fold."
            )
        head = Head.read(entry.scores.parent / entry.part / HEAD)
        encoder = open_encoder(entry.encoder, None)

        def maps(frames: Tensor, clips: Tensor) -> Tensor:
            # Batch by batch, since the tokens of a whole video are too large to keep.
            return torch.from_numpy(head.maps(encoder.grid(frames, clips).cpu().numpy()))

        self._mapper = ReadOut(encoder, maps)
        self._entry = entry
        self._device = device
        self._card = read_card(entry.encoder)
        self._synthetic = DatasetIndex.read(entry.task.index).synthetic

    def write(self, video: NewVideo, out: Path) -> dict[str, object]:
        """Writes the page or the table `out`. Returns the video's cells in summary.csv."""
        task = self._entry.task
        labels = task.labels.flags
        picture = with_crop_found(video.source, video.hidden.picture)
        video = video._replace(hidden=video.hidden._replace(picture=picture))
        clips = embed_clips(self._mapper, self._device, video.store, self._positions(video))
        _, _, first_image = next(_images(video, clips))
        found, outlines = found_regions(clips.vectors, labels, Framing.of(picture, first_image))
        table = self._table(clips, found)
        warnings = list(video.warnings)
        if task.of_stills:
            warnings.append("The model was fitted on still images, and not on video.")
        for warning in warnings:
            log.warning("Warning: %s", warning)

        if out.suffix.lower() == ".html":
            # The table first, since it marks the folder as ours even if this is interrupted.
            write_results(media_folder(out) / "scores.csv", table)
            review = self._review(video, clips, table, outlines, warnings)
            write_review(out, review, _images(video, clips))
        else:
            write_results(out, table)
            lines = [f"{video.source.name}, by {video.model_name}"]
            lines += [wrapped(warning, _TITLE_INCHES) for warning in warnings]
            figure = class_timeline(table, task.name, labels, "\n".join(lines), clips.unusable)
            save_figure(figure, out.with_suffix(".pdf"), self._synthetic)
        return _summary(table, labels) | {"warnings": " ".join(warnings)}

    def _positions(self, video: NewVideo) -> np.ndarray:
        """Returns [N, T]: the clip that the encoder sees for each scored frame, as in the study."""
        sampling = self._entry.sampling
        assert sampling
        grid = encoder_grid(
            self._card,
            video.store,
            sampling.frames,
            sampling.stride,
            video.hop,
            trailing=True,
            trailing_stride=sampling.trailing_stride,
        )
        if not len(grid.centres):
            raise StudyError(f"Every frame to score of {video.source} is excluded. Lower --hop.")
        if self._entry.task.of_stills:
            return grid.centres[:, None].repeat(grid.frames, axis=1)
        return grid.positions(grid.centres)

    def _table(self, clips: Embedded, found: pd.DataFrame) -> pd.DataFrame:
        """Returns a row for each scored frame, which begins and ends as every table of scores."""
        when = {
            "start": clips.positions[:, 0],
            "time": clips.times[:, 0],
            "end_time": clips.times[:, -1],
            "frame": clips.positions[:, -1],
        }
        return pd.concat([pd.DataFrame(when), found], axis=1).assign(
            unusable=reasons_at(clips.unusable, clips.times[:, -1]),
            synthetic=self._synthetic,
            note=RESEARCH_ONLY,
        )

    def _review(
        self,
        video: NewVideo,
        clips: Embedded,
        table: pd.DataFrame,
        outlines: Outlines,
        warnings: Sequence[str],
    ) -> Review:
        """Returns all that the page shows, besides the video itself."""
        task = self._entry.task
        lanes = []
        for label in task.labels.flags:
            is_outlined = table[f"area_{label}"].to_numpy() > 0
            scores = table[f"score_{label}"].to_numpy()
            lanes.append(Lane(label, scores, is_outlined, _SCORE_OF_A_ZERO_LOGIT))
        probe = f"a linear probe that was fitted on {task.labels.regions}"
        return Review(
            title=video.source.name,
            about=f"Outlined by {video.model_name}, with {probe}. {video.about_fold}",
            warnings=warnings,
            noun="outlined stretches",
            lanes=lanes,
            ends=clips.positions[:, -1],
            times=clips.frame_times,
            kept=clips.kept,
            attention=None,
            unusable=clips.unusable,
            outlines=outlines,
        )


def _images(video: NewVideo, clips: Embedded) -> Iterator[SourceImage]:
    """Yields the frames that are not excluded, cropped and masked, at the source's size."""
    hidden = video.hidden
    count = np.flatnonzero(clips.kept)[-1] + 1
    return shown_images(video.source, hidden.fps, hidden.picture, count, hidden.reading)


def _summary(table: pd.DataFrame, labels: Sequence[str]) -> dict[str, object]:
    """Returns the number of scored frames, and how often and how widely each label is outlined."""
    cells: dict[str, object] = {"clips": len(table)}
    for label in labels:
        areas = table[f"area_{label}"]
        cells[f"share_of_{label}"] = float((areas > 0).mean())
        cells[f"largest_area_of_{label}"] = float(areas.max())
    cells["share_unusable"] = float((table["unusable"] != "").mean())
    return cells
