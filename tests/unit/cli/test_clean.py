"""endostride clean"""

import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import pytest
import yaml

import endostride
from endostride.cli import main
from endostride.plan import paths
from support.studies import (
    DATA_RULES,
    ENCODER_RULES,
    EVALUATION_RULES,
    NO_EXTRAS,
    due,
    planned,
    rules,
    run_jobs,
    small,
    snapshot,
    write_sheet_study,
)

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
    clean(fewer)
    assert len(list(paths.FRAMES.iterdir())) == 4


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
    assert "seed0" in clean(other, "--yes")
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
        "from endostride.formats.locks import try_lock; from endostride.plan import paths;"
        "try_lock(paths.RUN_LOCK, shared=True); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as holder:
        holder.stdout.readline()
        assert "is running here" in clean(MASKED, "--yes", status=1)
