"""The first release, from git, runs a study; then the present code takes its folder over."""

import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
import yaml
from safetensors.torch import load_file, save_file

import endostride
from endostride.cli import main
from support.public_sets import write_cholec80, write_polypsset
from support.releases import COSTLY_RULES, costly, stored_work
from support.studies import (
    SHORT_MSN,
    edit,
    jobs_in,
    small,
    snakemake,
    would_run,
    write_sheet_study,
)
from support.videos import footage, write_video

pytestmark = pytest.mark.slow
# One strength, since a grid is now chosen from by AUROC, and was by F1.
STRIDE = small(
    baselines=["untrained", "colour"],
    split={"val": 0.2, "test": 0.2},
    evaluate={"probe": {"c": [0.1]}},
)
MENDED_CONTROLS = "shuffled_labels|repeated_frames"
# Outside Table 1, a yes/no decision now takes its threshold from the validation split.
NEW_THRESHOLDS = (
    "protocol in ('matrix', 'linear_shuffled_frames') and metric in "
    "('accuracy', 'balanced_accuracy', 'f1', 'macro_f1', 'precision', 'recall')"
)
VALUES = ("value", "mean", "sd", "low", "high")
MSN = {
    "studies": ["msn"],
    "dataset": "cholec",
    "datasets": {
        "cholec": {"kind": "cholec80", "root": "cholec"},
        "polyps": {"kind": "polypsset", "root": "polyps"},
    },
    "device": "cpu",
    "msn": SHORT_MSN
    | {
        "polyps": {"dataset": "polyps"},
        "supervised": ["untrained"],
        "frozen": [],
        "low_shot": {"fractions": []},
    },
}
TRAIN_IN_ONE_PROCESS = """
import json, sys
from support.studies import MSN_RULES, planned, run_jobs

run_jobs(planned(json.loads(sys.argv[1]), "msn"), *MSN_RULES[: MSN_RULES.index("write_msn_tables")])
"""


def released_study(release, folder, config, *targets):
    (folder / "study.yaml").write_text(yaml.safe_dump(config))
    release.python(folder, "-m", "endostride", "run", *targets)
    return folder


@pytest.fixture(scope="module")
def stride_study(first_release, tmp_path_factory):
    """The workflow splits the patients itself, and one video is too short for stride 3."""
    folder = tmp_path_factory.mktemp("stride")
    write_sheet_study(folder)
    write_video(folder / "5.mp4", footage(5, 8))
    edit(folder / "videos.csv", "patient,split\n", "patient,note\nshort,5.mp4,p0,\n")
    return released_study(first_release, folder, STRIDE, "results/table1.tex")


@pytest.fixture(scope="module")
def msn_study(first_release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("msn")
    write_cholec80(folder / "cholec", "videos")
    write_polypsset(folder / "polyps")
    first_release.script(folder, TRAIN_IN_ONE_PROCESS, MSN)
    return released_study(first_release, folder, MSN, "results/msn/table1.tex")


def as_text(cell):
    if not isinstance(cell, float):
        return str(cell)
    return f"{cell:z.6f}".removesuffix(".000000")


def lines(table):
    return {tuple(map(as_text, row)) for row in table.round(9).itertuples(index=False)}


@pytest.mark.parametrize(
    ("study", "config", "numbers"),
    [
        ("stride_study", STRIDE, "results/*.csv"),
        ("msn_study", MSN, "results/msn/*.csv"),
    ],
)
def test_nothing_costly_is_redone_and_the_numbers_stay(request, here, study, config, numbers):
    folder = Path(shutil.copytree(request.getfixturevalue(study), here / "study"))
    before = {file.relative_to(folder): pd.read_csv(file) for file in folder.glob(numbers)}
    work = stored_work(folder)
    assert len(before) >= 3
    output = snakemake(folder, config)
    assert costly(jobs_in(output)) == ({"embed": 1} if config is STRIDE else {})
    assert "Warning: The split" not in output
    after = stored_work(folder)
    assert work.items() <= after.items()
    for path in after.keys() - work.keys():  # The controls of the untrained network are new.
        assert re.search("untrained-.*(shuffled|repeated)", str(path))
    prose = ["predictions", "note", "patients", "primary"]
    for name, old in before.items():
        new = pd.read_csv(folder / name)
        assert list(new)[: len(old.columns) - 1] == list(old)[:-1]
        assert set(map(str, new.get("predictions", ()))) <= {
            "nan",
            *(str(path.relative_to(folder)) for path in folder.rglob("*.parquet")),
        }
        same = [column for column in old if column not in prose]
        if "protocol" in old:
            old = old[~old["protocol"].str.contains(MENDED_CONTROLS)]
            names = [column for column in same if column not in VALUES]
            assert lines(old[names]) - lines(new[names]) == set(), name
        if "metric" in old:
            old = old.query(f"not ({NEW_THRESHOLDS})")
        assert lines(old[same]) - lines(new[same]) == set(), name
    assert would_run(folder, config) == {}


def test_commands_and_functions_work_before_any_new_run(first_release, stride_study, here, capsys):
    folder = Path(shutil.copytree(stride_study, here / "study"))
    assert main(["status", "-d", str(folder)]) == 0
    assert capsys.readouterr().out.count("done") == 2
    first_release.python(folder, "-m", "endostride", "score", "3.mp4", "--out", "old.csv")
    assert main(["score", str(folder / "3.mp4"), "--out", "new.csv", "-d", str(folder)]) == 0
    old = pd.read_csv(folder / "old.csv")
    pd.testing.assert_frame_equal(pd.read_csv(folder / "new.csv")[old.columns], old)
    encoder = next(folder.glob("results/encoders/*/seed0"))
    code = (
        "import sys, torch, endostride; clips = torch.arange(12288).byte().view(1, 4, 3, 32, 32);"
        "torch.save((clips, endostride.load_encoder(sys.argv[1])(clips)), 'old.pt')"
    )
    first_release.python(folder, "-c", code, encoder)
    clips, expected = torch.load(folder / "old.pt")
    torch.testing.assert_close(endostride.load_encoder(encoder)(clips), expected)
    assert len(endostride.open_frames(next(folder.glob("results/frames/v0-*")))[:]) == 40


def test_the_status_of_an_endossl_study_is_shown(msn_study, here, capsys):
    assert main(["status", "-d", str(msn_study)]) == 0
    assert capsys.readouterr().out.count("done") == 2


def test_what_is_older_than_its_weights_is_not_adopted(stride_study, msn_study, here):
    for study, config, expected in (
        (stride_study, STRIDE, {"embed": 2}),  # One is for the new controls.
        (msn_study, MSN, {"embed": 1, "finetune": 1, "train_temporal": 1}),
    ):
        folder = Path(shutil.copytree(study, here / study.name))
        cards = sorted(folder.glob("results/encoders/*/seed0/encoder.json"))
        weights = next(c for c in cards if '"polyps"' not in c.read_text()).with_suffix(
            ".safetensors"
        )
        save_file({name: 2 * tensor for name, tensor in load_file(weights).items()}, weights)
        assert costly(would_run(folder, config)) == expected


def test_a_store_that_the_other_reader_wrote_is_named_and_replaced(msn_study, here):
    folder = Path(shutil.copytree(msn_study, here / "study"))
    rows = (
        f"video{n},cholec/videos/video{n}.mp4,{s}\n" for n, s in (("01", "train"), ("49", "test"))
    )
    (folder / "videos.csv").write_text("video,path,split\n" + "".join(rows))
    output = snakemake(folder, small(datasets={"mine": {"labels": None}}), "frames")
    assert "holds cholec/videos/video01.mp4, has one frame in 25" in output
    lengths = [len(endostride.open_frames(p)) for p in folder.glob("results/frames/video01-*")]
    assert sorted(lengths) == [9, 201]
    assert not COSTLY_RULES & set(would_run(folder, MSN))
