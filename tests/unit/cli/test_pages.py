"""The report, frames.html and the review page in a browser, on real video with folds."""

import base64
import io
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from endostride.cli import main
from endostride.cli.destinations import is_table_of_scores
from endostride.config.picture import Picture
from endostride.data.decoding import shown_images
from endostride.report.review import Lane, Review, write_review
from support.browsers import PHONE, chromium, is_in_view, opened, time_in
from support.studies import ALL_RULES, NO_EXTRAS, planned, run_jobs, small

pytestmark = pytest.mark.slow
VIDEOS = ["seq3", "seq10", "seq16", "seq19", "seq20", "seq22"]
MASK = (500, 300, 700, 450)
CORNERS = ["x1_polyp", "y1_polyp", "x2_polyp", "y2_polyp"]
ALARMS = (0, 1, 2, 3, 4, 5, 6, 7)
"""The seconds at which they begin. Each lasts three frames, and is highest in its last."""


@pytest.fixture(scope="module")
def browser(need):
    need("chromium")
    with chromium() as launched:
        yield launched


@pytest.fixture(params=[1280, PHONE])
def visit(request, browser):
    """Opens a file at each width, and checks that the page fits and that no script failed."""
    pages = []
    errors = []

    def open_file(path):
        pages.append(opened(browser, path, request.param))
        pages[-1].on("pageerror", lambda error: errors.append(error))
        return pages[-1]

    yield open_file
    for page in pages:
        assert page.evaluate("document.documentElement.scrollWidth") <= request.param
        page.close()
    assert not errors


@pytest.fixture(scope="module")
def study(tmp_path_factory, reference):
    folder = tmp_path_factory.mktemp("polypgen")
    source = reference / "data/polypgen"
    videos = pd.read_csv(source / "videos.csv").query("video in @VIDEOS").drop(columns="split")
    videos["path"] = [source / path for path in videos["path"]]
    videos.to_csv(folder / "videos.csv", index=False)
    labels = pd.read_csv(source / "labels.csv").query("video in @VIDEOS")
    labels[labels["frame"] % 3 == 0].to_csv(folder / "labels.csv", index=False)
    config = small(
        NO_EXTRAS,
        pretrain=False,
        strides=[1],
        clip={"frames": 2, "size": 96},
        baselines=["untrained", "colour"],
        split={"folds": 3},
        datasets={"mine": {"mask": " ".join(map(str, MASK))}},
        tasks={"where": {"kind": "localisation", "columns": ["polyp"], "every": 6}},
        evaluate={
            "tasks": ["polyp", "where"],
            "probes": ["linear"],
            "hop": 1,
            "probe": {"c": [1]},
            "label_rule": "centre",
        },
        report={"names": {"mine": "PolypGen"}},
    )
    with chdir(folder):
        run_jobs(planned(config), *ALL_RULES)
    return folder


def test_the_first_screen_has_the_finding_and_links_that_land(study, visit):
    page = visit(study / "results/report.html")
    assert is_in_view(page.locator(".answer p").first)
    links = page.locator(".answer nav a")
    assert all(is_in_view(link) for link in links.all())
    for anchor in links.evaluate_all("links => links.map(link => link.hash)"):
        assert page.locator(anchor).count() == 1
    page.get_by_role("link", name="ROC curves").click()
    assert is_in_view(page.get_by_alt_text("ROC and precision"))
    page.get_by_role("link", name="Top").click()
    page.get_by_role("link", name="Clips of the worst").click()
    assert is_in_view(page.locator(".clips video").first)


def test_a_wide_table_keeps_the_names_of_its_rows(study, visit):
    page = visit(study / "results/report.html")
    scrolled = 0
    for table in page.locator(".scroll:visible").all():
        scrolled += table.evaluate("box => (box.scrollLeft = 1e4, box.scrollLeft > 0)")
        name = table.locator("td").first
        assert name.bounding_box()["x"] == pytest.approx(table.bounding_box()["x"], abs=1)
        if scrolled:
            assert name.bounding_box()["width"] < 0.6 * table.bounding_box()["width"]
    assert scrolled or page.viewport_size["width"] > PHONE


def test_the_index_of_the_frames_leads_to_each_video(study, visit):
    page = visit(study / "results/frames.html")
    assert page.locator("h1").inner_text() == "Stored frames: PolypGen"
    assert page.locator(".index a").all_inner_texts() == VIDEOS
    assert page.locator("img:not([width][height])").count() == 0
    page.get_by_role("link", name="seq20").click()
    assert is_in_view(page.locator("h4[id$=seq20]"))


def test_the_report_marks_the_same_frames_as_frames_html(study, browser):
    labels = []
    for name in ("frames.html", "report.html"):
        page = opened(browser, study / "results" / name)
        labels.append(page.locator("h4[id] + .contact div").all_text_contents())
        page.close()
    assert labels[0] == labels[1]
    assert any(label.endswith(("blank", "blurred", "frozen")) for label in labels[0])


@pytest.fixture(scope="module")
def review(tmp_path_factory, reference):
    """A page for nine seconds of real video, with scores that are planted."""
    times = np.arange(45) / 5
    scores = np.full(45, 0.1)
    for second in ALARMS:
        scores[5 * second : 5 * second + 3] = (0.6, 0.7, 0.9)
    lanes = [Lane("polyp", scores, scores > 0.5, 0.5)]
    content = Review("seq22", "", [], "alarms", lanes, np.arange(45), times, times >= 0, None)
    video = reference / "data/polypgen/videos/seq22.mp4"
    images = shown_images(video, None, Picture(crop="400 300 880 620"), 45)
    path = tmp_path_factory.mktemp("review") / "review.html"
    write_review(path, content._replace(is_calibrated=True), images)
    return path


def is_playing(page):
    return page.evaluate("!document.querySelector('video').paused")


def after(page, key):
    """Presses a key, and returns the video's time to a tenth of a second."""
    page.keyboard.press(key)
    return round(time_in(page), 1)


def highlighted(page):
    return page.locator(".alarm[aria-current] b").all_inner_texts()


def test_the_keys_work_wherever_the_focus_is(review, visit):
    page = visit(review)
    for selector in (".alarm >> nth=2", ".peak >> nth=2", "video", "#next", "#timeline", "h1"):
        page.locator(selector).click()
        page.evaluate("document.querySelector('video').pause()")
        page.evaluate("document.querySelector('video').currentTime = 2.8")
        assert after(page, "ArrowRight") == 3.8, selector
        assert after(page, "N") == 4, selector
        assert after(page, "P") == 3, selector
        page.keyboard.press("Space")
        assert is_playing(page), selector
        page.keyboard.press("Space")
        assert not is_playing(page), selector


def test_the_first_next_is_an_alarm_at_the_very_start(review, visit):
    page = visit(review)
    assert [after(page, key) for key in "nnnppp"] == [0, 1, 2, 1, 0, 0]


def test_previous_goes_back_while_the_video_plays(review, visit):
    page = visit(review)
    page.locator(".alarm").nth(5).click()
    # Within the page, so that a slow machine cannot let the video run on between the steps.
    times = page.evaluate("""async () => {
        const video = document.querySelector("video");
        const times = [];
        video.playbackRate = 0.25;
        await video.play();
        for (let press = 0; press < 3; press++) {
            const start = video.currentTime;
            while (video.currentTime < start + 0.03) await new Promise(requestAnimationFrame);
            document.dispatchEvent(new KeyboardEvent("keydown", {key: "p"}));
            times.push(video.currentTime);
        }
        return times;
    }""")
    np.testing.assert_allclose(times, [4, 3, 2], atol=0.1)


def test_buttons_step_through_the_alarms_and_nothing_scrolls_out_of_reach(review, visit):
    page = visit(review)
    page.evaluate("scrollTo(0, 1e4)")
    last = page.locator(".alarm").last
    last.evaluate("button => button.scrollIntoView({block: 'end'})")
    last.click()
    assert time_in(page) == pytest.approx(7, abs=0.01)
    for part in (last, page.locator("#screen"), page.locator("#previous"), page.locator("#next")):
        assert is_in_view(part)
    for name, expected in (("Previous", 6), ("Previous", 5), ("Next", 6)):
        page.get_by_role("button", name=name).click()
        assert time_in(page) == pytest.approx(expected, abs=0.01)


def test_a_picture_leads_to_its_own_moment_and_the_highlight_follows_the_video(review, visit):
    page = visit(review)
    page.locator(".peak").nth(1).click()
    assert time_in(page) == pytest.approx(1.4, abs=0.01)
    page.wait_for_function("document.querySelector('#now').textContent == '0:01.4: polyp 0.90'")
    assert highlighted(page) == ["0:01.0 to 0:01.4"]
    assert after(page, "ArrowRight") == 2.4
    assert highlighted(page) == ["0:02.0 to 0:02.4"]
    after(page, "Shift+ArrowRight")
    assert highlighted(page) == []
    legend = page.locator("#legend").inner_text()
    assert "dashed line is the threshold" in legend and "model's probability" in legend


@pytest.fixture(scope="module")
def outlined(study, reference):
    """The page and the table of one of the study's videos, with a second excluded."""
    page = study / "outlined.html"
    video = reference / "data/polypgen/videos/seq10.mp4"
    flags = ["--task", "where", "--exclude", "2.8-3.6", "-d", str(study)]
    with chdir(study):
        assert main(["score", str(video), "--out", str(page), *flags]) == 0
    table = study / "outlined_files/scores.csv"
    assert is_table_of_scores(table)
    return page, pd.read_csv(table).set_index("frame")


def test_the_outlines_are_those_of_the_fold_that_held_the_video_out(study, outlined):
    page, table = outlined
    fold = pd.read_csv(study / "results/videos.csv").set_index("video")["fold"]["seq10"]
    assert f"fold {fold} held it out" in page.read_text()
    assert not table["end_time"].between(2.79, 3.59).any()
    stored = map(pd.read_parquet, study.glob("results/evaluations/finetune/**/*predictions*"))
    tested = pd.concat(stored).query("video == 'seq10' and split == 'test' and centre < 14")
    tested = tested.dropna(subset="predicted_area_polyp")
    assert tested["predicted_area_polyp"].sum() > 0
    height, width = first_frame(study).shape[:2]
    visible = width * height - (MASK[2] - MASK[0]) * (MASK[3] - MASK[1])
    areas = table["area_polyp"][tested["centre"]] * visible
    np.testing.assert_allclose(areas, tested["predicted_area_polyp"], rtol=0.01, atol=20)


def first_frame(study):
    path = pd.read_csv(study / "videos.csv").set_index("video")["path"]["seq10"]
    return next(shown_images(Path(path), None, Picture(), 1))[2]


def drawn_on(page):
    """Returns bool [H, W]: where something is drawn over the video."""
    return pixels_of(page.locator("#screen canvas").evaluate("canvas => canvas.toDataURL()"))


def pixels_of(url):
    return np.array(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))))[..., 3] > 0


def test_the_outline_lies_where_the_table_says_and_not_on_what_is_hidden(study, outlined, visit):
    path, table = outlined
    page = visit(path)
    row = table.loc[table["area_polyp"].idxmax()]
    page.evaluate(f"seek({row['end_time'] + 0.1})")
    page.wait_for_function(f"!video.seeking && Math.abs(frameTime - {row['end_time']}) < 0.11")
    drawn = drawn_on(page)
    scale = drawn.shape[1] / first_frame(study).shape[1]
    x1, y1, x2, y2 = np.round(scale * row[CORNERS].astype(float)).astype(int)
    rows, columns = np.nonzero(drawn)
    for found, edge in ((columns, x1), (columns, x2), (rows, y1), (rows, y2)):
        assert abs(found - edge).min() <= 2
    x1, y1, x2, y2 = np.round(scale * np.array(MASK)).astype(int)
    assert not drawn[y1:y2, x1:x2].any()

    page.get_by_label("Show the model's outline").uncheck()
    assert not drawn_on(page).any()
    page.keyboard.press("o")
    assert drawn_on(page).any()
    page.evaluate("seek(2.9)")
    page.wait_for_function("document.querySelector('#now').textContent.endsWith('no score')")
    assert not drawn_on(page).any()


def test_the_outline_keeps_step_with_the_playing_video(outlined, visit):
    path, table = outlined
    page = visit(path)
    seen = page.evaluate("""() => new Promise(done => {
        const seen = [];
        const canvas = document.querySelector("#screen canvas");
        const note = (_, frame) => {
            const text = document.querySelector("#now").textContent;
            seen.push([frame.mediaTime, text, canvas.toDataURL()]);
            video.requestVideoFrameCallback(note);
        };
        video.requestVideoFrameCallback(note);
        video.onended = () => done(seen);
        video.playbackRate = 2;
        video.play();
    })""")
    assert seen
    for time, text, drawing in seen:
        frame = round(5 * time)
        score = table["score_polyp"].get(frame)
        assert text.endswith("no score" if score is None else f"polyp {score:.2f}")
        assert pixels_of(drawing).any() == (table["area_polyp"].get(frame, 0) > 0)
