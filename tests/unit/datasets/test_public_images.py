"""The named sets of still images, and the shipped studies that use them."""

from pathlib import Path

import pandas as pd
import pytest

from endostride.config.load import load_config, merged
from endostride.config.yaml_files import read_yaml
from endostride.datasets import open_dataset
from endostride.datasets.fingerprints import Fingerprints
from endostride.errors import StudyError
from endostride.running.plans import build_plan
from support.public_sets import write_cholec80, write_polypsset
from support.real_colon import VIDEOS, write_folders
from support.shapes import planted, write_image
from support.studies import ROOT, planned


def shipped(name):
    return read_yaml(ROOT / f"workflow/studies/{name}.yaml")


def write_images(root, names, outlines=None):
    for name in names:
        image, outline, _ = planted([ord(letter) for letter in f"{root}/{name}"])
        write_image(Path(root, f"{name}.png"), image)
        if outlines:
            write_image(Path(outlines, f"{name}.png"), outline)


def clinicdb(**options):
    entry = {"kind": "cvc-clinicdb", "root": "Original", **options}
    config = load_config({"dataset": "clinic", "datasets": {"clinic": entry}})
    dataset = open_dataset(config.datasets["clinic"])
    videos = dataset.videos(Fingerprints(Path("sources.json")))
    return dataset, {int(Path(video.name).stem): video for video in videos}


def test_clinicdb_goes_by_its_sequences_or_is_marked_as_leaking(here, reference):
    known = pd.read_csv(reference / "data/cvc-clinicdb/sequences.csv").set_index("frame")
    write_images("Original", known.index)
    dataset, videos = clinicdb()
    assert [videos[frame].patient for frame in known.index] == [
        f"sequence {number}" for number in known["sequence"]
    ]
    assert (dataset.problems, dataset.warnings, dataset.audit([])) == ([], [], [])

    dataset, videos = clinicdb(split="pranet")
    assert [videos[frame].split for frame in known.index] == known["pranet_split"].tolist()
    assert "published split of CVC-ClinicDB leaks" in dataset.audit([])[0]


def test_every_missing_set_is_told_with_where_to_obtain_it(here):
    problems = build_plan(load_config(shipped("polyp-segmentation"))).problems
    assert len(problems) == 4
    assert all("Obtain it" in problem and "https://" in problem for problem in problems)


def test_the_study_of_segmentation_trains_on_one_set_and_tests_on_three(here):
    study = shipped("polyp-segmentation")
    for entry in study["datasets"].values():
        write_images(entry["root"], range(20, 32), entry["outlines"])
    cells = {entry.cell for entry in planned(study).study.entries if entry.scores}
    assert {cell.external for cell in cells} == {"", "cvc-clinicdb", "cvc-colondb", "etis"}
    assert len(cells) == 4 * 4


@pytest.fixture
def real_colon(here):
    Path("data").mkdir()
    write_folders(Path("data/real-colon"))
    at_hand = {"download": False, "delete_archives": False, "videos": list(VIDEOS)}
    return {"datasets": {"real-colon": at_hand}}


def test_the_ranking_study_scores_every_encoder_on_every_set(real_colon):
    study = merged(shipped("public-ranking"), real_colon)
    with pytest.raises(StudyError, match="Harvard Dataverse"):
        planned(study)
    write_polypsset(Path("data/PolypsSet"))
    write_cholec80(Path("data/cholec80"), "frames")
    write_images("data/Kvasir-SEG/images", range(12), "data/Kvasir-SEG/masks")
    for folder in ("Train/Polyp", "Train/Non-Polyp", "Test/Polyp", "Test/Non-Polyp"):
        write_images(f"data/CP-CHILD/CP-CHILD-A/{folder}", range(4))
    plan = planned(study)
    fitted = [entry for entry in plan.study.entries if entry.scores and not entry.diagnostic]
    assert len(fitted) == 6 * 5
    assert Path("results/ranking.csv") in plan.of("aggregate")[0].outputs


def test_the_study_that_goes_on_from_dinov2_compares_with_it(real_colon):
    study = planned(merged(shipped("continue-dinov2"), real_colon)).study
    assert [side.encoder for side in study.primary] == ["msn", "dinov2-small"]
