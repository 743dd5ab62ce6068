"""The clock and the colours of a recording, against FFmpeg's command."""

import re
import subprocess

import cv2
import numpy as np
import pytest
import simplejpeg

from endostride.config.picture import Picture
from endostride.config.reading import Reading, with_cells
from endostride.data.decoding import decode_source, estimate_length, estimate_times, shown_images
from endostride.data.images import Packer
from endostride.errors import StudyError
from support.recordings import ffmpeg, late_video
from support.videos import footage, write_video

RED = (200, 60, 70)


def stored(path, fps=None, picture=Picture(), reading=None):  # noqa: B008
    info, frames = decode_source(path, fps, Packer(32, 95), picture, reading=reading)
    return list(frames), info.warnings


@pytest.fixture(autouse=True)
def _ffmpeg(need):
    need("ffmpeg")


@pytest.mark.parametrize("kind", ["mp4", "mkv", "ts"])
def test_a_late_picture_has_ffmpegs_times(here, kind):
    path = late_video(here / f"late.{kind}", footage(0, 20), seconds=2)
    command = ["ffmpeg", "-i", path, "-vf", "showinfo", "-f", "null", "-"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    theirs = list(map(float, re.findall(r"pts_time:(\S+)", log)))
    frames, warnings = stored(path)
    assert theirs[0] == pytest.approx(2, abs=0.1) and not warnings
    assert [frame.time for frame in frames] == pytest.approx(theirs, abs=2e-3)
    assert estimate_times(path, None)[0] == pytest.approx(theirs, abs=2e-3)


@pytest.mark.parametrize("fps", [None, 25])
def test_an_exclusion_hides_what_a_player_shows_then(here, fps):
    pictures = footage(0, 40)
    pictures[10:20] = 255
    path = late_video(here / "late.mkv", pictures, seconds=2)
    on_a_player = Picture(exclude=((2.38, 2.78),))
    frames, _ = stored(path, fps, on_a_player)
    assert [frame.frame for frame in frames if not frame.jpeg] == list(range(10, 20))
    assert max(image.mean() for *_, image in shown_images(path, fps, on_a_player, 40)) < 200

    from_the_picture = Picture(exclude=((0.38, 0.78),))
    frames, _ = stored(path, fps, from_the_picture, Reading(times_from="first_picture"))
    assert [frame.frame for frame in frames if not frame.jpeg] == list(range(10, 20))
    with pytest.raises(StudyError, match=r"starts at 2\.0\d s.*times_from: first_picture"):
        stored(path, fps, from_the_picture)


def test_the_padding_of_a_sound_track_does_not_move_the_clock(here):
    frames, _ = stored(late_video(here / "v.mkv", footage(0, 5), seconds=0.02))
    assert frames[0].time == 0


@pytest.mark.parametrize(
    ("size", "true_matrix", "tag", "reading"),
    [
        ("1280x720", "bt709", None, Reading()),
        ("720x576", "bt601", None, Reading()),
        ("1280x720", "bt601", "smpte170m", Reading()),
        ("1280x720", "bt601", None, Reading(colour_matrix="BT.601")),
        ("720x576", "bt709", None, Reading(colour_matrix="709")),
        ("1280x720", "bt709", "bt709", Reading(colour_matrix="bt601")),
        ("1280x720", "bt601", "bt709", with_cells(Reading(), {"colour_matrix": "bt601"})),
    ],
)
def test_a_colour_comes_back_as_it_was_filmed(here, size, true_matrix, tag, reading):
    source = f"color=0x{bytes(RED).hex()}:s={size}:d=0.04,format=rgb24"
    encoding = ["-vf", f"scale=out_color_matrix={true_matrix}", "-pix_fmt", "yuv420p"]
    tagging = ["-colorspace", tag or "unknown", "-preset", "ultrafast"]
    ffmpeg("-f", "lavfi", "-i", source, *encoding, *tagging, "v.mp4")
    frames, warnings = stored(here / "v.mp4", reading=reading)
    *_, whole = next(shown_images(here / "v.mp4", None, Picture(), 1, reading))
    assert not warnings
    for image in (simplejpeg.decode_jpeg(frames[0].jpeg), whole):
        assert np.abs(image[9, 9].astype(int) - RED).max() <= 4


@pytest.mark.parametrize("kind", ["jpg", "png", "bmp", "webp"])
@pytest.mark.parametrize("side", [8, 300])
def test_a_still_image_is_one_frame(here, kind, side):
    cv2.imwrite(f"still.{kind}", footage(0, 1, side)[0])
    assert estimate_length(here / f"still.{kind}", None)[0] == 1
    assert len(stored(here / f"still.{kind}")[0]) == 1


def test_a_recording_without_a_length_is_counted(here):
    ffmpeg("-i", write_video(here / "v.mp4", footage(0, 30)), "-c", "copy", "-live", "1", "v.mkv")
    assert estimate_length(here / "v.mkv", None)[0] == 30
