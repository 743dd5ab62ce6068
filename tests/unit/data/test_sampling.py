import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from endostride.config.architectures import video_architecture
from endostride.config.base import in_frames
from endostride.data.clips import ClipGrid, clip_labels, reorder
from endostride.data.embedding import Embedder, VideoClips, embed_videos
from endostride.data.random_crop import cropper, multi_scale_box
from endostride.data.sampling import ClipSampler, budget_windows
from endostride.objectives.videomae.recipe import VideoMAERecipe
from support.studies import videomae_settings
from support.videos import footage, numbered, numbers_in, store_of


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stores")
    return [store_of(folder / f"{n}.arrow", footage(n, n, 32)) for n in (9, 12, 40)]


def sampler(stores, **options):
    return ClipSampler(stores, **{"frames": 4, "size": 32, "stride": 3, "seed": 0} | options)


def test_every_clip_that_fits_is_drawn_and_no_other(stores):
    drawn = {sampler(stores).locate(step, position) for step in range(150) for position in range(4)}
    fitting = {
        (v, range(s, s + 10, 3)) for v, store in enumerate(stores) for s in range(len(store) - 9)
    }
    assert drawn == fitting
    assert sampler(stores).clip_counts == [0, 3, 31]


@pytest.mark.parametrize("repeats", [1, 4])
def test_a_clip_depends_on_its_position_and_not_on_who_loads_it(stores, repeats):
    whole = sampler(stores, repeats=repeats).clips(5, range(8))
    parts = [sampler(stores, repeats=repeats).clips(5, range(i, i + 2)) for i in (0, 2, 4, 6)]
    np.testing.assert_array_equal(whole, np.concatenate(parts))
    assert not np.array_equal(whole, sampler(stores, repeats=repeats, seed=1).clips(5, range(8)))


def test_strides_share_their_initial_weights_and_masks(stores):
    settings, shape = (
        videomae_settings(mask_ratio=0.5),
        video_architecture("tiny", 4, 32),
    )
    dense, sparse = (VideoMAERecipe(shape, settings, sampler(stores, stride=s)) for s in (1, 3))
    for a, b in zip(dense.model.parameters(), sparse.model.parameters(), strict=True):
        assert (a == b).all()
    first, second = dense.batches(7, range(16)), sparse.batches(7, range(16))
    assert [name for name in first if not np.array_equal(first[name], second[name])] == ["clips"]


def test_the_crop_has_the_official_10_shapes_and_13_places():
    rng = np.random.default_rng(0)
    boxes = {multi_scale_box(rng, 224, 224) for _ in range(5000)}
    assert len({box[2:] for box in boxes}) == 10
    assert {box.width for box in boxes} == {224, 196, 168, 147}
    assert len([box for box in boxes if box[2:] == (147, 147)]) == 13
    assert all(box.left + box.width <= 224 and box.top + box.height <= 224 for box in boxes)


@given(st.lists(st.integers(1, 500), min_size=1, max_size=8), st.integers(1, 3000))
def test_a_frame_budget_is_kept_and_nearly_used(lengths, budget):
    windows = budget_windows(lengths, budget)
    assert 0 <= min(budget, sum(lengths)) - sum(map(len, windows)) < len(lengths)
    assert all(w.start >= 0 and w.stop <= n for w, n in zip(windows, lengths, strict=True))


@given(st.integers(1, 90), st.integers(1, 8), st.integers(1, 9), st.integers(1, 7))
def test_the_grid_holds_every_whole_clip_centred_on_a_hop(length, frames, stride, hop):
    grid = ClipGrid(length, frames, stride, hop)
    clips = [list(range(start, start + frames * stride, stride)) for start in range(length)]
    expected = [clip for clip in clips if clip[-1] < length and clip[frames // 2] % hop == 0]
    assert grid.positions(grid.centres).tolist() == expected


def test_seconds_become_each_videos_own_frames():
    assert [in_frames("1s", fps) for fps in (25, 29.97, 60)] == [25, 30, 60]
    assert in_frames("0.5s", 24.999999) == in_frames("0.5s", 25.000001)
    assert in_frames("0.001s", 25) == 1


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("any", [0, 1, 1, np.nan, 1]),
        ("centre", [0, 0, 1, 0, np.nan]),
        ("fraction", [0, 0, 1, 0, np.nan]),
    ],
)
def test_unknown_frames_leave_a_clip_open_only_if_they_could_decide_it(rule, expected):
    frames = [[0, 0, 0, 0], [1, 0, 0, 0], [0, 0, 1, 1], [np.nan, 0, 0, 0], [1, 0, np.nan, 0]]
    np.testing.assert_array_equal(clip_labels(np.array(frames), rule, 0.5), expected)


def test_the_encoder_gets_the_frames_of_each_order(tmp_path):
    store = store_of(tmp_path / "v.arrow", [numbered(n, 64, 64) for n in range(60)])
    grid = ClipGrid(60, 8, 3, 2)
    positions = grid.positions(grid.centres)
    videos = [
        VideoClips(store, reorder(positions, order))
        for order in ("natural", "shuffled", "repeated")
    ]
    embedder = Embedder()
    embedder.size = 32
    embedder.embed = lambda frames, clips: np.array(numbers_in(frames))[clips]
    natural, shuffled, repeated = embed_videos(embedder, videos, batch_size=7, threads=2)
    np.testing.assert_array_equal(natural, positions)
    np.testing.assert_array_equal(np.sort(shuffled), positions)
    assert (shuffled != positions).any(axis=1).all()
    assert (repeated == grid.centres[:, None]).all()


@given(st.integers(0, 999))
def test_a_crop_is_resized_as_pillow_would(seed):
    frames, box = footage(0, 2), multi_scale_box(np.random.default_rng(seed), 64, 64)
    ours, crop = np.empty_like(frames), cropper(image := np.empty_like(frames[0]), box, 64)
    for frame, out in zip(frames, ours, strict=True):
        image[:] = frame
        crop(out)
    window = (box.left, box.top, box.left + box.width, box.top + box.height)
    expected = np.array(
        [Image.fromarray(f).crop(window).resize((64, 64), Image.BILINEAR) for f in frames]
    )
    assert np.abs(ours - expected.astype(int)).max() <= 1
