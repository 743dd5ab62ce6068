"""Every family's grid of tokens: against its library's outputs, and with a planted patch."""

import pytest
import timm
import torch
import transformers

import endostride
from endostride.config.architectures import image_architecture, video_architecture
from endostride.errors import NoGrid
from endostride.formats.encoder import EncoderCard
from endostride.models.encoders import ClipEncoder, as_clip_encoder
from endostride.models.from_transformers import Pooled
from endostride.models.image_vit import ImageViT
from endostride.models.video_vit import VideoViT
from endostride.probes.attentive import AttentiveSettings, applying
from endostride.probes.attentive.recipe import classifier_for
from endostride.probes.dense.read_out import GridReadOut

SIZE = 128
FRAMES = 4
ROW, COLUMN = 1, 5
"""The cell of 16 pixels that is changed."""
CLIPS = torch.arange(2 * FRAMES).view(2, FRAMES)
VIT = {"hidden_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": SIZE}
PATCHES = VIT | {"intermediate_size": 24, "patch_size": 16}
VIDEO = PATCHES | {"num_frames": FRAMES}
CNN = {"hidden_sizes": [8, 12, 16, 20], "depths": [1] * 4}
SWIN = {"embed_dim": 8, "depths": [1] * 4, "num_heads": [1] * 4, "window_size": 4}
VJEPA2 = {
    "hidden_size": 24,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "crop_size": SIZE,
    "frames_per_clip": FRAMES,
    "pred_hidden_size": 24,
    "pred_num_hidden_layers": 1,
    "pred_num_attention_heads": 2,
}


@pytest.fixture(autouse=True)
def seeded_and_frozen():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def wrapped(network, frames=None):
    """Returns the encoder, whose network gets pixels from 0 to 1."""
    card = EncoderCard(
        kind="huggingface", image_size=SIZE, public_frames=frames, mean=(0, 0, 0), std=(1, 1, 1)
    )
    return as_clip_encoder(network, card)


def of_transformers(kind, config):
    model_class = getattr(transformers, f"{kind}Model")
    model = model_class(model_class.config_class(**config))
    return wrapped(Pooled(model), config.get("num_frames") or config.get("frames_per_clip"))


def footage():
    return torch.randint(100, 156, (2 * FRAMES, SIZE, SIZE, 3), dtype=torch.uint8)


def last_images(frames):
    return frames[CLIPS[:, -1]].permute(0, 3, 1, 2) / 255


def with_patch(frames):
    """Returns a copy in which one cell of the second clip's last frame is red."""
    changed = frames.clone()
    top = 16 * ROW
    left = 16 * COLUMN
    changed[-1, top : top + 16, left : left + 16] = torch.tensor([255, 0, 0])
    return changed


def most_changed_cell(before, after):
    change = (after - before)[1].norm(dim=-1)
    return divmod(int(change.argmax()), change.shape[1])


def assert_finds_the_patch(encoder, origin="the last block", slack=0, with_embedding=True):
    """`slack` is in cells. A ResNet needs one, since each of its cells sees its neighbours."""
    frames = footage()
    before = encoder.grid(frames, CLIPS)
    after = encoder.grid(with_patch(frames), CLIPS)
    assert before.shape[:3] == (2, 8, 8) and before.dtype == torch.float32
    assert most_changed_cell(before, after) == pytest.approx((ROW, COLUMN), abs=slack)
    torch.testing.assert_close(after[0], before[0])
    assert encoder.grid_origin == origin
    if with_embedding and not encoder.frames:
        assert_gives_its_embedding_with_the_grid(encoder, frames, before)


def assert_gives_its_embedding_with_the_grid(encoder, frames, expected):
    read_out = GridReadOut(encoder, with_embeddings=True)
    grids, embeddings = read_out.parts(read_out.embed(frames, CLIPS[:, -1:]).numpy())
    torch.testing.assert_close(torch.from_numpy(grids), expected)
    torch.testing.assert_close(torch.from_numpy(embeddings), encoder.embed(frames, CLIPS[:, -1:]))


def assert_lays_out_its_tokens(encoder):
    frames = footage()
    layout = encoder.token_layout
    before = layout.last_frame(encoder.tokens(frames, CLIPS))
    after = layout.last_frame(encoder.tokens(with_patch(frames), CLIPS))
    row, column = most_changed_cell(before, after)
    # A strided convolution shifts its cells by up to one.
    slack = 0 if layout.rows == 8 else 1
    assert abs(row - ROW * layout.rows // 8) <= slack
    assert abs(column - COLUMN * layout.columns // 8) <= slack


@pytest.mark.parametrize("registers", [0, 4])
def test_our_image_transformer(registers):
    architecture = image_architecture("tiny", SIZE).model_copy(update={"registers": registers})
    encoder = wrapped(ImageViT(architecture))
    assert_finds_the_patch(encoder)
    assert_lays_out_its_tokens(encoder)


@pytest.mark.parametrize("family", ["videomae", "vjepa"])
def test_our_video_transformer(family):
    encoder = wrapped(VideoViT(video_architecture("tiny", FRAMES, SIZE, family=family)))
    assert_finds_the_patch(encoder)


TIMM_VIT = {"img_size": SIZE, "embed_dim": 16, "depth": 2, "num_heads": 2}


@pytest.mark.parametrize(
    ("name", "arguments", "leading"),
    [
        ("test_vit", TIMM_VIT, 1),
        ("test_vit", TIMM_VIT | {"reg_tokens": 20}, 21),
        ("test_vit", TIMM_VIT | {"class_token": False, "global_pool": "map"}, 0),
        ("deit_tiny_distilled_patch16_224", TIMM_VIT, 2),
        ("vit_small_patch16_dinov3", TIMM_VIT, 5),
    ],
)
def test_a_transformer_of_timm_gives_its_last_patches(name, arguments, leading):
    encoder = wrapped(timm.create_model(name, num_classes=0, **arguments))
    assert_finds_the_patch(encoder)
    assert_lays_out_its_tokens(encoder)
    frames = footage()
    theirs = encoder.network.forward_features(last_images(frames))[:, leading:]
    torch.testing.assert_close(encoder.grid(frames, CLIPS).flatten(1, 2), theirs)


@pytest.mark.parametrize(
    ("name", "arguments", "third", "fourth"),
    [
        ("test_resnet", {}, "layer3", "layer4"),
        ("test_convnext", {}, "stages.2", "stages.3"),
        ("swin_tiny_patch4_window7_224", SWIN | {"img_size": SIZE}, "layers.2", "layers.3"),
    ],
)
def test_a_network_of_timm_stops_after_its_third_stage(name, arguments, third, fourth):
    encoder = wrapped(timm.create_model(name, num_classes=0, **arguments))
    assert_lays_out_its_tokens(encoder)
    outputs = []
    for stage in (third, fourth):
        module = encoder.network.get_submodule(stage)
        module.register_forward_hook(lambda _, __, output: outputs.append(output))
    grid = encoder.grid(footage(), CLIPS)
    (theirs,) = outputs  # Of the two last frames alone, and none from the fourth stage.
    torch.testing.assert_close(grid, theirs if "swin" in name else theirs.permute(0, 2, 3, 1))
    assert_finds_the_patch(encoder, "stage 3 of 4", slack=int("resnet" in name))


def test_hiera_has_a_grid_although_its_tokens_are_in_another_order():
    arguments = {"img_size": (SIZE, SIZE), "embed_dim": 8, "stages": (1, 1, 1, 1)}
    encoder = wrapped(timm.create_model("hiera_tiny_224", num_classes=0, **arguments))
    assert_finds_the_patch(encoder, "stage 3 of 4", with_embedding=False)
    with pytest.raises(NoGrid, match="order of its tokens"):
        _ = encoder.token_layout


@pytest.mark.parametrize(
    ("kind", "config", "leading"),
    [
        ("ViT", PATCHES, 1),
        ("DeiT", PATCHES, 2),
        ("Dinov2", VIT | {"patch_size": 16}, 1),
        ("Dinov2WithRegisters", VIT | {"patch_size": 16, "num_register_tokens": 20}, 21),
        ("DINOv3ViT", PATCHES | {"num_register_tokens": 4}, 5),
        ("ViTMAE", PATCHES, 1),
        ("CLIPVision", PATCHES, 1),
        ("SiglipVision", PATCHES, 0),
    ],
)
def test_an_image_transformer_of_transformers_gives_its_last_patches(kind, config, leading):
    encoder = of_transformers(kind, config)
    assert_finds_the_patch(encoder)
    assert_lays_out_its_tokens(encoder)
    frames = footage()
    model = encoder.network.model
    output = model(last_images(frames))
    theirs = output.last_hidden_state[:, leading:]
    if kind == "ViTMAE":
        theirs = theirs.take_along_dim(output.ids_restore[..., None], dim=1)
    if kind == "CLIPVision":
        theirs = model.post_layernorm(theirs)
    ours = encoder.grid(frames, CLIPS).flatten(1, 2)
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("kind", "config", "third"),
    [
        ("ResNet", CNN | {"embedding_size": 8, "layer_type": "basic"}, "encoder.stages.2"),
        ("ConvNext", CNN, "encoder.stages.2"),
        ("Swin", SWIN | {"image_size": SIZE}, "encoder.layers.2.blocks.0"),
        ("Swinv2", SWIN | {"image_size": SIZE}, "encoder.layers.2.blocks.0"),
    ],
)
def test_a_network_of_transformers_gives_its_third_stage(kind, config, third):
    encoder = of_transformers(kind, config)
    assert_lays_out_its_tokens(encoder)
    outputs = []
    module = encoder.network.model.get_submodule(third)
    module.register_forward_hook(lambda _, __, output: outputs.append(output))
    frames = footage()
    encoder.network.model(last_images(frames))
    theirs = outputs[0][0] if "Swin" in kind else outputs[0].flatten(2).mT
    torch.testing.assert_close(encoder.grid(frames, CLIPS).flatten(1, 2), theirs)
    assert_finds_the_patch(encoder, "stage 3 of 4", slack=int(kind == "ResNet"))


def test_maps_of_transformers_with_their_channels_last():
    config = {"embed_dim": 8, "image_size": [SIZE] * 2, "depths": [1] * 4, "num_heads": [1] * 4}
    assert_finds_the_patch(of_transformers("Hiera", config), "stage 3 of 4")


@pytest.mark.parametrize(
    ("kind", "config"),
    [
        ("VideoMAE", VIDEO),
        ("VJEPA2", VJEPA2),
        ("VJEPA2", VJEPA2 | {"frames_per_clip": 1}),
        ("Timesformer", VIDEO),
        ("Timesformer", VIDEO | {"attention_type": "joint_space_time"}),
        ("Vivit", VIT | {"intermediate_size": 24, "num_frames": FRAMES}),
    ],
)
def test_a_video_model_of_transformers_gives_its_last_slice(kind, config):
    encoder = of_transformers(kind, config)
    clips = CLIPS[:, -encoder.frames :]
    frames = footage()
    changed = with_patch(frames)
    before = encoder.grid(frames, clips)
    after = encoder.grid(changed, clips)
    assert before.shape[:3] == (2, 8, 8)
    assert most_changed_cell(before, after) == (ROW, COLUMN)
    # No token of another slice changes as much.
    of_all_tokens = (encoder.tokens(changed, clips) - encoder.tokens(frames, clips)).norm(dim=-1)
    assert (after - before).norm(dim=-1).max() == pytest.approx(float(of_all_tokens.max()))


@pytest.mark.parametrize(
    ("kind", "config", "reason"),
    [
        ("VJEPA2", VJEPA2 | {"frames_per_clip": 3}, "drops the last of 3"),
        ("Yolos", PATCHES | {"image_size": [SIZE, SIZE]}, "not the 65 that its config implies"),
    ],
)
def test_tokens_that_the_config_does_not_account_for_are_no_grid(kind, config, reason):
    encoder = of_transformers(kind, config)
    with pytest.raises(NoGrid, match=reason):
        encoder.grid(footage(), CLIPS[:, : encoder.frames])


def test_the_published_resnet_and_dinov2_have_the_expected_grids(reference):
    frames = torch.randint(256, (1, 224, 224, 3), dtype=torch.uint8)
    for name, shape, origin in (
        ("resnet18.a1_in1k", (1, 14, 14, 256), "stage 3 of 4"),
        ("facebook/dinov2-small", (1, 16, 16, 384), "the last block"),
    ):
        encoder = endostride.load_encoder(name)
        assert encoder.grid(frames, torch.tensor([[0]])).shape == shape
        assert encoder.grid_origin == origin


def attention_of(encoder, frames):
    """Returns the attention that a probe with random weights shows, and its weights [B, N]."""
    settings = AttentiveSettings.model_construct(heads=2, depth=1)
    tokens = encoder.tokens(frames, CLIPS)
    probe = classifier_for(tokens.shape[-1], 2, settings)
    read_out = applying.AttentiveReadOut(encoder, probe)
    outputs = read_out.parts(read_out.embed(frames, CLIPS).numpy())
    torch.testing.assert_close(torch.tensor(outputs.logits), probe(tokens))
    return outputs.attention, probe.attend(tokens)[1].mean(dim=1)


def test_attention_is_shown_on_the_patches_however_many_registers_there_are():
    encoder = wrapped(timm.create_model("test_vit", num_classes=0, reg_tokens=20, **TIMM_VIT))
    shown, weights = attention_of(encoder, footage())
    torch.testing.assert_close(torch.tensor(shown), weights[:, -64:].view(2, 8, 8))


def test_no_attention_is_shown_on_tokens_in_an_unknown_order():
    class Unordered(ClipEncoder):
        def tokens(self, frames, clips):
            return frames[clips[:, -1], :4, :16, 0].mT / 255

        def embed(self, frames, clips):
            return self.tokens(frames, clips).mean(dim=1)

    shown, _ = attention_of(Unordered(), footage())
    assert shown is None


def test_a_network_whose_head_gives_other_features_beside_its_grid_gives_only_the_grid():
    network = timm.create_model("test_resnet", num_classes=0)
    network.forward = lambda images: 2 * network.forward_head(network.forward_features(images))
    read_out = GridReadOut(wrapped(network), with_embeddings=True)
    grids, embeddings = read_out.parts(read_out.embed(footage(), CLIPS).numpy())
    assert embeddings is None and grids.shape[:3] == (2, 8, 8)


@pytest.mark.parametrize("kind", ["Dinov2", "Dinov2WithRegisters"])
def test_dinov2_has_the_librarys_features_though_its_last_mlp_sees_one_token(kind):
    config = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    encoder = of_transformers(kind, config | {"image_size": SIZE, "patch_size": 16})
    model = encoder.network.model
    tokens_seen = []
    model.encoder.layer[-1].mlp.register_forward_hook(
        lambda _, inputs, output: tokens_seen.append(output.shape[1])
    )
    frames = footage()
    ours = encoder.embed(frames, CLIPS[:, -1:])
    torch.testing.assert_close(ours, model(last_images(frames)).pooler_output)
    assert tokens_seen[0] == 1 < tokens_seen[-1]
