"""Each family of model in docs/encoders.md, with random weights, against its own library."""

import argparse
import json
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import torchvision
import transformers
from safetensors.torch import load_file
from timm.models.vision_transformer import VisionTransformer
from torchvision.transforms.v2.functional import normalize

import endostride
from endostride.cli import main
from endostride.formats.encoder import IMAGENET_MEAN, IMAGENET_STD
from endostride.report.results import Results
from support.studies import (
    DATA_RULES,
    ENCODER_RULES,
    EVALUATION_RULES,
    NO_EXTRAS,
    planned,
    run_jobs,
    small,
    write_sheet_study,
)

CLIPS = torch.randint(256, (2, 4, 3, 32, 32), generator=torch.Generator().manual_seed(0)).byte()
OWN = {"mean": (0.35, 0.23, 0.22), "std": (0.25, 0.21, 0.2)}
SMALL = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 48,
}
VIT = SMALL | {"image_size": 32, "patch_size": 8}


def standardised(mean=IMAGENET_MEAN, std=IMAGENET_STD):
    return normalize(CLIPS / 255, mean, std)


def shaken(model):
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.05 * torch.randn_like(parameter))
    return model.eval().requires_grad_(False)


def close(ours, theirs):
    assert (ours - theirs).norm() / theirs.norm() < 1e-4


def vit(width=64, heads=1, **options):
    torch.manual_seed(0)
    return shaken(
        VisionTransformer(
            32, 8, num_classes=0, embed_dim=width, depth=2, num_heads=heads, **options
        )
    )


def under(prefix, model):
    return {prefix + name: each for name, each in model.state_dict().items()}


def dinov2s_teacher(model):
    weights = {"backbone.mask_token": torch.zeros(1, 64), "dino_head.mlp.0.bias": torch.zeros(3)}
    for name, each in model.state_dict().items():
        name = name.replace("reg_token", "register_tokens")
        weights[
            "backbone." + name.replace("blocks.0", "blocks.0.0").replace("blocks.1", "blocks.1.1")
        ] = each
    return {"teacher": weights}


LOOP = {
    "optimizer": {"param_groups": [{"lr": np.float64(0.1)}], "best": np.zeros(2, np.float32)},
    "args": argparse.Namespace(output_dir=Path("out")),
}
CHECKPOINTS = {
    "dino": ({}, lambda m: {"student": {}, "teacher": under("module.backbone.", m), **LOOP}),
    "moco": (
        {"width": 384, "heads": 12},
        lambda m: {"state_dict": under("module.base_encoder.", m)},
    ),
    "huge": ({"width": 1280, "heads": 16, "mlp_ratio": 0.1}, lambda m: {"model": m.state_dict()}),
    "mae": (
        {},
        lambda m: {"model": m.state_dict() | {"decoder_pos_embed": torch.zeros(1)}, **LOOP},
    ),
    "fine-tuned mae": ({"global_pool": "avg"}, lambda m: {"model": m.state_dict()}),
    "dinov2": ({"init_values": 0.5, "reg_tokens": 2, "no_embed_class": True}, dinov2s_teacher),
}


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_a_checkpoint_as_its_training_loop_saves_it(here, caplog, name):
    options, saved = CHECKPOINTS[name]
    torch.save(saved(model := vit(**options)), "c.pth")
    close(endostride.load_encoder("c.pth")(CLIPS[:, :1]), model(standardised()[:, 0]))
    assert f"{options.get('heads', 1)} attention heads are assumed" in caplog.text
    assert "mean and SD are assumed" in caplog.text
    close(endostride.load_encoder("c.pth", **OWN)(CLIPS[:, :1]), model(standardised(**OWN)[:, 0]))
    assert main(["export", "c.pth", "--out", "out"]) == 0
    theirs = timm.create_model("local-dir:out", pretrained=True).eval()
    close(theirs(standardised()[:, 0]), model(standardised()[:, 0]))


def test_a_size_that_is_given_is_applied(here):
    torch.save(vit().state_dict(), "c.pth")
    assert [endostride.load_encoder("c.pth", size=size).size for size in (None, 64)] == [32, 64]


def test_the_first_vjepa_loads_and_the_second_is_refused(reference, here):
    numbers = load_file(reference / "reference/vjepa_step.safetensors")
    prefix = "weights/target_encoder/"
    weights = {k.replace(prefix, "module."): v for k, v in numbers.items() if k.startswith(prefix)}
    torch.save({"target_encoder": weights, "encoder": {}}, "c.pth")
    encoder = endostride.load_encoder("c.pth", heads=2, frames=8, size=64)
    close(encoder(numbers["clip"].transpose(1, 2)), numbers["target_tokens"].mean(dim=1))
    with pytest.raises(endostride.StudyError, match="Give the frames and size"):
        endostride.load_encoder("c.pth", heads=2)
    del weights["module.backbone.pos_embed"]
    torch.save({"target_encoder": weights}, "c.pth")
    with pytest.raises(endostride.StudyError, match="V-JEPA 2's layout"):
        endostride.load_encoder("c.pth")


def resnet():
    model = shaken(torchvision.models.resnet18())
    weights, model.fc = model.state_dict(), torch.nn.Identity()
    return model, weights


def selfsupsurg():
    model, _ = resnet()
    trunk = under("_feature_blocks.", model)
    return model, {"classy_state_dict": {"base_model": {"model": {"trunk": trunk, "heads": {}}}}}


def lemonfm():
    model = shaken(torchvision.models.convnext_tiny())
    model.classifier[2] = torch.nn.Identity()
    return model, {"teacher": under("backbone.", model) | {"head.last_layer.bias": torch.zeros(2)}}


def two_networks(name, **options):
    def make():
        student, teacher = (shaken(timm.create_model(name, num_classes=0, **options)) for _ in "st")
        return teacher, {"state_dict": under("student.", student) | under("teacher.net.", teacher)}

    return make


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("resnet18", resnet),
        ("resnet18", selfsupsurg),
        ("convnext_tiny", lemonfm),
        ("caformer_s18", two_networks("caformer_s18")),
        ("pvt_v2_b0", two_networks("pvt_v2_b0")),
        ("test_vit", two_networks("test_vit", img_size=32)),
    ],
)
def test_a_timm_architecture_takes_a_weights_file(here, name, make):
    model, saved = make()
    torch.save(saved, "w.pth")
    encoder = endostride.load_encoder(name, weights="w.pth", size=32, **OWN)
    close(encoder(CLIPS[:, :1]), model(standardised(**OWN)[:, 0]))


def test_weights_of_another_architecture_are_refused(here):
    torch.save(resnet()[1], "w.pth")
    with pytest.raises(endostride.StudyError, match=r"w\.pth does not fit the network: it lacks"):
        endostride.load_encoder("resnet34", weights="w.pth")


def from_config(kind, **config):
    model = getattr(transformers, f"{kind}Model")(getattr(transformers, f"{kind}Config")(**config))
    shaken(model).save_pretrained("model")
    return model


def first(output):
    return output.last_hidden_state[:, 0]


def mean(output):
    return output.last_hidden_state.mean(dim=1)


@pytest.mark.parametrize(
    ("kind", "config", "usual"),
    [
        ("ViTMAE", VIT | {"mask_ratio": 0.0}, first),
        ("DINOv3ViT", VIT, first),
        ("CLIPVision", VIT, first),
        ("SiglipVision", VIT, mean),
        (
            "ConvNext",
            {"hidden_sizes": [8] * 4, "depths": [1] * 4},
            lambda o: o.last_hidden_state.mean((2, 3)),
        ),
    ],
)
def test_an_image_model_of_transformers(here, kind, config, usual):
    output = from_config(kind, **config)(standardised()[:, 0])
    close(endostride.load_encoder("model", size=32)(CLIPS[:, :1]), usual(output))
    own = getattr(output, "pooler_output", usual(output))
    close(endostride.load_encoder("model", size=32, pooled=True)(CLIPS[:, :1]), own)


VJEPA2 = {"hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2, "crop_size": 32}
VJEPA2 |= {
    "patch_size": 8,
    "pred_hidden_size": 24,
    "pred_num_attention_heads": 2,
    "pred_num_hidden_layers": 1,
}


@pytest.mark.parametrize(
    ("kind", "config", "usual"),
    [
        ("VideoMAE", VIT | {"num_frames": 4}, mean),
        ("Timesformer", VIT | {"num_frames": 4}, first),
        ("Vivit", SMALL | {"image_size": 32, "num_frames": 4, "tubelet_size": [2, 8, 8]}, first),
        ("VJEPA2", VJEPA2, mean),
    ],
)
def test_a_video_model_of_transformers(here, kind, config, usual):
    pixels = standardised(**OWN)
    if kind == "Vivit":  # Its processor first brings the pixels to between -1 and 1.
        pixels = normalize(CLIPS / 127.5 - 1, **OWN)
    expected = usual(from_config(kind, **config)(pixels))
    processor = {"image_mean": OWN["mean"], "image_std": OWN["std"]}
    (here / "model/preprocessor_config.json").write_text(json.dumps(processor))
    encoder = endostride.load_encoder("model", frames=4)
    close(encoder(CLIPS), expected)
    layers = encoder.layers(CLIPS[0].permute(0, 2, 3, 1), torch.arange(4)[None])
    assert len(layers) == 2
    close(layers[-1], expected[:1])


@pytest.mark.parametrize(
    "model",
    [
        "checkpoint-numpy-learning-rate/dino_checkpoint.pth",
        *(f"checkpoint-other-layouts/{name}" for name in ("mae_full.pth", "vmae_g")),
        *(f"hf-other-video-models/{name}" for name in ("timesformer", "vjepa2")),
        "hf-vitmae/vitmae",
    ],
)
def test_the_reported_files_embed_a_video(reference, here, model):
    path = reference / "faults/inputs" / model
    assert main(["embed", str(path), str(path.with_name("tiny.mp4")), "--out", "o.parquet"]) == 0


def test_a_model_for_text_is_refused_when_it_is_loaded(here):
    from_config("Bert", **SMALL, vocab_size=10)
    with pytest.raises(endostride.StudyError, match="cannot be run on images or clips"):
        endostride.load_encoder("model")


def test_they_are_rows_of_a_study_whose_report_states_the_guesses(here):
    write_sheet_study(here)
    from_config("VJEPA2", **VJEPA2)
    torch.save(resnet()[1], "w.pth")
    encoders = {
        "video": {"kind": "huggingface", "name": "model", "frames": 4, "size": 32},
        "cnn": {"kind": "timm", "name": "resnet18", "weights": "w.pth", "size": 32, **OWN},
    }
    study = small(NO_EXTRAS, strides=[1], encoders=encoders, baselines=list(encoders))
    study["evaluate"] |= {"tasks": ["polyp"], "probes": ["knn", "attentive"], "layers": "all"}
    plan = planned(study | {"pretrain": False, "probes": {"attentive": {"epochs": 1}}})
    run_jobs(plan, *DATA_RULES, *ENCODER_RULES, *EVALUATION_RULES, "aggregate")
    results = Results(plan.study)
    assert results.metrics.query("metric == 'auroc'")["value"].count() == 4
    assert [each[:23] for each in results.warnings] == ["video: ImageNet's mean "]
