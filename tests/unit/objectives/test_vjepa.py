"""V-JEPA, against the official code's numbers and on real frames."""

import logging
import re

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

import endostride
from endostride.cli import main
from endostride.config.architectures import Stack, VideoArchitecture, video_architecture
from endostride.config.load import load_config
from endostride.config.parts import objective_named
from endostride.data.sampling import ClipSampler
from endostride.errors import StudyError
from endostride.formats.encoder import EncoderCard
from endostride.models.foreign import official_names
from endostride.objectives import ObjectiveInputs
from endostride.objectives.vjepa import MASK_KINDS, model
from endostride.objectives.vjepa.masks import official_cut, whole_tubes
from endostride.objectives.vjepa.recipe import VJepaRecipe
from endostride.training.devices import ProcessGroup
from endostride.training.loop import LoopOptions, train
from endostride.training.step import Stepper
from endostride.training.watching import FeatureWatch
from support.studies import DATA_RULES, folders, planned, run_jobs, small
from support.videos import footage, store_of

CPU = ProcessGroup(torch.device("cpu"))


def settings(objective="vjepa", **pretrain):
    arm = load_config({"pretrain": {"objective": objective, **pretrain}}).arms[0]
    return objective_named(objective).Settings(**arm.pretrain)


def close(ours, theirs):
    torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=1e-4)


@pytest.fixture
def official(reference, monkeypatch):
    """The reference, and a recipe that holds its weights."""
    numbers = load_file(reference / "reference/vjepa_step.safetensors")
    stack = Stack(width=64, depth=2, heads=2)
    grid = VideoArchitecture(frames=8, size=64, tubelet=2, patch=8, encoder=stack, family="vjepa")
    monkeypatch.setattr(model, "predictor_of", lambda _: Stack(width=32, depth=2, heads=2))
    given = settings(steps=80, warmup=0.25, learning_rate=6.25e-3, momentum=0.9, batch_size=2)
    recipe = VJepaRecipe(grid, given, ClipSampler([], frames=8, size=64, stride=1, seed=0))
    for name, network in networks(recipe).items():
        weights = part(numbers, f"weights/{name}")
        close(network.positions, weights.pop("pos_embed")[0])
        network.load_state_dict(weights)
    return numbers, recipe


def networks(recipe):
    m = recipe.model
    return {"encoder": m.encoder, "predictor": m.predictor, "target_encoder": m.target}


def part(numbers, prefix):
    chosen = {k.removeprefix(f"{prefix}/"): v for k, v in numbers.items() if k.startswith(prefix)}
    return official_names({k.replace("predictor_", ""): v for k, v in chosen.items()})


def test_a_step_is_the_official_one(official):
    numbers, recipe = official
    batch = {"clips": numbers["clip"].permute(0, 2, 3, 4, 1)}
    for kind in range(2):
        batch[f"context{kind}"] = numbers[f"masks_enc/{kind}"]
        batch[f"targets{kind}"] = numbers[f"masks_pred/{kind}"]
    close(recipe.model.target.tokens(batch["clips"]), numbers["target_tokens"])
    close(Stepper(recipe, CPU, "float32", False)(0, batch)[0], numbers["loss"])
    compared = 0
    for name, network in networks(recipe).items():
        parameters = dict(network.named_parameters())
        for key, gradient in part(numbers, f"grad/{name}").items():
            close(parameters[key].grad, gradient)
            compared += 1
        for key, weight in part(numbers, f"after/{name}").items():
            close(parameters[key].detach(), weight)
            compared += 1
        if name != "target_encoder":
            norm = torch.nn.utils.get_total_norm([each.grad for each in parameters.values()])
            close(norm, numbers[f"grad_norm/{name}"])
    assert compared == 14


def test_the_schedules_are_the_official_ones(official):
    numbers, recipe = official
    ours = {
        "lr": recipe.learning_rate,
        "weight_decay": recipe.weight_decay,
        "momentum": recipe.momentum,
    }
    for name, schedule in ours.items():
        np.testing.assert_allclose(list(map(schedule, range(80))), numbers[f"schedule/{name}"])


@given(st.sampled_from([64, 96, 128, 224, 256]), st.sampled_from(MASK_KINDS), st.integers(0, 99))
def test_masks_are_fixed_counts_of_whole_tubes(size, kind, seed):
    grid = video_architecture("tiny", 8, size, family="vjepa")
    masks = whole_tubes([np.random.default_rng([seed, n]) for n in range(3)], kind, grid)
    for indices, count in zip(masks, kind.tubes(grid.side), strict=True):
        places = indices.reshape(3, grid.slices, count) - np.arange(4)[:, None] * grid.side**2
        assert count > 0 and (places == places[:, :1]).all()
    assert all(len({*a, *b}) == len(a) + len(b) for a, b in zip(*masks, strict=True))


@pytest.mark.parametrize(
    ("kind", "means"), list(zip(MASK_KINDS, [(389, 774), (117, 1110)], strict=True))
)
def test_the_official_cut_keeps_as_much_as_the_official_code(kind, means):
    grid, rng = video_architecture("small", 16, 224, family="vjepa"), np.random.default_rng(0)
    counts = [[each.shape[1] for each in official_cut([rng] * 16, kind, grid)] for _ in range(400)]
    assert np.mean(counts, axis=0) == pytest.approx(means, abs=12)


def test_a_grid_too_small_for_the_masks_is_refused():
    with pytest.raises(StudyError, match="too small a grid of patches for V-JEPA"):
        load_config({"pretrain": {"objective": "vjepa"}, "clip": {"size": 32}})


def built(name, store, size=64, model="tiny", **pretrain):
    objective = objective_named(name)
    grid = video_architecture(model, 4, size, family=objective.family)
    card = EncoderCard(kind=name, architecture=grid, stride=1, seed=0)
    given = settings(name, model=model, **pretrain)
    return objective.build(ObjectiveInputs(card, [store], None, None, 1), given), given


@pytest.mark.parametrize("name", ["videomae", "vjepa"])
def test_the_stated_compute_is_what_torch_counts(name, tmp_path):
    store = store_of(tmp_path / "v.arrow", footage(0, 8, 224))
    (recipe, _, card), given = built(name, store, 224, "small", batch_size=1)
    batch = {key: torch.from_numpy(each) for key, each in recipe.batches(0, range(1)).items()}
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        recipe.model(**batch).backward()
    stated = objective_named(name).flop(given, card.architecture)
    assert stated == pytest.approx(counter.get_total_flops(), rel=0.1)


@pytest.mark.parametrize("masks", ["tubes", "official"])
def test_it_resumes_to_the_same_weights(masks, tmp_path, monkeypatch):
    store, options = store_of(tmp_path / "v.arrow", footage(0)), LoopOptions(checkpoint_seconds=0)

    def run(folder, fails_at=None):
        (recipe, encoder, card), _ = built("vjepa", store, steps=4, batch_size=2, masks=masks)
        monkeypatch.setattr(recipe, "prepare", lambda step: 1 / (step != fails_at))
        train(recipe, tmp_path / folder, CPU, options, FeatureWatch(encoder, card, [store]))
        return encoder.state_dict()

    with pytest.raises(ZeroDivisionError):
        run("twice", fails_at=2)
    torch.testing.assert_close(run("twice", fails_at=0), run("once"), rtol=0, atol=0)


@pytest.fixture
def on_polypgen(reference, here):
    data = reference / "data/polypgen"
    sheet = {"videos": str(data / "videos.csv"), "labels": str(data / "labels.csv")}
    sheet["colour_matrix"] = "bt601"  # The reading with which the bounds below were found.

    def run(**pretrain):
        config = small(datasets={"mine": sheet}, strides=[1], clip={"size": 64})
        plan = planned(config | {"pretrain": {"objective": "vjepa", "batch_size": 8, **pretrain}})
        run_jobs(plan, *DATA_RULES, "pretrain")
        return folders(plan)[0]

    return run


@pytest.mark.slow
def test_it_learns_from_real_frames_without_collapse_and_can_be_shared(on_polypgen, caplog):
    with caplog.at_level(logging.INFO):
        folder = on_polypgen(steps=100)
    history = pd.read_csv(folder / "history.csv")
    assert history["loss"][-10:].mean() < 0.8 * history["loss"][0]
    assert history["effective_rank"].dropna().min() > 3
    assert len(re.findall("effective rank", caplog.text)) == 2 and "collapsed" not in caplog.text
    assert main(["export", str(folder), "--out", "shared"]) == 0
    clips = torch.from_numpy(footage(0, 4)).permute(0, 3, 1, 2)[None]
    ours, shared = (endostride.load_encoder(each)(clips) for each in (folder, "shared"))
    assert torch.equal(ours, shared)


@pytest.mark.slow
def test_a_run_that_is_forced_to_collapse_is_flagged(on_polypgen, caplog):
    on_polypgen(steps=50, momentum=0, learning_rate=0.3)
    assert "The encoder has collapsed" in caplog.text
