"""The same frames in every form that a benchmark reads."""

from itertools import islice

import av
import cv2
import numpy as np
from PIL import Image

from endostride.data.decoding import decode_source
from endostride.data.images import Packer
from endostride.datasets.phantom import Phantom, PhantomOptions
from endostride.datasets.phantom_render import render
from endostride.formats.frames import FrameStore, StoredFrame, write_frames
from support.videos import write_video

FRAMES, FULL_SIZE_FRAMES, QUALITY = 240, 48, 90


class ObjectiveInputs:
    def __init__(self, folder, video=None):
        self.folder, self.video = folder, folder / "video.mp4"
        write_video(self.video, frames := _frames(video), options={"crf": "23"})
        self.full_size, self.small = folder / "full", folder / "small"
        for place, size, count in (
            (self.full_size, (1352, 1080), FULL_SIZE_FRAMES),
            (self.small, (224, 224), FRAMES),
        ):
            place.mkdir()
            for number, frame in enumerate(frames[:count]):
                Image.fromarray(frame).resize(size, Image.BICUBIC).save(
                    place / f"{number}.jpg", quality=QUALITY
                )
        write_frames(folder / "store.arrow", *decode_source(self.video, None, Packer(224, QUALITY)))
        self.store = FrameStore(folder / "store.arrow")

    def repeated(self, frames):
        """The path of a store that is so long."""
        packed = list(map(Packer(224, QUALITY).pack, self.store.decode(range(FRAMES))))
        rows = (StoredFrame(n, n / 30, *packed[n % FRAMES]) for n in range(frames))
        write_frames(self.folder / "long.arrow", self.store.info, rows)
        return self.folder / "long.arrow"


def _frames(video):
    if video:
        with av.open(video) as container:
            frames = list(islice(container.decode(video=0), FRAMES))
            if len(frames) < FRAMES:
                raise SystemExit(f"{video} has {len(frames)} frames. Give one of {FRAMES} or more.")
            return [frame.to_ndarray(format="rgb24") for frame in frames]
    scene = Phantom(PhantomOptions(kind="phantom", patients=3, seconds=FRAMES / 30)).scene(0)
    grain = cv2.resize(
        np.random.default_rng(0).integers(0, 12, (240, 427, 3), np.uint8), (854, 480)
    )
    return [
        cv2.add(cv2.resize(frame, (854, 480), interpolation=cv2.INTER_CUBIC), grain)
        for frame in render(scene)
    ]
