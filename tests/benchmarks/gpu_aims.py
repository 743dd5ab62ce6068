"""The two aims for an H100: 2.5 minutes for one encoder, and 1.5 hours for the five-stride sweep.

They run only on a GPU.
"""

import time

import numpy as np
import torch
from networks import VIT_S, loader_threads, videomae_recipe

from endostride.config.architectures import image_architecture
from endostride.config.load import load_config, workflow_root
from endostride.config.yaml_files import read_yaml
from endostride.data.embedding import VideoClips, embed_videos
from endostride.formats.encoder import EncoderCard
from endostride.formats.frames import FrameStore
from endostride.models.encoders import as_clip_encoder
from endostride.models.image_vit import seeded_image_vit
from endostride.models.video_vit import seeded_video_vit
from endostride.training.devices import ProcessGroup
from endostride.training.inference import DeviceEncoder
from endostride.training.loop import LoopOptions, train

SECONDS_OF_REAL_COLON = 100_957
"""By its video_info.csv. The sweep has a clip for each second, at each stride."""
FPS = 30
TIMED_SECONDS = 1024
IMAGES_AT_ONCE = 256


def _pretraining(material, device, name, steps):
    """Returns the seconds of a whole run of the real loop, and what it has recorded of itself."""
    torch.compiler.reset()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    started = time.perf_counter()
    recipe = videomae_recipe(material, steps=steps)
    options = LoopOptions(workers=loader_threads(device), cache=material.folder)
    outcome = train(recipe, material.folder / name, ProcessGroup(device), options)
    return time.perf_counter() - started, outcome.performance


def _seconds_to_embed(embedder, store, positions, batch_size):
    """Returns the seconds from the store to the vectors, once the encoder is compiled."""
    clips = [VideoClips(store, positions)]
    for _ in range(2):
        started = time.perf_counter()
        list(embed_videos(embedder, clips, batch_size, loader_threads(embedder.device)))
    return time.perf_counter() - started


def _compiled(network, card, material, device):
    embedder = DeviceEncoder(as_clip_encoder(network, card), device)
    embedder.compile(material.folder)
    return embedder


def paper_run(material, device, rounds):
    """Trains one encoder in full. The sweep's hours follow from that and the embedding rates."""
    if device.type != "cuda":
        return {}
    sweep = load_config(read_yaml(workflow_root() / "workflow/studies/real-colon-sweep.yaml"))
    first_seconds, _ = _pretraining(material, device, "first", steps=50)
    seconds, performance = _pretraining(material, device, "whole", sweep.arms[0].pretrain["steps"])

    reach = (VIT_S.frames - 1) * max(sweep.strides)
    store = FrameStore(material.repeated(FPS * TIMED_SECONDS + reach))
    embedder = _compiled(seeded_video_vit(VIT_S, 0), EncoderCard(kind="videomae"), material, device)
    starts = FPS * np.arange(TIMED_SECONDS)[:, None]
    batch_size = sweep.compute.embed_batch_size
    embedding = sum(
        _seconds_to_embed(embedder, store, starts + stride * np.arange(VIT_S.frames), batch_size)
        for stride in sweep.strides
    )
    of_images = seeded_image_vit(image_architecture("small", 224), 0)
    embedder = _compiled(of_images, EncoderCard(kind="vit", image_size=224), material, device)
    frames = np.arange(FPS * TIMED_SECONDS)[:, None]
    frame_seconds = _seconds_to_embed(embedder, store, frames, IMAGES_AT_ONCE)

    encoders = len(sweep.strides) * len(sweep.seeds)
    each_encoder = seconds + embedding * SECONDS_OF_REAL_COLON / TIMED_SECONDS
    names = ("clips_per_second", "data_wait_share", "peak_gpu_mb", "compiled")
    return {
        "paper_run_minutes": seconds / 60,
        "paper_run_first_compile_minutes": first_seconds / 60,
        **{f"paper_run_{name}": performance[name] for name in names},
        "stored_clips_per_second": len(sweep.strides) * TIMED_SECONDS / embedding,
        "stored_frames_per_second": len(frames) / frame_seconds,
        "sweep_gpu_hours": (first_seconds + encoders * each_encoder) / 3600,
    }
