"""The whole evaluation, on embeddings with a planted truth."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from endostride.data.clips import ClipGrid
from endostride.formats.dataset import DatasetIndex, IndexedVideo
from endostride.formats.embeddings import write_embeddings
from endostride.formats.frames import StoredFrame, StoreInfo, write_frames
from endostride.formats.labels import read_flags, write_labels
from endostride.formats.origins import embedding_file
from endostride.formats.results import write_results
from endostride.jobs import paths
from endostride.presets import presentation_of
from endostride.report.alarms.breakdown import breakdown_and_events
from endostride.report.page import opening
from endostride.report.results import Results
from endostride.report.table import number
from endostride.study.address import Address, column
from support.studies import EVALUATION_RULES, NO_EXTRAS, planned, run_jobs, small

LENGTH = 1500
STUDY = {
    "datasets": {"mine": {"kind": "phantom", "patients": 30, "seconds": LENGTH / 30}},
    "strides": [1, 30],
    "seeds": [0, 1, 2],
    "clip": {"frames": 16},
    "evaluate": {"hop": 15},
    "controls": NO_EXTRAS["controls"],
}


def planted_study(embed, *changes):
    """30 patients. `embed(rng, pre-training stride, centre labels)` stands in for the encoders."""
    plan = planned(small(STUDY, *changes))
    rng, videos, polyps = np.random.default_rng(0), [], {}
    for each in plan.data[0].videos:
        frames = (StoredFrame(n, n / 30, rng.random(), b"") for n in range(LENGTH))
        write_frames(each.store, StoreInfo(32, 30), frames)
        labels = plan.data[0].dataset.flag(each.video, range(LENGTH), "polyp")
        write_labels(each.labels, LENGTH, {"polyp": labels})
        polyps[each.store] = labels.values
        known = each.video.model_dump(include={"name", "patient", "site", "split", "fingerprint"})
        counts = {
            "frames": LENGTH,
            "labelled_frames": LENGTH,
            "positive_frames": labels.values.sum(),
        }
        videos.append(
            IndexedVideo(
                **known, **counts, store=each.store, labels=each.labels, fps=30, lesions={}
            )
        )
    DatasetIndex(
        name="planted", kind="phantom", synthetic=True, credit="", videos=videos, warnings=()
    ).write(plan.study.indices[0])
    for training, job in zip(plan.of("pretrain"), plan.of("embed"), strict=True):
        training.card.model_copy(update={"training": training.settings}).write(training.output)
        for each in job.sets:
            grid = ClipGrid(LENGTH, 16, each.stride, 15)
            starts = grid.positions(grid.centres)[:, 0]
            for store, polyp in polyps.items():
                vectors = embed(rng, training.card.stride, polyp[grid.centres])
                write_embeddings(
                    embedding_file(each.folders["natural"], store),
                    "v",
                    starts,
                    starts / 30,
                    vectors,
                )
    run_jobs(plan, *EVALUATION_RULES, "aggregate", "write_tables")
    return Results(plan.study)


def findings(results, alarms=False):
    """The sentences that the report opens with."""
    presentation = presentation_of(results.study)
    if alarms:
        write_results(paths.BREAKDOWN, breakdown_and_events(results)[0])
    else:
        presentation = replace(presentation, rules=presentation.rules._replace(alarms=None))
    return SimpleNamespace(**opening(results, presentation))


def primary(results):
    return " ".join(findings(results).answer)


def own(stride, *score):
    return column(*score).in_row(Address("videomae", stride)).at(stride)


def against_stride_1(results, key):
    return results.difference(key, results.against(key, Address("videomae", "1")))


def noise(width):
    return lambda rng, stride, polyp: rng.normal(size=(len(polyp), width))


def test_on_noise_only_the_in_sample_gaussian_scores_and_it_is_flagged(here):
    change = {"seeds": [0], "controls": {"in_sample": True}, "evaluate": {"matrix": False}}
    results = planted_study(noise(200), change)
    for stride in results.strides:
        assert results.mean(own(stride, "polyp", "mahalanobis", "auroc")) == pytest.approx(
            0.5, abs=0.07
        )
        in_sample = results.runs(own(stride, "polyp", "mahalanobis_in_sample", "auroc")).iloc[0]
        assert in_sample["value"] > 0.9
        assert in_sample["diagnostic"]
        assert in_sample["note"].startswith("inflated")
    assert "would inflate the Mahalanobis AUROC" in findings(results).details[-1]
    shown = (here / "results/tables/anomaly.tex").read_text()
    assert number(results.mean(own(stride, "polyp", "mahalanobis", "auroc"))) in shown
    assert number(in_sample["value"]) not in shown


@pytest.mark.slow
def test_a_pure_prevalence_effect_shows_in_table_1_and_vanishes_in_the_matrix(here):
    results = planted_study(noise(4))
    in_table = own("30", "polyp", "linear", "f1")
    assert against_stride_1(results, in_table).low > 0
    assert "Prevalence differs between the rows" in (here / "results/table1.tex").read_text()
    for stride in results.strides:
        key = in_table._replace(protocol="matrix", eval_stride=stride)
        difference = against_stride_1(results, key)
        assert difference.low < 0 < difference.high
        assert abs(difference.mean) < 0.05
    matrix = results.metrics.query("protocol == 'matrix' and task == 'polyp' and metric == 'f1'")
    clips = [pd.read_parquet(path)[["video", "centre", "target"]] for path in matrix["predictions"]]
    assert len(clips) == 12
    assert all(each.equals(clips[0]) for each in clips)
    gap = results.difference(*results.primary)
    assert (
        f"inconclusive: the data fit any difference from {number(gap.low, signed=True)}"
        in primary(results)
    )
    assert f"finds a true difference of {number(gap.detectable)}" in primary(results)
    # On noise, an F1 above the constant answer's is luck, and the alarm is best left on.
    assert (here / "results/table1.md").read_text().count("†") >= 3
    assert any("alarm hardly stops" in each for each in findings(results, alarms=True).warnings)
    assert primary(results).startswith("This study cannot tell whether stride 30 or stride 1 is")


@pytest.mark.slow
def test_a_real_effect_of_the_pre_training_stride_is_found(here):
    def embed(rng, stride, polyp):
        return rng.normal(size=(len(polyp), 4)) + polyp[:, None] * (1.0 if stride == 30 else 0.3)

    results = planted_study(embed)
    assert results.difference(*results.primary).low > 0
    assert primary(results).startswith("At the task “polyp”, stride 30 is better than stride 1.")
    assert "excludes zero, in favour of stride 30" in primary(results)
    rows = pd.read_csv("results/differences.csv")
    assert rows.query("primary")["eval_stride"].tolist() == ["mean"]
    family = rows.dropna(subset="p_holm").sort_values("p")
    assert len(family) == 4
    assert set(family["eval_stride"]) == {"mean"}
    on_own_clips = rows.query("protocol == 'linear'")
    assert on_own_clips["low"].notna().any() and on_own_clips["p"].isna().all()
    assert family["p_holm"].iloc[0] == pytest.approx(4 * family["p"].iloc[0])


@pytest.mark.slow
def test_encoders_that_each_win_at_home_are_equal_and_the_interaction_shows_it(here):
    calls = iter(range(10**6))

    def embed(rng, stride, polyp):
        at_home = (next(calls) // 30 % 2 == 0) == (stride == 1)
        return rng.normal(size=(len(polyp), 4)) + polyp[:, None] * at_home

    results = planted_study(embed)
    key, other = results.primary
    gaps = {
        at: results.difference(key._replace(eval_stride=at), other._replace(eval_stride=at))
        for at in ("1", "30", "mean", "interaction", "diagonal")
    }
    assert gaps["1"].high < 0 < gaps["30"].low
    assert gaps["mean"].mean == pytest.approx((gaps["1"].mean + gaps["30"].mean) / 2)
    assert gaps["interaction"].mean == pytest.approx(gaps["30"].mean - gaps["1"].mean)
    assert abs(gaps["diagonal"].mean) < 0.03
    assert "inconclusive" in primary(results)
    assert any("The two disagree in sign" in each for each in findings(results).details)

    assert not any("was changed" in each for each in findings(results).warnings)
    asked = {"statistics": {"primary": {"eval_stride": 1}}}
    changed = planned(small(STUDY, asked))
    run_jobs(changed, "aggregate")
    results = Results(changed.study)
    assert "in favour of stride 1" in primary(results)
    assert any(
        "was changed" in each and "mean over both" in each for each in findings(results).warnings
    )


def test_a_score_inside_the_range_of_shifted_labels_is_no_signal(here):
    def embed(rng, stride, polyp):
        drift = np.cumsum(rng.normal(size=(len(polyp), 4)), axis=0) / 5
        return drift - drift.mean(axis=0) + polyp[:, None] * (3 if stride == 30 else 0)

    change = {"seeds": [0], "controls": {"shuffled_labels": True}, "evaluate": {"matrix": False}}
    results = planted_study(embed, change)
    for stride, has_signal in (("1", False), ("30", True)):
        least, most = (
            results.mean(own(stride, "polyp", "linear_shuffled_labels", f"auroc_{end}_of_shifts"))
            for end in ("least", "most")
        )
        assert most - least > 0.15  # Shuffling single clips would give about a third of this.
        assert (results.mean(own(stride, "polyp", "linear", "auroc")) > most) == has_signal


def test_a_guard_band_leaves_out_healthy_clips_near_a_polyp(here):
    results = planted_study(
        noise(2), {"seeds": [0], "strides": [1], "evaluate": {"guard_seconds": 2}}
    )
    (scored,) = results.predictions(own("1", "polyp", "linear", "f1"))
    assert results.mean(own("1", "polyp", "linear", "unlabelled_clips")) > 0
    for video in results.indices["polyp"].videos:
        polyp = np.flatnonzero(read_flags(video.labels, ["polyp"]))
        healthy = scored.query("video == @video.name and target == 0")["centre"].to_numpy()
        assert (np.abs(healthy[:, None] - polyp) > 60).all()


@pytest.mark.slow
def test_a_collapsed_seed_is_kept_as_undefined_and_costs_no_table(here):
    generators = iter(range(10**6))

    def embed(rng, stride, polyp):
        collapsed = next(generators) < 60  # The first encoder, at both strides.
        return np.zeros((len(polyp), 4)) if collapsed else rng.normal(size=(len(polyp), 4))

    results = planted_study(embed)
    key = own("1", "polyp", "mahalanobis", "auroc")
    assert np.isnan(results.values(key)).tolist() == [True, False, False]
    assert results.interval(key).note == "the score is undefined for 1 of 3 seeds"
    other = own("30", "polyp", "mahalanobis", "auroc")
    assert results.interval(other).low > 0
    assert np.isnan(against_stride_1(results, other).mean)
    assert "do not vary" in (here / "results/tables/anomaly.md").read_text()
