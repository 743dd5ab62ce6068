"""Joins predicted phases to the true ones: by video, by frame and by class."""

import re
from pathlib import Path

import numpy as np

from endostride.errors import StudyError, listed
from endostride.formats.phase_files import CHOLEC80_PHASES, read_phases

_FRAMES_IN_A_SECOND = 25
_CODES = {name.lower(): str(code) for code, name in enumerate(CHOLEC80_PHASES)}
"""The number of each of Cholec80's phases, as text, by its name in lower case."""
_SUFFIXES = (".txt", ".csv", ".tsv")
_AFTER_VIDEO_NAME = re.compile(r"(?<=\d)[-_. ][a-z_-]*(phase|pred|label|gt|truth)[a-z_-]*$|-phase$")
_MOST_PHASES_LISTED = 20
_SHIFTED_AGREEMENT = 0.5
_SHIFTED_GAIN = 3
"""Codes seem off by one if a shift makes over half of them agree, and over 3 times as many."""


def files_by_video(folder: Path) -> dict[str, Path]:
    """Returns the folder's phase files by the name of their video.

    An ending that says what the file holds is dropped, so video41_pred and video41-phase are both
    of video41.
    """
    files = [path for path in sorted(folder.glob("[!.]*")) if path.suffix.lower() in _SUFFIXES]
    if not files:
        raise StudyError(f"{folder} has no files such as video41-phase.txt. Check the path.")
    by_video: dict[str, Path] = {}
    for path in files:
        name = _AFTER_VIDEO_NAME.sub("", path.stem.lower())
        if name in by_video:
            raise StudyError(f"{by_video[name]} and {path} are of one video. Remove one.")
        by_video[name] = path
    return by_video


def paired_frames(truth_file: Path, predicted_file: Path) -> np.ndarray:
    """Returns [N, 2] true and predicted phases, joined by frame number.

    Predictions may be sparser than the truth, if they are evenly so. Either may end a step early,
    and predictions that are repeated for each frame may fill their last second.
    """
    truth = read_phases(truth_file)
    predicted = read_phases(predicted_file)
    true_frames = sorted(truth)
    frames = _without_overhang(sorted(predicted), true_frames[-1])
    unknown_frames = [frame for frame in frames if frame not in truth]
    if unknown_frames:
        raise StudyError(
            f"{predicted_file} has frame {unknown_frames[0]}, which {truth_file} lacks. "
            "Number both alike."
        )
    if not _covers_evenly(frames, true_frames):
        raise StudyError(
            f"{predicted_file} (frames {frames[0]} to {frames[-1]}) does not cover {truth_file} "
            f"(to {true_frames[-1]}) evenly. Predict every second, and number frames as the "
            "truth does."
        )
    return np.array([[truth[frame], predicted[frame]] for frame in frames])


def _without_overhang(frames: list[int], last_true_frame: int) -> list[int]:
    """Drops the last prediction if it is past the truth, and those under a second past it.

    It never drops them all.
    """
    if frames[-1] > last_true_frame and len(frames) > 1:
        frames = frames[:-1]
    kept = [frame for frame in frames if not 0 < frame - last_true_frame < _FRAMES_IN_A_SECOND]
    return kept or frames


def _covers_evenly(frames: list[int], true_frames: list[int]) -> bool:
    """Tells whether `frames` are every n-th of `true_frames`, lacking at most the last step."""
    rows = np.searchsorted(true_frames, frames)
    step = int(np.diff(rows).min()) if len(rows) > 1 else 1
    starts_late = rows[0] >= step
    is_uneven = (np.diff(rows) != step).any()
    ends_early = rows[-1] + 2 * step < len(true_frames)
    return not (starts_late or is_uneven or ends_early)


def matched_classes(pairs: np.ndarray, where: Path) -> tuple[np.ndarray, np.ndarray]:
    """Returns the classes, and the [N, 2] true and predicted phases as indices into them.

    `pairs` [N, 2] has the phases as the files write them. Letter case and punctuation do not
    count, and Cholec80's names match its numbers. `where` names the predictions in an error.
    """
    written, positions = np.unique(pairs, return_inverse=True)
    spellings = np.array([_plain_spelling(name) for name in written.tolist()])
    phases = spellings[positions.reshape(-1, 2)]
    true = set(phases[:, 0].tolist())
    predicted = set(phases[:, 1].tolist())
    truth_is_numbered = all(map(str.isdecimal, true))
    predictions_are_numbered = all(map(str.isdecimal, predicted))

    if truth_is_numbered and predictions_are_numbered:
        _require_one_numbering(phases.astype(int), where, of_cholec80=False)
    elif truth_is_numbered or predictions_are_numbered:
        names, codes = (predicted, true) if truth_is_numbered else (true, predicted)
        _require_cholec80(names, codes, where)
        phases = np.vectorize(lambda name: _CODES.get(name, name))(phases)
        _require_one_numbering(phases.astype(int), where, of_cholec80=True)
    else:
        # The truth of a few videos may lack one of Cholec80's phases.
        known = set(_CODES) if true <= _CODES.keys() else true
        unknown = predicted - known
        if unknown:
            shown = [name for name in written.tolist() if _plain_spelling(name) in unknown]
            true_names = sorted(set(pairs[:, 0].tolist()))
            raise StudyError(
                f"{where} predicts {listed(shown)}, which the truth never has. Spell the phases "
                f"as the truth does: {listed(true_names, _MOST_PHASES_LISTED)}."
            )
    classes, indices = np.unique(phases, return_inverse=True)
    return classes, indices.reshape(-1, 2)


def _plain_spelling(name: str) -> str:
    """Returns "3" for "03.0", and a name with letters in lower case and without punctuation."""
    if re.fullmatch(r"\d{1,9}(\.0*)?", name):
        return str(int(float(name)))
    has_letters = re.search(r"[^\W\d_]", name)
    return re.sub(r"[\W_]", "", name.casefold()) if has_letters else name


def _require_cholec80(names: set[str], codes: set[str], where: Path) -> None:
    """Raises unless both are of Cholec80, the only phases whose names and numbers can be paired."""
    if not (names <= _CODES.keys() and codes <= set(_CODES.values())):
        raise StudyError(
            f"One of {where} and the truth names its phases, and the other numbers them. Use "
            "names in both, or 0 to 6 for Cholec80's phases in surgical order."
        )


def _require_one_numbering(codes: np.ndarray, where: Path, of_cholec80: bool) -> None:
    """Raises if the true and predicted `codes` [N, 2] seem to start from different numbers.

    One video may well lack a phase, but codes that are all off by one are another numbering.
    """
    true, predicted = codes.T
    agreement = {shift: (predicted + shift == true).mean() for shift in (-1, 0, 1)}
    threshold = max(_SHIFTED_AGREEMENT, _SHIFTED_GAIN * agreement[0])
    is_shifted = max(agreement.values()) > threshold and len(set(true)) > 2
    leaves_true_range = predicted.min() < true.min() or predicted.max() > true.max()
    lacks_a_true_code = not set(true) <= set(predicted)
    fits_cholec80 = of_cholec80 or codes.max() < len(CHOLEC80_PHASES)
    if is_shifted or (leaves_true_range and lacks_a_true_code and not fits_cholec80):
        raise StudyError(
            f"{where} numbers its phases {predicted.min()} to {predicted.max()}, and the truth "
            f"{true.min()} to {true.max()}; they seem to start from different numbers. "
            "Number both alike."
        )
