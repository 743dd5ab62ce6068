"""Draws the phantom: slow content (tube, folds, vessels, polyps) under fast nuisance."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import av
import cv2
import numpy as np

from endostride.datasets.phantom import FPS, Scene

SIDE = 96
_MARGIN = 24
"""How far the lumen can wander from the middle, in pixels."""
_WALL_LENGTH, _WALL_GIRTH = 1024, 256
_SITE_COLOURS = ((214, 126, 108), (208, 134, 104))
# For each phase: its tint, its vessels, its folds, and the corners of a fold.
_PHASE_LOOKS = (
    ((0, 10, -12), 30, 30, 2),
    ((0, 0, 0), 70, 42, 3),
    ((4, -4, 6), 70, 20, 0),
    ((-8, -10, 0), 220, 9, 1),
)


def write_video(images: Iterable[np.ndarray], side: int, path: Path) -> None:
    with av.open(str(path.absolute()), "w", format="mp4") as container:
        options = {"preset": "ultrafast", "crf": "16", "threads": "1"}
        stream = container.add_stream("libx264", FPS, options)
        assert isinstance(stream, av.VideoStream)
        stream.width = stream.height = side
        for image in images:
            planes = cv2.cvtColor(image, cv2.COLOR_RGB2YUV_I420)
            frame = av.VideoFrame.from_ndarray(planes.astype(np.uint8, copy=False), "yuv420p")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


class Motion:
    """Where the scope is and looks in each frame, and how it lights the scene."""

    def __init__(self, scene: Scene) -> None:
        self.scene, rng = scene, np.random.default_rng(scene.seed)

        def wander(seconds: float) -> np.ndarray:
            return _smooth_noise(rng, scene.frames, seconds * FPS)

        self.travel = np.cumsum(8 + 8 * wander(4)) / FPS
        self.roll = 18 * wander(6)
        self.shake = 1.5 * np.stack([wander(0.1), wander(0.1)], axis=1)
        self.gaze = 8 * np.stack([wander(3), wander(3)], axis=1) + self.shake
        self.light = np.exp(0.16 * wander(0.2) + 0.10 * wander(5))
        self.blur, self.glare = wander(0.15), wander(0.1)
        self.bearings = rng.uniform(0, 2 * np.pi, len(scene.polyps))

    def polyp_circle(self, number: int, frame: int) -> tuple[float, float, float]:
        """x, y and radius in pixels. A polyp grows and drifts outwards as the scope passes it."""
        polyp = self.scene.polyps[number]
        progress = (frame - polyp.frames.start) / len(polyp.frames)
        bearing = self.bearings[number] + self.roll[frame] / 40
        direction = np.array([np.cos(bearing), np.sin(bearing)])
        x, y = SIDE / 2 + (16 + 14 * progress) * direction - self.shake[frame]
        return float(x), float(y), (6 + 0.7 * polyp.size_mm) * (0.85 + 0.5 * progress)


def render(scene: Scene) -> Iterator[np.ndarray]:
    """uint8 RGB frames [SIDE, SIDE, 3]."""
    motion, rng = Motion(scene), np.random.default_rng([*scene.seed, 1])
    walls = _walls(rng, scene.site)
    angle, depth, falloff = _tube()
    corners = np.clip(np.rint(motion.gaze) + _MARGIN, 0, 2 * _MARGIN).astype(int)
    x, y = np.abs(np.mgrid[:SIDE, :SIDE] - (SIDE - 1) / 2)
    field_of_view = (x + y < 0.82 * SIDE).astype(np.uint8)

    for frame, (left, top) in enumerate(corners):
        view, wall = np.s_[top : top + SIDE, left : left + SIDE], walls[scene.phase(frame)]
        around, along = (
            angle[view] + float(motion.roll[frame]),
            depth[view] + float(motion.travel[frame]),
        )
        image = cv2.remap(wall, around, along, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
        image = cv2.multiply(image, falloff[view], scale=1 / 255)
        for number, polyp in enumerate(scene.polyps):
            if frame in polyp.frames:
                _draw_polyp(image, *motion.polyp_circle(number, frame), polyp.adenoma)
        image = cv2.convertScaleAbs(image, alpha=motion.light[frame])
        for _ in range(int(np.clip(2 * motion.glare[frame], 0, 4))):
            spot, reach = rng.integers(8, SIDE - 8, 2).tolist(), rng.integers(1, 4, 2).tolist()
            cv2.ellipse(image, spot, reach, rng.uniform(0, 180), 0, 360, (255, 250, 245), -1)
        if motion.blur[frame] > 0.5:
            image = cv2.GaussianBlur(image, (7, 7), motion.blur[frame])
        yield cv2.bitwise_and(image, image, mask=field_of_view)


def _smooth_noise(rng: np.random.Generator, frames: int, period: float) -> np.ndarray:
    """[frames] of about unit variance, which change over `period` frames."""
    knots = rng.normal(size=int(frames / period) + 2)
    position = np.arange(frames) / period
    index, blend = position.astype(int), (1 - np.cos(np.pi * (position % 1))) / 2
    return knots[index] * (1 - blend) + knots[index + 1] * blend


def _tube() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each pixel of an oversized view down the tube: its place on the wall, and its light."""
    side = SIDE + 2 * _MARGIN
    y, x = np.mgrid[:side, :side].astype(np.float32) - (side - 1) / 2
    radius = np.hypot(x, y)
    angle = (np.arctan2(y, x) / (2 * np.pi) + 0.5) * _WALL_GIRTH
    falloff = 255 * (0.08 + 0.92 * (1 - np.exp(-((radius / 24) ** 1.6))))
    return angle, 4200 / (radius + 9), np.repeat(falloff[..., None], 3, axis=2).astype(np.uint8)


def _walls(rng: np.random.Generator, site: int) -> list[np.ndarray]:
    """The unrolled mucosa of each phase, uint8 [length, girth, 3], in this patient's colour."""
    colour = np.array(_SITE_COLOURS[site]) + rng.normal(0, 5, 3)
    mottle = cv2.resize(rng.normal(size=(64, 16)), (_WALL_GIRTH, _WALL_LENGTH))
    mucosa = np.clip(colour * (1 + 0.04 * mottle[..., None]), 0, 255).astype(np.uint8)
    along, around = np.ogrid[:_WALL_LENGTH, :_WALL_GIRTH]
    walls = []
    for tint, vessels, folds, corners in _PHASE_LOOKS:
        wall = cv2.add(mucosa, np.array([*tint, 0], float))
        for _ in range(vessels):
            heading = rng.uniform(0, 2 * np.pi) + np.cumsum(rng.normal(0, 0.45, 14))
            steps = 4 * np.stack([np.cos(heading), np.sin(heading)], axis=1)
            path = rng.uniform(0, (_WALL_GIRTH, _WALL_LENGTH)) + np.cumsum(steps, axis=0)
            cv2.polylines(wall, [path.astype(np.int32)], False, (168, 66, 66), 1, cv2.LINE_AA)
        twist = 8 * np.pi * along / _WALL_LENGTH
        lobes = 0.16 * np.sin(2 * np.pi * corners * around / _WALL_GIRTH + twist)
        fold = (along * (folds + rng.integers(-3, 4)) / _WALL_LENGTH + lobes) % 1
        shading = (0.68 + 0.4 * np.sqrt(fold)).astype(np.float32)
        walls.append(np.clip(wall * shading[..., None], 0, 255).astype(np.uint8))
    return walls


def _draw_polyp(image: np.ndarray, left: float, top: float, radius: float, adenoma: bool) -> None:
    """A lit dome centred `left` and `top` pixels from the corner, with its shadow."""
    y, x = np.ogrid[:SIDE, :SIDE]
    across, down = (x - left) / radius, (y - top) / radius
    distance = np.hypot(across, down)
    near = distance < 1.3
    across, down = (np.broadcast_to(axis, near.shape)[near] for axis in (across, down))
    distance = distance[near]
    dome = 0.62 + 0.45 * np.sqrt(np.clip(1 - distance**2, 0, 1)) - 0.1 * down
    if adenoma:
        dome *= 1 + 0.07 * np.sin(9 * across) * np.sin(9 * down)
    colour = np.array((206, 92, 86) if adenoma else (228, 168, 146))
    cover = np.clip((1 - distance) * radius, 0, 1)[:, None]
    shadow = np.clip(0.6 + 1.35 * (distance - 1), 0.6, 1)[:, None]
    blended = cover * dome[:, None] * colour + (1 - cover) * shadow * image[near]
    image[near] = np.clip(blended, 0, 255)
