"""Outlines as people save them, and their frames' turns."""

import io
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps
from pydantic import ValidationError

from endostride.data.images import decode_image, size_and_turn
from endostride.data.orientation import Orientation
from endostride.data.video_files import first_frame
from endostride.datasets.fingerprints import Fingerprints
from endostride.datasets.outline_files import OutlineOptions, VideoOutlines
from endostride.datasets.outline_reader import OutlineReader
from endostride.errors import StudyError
from endostride.formats.dataset import Video
from support.videos import write_video

POLYP = cv2.circle(np.zeros((60, 80), np.uint8), (52, 20), 14, 1, -1)
TOOL = cv2.rectangle(np.zeros((60, 80), np.uint8), (4, 36), (30, 54), 1, -1)
WHITE = POLYP * 255


def painted(polyp, tool=0, background=0):
    layers = [POLYP[..., None] == 1, TOOL[..., None] == 1]
    return np.select(layers, [polyp, tool], background).astype(np.uint8).squeeze()


def with_palette(indices, palette):
    image = Image.fromarray(indices)
    image.putpalette(palette)
    return image


def saved(folder, name, pixels, **options):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(pixels, np.ndarray) and pixels.dtype == np.uint16:
        cv2.imwrite(str(path), pixels)
    else:
        (Image.fromarray(pixels) if isinstance(pixels, np.ndarray) else pixels).save(
            path, **options
        )
    return path


def read(file, columns=("polyp",), size=(80, 60), turn=None, warnings=None, **options):
    options = OutlineOptions(outlines=file.parent, **options)
    # As a job gets them.
    options = OutlineOptions.model_validate_json(options.model_dump_json())
    reader = OutlineReader(options, [] if warnings is None else warnings)
    markings = reader.read(file, columns, size, turn or Orientation(), "its image")
    return [markings[column].outline for column in columns]


TWO_VALUED = {
    "grey.png": WHITE,
    "ones.png": POLYP,
    "dim.bmp": POLYP * 100,
    "bits.png": POLYP == 1,
    "bits.tif": POLYP == 1,
    "deep.png": POLYP.astype(np.uint16) * 65535,
    "deep-ones.png": np.dstack([POLYP.astype(np.uint16)] * 3),
    "floats.tif": POLYP.astype(np.float32),
    "grey.jpg": WHITE,
    "red.png": painted((128, 0, 0)),
    "palette.png": with_palette(POLYP, [0, 0, 0, 128, 0, 0]),
    "white-first.png": with_palette(1 - POLYP, [255, 255, 255, 0, 0, 0]),
    "no-colours.png": with_palette(POLYP, [0] * 768),
    "opaque.png": painted((255,) * 4, (0, 0, 0, 255), (0, 0, 0, 255)),
    "layer.png": painted((255, 0, 0, 128), (9, 9, 9, 0), (255, 255, 255, 0)),
    "black-paint.png": painted((0, 0, 0, 255)),
}


@pytest.mark.parametrize("name", TWO_VALUED)
def test_two_values_are_one_label_however_they_are_saved(tmp_path, name):
    (outline,) = read(saved(tmp_path, name, TWO_VALUED[name]))
    assert np.array_equal(outline, POLYP)


@pytest.mark.parametrize("values", [None, {"polyp": 255}])
@pytest.mark.parametrize("blur", [0.5, 1, 3])
def test_soft_edges_are_cut_above_127(tmp_path, blur, values):
    soft = cv2.GaussianBlur(WHITE, (0, 0), blur)
    (outline,) = read(saved(tmp_path, "a.png", soft), outline_values=values)
    assert np.array_equal(outline, soft > 127)


def test_real_outlines_are_cut_above_127(reference):
    folders = ["cvc-clinicdb/PNG/Ground Truth", "cvc-clinicdb/TIF/Ground Truth"]
    files = [file for folder in folders for file in (reference / "data" / folder).iterdir()]
    files += sorted((reference / "data/kvasir-seg/masks").iterdir())[:8]
    for file in files:
        image = Image.open(file).convert("L")
        assert np.array_equal(read(file, size=image.size)[0], np.asarray(image) > 127), file


@pytest.mark.parametrize(
    ("name", "pixels", "values"),
    [
        ("a.png", painted(1, 2), None),
        ("a.png", with_palette(painted(1, 2), [0, 0, 0, 128, 0, 0, 0, 128, 0]), None),
        ("a.png", painted(255, 128), {"Polyp": 255, "tool": 128}),
        ("a.png", painted(0, 7, 255), {"polyp": 0, "tool": [7, 8], "background": 255}),
        ("a.png", painted(3, 4), {"polyp": ["1", "2", "3"], "tool": 4}),
        ("a.png", painted((255, 0, 0), (0, 255, 0)), {"polyp": [255, 0, 0], "tool": "#00FF00"}),
        ("a.jpg", painted((255, 0, 0), (0, 255, 0)), {"polyp": "red", "tool": [0, 255, 0]}),
        (
            "a.png",
            with_palette(painted(2, 1), [0] * 3 + [9] * 3 + [255] * 3),
            {"polyp": 255, "tool": 9},
        ),
    ],
)
def test_several_labels_go_by_their_values(tmp_path, name, pixels, values):
    file = saved(tmp_path, name, pixels, quality=95, subsampling=0)
    assert np.array_equal(read(file, ["polyp", "tool"], outline_values=values), [POLYP, TOOL])


SPECK = WHITE.copy()
SPECK[50, 7] = 77


@pytest.mark.parametrize(
    ("name", "pixels", "values", "message"),
    [
        ("a.png", painted(2, 1), None, "value 1 at x 4, y 36.*outline_values"),
        ("a.png", painted(255, 1), None, "value 1 at"),
        ("a.jpg", painted(255, 128), None, "value 12. at"),
        ("a.png", cv2.GaussianBlur(painted(255, 128), (0, 0), 1), None, "value 128 at"),
        ("a.png", painted((255, 0, 0), (0, 255, 0)), None, r"colour \[255, 0, 0\] at"),
        ("a.png", np.full((60, 80, 3), (68, 1, 84), np.uint8), None, r"colour \[68, 1, 84\]"),
        ("a.png", SPECK, {"polyp": 255}, "value 77 at x 7, y 50. Add it to outline_values"),
        ("a.png", POLYP, {"polyp": 255}, "value 1 at"),
        ("a.png", with_palette(painted(1, 2), list(range(0, 90, 10))), {"polyp": 1}, "index 2"),
        ("a.jpg", POLYP, None, "Save the outlines as PNG"),
        ("a.png", WHITE[::2, ::2], None, "40 x 30 pixels, and its image has 80 x 60"),
        ("a.png", WHITE.T, None, "60 x 80 pixels"),
    ],
)
def test_a_doubtful_outline_is_refused(tmp_path, name, pixels, values, message):
    with pytest.raises(StudyError, match=f"{name} has .*{message}"):
        read(saved(tmp_path, name, pixels, quality=95), outline_values=values)


def test_a_black_file_is_absence_and_a_white_one_is_everything(tmp_path):
    assert read(saved(tmp_path, "a.jpg", 0 * POLYP)) == [None]
    assert read(saved(tmp_path, "b.jpg", 0 * POLYP + 255))[0].all()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_damaged_files_give_a_reading_or_a_message(tmp_path):
    rng = np.random.default_rng(0)
    refused = 0
    for name in ("palette.png", "layer.png", "grey.jpg", "floats.tif", "dim.bmp"):
        file = saved(tmp_path, name, TWO_VALUED[name])
        whole = np.fromfile(file, np.uint8)
        for _ in range(40):
            damaged = whole.copy()
            damaged[rng.integers(min(len(whole), 200), size=2)] = rng.integers(256, size=2)
            damaged.tofile(file)
            try:
                read(file)
            except StudyError as error:
                assert name in str(error)
                refused += 1
    assert refused > 50


@pytest.mark.parametrize(
    "values",
    [{"polyp": None}, {"polyp": True}, {"polyp": -1}, {"a": 1, "b": [1, 1, 1]}, {"background": 1}],
)
def test_wrong_values_are_refused_in_the_settings(values):
    with pytest.raises(ValidationError):
        OutlineOptions(outlines="masks", outline_values=values)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("tag", range(1, 9))
def test_an_outline_gets_its_images_turn(tmp_path, tag, suffix):
    exif = Image.Exif()
    exif[274] = tag
    photo = saved(tmp_path, f"photo.{suffix}", painted((255,) * 3), exif=exif, lossless=True)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(photo.read_bytes()))))
    upright = upright[..., 0] > 127
    assert np.array_equal(decode_image(photo.read_bytes(), "")[..., 0] > 127, upright)
    size, turn = size_and_turn(photo)

    warnings = []
    as_stored = saved(tmp_path, "stored.png", WHITE)
    assert np.array_equal(read(as_stored, size=size, turn=turn, warnings=warnings)[0], upright)
    assert len(warnings) == (tag in (2, 3, 4))
    stated = {"outlines_are": "upright"} if warnings else {}
    turned = saved(tmp_path, "upright.png", upright)
    assert np.array_equal(read(turned, size=size, turn=turn, **stated)[0], upright)
    with_tag = saved(tmp_path, "tagged.png", WHITE, exif=exif)
    assert np.array_equal(read(with_tag, size=size, turn=turn)[0], upright)


def video_of(source, name="v"):
    return Video(name=name, patient=name, source=source, fingerprint="")


def frames_of(outlines, video, count=4):
    store = SimpleNamespace(numbers=np.arange(count))
    return [frame.position for frame in outlines.markings(video, store, ["polyp"])]


@pytest.mark.parametrize(
    ("names", "frames"),
    [
        (["2.png", "4.png"], [1, 3]),
        (["2_mask.jpg"], [1]),
        (["0.png", "1.png", "3.png"], [0, 1, 3]),
        (["frame_000002.png"], [2]),
        (["2.png", "7.png"], "7.png is the outline of no frame"),
        (["2.png", "last.png"], "last.png is the outline of no frame"),
        (["2.png", "2.jpg"], "outlines of one frame"),
        (["0.png", "4.png"], "4.png is past the end of v, whose frames are 0 to 3"),
    ],
)
def test_a_folder_of_frames_takes_names_or_numbers(tmp_path, names, frames):
    for number in range(1, 5):
        saved(tmp_path, f"frames/v/{number}.jpg", WHITE)
    for name in names:
        saved(tmp_path, f"masks/v/{name}", WHITE)
    outlines = VideoOutlines(OutlineOptions(outlines=tmp_path / "masks"))
    video = video_of(tmp_path / "frames/v")
    if isinstance(frames, str):
        with pytest.raises(StudyError, match=frames):
            frames_of(outlines, video)
    else:
        assert (outlines.problems([video]), frames_of(outlines, video)) == ([], frames)


def test_videos_find_their_folders(tmp_path):
    for name in ("a", "b", "unlisted"):
        write_video(tmp_path / f"{name}.mp4", np.zeros((4, 60, 80, 3), np.uint8))
    first = saved(tmp_path, "masks/A/2.png", WHITE)
    for folder in ("unlisted", "typo"):
        saved(tmp_path, f"masks/{folder}/0.png", WHITE)
    videos = [video_of(tmp_path / "a.mp4", "first"), video_of(tmp_path / "b.mp4", "second")]
    outlines = VideoOutlines(OutlineOptions(outlines=tmp_path / "masks"))

    (problem,) = outlines.problems(videos)
    assert "typo holds outlines, and there is no such video" in problem
    assert "no outlines for 1 video(s): second" in outlines.warnings[0]
    assert "unlisted" in outlines.warnings[1]
    assert [frames_of(outlines, video) for video in videos] == [[2], []]

    fingerprints = Fingerprints(tmp_path / "sources.json")
    before = outlines.fingerprint(videos[0], fingerprints)
    saved(first.parent, first.name, TOOL)
    assert outlines.fingerprint(videos[0], fingerprints) not in (before, None)
    assert outlines.fingerprint(videos[1], fingerprints) is None


def test_an_outline_gets_its_videos_display_rotation(tmp_path):
    with av.open(tmp_path / "v.mp4", "w") as container:
        stream = container.add_stream("mpeg4", rate=25, width=80, height=60)
        stream.set_display_rotation(90)
        frame = av.VideoFrame.from_ndarray(painted((255,) * 3), format="rgb24")
        container.mux([*stream.encode(frame), *stream.encode()])
    shown = first_frame(tmp_path / "v.mp4").full_size()[..., 1] > 127
    assert shown.shape == (80, 60)
    saved(tmp_path, "masks/v/0.png", WHITE)
    outlines = VideoOutlines(OutlineOptions(outlines=tmp_path / "masks"))
    store = SimpleNamespace(numbers=np.arange(1))
    (marked,) = outlines.markings(video_of(tmp_path / "v.mp4"), store, ["polyp"])
    assert (marked.labels["polyp"].outline != shown).sum() < 20
