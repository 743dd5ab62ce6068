import json

import pytest

from endostride.cli import main
from endostride.formats.phase_files import CHOLEC80_PHASES


@pytest.fixture
def score(capsys):
    def run(truth, predicted):
        code, output = (
            main(["score-phases", str(truth), str(predicted), "--json"]),
            capsys.readouterr(),
        )
        return output.err if code else json.loads(output.out)

    return run


def test_the_six_known_answers(reference, score):
    scores = score(
        reference / "data/cholec80-phases/truth", reference / "data/cholec80-phases/predicted"
    )
    known = {
        "accuracy": 0.860588,
        "accuracy_per_video": 0.869414,
        "f_f1": 0.812782,
        "jaccard": 0.688202,
        "v_f1": 0.811533,
        "v_f1_present": 0.821172,
    }
    assert {name: scores[name] for name in known} == pytest.approx(known, abs=1e-6)
    clocks = {"weighted_f1": (0.6985, 0.5584), "accuracy": (0.7306, 0.6037), "edit": (0.774, 0.438)}
    for name, both in clocks.items():
        assert (scores[f"{name}_clock_only"], scores[f"{name}_time_only"]) == pytest.approx(
            both, abs=6e-4
        )
    assert (scores["edit"], scores["f1@50"]) == pytest.approx((0.182207, 0.149242), abs=1e-6)
    assert all(
        scores["intervals"][name][0] < value < scores["intervals"][name][1]
        for name, value in known.items()
    )


@pytest.mark.parametrize(
    "case", ["common-files/pred_suffix", "common-files/repeated25", "unmatched-names/spaced_names"]
)
def test_other_scripts_files_are_scored(reference, score, case):
    folder = reference / f"faults/inputs/phases-{case}"
    expected = pytest.approx(0.904762, abs=0.03 if "repeated" in case else 1e-6)
    assert score(folder / "truth", folder / "pred")["accuracy"] == expected


def test_classes_that_cannot_be_matched_get_no_score(reference, score, against_25_fps_truth):
    folder = reference / "faults/inputs/phases-unmatched-names/autolaparo_codes"
    assert "0 to 6, and the truth 1 to 7" in score(folder / "truth", folder / "pred")
    for phase, message in (
        (lambda s: "Prep", "predicts Prep"),
        (lambda s: s // 2 + 1, "different numbers"),
    ):
        assert message in against_25_fps_truth("".join(f"{25 * s}\t{phase(s)}\n" for s in range(8)))


@pytest.fixture
def against_25_fps_truth(tmp_path, score):
    for name in ("truth", "predicted"):
        (tmp_path / name).mkdir()
    lines = "".join(f"{frame}\t{CHOLEC80_PHASES[frame // 50]}\n" for frame in range(201))
    (tmp_path / "truth/video01-phase.txt").write_text("Frame\tPhase\n" + lines)

    def run(text):
        (tmp_path / "predicted/video01-phase.txt").write_text(text)
        return score(tmp_path / "truth", tmp_path / "predicted")

    return run


@pytest.mark.parametrize("line", ["{}\t{}\n", "{},{}\r\n", "{} {}\n\n"])
def test_numbered_predictions_at_1_fps_are_joined_by_frame(against_25_fps_truth, line):
    text = "".join(
        line.format(25 * second, phase) for second, phase in enumerate([0, 0, 1, 1, 2, 2, 3, 0])
    )
    assert against_25_fps_truth(text)["accuracy"] == 7 / 8


@pytest.mark.parametrize(
    ("frames", "message"),
    [
        (range(8), "does not cover"),
        ([0, 25, 75, 100, 125, 150, 175], "evenly"),
        ([0, 0], "line 2: frame 0 comes twice"),
    ],
)
def test_predictions_that_skip_frames_are_refused(against_25_fps_truth, frames, message):
    assert message in against_25_fps_truth("".join(f"{frame}\t0\n" for frame in frames))
