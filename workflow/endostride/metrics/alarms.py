"""Scores alarms as the endoscopist meets them: each clip's answer arrives with its last frame.

An event is one thing to be found, such as one polyp. The hop is the number of frames from one clip
to the next.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from endostride.formats.labels import Flag

DEADLINES = (2, 5)
"""Seconds from an event's first frame, within which an alarm counts at the matched rate."""
WINDOW_SECONDS = 5
"""At the matched rate, all false alarms within a window of this length count as one."""
_LONGEST_BRIDGE_SECONDS = 2
_ROUNDING_SECONDS = 1e-6
"""Keeps an alarm that comes exactly at a deadline from being late by a rounding error."""


def runs(flags: np.ndarray) -> list[range]:
    """Returns the stretches of consecutive true values in `flags` [N]."""
    edges = np.flatnonzero(np.diff(np.concatenate([[0], flags.astype(int), [0]])))
    return [range(start, stop) for start, stop in edges.reshape(-1, 2)]


def bridged(flag: Flag, times: np.ndarray) -> Flag:
    """Fills in each short stretch of unlabelled frames between two positive ones.

    Where only every few frames are labelled, each would otherwise be an event of its own.
    """
    values = flag.values.copy()
    ids = list(flag.ids)
    for gap in runs(np.isnan(values)):
        before, after = gap.start - 1, gap.stop
        if before < 0 or after == len(values) or not values[before] == values[after] == 1:
            continue
        in_both = tuple(name for name in ids[before] if name in ids[after])
        is_one_event = in_both or not (ids[before] or ids[after])
        if is_one_event and times[after] - times[before] <= _LONGEST_BRIDGE_SECONDS:
            values[gap] = 1
            ids[gap.start : gap.stop] = [in_both] * len(gap)
    return Flag(values, ids)


def events_in(flag: Flag) -> dict[str, np.ndarray]:
    """Returns the frames of each event: by its id, or else one event for each unbroken run."""
    frames: dict[str, list[int]] = {}
    unnamed = flag.values == 1
    for frame in np.flatnonzero(unnamed):
        for name in flag.ids[frame]:
            frames.setdefault(name, []).append(int(frame))
            unnamed[frame] = False
    frames |= {f"from frame {run.start}": list(run) for run in runs(unnamed)}
    return {name: np.array(numbers) for name, numbers in frames.items()}


@dataclass(frozen=True)
class AlarmSummary:
    """What one video's alarms found, and how many of them were false."""

    delays: dict[str, float]
    """Seconds from each event's first frame to the first alarm on it; NaN if it was missed."""
    false_alarms: int
    minutes: float
    free_clips: int
    """Clips that end with no event in view."""
    free_clips_alarming: int


def score_alarms(
    ends: np.ndarray,
    alarming: np.ndarray,
    hop: int,
    events: dict[str, np.ndarray],
    times: np.ndarray,
) -> AlarmSummary:
    """Returns the delays and the false alarms of one video.

    `ends` [N] are the clips' last frames, in order and `hop` frames apart where none is left out.
    `alarming` [N] tells which clips raise an alarm, and `times` holds every frame's time in
    seconds.

    An alarm is on an event if that was in view since the answer before. Clips that alarm one after
    another are one alarm, which is false if none of them is on an event.
    """
    on_any = np.zeros(len(ends), bool)
    delays = {}
    for name, frames in events.items():
        on_this = _in_view(frames, ends, hop)
        on_any |= on_this
        hits = ends[on_this & alarming]
        delays[name] = float(times[hits[0]] - times[frames[0]]) if len(hits) else np.nan
    continues = np.zeros(len(ends), bool)
    continues[1:] = alarming[:-1] & (np.diff(ends) == hop)
    alarm_of = np.cumsum(alarming & ~continues)
    false_alarms = set(alarm_of[alarming]) - set(alarm_of[alarming & on_any])
    free = ~on_any
    return AlarmSummary(
        delays=delays,
        false_alarms=len(false_alarms),
        minutes=_minutes(len(ends) * hop, times),
        free_clips=int(free.sum()),
        free_clips_alarming=int((free & alarming).sum()),
    )


def _in_view(frames: np.ndarray, ends: np.ndarray, hop: int) -> np.ndarray:
    """Tells for each clip [N] whether one of `frames` lies in the `hop` frames up to its end."""
    return np.searchsorted(frames, ends, "right") > np.searchsorted(frames, ends - hop, "right")


def _minutes(frames: int, times: np.ndarray) -> float:
    """Returns how many minutes that many frames last, at the video's mean frame rate."""
    return float(frames * (times[-1] - times[0]) / max(len(times) - 1, 1) / 60)


@dataclass(frozen=True)
class Peaks:
    """All that one video's alarms depend on, at any threshold."""

    on_events: np.ndarray
    """[E, D] the highest score on each event before each of the `DEADLINES`."""
    in_windows: np.ndarray
    """[W] the highest score of the negative clips in each window. Counting windows, not alarms,
    makes one long false alarm cost as much as many short ones."""
    negative_minutes: float


def peaks(
    ends: np.ndarray,
    score: np.ndarray,
    negative: np.ndarray,
    hop: int,
    events: dict[str, np.ndarray],
    times: np.ndarray,
) -> Peaks:
    """Returns one video's highest scores on its events, and in its windows without one.

    `score` [N] is each clip's score, and `negative` [N] tells whether its label is no. The other
    arguments are those of `score_alarms`.
    """
    on_events = np.empty((len(events), len(DEADLINES)))
    free = negative.copy()
    for row, frames in zip(on_events, events.values(), strict=True):
        on_this = _in_view(frames, ends, hop)
        free &= ~on_this
        waited = times[ends] - times[frames[0]] - _ROUNDING_SECONDS
        row[:] = [score[on_this & (waited <= limit)].max(initial=-np.inf) for limit in DEADLINES]
    _, window_starts = np.unique(times[ends[free]] // WINDOW_SECONDS, return_index=True)
    return Peaks(
        on_events=on_events,
        in_windows=np.maximum.reduceat(score[free], window_starts),
        negative_minutes=_minutes(free.sum() * hop, times),
    )


def found_at_rate(videos: Sequence[Peaks], per_minute: float) -> np.ndarray:
    """Tells for each event and each of the `DEADLINES` [E, D] whether it is found in time.

    The threshold is the lowest that gives these videos no more than `per_minute` false alarms.
    Without a negative clip there is no such threshold, and E is 0.
    """
    windows = np.sort(np.concatenate([[], *(video.in_windows for video in videos)]))[::-1]
    if not len(windows):
        return np.empty((0, len(DEADLINES)), bool)
    allowed = int(per_minute * sum(video.negative_minutes for video in videos))
    threshold = windows[allowed] if allowed < len(windows) else -np.inf
    return np.concatenate([video.on_events for video in videos]) > threshold
