import cv2
import numpy as np
import pytest

from endostride.data.decoding import decode_source
from endostride.data.images import Packer
from endostride.data.sequence import StoredFrames
from endostride.errors import StudyError
from endostride.formats import versions
from endostride.formats.frames import FrameStore, write_frames
from support.videos import footage, numbered, numbers_in, store_of, write_video

NUMBERED = [numbered(number) for number in range(120)]


def extracted(source, fps=None, threads=2):
    target = source.with_name("store.arrow")
    write_frames(target, *decode_source(source, fps, Packer(64, 90, threads)))
    return FrameStore(target)


def all_numbers(store):
    return numbers_in(store.decode(range(len(store))))


@pytest.mark.parametrize(
    ("name", "codec", "pix_fmt"),
    [
        ("v.mp4", "libx264", "yuv420p"),
        ("v.mkv", "libx264", "yuv420p10le"),
        ("v.mov", "libx264", "gray"),
        ("v.ts", "libx264", "yuv420p"),
        ("v.avi", "mjpeg", "yuvj420p"),
        ("b-frames.avi", "libx264", "yuv420p"),
        ("v.wmv", "wmv2", "yuv420p"),
        ("10:30 é.mpg", "mpeg2video", "yuv420p"),
    ],
)
def test_every_container_gives_the_right_frame_at_the_right_time(tmp_path, name, codec, pix_fmt):
    store = extracted(write_video(tmp_path / name, NUMBERED, codec, pix_fmt=pix_fmt))
    assert all_numbers(store) == list(range(120))
    np.testing.assert_allclose(store.times, np.arange(120) / 25, atol=1e-3)


def test_a_variable_frame_rate_keeps_its_times(tmp_path):
    milliseconds = np.cumsum([0, *np.random.default_rng(0).choice([20, 40, 130], 119)])
    store = extracted(write_video(tmp_path / "v.mp4", NUMBERED, milliseconds=milliseconds))
    assert all_numbers(store) == list(range(120))
    np.testing.assert_allclose(store.times, milliseconds / 1000, atol=1e-6)


@pytest.mark.parametrize("name", ["v.mkv", "v.mp4", "v.avi"])
def test_a_truncated_video_is_named_and_leaves_no_store(tmp_path, name):
    path = write_video(tmp_path / name, footage(0, 200))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(StudyError, match=f"{name} (is damaged at frame [1-9]|cannot be opened)"):
        extracted(path)
    assert list(tmp_path.iterdir()) == [path]


def write_folder(folder, numbers):
    folder.mkdir()
    for number in numbers:
        suffix = (".jpg", ".PNG", ".JPEG", ".bmp")[number % 4]
        cv2.imwrite(str(folder / f"Frame{number}{suffix}"), numbered(number, 301, 403))
    for stray in (".DS_Store", "._Frame1.jpg", "notes.txt"):
        (folder / stray).write_text("not a frame")
    return folder


def test_a_folder_is_read_in_numeric_order(tmp_path):
    store = extracted(write_folder(tmp_path / "f", range(1, 25)), fps=10)
    assert all_numbers(store) == list(range(1, 25))
    assert (store.fps, list(store.info.warnings)) == (pytest.approx(10), [])


def test_a_gap_in_a_folder_and_an_assumed_rate_are_reported(tmp_path):
    gap, rate = extracted(write_folder(tmp_path / "f", [1, 2, 3, 8])).info.warnings
    assert "Frame3.bmp is followed by Frame8.jpg" in gap
    assert "30 frames a second are assumed" in rate


def test_a_broken_image_is_named(tmp_path):
    broken = write_folder(tmp_path / "f", range(6)) / "Frame4.jpg"
    broken.write_bytes(broken.read_bytes()[:900])
    with pytest.raises(StudyError, match=r"Frame4\.jpg cannot be decoded"):
        extracted(broken.parent)


def test_the_store_spans_batches_and_reads_as_a_pims_sequence(tmp_path):
    frames = [numbered(number % 256, 32, 32) for number in range(2100)]
    store = store_of(tmp_path / "v.arrow", frames)
    np.testing.assert_allclose(store.brightness, np.mean(frames, axis=(1, 2, 3)) / 255, atol=1e-6)
    sequence = StoredFrames(store.path)[1020:2100:515]
    assert numbers_in(np.stack(list(sequence))) == [1020 % 256, 1535 % 256, 2050 % 256]
    assert sequence[1].metadata["time"] == 1535 / 25


def test_a_newer_format_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(versions.VERSIONS, "frames", 99)
        store_of(tmp_path / "v.arrow", footage(0, 2))
    with pytest.raises(StudyError, match=r"format version 99.*Upgrade"):
        FrameStore(tmp_path / "v.arrow")


def test_a_title_that_is_not_utf8_does_not_matter(tmp_path):
    path = write_video(tmp_path / "v.mkv", [numbered(number) for number in range(3)])
    assert b"Lavf" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"Lavf", "Sévé".encode("latin-1")))
    assert len(list(decode_source(path, None, Packer(32, 90))[1])) == 3
