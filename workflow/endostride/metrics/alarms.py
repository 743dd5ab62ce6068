"""Alarms as the endoscopist meets them: each clip's answer arrives with its last frame."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from endostride.formats.labels import Flag

DEADLINES = (2, 5)
"""Seconds from an event's first frame, within which an alarm counts at the matched rate."""
WINDOW_SECONDS = 5


def runs(flags: np.ndarray) -> list[range]:
    """The stretches of consecutive true values."""
    edges = np.flatnonzero(np.diff(np.concatenate([[0], flags.astype(int), [0]])))
    return [range(start, stop) for start, stop in edges.reshape(-1, 2)]


def events_in(flag: Flag) -> dict[str, np.ndarray]:
    """The frames of each event, such as a polyp: by its id, or else each unbroken run."""
    frames: dict[str, list[int]] = {}
    unnamed = flag.values == 1
    for frame in np.flatnonzero(unnamed):
        for name in flag.ids[frame]:
            frames.setdefault(name, []).append(int(frame))
            unnamed[frame] = False
    frames |= {f"from frame {run.start}": list(run) for run in runs(unnamed)}
    return {name: np.array(where) for name, where in frames.items()}


def best_f1_threshold(target: np.ndarray, score: np.ndarray) -> float:
    """Returns the score from which on answering yes gives the best F1. Both arrays are [N].

    It lies halfway to the next lower score. At the lowest positive's own score, a probe that parts
    the classes perfectly would miss every new positive that is slightly weaker. It is NaN unless
    both classes are there.
    """
    if len(np.unique(target)) < 2:
        return np.nan
    levels, level_of = np.unique(score, return_inverse=True)
    hits = np.bincount(level_of, target)[::-1].cumsum()[::-1]
    alarms = np.bincount(level_of)[::-1].cumsum()[::-1]
    best = int(np.argmax(hits / (alarms + hits[0])))
    below = levels[max(best - 1, 0)]
    halfway = (levels[best] + below) / 2
    return float(halfway if halfway > below else levels[best])


@dataclass(frozen=True)
class AlarmSummary:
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
    """One video. `ends` [N] are the clips' last frames, in order and `hop` frames apart where
    none is left out; `times` holds every frame's time in seconds.

    An alarm is on an event if that was in view since the answer before. Clips that alarm one
    after another are one alarm, which is false if none of them is on an event.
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
    minutes = _minutes(len(ends) * hop, times)
    free = ~on_any
    return AlarmSummary(
        delays, len(false_alarms), minutes, int(free.sum()), int((free & alarming).sum())
    )


def _in_view(frames: np.ndarray, ends: np.ndarray, hop: int) -> np.ndarray:
    return np.searchsorted(frames, ends, "right") > np.searchsorted(frames, ends - hop, "right")


def _minutes(frames: int, times: np.ndarray) -> float:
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
    """As `score_alarms`, with each clip's `score` [N] and whether its label is `negative` [N]."""
    on_events, free = np.empty((len(events), len(DEADLINES))), negative.copy()
    for row, frames in zip(on_events, events.values(), strict=True):
        free &= ~(on_this := _in_view(frames, ends, hop))
        waited = times[ends] - times[frames[0]] - 1e-6
        row[:] = [score[on_this & (waited <= limit)].max(initial=-np.inf) for limit in DEADLINES]
    firsts = np.unique(times[ends[free]] // WINDOW_SECONDS, return_index=True)[1]
    return Peaks(
        on_events, np.maximum.reduceat(score[free], firsts), _minutes(free.sum() * hop, times)
    )


def found_at_rate(videos: Sequence[Peaks], per_minute: float) -> np.ndarray:
    """[E, D]: whether each event is found in time, at the lowest threshold that gives these videos
    no more than `per_minute` false alarms. Without a negative clip there is none, and E is 0."""
    windows = np.sort(np.concatenate([[], *(each.in_windows for each in videos)]))[::-1]
    if not len(windows):
        return np.empty((0, len(DEADLINES)), bool)
    allowed = int(per_minute * sum(each.negative_minutes for each in videos))
    threshold = windows[allowed] if allowed < len(windows) else -np.inf
    return np.concatenate([each.on_events for each in videos]) > threshold
