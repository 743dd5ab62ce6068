"""Outlines, boxes and numbers, from the files to the tables."""

import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from endostride.config.load import load_config
from endostride.errors import StudyError
from endostride.formats.results import read_results
from endostride.formats.scores import read_predictions
from endostride.tasks.predictions import maps_in
from support.papers import check_paper
from support.shapes import planted, write_image, write_outlined_images, write_outlined_videos
from support.studies import (
    ALL_RULES,
    DATA_RULES,
    ENCODER_RULES,
    EVALUATION_RULES,
    NO_EXTRAS,
    due,
    planned,
    rules,
    run_jobs,
    small,
)

SCORING = (*DATA_RULES, *ENCODER_RULES, *EVALUATION_RULES, "aggregate")
FROZEN = {
    "pretrain": False,
    "strides": [1],
    "clip": {"frames": 2, "size": 128},
    "baselines": ["untrained", "colour"],
    "evaluate": {"tasks": ["outline"], "probes": ["linear"], "probe": {"c": [0.01, 1]}},
    "tasks": {"outline": {"kind": "segmentation"}},
}


def study_of(dataset, *changes, **more):
    config = small(NO_EXTRAS, FROZEN, *changes, **more)
    config["datasets"]["mine"] = dataset
    return config


def scores(**where):
    table = read_results(Path("results/metrics.csv"))
    where = {"split": "test", "fold": "", "protocol": "linear"} | where
    for column, value in where.items():
        table = table[table[column] == value]
    return table[table["fraction"].isna()].set_index("metric")


def public_encoders():
    """Small networks with random weights, one of each family that other people's libraries run."""
    import timm
    import torch
    import transformers
    from safetensors.torch import save_file

    torch.manual_seed(0)
    encoders = {}
    for label, name in (("cnn", "test_resnet"), ("vit", "test_vit")):
        save_file(timm.create_model(name).state_dict(), f"{label}.safetensors")
        encoders[label] = {"kind": "timm", "name": name, "weights": f"{label}.safetensors"}
        encoders[label]["size"] = 160
    shape = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 128}
    networks = {
        "registers": transformers.Dinov2WithRegistersModel(
            transformers.Dinov2WithRegistersConfig(**shape, patch_size=16)
        ),
        "video": transformers.VideoMAEModel(
            transformers.VideoMAEConfig(**shape, num_frames=2, intermediate_size=32)
        ),
    }
    for label, network in networks.items():
        network.save_pretrained(label)
        encoders[label] = {"kind": "huggingface", "name": label, "size": 128}
    return encoders


@pytest.mark.slow
def test_every_family_of_encoder_finds_a_planted_shape_where_it_lies(here):
    encoders = public_encoders()
    names = ["untrained", *encoders]
    config = study_of(write_outlined_videos(Path("v")), encoders=encoders, baselines=names)
    run_jobs(planned(config), *SCORING)
    for name in names:
        found = scores(encoder=name)["value"]
        # A transposed or mirrored grid would put the shape into an empty corner.
        assert found["dice"] > 0.6 > found["dice_mean_outline"], name
        assert found["pointing"] > 0.9 > found["pointing_centre"], name


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """Outlines, a number and a class on stills, with outlined videos as an external test."""
    folder = tmp_path_factory.mktemp("stills")
    with chdir(folder):
        config = study_of(
            write_outlined_images(Path("own")),
            tasks={"area": {"kind": "regression"}},
            evaluate={
                "tasks": ["outline", "area", "shown"],
                "external": ["other"],
                "low_shot": {"fractions": [0.5], "draws": 1},
            },
            datasets={"other": write_outlined_images(Path("other"), 12, first_seed=500)},
            controls={"identity": True},
        )
        rules_but_umap = [rule for rule in ALL_RULES if rule != "project_umap"]
        run_jobs(planned(config), *rules_but_umap)
    return folder, config


@pytest.fixture
def in_finished(finished, monkeypatch):
    monkeypatch.chdir(finished[0])
    return finished[1]


@pytest.mark.slow
def test_dice_follows_from_the_stored_maps_and_the_files_of_outlines(in_finished):
    import torch

    row = scores(encoder="untrained", task="outline").loc["dice"]
    table = read_predictions(row["predictions"]).query("split == 'test'")
    by_image = {}
    for image, logits in zip(table["video"], maps_in(table), strict=True):
        number = int(Path(image).stem)
        _, truth, _ = planted(number, present=number % 4 != 3)
        logits = torch.tensor(logits.astype(np.float32))[None]
        drawn = torch.nn.functional.interpolate(logits, truth.shape, mode="bilinear")[0, 0] > 0
        if truth.any():
            by_image[number] = 2 * truth[drawn].sum() / (truth.sum() + drawn.sum().item())
    dice = pd.Series(by_image)
    assert row["value"] == pytest.approx(dice.groupby(dice.index // 2).mean().mean(), abs=1e-3)
    assert row["value"] > 0.6
    assert scores(encoder="untrained", task="outline", split="external")["value"]["dice"] > 0.6


@pytest.mark.slow
def test_an_encoder_without_a_grid_gets_an_undefined_score_with_a_reason(in_finished):
    row = scores(encoder="colour", task="outline").loc["dice"]
    assert np.isnan(row["value"])
    assert "no grid of tokens" in row["note"]


@pytest.mark.slow
def test_a_number_is_set_beside_the_median_of_training(in_finished):
    found = scores(encoder="colour", task="area")["value"]
    videos = read_results(Path("results/videos.csv")).set_index("video")["split"]
    area = pd.read_csv("own/sheet.csv").set_index("image")["area"]
    median = area[videos[area.index] == "train"].median()
    errors = (area[videos[area.index] == "test"] - median).abs()
    assert found["mae_median"] == pytest.approx(errors.mean())
    assert found["mae"] < found["mae_median"] / 2


@pytest.mark.slow
def test_the_paper_speaks_of_images_and_compiles(in_finished, need):
    need("pdflatex")
    for file in ("table1.md", "tables/outlines.md", "tables/data.md"):
        assert "stride" not in Path("results", file).read_text()
    assert "sees each still image repeated" in Path("results/table1.md").read_text()
    assert "8 × 8" in Path("results/tables/outlines.md").read_text()
    assert "on still images" in Path("results/methods.tex").read_text()
    assert "outlines.pdf" in Path("results/report.html").read_text()
    check_paper(
        Path("results").resolve(), "", figures=[Path("results/figures/outlines.pdf").resolve()]
    )


@pytest.mark.slow
def test_boxes_and_sizes_of_videos_under_folds(here):
    config = study_of(
        write_outlined_videos(Path("v")) | {"crop": "4 0 96 64", "mask": "0 30 10 34"},
        tasks={
            "where": {"kind": "localisation", "columns": ["polyp"]},
            "size_mm": {"kind": "regression", "level": "frame", "every": 1},
        },
        evaluate={"tasks": ["where", "size_mm"]},
        baselines=["untrained"],
        split={"folds": 3},
    )
    run_jobs(planned(config), *SCORING, "write_tables")
    found = scores(task="where")
    assert found["value"]["pointing"] > 0.9 > found["value"]["pointing_centre"]
    assert (found["clips"]["pointing"], found["patients"]["pointing"]) == (48, 6)
    intervals = read_results(Path("results/intervals.csv")).set_index("metric")
    assert intervals["low"]["mae"] < intervals["mean"]["mae"] < intervals["high"]["mae"]
    sizes = read_predictions(scores(task="size_mm")["predictions"]["mae"])
    assert sizes.groupby("video")["weight_size_mm"].sum().tolist() == pytest.approx([1] * 6)


def test_stills_share_a_store_that_no_name_or_split_changes(here):
    config = study_of(
        write_outlined_images(Path("own")), evaluate={"tasks": ["shown"]}, baselines=["colour"]
    )
    plan = planned(config)
    assert len(plan.of("extract_frames")) == len(plan.of("embed_colour")) == 1
    splits = [stored.video.split for stored in plan.data[0].videos]
    assert [splits.count(split) for split in ("train", "val", "test")] == [20, 4, 12]
    run_jobs(plan, *SCORING)
    assert scores()["value"]["auroc"] == 1

    Path("own/images/0.png").rename("own/images/first.png")
    Path("own/masks/0.png").rename("own/masks/first.png")
    sheet = pd.read_csv("own/sheet.csv").replace("0.png", "first.png")
    sheet.loc[sheet["patient"] == "own1", "split"] = "test"
    sheet.to_csv("own/sheet.csv", index=False)
    assert not rules(due(planned(config))) & {"extract_frames"}
    embedded = {path: path.stat().st_mtime_ns for path in here.glob("results/embeddings/*/*/*")}
    run_jobs(planned(config), *SCORING)
    assert embedded == {path: path.stat().st_mtime_ns for path in embedded}
    assert scores()["clips"]["auroc"] == 14


def test_a_test_image_that_copies_a_training_image_is_not_scored(here, reference):
    import cv2

    files = sorted((reference / "data/kvasir-seg/images").iterdir())[:16]
    for number, file in enumerate(files):
        folder = Path("root", "Test" if number >= 12 else "Train", "ab"[number % 2])
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, folder / f"{number}.jpg")
    shutil.copy(files[0], "root/Test/a/same.jpg")
    smaller = cv2.resize(cv2.imread(str(files[1])), (300, 260), interpolation=cv2.INTER_AREA)
    write_image(Path("root/Test/b/resized.png"), smaller[..., ::-1])
    config = study_of(
        {"kind": "images", "root": "root"}, evaluate={"tasks": ["class"]}, baselines=["colour"]
    )
    run_jobs(planned(config), *SCORING, "write_tables")
    assert set(scores()["clips"]) - {0} == {4}
    table = Path("results/table1.md").read_text()
    assert "The split leaks, so 2 of its test images" in table
    assert "4 held-out images" in table


def test_pretraining_on_stills_sees_the_training_images_alone(here, monkeypatch):
    from endostride.formats.frames import FrameStore

    config = study_of(write_outlined_images(Path("own")), evaluate={"tasks": ["shown"]})
    config |= {"pretrain": {"epochs": 1, "batch_size": 4}, "clip": {"size": 32}, "baselines": []}
    plan = planned(config)
    run_jobs(plan, *DATA_RULES)
    decoded = set()
    decode = FrameStore.decode

    def watched(store, positions, out=None):
        decoded.update(map(int, positions))
        return decode(store, positions, out)

    monkeypatch.setattr(FrameStore, "decode", watched)
    (job,) = run_jobs(plan, "pretrain")
    assert decoded == {image.row for image in plan.data[0].videos if image.video.split == "train"}

    write_image(Path("own/images/new.png"), planted(99)[0])
    with Path("own/sheet.csv").open("a") as sheet:
        sheet.write("new.png,new,test,1,0.1\n")
    assert planned(config).of("pretrain")[0].name == job.name

    with pytest.raises(StudyError, match="videomae trains on clips, and the data have still"):
        planned(config | {"pretrain": {"objective": "videomae"}})


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ({"kind": "segmentation", "level": "clip"}, "outlines are of single frames"),
        ({"kind": "localisation", "columns": ["ulcer"]}, "mine has no boxes of 'ulcer'"),
        ({"kind": "segmentation"}, "needs outlines, and mine has none"),
        ({"kind": "regression", "columns": ["size_mm"]}, r"row 2: 'size_mm' is '3 mm'"),
    ],
)
def test_a_task_that_the_labels_cannot_serve_is_refused(here, task, message):
    dataset = write_outlined_videos(Path("v"), count=3, frames=3)
    del dataset["outlines"]
    labels = Path("v/labels.csv")
    labels.write_text(labels.read_text().replace("v0,0,1,3,", "v0,0,1,3 mm,"))
    config = study_of(dataset) | {"tasks": {"outline": task}}
    with pytest.raises(StudyError, match=message):
        planned(config)


def test_still_images_need_no_clip_and_no_strides():
    datasets = {"mine": {"kind": "images", "root": "."}}
    config = load_config(
        {"dataset": "mine", "datasets": datasets, "evaluate": {"tasks": ["class"]}}
    )
    assert (config.strides, config.arms[0].objective) == ((1,), "msn")


@pytest.mark.parametrize("write", [write_outlined_images, write_outlined_videos])
def test_an_outline_that_is_edited_during_a_run_is_not_stored_under_the_old_name(here, write):
    plan = planned(study_of(write(Path("own"), 6)))
    write_image(next(Path("own/masks").rglob("1.png")), np.ones((64, 96), bool))
    with pytest.raises(StudyError, match="have changed since this run began"):
        run_jobs(plan, *DATA_RULES)


def test_the_outlines_of_a_video_that_is_only_pretrained_on_are_passed_over(here):
    dataset = write_outlined_videos(Path("v"), count=4)
    sheet = pd.read_csv("v/videos.csv").assign(split=["", "", "", "pretrain"])
    Path("v/3.mp4").rename("3.mp4")
    sheet.replace("3.mp4", "../3.mp4").to_csv("v/videos.csv", index=False)
    plan = planned(study_of(dataset))
    run_jobs(plan, *DATA_RULES)
    assert [stored.video.name for stored in plan.data[0].videos] == ["v0", "v1", "v2"]
