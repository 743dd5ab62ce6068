"""Draws the frames of the phantom, the built-in data set of rendered colonoscopies.

The content (tube, folds, vessels, polyps) changes slowly, and the nuisance (shake, light, glare,
blur) quickly.
"""

from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np

from endostride.datasets.phantom import FPS, Scene

SIDE = 96
"""The width and height of a frame, in pixels."""
_MARGIN = 24
"""How far the lumen can wander from the middle, in pixels."""
_WALL_LENGTH = 1024
_WALL_GIRTH = 256
_SITE_COLOURS = ((214, 126, 108), (208, 134, 104))
_VESSEL_COLOUR = (168, 66, 66)
_GLARE_COLOUR = (255, 250, 245)
_ADENOMA_COLOUR = (206, 92, 86)
_HYPERPLASTIC_COLOUR = (228, 168, 146)
_SHADOW_RADII = 1.3
"""How far a polyp's shadow reaches from its centre."""


class _Look(NamedTuple):
    """How the wall of the colon looks in one phase."""

    tint: tuple[int, int, int]
    """What is added to the patient's colour, in RGB."""
    vessels: int
    folds: int
    corners: int
    """How many corners a fold has. With 0 it is round."""


_PHASE_LOOKS = (
    _Look(tint=(0, 10, -12), vessels=30, folds=30, corners=2),
    _Look(tint=(0, 0, 0), vessels=70, folds=42, corners=3),
    _Look(tint=(4, -4, 6), vessels=70, folds=20, corners=0),
    _Look(tint=(-8, -10, 0), vessels=220, folds=9, corners=1),
)


def write_video(images: Iterable[np.ndarray], side: int, path: Path) -> None:
    """Writes uint8 RGB `images` [side, side, 3] to `path` as an H.264 video."""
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
        self.scene = scene
        rng = np.random.default_rng(scene.seed)

        def wander(seconds: float) -> np.ndarray:
            return _smooth_noise(rng, scene.frames, seconds * FPS)

        self.travel = np.cumsum(8 + 8 * wander(4)) / FPS
        """[frames]: the way along the wall, in its pixels."""
        self.roll = 18 * wander(6)
        """[frames]: the turn around the wall, in its pixels."""
        self.shake = 1.5 * np.stack([wander(0.1), wander(0.1)], axis=1)
        """[frames, 2]: the quick part of `gaze`."""
        self.gaze = 8 * np.stack([wander(3), wander(3)], axis=1) + self.shake
        """[frames, 2]: the shift of the view in x and y, in pixels."""
        self.light = np.exp(0.16 * wander(0.2) + 0.10 * wander(5))
        """[frames]: the factor on the brightness."""
        self.blur = wander(0.15)
        self.glare = wander(0.1)
        self.bearings = rng.uniform(0, 2 * np.pi, len(scene.polyps))
        """[polyps]: the direction of each from the middle of the frame, in radians."""

    def polyp_circle(self, number: int, frame: int) -> tuple[float, float, float]:
        """Returns x, y and the radius in pixels of the scene's polyp with this index.

        A polyp grows and drifts outwards as the scope passes it.
        """
        polyp = self.scene.polyps[number]
        progress = (frame - polyp.frames.start) / len(polyp.frames)
        bearing = self.bearings[number] + self.roll[frame] / 40
        direction = np.array([np.cos(bearing), np.sin(bearing)])
        x, y = SIDE / 2 + (16 + 14 * progress) * direction - self.shake[frame]
        radius = (6 + 0.7 * polyp.size_mm) * (0.85 + 0.5 * progress)
        return float(x), float(y), radius


def render(scene: Scene) -> Iterator[np.ndarray]:
    """Yields the scene's frames, each uint8 RGB [SIDE, SIDE, 3]."""
    motion = Motion(scene)
    rng = np.random.default_rng([*scene.seed, 1])
    walls = _walls(rng, scene.site)
    angle, depth, falloff = _tube()
    corners = np.clip(np.rint(motion.gaze) + _MARGIN, 0, 2 * _MARGIN).astype(int)
    field_of_view = _field_of_view().astype(np.uint8)

    for frame, (left, top) in enumerate(corners):
        view = np.s_[top : top + SIDE, left : left + SIDE]
        wall = walls[scene.phase(frame)]
        around = angle[view] + float(motion.roll[frame])
        along = depth[view] + float(motion.travel[frame])
        image = cv2.remap(wall, around, along, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
        image = cv2.multiply(image, falloff[view], scale=1 / 255)
        for number, polyp in enumerate(scene.polyps):
            if frame in polyp.frames:
                _draw_polyp(image, *motion.polyp_circle(number, frame), polyp.adenoma)
        image = cv2.convertScaleAbs(image, alpha=motion.light[frame])
        _draw_glare(image, motion.glare[frame], rng)
        if motion.blur[frame] > 0.5:
            image = cv2.GaussianBlur(image, (7, 7), motion.blur[frame])
        yield cv2.bitwise_and(image, image, mask=field_of_view)


def _field_of_view() -> np.ndarray:
    """Returns bool [SIDE, SIDE]: the octagon outside which a frame is black."""
    x, y = np.abs(np.mgrid[:SIDE, :SIDE] - (SIDE - 1) / 2)
    return x + y < 0.82 * SIDE


def polyp_outline(left: float, top: float, radius: float) -> np.ndarray:
    """Returns bool [SIDE, SIDE]: the visible pixels that `_draw_polyp` covers by more than half."""
    y, x = np.ogrid[:SIDE, :SIDE]
    return (np.hypot(x - left, y - top) < radius - 0.5) & _field_of_view()


def _draw_glare(image: np.ndarray, strength: float, rng: np.random.Generator) -> None:
    """Draws up to four specular highlights into `image`."""
    for _ in range(int(np.clip(2 * strength, 0, 4))):
        centre = rng.integers(8, SIDE - 8, 2).tolist()
        axes = rng.integers(1, 4, 2).tolist()
        degrees = rng.uniform(0, 180)
        cv2.ellipse(image, centre, axes, degrees, 0, 360, _GLARE_COLOUR, cv2.FILLED)


def _smooth_noise(rng: np.random.Generator, frames: int, period: float) -> np.ndarray:
    """Returns noise [frames] of about unit variance, which changes over `period` frames."""
    knots = rng.normal(size=int(frames / period) + 2)
    position = np.arange(frames) / period
    index = position.astype(int)
    blend = (1 - np.cos(np.pi * (position % 1))) / 2
    return knots[index] * (1 - blend) + knots[index + 1] * blend


def _tube() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the angle, the depth and the light of each pixel of an oversized view down the tube.

    Angle and depth are the pixel's place on the unrolled wall. The light is uint8 RGB.
    """
    side = SIDE + 2 * _MARGIN
    y, x = np.mgrid[:side, :side].astype(np.float32) - (side - 1) / 2
    radius = np.hypot(x, y)
    angle = (np.arctan2(y, x) / (2 * np.pi) + 0.5) * _WALL_GIRTH
    depth = 4200 / (radius + 9)
    falloff = 255 * (0.08 + 0.92 * (1 - np.exp(-((radius / 24) ** 1.6))))
    return angle, depth, np.repeat(falloff[..., None], 3, axis=2).astype(np.uint8)


def _walls(rng: np.random.Generator, site: int) -> list[np.ndarray]:
    """Returns the unrolled wall of each phase, uint8 [length, girth, 3], in a patient's colour."""
    colour = np.array(_SITE_COLOURS[site]) + rng.normal(0, 5, 3)
    mottle = cv2.resize(rng.normal(size=(64, 16)), (_WALL_GIRTH, _WALL_LENGTH))
    mucosa = np.clip(colour * (1 + 0.04 * mottle[..., None]), 0, 255).astype(np.uint8)
    return [_wall(mucosa, look, rng) for look in _PHASE_LOOKS]


def _wall(mucosa: np.ndarray, look: _Look, rng: np.random.Generator) -> np.ndarray:
    """Returns a copy of `mucosa` with the tint, the vessels and the folds of one phase."""
    wall = cv2.add(mucosa, np.array([*look.tint, 0], float))
    for _ in range(look.vessels):
        heading = rng.uniform(0, 2 * np.pi) + np.cumsum(rng.normal(0, 0.45, 14))
        steps = 4 * np.stack([np.cos(heading), np.sin(heading)], axis=1)
        path = rng.uniform(0, (_WALL_GIRTH, _WALL_LENGTH)) + np.cumsum(steps, axis=0)
        cv2.polylines(wall, [path.astype(np.int32)], False, _VESSEL_COLOUR, 1, cv2.LINE_AA)
    shading = _shading(look.corners, look.folds + int(rng.integers(-3, 4)))
    return np.clip(wall * shading, 0, 255).astype(np.uint8)


@cache
def _shading(corners: int, folds: int) -> np.ndarray:
    """Returns float32 [length, girth, 3]: the light on a wall with so many folds."""
    along = np.arange(_WALL_LENGTH)[:, None]
    place_in_fold = (along * folds / _WALL_LENGTH + _lobes(corners)) % 1
    light = (0.68 + 0.4 * np.sqrt(place_in_fold)).astype(np.float32)
    return np.repeat(light[..., None], 3, axis=2)  # Broadcasting over three channels is slow.


@cache
def _lobes(corners: int) -> np.ndarray:
    """Returns [length, girth]: how far folds with so many corners reach along the wall."""
    along, around = np.ogrid[:_WALL_LENGTH, :_WALL_GIRTH]
    twist = 8 * np.pi * along / _WALL_LENGTH
    return 0.16 * np.sin(2 * np.pi * corners * around / _WALL_GIRTH + twist)


def _draw_polyp(image: np.ndarray, left: float, top: float, radius: float, adenoma: bool) -> None:
    """Draws a lit dome with its shadow, centred `left` and `top` pixels from the corner."""
    y, x = np.ogrid[:SIDE, :SIDE]
    across = (x - left) / radius
    down = (y - top) / radius
    distance = np.hypot(across, down)
    near = distance < _SHADOW_RADII
    across = np.broadcast_to(across, near.shape)[near]
    down = np.broadcast_to(down, near.shape)[near]
    distance = distance[near]
    dome = 0.62 + 0.45 * np.sqrt(np.clip(1 - distance**2, 0, 1)) - 0.1 * down
    if adenoma:
        dome *= 1 + 0.07 * np.sin(9 * across) * np.sin(9 * down)
    colour = np.array(_ADENOMA_COLOUR if adenoma else _HYPERPLASTIC_COLOUR)
    cover = np.clip((1 - distance) * radius, 0, 1)[:, None]
    shadow = np.clip(0.6 + 1.35 * (distance - 1), 0.6, 1)[:, None]
    blended = cover * dome[:, None] * colour + (1 - cover) * shadow * image[near]
    image[near] = np.clip(blended, 0, 255)
