"""endostride score with many videos, into one folder."""

import os
import shutil
from contextlib import chdir
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

from endostride.cli import main, score_models
from endostride.cli.class_scorer import ClassScorer
from support.studies import (
    DATA_RULES,
    ENCODER_RULES,
    EVALUATION_RULES,
    NO_EXTRAS,
    edit,
    planned,
    run_jobs,
    small,
    snapshot,
    write_sheet_study,
)
from support.videos import footage, write_video

STUDY = small(NO_EXTRAS, strides=[1], pretrain=False, baselines=["colour"])
RULES = (*DATA_RULES, *ENCODER_RULES, *EVALUATION_RULES)


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("many")):
        write_sheet_study(folder)
        run_jobs(planned(STUDY), *RULES)
        Path("new").mkdir()
        for number, name in enumerate("abc"):
            write_video(Path(f"new/{name}.mp4"), footage(10 + number, 12))
    return folder


@pytest.fixture
def scored(first_run, here, monkeypatch):
    """Enters a copy of the study. The list gets the name of each video that is scored."""
    shutil.copytree(first_run, here, dirs_exist_ok=True)
    names = []
    write = ClassScorer.write

    def noting(self, video, out):
        names.append(video.source.name)
        return write(self, video, out)

    monkeypatch.setattr(ClassScorer, "write", noting)
    return names


def score(*arguments):
    return main(["score", *arguments, "--out", "out"])


def summary():
    return pd.read_csv("out/summary.csv")


def test_a_bad_video_is_named_and_the_rest_are_scored_by_one_model(scored, capsys, monkeypatch):
    loaded = []
    rebuild = score_models.rebuild
    monkeypatch.setattr(score_models, "rebuild", lambda *given: loaded.append(1) or rebuild(*given))
    Path("new/a broken.mp4").write_text("no video")
    assert score("new", "3.mp4", "gone.mp4") == 1
    assert loaded == [1]
    errors = capsys.readouterr().err
    assert errors.count("Not scored") == 2
    assert "a broken.mp4" in errors
    rows = summary().set_index("video")
    assert rows["status"].tolist() == ["failed", *["scored"] * 4, "failed"]

    assert main(["score", "3.mp4", "--out", "alone.csv"]) == 0
    table = pd.read_csv("out/3.csv")
    pd.testing.assert_frame_equal(table, pd.read_csv("alone.csv"))
    assert rows.loc["3.mp4", "clips"] == len(table)
    assert rows.loc["3.mp4", "alarms"] == (table["alarm"].diff() == 1).sum() == 1
    assert rows.loc["3.mp4", "highest_probability"] == pytest.approx(table["probability"].max())


def test_after_an_interruption_no_finished_video_is_repeated(scored, monkeypatch):
    write = ClassScorer.write

    def interrupted(self, video, out):
        cells = write(self, video, out)
        if video.source.name == "b.mp4":
            raise KeyboardInterrupt
        return cells

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(ClassScorer, "write", interrupted)
        score("new")
    assert summary()["status"].tolist() == ["scored", "waiting", "waiting"]
    assert score("new") == 0
    assert scored == ["a.mp4", "b.mp4", "b.mp4", "c.mp4"]
    first = summary()
    assert score("new") == 0
    assert len(scored) == 4
    pd.testing.assert_frame_equal(summary(), first)


def test_only_a_change_of_the_video_the_model_or_the_hiding_repeats_it(scored):
    def repeated(*arguments):
        scored.clear()
        assert score(*arguments) == 0
        return "".join(name[0] for name in scored)

    assert repeated("new", "3.mp4") == "abc3"
    os.utime("new/a.mp4", (0, 0))
    write_video(Path("new/b.mp4"), footage(20, 12))
    Path("out/c_files/video.mp4").unlink()
    assert repeated("new", "3.mp4") == "bc"
    Path("new").rename("moved")
    assert repeated("moved") == ""
    sheet = pd.read_csv("videos.csv").assign(mask=["", "", "", "0 0 9 9", ""])
    sheet.to_csv("videos.csv", index=False)
    assert repeated("moved", "3.mp4") == "3"
    sheet.drop(columns="mask").to_csv("videos.csv", index=False)
    planned(small(STUDY, evaluate={"operating_point": {"specificity": 0.5}}))
    assert repeated("moved") == "abc"


def test_names_stay_distinct_and_text_and_spare_a_strangers_files(scored):
    names = ["x/A.mp4", "y/a.mp4", "index.mp4", "mine.mp4", "=<b>#1 %41.mp4"]
    for name in names:
        Path("odd", name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy("new/a.mp4", Path("odd", name))
    Path("odd/frames").mkdir()
    for number, frame in enumerate(footage(3, 6)):
        Image.fromarray(frame).save(f"odd/frames/{number}.png")
    Path("out").mkdir()
    Path("out/mine.csv").write_text("my notes")
    assert score("odd") == 0
    rows = summary().set_index("path")
    assert len({page.casefold() for page in rows["page"]} - {"index.html"}) == len(names) + 1
    assert all(Path("out", name).is_file() for name in [*rows["page"], *rows["table"]])
    assert Path("out/mine.csv").read_text() == "my notes"
    assert "'=<b>#1 %41.mp4" in rows["video"].tolist()
    index = Path("out/index.html").read_text()
    assert "<b>" not in index
    assert "%231%20%2541.html" in index

    assert score("odd/y/a.mp4", "new/a.mp4") == 0
    earlier = rows.loc[str(Path("odd/y/a.mp4").resolve()), "page"]
    assert summary()["page"].tolist() == [earlier, "a-3.html"]


def test_an_edited_table_is_kept_but_not_its_outdated_page(scored, capsys):
    assert score("new/a.mp4") == 0
    edit(Path("out/a.csv"), ",alarm,", ",my label,")
    assert score("new/a.mp4", "--mask", "0 0 9 9") == 1
    assert "was edited" in capsys.readouterr().err
    assert "my label" in Path("out/a.csv").read_text()
    assert not Path("out/a.html").exists()
    assert not Path("out/a_files/video.mp4").exists()


def test_the_pages_own_movies_are_not_scored_in_turn(scored):
    for _ in range(2):
        assert main(["score", "new", "--out", "new"]) == 0
    assert scored == ["a.mp4", "b.mp4", "c.mp4"]


def test_mistakes_stop_it_before_anything_is_written(scored, here):
    Path("taken").mkdir()
    Path("taken/summary.csv").write_text("my,own\n")
    before = snapshot(here)
    for flags in (["taken"], ["one.csv"], ["0.mp4"], ["out", "--mask", "9"], ["out", "--hop", "x"]):
        assert main(["score", "new", "--out", *flags]) == 1
    assert snapshot(here) == before
