"""The whole workflow on PolypGen's colonoscopy sequences."""

import pandas as pd
import pytest

from support import outputs
from support.papers import compile_latex
from support.studies import snakemake, would_run

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def polypgen(reference, tmp_path_factory):
    data, folder = reference / "data/polypgen", tmp_path_factory.mktemp("polypgen")
    sheet = {
        "kind": "sheet",
        "videos": str(data / "videos.csv"),
        "labels": str(data / "labels.csv"),
        "colour_matrix": "bt601",
    }
    study = {
        "dataset": "PolypGen_4 & 6 #1 100%",
        "datasets": {
            "PolypGen_4 & 6 #1 100%": sheet,
            "colon": {"kind": "real-colon", "root": "none"},
        },
        "strides": [1, 3],
        "seeds": [0, 1],
        "clip": {"frames": 4, "size": 64},
        "pretrain": {"model": "tiny", "steps": 20, "batch_size": 8},
        "evaluate": {"hop": 1},
        "baselines": ["colour", "dinov2-small", "resnet"],
        "encoders": {
            "dinov2-small": {"size": 70},
            "resnet": {"kind": "timm", "name": "resnet18.a1_in1k", "size": 64},
        },
    }
    snakemake(folder, study, "weights")
    snakemake(folder, study, env={"HF_HUB_OFFLINE": "1", "HF_HOME": str(folder / "no cache")})
    return folder, study


@pytest.mark.parametrize(
    ("stride", "clips", "prevalence", "trivial"), [(1, 189, 0.630, 0.773), (3, 165, 0.667, 0.800)]
)
def test_clips_and_class_balance_are_the_known_ones(polypgen, stride, clips, prevalence, trivial):
    folder = polypgen[0]
    rows = pd.read_csv(folder / outputs.METRICS).query(
        "eval_stride == @stride and task == 'polyp' and protocol == 'linear'"
    )
    for metric, expected in (("prevalence", prevalence), ("f1_always_positive", trivial)):
        assert rows.loc[rows["metric"] == metric, "value"].tolist() == pytest.approx(
            [expected] * 5, abs=5e-4
        )
    for path in set(rows["predictions"]):
        assert (pd.read_parquet(folder / path)["split"] == "test").sum() == clips


def test_everything_is_there_and_compiles(polypgen, need):
    need("pdflatex")
    folder, study = polypgen
    assert (len(outputs.tables_in(folder)), len(outputs.figures_in(folder))) == (12, 11)
    assert not pd.read_csv(folder / outputs.METRICS)["synthetic"].any()
    compile_latex(folder / "results", outputs.tables_in(folder))
    assert would_run(folder, study) == {}


def test_snakemakes_own_report_works(polypgen):
    folder, study = polypgen
    snakemake(folder, study, "--report", "snakemake.html")
    assert "anomaly_roc.png" in (folder / "snakemake.html").read_text()


def test_folds_give_an_interval_from_all_patients_where_the_split_gives_none(polypgen):
    folder, study = polypgen
    assert pd.read_csv(folder / outputs.INTERVALS)["low"].isna().all()
    folds = {"pretrain": False, "strides": [1], "baselines": study["baselines"][:2]}
    snakemake(folder, study | folds | {"split": {"folds": 5}}, str(outputs.table("table1")))
    (primary,) = pd.read_csv(folder / outputs.DIFFERENCES).query("primary").itertuples()
    assert primary.low < primary.mean < primary.high
    overall = pd.read_csv(folder / outputs.METRICS).query("fold.isna() and metric == 'auroc'")
    assert set(overall.query("not diagnostic")["patients"]) == {13}
