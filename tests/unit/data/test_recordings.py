"""Hospital recordings: panels, excluded times, rotation and interlacing."""

import subprocess
import sys
from fractions import Fraction

import av
import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from endostride.config.picture import Picture
from endostride.data.decoding import decode_source, source_images
from endostride.data.images import Packer
from endostride.data.redaction import find_crop
from endostride.data.sampling import ClipSampler
from endostride.errors import StudyError
from endostride.formats.frames import FrameStore, write_frames
from endostride.jobs import paths
from support import outputs
from support.studies import ALL_RULES, planned, run_jobs, small, write_sheet_study
from support.videos import footage, numbered, numbers_in, write_video


def stored(source, **picture):
    path = source.with_name("store.arrow")
    write_frames(path, *decode_source(source, None, Packer(64, 95), Picture(**picture)))
    return FrameStore(path).decode(range(len(FrameStore(path))))


def on_a_recorder(pictures):
    """The picture at (100, 10) to (228, 138). The panel is pure blue, with a running clock."""
    for number, picture in enumerate(pictures):
        screen = np.zeros((150, 240, 3), np.uint8)
        screen[:, :90] = (0, 0, 255)
        cv2.putText(
            screen,
            f"{number * 7919 % 10**5:05d}",
            (5, 60),
            cv2.FONT_HERSHEY_PLAIN,
            1,
            (255, 255, 255),
        )
        screen[10:138, 100:228] = cv2.resize(picture, (128, 128)) * (1, 1, 0)
        yield screen


@pytest.mark.parametrize(
    "picture", [{"crop": "auto"}, {"crop": "100,10,228,138"}, {"mask": "0 0 50 150; 50 0 94 150"}]
)
def test_no_pixel_of_the_panel_is_stored(tmp_path, picture):
    video = write_video(tmp_path / "v.mp4", list(on_a_recorder(footage(0, 60))))
    assert stored(video)[..., 2].max() > 240
    assert stored(video, **picture)[..., 2].max() < 110
    assert (
        max(
            image[..., 2].max()
            for *_, image in source_images(video, None, {0, 30}, Picture(**picture))
        )
        < 110
    )
    if "crop" in picture:
        assert (
            np.abs(stored(video, **picture)[..., :2] - footage(0, 60)[..., :2].astype(int)).mean()
            < 6
        )


def test_the_crop_is_found_around_real_video(reference, tmp_path):
    with av.open(reference / "data/polypgen/videos/seq16.mp4") as container:
        frames = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    x1, y1, x2, y2 = find_crop(list(on_a_recorder(frames)), tmp_path)
    assert x1 >= 98 and y1 >= 8 and x2 <= 230 and y2 <= 140
    assert (x2 - x1) * (y2 - y1) > 0.7 * 128**2


@pytest.mark.parametrize(
    ("picture", "message"),
    [
        ({"crop": "0 0 99 64"}, "has 96 x 64 pixels"),
        ({"crop": "auto"}, "No moving picture"),
        ({"exclude": [(60, 70)]}, "ends at 0.36 s"),
    ],
)
def test_a_crop_or_range_that_cannot_apply_is_an_error(tmp_path, picture, message):
    with pytest.raises(StudyError, match=message):
        stored(write_video(tmp_path / "v.mp4", [numbered(5)] * 10), **picture)


@pytest.mark.slow
def test_excluded_times_are_not_stored_trained_on_or_scored(here):
    write_sheet_study(here)
    header, *rows = (here / "videos.csv").read_text().splitlines()
    (here / "videos.csv").write_text(
        "\n".join([header + ",exclude", *(row + ",0.4-00:00.48; 1.52-end" for row in rows)])
    )
    plan = planned(small())
    run_jobs(plan, *ALL_RULES, "write_contact_sheets")
    store, gone = FrameStore(plan.data[0].videos[0].store), {10, 11, 38, 39}
    assert {n for n in range(40) if not store.decode([n]).any()} == gone
    sampler = ClipSampler([store], frames=4, size=32, stride=3, seed=0)
    assert {sampler.locate(step, 0)[1].start for step in range(300)} == {0, *range(12, 29)}
    for path in set(pd.read_csv(outputs.METRICS)["predictions"].dropna()):
        assert not any(
            gone & set(range(c.start, c.end + 1)) for c in pd.read_parquet(path).itertuples()
        )
    assert ", excluded" in paths.CONTACT_SHEETS.read_text()


def encode(path, frames, prepare, codec="libx264", options=None, pix_fmt="yuv420p"):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 25, options or {})
        (stream.height, stream.width), stream.pix_fmt = frames[0].shape[:2], pix_fmt
        prepare(container, stream)
        for image in frames:
            container.mux(
                stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24"))
            )
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_rotated_video_is_stored_and_cropped_upright(tmp_path, turns):
    lying = [np.rot90(numbered(number), -turns) for number in range(30)]
    video = encode(
        tmp_path / "v.mp4", lying, lambda _, stream: stream.set_display_rotation(90 * turns)
    )
    assert (
        numbers_in(stored(video)) == numbers_in(stored(video, crop="0 8 96 40")) == list(range(30))
    )


def test_an_interlaced_frame_keeps_one_moment(tmp_path):
    woven = [numbered(number) for number in range(30)]
    for number, frame in enumerate(woven):
        frame[1::2] = numbered(255 - number)[1::2]
    video = encode(
        tmp_path / "v.ts", woven, lambda *_: None, options={"flags": "+ildct+ilme", "crf": "10"}
    )
    assert (
        np.abs(stored(video) - np.array([numbered(n, 64, 64) for n in range(30)], int)).mean() < 5
    )


def test_odd_sizes_and_an_audio_track_that_runs_longer(tmp_path):
    def add_sound(container, _):
        sound = container.add_stream("aac", 8000, layout="mono")
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 40_000), np.float32), "fltp", "mono")
        silence.sample_rate, silence.pts, silence.time_base = 8000, 0, Fraction(1, 8000)
        container.mux([*sound.encode(silence), *sound.encode()])

    video = encode(
        tmp_path / "v.mkv", [numbered(n, 71, 95) for n in range(30)], add_sound, pix_fmt="yuv444p"
    )
    assert numbers_in(stored(video)) == list(range(30))


def test_a_frame_past_the_size_limit_is_refused(tmp_path):
    (tmp_path / "f").mkdir()
    Image.new("1", (20_000, 20_000)).save(tmp_path / "f/0.png")
    with pytest.raises(StudyError, match="20000 x 20000 pixels, and the limit is 8192"):
        stored(tmp_path / "f")


def test_init_lists_videos_and_frame_folders_and_overwrites_nothing(tmp_path):
    videos = tmp_path / "Vidéos 2025"
    for name in ("a/clip.MP4", "b/clip.mkv", "=x.avi", "frames/notes.txt"):
        (videos / name).parent.mkdir(parents=True, exist_ok=True)
        write_video(videos / name, footage(len(name) + ord(name[0]))) if "notes" not in name else (
            videos / name
        ).touch()
    for number, frame in enumerate(footage(9)):
        cv2.imwrite(str(videos / f"frames/{number}.png"), frame)

    def command(*arguments):
        return subprocess.run(
            [sys.executable, "-m", "endostride", *arguments], capture_output=True, text=True
        )

    assert command("init", tmp_path / "s", "--videos", videos).returncode == 0
    assert pd.read_csv(tmp_path / "s/videos.csv")["video"].tolist() == [
        "x",
        "./a/clip.MP4",
        "./b/clip.mkv",
        "frames",
    ]
    assert "No problems found" in command("check", "-d", tmp_path / "s").stdout
    assert "already has study.yaml" in command("init", tmp_path / "s").stderr
