"""endostride score: applies a finished study's model, or an exported one, to videos."""

from argparse import Namespace
from pathlib import Path

from endostride.cli import destinations
from endostride.cli.hiding import require_valid_flags
from endostride.cli.many_videos import score_all, videos_in
from endostride.cli.one_video import spacing_flag
from endostride.cli.score_models import ExportedModel, Models, StudyModels
from endostride.errors import StudyError
from endostride.report.review import media_folder, movie_of
from endostride.report.timeline import RESEARCH_ONLY

_PAGE = ".html"
_TABLE = ".csv"


def run(arguments: Namespace) -> int:
    """Scores the videos into --out: a folder, a page or a table. Returns the exit status."""
    # Before entering the study's folder, which changes what a relative path means.
    out = arguments.out.resolve()
    given = [path.resolve() for path in arguments.videos]
    suffix = out.suffix.lower()
    is_one_file = suffix in (_PAGE, _TABLE)
    if not is_one_file and not out.is_dir() and (out.exists() or suffix[1:].isalpha()):
        raise StudyError(
            "--out must end in .html, for a page to watch, or in .csv, for the scores, or else be "
            "a folder."
        )
    videos = videos_in(given)
    if is_one_file and len(videos) > 1:
        raise StudyError(f"{len(videos)} videos need a folder, as in --out scores.")
    require_valid_flags(arguments)
    spacing_flag(arguments, "hop", 1)

    models: Models
    if arguments.model:
        models = ExportedModel(arguments)
    else:
        models = StudyModels(arguments, shows_pixels=suffix != _TABLE)
    if not is_one_file:
        return score_all(models, videos, out)
    _score_one(models, videos[0], out)
    return 0


def _score_one(models: Models, video: Path, out: Path) -> None:
    """Writes one video's page or table to `out`, and the files that go beside it."""
    writes_page = out.suffix.lower() == _PAGE
    if writes_page:
        outputs = {
            out: destinations.is_review_page,
            movie_of(out): destinations.is_review_movie,
            media_folder(out) / "scores.csv": destinations.is_table_of_scores,
        }
    else:
        outputs = {
            out: destinations.is_table_of_scores,
            out.with_suffix(".pdf"): destinations.is_plot,
            out.with_suffix(".png"): destinations.is_plot,
        }
    destinations.require_free(outputs, [video, *models.inputs()])

    scoring = models.plan(video)
    scoring.write(models.scorer(scoring), out, scratch=out.parent)
    print(f"Scored by {scoring.model_name}.")
    if scoring.about_fold:
        print(scoring.about_fold)
    if not writes_page:
        print(f"{RESEARCH_ONLY}\nWrote {out}, with a PDF and a PNG beside it.")
        return
    if models.hint:
        print(models.hint)
    print(f"{RESEARCH_ONLY}\nOpen {out}, and keep it beside the folder {media_folder(out).name}.")
