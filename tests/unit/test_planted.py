"""The whole evaluation, on embeddings with a planted truth."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.covariance import LedoitWolf
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from endostride.config.load import load_config
from endostride.data.clips import ClipGrid
from endostride.formats.dataset import DatasetIndex, IndexedVideo
from endostride.formats.embeddings import write_embeddings
from endostride.formats.frames import StoredFrame, StoreInfo, write_frames
from endostride.formats.labels import FrameLabels
from endostride.formats.origins import embedding_file
from endostride.protocols import controls
from endostride.protocols.anomaly import anomaly_scores
from endostride.protocols.clips import Clips
from endostride.protocols.linear import brightness_regression, polyp_probe
from endostride.report.findings import findings
from endostride.report.results import Results, own
from endostride.report.summary import primary_comparison, stride_comparison
from endostride.report.table import number
from support.studies import EVALUATION_RULES, NO_EXTRAS, planned, run_jobs, small

PROBE = load_config({}).evaluate.probe
LENGTH = 1500


def planted_study(embed, *changes):
    """30 patients. `embed(rng, pre-training stride, centre labels)` stands in for the encoders."""
    phantom = {"kind": "phantom", "patients": 30, "seconds": LENGTH / 30}
    study = {
        "datasets": {"mine": phantom},
        "strides": [1, 30],
        "seeds": [0, 1, 2],
        "clip": {"frames": 16},
    }
    plan = planned(
        small(study, {"evaluate": {"hop": 15}, "controls": NO_EXTRAS["controls"]}, *changes)
    )
    rng, videos, polyps = np.random.default_rng(0), [], {}
    for each in plan.data[0].videos:
        frames = (StoredFrame(n, n / 30, rng.random(), b"") for n in range(LENGTH))
        write_frames(each.store, StoreInfo(32, 30), frames)
        labels = plan.data[0].dataset.labels(each.video, range(LENGTH))
        labels.write(each.labels)
        polyps[each.store] = labels.polyp
        known = each.video.model_dump(include={"name", "patient", "site", "split", "fingerprint"})
        counts = {"frames": LENGTH, "labelled_frames": LENGTH, "polyp_frames": labels.polyp.sum()}
        videos.append(
            IndexedVideo(
                **known, **counts, store=each.store, labels=each.labels, fps=30, lesions={}
            )
        )
    DatasetIndex(
        name="planted", kind="phantom", synthetic=True, credit="", videos=videos, warnings=()
    ).write(plan.study.index)
    for training, job in zip(plan.of("pretrain"), plan.of("embed"), strict=True):
        training.card.write(training.output)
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


def noise(width):
    return lambda rng, stride, polyp: rng.normal(size=(len(polyp), width))


def test_on_noise_only_the_in_sample_gaussian_scores_and_it_is_flagged(here):
    change = {"seeds": [0], "controls": {"in_sample": True}, "evaluate": {"matrix": False}}
    results = planted_study(noise(200), change)
    for stride in results.strides:
        assert results.mean(own(stride, "polyp", "mahalanobis", "auroc")) == pytest.approx(
            0.5, abs=0.07
        )
        in_sample = results.rows(own(stride, "polyp", "mahalanobis_in_sample", "auroc")).iloc[0]
        assert in_sample["value"] > 0.9
        assert in_sample["diagnostic"]
        assert in_sample["note"].startswith("inflated")
    assert "would inflate the Mahalanobis AUROC" in findings(results)[-1]
    shown = (here / "results/tables/anomaly.tex").read_text()
    assert number(results.mean(own(stride, "polyp", "mahalanobis", "auroc"))) in shown
    assert number(in_sample["value"]) not in shown


def test_a_pure_prevalence_effect_shows_in_table_1_and_vanishes_in_the_matrix(here):
    results = planted_study(noise(4))
    in_table = stride_comparison(own("30", "polyp", "linear", "f1"), results.config)
    assert results.difference(in_table).low > 0
    assert "Prevalence differs between the rows" in (here / "results/table1.tex").read_text()
    for column in results.strides:
        key = in_table.key._replace(protocol="matrix", eval_stride=column)
        difference = results.difference(stride_comparison(key, results.config))
        assert difference.low < 0 < difference.high
        assert abs(difference.mean) < 0.05
    matrix = results.metrics.query("protocol == 'matrix' and task == 'polyp' and metric == 'f1'")
    clips = [pd.read_parquet(path)[["video", "centre", "target"]] for path in matrix["predictions"]]
    assert len(clips) == 12
    assert all(each.equals(clips[0]) for each in clips)
    assert "includes zero" in findings(results)[1]


def test_a_real_effect_of_the_pre_training_stride_is_found(here):
    def embed(rng, stride, polyp):
        return rng.normal(size=(len(polyp), 4)) + polyp[:, None] * (1.0 if stride == 30 else 0.3)

    results = planted_study(embed)
    assert results.difference(primary_comparison(results.config)).low > 0
    assert "excludes zero, in favour of stride 30" in findings(results)[1]
    assert pd.read_csv("results/differences.csv")["primary"].sum() == 1


@pytest.fixture
def clips():
    """Six videos. Dimension 0 tells polyps, 1 tells the video, 2 is the brightness."""
    rng, video, start = np.random.default_rng(0), np.repeat(range(6), 100), np.tile(range(100), 6)
    polyp, vectors = (start % 4 == 0).astype(float), rng.normal(size=(600, 6))
    vectors[:, 0] += 2 * polyp
    vectors[:, 1] += 8 * (video % 2)
    names = {
        "video": video.astype(str),
        "patient": video.astype(str),
        "site": (video % 2).astype(str),
    }
    frames = {"start": start, "centre": start + 2, "end": start + 3, "time": start / 25}
    split = np.array(["train", "train", "val", "val", "test", "test"])[video]
    table = pd.DataFrame(
        names | frames | {"split": split, "polyp": polyp, "brightness": vectors[:, 2]}
    )
    return Clips(table, vectors.astype(np.float32), ("4", "5"))


def value(evaluation, metric):
    return next(score.value for score in evaluation.scores if score.metric == metric)


def test_the_probe_is_scikit_learns_on_train_alone(clips):
    evaluation, train = polyp_probe(clips, PROBE), clips.in_split("train")
    model = LogisticRegression(C=value(evaluation, "c"), class_weight="balanced", tol=1e-8)
    oracle = make_pipeline(StandardScaler(), model).fit(
        clips.vectors[train], clips.table["polyp"][train]
    )
    np.testing.assert_allclose(
        evaluation.predictions["score"], oracle.decision_function(clips.vectors[~train]), atol=0.02
    )


def test_test_labels_cannot_change_a_score(clips):
    flipped = clips.with_polyp(
        np.where(clips.in_split("test"), 1 - clips.table["polyp"], clips.table["polyp"])
    )
    for protocol in (lambda c: polyp_probe(c, PROBE), lambda c: anomaly_scores(c, "mahalanobis")):
        assert protocol(clips).predictions["score"].equals(protocol(flipped).predictions["score"])


def test_distances_are_scikit_learns_and_scipys(clips):
    train = clips.in_split("train")
    fitted, scored = (
        LedoitWolf().fit(clips.vectors[train & (clips.table["polyp"] == 0)]),
        clips.vectors[~train],
    )
    expected = {
        "mahalanobis": fitted.mahalanobis(scored) ** 0.5,
        "euclidean": cdist(scored, [fitted.location_])[:, 0],
    }
    for distance, scores in expected.items():
        np.testing.assert_allclose(
            anomaly_scores(clips, distance).predictions["score"], scores, rtol=1e-4
        )


def test_controls_find_what_was_planted(clips):
    assert value(polyp_probe(clips, PROBE), "auroc") > 0.85
    assert value(polyp_probe(controls.with_shuffled_labels(clips), PROBE), "auroc") < 0.62
    assert value(brightness_regression(clips, PROBE), "r2") > 0.99
    blind = Clips(clips.table, clips.vectors[:, 2:], ())
    for probe in (controls.video_probe, controls.site_probe):
        assert value(probe(clips, PROBE), "balanced_accuracy") > 0.95
        assert value(probe(blind, PROBE), "balanced_accuracy") < 0.7
    three_directions = np.vstack([np.eye(8)[:3], -np.eye(8)[:3]])
    assert controls.effective_rank(three_directions).value == pytest.approx(3)


def test_a_guard_band_leaves_out_healthy_clips_near_a_polyp(here):
    results = planted_study(
        noise(2), {"seeds": [0], "strides": [1], "evaluate": {"guard_seconds": 2}}
    )
    (scored,) = results.test_predictions(own("1", "polyp", "linear", "f1"))
    assert results.mean(own("1", "polyp", "linear", "unlabelled_clips")) > 0
    for video in results.index.videos:
        polyp = np.flatnonzero(FrameLabels.read(video.labels).polyp)
        healthy = scored.query("video == @video.name and target == 0")["centre"].to_numpy()
        assert (np.abs(healthy[:, None] - polyp) > 60).all()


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
    assert np.isnan(results.difference(stride_comparison(other, results.config)).mean)
    assert "do not vary" in (here / "results/tables/anomaly.md").read_text()
