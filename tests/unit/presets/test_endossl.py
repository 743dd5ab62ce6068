"""The EndoSSL study: its two data sets, its protocols and its outputs."""

import json
import shutil
from contextlib import chdir

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from endostride.cli import main
from endostride.config.load import merged
from endostride.config.yaml_files import read_yaml
from endostride.data.clips import TrailingGrid
from endostride.errors import StudyError
from endostride.formats.dataset import DatasetIndex
from endostride.formats.frames import FrameStore
from endostride.formats.labels import read_classes
from endostride.formats.phase_files import CHOLEC80_PHASES
from endostride.jobs import paths
from endostride.tasks.samples import load_samples
from endostride.tasks.task import Sampling, Subset
from endostride.training.supervised import SupervisedRecipe
from support import outputs
from support.papers import check_paper, compile_latex
from support.pins import changes
from support.public_sets import COLOURS, ORIGINS, SECONDS, phase_at, write_cholec80, write_polypsset
from support.studies import (
    ALL_RULES,
    DATA_RULES,
    MSN_RULES,
    NO_EXTRAS,
    ROOT,
    SHORT_MSN,
    planned,
    run_jobs,
    small,
    would_run,
    write_sheet_study,
)  # fmt: skip
from support.videos import numbers_in

METRICS = outputs.MSN / "metrics.csv"
PAPER = read_yaml(ROOT / "workflow/studies/endossl.yaml")


def stored(task, **msn):
    other = "polyps" if task == "phases" else "phases"
    plan = planned(
        merged(PAPER, {"msn": {other: None, "size": 64, "public_weights": False, **msn}}), "msn"
    )
    run_jobs(plan, *DATA_RULES)
    return plan.study.tasks[task]


def indexed(task, **msn):
    return DatasetIndex.read(stored(task, **msn).index)


@pytest.mark.parametrize(("layout", "seconds"), [("videos", SECONDS + 1), ("frames", SECONDS)])
def test_cholec80_pairs_each_second_with_its_label(here, layout, seconds):
    write_cholec80(here / "data/cholec80", layout)
    index, frames = indexed("phases"), list(range(0, 25 * seconds, 25))
    assert [video.split for video in index.videos] == ["train", "train", "val", "test"]
    assert index.classes == CHOLEC80_PHASES
    for video in index.videos:
        store = FrameStore(video.store)
        assert numbers_in(store.decode(range(len(store)))) == store.numbers.tolist() == frames
        assert read_classes(video.labels) == [phase_at(int(video.name[5:]), n) for n in frames]


@pytest.mark.parametrize(
    ("lost", "message"),
    [([3], "video01_000003.png should be"), ([7, 8], "labels 9 s, but .* has 6 s")],
)
def test_missing_cholec80_frames_are_refused(here, lost, message):
    write_cholec80(here / "data/cholec80", "frames")
    for number in lost:
        (here / f"data/cholec80/frames/video01/video01_{number:06d}.png").unlink()
    with pytest.raises(StudyError, match=message):
        indexed("phases")


def test_polypsset_gives_crops_by_video_and_reports_copies(here):
    write_polypsset(here / "data/PolypsSet")
    index = indexed("polyps")
    assert pd.Series([video.split for video in index.videos]).value_counts().to_dict() == {
        "train": len(ORIGINS),
        "val": 2,
        "test": 2,
    }
    for video in index.videos:
        classes, crops = (
            read_classes(video.labels),
            FrameStore(video.store).decode(range(video.frames)),
        )
        assert classes == classes[:1] * 3
        assert np.abs(crops - np.array(COLOURS[classes[0]])).mean() < 8
    assert any(
        "1 held-out image(s) are byte-identical" in w and "4/11.jpg" in w for w in index.caveats
    )
    wider = FrameStore(indexed("polyps", polyps={"margin": 0.5}).videos[-1].store).decode([0])
    assert np.abs(wider - np.array(COLOURS[classes[0]])).mean() > 30


def test_low_shot_subsets_are_nested_differ_by_draw_and_hold_both_classes(here):
    write_polypsset(here / "data/PolypsSet")
    frames, smallest = load_samples(stored("polyps"), Sampling(hop=1)), set()
    for draw in range(4):
        subsets = [frames.subset(Subset(fraction, draw)) for fraction in (0.125, 0.5, 0.75, 1)]
        videos = [set(subset.of("train").table["video"]) for subset in subsets]
        assert list(map(len, videos)) == [2, 4, 5, 7]
        assert videos[0] < videos[1] < videos[2] < videos[3]
        assert set(subsets[0].of("train").target) == {0, 1}
        assert subsets[0].of("val").table.equals(frames.of("val").table)
        smallest.add(frozenset(videos[0]))
    assert len(smallest) > 1


@pytest.fixture(scope="module")
def shortened(tmp_path_factory):
    """The paper's study file on both fixtures, made tiny and taken off the network."""
    folder = tmp_path_factory.mktemp("endossl")
    write_cholec80(folder / "data/cholec80", "videos")
    write_polypsset(folder / "data/PolypsSet")
    offline = {
        "public_weights": False,
        "seeds": [0],
        "supervised": ["resnet50", "untrained"],
        "frozen": ["colour"],
        "ablations": ["collapse", "initial_weights"],
    }
    study = merged(merged(PAPER, {"msn": SHORT_MSN}), {"msn": offline, "device": "cpu"})
    tiny = {
        "pretrain": {"model": "tiny", "start": None, "head_width": 32},
        "rows": [{"name": "M_1 & co"}],
        "temporal": {"learning_rate": [1e-2, 1e-5], "weight_decay": [0]},
    }
    with chdir(folder):
        plan = planned(merged(study, {"msn": tiny}), "msn")
        run_jobs(plan, *MSN_RULES)
    return folder, plan


def test_the_files_and_tables_are_the_pinned_ones(shortened):
    gone, new = changes(shortened[0] / outputs.MSN, "endossl.txt")
    assert gone == []
    views_of_any_study = ("verdicts.md", "external.md", "low_shot.md", "unusable.csv")
    assert sorted(line for line in new if not line.startswith(views_of_any_study)) == [
        "differences.csv: column dataset",
        "differences.csv: column fold",
        "intervals.csv: column dataset",
        "intervals.csv: column fold",
        "intervals.csv: column fraction",
        "metrics.csv: column fold",
        "trials.csv: column fold",
    ]


def test_the_papers_study_dry_runs(shortened, tmp_path):
    (tmp_path / "data").symlink_to(shortened[0] / "data")
    jobs = would_run(tmp_path, PAPER)
    # Three rows on two tasks under three seeds, and the 27 cells less the 6 that are the default.
    assert jobs["pretrain"] == 3 * 2 * 3 + (4 + 4 + 4 + 4 + 8 + 3) - 6
    assert "evaluate_linear" not in jobs


def test_the_default_cell_is_trained_once_and_ablations_never_touch_test(shortened):
    folder, plan = shortened
    assert len(plan.of("pretrain")) == 2 + 2
    ablations = pd.read_csv(folder / METRICS).dropna(subset="panel")
    assert set(ablations["split"]) == {"train", "val"}
    assert (folder / "results/msn/table2.md").read_text().count("not run: needs weights") == 5


def test_scores_follow_from_predictions_and_exports(shortened, capsys):
    folder = shortened[0]
    scores = pd.read_csv(folder / METRICS).query("metric == 'f_f1'")
    assert set(scores["protocol"]) == {"linear", "finetune", "temporal"}
    for row in scores.itertuples():
        frames = pd.read_parquet(folder / row.predictions)
        assert row.value == pytest.approx(
            f1_score(frames["target"], frames["predicted"], average="macro")
        )
    exported = folder / outputs.MSN / "predictions/3-M-1-co/temporal-seed0"
    assert (
        main(
            [
                "score-phases",
                str(folder / "data/cholec80/phase_annotations"),
                str(exported),
                "--json",
            ]
        )
        == 0
    )
    ours = scores.query("family == 'msn' and protocol == 'temporal' and fraction == 1")[
        "value"
    ].item()
    assert json.loads(capsys.readouterr().out)["f_f1"] == pytest.approx(ours)


def test_every_trial_is_kept_and_the_tables_compile(shortened, need):
    folder = shortened[0]
    trials = pd.read_csv(folder / outputs.MSN / "trials.csv").query(
        "family == 'msn' and protocol == 'temporal' and fraction == 1"
    )
    assert (len(set(trials["trial"])), set(trials["split"])) == (2, {"val"})
    assert "causal" in (folder / "results/msn/table1.tex").read_text()
    assert (folder / paths.REPORT).read_text().count("data:image/png") == 4
    need("pdflatex")
    tables = [
        outputs.MSN / place / f"{name}.tex"
        for place in ("", "bare")
        for name in ("table1", "table2", "scores", "fewer_labels", "segments", "verdicts")
    ]
    body = r"\MsnPrimaryDelta \typeout{F1 \result{msn/M-1-co/phases/temporal/f-f1}}"
    log = compile_latex(
        folder / "results", [folder / t for t in tables], r"\input{msn/macros}", body
    )
    assert f"F1 {100 * f_f1(folder, 'temporal')['M_1 & co']:.1f}" in log
    figures = sorted((folder / outputs.MSN).glob("*.pdf"))
    check_paper(folder / outputs.MSN, "onecolumn", "twocolumn", figures=figures)


def f_f1(folder, protocol, task="phases"):
    rows = pd.read_csv(folder / METRICS).query("metric == 'f_f1' and fraction == 1")
    rows = rows[rows["panel"].isna() & (rows["protocol"] == protocol) & (rows["task"] == task)]
    return rows.set_index("encoder")["value"]


def test_the_first_msn_row_is_set_against_each_other_row(shortened):
    folder = shortened[0]
    rows = pd.read_csv(folder / outputs.MSN / "differences.csv").query("metric == 'f_f1'")
    (primary,) = rows[rows["primary"]].itertuples()
    temporal = f_f1(folder, "temporal")
    assert (primary.protocol, primary.against) == ("temporal", "untrained")
    assert primary.mean == pytest.approx(temporal["M_1 & co"] - temporal["untrained"])
    boxes = rows.query("task == 'polyps' and against == 'untrained'").iloc[0]
    ours, theirs = f_f1(folder, "linear", "polyps"), f_f1(folder, "finetune", "polyps")
    assert boxes["mean"] == pytest.approx(ours["M_1 & co"] - theirs["untrained"])
    assert set(rows.dropna(subset="panel")["against"]) == {"Sinkhorn, me-max"}
    line = next(
        t for t in (folder / outputs.HEADLINE["msn"]).read_text().splitlines() if "− untr" in t
    )
    assert f"{100 * primary.mean:+z.1f}".replace("-", "−") in line


def test_half_the_labels_are_set_against_the_supervised_row_with_all(shortened):
    folder = shortened[0] / outputs.MSN
    scores = pd.read_csv(folder / "metrics.csv").query("metric == 'f_f1' and task == 'phases'")
    scores = (
        scores.query("panel.isna()").groupby(["family", "protocol", "fraction"])["value"].mean()
    )
    gaps = pd.read_csv(folder / "differences.csv").query("metric == 'f_f1' and task == 'phases'")
    gaps = gaps.query("fraction == 0.5").set_index("protocol")["mean"].to_dict()
    assert gaps == pytest.approx(
        {
            ours: scores["msn", ours, 0.5] - scores["supervised", theirs, 1]
            for ours, theirs in (("linear", "finetune"), ("temporal", "temporal"))
        }
    )
    page = (folder / "report.html").read_text()
    assert "with half of the training videos" in page and "Published values" in page


def test_an_interrupted_trial_resumes_to_the_same_scores(shortened, monkeypatch, tmp_path):
    monkeypatch.chdir(shutil.copytree(shortened[0], tmp_path / "copy"))
    plan, update = shortened[1], SupervisedRecipe.update

    def dying(recipe, optimiser, step):
        assert step < 3, "interrupted"
        update(recipe, optimiser, step)

    for rule in ("train_temporal", "finetune"):
        job = plan.of(rule)[0]
        expected = pd.read_parquet(next(job.output.parent.glob("predictions-*.parquet")))
        shutil.rmtree(job.output.parent)
        often = job.compute.model_copy(update={"checkpoint_seconds": 1e-9})
        job.file.write_text(job.model_copy(update={"compute": often}).model_dump_json())
        with monkeypatch.context() as patch, pytest.raises(AssertionError, match="interrupted"):
            patch.setattr(SupervisedRecipe, "update", dying)
            run_jobs(plan, rule)
        run_jobs(plan, rule)
        pd.testing.assert_frame_equal(
            pd.read_parquet(next(job.output.parent.glob("predictions-*.parquet"))),
            expected,
            check_exact=True,
        )


@pytest.fixture
def boxed_sheet(here):
    write_sheet_study(here)
    rows = ["video,frame,polyp,Stage,type,x1,y1,x2,y2"]
    for video, frame in np.ndindex(5, 40):
        box = f"{'ab'[frame % 2]},20,20,44,44" if 15 <= frame < 25 else ",,,,"
        rows.append(
            f"v{video},{frame},{int(15 <= frame < 25)},{('In', 'OUT', 'in', '')[frame // 10]},{box}"
        )
    (here / "labels.csv").write_text("\n".join(rows))
    msn = {
        "phases": {"label": "stage", "every": 2},
        "polyps": {"label": "type"},
        "supervised": [],
        "frozen": [],
        "low_shot": {"fractions": []},
    }
    return small(NO_EXTRAS, {"msn": SHORT_MSN}, msn=msn, strides=[3])


def test_a_sheet_gives_classes_and_crops_and_a_corrected_class_cuts_nothing_again(
    boxed_sheet, here
):
    plan = planned(boxed_sheet, "msn")
    run_jobs(plan, *DATA_RULES)
    phases, polyps = map(DatasetIndex.read, plan.study.indices)
    assert (
        read_classes(phases.videos[0].labels)
        == ["In"] * 10 + ["OUT"] * 10 + ["In"] * 10 + [None] * 10
    )
    assert (
        np.abs(
            FrameStore(polyps.videos[0].store).decode(range(10)) - np.array([250, 250, 40])
        ).mean()
        < 12
    )

    def new_rules(old, new):
        (here / "labels.csv").write_text((here / "labels.csv").read_text().replace(old, new, 1))
        before = {job.output for job in plan.jobs}
        return {job.rule for job in planned(boxed_sheet, "msn").jobs if job.output not in before}

    assert not new_rules("a,20", "b,20") & {"extract_frames", "pretrain", "embed"}
    assert new_rules(",20,20", ",21,20") >= {"extract_frames", "pretrain"}


def test_an_unlabelled_corpus_that_holds_a_test_video_is_refused(boxed_sheet, here):
    msn = {"phases": {"unlabelled": "extra"}, "rows": [{"name": "private", "corpus": "unlabelled"}]}
    study = small(
        boxed_sheet, msn=msn, datasets={"extra": {"kind": "sheet", "videos": "extra.csv"}}
    )
    (here / "extra.csv").write_text("video,path\nx,0.mp4\n")
    assert [video.name for video in planned(study, "msn").of("pretrain")[0].card.seen] == ["x"]
    (here / "extra.csv").write_text("video,path\nx,0.mp4\ny,4.mp4\n")
    with pytest.raises(StudyError, match="pre-trained on patient p4, who is in the test split"):
        planned(study, "msn")


@pytest.mark.slow
def test_each_papers_encoder_serves_in_the_others_study(boxed_sheet):
    study = small(
        boxed_sheet,
        baselines=["msn"],
        encoders={"video": {"kind": "videomae", "stride": 3}},
        msn={"frozen": ["video"]},
    )
    run_jobs(planned(study), *ALL_RULES)
    assert (
        pd.read_csv(outputs.METRICS)
        .query("encoder == 'msn' and metric == 'auroc'")["value"]
        .notna()
        .sum()
        == 4
    )
    plan = planned(study, "msn")
    assert (
        sum(not job.output.exists() for job in plan.of("pretrain")) == 1
    )  # Only that of the crops.
    run_jobs(plan, *MSN_RULES)
    scores = pd.read_csv(METRICS).query("metric == 'f_f1' and task == 'phases'")
    assert set(scores.query("encoder == 'video'")["protocol"]) == {"linear", "temporal"}
    assert set(scores["frames"]) == {30}


def test_a_trailing_clip_holds_no_future_and_no_excluded_frame():
    grid = TrailingGrid(12, 3, 2, 2, gaps=((5, 7),))
    assert grid.positions(grid.centres).tolist() == [
        [0, 0, 0],
        [0, 0, 2],
        [0, 2, 4],
        [7, 7, 8],
        [7, 8, 10],
    ]


@pytest.fixture
def few_rows(here):
    write_cholec80(here / "cholec", "videos")
    short = SHORT_MSN | {"polyps": None, "supervised": [], "low_shot": {"fractions": []}}
    return small(
        datasets={"mine": {"kind": "cholec80", "root": "cholec"}},
        msn=short | {"public_weights": False, "rows": [{"name": "M", "start": "dino-small"}]},
    )


def test_a_probe_that_no_seed_changes_is_one_result(few_rows):
    study = merged(few_rows, {"msn": {"frozen": ["colour"], "seeds": [0, 1, 2]}})
    run_jobs(planned(study, "msn"), *MSN_RULES[:-3])
    scores = pd.read_csv(METRICS).query("metric == 'f_f1'")
    assert scores["protocol"].value_counts().to_dict() == {"linear": 1, "temporal": 3}
    table = outputs.HEADLINE["msn"].read_text()
    assert next(line for line in table.splitlines() if "colour" in line).count("±") == 2
    assert "A score without ± is of a linear probe" in table


def test_a_study_whose_every_row_is_not_run_says_so(few_rows):
    run_jobs(
        planned(merged(few_rows, {"msn": {"ablations": ["initial_weights"]}}), "msn"), *MSN_RULES
    )
    assert outputs.HEADLINE["msn"].read_text().count("not run: needs weights") == 2
    assert "nan" not in paths.REPORT.read_text().split()


def test_fine_tuning_takes_the_precision_that_its_error_advises(few_rows, monkeypatch):
    asked = set()
    monkeypatch.setattr(
        "endostride.training.loop.precision_on", lambda _, name: asked.add(name) or "float32"
    )
    changes = {"supervised": ["untrained"], "finetune": {"precision": "float32"}}
    plan = planned(merged(few_rows, {"msn": changes}), "msn")
    run_jobs(plan, *DATA_RULES, "prepare_baseline", "finetune")
    assert asked == {"float32"}
