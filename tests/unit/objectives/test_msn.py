"""MSN: its loss, views, schedules, and training in several processes."""

import copy
import os
import signal

import numpy as np
import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from torchvision.transforms.v2 import functional as tv

from endostride.config.endossl import MsnSettings
from endostride.data.sampling import shuffled_item
from endostride.data.view_draws import FOCAL_AREA, GLOBAL_AREA, Augmentation
from endostride.formats.frames import FrameStore
from endostride.models.foreign import image_vit_from, official_names
from endostride.models.image_vit import resized_positions
from endostride.models.mstcn import MsTcn, mstcn_loss
from endostride.objectives import ObjectiveInputs
from endostride.objectives.msn.model import msn_loss
from endostride.objectives.msn.recipe import build
from endostride.training.augmentation import ViewMaker, to_planes
from endostride.training.devices import ProcessGroup
from endostride.training.step import Stepper
from support.processes import running, saved_step
from support.studies import (
    DATA_RULES,
    SHORT_MSN,
    planned,
    run_jobs,
    small,
    wait_for,
    write_sheet_study,
)
from support.videos import footage


@pytest.mark.parametrize("kind", ["sinkhorn", "plain"])
def test_loss_and_gradients_are_the_official_ones(reference, kind):
    numbers = load_file(reference / "reference/msn_loss.safetensors")
    anchors, prototypes = (numbers[name].requires_grad_() for name in ("anchors", "prototypes"))
    entropy, me_max, _ = msn_loss(
        anchors.view(3, 8, 16), numbers["targets"], prototypes, 0.1, 0.025, kind == "sinkhorn"
    )
    (entropy + me_max).backward()
    ours = {
        "cross_entropy": entropy,
        "me_max": me_max,
        "anchors": anchors.grad,
        "prototypes": prototypes.grad,
    }
    official = {key: value for key, value in numbers.items() if key.startswith(kind)}
    assert len(official) == 4
    for key, expected in official.items():
        actual = next(value for name, value in ours.items() if key.endswith(name))
        torch.testing.assert_close(actual.reshape(expected.shape), expected, atol=1e-5, rtol=1e-4)


IMAGE = to_planes(torch.from_numpy(footage(0, 1)))
NEUTRAL = {
    "left": 0,
    "top": 0,
    "width": 1,
    "height": 1,
    "brightness": 1,
    "contrast": 1,
    "saturation": 1,
    "hue": 0,
    "sigma": 0,
}


def view(size=64, **draw):
    draws = torch.tensor([[list((NEUTRAL | draw).values())]], dtype=torch.float32)
    return ViewMaker(Augmentation(), (0.0,) * 3, (1.0,) * 3)(IMAGE, draws, size)[0]


@given(*[st.floats(0.6, 1.4)] * 3, st.floats(-0.1, 0.1))
def test_colour_jitter_is_torchvisions(brightness, contrast, saturation, hue):
    expected = tv.adjust_contrast(tv.adjust_brightness(IMAGE, brightness), contrast)
    expected = tv.adjust_hue(tv.adjust_saturation(expected, saturation), hue)
    actual = view(brightness=brightness, contrast=contrast, saturation=saturation, hue=hue)
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)


def test_crop_flip_grey_and_blur_are_torchvisions():
    inside = np.s_[..., 6:-6, 6:-6]  # At the border each has its own way.
    pairs = [
        (
            view(left=0.25, top=0.125, width=0.5, height=0.75),
            tv.resized_crop(IMAGE, 8, 16, 48, 32, [64, 64]),
        ),
        (view(32), tv.resize(IMAGE, [32, 32], antialias=True)),
        (view(left=1, width=-1), tv.horizontal_flip(IMAGE)),
        (view(saturation=0), tv.rgb_to_grayscale(IMAGE, 3)),
        (view(sigma=1.7), tv.gaussian_blur(IMAGE, [13, 13], [1.7, 1.7])),
    ]
    for actual, expected in pairs:
        torch.testing.assert_close(actual[inside], expected[inside], atol=1e-4, rtol=0)


def test_views_are_drawn_at_the_official_rates_and_stay_inside():
    draws = Augmentation().draw(np.random.default_rng(0), [GLOBAL_AREA, FOCAL_AREA] * 4000)
    left, top, width, height, brightness, _, saturation, _, sigma = draws.T
    rates = [np.mean(each) for each in (width < 0, brightness != 1, saturation == 0, sigma > 0)]
    assert rates == pytest.approx([0.5, 0.8, 0.2, 0.5], abs=0.02)
    edges = np.array([left, left + width, top, top + height])
    assert edges.min() >= -1e-6 and edges.max() <= 1 + 1e-6
    assert (abs(width) * height)[1::2].max() <= 0.3 <= (abs(width) * height)[::2].min()


def test_each_epoch_holds_every_image_once_in_a_new_order():
    first, second = np.reshape(
        [shuffled_item(0, draw, 50) for draw in range(100)], (2, 50)
    ).tolist()
    assert sorted(first) == sorted(second) == list(range(50)) != first != second


def test_dropped_patches_and_small_views_are_as_in_timm_and_msn():
    theirs = timm.create_model("vit_tiny_patch16_224", img_size=64, depth=2, num_classes=0).eval()
    ours, images = (
        image_vit_from(official_names(theirs.state_dict()), "timm"),
        torch.randn(2, 3, 64, 64),
    )
    kept = torch.tensor([[0, 5, 9], [2, 3, 15]])
    tokens = theirs._pos_embed(theirs.patch_embed(images))
    tokens = torch.stack(
        [row[torch.tensor([0, *(index + 1)])] for row, index in zip(tokens, kept, strict=True)]
    )
    torch.testing.assert_close(ours(images, kept), theirs.norm(theirs.blocks(tokens))[:, 0])
    grid = torch.randn(1, 8, 14, 14)
    expected = torch.nn.functional.interpolate(grid, 6, mode="bicubic")
    torch.testing.assert_close(resized_positions(grid[0].flatten(1).T, 6), expected[0].flatten(1).T)


@pytest.fixture
def job_for(here):
    write_sheet_study(here)

    def plan(seconds=300, **pretrain):
        msn = {
            "phases": {"label": "polyp", "every": 1},
            "polyps": None,
            "public_weights": False,
            "pretrain": pretrain,
        }
        made = planned(
            small({"msn": SHORT_MSN}, msn=msn, compute={"checkpoint_seconds": seconds}), "msn"
        )
        run_jobs(made, *DATA_RULES)
        return made.of("pretrain")[0]

    return plan


def recipe_of(job):
    material = ObjectiveInputs(job.card, list(map(FrameStore, job.stores)), None, None, job.every)
    return build(material, MsnSettings(**job.settings)).recipe


def batch_of(recipe, step):
    return {
        name: torch.from_numpy(array)
        for name, array in recipe.batches(step, range(recipe.batch_size)).items()
    }


def test_prototypes_learn_and_the_target_only_follows(job_for):
    job = job_for(momentum=0.9)
    recipe = recipe_of(job)
    model, before = recipe.model, copy.deepcopy(recipe.model)
    Stepper(recipe, ProcessGroup(torch.device("cpu")), "float32", False)(0, batch_of(recipe, 0))
    assert model.prototypes.grad.abs().sum() > 0
    assert not torch.equal(model.prototypes, before.prototypes)
    for target, old, anchor in zip(
        model.target.parameters(),
        before.target.parameters(),
        model.anchor.parameters(),
        strict=True,
    ):
        assert target.grad is None
        torch.testing.assert_close(target, 0.9 * old + 0.1 * anchor, atol=1e-7, rtol=1e-6)


def test_schedules_end_at_the_official_values(job_for):
    job = job_for(epochs=800, warmup=15 / 800, weight_decay=[0.04, 0.4])
    recipe = recipe_of(job)
    optimiser = recipe.optimiser()
    recipe.update(optimiser, recipe.steps - 1)
    assert recipe.learning_rate(0) == pytest.approx(2e-4)
    assert recipe.learning_rate(recipe.steps - 1) == pytest.approx(1e-4, rel=0.02)
    assert [group["weight_decay"] for group in optimiser.param_groups] == pytest.approx(
        [0.366, 0], abs=1e-3
    )


@pytest.mark.slow
def test_two_processes_give_the_loss_and_gradients_of_one(job_for):
    # The weights hardly move, so that Adam's first moment is a known sum of the gradients.
    job = job_for(epochs=10**4, learning_rate=1e-12, max_gradient_norm=None)
    with running(job, "--gpus", "2") as process:
        wait_for(job.output.with_name("progress.json").exists)
        process.terminate()
        assert "Stopped by SIGTERM" in process.communicate()[1]
    saved, recipe = (
        load_file(next(job.output.parent.glob("checkpoints/step*"))),
        recipe_of(job),
    )
    stepper = Stepper(recipe, ProcessGroup(torch.device("cpu")), "float32", False)
    history = torch.stack(
        [stepper(step, batch_of(recipe, step)) for step in range(saved_step(job))]
    )
    torch.testing.assert_close(saved["history"][:, :4], history, atol=1e-5, rtol=1e-5)
    for index, state in stepper.optimiser.state_dict()["state"].items():
        torch.testing.assert_close(
            saved[f"optimiser/{index}/exp_avg"], state["exp_avg"], atol=1e-5, rtol=1e-4
        )


@pytest.mark.slow
def test_a_killed_run_resumes_to_identical_weights(job_for):
    job = job_for(seconds=0.05, epochs=6)
    with running(job) as process:
        wait_for(lambda: saved_step(job) >= 7)
        os.killpg(process.pid, signal.SIGKILL)
    assert not job.output.exists()
    with running(job) as process:
        assert "Resuming from step" in process.communicate()[1]
    recipe = recipe_of(job)
    trunk = recipe.model.target.trunk
    stepper = Stepper(recipe, ProcessGroup(torch.device("cpu")), "float32", False)
    for step in range(recipe.steps):
        stepper(step, batch_of(recipe, step))
    torch.testing.assert_close(
        load_file(job.output.with_suffix(".safetensors")), dict(trunk.state_dict()), atol=0, rtol=0
    )


@pytest.mark.parametrize(
    ("causal", "first", "last"), [(True, 40 - 28, 40), (False, 40 - 14, 40 + 14)]
)
def test_ms_tcn_sees_its_receptive_field_and_the_causal_one_no_future(causal, first, last):
    torch.manual_seed(0)
    network, features = MsTcn(5, 3, 2, 3, 16, causal).double().eval(), torch.randn(80, 5).double()
    # Every frame whose derivative is not exactly zero; the field is 1 + 2 (2^4 - 2) frames.
    seen = (
        torch.autograd.functional.jacobian(lambda x: network(x)[-1, 40], features)
        .abs()
        .sum(dim=(0, 2))
        .nonzero()
    )
    assert (seen.min(), seen.max()) == (first, last)
    assert torch.allclose(network(features[:41]), network(features)[:, :41]) == causal


def test_the_temporal_loss_is_the_papers_formula():
    logits, target = 3 * torch.randn(2, 30, 4), torch.randint(-1, 4, (30,))
    expected = 0
    for stage in logits:
        log_p = stage.log_softmax(dim=1)
        smoothing = (
            torch.nn.functional.mse_loss(log_p[1:], log_p[:-1], reduction="none")
            .clamp(max=16)
            .mean()
        )
        expected += (
            torch.nn.functional.cross_entropy(stage, target, ignore_index=-1) + 0.15 * smoothing
        )
    torch.testing.assert_close(mstcn_loss(logits, target), expected)
