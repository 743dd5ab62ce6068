"""The shipped study of strides, objectives and read-outs, on a miniature REAL-Colon."""

import zipfile

import numpy as np
import pandas as pd
import pytest

from endostride.cli import main
from endostride.config.load import load_config, merged
from endostride.config.yaml_files import read_yaml
from endostride.data.sampling import ClipSampler
from endostride.datasets.real_colon_sections import five_folds
from endostride.errors import StudyError
from endostride.formats.dataset import DatasetIndex
from endostride.formats.labels import read_classes, read_flags
from endostride.study.address import Address
from support import outputs
from support.papers import compile_latex
from support.public_sets import CHOLEC_VIDEOS, SECONDS, phase_at, write_cholec80
from support.real_colon import FRAMES, VIDEOS, section_at, serving, write_folders, write_sections
from support.studies import (
    ALL_RULES,
    DATA_RULES,
    ENCODER_RULES,
    EVALUATION_RULES,
    NO_EXTRAS,
    ROOT,
    due,
    planned,
    run_jobs,
    small,
)
from support.videos import footage, store_of

SHIPPED = ROOT / "workflow/studies/real-colon-objectives.yaml"
SECTIONS = small(
    NO_EXTRAS,
    dataset="colon",
    datasets={"colon": {"kind": "real-colon", "root": "colon"}},
    strides=[1],
    baselines=["colour"],
    evaluate={"tasks": ["section"], "probes": ["linear"]},
) | {"pretrain": False}


@pytest.mark.slow
def test_the_shipped_study_runs_to_its_report(here, need):
    write_sections(write_folders(here / "colon") / "any name.zip")
    smaller = {
        "datasets": {"real-colon": {"root": "colon", "download": False}},
        "strides": [1, 3, "3 + 1"],
        "seeds": [0],
        "clip": {"frames": 4, "size": 64},
        "pretrain": {"model": "tiny", "steps": 2, "batch_size": 2},
        "evaluate": {"hop": 2, "layers": "all"},
        "probes": {"attentive": {"epochs": 1}, "linear": {"c": [1]}},
        "controls": NO_EXTRAS["controls"],
        "device": "cpu",
    }
    plan = planned(merged(read_yaml(SHIPPED), smaller))
    run_jobs(plan, *ALL_RULES)
    assert not due(plan)
    metrics = pd.read_csv(outputs.METRICS, dtype={"stride": str, "layer": str}).fillna(
        {"layer": ""}
    )
    trained = metrics.query("encoder != 'untrained' and metric in ('auroc', 'withdrawal_error')")
    cells = trained.query("layer == ''").groupby(["encoder", "stride", "task", "protocol"])["value"]
    assert cells.count().gt(0).sum() == 2 * 3 * 2 * 5  # Two of the read-outs are in the matrix too.
    assert set(trained.query("stride == '1+3' and protocol == 'matrix'")["eval_stride"]) == {1, 3}
    by_layer = trained.query("protocol == 'knn'").pivot(
        index=["encoder", "stride", "eval_stride", "task"], columns="layer", values="value"
    )
    assert list(by_layer) == ["", "1", "2", "3", "4"]
    assert by_layer[""].equals(by_layer["4"]) and not by_layer[""].equals(by_layer["1"])
    assert plan.study.primary.first.line == Address(
        "videomae", "3", "pretrain.objective=videomae", eval_stride="mean"
    )
    assert "Equal steps are not equal compute" in outputs.table("table1", ".md").read_text()
    segments = outputs.table("segments", ".md").read_text()
    assert "Elapsed time alone" in segments and "Published" not in segments
    need("pdflatex")
    compile_latex(here / "results", outputs.tables_in(here))


def test_check_states_its_cost(here, capsys):
    write_sections(write_folders(here / "colon") / "sections.zip")
    (here / "here.yaml").write_text("datasets: {real-colon: {root: colon, download: false}}")
    main(["check", "--configfile", str(SHIPPED), "here.yaml"])
    told = capsys.readouterr().out
    assert "hours on one large GPU" in told and "No GPU is in use here" in told


def test_a_mixed_stride_draws_each_part_as_it_alone_would(tmp_path):
    stores = [store_of(tmp_path / "v.arrow", footage(0))]
    mixed, *alone = (
        ClipSampler(stores, frames=4, size=32, stride=each, seed=0) for each in ("1+9", 1, 9)
    )
    drawn = [mixed.locate(step, 0) for step in range(400)]
    assert np.mean([frames.step == 9 for _, frames in drawn]) == pytest.approx(0.5, abs=0.06)
    assert all(each in [s.locate(step, 0) for s in alone] for step, each in enumerate(drawn))


@pytest.mark.parametrize(
    ("strides", "first", "second"), [([1, "1+3"], "1+3", "1"), (["1+3"], "1+3", "")]
)
def test_a_mixed_stride_is_compared_without_two_plain_ones(here, strides, first, second):
    write_folders(here / "colon")
    study = SECTIONS | {"strides": strides, "pretrain": {}, "evaluate": {"hop": 2}}
    cell, other = planned(study).study.primary
    assert (cell.row.stride, other.row.stride, cell.eval_stride) == (first, second, "mean")
    with pytest.raises(StudyError, match="a mixed stride is for pre-training"):
        load_config(study | {"pretrain": False})


def stored(plan, task):
    run_jobs(plan, *DATA_RULES)
    return DatasetIndex.read(plan.study.tasks[task].index).videos


@pytest.mark.parametrize("form", ["unpacked", "downloaded"])
def test_sections_are_joined_by_the_number_in_the_name(here, form):
    root = write_folders(here / "colon")
    with pytest.raises(StudyError, match="The sections of 001-001 are missing"):
        planned(SECTIONS)
    (published := here / "published").mkdir()
    write_sections(published / "labels.zip")
    with serving(published) as server:
        options = {"download": True, "url": f"{server.url}/articles/1"}
        if form == "unpacked":
            options = {}
            zipfile.ZipFile(published / "labels.zip").extractall(root)
        videos = stored(planned(merged(SECTIONS, {"datasets": {"colon": options}})), "section")
    names = {"ceacum": "caecum", "uncertain": None}
    expected = [names.get(name, name) for name in map(section_at, range(FRAMES))]
    assert [read_classes(video.labels) for video in videos] == [expected] * len(VIDEOS)


def test_the_published_folds_are_the_authors(reference):
    for fold, split_of in five_folds().items():
        for split, name in (("train", "train"), ("val", "valid"), ("test", "test")):
            file = reference / f"data/real-colon/folds/5_fold/fold{fold}_{name}.txt"
            assert {v for v in split_of if split_of[v] == split} == set(file.read_text().split())


def test_published_folds_pre_train_in_each_and_show_published_values(here):
    names = ("001-001", "001-010", "001-013", "001-011", "001-007", "001-009")
    videos = dict.fromkeys(names, VIDEOS["001-001"])
    write_sections(write_folders(here / "colon", videos) / "sections.zip", videos)
    study = SECTIONS | {"split": {"folds": "Published"}}
    for job, tested in zip(
        planned(study | {"pretrain": {}}).of("pretrain"), five_folds().values(), strict=True
    ):
        assert {video.name for video in job.card.seen} == {n for n in names if tested[n] == "train"}
    run_jobs(
        planned(study), *DATA_RULES, *ENCODER_RULES, *EVALUATION_RULES, "aggregate", "write_tables"
    )
    assert "ColonTCN" in outputs.table("segments", ".md").read_text()


@pytest.mark.parametrize("full_rate", [False, True])
def test_cholec80s_tools_and_phases_at_either_rate(here, full_rate):
    (tools := write_cholec80(here / "cholec", "videos") / "tool_annotations").mkdir()
    header = "Frame Grasper Bipolar Hook Scissors Clipper Irrigator SpecimenBag\n"
    for video in CHOLEC_VIDEOS:
        rows = "".join(f"{25 * s} {s % 2} 0 1 0 0 0 0\n" for s in range(SECONDS + 1))
        (tools / f"video{video:02d}-tool.txt").write_text((header + rows).replace(" ", "\t"))
    options = {"kind": "cholec80", "root": "cholec", "full_rate": full_rate}
    plan = planned(
        merged(
            SECTIONS, {"datasets": {"colon": options}, "evaluate": {"tasks": ["phase", "tools"]}}
        )
    )
    step = 1 if full_rate else 25
    phases = read_classes(stored(plan, "phase")[0].labels)
    assert phases == [phase_at(1, frame) for frame in range(0, 25 * SECONDS + 1, step)]
    flags = read_flags(stored(plan, "tools")[0].labels, ["grasper", "hook"])
    assert flags[:: 25 // step].tolist() == [[s % 2, 1] for s in range(SECONDS + 1)]
    assert np.isnan(flags).any() == full_rate and plan.study.tasks["tools"].kind == "multilabel"
