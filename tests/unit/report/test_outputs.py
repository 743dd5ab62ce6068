"""Tables, figures and the report, from small studies run in this process."""

import html
import re

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import endostride
from endostride.cli import main
from endostride.errors import StudyError
from endostride.formats.results import read_results, write_results
from endostride.jobs import paths
from endostride.metrics.intervals import Interval
from endostride.report import findings
from endostride.report.results import Results
from endostride.report.table import Table, mean_and_sd, to_markdown
from endostride.report.table_files import to_latex
from endostride.report.views import curves, verdicts
from endostride.running.plans import started_studies
from support import outputs
from support.oracles import checked_scores
from support.papers import check_paper, compile_latex
from support.pins import changes
from support.studies import (
    ALL_RULES,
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

AWKWARD = r"a_b & 5% #1 $x^2$ {\bad} ~<script>é"


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    """A finished study whose every name is hostile to LaTeX, HTML, CSV or a path."""
    folder = tmp_path_factory.mktemp("awkward")
    write_sheet_study(folder, names=["../../up", "*", "v2", "=1+1", AWKWARD])
    entry = small()["datasets"]["mine"]
    study = {"dataset": AWKWARD, "datasets": {AWKWARD: entry}, "seeds": [0, 1]}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        baselines = {"baselines": ["untrained", "[c_%]"], "encoders": {"[c_%]": {"kind": "colour"}}}
        run_jobs(planned(small(study, baselines)), *ALL_RULES)
    return folder


def test_the_files_and_tables_are_the_pinned_ones(awkward):
    gone, new = changes(awkward / "results", "stride.txt")
    # The one table does not apply, and the other's caption has gained a sentence.
    (caption,) = (line for line in gone if not line.startswith("external.md"))
    assert caption.startswith("table1.md: Linear probes on")
    assert sorted(line for line in new if not line.startswith(("cohort.", "unusable."))) == [
        "differences.csv: column fraction",
        "intervals.csv: column fraction",
        "metrics.csv: column draw",
        "metrics.csv: column fraction",
        "metrics.csv: column step",
        "trials.csv: column draw",
        "trials.csv: column fraction",
    ]


def test_every_metric_follows_from_its_stored_predictions(awkward):
    assert len(checked_scores(awkward)) > 200


def test_table_1_holds_the_means_of_metrics_csv(awkward):
    rows = pd.read_csv(awkward / outputs.METRICS).query(
        "encoder == 'videomae' and protocol == 'linear'"
    )
    f1 = rows.query("task == 'polyp' and metric == 'f1'").pivot(
        index="seed", columns="stride", values="value"
    )
    lines = (awkward / "results/table1.md").read_text().replace("−", "-")
    for label, values, sign in (
        ("Dense", f1[1], ""),
        ("Sparse", f1[3], ""),
        ("Δ", f1[3] - f1[1], "+"),
    ):
        expected = re.escape(f"{values.mean():{sign}.3f} ± {values.std():.3f}")
        assert re.search(rf"\| {label} [^|]*\| {expected}", lines)
    assert "may be chance where it has no interval: 2 test patients are too few" in lines


def test_tables_and_macros_compile(awkward, need):
    need("pdflatex")
    tables = outputs.tables_in(awkward)
    body = r"\DatasetName \PrimaryInterval \typeout{F1 \result{videomae-3/3/polyp/linear/f1}}"
    log = compile_latex(awkward / "results", tables, r"\input{macros}", body)
    assert re.search(r"F1 [01]\.\d{3}", log)
    assert r"a\_b \& 5\% \#1" in tables[0].read_text()


def test_the_paper_fits_whatever_the_names(awkward, need):
    need("pdflatex")
    check_paper(awkward / "results", "onecolumn", "twocolumn")


def test_the_first_column_tells_the_verdicts_apart(awkward):
    lines = (awkward / "results/tables/verdicts.md").read_text().splitlines()
    labels = [line.split("|")[1] for line in lines if line.startswith("| stride")]
    assert len(set(labels)) == len(labels) > 3


def test_the_curves_show_both_sides_of_the_primary_comparison(here):
    write_sheet_study(here)
    plan = planned(small(NO_EXTRAS, strides=[1], seeds=[0], baselines=["colour"]))
    run_jobs(plan, *DATA_RULES, *ENCODER_RULES, *EVALUATION_RULES, "aggregate")
    roc = curves.figure(Results(plan.study)).axes[0]
    rows = read_results(outputs.METRICS).query("protocol == 'linear' and metric == 'auroc'")
    files = rows.query("task == 'polyp'").set_index("encoder")["predictions"]
    drawn = zip(("videomae", "colour"), roc.get_legend().texts, roc.lines[:-1], strict=True)
    for encoder, name, line in drawn:
        test = pd.read_parquet(files[encoder]).query("split == 'test'")
        area = roc_auc_score(test["target"], test["score"])
        assert name.get_text().lower() == f"{encoder}: {area:.3f}"
        assert np.trapezoid(line.get_ydata(), line.get_xdata()) == pytest.approx(area, abs=0.005)


def test_a_report_to_mail_has_display_names_and_neither_frames_nor_patients(here):
    write_sheet_study(here, names=[f"Jones{number}" for number in range(5)])
    (here / "videos.csv").write_text(
        re.sub(r",p(\d)", r",Smith\1", (here / "videos.csv").read_text())
    )
    study = small(NO_EXTRAS, pretrain=False, baselines=["colour"], strides=[1])
    run_jobs(planned(study), *ALL_RULES)
    page = paths.REPORT.read_text()
    assert all(each in page for each in ("Jones3", "Smith3", "data:image/jpeg", "on mine"))
    names = {"MINE": "our archive", "colour": "Hue & Co"}
    plan = planned(small(study, report={"pixels": False, "names": names}))
    assert not {job.rule for job in run_jobs(plan, *ALL_RULES)} & {
        "embed_colour",
        "evaluate_linear",
    }
    page = re.sub(r"data:image/png;[^\"]*", "", paths.REPORT.read_text())
    assert not re.search("Jones|Smith|data:image/jpeg|<video|on mine", page)
    for file in (outputs.table("table1"), outputs.METHODS):
        assert "our archive" in file.read_text() and r"Hue \& Co" in file.read_text()
    with pytest.raises(StudyError, match=r"report\.names.*'colour'"):
        planned(small(study, report={"names": {"color": "Hue"}}))


def test_a_study_opens_as_data_frames_from_anywhere(awkward, here):
    study = endostride.open_study(awkward)
    predicted = study.predictions("videomae", stride=3, seed=1, eval_stride=3).query(
        "split == 'test'"
    )
    stated = study.metrics.query(
        "encoder == 'videomae' and stride == '3' and seed == 1 and eval_stride == '3' "
        "and task == 'polyp' and protocol == 'linear' and metric == 'auroc'"
    )
    assert roc_auc_score(predicted["target"], predicted["score"]) == pytest.approx(
        stated["value"].item()
    )
    clips = study.embeddings("videomae", 3, 1)
    assert set(clips["split"]) == {"train", "val", "test"} and clips["patient"].nunique() == 5
    assert clips["polyp"].tolist() == [
        any(15 <= frame < 25 for frame in range(start, start + 10, 3)) for start in clips["start"]
    ]
    first = clips.query("video == 'v2'").iloc[3]
    frames = endostride.open_frames(next(awkward.glob("results/frames/v2-*")))
    pixels = torch.tensor(np.stack([frames[first["start"] + 3 * n] for n in range(4)]))
    encoder = endostride.load_encoder(next(awkward.glob("results/encoders/*stride3*/seed1")))
    expected = encoder(pixels.permute(0, 3, 1, 2)[None])[0].detach()
    np.testing.assert_allclose(first["embedding"], expected, atol=1e-4)
    with pytest.raises(StudyError, match="Did you mean 'videomae'"):
        study.embeddings("videomea")
    with pytest.raises(StudyError, match="No study has been run"):
        endostride.open_study(here)


def test_any_text_compiles(tmp_path, need):
    need("pdflatex")
    texts = [
        chr(code) + "x"
        for code in (*range(33, 127), *range(161, 384), 0x394, 0x416, 0x4E2D, 0x1F600)
    ]
    table = Table("t", "".join(texts), ["a", "b"], [[[text, text] for text in texts]], texts)
    (tmp_path / "t.tex").write_text(to_latex(table))
    assert "Output written" in compile_latex(tmp_path, [tmp_path / "t.tex"])


def test_the_report_stands_alone_and_keeps_text_as_text(awkward):
    page = (awkward / paths.REPORT).read_text()
    assert "<script" not in page
    assert AWKWARD in html.unescape(page)
    assert all(
        link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)"', page)
    )
    # Every figure but that of the worst clips, which the page plays instead.
    assert page.count("data:image/png") == len(outputs.figures_in(awkward)) - 1 == 10
    assert page.index("This study cannot tell") < page.index("Warnings") < page.index("Table 1")
    for kind in ("Table", "Figure"):
        numbers = list(map(int, re.findall(rf"<figcaption>(?:<b>)?{kind} (\d+)", page)))
        assert numbers[3:] and numbers == list(range(1, len(numbers) + 1))


def test_figures_embed_truetype_fonts(awkward):
    figures = outputs.figures_in(awkward)
    assert len(figures) == 11
    for figure in figures:
        content = figure.read_bytes()
        assert b"/FontFile2" in content
        assert b"/Type3" not in content


def test_the_planted_polyps_are_detected_and_listed_apart_from_metrics_csv(awkward):
    polyps = read_results(awkward / paths.POLYPS).query("encoder == '[c_%]' and eval_stride == '1'")
    assert (
        polyps[["first_seen_seconds", "frames", "detected"]].to_numpy().tolist()
        == [[0.6, 10, 1]] * 2
    )
    assert "'=1+1" in (awkward / paths.BREAKDOWN).read_text()
    assert "sensitivity" in set(read_results(awkward / paths.BREAKDOWN)["metric"])
    assert "polyps" not in set(read_results(awkward / outputs.METRICS)["metric"])


@given(st.lists(st.text("='+-@a0.NA,\" ", min_size=1), min_size=1))
def test_names_come_back_from_csv_unchanged_and_never_as_formulas(tmp_path_factory, names):
    path = tmp_path_factory.mktemp("csv") / "t.csv"
    write_results(path, pd.DataFrame({"video": names, "value": -1.5}))
    assert read_results(path).to_dict("list") == {"video": names, "value": [-1.5] * len(names)}
    assert not pd.read_csv(path, dtype=str, na_filter=False)["video"].str.match("[=+@-]").any()


def test_one_seed_has_no_sd_and_an_undefined_score_no_number():
    assert [mean_and_sd(np.array(v)) for v in ([0.5], [0.5, np.nan])] == ["0.500", "undefined"]


@pytest.mark.slow
def test_without_labels_brightness_is_scored_and_polyps_are_undefined(here):
    write_sheet_study(here)
    write_video(here / "4.mp4", footage(4, 6))
    run_jobs(planned(small(datasets={"mine": {"labels": None}})), *ALL_RULES)
    scores = pd.read_csv(outputs.METRICS).query("protocol == 'linear' and metric == 'accuracy'")
    assert scores.groupby("task")["value"].count().to_dict() == {"brightness": 2, "polyp": 0}
    assert "Undefined: no training clip has a polyp label" in outputs.table("table1").read_text()
    assert "Too short for an evaluation clip at stride 3: v4" in paths.REPORT.read_text()


def test_one_stride_with_no_val_or_test_split_and_no_extras_still_reports(here):
    write_sheet_study(here, splits=("train", "train"))
    run_jobs(planned(small(NO_EXTRAS, strides=["0.08s"])), *ALL_RULES)
    assert not pd.read_csv(outputs.METRICS)["diagnostic"].any()
    assert "no labelled clips in the test split" in paths.REPORT.read_text()


def test_a_stride_that_no_video_fits_is_an_error(here):
    write_sheet_study(here)
    with pytest.raises(
        StudyError, match="No training video is long enough for 4 frames at stride 30"
    ):
        run_jobs(planned(small(strides=[30])), *ALL_RULES)


def test_check_lists_every_problem_at_once(here, capsys):
    write_sheet_study(here)
    (here / "study.yaml").write_text(yaml.safe_dump(small(baselines=["resnet50"])))
    assert main(["check"]) == 0
    assert "about 200 frames" in capsys.readouterr().out
    (here / "0.mp4").unlink()
    (here / "3.mp4").write_text("not a video")
    write_video(here / "4.mp4", footage(4, 6))
    (here / "labels.csv").write_text(
        re.sub(r"(v2,\d+),1", r"\1,0", (here / "labels.csv").read_text())
    )
    assert main(["check"]) == 1
    said = capsys.readouterr().out
    for problem in (
        "0.mp4 does not exist",
        "3.mp4 cannot be opened",
        "stride 3: v4",
        "resnet50.a1_in1k are not cached",
    ):
        assert problem in said
    assert not (here / "results").exists()


def test_a_detectable_difference_beyond_the_metrics_range_is_not_printed(awkward, monkeypatch):
    monkeypatch.chdir(awkward)
    results = Results(started_studies()[0])
    gap = Interval(0.03, 0.01, -1, 1, p=0.9, detectable=1.514, from_patients=0.9)
    monkeypatch.setattr(results, "difference", lambda *sides: gap)
    answer = " ".join(findings.answer(results))
    table = to_markdown(verdicts.table(results))
    for text in (answer, table):
        assert "no difference could be found" in text
        assert "1.514" not in text
