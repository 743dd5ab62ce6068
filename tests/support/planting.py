"""Plants unusable stretches in video. Each fault turns a live frame into the one that is shown."""

import av
import cv2
import numpy as np

BARS = [(1, 1, 1), (1, 1, 0), (0, 1, 1), (0, 1, 0), (1, 0, 1), (1, 0, 0), (0, 0, 1)]


def sharp_footage(seed, count):
    """A texture of 64 pixels, with detail at every scale, that drifts by a pixel a frame."""
    rng = np.random.default_rng(seed)
    shape = (64, 64 + count)
    texture = np.zeros(shape)
    for scale in (0.6, 1.5, 4):
        layer = cv2.GaussianBlur(rng.normal(size=shape), (0, 0), scale)
        texture += 16 * layer / layer.std()
    tinted = (texture[..., None] + (170, 110, 100)).clip(0, 255).astype(np.uint8)
    return np.stack([tinted[:, start : start + 64] for start in range(count)])


def black(frame):
    return np.random.default_rng(int(frame.sum())).integers(0, 8, frame.shape, np.uint8)


def white(frame):
    return np.full_like(frame, 255)


def no_signal(frame):
    blue = np.full_like(frame, (0, 0, 200))
    return with_text(blue, "NO SIGNAL", 0.38, 0.52, 1.2)


def bars(frame):
    return cv2.resize(191 * np.uint8([BARS]), frame.shape[1::-1], interpolation=cv2.INTER_NEAREST)


def card(frame):
    """A grid with a band of colours, as a broadcaster's test card has."""
    height, width, _ = frame.shape
    image = np.full_like(frame, 110)
    image[np.arange(height) % (height // 12) < 3] = 255
    image[:, np.arange(width) % (height // 12) < 3] = 255
    band = np.s_[height // 3 : height // 2, width // 4 : 3 * width // 4]
    image[band] = bars(image[band])
    return image


def blurred(frame):
    """By a Gaussian whose SD is a hundredth of the width."""
    return cv2.GaussianBlur(frame, (0, 0), frame.shape[1] / 100)


def with_text(image, text, x, y, scale):
    height, width, _ = image.shape
    place = (int(x * width), int(y * height))
    return cv2.putText(image.copy(), text, place, 0, scale * height / 480, (255, 255, 255), 2)


def with_clock(frame, seconds):
    return with_text(frame, f"10:31:{seconds:05.2f}", 0.75, 0.08, 0.9)


def in_a_circle(frame):
    height, width, _ = frame.shape
    inside = cv2.circle(np.zeros_like(frame), (width // 2, height // 2), height // 2, (1, 1, 1), -1)
    return frame * inside


def beside_a_panel(frame):
    height, width, _ = frame.shape
    panel = np.full((height, width // 3, 3), 30, np.uint8)
    for line in range(1, 9):
        panel = with_text(panel, f"Scope {line}: CF-H190", 0.05, line / 10, 0.6)
    return np.hstack([panel, cv2.resize(frame, (width - width // 3, height))])


FAULTS = [
    ("blank", black),
    ("frozen", None),
    ("blank", white),
    ("blurred", blurred),
    ("blank", bars),
    ("blank", no_signal),
    ("blank", card),
]
PLANTED = [
    (reason, 1.3 + 4.28 * number, 3.3 + 4.28 * number) for number, (reason, _) in enumerate(FAULTS)
]
"""The reason, the start and the end of each stretch that `plant` puts into 30 seconds."""


def plant(source, path, surround=np.asarray):
    """Encodes a video of 25 frames a second anew, with the faults, a clock and a `surround`."""
    with av.open(str(source)) as reader, av.open(str(path), "w") as writer:
        stream = writer.add_stream("libx264", 25, {"crf": "26", "g": "20", "preset": "superfast"})
        stream.width = reader.streams.video[0].width
        stream.height = reader.streams.video[0].height
        for number, decoded in enumerate(reader.decode(video=0)):
            seconds = number / 25
            live = decoded.to_ndarray(format="rgb24")
            faults = [
                fault
                for (_, fault), (_, start, end) in zip(FAULTS, PLANTED, strict=True)
                if start <= seconds < end
            ]
            if not faults:
                shown = live
            elif faults[0]:
                shown = faults[0](live)
            image = with_clock(surround(shown), seconds)
            writer.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        writer.mux(stream.encode())
    return path
