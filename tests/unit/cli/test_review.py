"""The page of endostride score, in a real browser."""

import av
import numpy as np
import pandas as pd
import pytest

from endostride.cli import main
from endostride.metrics.novelty import standing
from support.browsers import chromium, opened, time_in
from support.studies import (
    DATA_RULES,
    ENCODER_RULES,
    EVALUATION_RULES,
    NO_EXTRAS,
    planned,
    run_jobs,
    small,
    write_sheet_study,
)
from support.videos import footage, write_video

SQUARES = (range(50, 60), range(150, 160))


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """It finds a bright square. new.wmv, which no browser plays, has one at 2 s and at 6 s."""
    folder = tmp_path_factory.mktemp("review")
    write_sheet_study(folder)
    frames = footage(7, 200)
    for each in SQUARES:
        frames[each, 20:44, 20:44] = (250, 250, 40)
    frames[:, :8, :16] = 255  # Where the recorder writes a name.
    write_video(folder / "new.wmv", frames, "wmv2")
    asked = {"tasks": ["polyp"], "probes": ["linear", "attentive"], "label_rule": "any"}
    config = small(NO_EXTRAS, pretrain=False, baselines=["untrained"], strides=[1])
    config = small(config, evaluate=asked, probes={"attentive": {"epochs": 2}})
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        plan = planned(small(config, datasets={"mine": {"mask": "0 0 18 10"}}))
        run_jobs(plan, *DATA_RULES, *ENCODER_RULES, *EVALUATION_RULES)
    return folder


def score(study, out, *flags, video="new.wmv"):
    assert main(["score", str(study / video), "--out", str(out), "-d", str(study), *flags]) == 0
    return pd.read_csv(out.with_name(f"{out.stem}_files") / "scores.csv")


@pytest.fixture(scope="module")
def browser(need):
    need("chromium")
    with chromium() as launched:
        yield launched


def test_a_click_on_an_alarm_finds_the_video_at_that_time(study, here, browser):
    scores = score(study, here / "made/a #1 & b.html")
    (here / "made").rename(here / "moved")
    page = opened(browser, here / "moved/a #1 & b.html")
    starts = scores["end_time"][scores["alarm"].diff().fillna(scores["alarm"]) == 1].tolist()
    alarms = page.locator("button.alarm")
    assert alarms.count() == len(starts) >= 2
    for number, start in reversed(list(enumerate(starts))):
        alarms.nth(number).click()
        assert time_in(page) == pytest.approx(start, abs=0.01)
    assert all(any(abs(start - each[0] / 25) < 0.15 for start in starts) for each in SQUARES)
    page.keyboard.press("n")
    assert time_in(page) == pytest.approx(starts[1], abs=0.01)

    box = (timeline := page.locator("#timeline")).bounding_box()
    timeline.click(position={"x": box["width"] * 5.2 / 8, "y": box["height"] / 2})
    assert time_in(page) == pytest.approx(5.2, abs=0.05)
    page.keyboard.press("ArrowRight")
    assert time_in(page) == pytest.approx(6.2, abs=0.05)

    page = opened(browser, here / "moved/a #1 & b.html", width=360)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_the_page_shows_neither_what_is_masked_nor_what_is_excluded(study, here):
    scores = score(study, here / "r.html", "--exclude", "1.8-3")
    assert not scores["end_time"].between(1.8, 3).any()
    with av.open(here / "r_files/video.mp4") as container:
        frames = {round(f.time * 25): f.to_ndarray(format="rgb24") for f in container.decode()}
    assert max(frame[:7, :15].max() for frame in frames.values()) < 40
    assert all((frame.mean() < 4) == (45 <= number < 75) for number, frame in frames.items())
    assert [n for n, frame in frames.items() if frame[32, 32, 2] < 80 < 220 < frame[32, 32, 0]] == [
        *SQUARES[1]
    ]


def test_an_attentive_probe_shows_where_it_looked(study, here, browser):
    own = score(study, here / "r.html", "--probe", "attentive", "--hop", "1", video="3.mp4")
    (stored,) = study.glob("results/evaluations/finetune/**/*predictions*.parquet")
    both = pd.read_parquet(stored).query("video == 'v3'").merge(own, on="start")
    assert len(both) > 10
    np.testing.assert_allclose(1 / (1 + np.exp(-both["score"])), both["polyp_score"], atol=1e-4)
    page = opened(browser, here / "r.html")
    page.locator("#timeline").click()
    time_in(page)
    painted = "c => Math.max(...c.getContext('2d').getImageData(0, 0, c.width, c.height).data)"
    assert not page.locator("#screen canvas").evaluate(painted)
    page.locator("#look").check()
    assert page.locator("#screen canvas").evaluate(painted)


def test_a_video_unlike_the_training_data_is_warned_of(study, here, caplog):
    score(study, here / "own.html", video="3.mp4")
    assert "unlike the training data" not in caplog.text + (here / "own.html").read_text()
    write_video(study / "other.mp4", 255 - footage(8)[:, :, :, ::-1] // 4)
    score(study, here / "other.html", video="other.mp4")
    assert "unlike the training data" in caplog.text
    assert "unlike the training data" in (here / "other.html").read_text()


def patients_clips(rng, count):
    """[count, 10, 8]: each patient's clips lie around a centre of their own."""
    return rng.normal(size=(count, 1, 8)) + 0.5 * rng.normal(size=(count, 10, 8))


def is_unlike(study, video):
    patients = np.arange(len(study)).repeat(10)
    return standing(np.concatenate(study), patients, patients < 0.7 * len(study), video).is_unlike


def test_about_one_familiar_patient_in_twenty_is_warned_of():
    rng = np.random.default_rng(0)
    drawn = (patients_clips(rng, 41) for _ in range(100))
    assert 0.01 <= np.mean([is_unlike(each[1:], each[0]) for each in drawn]) <= 0.15


@pytest.mark.parametrize("seed", range(3))
def test_one_odd_patient_does_not_hide_an_unusual_video(seed):
    video, *study = patients_clips(np.random.default_rng(seed), 14)
    study[-1] += 100
    assert is_unlike(study, video + 10)
    assert not is_unlike(study[:2], video + 10)
