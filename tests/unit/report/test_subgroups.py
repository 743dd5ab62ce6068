"""Subgroups and the cohort, from small studies run in this process."""

import re
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score, mean_absolute_error, roc_auc_score

from endostride.formats.results import read_results
from endostride.formats.scores import read_predictions
from endostride.metrics.scale import balanced_ranks
from endostride.running.own_files import RESULT_FILES
from support.papers import check_paper
from support.shapes import write_outlined_images
from support.studies import (
    ALL_RULES,
    FINAL_RULES,
    NO_EXTRAS,
    due,
    edit,
    planned,
    rules,
    run_jobs,
    small,
    write_labelled_study,
)
from support.videos import footage, write_video

pytestmark = pytest.mark.slow
AWKWARD = r"=1+1 & 5% $x$ \bad <b>"
COLUMNS = ["sex", "age", "scope", "trial"]


def write_videos(folder, count, first_seed, with_columns):
    """Videos of 40 frames with a faint polyp. Every fourth has none, and two share a patient."""
    folder.mkdir()
    videos = []
    labels = ["video,frame,polyp"]
    for number in range(count):
        name = f"{folder.name}{number}"
        frames = footage(first_seed + number)
        polyp = range(8 + number, 20 + number) if number % 4 != 3 else ()
        frames[list(polyp), 20:44, 20:44, 0] //= 2
        write_video(folder / f"{name}.mp4", frames[: 3 if number == 14 else None])
        row = {"video": name, "path": f"{name}.mp4", "patient": f"who{max(number, 1)}{folder.name}"}
        row |= {"trial": "all", "sex": ("F", "m", "f", "M")[number % 4] if number != 6 else ""}
        if with_columns:
            row["age"] = 41 + 2 * number
            row["scope"] = "Zorro" if number == 9 else AWKWARD
            row["exclude"] = "1.2-1.4" if number == 2 else ""
        videos.append(row)
        labelled = range(3) if number == 14 else range(6 if number == 5 else 0, 40)
        labels += [f"{name},{frame},{int(frame in polyp)}" for frame in labelled]
    pd.DataFrame(videos).to_csv(folder / "videos.csv", index=False)
    (folder / "labels.csv").write_text("\n".join(labels) + "\n")
    return {"kind": "sheet", "videos": f"{folder}/videos.csv", "labels": f"{folder}/labels.csv"}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """Three folds, and an external set that lacks two of the columns."""
    folder = tmp_path_factory.mktemp("subgroups")
    with chdir(folder):
        config = small(
            NO_EXTRAS,
            datasets={
                "mine": write_videos(Path("own"), 15, 0, True),
                "other": write_videos(Path("far"), 7, 100, False),
            },
            pretrain=False,
            strides=[1],
            seeds=[0, 1],
            baselines=["untrained", "colour"],
            split={"folds": 3},
            report={"pixels": False},
            evaluate={
                "tasks": ["polyp"],
                "probes": ["linear"],
                "probe": {"c": [0.1]},
                "guard_seconds": 0.1,
                "label_rule": "centre",
                "external": ["other"],
                "subgroups": COLUMNS,
            },
        )
        run_without_umap(config)
    return folder, config


def run_without_umap(config):
    """Makes every output but the figures that no test here reads, of which UMAP's is slow."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("endostride.study.planner.plan_projection", lambda *_: None)
        return run_jobs(planned(config), *ALL_RULES)


@pytest.fixture
def study(finished, monkeypatch):
    monkeypatch.chdir(finished[0])
    return finished[1]


def rows_of(name, **where):
    table = read_results(Path(f"results/{name}.csv"))
    for column, value in where.items():
        table = table[table[column] == value]
    return table


def women():
    sheets = {"": "own", "other/": "far"}
    return {
        prefix + row.video
        for prefix, folder in sheets.items()
        for row in pd.read_csv(f"{folder}/videos.csv").itertuples()
        if row.sex in ("f", "F")
    }


def test_a_groups_scores_are_scikit_learns_with_the_ranks_of_the_whole_fold(study):
    aurocs = {}
    for encoder in ("untrained", "colour"):
        runs = rows_of("metrics", encoder=encoder, metric="auroc", split="test", fold="")
        expected = {"auroc": [], "f1": []}
        for file in runs["predictions"]:
            table = read_predictions(file)
            table["rank"] = balanced_ranks(*table[["target", "score", "fold"]].T.to_numpy(float))
            own = table[table["video"].isin(women())]
            expected["auroc"].append(roc_auc_score(own["target"], own["rank"]))
            expected["f1"].append(f1_score(own["target"], own["predicted"]))
        found = rows_of("subgroups", encoder=encoder, group="F", split="test").set_index("metric")
        for metric, values in expected.items():
            assert found.loc[metric, "mean"] == pytest.approx(np.mean(values))
        assert set(found["patients"]) == {own["patient"].nunique()}
        aurocs[encoder] = found.loc["auroc", "mean"]
    (difference,) = rows_of(
        "subgroups", metric="primary_difference", group="F", split="test"
    ).itertuples()
    sign = 1 if difference.encoder == "untrained" else -1
    assert difference.mean == pytest.approx(sign * (aurocs["untrained"] - aurocs["colour"]))
    assert difference.low < difference.mean < difference.high and not difference.note


def test_external_scores_are_averaged_over_the_folds_probes(study):
    runs = rows_of("metrics", encoder="colour", metric="auroc", split="external").query(
        "fold != ''"
    )
    tables = [read_predictions(file) for file in runs["predictions"]]
    tables = [
        table[table["video"].isin(women()) & (table["split"] == "external")] for table in tables
    ]
    expected = np.mean([roc_auc_score(table["target"], table["score"]) for table in tables])
    found = rows_of("subgroups", encoder="colour", metric="auroc", split="external")
    assert len(tables) == 3
    assert found.set_index("group").loc["F", "mean"] == pytest.approx(expected)
    assert list(found.query("column == 'age'")["group"]) == ["missing"]


def test_a_group_of_everyone_has_the_intervals_of_the_whole_test(study):
    whole = rows_of("intervals", fold="")
    found = rows_of("subgroups", column="trial")
    is_difference = found["metric"] == "primary_difference"
    assert list(found) == ["column", "group", "patients", *whole]
    assert whole["low"].notna().any()
    pd.testing.assert_frame_equal(
        found.loc[~is_difference, list(whole)].reset_index(drop=True), whole.reset_index(drop=True)
    )
    differences = rows_of("differences", metric="auroc", fold="")
    ends = ["mean", "low", "high"]
    np.testing.assert_allclose(found.loc[is_difference, ends], differences[ends])


def test_patients_count_in_each_of_their_groups_and_small_groups_say_so(study):
    found = rows_of("subgroups", encoder="colour", metric="auroc", split="test")
    by_sex = found.query("column == 'sex'").set_index("group")
    assert by_sex["patients"].to_dict() == {"F": 6, "m": 7, "missing": 1}  # Of 13.
    assert np.isnan(by_sex.loc["missing", "low"]) and "too few" in by_sex.loc["missing", "note"]
    assert list(found.query("column == 'age'")["group"]) == ["40 to 49", "50 to 59", "60 to 69"]
    assert re.search(
        r"sex: missing +\| 1 \(too few\)", Path("results/tables/subgroups.md").read_text()
    )


def test_the_cohort_is_what_the_scores_rest_on(study):
    assert_used_is_scored()
    tested = rows_of("cohort", split="test", fold="")
    left_out = tested.query("by == 'left out'").set_index("group")
    assert left_out["videos"].to_dict() == {
        "excluded stretch": 1,
        "copy": 0,
        "too short": 1,
        "no label": 1,
        "guard band": 11,
    }
    assert left_out.loc["excluded stretch", "frames"] == 5
    # Clips of 4 frames have their centres at 2, 4, ... 38. Four of them touch frames 30 to 34.
    assert left_out.loc["no label", "samples"] == 2
    used = tested.query("by == 'used'")["samples"].item()
    assert used + left_out["samples"].sum() == 14 * 19 - 4
    for part in ("by == 'class'", "column == 'sex'", "column == 'age'"):
        assert tested.query(part)["samples"].sum() == used
    sentence = "on 13 patients: 10 have clips with a polyp, and 13 have clips without."
    assert sentence in Path("results/tables/cohort.md").read_text()


def assert_used_is_scored():
    keys = ["task", "eval_stride", "split", "dataset", "fold"]
    scored = rows_of("metrics").query("split != 'val' and clips > 0 and not diagnostic")
    # Every fold's probe scores all of the external data.
    scored = scored.assign(fold=scored["fold"].where(scored["split"] != "external", ""))
    used = rows_of("cohort", by="used").query("split not in ('train', 'val')")
    assert len(used)
    assert set(map(tuple, used[[*keys, "patients", "samples"]].to_numpy())) == set(
        map(tuple, scored[[*keys, "patients", "clips"]].to_numpy())
    )


def test_a_report_without_pixels_names_nobody_and_text_stays_text(study, need):
    page = Path("results/report.html").read_text()
    assert "scope: group 2" in page and "figures/subgroups.pdf" in page and r"\bad <b>" not in page
    for file in ("report.html", "tables/subgroups.tex", "tables/cohort.tex", "macros.tex"):
        assert not re.search(r"Zorro|who\d+own", Path("results", file).read_text())
    assert f"'{AWKWARD}" in Path("results/subgroups.csv").read_text()
    assert "subgroups by sex, age, scope and trial" in Path("results/methods.tex").read_text()
    assert {Path("results/subgroups.csv"), Path("results/cohort.csv")} <= RESULT_FILES
    need("pdflatex")
    check_paper(
        Path("results").resolve(), "", figures=[Path("results/figures/subgroups.pdf").resolve()]
    )


def test_other_groups_redo_only_the_outputs(finished, tmp_path, monkeypatch):
    folder, config = finished
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "copy"))
    monkeypatch.setattr("endostride.study.planner.plan_projection", lambda *_: None)
    outputs = {*FINAL_RULES, "write_contact_sheets", "write_report"}
    assert not due(planned(config))
    edit(Path("own/videos.csv"), "Zorro", "Other")
    assert {"aggregate"} < rules(due(planned(config))) <= outputs
    without = small(config, evaluate={"subgroups": []})
    assert {"aggregate"} < rules(due(planned(without))) <= outputs
    run_jobs(planned(without), "aggregate")
    assert not Path("results/subgroups.csv").exists()


def test_outlines_and_numbers_on_still_images(here):
    images = write_outlined_images(Path("own"))
    sheet = pd.read_csv("own/sheet.csv")
    sheet.loc[[2, 3], "split"] = "pretrain"
    sheet.assign(light=["white", "white", "blue"] * 12).to_csv("own/sheet.csv", index=False)
    shutil.copy("own/images/0.png", "own/images/35.png")
    config = small(
        NO_EXTRAS,
        pretrain=False,
        strides=[1],
        baselines=["untrained"],
        split={"folds": 3},
        tasks={"outline": {"kind": "segmentation"}, "area": {"kind": "regression"}},
        evaluate={
            "tasks": ["outline", "area"],
            "probes": ["linear"],
            "probe": {"c": [0.1]},
            "subgroups": ["light"],
        },
    )
    config["datasets"]["mine"] = images
    run_without_umap(config)

    assert_used_is_scored()
    assert "never labelled or scored: 2 of" in Path("results/tables/cohort.md").read_text()
    assert rows_of("cohort", task="area", group="copy", fold="")["videos"].item() == 2
    table = read_predictions(rows_of("metrics", metric="mae", fold="")["predictions"].item())
    white = {f"{number}.png" for number in range(36) if number % 3 != 2}
    own = table[(table["split"] == "test") & table["video"].isin(white)]
    found = rows_of("subgroups", group="white").set_index("metric")
    assert found.loc["mae", "mean"] == pytest.approx(
        mean_absolute_error(own["target"], own["score"])
    )
    assert found.loc["dice", "low"] < found.loc["dice", "mean"] < found.loc["dice", "high"]


def test_a_comparison_of_strides_with_classes_and_labels(here):
    write_labelled_study(here)
    edit(here / "labels.csv", "v6,39,no,OUT", "v6,39,no,Rare")
    edit(here / "videos.csv", "p6,test", "p6,external")
    config = small(
        {"controls": NO_EXTRAS["controls"]},
        tasks={"tools": {"columns": ["grasper", "hook"]}, "phase": {"level": "frame"}},
        evaluate={
            "tasks": ["bleeding", "phase", "tools"],
            "probes": ["linear"],
            "probe": {"c": [0.1]},
            "subgroups": ["diagnosis"],
        },
    )
    run_without_umap(config)

    # The one external video is the only one of its group there.
    where = {"task": "bleeding", "split": "external", "protocol": "matrix", "eval_stride": "mean"}
    found = rows_of("subgroups", metric="primary_difference", group="healthy", **where)
    overall = rows_of("differences", metric="auroc", **where)
    assert found["mean"].item() == pytest.approx(overall["mean"].item())
    assert set(rows_of("subgroups")["task"]) == {"bleeding", "phase", "tools"}
    table = Path("results/tables/cohort.md").read_text()
    for words in (
        "Used, shared clips at stride 3",
        "… with hook",
        "only external data have “Rare”",
    ):
        assert words in table
    for stride in ("1", "3"):
        where = {"task": "bleeding", "split": "test", "eval_stride": stride}
        used = rows_of("cohort", by="used", **where).set_index("shared")["samples"]
        scored = rows_of("metrics", metric="auroc", **where).groupby("protocol")["clips"].max()
        assert (used[False], used[True]) == (scored["linear"], scored["matrix"])
