"""Training steps and embedding. Peers get fused attention and optimiser, and bf16 on a GPU."""

import copy
import os
import time
from contextlib import closing

import numpy as np
import pyarrow as pa
import simplejpeg
import timm
import torch
from frames import pillow_clip
from lightly.loss import MSNLoss
from lightly.models import utils
from lightly.models.modules import MaskedVisionTransformerTIMM
from lightly.models.modules.heads import MSNProjectionHead
from lightly.transforms import MSNTransform
from material import FRAMES
from PIL import Image
from timing import each, interleaved, ratio
from torch.utils.data import DataLoader, default_collate
from transformers import VideoMAEConfig, VideoMAEForPreTraining, VideoMAEModel

from endostride.config.architectures import image_architecture, video_architecture
from endostride.config.load import load_config
from endostride.data.embedding import VideoClips, embed_videos
from endostride.data.sampling import ClipSampler, ImageSampler
from endostride.formats.encoder import EncoderCard
from endostride.formats.frames import FrameStore
from endostride.models.encoders import VideoClipEncoder
from endostride.models.image_vit import seeded_image_vit
from endostride.models.video_vit import seeded_video_vit
from endostride.objectives.msn.recipe import MsnRecipe
from endostride.objectives.videomae import VideoMaeSettings
from endostride.objectives.videomae.recipe import VideoMAERecipe
from endostride.training.devices import ProcessGroup, precision_on
from endostride.training.inference import DeviceEncoder
from endostride.training.kernels import linear
from endostride.training.loading import batches_on
from endostride.training.step import Stepper

GFLOP_PER_CLIP = 41.2
VIT_S = video_architecture("small", 16, 224)
VIT_S_CONFIG = VideoMAEConfig(
    hidden_size=384, num_attention_heads=6, intermediate_size=1536, use_mean_pooling=False,
    decoder_hidden_size=192, decoder_num_attention_heads=3, decoder_intermediate_size=768,
    attn_implementation="sdpa",
)  # fmt: skip


def _on_gpu(device):
    return device.type == "cuda"


def loader_threads(device):
    return min(len(os.sched_getaffinity(0)), 16) - 1 if _on_gpu(device) else 0


def _autocast(device):
    return torch.autocast(device.type, torch.bfloat16, enabled=_on_gpu(device))


def _repeated(step, times):
    return lambda: [step() for _ in range(times)]


def videomae_recipe(material, **settings):
    sampler = ClipSampler([material.store], frames=16, size=224, stride=1, seed=0)
    return VideoMAERecipe(
        VIT_S,
        VideoMaeSettings(
            **load_config({"pretrain": {"model": "small", **settings}}).arms[0].pretrain
        ),
        sampler,
    )


def videomae_step(material, device, rounds):
    batch_size, steps, side = (16, 30, 8192) if _on_gpu(device) else (4, 1, 3072)

    def ours(decoder_mask_ratio):
        recipe = videomae_recipe(
            material, batch_size=batch_size, decoder_mask_ratio=decoder_mask_ratio
        )
        stepper = Stepper(
            recipe, ProcessGroup(device), precision_on(device, "auto"), compiled=_on_gpu(device)
        )
        batch = {
            k: torch.from_numpy(v).to(device)
            for k, v in recipe.batches(0, range(batch_size)).items()
        }
        return lambda: stepper(50, batch), batch

    (masked, batch), (unmasked, _) = ours(0.5), ours(0)
    model = VideoMAEForPreTraining(VIT_S_CONFIG).to(device).train()
    optimiser = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)
    clips = torch.stack([pillow_clip(sorted(material.small.iterdir())[:16])] * batch_size).to(
        device
    )
    hidden = torch.ones(batch_size, VIT_S.tokens, dtype=torch.bool, device=device).scatter(
        1, batch["visible"], False
    )

    def peer():
        optimiser.zero_grad()
        with _autocast(device):
            loss = model(clips, bool_masked_pos=hidden).loss
        loss.backward()
        optimiser.step()

    matrix = torch.randn(
        side, side, device=device, dtype=torch.bfloat16 if _on_gpu(device) else None
    )
    works = {"ours": masked, "peer": peer, "unmasked": unmasked, "product": lambda: matrix @ matrix}
    if not _on_gpu(device):
        works["onednn"] = lambda: linear(matrix, matrix)
    seconds = interleaved({name: _repeated(work, steps) for name, work in works.items()}, rounds)
    return {
        "videomae_step": ratio(seconds, "peer"),
        "videomae_step_without_decoder_mask": ratio(seconds, "peer", "unmasked"),
        "videomae_efficiency": min(
            ratio(seconds, each) for each in {"product", "onednn"} & set(works)
        )
        * GFLOP_PER_CLIP
        * 1e9
        * batch_size
        / (2 * side**3),
        "videomae_step_ms": each(seconds, "ours", steps * batch_size),
    }


def feeding(material, device, rounds):
    """CPU time from the store to the buffer that the device reads, beside that of the JPEGs.

    One loader runs throughout, as in training. The rounds are short, as a machine's speed drifts.
    """
    recipe, steps, rounds, in_trainer = videomae_recipe(material), 16, 6 * rounds, []
    batches = batches_on(torch.device("cpu"), recipe.batches, range(10**6), range(16), workers=2)
    jpegs = pa.ipc.open_file(material.store.path).read_all()["jpeg"].to_pylist()
    image, _ = material.store.in_turn([])  # The place that is quickest to decode into.

    def decoding():
        for number in range(steps * 16 * 16):
            simplejpeg.decode_jpeg(jpegs[number % FRAMES], buffer=image)

    def fed():
        started = time.thread_time()
        for _ in range(steps):
            next(batches)
        in_trainer.append(time.thread_time() - started)
        _await_idle_threads()  # What they prepare ahead is this side's work too.

    with closing(batches):
        seconds = interleaved({"ours": fed, "decoding": decoding}, rounds, time.process_time)
    seconds["trainer"] = in_trainer[-rounds:]
    return {
        "feeding": ratio(seconds, "ours", "decoding"),
        "feeding_in_one_thread": ratio(seconds, "trainer", "decoding"),
    }


def _await_idle_threads(pause=0.1):
    before = -1
    while (now := time.process_time()) - before > pause / 20:
        before = now
        time.sleep(pause)


def embedding(material, device, rounds):
    """As in the study at stride 1, where clips are a second apart and so share no frame."""
    count, batch_size = (512, 32) if _on_gpu(device) else (4, 4)
    positions = (30 * np.arange(count)[:, None] + np.arange(16)) % FRAMES
    videos = [VideoClips(material.store, positions)]
    if _on_gpu(device):  # A longer video, in which no frame comes round again.
        store = FrameStore(material.repeated(30 * count))
        videos = [VideoClips(store, 30 * np.arange(count)[:, None] + np.arange(16))]
    encoder = DeviceEncoder(VideoClipEncoder(seeded_video_vit(VIT_S, 0)).eval(), device)
    model = VideoMAEModel(VIT_S_CONFIG).to(device).eval()
    loader = DataLoader(
        [[material.small / f"{n}.jpg" for n in clip] for clip in positions],
        batch_size,
        collate_fn=lambda clips: torch.stack([pillow_clip(files) for files in clips]),
        num_workers=loader_threads(device),
        persistent_workers=_on_gpu(device),
        pin_memory=_on_gpu(device),
    )

    @torch.inference_mode()
    def peer():
        with _autocast(device):
            return [model(clips.to(device)).last_hidden_state.mean(dim=1).cpu() for clips in loader]

    def ours():
        list(embed_videos(encoder, videos, batch_size, loader_threads(device)))

    if _on_gpu(device):
        encoder.compile(material.folder)
    seconds = interleaved({"ours": ours, "peer": peer}, rounds)
    return {"embedding": ratio(seconds, "peer"), "embedding_ms": each(seconds, "ours", count)}


class LightlyMsn(torch.nn.Module):
    def __init__(self, settings):
        super().__init__()
        vit = timm.create_model("vit_small_patch16_224", num_classes=0, dynamic_img_size=True)
        self.anchor = torch.nn.ModuleList(
            [MaskedVisionTransformerTIMM(vit=vit), MSNProjectionHead(384)]
        )
        self.target = copy.deepcopy(self.anchor).requires_grad_(False)
        self.prototypes = torch.nn.Parameter(torch.randn(settings.prototypes, 256))
        self.criterion, self.mask_ratio = MSNLoss(), settings.mask_ratio

    def forward(self, target, anchor, *focal):
        (trunk, head), (target_trunk, target_head) = self.anchor, self.target
        kept, _ = utils.random_token_mask((len(anchor), 197), self.mask_ratio, device=anchor.device)
        anchors = torch.cat([head(trunk(anchor, idx_keep=kept)), head(trunk(torch.cat(focal)))])
        return self.criterion(anchors, target_head(target_trunk(target)), self.prototypes)


def msn_step(material, device, rounds):
    batch_size, steps = (256, 20) if _on_gpu(device) else (8, 1)
    paper = {
        "model": "small",
        "prototypes": 1000,
        "head_width": 2048,
        "focal_size": 96,
        "epochs": 10**4,
    }
    settings = load_config({"msn": {"pretrain": paper | {"batch_size": batch_size}}}).msn.pretrain
    sampler = ImageSampler([material.store], [np.arange(FRAMES)], batch_size, 0)
    recipe = MsnRecipe(
        seeded_image_vit(image_architecture("small", 224), 0),
        EncoderCard(kind="msn"),
        settings,
        sampler,
    )
    stepper = Stepper(
        recipe, ProcessGroup(device), precision_on(device, "auto"), compiled=_on_gpu(device)
    )
    batches = batches_on(
        device, recipe.batches, range(recipe.steps), range(batch_size), loader_threads(device)
    )

    model = LightlyMsn(settings).to(device).train()
    optimiser = torch.optim.AdamW(
        [p for p in model.parameters() if p.requires_grad], 1e-4, fused=True
    )
    transform = MSNTransform(focal_views=settings.focal_views, cj_strength=0.5)
    loader = DataLoader(
        sorted(material.small.iterdir()) * 1000,
        batch_size,
        collate_fn=lambda files: default_collate(
            [transform(Image.open(f).convert("RGB")) for f in files]
        ),
        num_workers=loader_threads(device),
        pin_memory=_on_gpu(device),
    )
    views = iter(loader)

    def peer():
        optimiser.zero_grad()
        with _autocast(device):
            loss = model(*(view.to(device, non_blocking=True) for view in next(views)))
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.anchor.parameters(), settings.max_gradient_norm)
        optimiser.step()
        utils.update_momentum(model.anchor, model.target, settings.momentum)

    # More steps than the loaders can have ready, or their speed would not count on a GPU.
    steps += 4 * loader_threads(device)
    works = {
        "ours": _repeated(lambda: stepper(50, next(batches)), steps),
        "peer": _repeated(peer, steps),
    }
    seconds = interleaved(works, rounds)
    return {
        "msn_step": ratio(seconds, "peer"),
        "msn_step_ms": each(seconds, "ours", steps * batch_size),
    }
