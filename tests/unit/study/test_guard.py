"""No patient and no footage that is scored may reach training, by any route."""

import contextlib
import json
import random
import shutil
from itertools import combinations
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
import yaml

from endostride.cli import main
from endostride.config.load import load_config
from endostride.data import duplicates
from endostride.data.images import Packer
from endostride.data.traces import Trace, trace_stores
from endostride.errors import StudyError
from endostride.formats.encoder import CARD, read_card
from endostride.formats.frames import FrameStore, StoredFrame, StoreInfo, write_frames
from endostride.formats.patient_ids import KEYS, loose_id
from endostride.jobs.records import DeviceJob
from endostride.running.plans import build_plan
from support.studies import (
    DATA_RULES,
    NO_EXTRAS,
    SHORT_MSN,
    edit,
    folders,
    planned,
    run_jobs,
    small,
    write_sheet_study,
)
from support.videos import footage, store_of, write_video

BASE = small(NO_EXTRAS, strides=[1])
OTHER = {"other": {"kind": "sheet", "videos": "other.csv", "labels": "other-labels.csv"}}
TRAINED_PATIENT, TRAINED_FOOTAGE = "Case 7", 70
ROUTES = ("split", "external", "unlabelled", "saved", "exported", "weights file", "start")
SPELLINGS = ("Case 7", "case  7", "CASE-007", "Case 7.0", "case_07")


def write_sheet(name, rows):
    """`rows` are a video's path, patient and split."""
    videos = pd.DataFrame(rows, columns=["path", "patient", "split"])
    videos.insert(0, "video", [f"{name}{number}" for number in range(len(rows))])
    videos.to_csv(f"{name}.csv", index=False)
    labels = [(video, frame, frame % 2) for video in videos["video"] for frame in range(4)]
    file = "labels.csv" if name == "videos" else f"{name}-labels.csv"
    pd.DataFrame(labels, columns=["video", "frame", "polyp"]).to_csv(file, index=False)


def filmed(seed):
    return write_video(Path(f"{seed}.mp4"), footage(seed)).name


def strangers(first):
    splits = ("train", "val", "test")
    return [(filmed(first + n), f"someone {first + n}", split) for n, split in enumerate(splits)]


def copy_of(frames, rng):
    """Returns the path of a trimmed and resized copy: a video at any rate, or bare images."""
    frames = [cv2.resize(f, (80, 48)) for f in frames[rng.randrange(8) : rng.randrange(32, 41)]]
    if rng.random() < 0.6:
        write_video(Path("copy.mkv"), frames, fps=rng.choice([25, 25, 10]))
        return "copy.mkv"
    Path("copy").mkdir()
    for number, frame in enumerate(frames):
        cv2.imwrite(f"copy/{number:03}.jpg", frame[..., ::-1])
    return "copy"


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    """The folders of an encoder that another study trained, of its export, and of that study."""
    from endostride.models.exporting import export_encoder

    study = tmp_path_factory.mktemp("earlier")
    with contextlib.chdir(study):
        write_sheet("videos", [(filmed(TRAINED_FOOTAGE), TRAINED_PATIENT, "train"), *strangers(71)])
        plan = planned(small(BASE, dataset="theirs", datasets={"theirs": BASE["datasets"]["mine"]}))
        run_jobs(plan, *DATA_RULES, "pretrain")
    trained = study / folders(plan)[0]
    export_encoder(trained, study / "export")
    shutil.copytree(trained, study / "moved")
    return {
        "trained": trained,
        "saved": study / "moved",
        "export": study / "export",
        "study": study,
    }


def study_by(route, held_out, earlier):
    """Writes a study that trains on the patient and footage of `earlier` by this route, and scores
    the video `held_out`. Returns its settings and its name."""
    trained = (filmed(TRAINED_FOOTAGE), TRAINED_PATIENT, "train")
    own = strangers(0)
    if route == "external":
        write_sheet("videos", [*own, trained])
        write_sheet("other", [held_out])
        return small(BASE, datasets=OTHER, evaluate={"external": ["other"]}), "stride"
    write_sheet("videos", [*own, held_out, *([trained] if route == "split" else [])])
    if route == "split":
        return BASE, "stride"
    if route == "unlabelled":
        write_sheet("other", [trained])
        msn = {
            "phases": {"label": "polyp", "unlabelled": "other", "every": 5},
            "polyps": None,
            "rows": [{"name": "MSN", "corpus": "unlabelled"}],
            "supervised": [],
            "frozen": [],
        }
        return small(BASE, {"msn": SHORT_MSN}, datasets=OTHER, msn=msn), "msn"
    shutil.copytree(earlier["study"] / KEYS, KEYS, dirs_exist_ok=True)
    entry = {
        "saved": {"kind": "saved", "path": str(earlier["saved"])},
        "weights file": {
            "kind": "checkpoint",
            "path": str(earlier["export"] / "model.safetensors"),
        },
    }.get(route, {"kind": "huggingface", "name": str(earlier["export"])})
    use = {"pretrain": {"start": "old"}} if route == "start" else {"baselines": ["old"]}
    return small(BASE, use, encoders={"old": entry}, frames={"size": 32}), "stride"


def prepare(config, study):
    plan = planned(config, study)
    run_jobs(plan, *DATA_RULES)
    return plan


@pytest.mark.slow
@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("moved", ["patient", "video"])
@pytest.mark.parametrize("seed", range(2))
def test_whatever_is_moved_into_training_stops_the_run(here, earlier, route, moved, seed):
    rng = random.Random(f"{route} {moved} {seed}")
    split = rng.choice(["val", "test"])
    if moved == "patient":
        held_out = filmed(50), rng.choice(SPELLINGS), split
    else:
        held_out = copy_of(footage(TRAINED_FOOTAGE), rng), "Case 70", split
    with pytest.raises(StudyError, match="same footage" if moved == "video" else "Leakage.*atient"):
        prepare(*study_by(route, held_out, earlier))


@pytest.mark.slow
@pytest.mark.parametrize("route", ROUTES)
def test_strangers_pass_and_no_network_runs_before_they_have(here, earlier, route):
    plan = prepare(*study_by(route, (filmed(50), "Case 70", "test"), earlier))
    checks = plan.of("index_dataset")
    assert all(job.output.exists() for job in checks)
    assert any(job.outside for job in checks) == (route not in ("split", "external"))
    decisive = next((job for job in checks if job.outside), checks[0])
    networks = [job for job in plan.jobs if isinstance(job, DeviceJob)]
    assert networks
    assert all(decisive.output in job.inputs["index"] for job in networks)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("route", "name"),
    [("split", "mine"), ("external", "other"), ("unlabelled", "other"), ("exported", "old")],
)
def test_different_people_lifts_the_stop_for_ids_but_not_for_footage(here, earlier, route, name):
    held_out = copy_of(footage(TRAINED_FOOTAGE), random.Random(0)), "Case 007", "test"
    config, study = study_by(route, held_out, earlier)
    with pytest.raises(StudyError, match=rf"different_people: \[{name}\]"):
        planned(config, study)
    with pytest.raises(StudyError, match="same footage"):
        prepare(config | {"different_people": [name]}, study)


@pytest.mark.slow
def test_an_export_tells_no_id_without_its_key(here, earlier):
    shared = "".join(file.read_text() for file in earlier["export"].glob("*.[jm]*"))
    (key,) = (earlier["study"] / KEYS).glob("*.key")
    for private in (TRAINED_PATIENT, "someone", "videos0", key.read_text().strip()):
        assert private not in shared
    config, _ = study_by("exported", (filmed(50), TRAINED_PATIENT, "test"), earlier)
    (KEYS / key.name).unlink()
    assert "copy the file *.key" in "".join(planned(config).study.warnings)


@pytest.mark.slow
def test_a_card_without_traces_is_checked_by_the_frames_of_its_study(here, earlier):
    shutil.copytree(earlier["study"] / "results", here / "old/results")
    folder = here / "old" / earlier["trained"].relative_to(earlier["study"])
    card = json.loads((folder / CARD).read_text())
    del card["traces"]
    (folder / CARD).write_text(json.dumps(card))
    held_out = copy_of(footage(TRAINED_FOOTAGE), random.Random(1)), "Case 70", "test"
    config, study = study_by("saved", held_out, earlier | {"saved": folder})
    with pytest.raises(StudyError, match="same footage"):
        prepare(config, study)
    shutil.rmtree(here / "old/results/frames")
    assert "has no traces" in "".join(planned(config).study.warnings)


@pytest.mark.slow
def test_an_encoder_keeps_what_its_start_has_seen(here, earlier):
    plan = prepare(*study_by("start", (filmed(50), "Case 70", "test"), earlier))
    run_jobs(plan, "prepare_baseline", "pretrain")
    card, start = read_card(folders(plan)[0]), read_card(earlier["trained"])
    assert len(card.seen) == len(card.traces) == 3
    assert start.traces.items() < card.traces.items()


@pytest.mark.slow
def test_a_start_of_another_shape_is_refused_at_once(here, earlier):
    config, _ = study_by("start", (filmed(50), "Case 70", "test"), earlier)
    with pytest.raises(StudyError, match=r"old has the depth 4, .*model: small\) has 12"):
        planned(small(config, pretrain={"model": "small"}))


@pytest.mark.parametrize(
    ("first", "second", "is_one"),
    [
        ("12", "12.0", True),
        ("7", "007", True),
        ("Anna  Müller", "anna muller", True),
        ("P-01", "p1", True),
        ("1-12", "11-2", False),
        ("1.10", "1.1", False),
        ("10", "100", False),
        ("7a", "7b", False),
        ("张三", "李四", False),
    ],
)
def test_which_ids_are_nearly_equal(first, second, is_one):
    assert (loose_id(first) == loose_id(second)) == is_one


def test_made_up_ids_and_names_of_videos_are_no_patients(here):
    phantoms = {name: {"kind": "phantom", "patients": 5, "seconds": 2} for name in "ab"}
    phantoms["b"]["seed"] = 1
    planned(small(BASE, dataset="a", datasets=phantoms, evaluate={"external": ["b"]}))
    write_sheet_study(here)
    edit(here / "videos.csv", "patient", "note")
    (here / "other.csv").write_text(f"video,path\nv0,{filmed(50)}\n")
    (here / "other-labels.csv").write_text("video,frame,polyp\nv0,0,1\n")
    planned(small(BASE, datasets=OTHER, evaluate={"external": ["other"]}))


def stored(path, frames, fps, is_assumed=False):
    packer = Packer(32, 90)
    rows = (StoredFrame(n, n / fps, *packer.pack(frame)) for n, frame in enumerate(frames))
    write_frames(path, StoreInfo(32, fps, is_assumed), rows)
    return FrameStore(path)


@pytest.mark.parametrize("most_in_all_pairs", [300, 0])
def test_images_of_unknown_rate_are_found_among_videos_and_traces(
    tmp_path, monkeypatch, most_in_all_pairs
):
    monkeypatch.setattr(duplicates, "MOST_VIDEOS_IN_ALL_PAIRS", most_in_all_pairs)
    videos = [footage(number, 120, 32) for number in range(8)]
    stores = [stored(tmp_path / str(n), frames, 10) for n, frames in enumerate(videos)]
    traces = list(map(Trace, trace_stores({str(s.path): s.path for s in stores}).values()))
    images = stored(tmp_path / "images", videos[5][17:100], 30, is_assumed=True)
    for trained in (stores, traces):
        both = [*trained, images]
        pairs = duplicates.pairs_to_compare(both, ["train"] * 8 + ["test"])
        assert list(duplicates.shared_footage(both, pairs)) == [(5, 8)]
    one_a_second = stored(tmp_path / "few", videos[2][4::10], 30, is_assumed=True)
    pairs = [(number, 8) for number in range(8)]
    assert list(duplicates.shared_footage([*stores, one_a_second], pairs)) == [(2, 8)]


@pytest.mark.slow
def test_traces_of_real_videos_match_their_own_copies_and_no_other(reference, tmp_path):
    from endostride.data.decoding import decode_source

    def decoded(source, name):
        write_frames(tmp_path / name, *decode_source(source, None, Packer(64, 90)))
        return FrameStore(tmp_path / name)

    sources = sorted((reference / "data/polypgen/videos").glob("*.mp4"))
    stores = [decoded(source, source.stem) for source in sources]
    traces = list(map(Trace, trace_stores({str(s.path): s.path for s in stores}).values()))
    copies = []
    for number, store in enumerate(stores):
        rest = store.decode(np.arange(len(store) // 5, len(store)))
        copy = write_video(tmp_path / "copy.mp4", rest, fps=round(store.fps))
        copies.append(decoded(copy, f"copy{number}"))
    count = len(stores)
    pairs = [(a, count + b) for a in range(count) for b in range(count)]
    found = list(duplicates.shared_footage([*traces, *copies], pairs))
    assert found == [(number, count + number) for number in range(count)]


def test_a_copy_without_its_panel_is_found(tmp_path):
    videos = [footage(number) for number in range(6)]
    with_panel = np.zeros((40, 72, 80, 3), np.uint8)
    with_panel[:, 4:68, 16:] = videos[2]
    videos.append([cv2.resize(frame, (64, 64)) for frame in with_panel])
    stores = [store_of(tmp_path / str(n), np.array(frames)) for n, frames in enumerate(videos)]
    assert list(duplicates.shared_footage(stores, combinations(range(7), 2))) == [(2, 6)]


def test_check_finds_the_footage_that_stopped_the_run(here, capsys):
    write_sheet_study(here)
    write_video(here / "0.mp4", footage(9))
    write_video(here / "4.mp4", footage(9), "mpeg4")
    (here / "study.yaml").write_text(yaml.safe_dump(BASE))
    with pytest.raises(StudyError, match="same footage"):
        prepare(BASE, "stride")
    assert main(["check"]) == 1
    assert "v0 (train) and v4 (test) show the same footage" in capsys.readouterr().out


def test_folds_over_a_sheets_split_and_videos_without_rows_run_and_are_told(here):
    write_sheet_study(here, ("train", "train", "train", "val", "test", "test"))
    labels = pd.read_csv("labels.csv")
    labels[labels["video"] != "v4"].to_csv("labels.csv", index=False)
    assert not build_plan(load_config(BASE)).study.warnings
    asked = small(BASE, split={"folds": 2}, datasets={"mine": {"unlisted": "negative"}})
    folds, nameless, named = planned(asked).study.warnings
    assert "evaluate.external" in folds
    assert "no label row" in nameless
    assert not any(character.isdigit() or character == "/" for character in folds + nameless)
    assert named.endswith(": v4.")
