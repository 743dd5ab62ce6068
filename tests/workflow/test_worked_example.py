"""docs/example.md on PolypGen under five folds, from the videos to a compiled paper.

Every count in the captions and the methods is made again from the labels and the predictions.
"""

import html
import re
import subprocess
from contextlib import chdir
from pathlib import Path

import pandas as pd
import pytest
import yaml
from sklearn.metrics import f1_score

from endostride.cli import main
from endostride.formats.results import read_results
from endostride.jobs import paths
from support import outputs
from support.studies import ALL_RULES, ROOT, examples, planned, run_jobs

pytestmark = pytest.mark.slow
FRAMES_IN_A_CLIP = 4
FRAMES_IN_A_TOKEN = 2
HOP = 5
LEAST_FOR_AN_INTERVAL = 5
SENSITIVITY_AIMED_AT = "0.900"


@pytest.fixture(scope="module")
def finished(reference, tmp_path_factory):
    data = reference / "data/polypgen"
    folder = tmp_path_factory.mktemp("example") / "my-study"
    assert main(["init", str(folder), "--videos", str(data / "videos")]) == 0
    study = yaml.safe_load(examples("example.md")["study.yaml"]) | {"split": {"folds": 5}}
    # No count depends on how well the encoders are trained, or on the costliest controls.
    study["pretrain"]["steps"] = 2
    study["datasets"][study["dataset"]]["colour_matrix"] = "bt601"  # As for the known answers.
    study["controls"] = {"shuffled_labels": False, "shuffled_frames": False}
    with chdir(folder):
        known = pd.read_csv(data / "videos.csv")[["video", "patient", "site"]]
        sheet = pd.read_csv("videos.csv")[["video", "path"]].merge(known)
        sheet.to_csv("videos.csv", index=False)
        labels = pd.read_csv(data / "labels.csv").groupby(["video", "frame"])["polyp"].max()
        labels[labels == 1].to_csv("labels.csv")
        run_jobs(planned(study), *ALL_RULES)
    return folder, labels, sheet.set_index("video")["patient"]


@pytest.fixture
def example(finished, monkeypatch):
    monkeypatch.chdir(finished[0])
    return finished[1:]


def clips_of(labels):
    """Each clip's label, by video and centre: whether any of its frames shows a polyp."""
    clips = {}
    for video, frames in labels.groupby("video"):
        for centre in range(HOP, len(frames) - 1, HOP):
            clips[video, centre] = frames.iloc[centre - 2 : centre + 2].max()
    return pd.Series(clips)


def linear_rows(metric):
    rows = read_results(outputs.METRICS).query("protocol == 'linear' and task == 'polyp'")
    return rows[rows["metric"] == metric]


def prose():
    """The methods, and every table with its caption and notes."""
    files = [outputs.METHODS, *paths.RESULTS.rglob("*.md")]
    return "\n".join(file.read_text() for file in files)


def test_each_count_is_that_of_the_labels_and_the_predictions(example):
    labels, patient_of = example
    clips = clips_of(labels)
    overall = linear_rows("f1").query("fold == ''")
    for row in overall.itertuples():
        joined = pd.read_parquet(row.predictions).set_index(["video", "centre"])
        assert joined["target"].to_dict() == clips.to_dict()
        assert row.value == pytest.approx(f1_score(joined["target"], joined["predicted"]))
    starts = labels.groupby("video").transform(lambda frames: frames.diff().fillna(frames) == 1)
    tested = patient_of[clips.index.get_level_values(0)].nunique()
    with_both_classes = (joined.groupby("patient")["target"].nunique() == 2).sum()
    expected = {
        "videos": {len(patient_of)},
        "patients": {tested, with_both_classes, LEAST_FOR_AN_INTERVAL},
        "held-out patients": {tested},
        "frames": {len(labels), FRAMES_IN_A_CLIP, FRAMES_IN_A_TOKEN},
        "labelled clips": {len(clips)},
        "folds": {joined["fold"].nunique()},
        "seeds": {overall.query("encoder == 'videomae'")["seed"].nunique()},
        "polyps": {starts.sum()},
        "secondary comparison": {read_results(outputs.DIFFERENCES)["p_holm"].count()},
    }
    # The size that is advised for another study is no count of this one.
    text = re.sub(r"about [\d,]+ test patients and \d+ seeds", "", prose())
    found = {
        noun: set(map(int, re.findall(rf"(?<![\d.])(\d+) {noun}\b", text))) for noun in expected
    }
    assert found == expected
    assert patient_of.nunique() == tested == 13
    assert rf"\newcommand{{\TestPatients}}{{{tested}}}" in outputs.MACROS.read_text()


def test_the_text_names_the_folds_whose_val_lacks_a_class(example):
    lacking = []
    for row in linear_rows("auroc").query("encoder == 'resnet18' and fold != ''").itertuples():
        if pd.read_parquet(row.predictions).query("split == 'val'")["target"].nunique() < 2:
            lacking.append(row.fold)
    assert lacking
    for file in (outputs.METHODS, outputs.table("table1", ".md")):
        (named,) = re.findall(r"in folds? (.*), the validation patients lacked", file.read_text())
        assert re.findall(r"\d", named) == lacking
    assert "not tuned" not in prose()


def test_the_alarms_have_one_denominator(example):
    events = read_results(paths.POLYPS).query("encoder == 'resnet18'")
    shares = read_results(paths.BREAKDOWN).query("by == 'all' and encoder == 'resnet18'")
    shares = shares.set_index("metric")["value"]
    assert shares["sensitivity"] == pytest.approx(events["detected"].mean())
    for name in ("sensitivity_within_2s", "sensitivity_within_5s", "sensitivity_perfect"):
        found = shares[name] * len(events)
        assert found == pytest.approx(round(found)) and found


def test_the_headline_and_every_figure_of_a_warning_stand_in_a_table(example):
    page = html.unescape(paths.REPORT.read_text())
    cells = " ".join(re.findall(r"<td[^>]*>(.*?)</td>", page))
    warnings = page.partition('class="warnings"')[2].partition("</ul>")[0]
    quoted = re.findall(r"[+−]?\d\.\d{2,3}\b(?!,? in \d+ fit)", warnings)
    assert quoted
    assert {figure for figure in quoted if figure not in cells} <= {SENSITIVITY_AIMED_AT}
    scores = linear_rows("auroc").query("fold == ''").groupby("encoder")["value"].mean()
    primary = outputs.table("primary", ".md").read_text().replace("−", "-")
    for text in (scores["videomae"], scores["resnet18"]):
        assert re.search(rf"\| {text:.3f}†? \[", primary)
    assert f"{scores['videomae'] - scores['resnet18']:+.3f}" in primary
    assert "Stride 1" not in page
    assert f"beat the baseline ResNet-18, whose polyp AUROC is {scores['resnet18']:.3f}" in warnings


def test_the_paper_of_the_docs_compiles_and_cites_its_encoders(example, need):
    need("pdflatex")
    manual = (ROOT / "docs/example.md").read_text()
    Path("paper.tex").write_text(re.search(r"```latex\n(.*?)```", manual, re.DOTALL)[1])
    command = re.search(r"^pdflatex paper.*", manual, re.MULTILINE)[0]
    subprocess.run(command, shell=True, check=True, stdin=subprocess.DEVNULL, capture_output=True)
    log = Path("paper.log").read_text(errors="replace")
    assert "Output written" in log
    assert not re.search("Overfull|undefined", log)
    assert "Deep residual learning" in Path("paper.bbl").read_text()
    assert paths.bare(outputs.table("verdicts")).read_text().count(r"\toprule") == 1
