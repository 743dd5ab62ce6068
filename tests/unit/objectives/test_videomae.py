import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file

from endostride.config.architectures import Stack, VideoArchitecture, video_architecture
from endostride.models.video_vit import from_tubelets, to_tubelets
from endostride.objectives.videomae.masks import running_cell_mask, token_indices, tube_mask
from endostride.objectives.videomae.model import VideoMAE
from endostride.training.recipe import adamw
from endostride.training.schedules import warm_cosine

REFERENCE_SHAPE = VideoArchitecture(
    frames=8, size=64, tubelet=2, patch=16,
    encoder=Stack(width=32, depth=2, heads=2), decoder=Stack(width=16, depth=2, heads=2),
)  # fmt: skip


def close(actual, expected):
    torch.testing.assert_close(actual, expected, atol=1e-5, rtol=1e-4)


def loss_of(model, clips, hidden, skipped):
    indices = token_indices(np.asarray(hidden), np.asarray(skipped), model.architecture.slices)
    visible, queries, in_loss = (torch.from_numpy(array) for array in indices.values())
    return model(clips, visible, queries, in_loss / in_loss.sum())


@pytest.fixture
def official(reference):
    numbers = load_file(reference / "reference/videomae_v2.safetensors")
    model = VideoMAE(REFERENCE_SHAPE, seed=0)
    model.load_state_dict({k[8:]: v for k, v in numbers.items() if k.startswith("weights/")})
    return model, numbers["clip"].permute(0, 2, 3, 4, 1), numbers


def test_loss_and_gradients_are_the_official_ones(official):
    model, clips, numbers = official
    loss = loss_of(model, clips, numbers["hidden_from_encoder"], numbers["hidden_from_decoder"])
    close(loss, numbers["loss"])
    loss.backward()
    gradients = {key[5:]: value for key, value in numbers.items() if key.startswith("grad/")}
    assert len(gradients) == 4
    for name, expected in gradients.items():
        # Tighter than elsewhere: these gradients are so small that 1e-5 would pass a wrong one.
        torch.testing.assert_close(model.get_parameter(name).grad, expected, atol=1e-7, rtol=1e-4)


def test_loss_without_the_decoder_mask_is_the_official_one(official):
    model, clips, numbers = official
    hidden = numbers["hidden_from_encoder"]
    close(
        loss_of(model, clips, hidden, torch.zeros_like(hidden)),
        numbers["loss_without_decoder_mask"],
    )


def test_embedding_and_cell_masks_are_the_official_ones(official):
    model, clips, numbers = official
    close(model.encoder(clips), numbers["embedding"])
    ours = [running_cell_mask(phase, REFERENCE_SHAPE, 0.5) for phase in range(4)]
    np.testing.assert_array_equal(ours, numbers["running_cell_masks"])


@pytest.mark.parametrize(
    ("size", "encoder", "total"),
    [
        ("small", 21_879_936, 24_029_376),
        ("base", 86_227_200, 94_210_944),
        ("large", 303_860_736, 317_782_016),
    ],
)
def test_sizes_have_the_official_parameter_counts(size, encoder, total):
    with torch.device("meta"):
        model = VideoMAE(video_architecture(size, 16, 224), seed=0)
    assert sum(p.numel() for p in model.encoder.parameters()) == encoder
    assert sum(p.numel() for p in model.parameters()) == total


def test_the_paper_shape_has_160_visible_784_decoded_and_704_scored_tokens():
    grid = video_architecture("small", 16, 224)
    hidden, skipped = (
        tube_mask(np.random.default_rng(0), grid, 0.9),
        running_cell_mask(1, grid, 0.5),
    )
    indices = token_indices(hidden[None], skipped[None], grid.slices)
    assert [array.shape[1] for array in indices.values()] == [160, 784, 704]


@given(st.integers(0, 999), st.sampled_from([2, 4, 6, 8]), st.sampled_from([0, 0.25, 0.5, 0.75]))
def test_the_loss_covers_exactly_what_is_hidden_and_decoded(seed, frames, ratio):
    grid, rng = video_architecture("tiny", frames, 64), np.random.default_rng(seed)
    hidden = np.stack([tube_mask(rng, grid, 0.75) for _ in range(3)])
    skipped = np.stack([running_cell_mask(phase, grid, ratio) for phase in range(3)])
    visible, queries, in_loss = token_indices(hidden, skipped, grid.slices).values()
    assert (hidden.reshape(3, grid.slices, -1) == hidden[:, None, :16]).all()
    for clip in range(3):
        scored = queries[clip, : in_loss.shape[1]][in_loss[clip]]
        assert set(scored) == set(np.flatnonzero(hidden[clip] & ~skipped[clip]))
        assert set(visible[clip]) == set(np.flatnonzero(~hidden[clip]))


def test_tubelets_go_back_to_the_clip():
    clips = torch.randint(256, (2, 8, 64, 64, 3), dtype=torch.uint8)
    assert torch.equal(from_tubelets(to_tubelets(clips, REFERENCE_SHAPE), REFERENCE_SHAPE), clips)


def test_only_matrices_are_decayed():
    model = VideoMAE(REFERENCE_SHAPE, seed=0)
    decayed, spared = adamw(model, 0.05, (0.9, 0.95), {"mask_token"}).param_groups
    names = {name for name, p in model.named_parameters() if any(p is q for q in decayed["params"])}
    assert names == {
        n for n, _ in model.named_parameters() if n.endswith("weight") and "norm" not in n
    }
    assert (decayed["weight_decay"], spared["weight_decay"]) == (0.05, 0)


def test_the_schedule_rises_from_zero_and_then_follows_torchs_cosine():
    rates = [warm_cosine(step, 100, 10, 0, 1e-3, 1e-5) for step in range(100)]
    np.testing.assert_allclose(rates[:10], np.linspace(0, 1e-3, 10))
    optimiser = torch.optim.SGD([torch.zeros(1, requires_grad=True)], 1e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 90, 1e-5)
    for rate in rates[10:]:
        assert rate == pytest.approx(schedule.get_last_lr()[0])
        optimiser.step()
        schedule.step()
