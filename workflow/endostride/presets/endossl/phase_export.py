"""The phase predictions as text, for other people's scoring scripts."""

from pathlib import Path

from endostride.formats.phase_files import write_phases
from endostride.formats.scores import read_predictions
from endostride.jobs.identity import slug
from endostride.report.results import Results


def export_phases(results: Results, folder: Path) -> None:
    """Each row's test predictions in Cholec80's format, and the truth beside them."""
    chosen = results.metrics.query(
        "task == 'phases' and panel == '' and fraction == 1 and metric == 'f_f1' "
        "and predictions != ''"
    )
    names = list(dict.fromkeys(zip(chosen["family"], chosen["encoder"], strict=True)))
    for row in chosen.itertuples():
        number = names.index((row.family, row.encoder)) + 1
        run = folder / f"{number}-{slug(row.encoder)}" / f"{row.protocol}-seed{row.seed}"
        videos = read_predictions(row.predictions).dropna(subset="target").groupby("video")
        files = _file_names(list(videos.groups))
        for video, frames in videos:
            for place, column in ((run, "predicted"), (folder / "truth", "target")):
                write_phases(place / files[video], frames["frame"], frames[column])


def _file_names(videos: list[str]) -> dict[str, str]:
    plain = [slug(video) for video in videos]
    clash = len({name.lower() for name in plain}) < len(plain)
    return {
        v: f"{name}-{n}-phase.txt" if clash else f"{name}-phase.txt"
        for n, (v, name) in enumerate(zip(videos, plain, strict=True))
    }
