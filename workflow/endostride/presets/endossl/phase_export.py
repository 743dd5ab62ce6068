"""Writes the phase predictions as text, for other people's scoring scripts.

A row is one encoder of Table 1. It gets a numbered folder, and in that one for each probe and seed.
"""

from endostride.formats.phase_files import write_phases
from endostride.formats.scores import read_predictions
from endostride.jobs import paths
from endostride.jobs.identity import slug
from endostride.report.results import Results


def export_phases(results: Results) -> None:
    """Writes each row's test predictions in Cholec80's format, and the truth beside them."""
    folder = paths.predictions(results.study.rule)
    runs = results.metrics.query(
        "task == 'phases' and panel == '' and fraction == 1 and metric == 'f_f1' "
        "and predictions != '' and fold == '' and split == 'test'"
    )
    rows = list(dict.fromkeys(zip(runs["family"], runs["encoder"], strict=True)))
    for run in runs.itertuples():
        number = rows.index((run.family, run.encoder)) + 1
        of_run = folder / f"{number}-{slug(run.encoder)}" / f"{slug(run.protocol)}-seed{run.seed}"
        tested = read_predictions(run.predictions).query("split == 'test'")
        videos = tested.dropna(subset="target").groupby("video")
        files = _file_names(list(videos.groups))
        for video, frames in videos:
            write_phases(of_run / files[video], frames["frame"], frames["predicted"])
            write_phases(folder / "truth" / files[video], frames["frame"], frames["target"])


def _file_names(videos: list[str]) -> dict[str, str]:
    """Returns each video's file. They are numbered if two names would be spelled alike."""
    if len({slug(video).lower() for video in videos}) == len(videos):
        return {video: f"{slug(video)}-phase.txt" for video in videos}
    return {video: f"{slug(video)}-{number}-phase.txt" for number, video in enumerate(videos)}
