"""Recordings and images that are whole but unusual, and ones that are damaged."""

import av
import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from endostride.cli import main
from endostride.config.picture import Picture
from endostride.data.decoding import decode_source, estimate_length
from endostride.data.folders import in_frame_order
from endostride.data.image_series import ImageSeries
from endostride.data.images import Packer
from endostride.errors import StudyError
from endostride.formats.frames import FrameStore, StoredFrame, StoreInfo, write_frames
from endostride.upgrade.misread_frames import misreading
from support.videos import footage, numbered, write_video

STRIP = Picture(mask=((0, 0, 160, 24),))


@pytest.fixture
def inputs(reference):
    return reference / "faults/inputs"


@pytest.fixture
def read(tmp_path):
    def stored(source, fps=None, picture=Picture(), threads=2):  # noqa: B008
        write_frames(
            tmp_path / "s.arrow", *decode_source(source, fps, Packer(64, 95, threads), picture)
        )
        return FrameStore(tmp_path / "s.arrow")

    return stored


def numbers(store):
    """Each picture has its number in the strip along its top."""
    bits = store.decode(range(len(store)))[:, 8, 4::8].mean(axis=2) > 128
    return (bits << np.arange(8)).sum(axis=1).tolist()


@pytest.mark.parametrize(
    ("file", "pictures", "warning"),
    [
        ("avi-not-coded-frames/nvop.avi", [*range(20), *range(40, 75)], "the mean is 18.2"),
        ("cover-art-first/cover_first.mp4", range(75), None),
        ("open-gop-cut/cut_opengop.mp4", range(38, 100), None),
        ("open-gop-cut/cut_opengop.mkv", range(25, 100), None),
        ("open-gop-cut/midgop_hevc.ts", range(25, 100), None),
        ("picture-starts-after-sound/late2.mp4", range(75), None),
        ("picture-starts-after-sound/late2.mkv", range(75), None),
        ("picture-starts-after-sound/late2.wmv", range(75), None),
        ("ts-clock-jump/joined_jump.ts", range(100), "clock jumps 1 time(s), first at 1.96 s"),
        ("wmv-sound-runs-longer/longaudio.wmv", range(75), None),
        ("mask-after-size-change/sizechange.ts", range(100), None),
    ],
)
def test_each_picture_is_at_its_time(inputs, read, file, pictures, warning):
    store = read(inputs / file)
    if "sizechange" not in file:
        assert numbers(store) == list(pictures)
    elapsed = store.times - store.times[0]
    np.testing.assert_allclose(elapsed, (np.array(pictures) - pictures[0]) / 25, atol=2e-3)
    assert [warning in each for each in store.warnings] == [True] * bool(warning)


@pytest.mark.parametrize(
    ("folder", "count"),
    [
        ("folder-multipage-tiff", 12),
        ("folder-named-by-seconds", 12),
        ("frames-10-bit-in-16", 12),
        ("jpeg-padding", 5),
    ],
)
def test_a_folder_gives_every_frame_in_order_and_in_full(inputs, read, folder, count):
    store = read(inputs / folder / "frames", 25)
    assert numbers(store) == list(range(count))
    assert 255 * store.brightness.mean() == pytest.approx(101, abs=4)
    assert ["1023 is taken as white" in each for each in store.warnings] == [True] * (
        "bit" in folder
    )


def test_a_stack_alone_is_a_video_and_names_give_times(inputs, read):
    assert numbers(read(inputs / "folder-multipage-tiff/frames/part1.tif", 25)) == [4, 5, 6, 7]
    assert read(inputs / "folder-named-by-seconds/frames").times == pytest.approx(
        np.arange(12) / 25
    )


@pytest.mark.parametrize(
    "names",
    [
        ["t=0.5s", "t=0.75s", "t=1s", "t=10.25s"],
        [f"v1.{n}" for n in range(1, 25)],
        ["f_9.0", "f_10.0"],
    ],
)
def test_names_are_ordered_as_they_were_meant(names):
    names = [f"{name}.png" for name in names]
    assert in_frame_order(names[::-1]) == names


def test_a_mask_covers_what_a_player_shows(inputs, read):
    frames = read(inputs / "mirrored-video/hflip.mp4", picture=STRIP).decode([5])[0]
    assert frames[:14].max() < 12 and frames[-8:].mean() > 60 and frames[32, 4].argmax() == 1
    with pytest.raises(StudyError, match="changes its size from 160 x 96 to 320 x 192 at frame 50"):
        read(inputs / "mask-after-size-change/sizechange.ts", picture=STRIP)


def test_a_folder_that_changes_its_size_under_a_crop_is_refused(here, read):
    for number, side in enumerate((64, 64, 96)):
        cv2.imwrite(f"{number}.png", footage(0, 1, side)[0])
    with pytest.raises(StudyError, match="changes its size from 64 x 64 to 96 x 96 at frame 2"):
        read(here, 25, Picture(crop=(0, 0, 32, 32)))


@pytest.mark.parametrize("kind", ["jpg", "png", "tif", "webp"])
def test_images_are_turned_as_pillow_turns_them(here, kind):
    for tag in range(1, 9):
        (exif := Image.Exif())[274] = tag
        upright = Image.fromarray(footage(0, 1, 96)[0, :64])
        upright.save(f"{tag}.{kind}", exif=exif, **({} if kind == "tif" else {"quality": 95}))
        expected = np.array(ImageOps.exif_transpose(Image.open(f"{tag}.{kind}")), int)
        assert np.abs(ImageSeries(here).image(tag - 1) - expected).mean() < 2


def test_dicom_is_refused_by_name(inputs, read, capsys, here):
    with pytest.raises(StudyError, match=r"is a DICOM file.*gdcmraw"):
        read(inputs / "dicom-video/mp4_in.dcm")
    assert main(["init", "study", "--videos", str(inputs / "dicom-video")]) == 1
    assert "1 DICOM file(s) are left out" in capsys.readouterr().err


def test_a_stream_that_outgrows_the_limit_is_refused(here, read):
    parts = [write_video(here / f"{w}.ts", [numbered(0, 32, w)] * 30) for w in (96, 8208)]
    (here / "v.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    with pytest.raises(StudyError, match="has 8208 x 32 pixels"):
        read(here / "v.ts")


def test_a_bare_stream_has_its_own_rate_and_length(here, read):
    path = write_video(here / "v.h264", footage(0, 40), fps=50)
    assert estimate_length(path, None) == (40, 50) and read(path).fps == pytest.approx(50)


@pytest.mark.parametrize("threads", [1, 4])
def test_a_recording_that_stops_within_a_frame_loses_only_that(here, read, threads):
    noise = np.random.default_rng(0).integers(256, size=(30, 64, 64, 3)).astype(np.uint8)
    path = write_video(here / "v.ts", noise, options={"bf": "0"})
    path.write_bytes(path.read_bytes()[:-700])
    store = read(path, threads=threads)
    assert len(store) == 29 and "stops within its last frame" in store.warnings[0]


@pytest.mark.parametrize("threads", [1, 8])
def test_damage_among_the_last_frames_is_found_with_any_number_of_threads(here, read, threads):
    noise = np.random.default_rng(0).integers(256, size=(30, 64, 64, 3)).astype(np.uint8)
    path = write_video(here / "v.mp4", noise, options={"bf": "0", "g": "5"})
    with av.open(path) as container:
        packet = list(container.demux())[26]
        start, size = packet.pos, packet.size
    with path.open("r+b") as file:
        file.seek(start + size // 4)
        file.write(bytes(size // 2))
    with pytest.raises(StudyError, match="is damaged at frame 2"):
        read(path, threads=threads)


def test_a_header_that_overstates_the_length_is_no_damage(here, read):
    path = write_video(here / "v.mkv", footage(0, 50))
    assert b"00:00:02.000" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"00:00:02.000", b"00:01:02.000"))
    assert len(store := read(path)) == 50 and "header says 62" in store.warnings[0]


@pytest.mark.parametrize("name", ["v.mkv", "v.avi", "v.wmv"])
@pytest.mark.parametrize("harm", ["cut", "zeroed"])
def test_the_good_part_of_a_damaged_file_can_be_kept(here, read, name, harm):
    path = write_video(here / name, footage(0, 200), "wmv2" if "wmv" in name else "libx264")
    content, good = path.read_bytes(), read(path).decode(range(200))
    half = len(content) // 2
    path.write_bytes(content[:half] + bytes(len(content) - half if harm == "zeroed" else 0))
    with pytest.raises(StudyError, match=r"is damaged at frame [1-9]") as refusal:
        read(path)
    start = float(str(refusal.value).partition("exclusion ")[2].partition("-end")[0])
    store = read(path, picture=Picture(exclude=((start, None),)))
    kept = store.gaps[0][0]
    assert kept > 50 and np.array_equal(store.decode(range(kept)), good[:kept])


@pytest.mark.parametrize(
    ("file", "times", "fault"),
    [
        ("mirrored-video/hflip.mp4", np.arange(75) / 25, "is not mirrored"),
        ("avi-not-coded-frames/nvop.avi", np.arange(55) / 25, "wrong times"),
        ("avi-not-coded-frames/nvop.avi", np.r_[:20, 40:75] / 25, None),
        ("ts-clock-jump/joined_jump.ts", np.r_[:50, 1048:1098] / 25, "jump"),
        ("mask-after-size-change/sizechange.ts", np.arange(100) / 25, "size did not change"),
        ("folder-multipage-tiff/frames", np.arange(3) / 25, "first page"),
        ("folder-named-by-seconds/frames", np.arange(12) / 25, "wrong order"),
        ("frames-10-bit-in-16/frames", np.arange(12) / 25, "bits"),
        ("picture-starts-after-sound/late2.mp4", np.arange(75) / 25, None),
        ("jpeg-padding/frames", np.arange(5) / 25, None),
    ],
)
def test_what_the_first_release_read_wrongly_is_told_from_the_rest(
    inputs, here, file, times, fault
):
    write_frames(
        here / "s", StoreInfo(8, 25), (StoredFrame(n, t, 0, b"") for n, t in enumerate(times))
    )
    found = misreading(FrameStore(here / "s"), inputs / file, None, STRIP)
    assert fault in found if fault else found is None
