"""The shipped studies' peak memory, on tensors that have shapes but no content."""

import weakref

import numpy as np
import pytest
import timm
import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode, unset_fake_temporarily
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from endostride.config.architectures import image_architecture, video_architecture
from endostride.config.load import load_config
from endostride.config.yaml_files import read_yaml
from endostride.data.embedding import VideoClips
from endostride.data.sampling import ClipSampler, ImageSampler
from endostride.formats.encoder import EncoderCard
from endostride.models.encoders import as_clip_encoder
from endostride.models.image_vit import ImageViT
from endostride.models.mstcn import MsTcn
from endostride.models.video_vit import VideoViT
from endostride.objectives.msn.recipe import MsnRecipe
from endostride.objectives.videomae import VideoMaeSettings
from endostride.objectives.videomae.recipe import VideoMAERecipe
from endostride.probes.finetune.recipe import FinetuneRecipe
from endostride.training.devices import autocast
from endostride.training.memory import USABLE, kept_bytes, recompute_activations
from endostride.training.supervised import Trial
from support.studies import ROOT
from support.videos import footage, store_of

pytestmark = pytest.mark.slow
CPU, CARD = torch.device("cpu"), EncoderCard(kind="msn", image_size=224)
DRIVER, BATCHES_ON_THE_DEVICE = 1e9, 4
STARTS = {"dino-small": "small", "dino-base": "base"}


class Peak(TorchDispatchMode):
    """The most bytes that were alive at once, of those made inside it."""

    def __init__(self):
        super().__init__()
        self.now, self.most, self.seen = 0, 0, weakref.WeakSet()

    def release(self, size):
        self.now -= size

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        results = operation(*args, **(kwargs or {}))
        for storage in (t.untyped_storage() for t in tree_leaves(results) if torch.is_tensor(t)):
            if storage not in self.seen:
                self.seen.add(storage)
                self.now += storage.nbytes()
                weakref.finalize(storage, self.release, storage.nbytes())
        self.most = max(self.most, self.now)
        return results


def from_timm(name, **more):
    """Built outside the mode, since timm reads some tensors while it builds."""
    with unset_fake_temporarily(), torch.device("meta"):
        network = timm.create_model(name, num_classes=0, **more)
    for module in network.modules():
        for key, old in (
            *module.named_parameters(recurse=False),
            *module.named_buffers(recurse=False),
        ):
            new = torch.empty(old.shape, dtype=old.dtype)
            setattr(module, key, torch.nn.Parameter(new) if old.requires_grad else new)
    return network


def training_peak(recipe, device_bytes):
    """Of a step in half precision, as `Stepper` takes it on such a device; and if it recomputes."""
    model, share = recipe.model, 1 if isinstance(recipe, VideoMAERecipe) else recipe.batch_size
    drawn = recipe.batches(0, range(recipe.batch_size // share))
    batch = {
        name: torch.zeros(share * len(each), *each.shape[1:], dtype=getattr(torch, each.dtype.name))
        for name, each in drawn.items()
    }
    with autocast(CPU, "bf16"):
        recomputes = kept_bytes(model, lambda: model(**batch)) > USABLE * device_bytes
    if recomputes:
        recompute_activations(model)
    with Peak() as peak:
        with autocast(CPU, "bf16"):
            loss = model(**batch)[0]
        loss.backward()
    held = sum(p.nbytes * (3 if p.requires_grad else 1) for p in model.parameters())
    held += BATCHES_ON_THE_DEVICE * sum(each.nbytes for each in batch.values())
    return DRIVER + held + peak.most, recomputes


def embedding_peak(network, clips, frames):
    encoder, pixels = (
        as_clip_encoder(network, CARD),
        torch.zeros(clips * frames, 224, 224, 3).byte(),
    )
    with torch.no_grad(), autocast(CPU, "bf16"), Peak() as peak:
        encoder.embed(pixels, torch.arange(len(pixels)).view(clips, frames))
    waiting = 18 * pixels.nbytes  # A batch for each of 16 threads, and two more.
    return DRIVER + sum(p.nbytes for p in network.parameters()) + waiting + peak.most


@pytest.fixture
def store(tmp_path, monkeypatch):
    # A copied model must not copy the mode, and no value can be read from these tensors.
    monkeypatch.setattr(FakeTensorMode, "__deepcopy__", lambda self, memo: self, raising=False)
    monkeypatch.setattr(FakeTensor, "tolist", lambda self: [1.0] * len(self))
    monkeypatch.setattr(torch.nn.init, "trunc_normal_", lambda tensor, **_: tensor)
    return store_of(tmp_path / "v.arrow", footage(0, 16, 224))


def shipped(name):
    return load_config(read_yaml(ROOT / f"workflow/studies/{name}.yaml"))


@pytest.mark.parametrize("name", ["real-colon", "real-colon-sweep", "real-colon-folds"])
def test_the_stride_studies_fit_11_gb(store, name):
    config = shipped(name)
    (arm,), clips = config.arms, config.compute.embed_batch_size
    shape = video_architecture(arm.pretrain["model"], arm.clip.frames, arm.clip.size)
    sampler = ClipSampler([store], frames=shape.frames, size=shape.size, stride=1, seed=0)
    assert config.baselines == ("untrained", "colour", "dinov2-small")
    with FakeTensorMode():
        recipe = VideoMAERecipe(shape, VideoMaeSettings(**arm.pretrain), sampler)
        peak, recomputes = training_peak(recipe, 11e9)
        dino = from_timm("vit_small_patch14_dinov2", img_size=224)
        peaks = [peak, *(embedding_peak(n, clips, shape.frames) for n in (VideoViT(shape), dino))]
    assert not recomputes
    assert max(peaks) < 11e9


def test_the_tensors_of_endossl_fit_40_gb(store):
    """CUDA's allocator reserves more than the tensors hold, so MSN-L needs a GPU of 48 GB."""
    config, peaks, recomputed = shipped("endossl"), {}, set()
    msn, variants = config.msn, [*config.msn.rows]
    variants += [each for panel in msn.panels.values() for each in panel]
    shaping = ("batch_size", "mask_ratio", "focal_views", "focal_size", "prototypes", "head_width")
    shapes = {
        (STARTS.get(s.start) or s.model, *(getattr(s, name) for name in shaping)): s
        for s in (each.settings for each in variants if not each.frozen)
    }
    positions, trial = np.arange(16)[:, None], Trial(1e-4, 0, 1, 0, np.mean)
    with FakeTensorMode():
        for shape, settings in shapes.items():
            sampler = ImageSampler([store], [positions], settings.batch_size, 0)
            trunk = ImageViT(image_architecture(shape[0], msn.size))
            peaks[shape], recomputes = training_peak(
                MsnRecipe(trunk, CARD, settings, sampler), 40e9
            )
            recomputed |= {shape[0]} if recomputes else set()
        networks = {name: from_timm(config.encoders[name].name) for name in msn.supervised} | {
            size: ImageViT(image_architecture(size, msn.size)) for size, *_ in shapes
        }
        for name, network in networks.items():
            peaks[name, "embed"] = embedding_peak(network, 8 * config.compute.embed_batch_size, 1)
            sampler = ImageSampler([store], [positions], msn.finetune.batch_size, 0)
            encoder = as_clip_encoder(network, CARD)
            scored = {"val": [VideoClips(store, positions)]}
            recipe = FinetuneRecipe(encoder, sampler, np.zeros(16, int), scored, 7, trial)
            recipe.model.train()
            peaks[name, "finetune"] = training_peak(recipe, 40e9)[0]
        temporal = msn.temporal.model_dump(include={"stages", "layers", "channels", "causal"})
        with Peak() as peak:  # An operation of two hours.
            MsTcn(2048, 7, **temporal)(torch.zeros(7200, 2048)).sum().backward()
    print({name: round(each / 1e9, 1) for name, each in peaks.items()})
    assert recomputed == {"small", "base", "large"}
    assert max(*peaks.values(), DRIVER + peak.most) < 40e9
    # Without room to spare for ViT-L, these numbers would not be real.
    assert max(peaks.values()) > 30e9
