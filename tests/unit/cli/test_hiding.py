"""What is hidden stays hidden, and no --out replaces a file of the user's or of a study."""

import base64
import io
import random
import re
import shutil
from contextlib import chdir
from pathlib import Path

import av
import numpy as np
import pytest
import yaml
from PIL import Image

import endostride
from endostride.cli import main
from endostride.errors import StudyError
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
RULES = (*DATA_RULES, *ENCODER_RULES, *EVALUATION_RULES, "aggregate", "write_contact_sheets")
MAGENTA = (255, 0, 255)
"""The marker. All else in these videos is grey or yellow."""

MARKERS = {
    "mask of the data set": np.s_[:, :16, 16:32],
    "mask of the row": np.s_[:, :16, 32:48],
    "crop of the data set": np.s_[:, :, :8],
    "crop of the row": np.s_[:, 56:, :],
    "exclude": np.s_[:8],
    "edit of the source": np.s_[30:31],
}
"""Each means, and the frames, rows and columns of the marker that it alone hides."""


def markers_in(images):
    """Counts the magenta pixels."""
    red, green, blue = np.moveaxis(np.asarray(images, int)[..., :3], -1, 0)
    return int((np.minimum(red, blue) - green > 110).sum())


def frames_of(movie):
    with av.open(movie) as container:
        return np.array([frame.to_ndarray(format="rgb24") for frame in container.decode()])


def pictures_in(file):
    """Yields the pixels of a frame store, a figure, a movie or a page, as arrays [..., 3]."""
    if file.suffix == ".arrow":
        yield np.array(list(endostride.open_frames(file)))
    elif file.suffix == ".png":
        yield Image.open(file).convert("RGB")
    elif file.suffix == ".mp4":
        yield frames_of(str(file))
    elif file.suffix == ".html":
        for kind, text in re.findall(r"data:(image|video)/\w+;base64,([\w+/=]+)", file.read_text()):
            content = io.BytesIO(base64.b64decode(text))
            yield frames_of(content) if kind == "video" else Image.open(content).convert("RGB")
    elif file.name.startswith("events."):
        for png in re.findall(rb"\x89PNG.*?IEND.{4}", file.read_bytes(), re.DOTALL):
            yield Image.open(io.BytesIO(png)).convert("RGB")


def showing(folder):
    """Returns the files under `folder` that show a marker."""
    files = sorted(path for path in Path(folder).rglob("*") if path.is_file())
    return [file for file in files if any(map(markers_in, pictures_in(file)))]


class User:
    """Has a study in which two videos show every marker, and hides one after another."""

    def __init__(self, settings):
        self.settings, self.done = settings, []
        write_sheet_study(Path())
        for number in range(5):
            self.film(number, MARKERS if number in (0, 3) else ())
        self.write_settings()

    def film(self, number, means):
        frames = footage(number)[..., :1].repeat(3, axis=-1)
        frames[15:25, 20:44, 20:44] = (250, 250, 40)
        for each in means:
            frames[MARKERS[each]] = MAGENTA
        # The file's rate is wrong, and the sheet corrects it.
        write_video(Path(f"{number}.mp4"), frames, fps=10, options={"crf": "8"})

    def hide(self, means):
        self.done.append(means)
        if means == "edit of the source":
            for number in (0, 3):
                self.film(number, MARKERS.keys() - {means})
        self.write_settings()

    def write_settings(self):
        def given(means, value):
            return value if means in self.done else ""

        # A row's crop replaces the data set's, and so has to repeat it.
        left = given("crop of the data set", 10) or 0
        cells = given("crop of the row", f"{left} 0 64 54"), given("mask of the row", "30 0 50 18")
        marked = ",".join([*cells, given("exclude", "0-0.32")])
        rows = [
            f"v{number},{number}.mp4,p{number},{split},25,{marked if number in (0, 3) else ',,'}"
            for number, split in enumerate(("train", "train", "val", "test", "test"))
        ]
        Path("videos.csv").write_text(
            "\n".join(["video,path,patient,split,fps,crop,mask,exclude", *rows])
        )
        options = {"mask": given("mask of the data set", "14 0 34 18")}
        options["crop"] = given("crop of the data set", "10 0 64 64") or None
        self.config = small(self.settings, datasets={"mine": options})
        Path("study.yaml").write_text(yaml.safe_dump(self.config))

    def run(self, *more_rules):
        run_jobs(planned(self.config), *RULES, *more_rules)


def write_late_video(path, frames):
    """Its sound starts at 0 s, and its picture at 2 s, with 25 frames a second."""
    with av.open(str(path), "w") as container:
        sound = container.add_stream("pcm_s16le", 8000, layout="mono")
        picture = container.add_stream("libx264", 25, width=64, height=64)
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 32000), np.int16), "s16", "mono")
        silence.sample_rate, silence.pts = 8000, 0
        container.mux(sound.encode(silence))
        for number, image in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(image, "rgb24")
            frame.pts = 50 + number
            container.mux(picture.encode(frame))
        container.mux(picture.encode())


def score(*flags, video="3.mp4", out="review/r.html"):
    return main(["score", video, "--out", out, *flags])


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("hiding")):
        User(STUDY).run()
    return folder


@pytest.fixture
def user(first_run, here):
    shutil.copytree(first_run, here, dirs_exist_ok=True)
    return User(STUDY)


@pytest.mark.parametrize("left_out", MARKERS)
def test_each_marker_shows_unless_its_own_means_hides_it(user, left_out):
    for means in MARKERS.keys() - {left_out}:
        user.hide(means)
    assert score() == 0
    assert Path("review/r_files/video.mp4") in showing("review")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_no_marker_is_left_whatever_the_means_and_their_order(user, seed):
    """The steps are shuffled with runs and cleanings, and flags stand in for some of them."""
    rng = random.Random(seed)
    flags = {
        "mask of the row": ["--mask", "30 0 50 18"],
        "crop of the row": ["--crop", "0 0 64 54"],
        "exclude": ["--exclude", "0-0.32"],
    }
    by_flag = list(flags)[seed % len(flags)]
    steps = [*sorted(MARKERS.keys() - {by_flag}), "run", "clean"]
    rng.shuffle(steps)
    for step in steps:
        if step == "run":
            user.run()
        elif step == "clean":
            assert main(["clean", "--yes"]) == 0
        else:
            user.hide(step)
    if steps.index("clean") > steps.index("run"):  # It may have removed the last run's work.
        user.run()
    copy = shutil.copy("3.mp4", "under another name.mp4")
    other_rate = ["--fps", "40"] if seed > 2 and by_flag != "exclude" else []
    assert score(*flags[by_flag], *other_rate, video=copy) == 0
    assert not showing("review"), steps

    user.hide(by_flag)
    user.run()
    assert showing("results/frames")
    assert main(["clean", "--yes", "--irreplaceable"]) == 0
    assert not showing("results"), steps


@pytest.mark.slow
def test_no_figure_page_or_training_sample_keeps_a_marker(here):
    user = User(small(NO_EXTRAS, strides=[1]))
    finals = ("project_umap", "write_tables", "score_clinical", "draw_figures", "write_report")
    user.run(*finals)
    kinds = {file.suffix if file.stem[:6] != "events" else "events" for file in showing("results")}
    assert kinds == {".arrow", ".png", ".html", "events"}
    for means in MARKERS.keys() - {"edit of the source"}:
        user.hide(means)
    user.hide("edit of the source")
    assert main(["clean", "--yes"]) == 0
    # The frames of the edited videos cannot be made again.
    assert {file.name[:3] for file in showing("results")} == {"v0-", "v3-"}
    assert list(here.glob("results/encoders/*/seed0/encoder.safetensors"))
    assert main(["clean", "--yes", "--irreplaceable"]) == 0
    user.run(*finals)
    assert not showing("results")


def test_what_the_last_run_hid_stays_hidden_until_a_flag_says_none(user):
    for means in MARKERS:
        user.hide(means)
    user.run()
    user.done.clear()
    user.write_settings()
    edit(Path("videos.csv"), ",25,", ",50,")
    assert score() == 0
    assert not showing("review")
    for flag in ("--mask", "--exclude", "--crop"):
        assert score(flag, "none") == 0
        assert showing("review")
    assert score("--mask", "none; 14 0 50 18") == 0
    assert not showing("review")


def test_a_new_video_gets_the_present_mask_and_the_flags(user):
    user.film(9, ["mask of the data set", "mask of the row"])
    user.hide("mask of the data set")
    assert score("--mask", "30 0 50 18", video="9.mp4") == 0
    assert not showing("review")


def test_a_picture_that_starts_late_is_excluded_and_shown_by_the_players_clock(user):
    frames = footage(9)[..., :1].repeat(3, axis=-1)
    frames[10:20] = MAGENTA
    write_late_video(Path("late.mkv"), frames)
    assert score("--exclude", "2.4-2.8", video="late.mkv") == 0
    assert not showing("review")
    with av.open("review/r_files/video.mp4") as container:
        lit = [each.time for each in container.decode() if np.mean(each.to_image()) > 9]
    assert lit[0] == pytest.approx(2)
    assert score("--exclude", "0.4-0.8", "--times-from", "first_picture", video="late.mkv") == 0
    assert not showing("review")


def test_no_page_is_written_while_a_mask_cannot_be_read(user, capsys):
    user.hide("mask of the row")
    edit(Path("videos.csv"), "30 0 50 18", "30 0 5O 18")
    assert score() == 1
    assert "'mask' is '30 0 5O 18'" in capsys.readouterr().err
    assert not Path("review").exists()


def test_out_replaces_only_an_earlier_output(user, here, capsys):
    Path("plot.png").write_text("mine")
    Path("other study.csv").write_text("video,frame,polyp\n")
    Path("talk_files").mkdir()
    shutil.copy("0.mp4", "talk_files/video.mp4")
    Path("link.csv").symlink_to("videos.csv")
    Path("images").mkdir()
    before = snapshot(here)
    taken = ["labels.csv", "link.csv", "other study.csv", "plot.csv", "talk.html"]
    taken += ["results/metrics.csv", "results/report.html", "results/figures/umap.csv"]
    for out in taken:
        assert score(out=out) == 1
    assert score(video="images", out="images/scores.csv") == 1
    encoder = str(next(here.glob("results/baselines/*")))
    embeddings = next(here.glob("results/embeddings/**/v3-*.parquet"))
    for out in ("3.mp4", "labels.csv", str(embeddings)):
        assert main(["embed", encoder, "3.mp4", "--out", out]) == 1
    assert main(["export", encoder, "--out", "results/table1.tex"]) == 1
    assert capsys.readouterr().err.count("Give --out another name.") == len(taken) + 5
    assert snapshot(here) == before
    assert score(out="results/mine.csv") == score(out="results/mine.csv") == 0
    edit(Path("results/mine.csv"), ",alarm,", ",alarm,my own label,")
    assert score(out="results/mine.csv") == 1


def test_open_study_does_not_pass_off_earlier_scores(user, here):
    before = endostride.open_study(here).metrics
    edit(Path("labels.csv"), "v3,20,1", "v3,20,0")
    with pytest.warns(UserWarning, match="have changed since the study"):
        assert endostride.open_study(here).metrics.equals(before)
    run_jobs(planned(user.config), *DATA_RULES)
    with pytest.raises(StudyError, match="from before the last change"):
        _ = endostride.open_study(here).metrics
    user.run()
    shutil.rmtree("results/evaluations")
    assert not endostride.open_study(here).metrics.equals(before)


def test_an_exported_model_hides_what_its_study_hid_in_every_video(user, here):
    for means in MARKERS:
        user.hide(means)
    user.run()
    user.film(9, ["mask of the data set", "crop of the data set"])
    copy = shutil.copy("3.mp4", "under another name.mp4")
    assert main(["export", "--out", "model"]) == 0
    assert score(video=copy, out="of the study") == 0
    shutil.rmtree("results")
    Path("videos.csv").unlink()
    many = ["score", copy, "0.mp4", "9.mp4", "--model", "model", "--out", "review"]
    assert main([*many, "--mask", "none"]) == 0
    assert len([file for file in showing("review") if file.suffix == ".mp4"]) == 3
    assert main(many) == 0
    assert not showing("review") + showing("of the study")
