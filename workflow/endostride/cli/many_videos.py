"""For endostride score: scores many videos into one folder, and sums them up.

A scoring says how one video is to be scored. Its receipt tells whether that has been done.
"""

import logging
import math
import os
import sys
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from urllib.parse import quote

import pandas as pd

from endostride.cli import destinations
from endostride.cli.init_survey import Survey
from endostride.cli.score_folder import ScoreFolder
from endostride.cli.score_models import Models, Scoring
from endostride.errors import StudyError
from endostride.formats.atomic import write_text
from endostride.formats.locks import owning
from endostride.formats.results import write_results
from endostride.report.page import render
from endostride.report.timeline import RESEARCH_ONLY

log = logging.getLogger(__name__)
Row = dict[str, object]
"""One video's cells in summary.csv."""
_FIRST_COLUMNS = ["video", "status", "page", "table"]
_LAST_COLUMNS = ["model", "warnings", "error", "path", "note"]


def videos_in(paths: Sequence[Path]) -> list[Path]:
    """Returns each video once: files, folders of frames, and the videos under any other folder."""
    videos = []
    for path in paths:
        if not path.is_dir():
            videos.append(path)
            continue
        survey = Survey(path)
        # The copies that earlier pages play are no new videos.
        found = [source for source in survey.sources if not destinations.is_review_movie(source)]
        videos += [path] if path in found or not found else sorted(found)
        if survey.dicom_files and found:
            log.warning("Warning: the DICOM files under %s are not scored.", path)
    return list(dict.fromkeys(video.resolve() for video in videos))


def score_all(models: Models, videos: Sequence[Path], out: Path) -> int:
    """Scores the videos that `out` does not have yet. Returns 1 if any failed, and else 0."""
    summary = out / "summary.csv"
    index = out / "index.html"
    outputs = {summary: destinations.is_summary, index: destinations.is_index_page}
    destinations.require_free(outputs, [*videos, *models.inputs()])
    folder = ScoreFolder(out)
    destinations.require_outside_studies(folder.records)
    with owning(folder.records):
        folder.open(videos)
        rows, pending = _sort_out(models, videos, folder)
        finished = sum(row["status"] == "scored" for row in rows.values())
        if finished:
            print(f"{finished} of {len(videos)} videos are finished already.", flush=True)
        try:
            _score_pending(models, pending, folder, rows)
        finally:
            in_order = [rows[video] for video in videos]
            _write_summary(summary, in_order)
            _write_index(index, in_order)

    failed = [row for row in in_order if row["status"] == "failed"]
    print(f"{RESEARCH_ONLY}\n{len(videos) - len(failed)} of {len(videos)} videos are scored.")
    print(f"Open {index}, or {summary.name} beside it.")
    for row in failed:
        print(f"Not scored: {row['path']}: {row['error']}", file=sys.stderr)
    return 1 if failed else 0


def _row(video: Path, status: str, **cells: object) -> Row:
    path = Path(_printable(video))
    return {"video": path.name, "status": status, "path": str(path), **cells}


def _printable(path: Path) -> str:
    """Returns the path with a mark in place of any byte that is not UTF-8."""
    return os.fsencode(path).decode(errors="replace")


def _sort_out(
    models: Models, videos: Sequence[Path], folder: ScoreFolder
) -> tuple[dict[Path, Row], list[Scoring]]:
    """Returns every video's row as it stands, and the scorings that are still to be done.

    Outdated pages go before any work, since they may show what is hidden by now.
    """
    rows = {}
    pending = []
    for video in videos:
        try:
            if not video.exists():
                raise StudyError("It does not exist. Check the path.")
            if _printable(video) != str(video):
                raise StudyError("Its path is not UTF-8, so no table can name it. Rename it.")
            try:
                scoring = models.plan(video)
            except StudyError:
                folder.clear(video)
                raise
            cells = folder.finished(video, scoring.identity)
            if cells is None:
                folder.clear(video)
                pending.append(scoring)
            rows[video] = _row(video, "waiting" if cells is None else "scored") | (cells or {})
        except (StudyError, OSError) as error:
            rows[video] = _row(video, "failed", error=str(error))
    return rows, pending


def _score_pending(
    models: Models, pending: Sequence[Scoring], folder: ScoreFolder, rows: dict[Path, Row]
) -> None:
    """Scores the videos fold by fold, so that each model is loaded once. It updates `rows`."""
    begun = 0
    by_fold = sorted(pending, key=lambda scoring: scoring.fold)
    for _, group in groupby(by_fold, key=lambda scoring: scoring.fold):
        scorings = list(group)
        scorer = models.scorer(scorings[0])
        print(f"Scoring with {scorings[0].model_name}.")
        for scoring in scorings:
            video = scoring.source
            begun += 1
            print(f"[{begun}/{len(pending)}] {video}", flush=True)
            try:
                page = folder.begin(video)
                cells = scoring.write(scorer, page, folder.scratch)
                cells = {"model": scoring.model_name, **cells}
                cells = folder.finish(video, scoring.identity, cells)
                rows[video] = _row(video, "scored") | cells
            except (StudyError, OSError) as error:
                log.error("%s", error)
                folder.clear(video)
                rows[video] = _row(video, "failed", error=str(error))


def _measures(rows: Sequence[Row]) -> list[str]:
    """Returns the names of the columns that depend on the kind of task."""
    names = dict.fromkeys(name for row in rows for name in row)
    return [name for name in names if name not in (*_FIRST_COLUMNS, *_LAST_COLUMNS)]


def _write_summary(path: Path, rows: Sequence[Row]) -> None:
    columns = [*_FIRST_COLUMNS, *_measures(rows), *_LAST_COLUMNS]
    # As objects, so that a failed video does not turn the counts into decimals.
    table = pd.DataFrame(rows, columns=columns, dtype=object).assign(note=RESEARCH_ONLY)
    write_results(path, table)


def _shown(value: object) -> str:
    """Returns a cell as the index page shows it."""
    if isinstance(value, float):
        return "none" if math.isnan(value) else f"{value:.2f}"
    return "none" if value is None else str(value)


def _write_index(path: Path, rows: Sequence[Row]) -> None:
    measures = _measures(rows)
    items = [
        {
            "name": row["video"],
            # It tells videos of the same name apart.
            "files": Path(str(row.get("page", ""))).stem,
            "status": row["status"],
            "page": quote(str(row.get("page", ""))),
            "table": quote(str(row.get("table", ""))),
            "measures": [(name, _shown(row[name])) for name in measures if name in row],
            "remark": row.get("error") or row.get("warnings") or "",
        }
        for row in rows
    ]
    models = dict.fromkeys(str(row["model"]) for row in rows if "model" in row)
    write_text(path, render("videos.html", videos=items, models=list(models), notice=RESEARCH_ONLY))
