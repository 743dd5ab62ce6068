"""Videos whose content is known."""

from fractions import Fraction

import av
import cv2
import numpy as np

from endostride.data.images import Packer
from endostride.formats.frames import FrameStore, StoredFrame, StoreInfo, write_frames

BITS = 8


def numbered(number, height=64, width=96):
    """A frame whose number stands in it as black and white stripes."""
    stripes = (number >> (np.arange(width) * BITS // width) & 1) * 200 + 28
    return np.broadcast_to(stripes[None, :, None], (height, width, 3)).astype(np.uint8)


def numbers_in(frames):
    columns = ((np.arange(BITS) + 0.5) * frames.shape[2] / BITS).astype(int)
    bits = frames[:, frames.shape[1] // 2, columns].mean(axis=2) > 128
    return (bits << np.arange(BITS)).sum(axis=1).tolist()


def footage(seed, count=40, size=64):
    """A texture that drifts under a changing light."""
    rng = np.random.default_rng(seed)
    coarse = rng.integers(40, 200, (8, 8 + count // 4, 3), np.uint8)
    texture = cv2.resize(coarse, (size + 2 * count, size), interpolation=cv2.INTER_CUBIC)
    light = np.interp(
        np.arange(count), np.arange(0, count + 4, 4), rng.uniform(0.6, 1.1, (count + 7) // 4)
    )
    return (
        np.stack([texture[:, 2 * t : 2 * t + size] * light[t] for t in range(count)])
        .clip(0, 255)
        .astype(np.uint8)
    )


def write_video(
    path, frames, codec="libx264", fps=25, milliseconds=None, pix_fmt="yuv420p", options=None
):
    with av.open(str(path), "w") as container:
        # With AVX-512, x264's macroblock tree gives other bytes from one run to the next.
        repeatable = {"mbtree": "0"} if codec == "libx264" else {}
        stream = container.add_stream(codec, Fraction(fps), repeatable | (options or {}))
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt, stream.bit_rate = pix_fmt, 2_000_000
        if milliseconds is not None:
            stream.codec_context.time_base = Fraction(1, 1000)
        for index, image in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24")
            if milliseconds is not None:
                frame.pts, frame.time_base = int(milliseconds[index]), Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def store_of(path, frames, fps=25.0):
    packer = Packer(frames[0].shape[0], 95)
    rows = (StoredFrame(n, n / fps, *packer.pack(frame)) for n, frame in enumerate(frames))
    write_frames(path, StoreInfo(packer.size, fps), rows)
    return FrameStore(path)
