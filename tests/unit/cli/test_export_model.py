"""endostride export --task, load_model and score --model, held against the stored predictions."""

import json
import shutil
from contextlib import chdir

import numpy as np
import pandas as pd
import pytest
import timm
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file, save_file
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import endostride
from endostride.cli import main
from endostride.config.probes import LinearSettings
from endostride.errors import StudyError
from endostride.formats.encoder import read_card
from endostride.formats.scores import read_outcomes
from endostride.probes.classifier import final_scores
from endostride.probes.frames import clips_of
from endostride.probes.linear import fitted_head
from endostride.probes.model_folder import seal
from endostride.report.fits import read_fit
from endostride.tasks.samples import load_samples
from support.studies import (
    DATA_RULES,
    ENCODER_RULES,
    EVALUATION_RULES,
    NO_EXTRAS,
    edit,
    planned,
    run_jobs,
    small,
    spoil,
    write_labelled_study,
)
from support.videos import write_video

pytestmark = pytest.mark.slow
RULES = (*DATA_RULES, *ENCODER_RULES, *EVALUATION_RULES, "aggregate")
TASKS = {
    "bleeding": {"columns": ["Bleeding"]},
    "phase": {"level": "frame", "every": 4},
    "grade": {"columns": ["BBPS"], "kind": "ordinal"},
    "tools": {"columns": ["grasper", "hook"]},
    "ill": {"columns": ["Diagnosis"], "level": "video"},
    "amount": {"columns": ["BBPS"], "kind": "regression"},
}
TRAINED = {"epochs": 2, "batch_size": 16, "learning_rate": [1e-2, 1e-4], "weight_decay": [0.01]}


def finished(folder, **settings):
    """Runs a study whose videos, patients and folders all have "secret" in their names."""
    write_labelled_study(folder)
    for number in range(7):
        edit(folder / "videos.csv", f"v{number},", f"secret-v{number},")
        edit(folder / "videos.csv", f",p{number},", f",secret-p{number},")
        edit(folder / "labels.csv", f"\nv{number},", f"\nsecret-v{number},")
    with chdir(folder):
        plan = planned(small(NO_EXTRAS, {"strides": [2], "evaluate": {"hop": 4}}, settings))
        run_jobs(plan, *RULES)
    return folder, plan.study


@pytest.fixture(scope="module")
def of_tasks(tmp_path_factory):
    evaluate = {"tasks": list(TASKS), "probes": ["linear", "knn", "mahalanobis"]}
    evaluate["operating_point"] = {"sensitivity": 0.9}
    folder = tmp_path_factory.mktemp("secret-tasks")
    return finished(folder, tasks=TASKS, evaluate=evaluate, baselines=["colour"])


@pytest.fixture(scope="module")
def of_encoders(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secret-encoders")
    torch.manual_seed(0)
    shape = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.Dinov2Config(**shape, image_size=24, patch_size=8)
    transformers.Dinov2Model(config).save_pretrained(folder / "dino")
    (folder / "cnn").mkdir()
    timm.models._hub.save_for_hf(timm.create_model("test_resnet"), folder / "cnn", {}, {}, True)
    return finished(
        folder,
        pretrain=False,
        baselines=["untrained", "dino", "cnn"],
        encoders={
            "dino": {"kind": "huggingface", "name": str(folder / "dino"), "size": 24},
            "cnn": {"kind": "timm", "name": str(folder / "cnn"), "size": 32},
        },
        tasks={"bleeding": TASKS["bleeding"]},
        evaluate={"tasks": ["bleeding"], "probes": ["linear", "attentive", "finetune"]},
        probes={"attentive": TRAINED, "finetune": TRAINED},
    )


def export(folder, out, *flags):
    return main(["export", "-d", str(folder), "--out", str(out), *flags])


def entry_of(study, encoder, task, probe):
    cells = ((entry, entry.cell) for entry in study.entries)
    wanted = (encoder, task, probe)
    return next(
        entry for entry, cell in cells if (cell.encoder, cell.task, cell.protocol) == wanted
    )


def check_export(study_in, out, encoder, task, probe):
    """Exports, and returns the model, its probabilities on the test, and the study's table."""
    folder, study = study_in
    assert export(folder, out, "--encoder", encoder, "--task", task, "--probe", probe) == 0
    for file in filter(lambda path: path.is_file(), out.rglob("*")):
        assert b"secret" not in file.read_bytes(), file
        assert file.suffix in (".json", ".safetensors", ".md", "")
    entry = entry_of(study, encoder, task, probe)
    with chdir(folder):
        outcome = read_outcomes(entry.scores)[entry.part]
        table = read_fit(entry, outcome, study.config.evaluate.operating_point).table
        samples = load_samples(entry.task, entry.sampling).of("test")
        videos = clips_of(samples.where(samples.labelled), read_card(entry.encoder))
        clips = np.stack([store.decode(clip) for store, clips in videos for clip in clips])
    with chdir(out):
        model = endostride.load_model(".")
    found = model(torch.from_numpy(clips).permute(0, 1, 4, 2, 3)).numpy()
    return model, found, table[table["split"] == "test"]


def check_yes_or_no(model, found, table):
    assert model.classes == ("0", "1")
    np.testing.assert_allclose(found[:, 1], table["probability"], atol=1e-3)
    decided = (table["score"] >= table["threshold"]).tolist()
    assert (found[:, 1] >= model.threshold).tolist() == decided


@pytest.mark.parametrize("probe", ["linear", "attentive", "finetune"])
@pytest.mark.parametrize("encoder", ["untrained", "dino", "cnn"])
def test_each_encoder_and_probe_decides_as_in_its_study(of_encoders, here, encoder, probe):
    check_yes_or_no(*check_export(of_encoders, here / "model", encoder, "bleeding", probe))


@pytest.mark.parametrize("encoder", ["videomae", "colour"])
def test_the_operating_point_goes_with_the_model(of_tasks, here, encoder):
    model, found, table = check_export(of_tasks, here / "model", encoder, "bleeding", "linear")
    check_yes_or_no(model, found, table)
    assert (found[:, 1] >= model.threshold).tolist() == (table["predicted"] == 1).tolist()
    readme = (here / "model/README.md").read_text()
    for told in ("Not a medical device", "sensitivity of 0.9", "4 frames at stride 2", "JPEG"):
        assert told in readme
    card = json.loads((here / "model/model.json").read_text())
    assert not (card["encoder"]["seen"] or card["encoder"]["traces"])
    intervals = pd.read_csv(of_tasks[0] / "results/intervals.csv").query(
        "encoder == @encoder and task == 'bleeding' and protocol == 'linear' and metric == 'auroc'"
    )
    assert card["scores"][0]["value"] == pytest.approx(intervals["mean"].item())


@pytest.mark.parametrize("task", ["phase", "grade", "tools"])
def test_other_kinds_of_task_get_their_probabilities_and_answers(of_tasks, here, task):
    model, found, table = check_export(of_tasks, here / "model", "videomae", task, "linear")
    expected = table[[f"probability_{name}" for name in model.classes]]
    np.testing.assert_allclose(found, expected, atol=1e-3)
    if task == "tools":
        scores = table[[f"score_{name}" for name in model.classes]].to_numpy()
        thresholds = table[[f"threshold_{name}" for name in model.classes]].to_numpy()
        np.testing.assert_array_equal(found >= model.threshold.numpy(), scores >= thresholds)
    else:
        assert model.threshold is None
        answers = [model.classes[best] for best in found.argmax(axis=1)]
        assert answers == table["predicted"].astype(str).tolist()


@pytest.mark.parametrize("left_out", [(), (1,), (0, 2)])
def test_a_class_that_training_lacks_gets_no_probability(of_tasks, left_out):
    folder, study = of_tasks
    entry = entry_of(study, "colour", "grade", "linear")
    with chdir(folder):
        samples = load_samples(entry.task, entry.sampling, entry.features).of("train")
    samples = samples.where(~np.isin(samples.target, left_out))
    head = fitted_head(samples, LinearSettings(c=(0.01,), balanced=False), 0.01)
    reference = make_pipeline(StandardScaler(), LogisticRegression(C=0.01))
    reference.fit(samples.vectors.astype(float), samples.target)
    expected = np.zeros((len(samples), 4))
    expected[:, reference.classes_.astype(int)] = reference.predict_proba(samples.vectors)
    found = final_scores(samples.kind, head.logits(samples.vectors))
    np.testing.assert_allclose(found, expected, atol=2e-3)


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (["--probe", "knn"], "training patients' embeddings"),
        (["--probe", "mahalanobis"], "no probability"),
        (["--task", "ill"], "whole videos"),
        (["--task", "amount"], "gives a number"),
        (["resnet18", "--task", "phase"], "--task does not apply"),
    ],
)
def test_what_cannot_be_exported_is_refused_with_the_reason(of_tasks, here, capsys, flags, reason):
    assert export(of_tasks[0], here / "model", *flags) == 1
    assert reason in capsys.readouterr().err
    assert not list(here.iterdir())


def test_score_refuses_a_number(of_tasks, here, capsys):
    folder, _ = of_tasks
    flags = ["-d", str(folder), "--task", "amount", "--out", "scores"]
    assert main(["score", str(folder / "4.mp4"), *flags]) == 1
    assert "refuses amount" in capsys.readouterr().err


def test_weights_that_did_not_make_the_predictions_are_refused(of_encoders, here, capsys):
    folder = shutil.copytree(of_encoders[0], here / "study")
    entry = entry_of(of_encoders[1], "untrained", "bleeding", "attentive")
    (checkpoint,) = (folder / entry.scores.parent).rglob("step*.safetensors")
    tensors = load_file(checkpoint)
    tensors["model/best.linear.weight"] = -tensors["model/best.linear.weight"]
    save_file(tensors, checkpoint, {"format": "endostride.checkpoint/1"})
    assert export(folder, here / "model", "--probe", "attentive") == 1
    assert "do not give the study's stored predictions" in capsys.readouterr().err
    assert [path.name for path in here.iterdir()] == ["study"]


@pytest.fixture(scope="module")
def exported(of_tasks, tmp_path_factory):
    out = tmp_path_factory.mktemp("exported")
    with chdir(out):
        assert export(of_tasks[0], out, "--task", "bleeding") == 0
    return out


def test_a_damaged_or_edited_folder_is_refused(exported, here):
    for number, file in enumerate(sorted(exported.iterdir())):
        copy = shutil.copytree(exported, here / str(number))
        spoil(copy / file.name, length=8)
        with pytest.raises(StudyError, match="damaged or was edited"):
            endostride.load_model(copy)
        (copy / file.name).unlink()
        with pytest.raises(StudyError, match=file.name):
            endostride.load_model(copy)


def test_a_folder_cannot_name_code_even_with_the_right_checksums(exported, here):
    copy = shutil.copytree(exported, here / "model")
    edit(copy / "model.json", '"plugin": null', '"plugin": {"kind": "torch.nn:Identity"}')
    seal(copy)
    with pytest.raises(StudyError, match="names code"):
        endostride.load_model(copy)


def test_a_model_takes_any_size_but_only_its_own_length(exported):
    model = endostride.load_model(exported)
    assert model(torch.zeros(3, 4, 3, 50, 70, dtype=torch.uint8)).sum() == pytest.approx(3)
    with pytest.raises(ValueError, match="T = 4"):
        model(torch.zeros(1, 2, 3, 32, 32, dtype=torch.uint8))


def test_score_gives_the_same_table_with_the_model_as_with_its_study(of_tasks, exported, here):
    video = str(of_tasks[0] / "4.mp4")
    assert main(["score", video, "--model", str(exported), "--out", "model.csv"]) == 0
    assert main(["score", video, "-d", str(of_tasks[0]), "--out", "study.csv"]) == 0
    expected = pd.read_csv(here / "study.csv").drop(columns=["euclidean", "mahalanobis"])
    pd.testing.assert_frame_equal(pd.read_csv(here / "model.csv"), expected)


@pytest.mark.parametrize("encoder", ["untrained", "colour"])
def test_a_model_of_still_images_takes_one_image_and_scores_video(here, encoder):
    rng = np.random.default_rng(0)
    for split in ("train", "val", "test"):
        for label, channel in (("normal", 1), ("polyp", 0)):
            (folder := here / "images" / split / label).mkdir(parents=True)
            for number in range(4):
                pixels = rng.integers(0, 150, (8, 8, 3), np.uint8).repeat(6, 0).repeat(6, 1)
                pixels[..., channel] += 100
                Image.fromarray(pixels).save(folder / f"secret-{split}-{label}-{number}.png")
    config = small(NO_EXTRAS, pretrain=False, baselines=[encoder], strides=[1], dataset="stills")
    config["datasets"] = {"stills": {"kind": "images", "root": "images"}}
    config["tasks"] = {"type": {"columns": ["class"]}}
    config["evaluate"] |= {"tasks": ["type"], "probes": ["linear"]}
    run_jobs(planned(config), *RULES)
    assert export(here, here / "model") == 0
    assert "secret" not in (here / "model/model.json").read_text()
    model = endostride.load_model("model")
    image = torch.from_numpy(pixels).permute(2, 0, 1)
    assert model.classes[model(image[None, None]).argmax()] == "polyp"

    write_video(here / "new.mp4", np.stack([pixels] * 6))
    assert main(["score", "new.mp4", "--out", "new.csv"]) == 0
    assert pd.read_csv("new.csv")["start"].tolist() == [0, 2, 4]
