"""Models as their libraries save them, against those libraries' own loaders and preprocessing."""

import json
import shutil
from pathlib import Path

import huggingface_hub
import pytest
import timm
import torch
import torchvision
import transformers
from timm.models._hub import save_for_hf
from torchvision.transforms.v2.functional import normalize

import endostride
from endostride.config.sources import ImageModelOptions
from endostride.formats.encoder import CARD, IMAGENET_MEAN, IMAGENET_STD, EncoderCard, read_card
from endostride.jobs import paths
from endostride.models.encoders import open_encoder
from endostride.models.importing import encoder_folder, import_encoder
from endostride.models.pixels import measure, sample_frames
from support.studies import NO_EXTRAS, folders, planned, small, write_sheet_study

IMAGES = torch.randint(256, (2, 3, 64, 64), generator=torch.Generator().manual_seed(1)).byte()
AS_THEY_ARE = {"mean": (0, 0, 0), "std": (1, 1, 1), "size": 64}
VIT = {
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 24,
    "image_size": 64,
    "patch_size": 16,
}
SWIN = {"embed_dim": 8, "depths": (1, 1), "num_heads": (1, 2), "window_size": 4}


def shaken(model):
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.05 * torch.randn_like(parameter))
    return model.eval().requires_grad_(False)


def assert_gives(expected, source, **options):
    with torch.no_grad():
        ours = endostride.load_encoder(source, **options)(IMAGES[:, None])
    assert ours.shape == expected.shape
    assert (ours - expected).norm() / expected.norm() < 1e-4


def saved_vit(folder="model", processor=None):
    model = shaken(transformers.ViTModel(transformers.ViTConfig(**VIT)))
    model.save_pretrained(folder)
    if processor:
        processor.save_pretrained(folder)
    return model


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("MobileViT", {}),
        ("EfficientNet", {"rescale_offset": True}),
        ("ConvNext", {}),
        ("CLIP", {}),
        ("Levit", {"do_rescale": False}),
    ],
)
def test_pixels_are_those_of_the_models_own_processor(here, kind, options):
    processor = getattr(transformers, f"{kind}ImageProcessor")(**options)
    model = saved_vit(processor=processor)
    pixels = processor(list(IMAGES), do_resize=False, do_center_crop=False, return_tensors="pt")
    assert_gives(model(**pixels).last_hidden_state[:, 0], "model", size=64)


def test_a_processor_is_also_found_in_the_file_that_it_shares_with_a_tokenizer(here):
    model = saved_vit()
    inner = {"image_processor_type": "ViTImageProcessor", "image_mean": 0.1, "image_std": 0.9}
    Path("model/processor_config.json").write_text(json.dumps({"image_processor": inner}))
    assert_gives(model((IMAGES / 255 - 0.1) / 0.9).last_hidden_state[:, 0], "model", size=64)


def test_fine_tuning_gets_the_processors_order_of_colours_with_gradients(here):
    model = saved_vit(processor=transformers.MobileViTImageProcessor())
    views = (IMAGES / 255).requires_grad_()
    features = endostride.load_encoder("model", size=64).network(views)
    torch.testing.assert_close(features, model(views.flip(1)).last_hidden_state[:, 0])
    assert torch.autograd.grad(features[0, 0], views)[0].any()


@pytest.mark.parametrize(
    "process",
    [
        lambda frames: (frames / 255).sqrt(),
        lambda frames: (frames / 255).mean(dim=1, keepdim=True).expand_as(frames),
        lambda frames: (frames / 255).flip(-1),
        lambda frames: (frames / 255).flatten(1),
        lambda frames: torch.zeros(frames.shape),
    ],
)
def test_preprocessing_that_cannot_be_reproduced_is_refused(process):
    with pytest.raises(endostride.StudyError, match="cannot be reproduced"):
        measure(process, sample_frames(16), "model")


CLIP = {"vision_config": VIT, "text_config": VIT | {"vocab_size": 8}}
HIERA = {"embed_dim": 8, "image_size": [64, 64], "depths": [1] * 4, "num_heads": [1, 1, 2, 2]}
SEGFORMER = {"hidden_sizes": [8] * 4, "depths": [1] * 4, "num_attention_heads": [1] * 4}


@pytest.mark.parametrize(
    ("saved_as", "config", "pool"),
    [
        ("ViTForMaskedImageModeling", VIT, lambda tokens: tokens[:, 0]),
        ("CLIPVisionModelWithProjection", VIT, lambda tokens: tokens[:, 0]),
        ("CLIPForImageClassification", CLIP, lambda tokens: tokens[:, 0]),
        ("HieraForImageClassification", HIERA, lambda tokens: tokens.mean(dim=1)),
        ("SegformerForSemanticSegmentation", SEGFORMER, lambda maps: maps.mean(dim=(2, 3))),
    ],
)
def test_any_head_of_transformers_is_dropped(here, saved_as, config, pool):
    kind = getattr(transformers, saved_as)
    model = shaken(kind(kind.config_class(**config)))
    model.save_pretrained("model")
    trunk = getattr(model, "vision_model", model.base_model)
    assert_gives(pool(trunk(IMAGES / 255).last_hidden_state), "model", **AS_THEY_ARE)


@pytest.mark.parametrize(("layers", "message"), [(1, "unexpected weights"), (3, "lacks the")])
def test_weights_that_do_not_belong_to_their_config_are_refused(here, layers, message):
    saved_vit()
    config = json.loads(Path("model/config.json").read_text())
    Path("model/config.json").write_text(json.dumps(config | {"num_hidden_layers": layers}))
    with pytest.raises(endostride.StudyError, match=message):
        endostride.load_encoder("model", size=64)


def test_a_videomae_that_our_network_cannot_copy_is_run_by_transformers(here):
    config = transformers.VideoMAEConfig(**VIT, num_frames=2, hidden_act="relu")
    model = shaken(transformers.VideoMAEModel(config))
    model.save_pretrained("model")
    expected = model(IMAGES[None] / 255).last_hidden_state.mean(dim=1)
    ours = endostride.load_encoder("model", **AS_THEY_ARE)(IMAGES[None])
    torch.testing.assert_close(ours, expected)


def saved_by_timm(folder, architecture="test_vit", **arguments):
    """Returns its features of IMAGES. The folder has a classifier, and a mean of its own."""
    model = shaken(timm.create_model(architecture, num_classes=5, **arguments))
    model.pretrained_cfg |= {"mean": (0.1, 0.2, 0.3), "std": (0.4, 0.5, 0.6)}
    save_for_hf(model, folder, model_args=arguments, safe_serialization=True)
    model.reset_classifier(0)
    return model(normalize(IMAGES / 255, (0.1, 0.2, 0.3), (0.4, 0.5, 0.6)))


@pytest.mark.parametrize(
    ("source", "architecture", "arguments"),
    [
        ("model", "swin_tiny_patch4_window7_224", SWIN | {"img_size": 64}),
        ("model", "test_resnet", {"act_layer": "silu"}),
        ("local-dir:model", "test_vit", {"img_size": 64, "depth": 1}),
    ],
)
def test_a_folder_of_timm_gives_timms_features_also_once_it_is_gone(
    here, source, architecture, arguments
):
    expected = saved_by_timm("model", architecture, **arguments)
    stored = encoder_folder(source, here / "stored", size=64)
    shutil.rmtree("model")
    assert_gives(expected, stored)


def test_a_folder_of_timm_that_lacks_weights_is_refused(here):
    saved_by_timm("model", depth=1)
    config = json.loads(Path("model/config.json").read_text())
    config["model_args"]["depth"] = 2
    Path("model/config.json").write_text(json.dumps(config))
    with pytest.raises(endostride.StudyError, match=r"it lacks blocks\.1\."):
        endostride.load_encoder("model")


@pytest.mark.parametrize(
    ("name", "trained_at"), [("test_vit", 160), ("swin_tiny_patch4_window7_224", 224)]
)
def test_weights_of_another_size_are_resampled_as_timm_does(here, name, trained_at):
    arguments = {"depth": 1} if name == "test_vit" else SWIN | {"window_size": 14}
    trained = shaken(timm.create_model(name, num_classes=0, img_size=trained_at, **arguments))
    torch.save(trained.state_dict(), "w.pth")
    theirs = timm.create_model(
        name,
        pretrained=True,
        pretrained_cfg_overlay={"file": "w.pth"},
        num_classes=0,
        img_size=64,
        **arguments,
    )
    options = ImageModelOptions(
        kind="timm", name=name, weights="w.pth", arguments=arguments, **AS_THEY_ARE
    )
    import_encoder(options, here / "stored").write(here / "stored" / CARD)
    assert_gives(theirs.eval()(IMAGES / 255), "stored")


@pytest.mark.parametrize("name", ["resnet18", "test_efficientnet"])
def test_a_backbone_that_was_cut_with_sequential_loads(here, name):
    whole = torchvision.models.resnet18() if name == "resnet18" else timm.create_model(name)
    backbone = shaken(torch.nn.Sequential(*list(whole.children())[:-1]))
    weights = {f"backbone.{key}": each for key, each in backbone.state_dict().items()}
    torch.save({"state_dict": weights | {"projection.0.weight": torch.ones(2, 2)}}, "w.pth")
    assert_gives(backbone(IMAGES / 255).flatten(1), name, weights="w.pth", **AS_THEY_ARE)


def two_vits():
    return [shaken(timm.create_model("test_vit", num_classes=0, img_size=64)) for _ in range(2)]


def nested(place, model):
    """'a/b.' puts the weights in the entry a, with the prefix b."""
    key, _, prefix = place.rpartition("/")
    weights = {prefix + name: each for name, each in model.state_dict().items()}
    return {key: weights} if key else weights


@pytest.mark.parametrize(
    ("used", "other"),
    [
        ("teacher.", "backbone."),
        ("state_dict_ema/", "state_dict/"),
        ("model_ema/module.", "model/"),
        ("ema.net.", ""),
        ("encoder_q.", "encoder_k."),
        ("backbone.", "backbone_momentum."),
    ],
)
def test_the_choice_between_two_networks_is_told_and_ignores_their_order(here, caplog, used, other):
    right, wrong = two_vits()
    parts = [nested(used, right), nested(other, wrong)]
    for first, second in (parts, parts[::-1]):
        torch.save(first | second, "w.pth")
        for source, options in (("w.pth", {"heads": 2}), ("test_vit", {"weights": "w.pth"})):
            caplog.clear()
            assert_gives(right(IMAGES / 255), source, **options, **AS_THEY_ARE)
            assert f"{used.replace('/', '.').rstrip('.')} is used" in caplog.text


def test_two_networks_whose_names_say_nothing_are_refused(here):
    first, second = two_vits()
    torch.save(nested("left.", first) | nested("right.", second), "w.pth")
    with pytest.raises(endostride.StudyError, match="holds several networks"):
        endostride.load_encoder("w.pth")


@pytest.fixture
def hub(here, monkeypatch):
    """An offline cache of the hub. Gives the folder of a new commit of some/model, under a tag."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(here / "hub"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    repository = here / "hub/models--some--model"

    def commit(name, tag):
        (repository / "refs").mkdir(parents=True, exist_ok=True)
        (repository / "refs" / tag).write_text(name)
        return repository / "snapshots" / name

    return commit


@pytest.mark.parametrize("name", ["some/model", "hf-hub:some/model"])
def test_a_revision_is_fetched_and_recorded_and_the_hub_is_not_needed_again(here, hub, name):
    expected = {}
    for commit, tag in (("a" * 40, "main"), ("b" * 40, "v1")):
        if name.startswith("hf-hub:"):
            expected[commit] = saved_by_timm(hub(commit, tag), img_size=64, depth=1)
        else:
            model = saved_vit(hub(commit, tag), transformers.ViTImageProcessor())
            expected[commit] = model(IMAGES / 127.5 - 1).last_hidden_state[:, 0]
    stored = [encoder_folder(name, here / str(r), size=64, revision=r) for r in (None, "v1")]
    shutil.rmtree("hub")
    for folder, commit in zip(stored, expected, strict=True):
        assert read_card(folder).revision == commit
        assert_gives(expected[commit], folder)


def planned_with(entry):
    return planned(small(NO_EXTRAS, pretrain=False, baselines=["b"], encoders={"b": entry}))


def test_a_revision_and_the_files_of_a_local_dir_are_part_of_the_name(here):
    write_sheet_study(here)
    entry = {"kind": "timm", "name": "resnet18"}
    assert folders(planned_with(entry)) != folders(planned_with(entry | {"revision": "v1"}))
    found = []
    for _ in range(2):
        saved_by_timm("model", depth=1)
        found.append(folders(planned_with({"kind": "timm", "name": "local-dir:model"})))
    assert found[0] != found[1]


def test_frames_are_stored_at_the_size_of_a_video_model_in_a_folder(here):
    write_sheet_study(here)
    transformers.VJEPA2Config(crop_size=256).save_pretrained("model")
    plan = planned_with({"kind": "huggingface", "name": "model"})
    assert max(job.size for job in plan.of("extract_frames")) == 256


def stored_by_an_earlier_release(entry, store):
    """Plans `entry` over a folder that `store` has filled. Returns whether that folder is kept."""
    (folder,) = folders(planned_with(entry))
    paths.NAMES.unlink()
    store(folder)
    open_encoder(folder)
    plan = planned_with(entry)
    assert folders(planned_with(entry)) == folders(plan)
    is_kept = folders(plan) == [folder]
    assert any(str(folder) in notice for notice in plan.names.notices) != is_kept
    return is_kept


@pytest.mark.parametrize("name", ["model", "some/model"])
@pytest.mark.parametrize(("kind", "is_kept"), [("ConvNext", True), ("MobileViT", False)])
def test_only_a_baseline_that_got_the_wrong_pixels_is_redone(here, hub, name, kind, is_kept):
    write_sheet_study(here)
    stated = {"image_mean": IMAGENET_MEAN, "image_std": IMAGENET_STD}
    processor = getattr(transformers, f"{kind}ImageProcessor")(**stated)
    model = saved_vit("model" if name == "model" else hub("a" * 40, "main"), processor)

    def store(folder):
        model.save_pretrained(folder / "model")
        EncoderCard(kind="huggingface", public_name=name, image_size=64).write(folder / CARD)

    entry = {"kind": "huggingface", "name": name, "size": 64}
    assert stored_by_an_earlier_release(entry, store) == is_kept


@pytest.mark.parametrize("took", ["state_dict", "state_dict_ema"])
def test_only_a_baseline_that_got_the_wrong_network_is_redone(here, took):
    write_sheet_study(here)
    plain, averaged = two_vits()
    content = {"state_dict": plain.state_dict(), "state_dict_ema": averaged.state_dict()}
    torch.save(content, "w.pth")
    torch.save(content[took], "taken.pth")
    entry = {"kind": "checkpoint", "path": "w.pth"}
    is_kept = stored_by_an_earlier_release(entry, lambda at: encoder_folder("taken.pth", at))
    assert is_kept == (took == "state_dict_ema")


def test_a_feature_map_that_was_averaged_over_its_channels_is_redone(here):
    write_sheet_study(here)
    model = shaken(
        timm.create_model("swin_tiny_patch4_window7_224", num_classes=0, img_size=64, **SWIN)
    )
    save_for_hf(model, "model", model_args=SWIN | {"img_size": 64}, safe_serialization=True)
    config = json.loads(Path("model/config.json").read_text())
    config["model_args"].pop("num_classes", None)
    Path("model/config.json").write_text(json.dumps(config))

    def store(folder):
        transformers.AutoModel.from_pretrained("model").save_pretrained(folder / "model")
        EncoderCard(kind="huggingface", public_name="model", image_size=64).write(folder / CARD)

    entry = {"kind": "huggingface", "name": "model", "size": 64}
    assert not stored_by_an_earlier_release(entry, store)
