"""Extraction and loading, in CPU seconds on one core."""

import io
import time

import numpy as np
import pims
import torch
from material import FRAMES, FULL_SIZE_FRAMES, QUALITY
from PIL import Image
from timing import each, interleaved, ratio
from torchvision.transforms import functional

from endostride.data.decoding import decode_source
from endostride.data.images import Packer
from endostride.data.random_crop import multi_scale_box
from endostride.data.sampling import ClipSampler
from endostride.data.unusable import find_unusable
from endostride.formats.encoder import IMAGENET_MEAN, IMAGENET_STD
from endostride.formats.frames import FrameStore, write_frames


def pillow_clip(files, box=None):
    """Standardised float32 [T, 3, 224, 224], by the usual Pillow and torchvision calls."""
    images = [Image.open(file).convert("RGB") for file in files]
    if box:
        images = [image.crop(box).resize((224, 224), Image.BILINEAR) for image in images]
    clip = torch.stack([functional.to_tensor(image) for image in images])
    return functional.normalize(clip, IMAGENET_MEAN, IMAGENET_STD, inplace=True)


def clip_loading(material, device, rounds):
    sampler, rng = (
        ClipSampler([material.store], frames=16, size=224, stride=1, seed=0),
        np.random.default_rng(0),
    )

    def loose(folder, side, clips):
        for start in rng.integers(FULL_SIZE_FRAMES - 16, size=clips):
            left, top, width, height = multi_scale_box(rng, side, 224)
            pillow_clip(
                [folder / f"{start + n}.jpg" for n in range(16)],
                (left, top, left + width, top + height),
            )

    works = {
        "ours": lambda: sampler.clips(int(rng.integers(1000)), range(16)),
        "small": lambda: loose(material.small, 224, 16),
        "full": lambda: loose(material.full_size, 1080, 2),
    }
    seconds = interleaved(works, 3 * rounds, time.process_time)
    return {
        "clip_loading": ratio(seconds, "small"),
        "clip_loading_full_size": 8 * ratio(seconds, "full"),
        "clip_loading_ms": each(seconds, "ours", 16),
    }


def _pillow_store(images, path):
    """The same work as ours: a 224 JPEG and a brightness for each frame, in one file."""
    with path.open("wb") as file:
        for image in images:
            small, packed = image.resize((224, 224), Image.BILINEAR), io.BytesIO()
            small.save(packed, "JPEG", quality=QUALITY)
            file.write(packed.getvalue() + np.asarray(small).mean().tobytes())


def _extraction(name, material, source, images, count, rounds):
    works = {
        "ours": lambda: write_frames(
            material.folder / "ours", *decode_source(source, 25, Packer(224, QUALITY))
        ),
        "peer": lambda: _pillow_store(images(), material.folder / "peer"),
    }
    seconds = interleaved(works, 2 * rounds, time.process_time)
    return {name: ratio(seconds, "peer"), f"{name}_ms": each(seconds, "ours", count)}


def jpeg_extraction(material, device, rounds):
    def images():
        return (
            Image.open(material.full_size / f"{n}.jpg").convert("RGB")
            for n in range(FULL_SIZE_FRAMES)
        )

    return _extraction(
        "jpeg_extraction", material, material.full_size, images, FULL_SIZE_FRAMES, rounds
    )


def video_extraction(material, device, rounds):
    def images():
        return (Image.fromarray(np.asarray(frame)) for frame in pims.Video(str(material.video)))

    return _extraction("video_extraction", material, material.video, images, FRAMES, rounds)


def unusable_stretches(material, device, rounds):
    """The time of finding them over that of extraction, so that less is better."""

    def share(size):
        path = material.folder / f"{size}.arrow"

        def extract():
            write_frames(path, *decode_source(material.video, None, Packer(size, QUALITY)))

        extract()
        works = {"extract": extract, "find": lambda: find_unusable(FrameStore(path))}
        return ratio(interleaved(works, rounds, time.process_time, warm_ups=1), "find", "extract")

    return {f"unusable_over_extraction_{size}": share(size) for size in (64, 224, 448)}
