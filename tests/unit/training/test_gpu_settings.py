"""Choices that matter only on a GPU or on another system, as far as a CPU here can show them."""

import ctypes
import platform
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import timm
import torch
from torch import nn

from endostride.config.architectures import image_architecture
from endostride.data.embedding import VideoClips
from endostride.data.sampling import ImageSampler
from endostride.errors import StudyError
from endostride.formats.encoder import EncoderCard
from endostride.models.encoders import as_clip_encoder
from endostride.models.image_vit import seeded_image_vit
from endostride.probes.attentive import AttentiveSettings
from endostride.probes.attentive.recipe import AttentiveRecipe
from endostride.probes.finetune.recipe import FinetuneRecipe
from endostride.stages.launch import reuse_freed_memory
from endostride.training import devices, step
from endostride.training.devices import ProcessGroup, choose_device
from endostride.training.loop import LoopOptions, train
from endostride.training.memory import kept_bytes
from endostride.training.recipe import Recipe
from endostride.training.step import Stepper
from endostride.training.supervised import Trial
from support.videos import footage, store_of

CPU = ProcessGroup(torch.device("cpu"))
TRIAL = Trial(1e-3, 0, 2, 0, np.mean)


class Plain(Recipe):
    """Trains any network to give small numbers."""

    steps = batch_size = 2

    def __init__(self, network):
        self.model = Squared(network)

    def batches(self, step, positions, canvas=None):
        return {"images": np.random.default_rng(step).random((2, 3, 32, 32), np.float32)}

    def optimiser(self):
        return torch.optim.SGD(self.model.parameters())

    def learning_rate(self, step):
        return 0.01


class Squared(nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, images):
        return self.network(images).square().mean()[None]


def batch_of(recipe):
    arrays = recipe.batches(0, range(recipe.batch_size))
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


@pytest.fixture
def clips(tmp_path):
    store = store_of(tmp_path / "v.arrow", footage(0, 8))
    return VideoClips(store, np.arange(8)[:, None])


def tiny_encoder():
    network = seeded_image_vit(image_architecture("tiny", 64), 0)
    return as_clip_encoder(network, EncoderCard(kind="msn", image_size=64))


def test_recomputing_leaves_a_resnet_as_it_would_be_without():
    states = []
    for room in (1e12, 0):
        torch.manual_seed(0)
        recipe = Plain(timm.create_model("test_resnet", num_classes=0))
        stepper = Stepper(recipe, CPU, "float32", False, room)
        stepper(0, batch_of(recipe))
        assert stepper.recomputes == (room == 0)
        states.append(recipe.model.state_dict())
    assert any("running_mean" in name for name in states[0])
    torch.testing.assert_close(*states)


def test_the_attentive_probe_recomputes_to_the_same_gradients_from_less_memory(clips):
    settings = AttentiveSettings(
        epochs=2,
        batch_size=4,
        learning_rate=[1e-3],
        weight_decay=[0],
        precision="auto",
        depth=3,
        heads=None,
        balanced=True,
    )
    gradients, kept = [], []
    for room in (1e12, 0):
        recipe = AttentiveRecipe(
            tiny_encoder(), {"train": [clips]}, np.arange(8) % 2, 2, settings, [TRIAL] * 2
        )
        batch = batch_of(recipe)
        Stepper(recipe, CPU, "float32", False, room)(0, batch)
        gradients.append([weight.grad for weight in recipe.model.live.parameters()])
        kept.append(kept_bytes(recipe.model, partial(recipe.model, **batch)))
    torch.testing.assert_close(*gradients)
    assert kept[1] < kept[0]


def test_fine_tuning_scores_in_the_precision_that_was_set(clips):
    logits = {}
    for precision in ("float32", "bf16"):
        sampler = ImageSampler([clips.store], [clips.positions], 4, 0)
        recipe = FinetuneRecipe(
            tiny_encoder(), sampler, np.arange(8) % 2, {"val": [clips]}, 2, TRIAL, 1, precision
        )
        logits[precision] = recipe.logits(recipe.model.live.eval(), "val")
    assert 1e-5 < np.abs(logits["bf16"] - logits["float32"]).max() < 0.1


@pytest.mark.parametrize("has_static_shapes", [True, False])
def test_cudnn_attends_only_where_shapes_are_static(has_static_shapes):
    recipe = Plain(nn.Conv2d(3, 1, 1))
    recipe.has_static_shapes = has_static_shapes
    allowed = []
    recipe.model.register_forward_hook(
        lambda *_: allowed.append(torch.backends.cuda.cudnn_sdp_enabled())
    )
    Stepper(recipe, CPU, "float32", False)(0, batch_of(recipe))
    assert allowed == [has_static_shapes]
    assert torch.backends.cuda.cudnn_sdp_enabled()


def test_float32_convolutions_on_a_gpu_are_not_rounded_to_tf32(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(devices, "_run_a_kernel", lambda device: None)
    with torch.backends.cudnn.flags(allow_tf32=True):
        choose_device("cuda", 1)
        assert not torch.backends.cudnn.allow_tf32


@pytest.mark.parametrize("recompute", [False, True])
def test_recomputing_is_advised_only_where_it_is_off(tmp_path, recompute):
    def run_out(step):
        raise torch.OutOfMemoryError

    recipe = Plain(nn.Conv2d(3, 1, 1))
    recipe.prepare = run_out
    with pytest.raises(StudyError, match="ran out of memory") as raised:
        train(recipe, tmp_path, CPU, LoopOptions(recompute=recompute))
    assert ("Set compute.recompute" in str(raised.value)) != recompute


def test_several_processes_train_with_the_arguments_of_torch_2_11(monkeypatch):
    given = []

    def parallel(module, broadcast_buffers=True, gradient_as_bucket_view=False):
        given.append(broadcast_buffers)
        return module

    monkeypatch.setattr(step, "DistributedDataParallel", parallel)
    Stepper(Plain(nn.Conv2d(3, 1, 1)), ProcessGroup(CPU.device, size=2), "float32", False)
    assert given == [False]


@pytest.mark.parametrize(("most", "expected"), [(32 << 20, 32 << 20), (1 << 40, 1 << 30)])
def test_the_mmap_threshold_is_the_highest_that_glibc_accepts(monkeypatch, most, expected):
    mmap_threshold = -3
    accepted = {}

    def mallopt(option, value):
        if option == mmap_threshold and value > most:
            return 0
        accepted[option] = value
        return 1

    monkeypatch.setattr(platform, "libc_ver", lambda: ("glibc", ""))
    monkeypatch.setattr(ctypes, "CDLL", lambda name: SimpleNamespace(mallopt=mallopt))
    reuse_freed_memory()
    assert accepted[mmap_threshold] == expected
