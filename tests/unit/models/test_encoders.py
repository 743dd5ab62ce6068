"""Encoders in and out, against transformers and timm."""

import argparse
import json
import os
from contextlib import chdir

import numpy as np
import pandas as pd
import pytest
import timm
import torch
import transformers
from safetensors.torch import load_file
from torchvision.transforms.v2.functional import normalize

import endostride
from endostride.cli import main
from endostride.formats.encoder import IMAGENET_MEAN, IMAGENET_STD
from endostride.models.importing import encoder_folder
from endostride.models.starts import image_start
from support.studies import (
    DATA_RULES,
    ENCODER_RULES,
    EVALUATION_RULES,
    NO_EXTRAS,
    SHORT_MSN,
    folders,
    planned,
    run_jobs,
    small,
    write_sheet_study,
)  # fmt: skip

SMALL_VIT = {
    "hidden_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 256,
    "image_size": 32,
}
CLIPS = torch.randint(256, (2, 4, 3, 32, 32), generator=torch.Generator().manual_seed(0)).byte()
STANDARDISED = normalize(CLIPS / 255, IMAGENET_MEAN, IMAGENET_STD)


def close(actual, expected):
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)


def shaken(model):
    """No weight stays at 0 or 1, where losing it would go unseen."""
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.05 * torch.randn_like(parameter))
    return model.eval()


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoders")
    write_sheet_study(folder)
    config = small(
        NO_EXTRAS, {"msn": SHORT_MSN}, strides=[3], baselines=["msn"], evaluate={"hop": 1}
    )
    with chdir(folder):
        plan = planned(config)
        run_jobs(plan, *DATA_RULES, *ENCODER_RULES, *EVALUATION_RULES)
    return folder, plan, [folder / each for each in folders(plan)]


def test_exports_agree_with_transformers_and_timm_and_come_back_unchanged(study, tmp_path):
    for folder, out in zip(study[2], (tmp_path / "video", tmp_path / "image"), strict=True):
        assert main(["export", str(folder), "--out", str(out)]) == 0
        ours = endostride.load_encoder(folder)
        if out.name == "video":
            model, report = transformers.AutoModel.from_pretrained(out, output_loading_info=True)
            assert not report["unexpected_keys"]
            close(model(STANDARDISED).last_hidden_state.mean(dim=1), ours(CLIPS))
        else:
            close(
                timm.create_model(f"local-dir:{out}", pretrained=True).eval()(STANDARDISED[:, 0]),
                ours(CLIPS[:, :1]),
            )
        torch.testing.assert_close(
            endostride.load_encoder(out).state_dict(), ours.state_dict(), atol=0, rtol=0
        )
        assert "research only" in (out / "README.md").read_text()
        assert '"p0"' in (folder / "encoder.json").read_text()
        assert '"p0"' not in (out / "endostride.json").read_text()


def test_an_official_videomae_checkpoint_gives_the_official_embedding(reference, tmp_path):
    numbers = load_file(reference / "reference/videomae_v2.safetensors")
    weights = {
        f"_orig_mod.{key[8:]}": value
        for key, value in numbers.items()
        if key.startswith("weights/")
    }
    torch.save(
        {"model": weights, "args": argparse.Namespace(lr=0.1), "epoch": 3}, tmp_path / "c.pth"
    )
    encoder = endostride.load_encoder(tmp_path / "c.pth", heads=2, frames=8, size=64)
    close(encoder(numbers["clip"].transpose(1, 2)), numbers["embedding"])


@pytest.mark.parametrize(
    "kind", ["VideoMAEForPreTraining", "VideoMAEModel", "VideoMAEForVideoClassification"]
)
def test_a_transformers_videomae_is_read(kind, tmp_path):
    config = transformers.VideoMAEConfig(
        **SMALL_VIT, num_frames=4, use_mean_pooling=kind != "VideoMAEForPreTraining"
    )
    model = shaken(getattr(transformers, kind)(config))
    model.save_pretrained(tmp_path)
    expected = model.base_model(STANDARDISED).last_hidden_state.mean(dim=1)
    close(
        endostride.load_encoder(tmp_path)(CLIPS),
        getattr(model, "fc_norm", torch.nn.Identity())(expected),
    )


def msn_checkpoint(path, change=lambda weights: None, **options):
    model = shaken(
        timm.create_model("vit_tiny_patch16_224", img_size=32, depth=2, num_classes=0, **options)
    )
    weights = {f"module.{name}": value for name, value in model.state_dict().items()}
    weights["module.fc.fc1.weight"] = torch.zeros(4, 192)
    change(weights)
    torch.save({"target_encoder": weights, "prototypes": torch.zeros(3, 4)}, path)
    return model


@pytest.mark.parametrize(
    "options",
    [{}, {"init_values": 0.5, "reg_tokens": 2, "no_embed_class": True}, {"pre_norm": True}],
)
def test_an_msn_checkpoint_is_read_and_exported(tmp_path, options):
    expected = msn_checkpoint(tmp_path / "c.pth.tar", **options)(STANDARDISED[:, 0])
    close(endostride.load_encoder(tmp_path / "c.pth.tar")(CLIPS[:, :1]), expected)
    assert main(["export", str(tmp_path / "c.pth.tar"), "--out", str(tmp_path / "out")]) == 0
    close(
        timm.create_model(f"local-dir:{tmp_path}/out", pretrained=True).eval()(STANDARDISED[:, 0]),
        expected,
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda weights: weights.pop("module.blocks.1.mlp.fc2.bias"),
            "lacks blocks.1.mlp.fc2.bias",
        ),
        (
            lambda weights: weights.update({"module.blocks.0.gate": torch.ones(1)}),
            "unexpected blocks.0.gate",
        ),
    ],
)
def test_a_missing_or_unexpected_weight_is_an_error(tmp_path, change, message):
    msn_checkpoint(tmp_path / "c.pth", change)
    with pytest.raises(endostride.StudyError, match=message):
        endostride.load_encoder(tmp_path / "c.pth")


def test_a_pickles_code_is_never_run(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"model": MakesAFolder()}, tmp_path / "c.pth")
    with pytest.raises(endostride.StudyError, match="could run code"):
        endostride.load_encoder(tmp_path / "c.pth")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("kind", ["ViT", "Dinov2", "Dinov2WithRegisters"])
def test_a_transformers_vit_can_start_msn(kind, tmp_path):
    model = shaken(
        getattr(transformers, f"{kind}Model")(
            getattr(transformers, f"{kind}Config")(**SMALL_VIT, patch_size=16)
        )
    )
    model.save_pretrained(tmp_path / "theirs")
    network, _ = image_start(encoder_folder(tmp_path / "theirs", tmp_path / "ours"), 32)
    close(network(STANDARDISED[:, 0]), model(STANDARDISED[:, 0]).last_hidden_state[:, 0])


def test_a_vit_with_another_activation_cannot_start_msn(tmp_path):
    shaken(
        transformers.ViTModel(transformers.ViTConfig(**SMALL_VIT, hidden_act="relu"))
    ).save_pretrained(tmp_path / "theirs")
    with pytest.raises(endostride.StudyError, match="not a plain ViT with GELU"):
        image_start(encoder_folder(tmp_path / "theirs", tmp_path / "ours"), 32)


@pytest.mark.slow
def test_public_models_are_loaded_by_name_and_dinov2_can_start_msn(tmp_path):
    clips = torch.nn.functional.interpolate(CLIPS[:, 0], 224)[:, None]
    images = normalize(clips[:, 0] / 255, IMAGENET_MEAN, IMAGENET_STD)
    resnet = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    close(endostride.load_encoder("resnet18.a1_in1k")(clips), resnet(images))
    expected = transformers.AutoModel.from_pretrained("facebook/dinov2-small")(images).pooler_output
    close(endostride.load_encoder("facebook/dinov2-small")(clips), expected)
    network, _ = image_start(encoder_folder("facebook/dinov2-small", tmp_path), 224)
    assert (network.architecture.patch, network.architecture.layer_scale) == (14, True)
    torch.testing.assert_close(network(images), expected, atol=1e-3, rtol=0)


def stored_scores(folder, plan, encoder, protocol):
    cells = {(e.cell.encoder, e.cell.task, e.cell.protocol): e for e in plan.study.entries}
    scores = cells[encoder, "polyp", protocol].scores
    return pd.read_parquet(folder / scores.with_name("predictions-3.parquet"))


def test_an_export_can_be_a_row_and_the_start_of_pre_training(study, here):
    write_sheet_study(here)
    assert main(["export", str(study[2][0]), "--out", "old"]) == 0
    config = small(
        NO_EXTRAS,
        strides=[3],
        encoders={"old": {"kind": "huggingface", "name": "old"}},
        baselines=["old"],
    )
    plan = planned(
        small(config, pretrain={"start": "old", "learning_rate": 1e-12, "min_learning_rate": 0})
    )
    run_jobs(plan, *DATA_RULES, *ENCODER_RULES, *EVALUATION_RULES)
    continued, row = (
        stored_scores(here, plan, name, "euclidean")["score"] for name in ("videomae", "old")
    )
    np.testing.assert_allclose(continued, row, atol=1e-4)
    close(
        endostride.load_encoder(folders(plan)[0])(CLIPS),
        endostride.load_encoder("old")(CLIPS),
    )


def test_embed_gives_what_the_study_and_the_module_give(study, tmp_path):
    folder, _, (encoder, _) = study
    assert (
        main(
            [
                "embed",
                str(encoder),
                str(folder / "3.mp4"),
                "--out",
                str(tmp_path / "e.parquet"),
                "--hop",
                "4",
            ]
        )
        == 0
    )
    rows = pd.read_parquet(tmp_path / "e.parquet")
    assert rows["start"].tolist() == list(range(0, 31, 4))
    np.testing.assert_allclose(rows["time"], rows["start"] / 25)
    stored = pd.read_parquet(
        next(folder.glob("results/embeddings/videomae*/seed0/*/v3-*"))
    ).set_index("start")
    np.testing.assert_allclose(
        np.stack(rows["embedding"]), np.stack(stored["embedding"][rows["start"]]), atol=1e-5
    )
    frames = endostride.open_frames(next(folder.glob("results/frames/v3-*")))[4:14:3]
    clip = torch.from_numpy(np.stack(list(frames))).permute(0, 3, 1, 2)[None]
    close(endostride.load_encoder(encoder)(clip)[0], torch.tensor(rows["embedding"][1]))
    assert [path.name for path in tmp_path.iterdir()] == ["e.parquet"]


@pytest.mark.parametrize("encoder", ["videomae", "msn"])
def test_score_gives_a_test_video_its_scores_in_the_study(study, here, capsys, encoder):
    folder, plan, _ = study
    flags = ["--out", "t.csv", "-d", str(folder), "--encoder", encoder]
    assert main(["score", str(folder / "3.mp4"), *flags]) == 0
    assert "research only" in capsys.readouterr().out
    timeline = pd.read_csv(here / "t.csv")
    for column, protocol in (("mahalanobis", "mahalanobis"), ("polyp_score", "linear")):
        stored = stored_scores(folder, plan, encoder, protocol).query("video == 'v3'")["score"]
        np.testing.assert_allclose(
            timeline[column],
            stored if protocol != "linear" else 1 / (1 + np.exp(-stored)),
            rtol=1e-3,
            atol=1e-4,
        )
    assert (here / "t.pdf").exists()


def test_wrong_clips_and_wrong_sources_are_explained(study):
    encoder = endostride.load_encoder(study[2][0])
    assert encoder(torch.zeros(1, 4, 3, 50, 70, dtype=torch.uint8)).shape == (1, 96)
    for clips, message in ((STANDARDISED, "Give uint8"), (CLIPS[:, :2], "clips of 4 frames")):
        with pytest.raises(ValueError, match=message):
            encoder(clips)
    with pytest.raises(endostride.StudyError, match="does not exist"):
        endostride.load_encoder("weights/missing.pth")


def test_a_start_with_other_heads_is_refused(study, here):
    write_sheet_study(here)
    file = {"kind": "checkpoint", "path": str(study[2][0] / "encoder.safetensors"), "heads": 6}
    encoders = {"old": file | {"frames": 4, "size": 32}}
    plan = planned(small(strides=[1], encoders=encoders, pretrain={"start": "old"}))
    with pytest.raises(endostride.StudyError, match=r"has 6 attention heads, and the network .* 3"):
        run_jobs(plan, *DATA_RULES, *ENCODER_RULES)


def test_no_folder_runs_code_on_its_own_word(study, here, capsys):
    plugin = {"kind": "os:makedirs", "name": "made"}
    (here / "shared").mkdir()
    card = {"format": "endostride.encoder/1", "kind": "plugin", "plugin": plugin}
    (here / "shared/encoder.json").write_text(json.dumps(card))
    write_sheet_study(here)
    with pytest.raises(endostride.StudyError, match="would run the code os:makedirs"):
        endostride.load_encoder("shared")
    with pytest.raises(endostride.StudyError, match="would run the code os:makedirs"):
        planned(small(baselines=["b"], encoders={"b": {"kind": "saved", "path": "shared"}}))
    assert main(["embed", "shared", "0.mp4", "--out", "e.parquet"]) == 1
    assert main(["export", "shared", "--out", "out"]) == 1
    assert main(["export", str(study[2][0]), "--out", "exported"]) == 0
    (here / "exported/endostride.json").write_text(json.dumps(card))
    with pytest.raises(endostride.StudyError, match="describes something other"):
        endostride.load_encoder("exported")
    assert not (here / "made").exists()

    card["plugin"] = {"kind": "torch.nn:Flatten"}
    (here / "shared/encoder.json").write_text(json.dumps(card))
    assert endostride.load_encoder("shared", plugin="torch.nn:Flatten")(CLIPS).shape == (2, 12288)


def test_a_public_models_config_cannot_name_code_either(here):
    transformers.ViTModel(transformers.ViTConfig(**SMALL_VIT)).save_pretrained("vit")
    (here / "stored").mkdir()
    folder = encoder_folder("vit", here / "stored", size=32)
    (folder / "model/own.py").write_text("import os; os.makedirs('made')")
    config = json.loads((folder / "model/config.json").read_text())
    config |= {"auto_map": {"AutoModel": "own.Net"}, "attn_implementation": "someone/kernel"}
    (folder / "model/config.json").write_text(json.dumps(config))
    assert endostride.load_encoder(folder)(CLIPS).shape == (2, 64)
    assert not (here / "made").exists()
