"""Generated recordings, read by us and by FFmpeg's command. ENDOSTRIDE_RECORDINGS says how many."""

import os
import re
import struct
import subprocess
from random import Random

import numpy as np
import pytest

from endostride.data.video_files import video_frames
from support.videos import footage, numbered

WIDTH, HEIGHT, FRAMES = 96, 64, 60
CODECS = {
    "mp4": ("libx264", "libx265", "mpeg4"),
    "mov": ("libx264", "mjpeg", "prores"),
    "mkv": ("libx264", "libx265", "mpeg2video", "ffv1"),
    "ts": ("libx264", "libx265", "mpeg2video"),
    "avi": ("libx264", "mpeg4", "mjpeg"),
    "mpg": ("mpeg2video",),
    "wmv": ("wmv2",),
    "webm": ("libvpx",),
    "h264": ("libx264",),
    "m2v": ("mpeg2video",),
}
BARE = ("h264", "m2v")
MATRICES = [(a, 0, 0, d) for a in (1, -1) for d in (1, -1)]
MATRICES += [(0, b, c, 0) for b in (1, -1) for c in (1, -1)]


def ffmpeg(*arguments, given=None):
    done = subprocess.run(
        ["ffmpeg", "-y", "-nostdin", *map(str, arguments)], input=given, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()[-2000:]
    return done


def recording(folder, seed):
    rng, frames = Random(seed), footage(seed, FRAMES, WIDTH)[:, :HEIGHT].copy()
    for number, frame in enumerate(frames):
        frame[:16] = numbered(number, 16, WIDTH)
    kind = list(CODECS)[seed % len(CODECS)]
    codec, rate, path = (
        rng.choice(CODECS[kind]),
        rng.choice(["25", "30000/1001", "50"]),
        folder / f"v.{kind}",
    )
    late = 0 if kind == "avi" else rng.choice([0, 0, 0.5, 2])
    command = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", f"{WIDTH}x{HEIGHT}", "-framerate", rate]
    if sound := kind not in BARE and rng.choice([0, 1, 7]):
        command = ["-f", "lavfi", "-i", f"sine=d={sound}:r=48000", "-itsoffset", late, *command]
    group, open_groups = rng.choice([1, 12, 25]), rng.randrange(2)
    command += ["-i", "-", "-fps_mode", "passthrough", "-c:v", codec, "-b:v", "1M"]
    command += ["-g", group] if codec != "ffv1" else []
    command += ["-bf", rng.choice([0, 2])] if codec in ("libx264", "mpeg4", "mpeg2video") else []
    command += {
        "libx264": ["-pix_fmt", "yuv420p", "-x264-params", f"open-gop={open_groups}"],
        "libx265": ["-pix_fmt", "yuv420p", "-x265-params", f"open-gop={open_groups}:pools=none"],
    }.get(codec, [])
    command += ["-output_ts_offset", rng.choice([0, 100])] if kind in ("ts", "mkv") else []
    ffmpeg(*command, path, given=frames.tobytes())
    if kind not in (*BARE, "avi") and (cut := rng.choice([None, "start", "end"])):
        where = (
            ["-ss", bool(sound) * late + 0.6, "-i", path]
            if cut == "start"
            else ["-i", path, "-frames:v", 41]
        )
        ffmpeg(*where, "-c", "copy", path := folder / f"cut.{kind}")
    if kind in ("mp4", "mov"):
        turn(path, rng.choice(MATRICES))
    return path


def turn(path, matrix):
    """The picture's track is the first, and its header has the display matrix."""
    content, (a, b, c, d) = bytearray(path.read_bytes()), (each << 16 for each in matrix)
    at = content.index(b"tkhd", content.rindex(b"moov")) + 44
    content[at : at + 20] = struct.pack(">5i", a, b, 0, c, d)
    path.write_bytes(content)


REPEATED_STAMPS, HIDDEN_FIRST_FRAME = (65, 75, 95), 131
SEEDS = {
    *range(int(os.environ.get("ENDOSTRIDE_RECORDINGS", 30))),
    *REPEATED_STAMPS,
    HIDDEN_FIRST_FRAME,
}


@pytest.mark.parametrize("seed", sorted(SEEDS))
def test_frames_and_times_are_ffmpegs(tmp_path, need, seed):
    need("ffmpeg")
    path = recording(tmp_path, seed)
    options = ["-an", "-vf", "showinfo", "-fps_mode", "passthrough", "-pix_fmt", "rgb24"]
    done = ffmpeg("-i", path, *options, "-f", "rawvideo", "-")
    shown = re.findall(r"pts_time:(\S+).*? s:(\d+)x(\d+)", done.stderr.decode())
    times, (width, height) = np.array([float(each[0]) for each in shown]), map(int, shown[0][1:])
    theirs = np.frombuffer(done.stdout, np.uint8).reshape(-1, height, width, 3)
    if path.suffix == ".mov":  # FFmpeg 5 also shows the MJPEG frames that an edit list hides.
        theirs, times = theirs[times >= 0], times[times >= 0]
    ours = list(video_frames(path, None, 1 + seed % 3))
    pictures = np.stack([frame.full_size() for frame in ours])
    assert pictures.shape == theirs.shape
    assert np.abs(pictures - theirs.astype(int)).mean(axis=(1, 2, 3)).max() < 3
    stored, period = np.array([frame.time for frame in ours]), np.median(np.diff(times))
    # Ours always increase. So where FFmpeg repeats a time, that frame and the next may differ.
    repeats = np.flatnonzero(np.diff(times) == 0) + 1
    slack = period * np.isin(np.arange(len(times)), [*repeats, *repeats + 1])
    assert (np.abs(stored - stored[0] - (times - times[0])) < slack + 2.1e-3).all()
    assert np.diff(stored).min() > 0.4 * period
