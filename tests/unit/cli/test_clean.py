"""endostride clean"""

import re
import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import pytest
import yaml

import endostride
from endostride.cli import main
from endostride.config.load import load_config
from endostride.jobs import paths
from endostride.running.own_files import inputs_in_the_way
from support import outputs
from support.studies import (
    DATA_RULES,
    ENCODER_RULES,
    EVALUATION_RULES,
    NO_EXTRAS,
    due,
    edit,
    planned,
    rules,
    run_jobs,
    small,
    snapshot,
    write_sheet_study,
)
from support.videos import footage, write_video

STUDY = small(NO_EXTRAS, strides=[1], baselines=["colour"])
MASKED = small(STUDY, datasets={"mine": {"mask": "0 0 32 32"}})
RULES = (*DATA_RULES, *ENCODER_RULES, *EVALUATION_RULES, "aggregate", "write_contact_sheets")


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    write_sheet_study(folder)
    with chdir(folder):
        run_jobs(planned(STUDY), *RULES)
    return folder


@pytest.fixture
def clean(first_run, here, capsys):
    shutil.copytree(first_run, here, dirs_exist_ok=True)

    def run(config, *flags, status=0, command="clean"):
        Path("study.yaml").write_text(yaml.safe_dump(config))
        assert main([command, *flags]) == status
        return "".join(capsys.readouterr())

    return run


def test_a_current_study_loses_nothing(clean, here):
    (here / "results/my notes.txt").write_text("")
    before = snapshot(here / "results")
    assert "nothing to remove" in clean(STUDY, "--yes")
    assert snapshot(here / "results") == before


def test_it_lists_with_sizes_warns_and_asks(clean, here, monkeypatch):
    (here / "0.mp4").unlink()
    (here / "videos.csv").write_text(
        (here / "videos.csv").read_text().replace("v0,0.mp4,p0,train\n", "")
    )
    fewer, before = small(STUDY, datasets={"mine": {"labels": None}}), snapshot(here / "results")
    listing, store = clean(fewer, "--dry-run"), next(paths.FRAMES.glob("v0-*"))
    assert f"{store.stat().st_size / 1000:.1f} kB  {store}" in listing
    assert f"{store} cannot be made again, since 0.mp4 is gone" in listing
    assert "holds trained weights" in listing
    monkeypatch.setattr("builtins.input", lambda prompt: "")
    assert "Nothing was removed" in clean(fewer, status=1)
    assert snapshot(here / "results") == before
    monkeypatch.setattr("builtins.input", lambda prompt: "Y")
    assert "may still show" not in clean(fewer)
    irreplaceable = {
        path: written
        for path, written in before.items()
        if "encoders" in path.parts or path.suffix == ".arrow"
    }
    assert irreplaceable.items() <= snapshot(here / "results").items()
    assert f"{store} cannot be made again, since 0.mp4 is gone" in clean(fewer, "--irreplaceable")
    assert len(list(paths.FRAMES.iterdir())) == 4
    assert not list(here.glob("results/encoders/*"))


def test_it_removes_all_that_the_workflow_made_and_nothing_else(clean, here):
    encoder = next(here.glob("results/encoders/*/seed0"))
    scores = next(here.glob("results/evaluations/linear/*/seed0/*"))
    labels = next(here.glob("results/labels/*.parquet"))
    own = [folder / "notes.parquet" for folder in here.glob("results/*/")]
    own += [encoder / "notes.txt", scores / "mine.parquet", labels.with_suffix(".csv")]
    own += [here / "results/labels/export-2024010112.parquet", here / "results/a.csv.damaged"]
    for path in own:
        path.write_text("mine")
    # These look like the workflow's, and only the settings say otherwise.
    video = shutil.move("0.mp4", here / "results/frames/v0-abcdef0123.arrow")
    edit(here / "videos.csv", "0.mp4", str(video))
    weights = shutil.copytree(encoder, here / "results/baselines/old-abcdef0123")
    own += [video, *snapshot(weights)]
    link = here / "results/frames/link-abcdef0123.arrow"
    link.symlink_to(here / "1.mp4")
    unused = {"old": {"kind": "saved", "path": str(weights)}}
    other = small(MASKED, encoders=unused, baselines=[], seeds=[1])
    clean(other, "--yes", "--irreplaceable")
    assert all(path.exists() for path in (*own, link))
    left = {path.relative_to(here) for path in snapshot(here / "results").keys() - {*own, link}}
    left -= set(outputs.PREDICTIONS.iterdir())  # They stay with the tables that name them.
    assert not [path for path in left if re.search("[0-9a-f]{10}", str(path))]


def test_it_says_when_what_it_keeps_may_show_hidden_pixels(clean, here):
    (store,) = paths.FRAMES.glob("v0-*")
    (weights,) = here.glob("results/encoders/*/seed0/encoder.safetensors")
    write_video(here / "0.mp4", footage(0) // 2)
    assert "from before an edit of the video: v0." in clean(STUDY, command="check")
    assert f"may still show pixels that the study hides now: {store}." in clean(STUDY, "--yes")
    assert store.exists()
    assert weights.exists()
    assert not list(here.glob("results/encoders/**/events*")) + list(here.glob("results/**/*.png"))


def test_after_a_mask_no_unmasked_pixel_is_left(clean, here):
    (paths.FRAMES / ".v0-0123456789.arrow.abcd1234.partial").write_text("")
    old = shutil.copytree(next(here.glob("results/encoders/*/seed0")), "results/encoders/x/seed0")
    study = small(MASKED, baselines=["old"], encoders={"old": {"kind": "saved", "path": str(old)}})
    assert "Unmasked pixels are still on disk" in clean(study, command="check")
    run_jobs(planned(study), *DATA_RULES)
    clean(study, "--yes")
    left = {path.name for path in snapshot(here / "results")}
    assert not [name for name in left if name.endswith((".png", ".html", ".partial"))]
    assert not [name for name in left if name.startswith("events")]
    assert len(stores := list(paths.FRAMES.iterdir())) == 5
    assert max(endostride.open_frames(path)[20][:12, :12].max() for path in stores) < 16
    assert endostride.load_encoder(old)
    assert "Unmasked" not in clean(study, command="check")
    assert not rules(due(planned(study))) & set(DATA_RULES)


def test_the_work_of_the_present_settings_stays(clean):
    other = small(STUDY, seeds=[1], evaluate={"hop": 3})
    run_jobs(planned(other), *RULES)
    assert "seed0" in clean(other, "--yes", "--irreplaceable")
    assert not rules(due(planned(other))) & set(RULES)
    assert "pretrain" in rules(due(planned(STUDY)))


def test_it_refuses_the_phantom_a_faulty_sheet_and_a_running_study(clean, here):
    before = snapshot(here / "results")
    assert "Did you forget --configfile?" in clean({}, "--yes", status=1)
    sheet = (here / "videos.csv").read_text()
    (here / "videos.csv").write_text(sheet.replace("1.mp4", "typo.mp4"))
    assert "typo.mp4 does not exist" in clean(STUDY, "--yes", status=1)
    (here / "videos.csv").write_text(sheet)
    assert snapshot(here / "results") == before
    code = (
        "from endostride.formats.locks import try_lock; from endostride.jobs import paths;"
        "try_lock(paths.RUN_LOCK, shared=True); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as holder:
        holder.stdout.readline()
        assert "is running here" in clean(MASKED, "--yes", status=1)


def test_an_input_where_a_run_would_write_is_a_problem(here):
    paths.RESULTS.mkdir()
    paths.VIDEOS.write_text("video,path\n")
    Path("results/labels.csv").write_text("video,frame\n")
    sheets = {"videos": "./results/videos.csv", "labels": "results/labels.csv"}
    (problem,) = inputs_in_the_way(load_config(small(datasets={"mine": sheets})).model_dump())
    assert "results/videos.csv, which a run writes over" in problem
