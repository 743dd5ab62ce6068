"""Joins predicted phases to the true ones: by video, by frame and by class."""

import re
from pathlib import Path

import numpy as np

from endostride.errors import StudyError, listed
from endostride.formats.phase_files import CHOLEC80_PHASES, read_phases

_FRAMES_IN_A_SECOND = 25
_CODES = {name.lower(): str(code) for code, name in enumerate(CHOLEC80_PHASES)}


def files_by_video(folder: Path) -> dict[str, Path]:
    """A video is the name up to the end of its number, so video41_pred is video41-phase."""
    files = [
        p for p in sorted(folder.glob("[!.]*")) if p.suffix.lower() in (".txt", ".csv", ".tsv")
    ]
    if not files:
        raise StudyError(f"{folder} has no files such as video41-phase.txt. Check the path.")
    by_video: dict[str, Path] = {}
    for path in files:
        name = re.sub(
            r"(?<=\d)[-_. ][a-z_-]*(phase|pred|label|gt|truth)[a-z_-]*$|-phase$",
            "",
            path.stem.lower(),
        )
        if by_video.setdefault(name, path) != path:
            raise StudyError(f"{by_video[name]} and {path} are of one video. Remove one.")
    return by_video


def paired_frames(truth_file: Path, predicted_file: Path) -> np.ndarray:
    """[N, 2] true and predicted phases, joined by frame number.

    Predictions may be sparser than the truth, if they are evenly so. Either may end a step early,
    and predictions that are repeated for each frame may fill their last second.
    """
    truth, predicted = read_phases(truth_file), read_phases(predicted_file)
    true_frames, frames = sorted(truth), sorted(predicted)
    if frames[-1] > true_frames[-1] and len(frames) > 1:
        frames.pop()
    frames = [f for f in frames if not 0 < f - true_frames[-1] < _FRAMES_IN_A_SECOND] or frames
    if strays := [frame for frame in frames if frame not in truth]:
        raise StudyError(
            f"{predicted_file} has frame {strays[0]}, which {truth_file} lacks. Number both alike."
        )
    rows = np.searchsorted(true_frames, frames)
    step = int(np.diff(rows).min()) if len(rows) > 1 else 1
    if rows[0] >= step or (np.diff(rows) != step).any() or rows[-1] + 2 * step < len(truth):
        raise StudyError(
            f"{predicted_file} (frames {frames[0]} to {frames[-1]}) does not cover {truth_file} "
            f"(to {true_frames[-1]}) evenly. Predict every second, and number frames as the "
            "truth does."
        )
    return np.array([[truth[frame], predicted[frame]] for frame in frames])


def matched_classes(pairs: np.ndarray, where: Path) -> tuple[np.ndarray, np.ndarray]:
    """From [N, 2] phases as written, to the classes and [N, 2] positions in them."""
    written, positions = np.unique(pairs, return_inverse=True)
    spelled = np.array([_plain(name) for name in written.tolist()])[positions.reshape(-1, 2)]
    true, said = (set(column.tolist()) for column in spelled.T)
    numbered = [all(map(str.isdecimal, each)) for each in (true, said)]
    if numbered[0] != numbered[1]:
        names, codes = (said, true) if numbered[0] else (true, said)
        if not (names <= _CODES.keys() and codes <= set(_CODES.values())):
            raise StudyError(
                f"One of {where} and the truth names its phases, and the other numbers them. Use "
                "names in both, or 0 to 6 for Cholec80's phases in surgical order."
            )
        spelled = np.vectorize(lambda name: _CODES.get(name, name))(spelled)
    if any(numbered):
        _require_one_numbering(spelled.astype(int), where, of_cholec80=not all(numbered))
    elif strays := sorted(said - true - (_CODES.keys() if true <= _CODES.keys() else set())):
        shown = [name for name in written.tolist() if _plain(name) in strays]
        raise StudyError(
            f"{where} predicts {listed(shown)}, which the truth never has. Spell the phases as the "
            f"truth does: {listed(sorted(set(pairs[:, 0].tolist())), 20)}."
        )
    classes, numbers = np.unique(spelled, return_inverse=True)
    return classes, numbers.reshape(-1, 2)


def _plain(name: str) -> str:
    if re.fullmatch(r"\d{1,9}(\.0*)?", name):
        return str(int(float(name)))
    return re.sub(r"[\W_]", "", name.casefold()) if re.search(r"[^\W\d_]", name) else name


def _require_one_numbering(codes: np.ndarray, where: Path, of_cholec80: bool) -> None:
    """One video may well lack a phase, but codes that are all off by one are another numbering."""
    true, said = codes.T
    agreement = {shift: (said + shift == true).mean() for shift in (-1, 0, 1)}
    shifted = max(agreement.values()) > max(0.5, 3 * agreement[0]) and len(set(true)) > 2
    beyond = (said.min() < true.min() or said.max() > true.max()) and not set(true) <= set(said)
    fits_cholec80 = of_cholec80 or codes.max() < len(CHOLEC80_PHASES)
    if shifted or (beyond and not fits_cholec80):
        raise StudyError(
            f"{where} numbers its phases {said.min()} to {said.max()}, and the truth {true.min()} "
            f"to {true.max()}; they seem to start from different numbers. Number both alike."
        )
