"""Blank, frozen and blurred stretches, in generated and in real video."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from endostride.data.decoding import decode_source
from endostride.data.images import Packer, resize
from endostride.data.unusable import find_unusable
from endostride.formats.frames import EXCLUDED, FrameStore, StoredFrame, StoreInfo, write_frames
from endostride.formats.unusable import Stretch, reasons_at, shares_in_words
from support import planting
from support.planting import sharp_footage
from support.videos import store_of


def found(store):
    return [(each.reason, each.start, each.end) for each in find_unusable(store)]


def near(*stretches, within=0.15):
    return [
        (reason, pytest.approx(start, abs=within), pytest.approx(end, abs=within))
        for reason, start, end in stretches
    ]


def stored(video, path, size):
    write_frames(path, *decode_source(video, None, Packer(size, 90)))
    return FrameStore(path)


@pytest.mark.parametrize("size", [32, 64, 100, 224, 336])
def test_each_reason_is_found_at_any_size(tmp_path, size):
    frames = sharp_footage(0, 70)
    frames[10:20] = 0
    frames[30:40] = frames[30]
    frames[50:60] = [cv2.GaussianBlur(frame, (0, 0), 3) for frame in frames[50:60]]
    store = store_of(tmp_path / "store", [resize(frame, size) for frame in frames], fps=10)
    assert found(store) == near(("blank", 1, 2), ("frozen", 3, 4), ("blurred", 5, 6))


def test_a_held_blur_is_frozen_and_a_held_black_is_blank(tmp_path):
    frames = sharp_footage(0, 100)
    frames[25:75] = cv2.GaussianBlur(frames[25], (0, 0), 3)
    frames[75:] = 0
    assert found(store_of(tmp_path / "store", frames)) == near(("frozen", 1, 3), ("blank", 3, 4))


def test_a_live_view_in_a_corner_does_not_hide_a_held_picture(tmp_path):
    frames = sharp_footage(0, 50)
    held = np.repeat(frames[:1], 50, axis=0)
    held[:, -18:, :18] = frames[:, -18:, :18]
    assert found(store_of(tmp_path / "store", held)) == near(("frozen", 0, 2))


@pytest.mark.parametrize(("copies", "fps"), [(1, 25), (2, 50), (5, 25), (2, 2)])
def test_repeated_frames_are_not_frozen(tmp_path, copies, fps):
    frames = np.repeat(sharp_footage(0, 40), copies, axis=0)
    assert found(store_of(tmp_path / "store", frames, fps)) == []


def test_still_images_have_no_stretches(tmp_path):
    black = Packer(64, 90).pack(np.zeros((64, 64, 3), np.uint8))
    rows = (StoredFrame(number, number, *black, bytes(32 * 32)) for number in range(9))
    write_frames(tmp_path / "store", StoreInfo(64, 1, stills=True), rows)
    assert found(FrameStore(tmp_path / "store")) == []


@settings(max_examples=15)
@given(
    runs=st.lists(
        st.tuples(st.sampled_from(["live", "black", "excluded"]), st.integers(1, 30)),
        min_size=1,
        max_size=5,
    ),
    seed=st.integers(0, 9),
)
def test_stretches_follow_an_uneven_clock_and_avoid_excluded_frames(tmp_path_factory, runs, seed):
    kinds = np.repeat(*zip(*runs, strict=True))
    times = 7 + np.cumsum(np.random.default_rng(seed).uniform(0.03, 0.09, len(kinds)))
    packer = Packer(64, 90)
    rows = [
        StoredFrame(
            number,
            times[number],
            *(EXCLUDED if kind == "excluded" else packer.pack(frame * (kind == "live"))),
        )
        for number, (kind, frame) in enumerate(zip(kinds, sharp_footage(seed, 150), strict=False))
    ]
    path = tmp_path_factory.mktemp("uneven") / "store"
    write_frames(path, StoreInfo(64, 25), rows)

    stretches = find_unusable(FrameStore(path))
    reasons = reasons_at(stretches, times)
    assert all(each.start == times[each.first] for each in stretches)
    assert set(reasons[kinds == "excluded"]) <= {""}
    for time, reason in zip(times, reasons, strict=True):
        around = kinds[abs(times - time) < 0.5]
        if times[0] + 0.5 < time < times[-1] - 0.5 and set(around) == {"black"}:
            assert reason == "blank"
        if "black" not in around:
            assert reason == ""


def test_a_stretch_holds_its_start_but_not_its_end():
    stretch = Stretch("frozen", 1, 3, 0.5, 1.5)
    assert list(reasons_at([stretch], np.arange(4) / 2)) == ["", "frozen", "frozen", ""]


def test_shares_are_worded_in_the_order_of_the_reasons():
    assert shares_in_words({"blurred": 0.004, "blank": 0.126}) == "13 % blank, under 1 % blurred"


@pytest.mark.slow
def test_stretches_planted_in_real_video_are_found(reference, tmp_path):
    source = reference / "data/laparoscopy/video26.mp4"
    video = planting.plant(source, tmp_path / "planted.mp4", planting.in_a_circle)
    for size in (64, 224):
        assert found(stored(video, tmp_path / f"{size}", size)) == near(
            *planting.PLANTED, within=0.5
        )


@pytest.mark.slow
def test_untouched_clips_are_blank_or_frozen_only_where_they_truly_are(reference, tmp_path):
    """The recorder of video15 goes black, and the endoscopist of seq17 holds a picture."""
    videos = [*(reference / "data/polypgen/videos").glob("seq[12]?.mp4")]
    videos += [reference / f"data/laparoscopy/video{number}.mp4" for number in ("05", "15")]
    called = {}
    for video in videos:
        stretches = found(stored(video, tmp_path / video.stem, 224))
        if stretches := [each for each in stretches if each[0] != "blurred"]:
            called[video.stem] = stretches
    assert called == {"video15": near(("blank", 27.2, 32)), "seq17": near(("frozen", 5, 6.6))}
