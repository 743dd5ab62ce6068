"""Draws the phantom: slow content (tube, folds, vessels, polyps) under fast nuisance."""

from collections.abc import Iterator
from pathlib import Path

import av
import cv2
import numpy as np

from endostride.datasets.phantom import FPS, Polyp, Scene

SIDE = 96
_MARGIN = 24
"""How far the lumen can wander from the middle, in pixels."""
_WALL_LENGTH, _WALL_GIRTH = 1024, 256
_SITE_COLOURS = ((214, 126, 108), (208, 134, 104))


def write_video(scene: Scene, path: Path) -> None:
    with av.open(str(path.absolute()), "w") as container:
        options = {"preset": "ultrafast", "crf": "16", "threads": "1"}
        stream = container.add_stream("libx264", FPS, options)
        assert isinstance(stream, av.VideoStream)
        stream.width = stream.height = SIDE
        for image in render(scene):
            planes = cv2.cvtColor(image, cv2.COLOR_RGB2YUV_I420)
            frame = av.VideoFrame.from_ndarray(planes.astype(np.uint8, copy=False), "yuv420p")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def render(scene: Scene) -> Iterator[np.ndarray]:
    """uint8 RGB frames [SIDE, SIDE, 3]."""
    rng = np.random.default_rng(scene.seed)

    def wander(seconds: float) -> np.ndarray:
        return _smooth_noise(rng, scene.frames, seconds * FPS)

    wall = _wall(rng, scene.site)
    angle, depth, falloff = _tube()
    travel = np.cumsum(8 + 8 * wander(4)) / FPS
    roll = 18 * wander(6)
    shake = np.stack([wander(0.1), wander(0.1)], axis=1)
    gaze = 8 * np.stack([wander(3), wander(3)], axis=1) + 1.5 * shake
    corners = np.clip(np.rint(gaze) + _MARGIN, 0, 2 * _MARGIN).astype(int)
    light = np.exp(0.16 * wander(0.2) + 0.10 * wander(5))
    blur, glare = wander(0.15), wander(0.1)
    bearings = rng.uniform(0, 2 * np.pi, len(scene.polyps))
    x, y = np.abs(np.mgrid[:SIDE, :SIDE] - (SIDE - 1) / 2)
    field_of_view = (x + y < 0.82 * SIDE).astype(np.uint8)

    for frame, (left, top) in enumerate(corners):
        view = np.s_[top : top + SIDE, left : left + SIDE]
        around, along = angle[view] + float(roll[frame]), depth[view] + float(travel[frame])
        image = cv2.remap(wall, around, along, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
        image = cv2.multiply(image, falloff[view], scale=1 / 255)
        for polyp, bearing in zip(scene.polyps, bearings, strict=True):
            if frame in polyp.frames:
                _draw_polyp(image, polyp, frame, bearing + roll[frame] / 40, shake[frame])
        image = cv2.convertScaleAbs(image, alpha=light[frame])
        for _ in range(int(np.clip(2 * glare[frame], 0, 4))):
            spot, reach = rng.integers(8, SIDE - 8, 2).tolist(), rng.integers(1, 4, 2).tolist()
            cv2.ellipse(image, spot, reach, rng.uniform(0, 180), 0, 360, (255, 250, 245), -1)
        if blur[frame] > 0.5:
            image = cv2.GaussianBlur(image, (7, 7), blur[frame])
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


def _wall(rng: np.random.Generator, site: int) -> np.ndarray:
    """The unrolled mucosa, uint8 [length, girth, 3], in this patient's own colour."""
    colour = np.array(_SITE_COLOURS[site]) + rng.normal(0, 5, 3)
    mottle = cv2.resize(rng.normal(size=(64, 16)), (_WALL_GIRTH, _WALL_LENGTH))
    wall = np.clip(colour * (1 + 0.04 * mottle[..., None]), 0, 255).astype(np.uint8)
    for _ in range(70):
        heading = rng.uniform(0, 2 * np.pi) + np.cumsum(rng.normal(0, 0.45, 14))
        steps = 4 * np.stack([np.cos(heading), np.sin(heading)], axis=1)
        path = rng.uniform(0, (_WALL_GIRTH, _WALL_LENGTH)) + np.cumsum(steps, axis=0)
        cv2.polylines(wall, [path.astype(np.int32)], False, (168, 66, 66), 1, cv2.LINE_AA)
    along, around = np.mgrid[:_WALL_LENGTH, :_WALL_GIRTH]
    lobes = 0.12 * np.sin(6 * np.pi * around / _WALL_GIRTH + 8 * np.pi * along / _WALL_LENGTH)
    fold = (along * rng.integers(18, 26) / _WALL_LENGTH + lobes) % 1
    shading = 0.68 + 0.4 * np.sqrt(fold)
    return np.clip(wall * shading[..., None], 0, 255).astype(np.uint8)


def _draw_polyp(
    image: np.ndarray, polyp: Polyp, frame: int, bearing: float, shake: np.ndarray
) -> None:
    """A lit dome that grows and drifts outwards as the scope passes it."""
    progress = (frame - polyp.frames.start) / len(polyp.frames)
    radius = (6 + 0.7 * polyp.size_mm) * (0.85 + 0.5 * progress)
    direction = np.array([np.cos(bearing), np.sin(bearing)])
    centre = SIDE / 2 + (16 + 14 * progress) * direction - 1.5 * shake
    y, x = np.ogrid[:SIDE, :SIDE]
    across, down = (x - centre[0]) / radius, (y - centre[1]) / radius
    distance = np.hypot(across, down)
    near = distance < 1.3
    across, down = (np.broadcast_to(axis, near.shape)[near] for axis in (across, down))
    distance = distance[near]
    dome = 0.62 + 0.45 * np.sqrt(np.clip(1 - distance**2, 0, 1)) - 0.1 * down
    if polyp.adenoma:
        dome *= 1 + 0.07 * np.sin(9 * across) * np.sin(9 * down)
    colour = np.array((206, 92, 86) if polyp.adenoma else (228, 168, 146))
    cover = np.clip((1 - distance) * radius, 0, 1)[:, None]
    shadow = np.clip(0.6 + 1.35 * (distance - 1), 0.6, 1)[:, None]
    blended = cover * dome[:, None] * colour + (1 - cover) * shadow * image[near]
    image[near] = np.clip(blended, 0, 255)
