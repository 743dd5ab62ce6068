"""Near copies among real endoscopy images, and among generated ones that only look alike."""

import cv2
import numpy as np
import pytest

from endostride.data.near_copies import near_copies
from endostride.data.stills import thumbnail_of
from support.shapes import planted


def thumbnails(images):
    return np.stack([thumbnail_of(image) for image in images])


def read(files):
    return [cv2.imread(str(file), cv2.IMREAD_COLOR_RGB) for file in files]


def textures(count, seed):
    return np.random.default_rng(seed).integers(60, 180, (count, 32, 32), np.uint8)


def test_changed_copies_of_real_images_are_found_and_other_images_are_not(reference):
    files = sorted((reference / "data/kvasir-seg/images").iterdir())
    originals, others = read(files[:20]), read(files[20:60])
    changes = [
        lambda image: cv2.imdecode(
            cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 40])[1], 1
        ),
        lambda image: cv2.resize(image, (224, 224)),
        lambda image: cv2.convertScaleAbs(image, alpha=1.1),
        lambda image: np.pad(image, ((5, 0), (5, 0), (0, 0)), "edge")[:-5, :-5],
    ]
    for change in changes:
        found = near_copies(thumbnails(originals), thumbnails(map(change, originals)))
        assert found.tolist() == list(range(20))
    assert (near_copies(thumbnails(originals), thumbnails(others)) == -1).all()


def test_the_next_frame_of_a_capsule_is_a_copy(reference):
    folder = reference / "data/wcebleedgen"
    train, test = (sorted(folder.glob(f"{split}/*/*")) for split in ("train", "test"))
    found = near_copies(thumbnails(read(train)), thumbnails(read(test)))
    pairs = {(file.name, train[at].name) for file, at in zip(test, found, strict=True) if at >= 0}
    assert ("img- (869).jpg", "img- (868).jpg") in pairs
    assert len(pairs) < 10


def test_generated_images_that_differ_in_a_shape_or_in_brightness_are_no_copies():
    blank = np.arange(0, 255, 3, np.uint8)[:, None, None] + np.zeros((32, 32), np.uint8)
    ramps = (blank // 2 + 3 * np.arange(32)).astype(np.uint8)
    squares = np.full((20, 32, 32), 90, np.uint8)
    for number, square in enumerate(squares):
        square[4:14, number : number + 10] = 200
    on_one_texture = np.repeat(textures(1, 0), 6, axis=0)
    for number, image in enumerate(on_one_texture):
        image[10:14, 3 + 4 * number : 7 + 4 * number] = 250
    shapes = thumbnails(planted(seed)[0] for seed in range(100))
    for images in (blank, ramps, squares, on_one_texture, shapes):
        assert (near_copies(images[0::2], images[1::2]) == -1).all()


@pytest.mark.parametrize("count", [0, 1, 2000])
def test_copies_are_found_among_many(count):
    earlier = textures(count, 0)
    noise = np.random.default_rng(1).integers(0, 6, earlier[::10].shape, np.uint8)
    later = np.concatenate([earlier[::10] + noise, textures(50, 2)])
    assert near_copies(earlier, later).tolist() == [*range(0, count, 10), *[-1] * 50]
    assert near_copies(later, earlier[:0]).shape == (0,)
