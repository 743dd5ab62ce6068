"""A study with several tasks gets a ranking: its file, table, figure and sentences."""

import html
import re

import numpy as np
import pandas as pd
import pytest

from endostride.config.load import load_config
from endostride.formats.results import read_results, write_results
from endostride.metrics.ranks import rank_encoders
from endostride.report import ranking, standings
from endostride.report.results import Results
from endostride.report.scoring import score_study
from endostride.report.table import to_markdown
from endostride.report.views import ranking as view
from endostride.running.own_files import RESULT_FILES
from endostride.running.plans import build_plan
from endostride.stages import project_umap
from endostride.study.address import MEAN
from endostride.study.ranking import ranked_columns
from support import outputs
from support.papers import check_paper, compile_latex
from support.studies import (
    ALL_RULES,
    DATA_RULES,
    ENCODER_RULES,
    NO_EXTRAS,
    planned,
    run_jobs,
    small,
)
from support.videos import footage, write_video

RANKING = outputs.RESULTS / "ranking.csv"
COPY = "=c_% & <b>"
OTHER = "b_2 & $"
SPLITS = ("train", "train", "val", "test", "test", "test", "test")
STUDY = small(
    {"controls": NO_EXTRAS["controls"]},
    datasets={OTHER: {"kind": "sheet", "videos": "b/videos.csv", "labels": "b/labels.csv"}},
    strides=[1],
    seeds=[0, 1, 2],
    baselines=["colour", COPY],
    encoders={COPY: {"kind": "colour"}},
    evaluate={"tasks": ["polyp", "blood", "size"], "probes": ["linear"], "hop": 4},
    tasks={
        "blood": {"level": "frame"},
        "size": {"dataset": OTHER, "kind": "ordinal", "metric": "mae"},
    },
    statistics={"min_patients": 3},
    report={"pixels": False},
)


def write_dataset(folder, first):
    """Labels that tint the picture, with noise. The fourth video has no label `blood`."""
    folder.mkdir(exist_ok=True)
    videos = ["video,path,patient,split"]
    labels = ["video,frame,polyp,blood,size"]
    for number, split in enumerate(SPLITS, first):
        rng = np.random.default_rng(number)
        values = np.repeat([rng.permutation(10) for _ in range(3)], 4, axis=1).T
        tint = 12 * values + np.repeat(rng.integers(60, size=(10, 3)), 4, axis=0)
        frames = footage(number) // 4 + tint[:, None, None].astype(np.uint8)
        write_video(folder / f"{number}.mp4", frames)
        videos.append(f"video{number},{number}.mp4,person{number},{split}")
        for frame, (polyp, blood, size) in enumerate(values):
            cell = "" if number == 3 else int(blood > 4)
            labels.append(f"video{number},{frame},{int(polyp > 4)},{cell},{size // 3}")
    (folder / "videos.csv").write_text("\n".join(videos) + "\n")
    (folder / "labels.csv").write_text("\n".join(labels) + "\n")


def write_datasets(folder):
    write_dataset(folder, 0)
    write_dataset(folder / "b", 10)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranked")
    write_datasets(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr(project_umap, "_FEWEST_CLIPS", 1000)  # UMAP is slow to start.
        plan = planned(STUDY)
        run_jobs(plan, *ALL_RULES)
        return folder, plan.study, score_study(plan.study)


@pytest.fixture
def study(finished, monkeypatch):
    """The finished study's record and scores, in its folder. Its ranking.csv may be changed."""
    folder, record, scores = finished
    monkeypatch.chdir(folder)
    written = RANKING.read_bytes()
    yield record, scores.copy()
    RANKING.write_bytes(written)


def ranked_again(record, scores):
    ranking.write_ranking(RANKING, record, scores)
    return read_results(RANKING).set_index("encoder")


def test_the_score_that_stands_for_a_task_is_on_samples_that_all_share(here):
    write_datasets(here)

    def columns(*changes, **more):
        found = ranked_columns(planned(small(STUDY, *changes, **more)).study).values()
        return [(column.protocol, column.metric, column.eval_stride) for column in found]

    assert columns() == [("linear", "auroc", "1"), ("linear", "auroc", ""), ("linear", "mae", "1")]
    assert columns(strides=[1, 3])[0] == ("matrix", "auroc", MEAN)
    assert columns(NO_EXTRAS, strides=[1, 3])[0] == ("linear", "auroc", "1")
    named = {"tasks": {"blood": {"metric": "f1"}}}
    assert columns(named)[1] == ("linear", "f1", "")
    by_distance = columns(named, evaluate={"probes": ["euclidean", "linear"]})
    assert by_distance[1:] == [("euclidean", "auroc", ""), ("linear", "mae", "1")]


def test_brightness_makes_no_ranking_and_an_earlier_one_goes(here):
    write_datasets(here)
    config = small(STUDY, pretrain=False, baselines=["colour"])
    assert RANKING in planned(config).of("aggregate")[0].outputs
    assert RANKING in RESULT_FILES

    plan = planned(small(config, evaluate={"tasks": ["polyp", "brightness"]}))
    assert not [path for job in plan.finals for path in job.outputs if "ranking" in path.name]
    write_results(RANKING, pd.DataFrame({"encoder": ["colour"]}))
    run_jobs(plan, *DATA_RULES, *ENCODER_RULES, "evaluate_linear", "aggregate")
    assert not RANKING.exists()
    assert "There is no ranking" in to_markdown(view.table(Results(plan.study)))


@pytest.mark.slow
class TestAFinishedStudy:
    def test_the_ranks_follow_from_metrics_csv_and_copies_tie(self, study):
        rows = read_results(outputs.METRICS).query("split == 'test' and protocol == 'linear'")
        means = rows.pivot_table("value", "encoder", ["task", "metric"])
        mine = ((-means["polyp", "auroc"]).rank() + (-means["blood", "auroc"]).rank()) / 2
        expected = (mine + means["size", "mae"].rank()) / 2
        found = read_results(RANKING).set_index("encoder")
        assert found["mean_rank"].to_dict() == expected.to_dict()
        assert found["mean_rank"].is_monotonic_increasing
        assert found["rank_on_mine"].to_dict() == mine.to_dict()
        assert found.loc["colour"].tolist() == found.loc[COPY].tolist()
        assert found["first"].sum() == pytest.approx(1)
        assert "\n'=c_%" in RANKING.read_text()

    def test_a_patient_without_one_tasks_labels_keeps_their_place(self, study, monkeypatch):
        given = []
        monkeypatch.setattr(
            ranking, "rank_encoders", lambda *how: given.extend(how[0]) or rank_encoders(*how)
        )
        record, scores = study
        ranked_again(record, scores)
        blood = given[1].scores[1]
        own = scores.query("encoder == 'colour' and task == 'blood' and metric == 'auroc'")
        assert blood.replicates[0] == pytest.approx([*blood.values, *own["replicates"].item()])

    def test_only_the_pretrained_encoders_own_data_set_is_marked(self, study):
        rows = view.table(Results(study[0])).sections[0]
        marked = {row[0]: [cell.endswith("(seen)") for cell in row[3:]] for row in rows}
        assert marked.pop("VideoMAE") == [True, True, False]
        assert marked == {"colour": [False] * 3, COPY: [False] * 3}

    @pytest.mark.parametrize(
        ("changes", "reason"),
        [
            ({"value": np.nan, "note": "the probe diverged"}, "the probe diverged"),
            ({"samples_digest": "other"}, "it was scored on other samples or labels than the rest"),
        ],
    )
    def test_an_encoder_that_lacks_a_task_is_unranked(self, study, changes, reason):
        record, scores = study
        lacking = (scores["encoder"] == "videomae") & (scores["task"] == "size")
        scores.loc[lacking, list(changes)] = list(changes.values())
        found = ranked_again(record, scores)
        assert found["mean_rank"].dropna().to_dict() == {"colour": 1.5, COPY: 1.5}
        results = Results(record)
        assert f"Unranked, VideoMAE: it lacks size, since {reason}." in view.table(results).notes
        assert "cannot tell which of the 2 ranked encoders" in standings.who_leads(results)[0]

    def test_a_probe_that_suits_one_encoder_leaves_nothing_to_rank(self, study):
        _, scores = study
        record = build_plan(load_config(small(STUDY, evaluate={"probes": ["attentive"]}))).study
        scores = scores.query("encoder == 'videomae'").assign(protocol="attentive")
        found = ranked_again(record, scores)
        assert found["mean_rank"].isna().all()
        assert found.loc["colour", "note"].endswith("since it has no tokens to attend to")
        assert found.loc["videomae", "note"] == "no other encoder has a score on every task"
        assert "cannot be ranked" in standings.who_leads(Results(study[0]))[0]

    @pytest.mark.parametrize(
        ("first", "note", "expected"),
        [
            (0.98, "", "VideoMAE leads the 3 encoders"),
            (0.97, "", "cannot tell"),
            (0.98, "a verdict needs three seeds", "It cannot be tested: a verdict needs"),
        ],
    )
    def test_a_leader_must_be_clear(self, study, first, note, expected):
        table = read_results(RANKING).sort_values("encoder", ascending=False)
        table = table.assign(mean_rank=[1, 2.5, 2.5], first=[first, 0.01, 0.01], note=note)
        write_results(RANKING, table)
        assert expected in standings.who_leads(Results(study[0]))[0]

    def test_the_report_opens_with_it_and_names_no_patient(self, study):
        page = (outputs.RESULTS / "report.html").read_text()
        opening = html.unescape(re.search(r'class="answer">(.*?)</div>', page, re.S)[1])
        assert "Over 3 tasks on 2 data sets, " in opening
        assert "figures/ranking.pdf" in page
        assert "& <b>" not in page
        assert not re.search(r"person\d|video\d", page)

    def test_it_compiles_with_its_methods_and_macros(self, study, need):
        need("pdflatex")
        body = r"\typeout{RANK \result{rank/colour}}\result{rank/colour/first}"
        log = compile_latex(outputs.RESULTS, [outputs.table("ranking")], r"\input{macros}", body)
        rank = read_results(RANKING).set_index("encoder").loc["colour", "mean_rank"]
        assert f"RANK {rank:.2f}" in log
        assert r"\cite{wiesenfarth2021methods}" in outputs.METHODS.read_text()
        check_paper(
            outputs.RESULTS.resolve(), "onecolumn", figures=[outputs.figure("ranking").resolve()]
        )
