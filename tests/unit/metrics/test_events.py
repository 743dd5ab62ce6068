"""What counts as one polyp."""

import numpy as np
import pytest

from endostride.formats.labels import Flag
from endostride.metrics.alarms import bridged, events_in


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("0..1..1..1..0..1", [range(3, 10), [15]]),
        ("1" + "." * 25 + "1", [[0], [26]]),
        (".a..a..b..b.", [range(1, 5), range(7, 11)]),
    ],
)
def test_frames_that_an_annotator_stepped_over_do_not_split_a_polyp(written, expected):
    values = np.array([{".": np.nan, "0": 0}.get(letter, 1) for letter in written])
    ids = [(letter,) if letter.isalpha() else () for letter in written]
    events = events_in(bridged(Flag(values, ids), np.arange(len(written)) / 10))
    assert [frames.tolist() for frames in events.values()] == list(map(list, expected))
