"""A new kind of target is one file and one line."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest

from support import outputs
from support.studies import ROOT, edit, small, snakemake
from support.videos import footage, write_video

pytestmark = pytest.mark.slow


def write_directions(folder):
    """Nine videos whose hue turns with the label."""
    videos = ["video,path,patient"]
    labels = ["video,frame,lumen"]
    for number in range(9):
        frames = footage(number) // 2
        for frame in range(40):
            degrees = 10 * ((5 * number + (2 + number) * frame) % 36)
            turn = np.radians(degrees)
            frames[frame, ..., 0] += np.uint8(60 + 60 * np.cos(turn))
            frames[frame, ..., 1] += np.uint8(60 + 60 * np.sin(turn))
            labels.append(f"v{number},{frame},{degrees}")
        write_video(folder / f"{number}.mp4", frames)
        videos.append(f"v{number},{number}.mp4,p{number}")
    (folder / "videos.csv").write_text("\n".join(videos) + "\n")
    (folder / "labels.csv").write_text("\n".join(labels) + "\n")


def test_it_reaches_a_table_with_intervals_under_folds(tmp_path):
    shutil.copytree(ROOT / "workflow", tmp_path / "workflow")
    shutil.copy(ROOT / "config.yaml", tmp_path)
    package = tmp_path / "workflow/endostride"
    shutil.copy(ROOT / "tests/support/angle_kind.py", package / "tasks/kinds/angle.py")
    line = '    "angle": "endostride.tasks.kinds.angle:KIND",\n'
    edit(package / "config/parts.py", "\nTARGET_KINDS = {\n", "\nTARGET_KINDS = {\n" + line)
    folder = tmp_path / "study"
    folder.mkdir()
    write_directions(folder)
    study = small(
        pretrain=False,
        strides=[1],
        baselines=["colour", "untrained"],
        split={"folds": 3},
        tasks={"lumen": {"kind": "angle", "level": "frame"}},
        evaluate={"tasks": ["lumen"], "low_shot": {"fractions": [0.5], "draws": 1}},
    )
    snakemake(folder, study, env={"PYTHONPATH": str(package.parent)})

    rows = pd.read_csv(folder / outputs.METRICS).query("fold.isna() and fraction.isna()")
    values = rows.query("encoder == 'colour' and protocol == 'linear'").set_index("metric")
    predictions = pd.read_parquet(folder / values.loc["angular_error", "predictions"])
    assert predictions["patient"].nunique() == 9
    turns = np.exp(1j * np.radians(predictions["predicted"] - predictions["target"]))
    error = np.abs(np.angle(turns, deg=True)).mean()
    assert values.loc["angular_error", "value"] == pytest.approx(error)
    assert error < 45 < values.loc["angular_error_constant", "value"]

    table = (folder / outputs.table("table1", ".md")).read_text()
    assert "9 held-out patients in 3 folds" in table
    found = re.search(rf"\| colour +\| {error:.3f} +\|\n\| 95% interval +\| \[(.*), (.*)\]", table)
    assert float(found[1]) < error < float(found[2])
    assert "Constant answer" in table
    assert "In angular error, lower is better" in table
    assert (folder / "results/report.html").exists()
