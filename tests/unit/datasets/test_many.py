"""What must not grow faster than the data: label files, the search for copies, and requests."""

import cv2
import numpy as np
import openpyxl
import pytest

from endostride.data import duplicates
from endostride.formats.sheets import Sheet
from endostride.running.binding import allocation
from endostride.study.needs import Needs
from support.studies import DATA_RULES, edit, planned, run_jobs, small, write_sheet_study
from support.videos import footage, store_of


def test_one_edited_label_remakes_one_videos_labels(here):
    write_sheet_study(here)
    run_jobs(planned(small()), *DATA_RULES)
    before = set(here.glob("results/labels/*"))
    edit(here / "labels.csv", "v3,2,0", "v3,2,1")
    run_jobs(plan := planned(small()), *DATA_RULES)
    (new,) = set(here.glob("results/labels/*")) - before
    assert new.name.startswith("v3-")
    assert len({here / each.labels for each in plan.data[0].videos} & before) == 4


def test_among_many_videos_a_trimmed_and_resized_copy_is_found_in_few_pairs(tmp_path, monkeypatch):
    monkeypatch.setattr(duplicates, "MOST_VIDEOS_IN_ALL_PAIRS", 0)
    videos = [footage(number, 80, 32) for number in range(60)]
    copies = {60 + n: 2 * n for n in range(10)}
    videos += [[cv2.resize(frame, (48, 48)) for frame in videos[n][13:60]] for n in copies.values()]
    stores = [store_of(tmp_path / str(n), np.array(each)) for n, each in enumerate(videos)]
    pairs = duplicates.pairs_to_compare(stores, ["train"] * 40 + ["test"] * 30)
    assert len(pairs) <= 4 * len(stores)
    assert {b: a for a, b in duplicates.shared_footage(stores, pairs)} == copies


def test_a_formatted_cell_far_away_adds_no_rows(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["video", "path"])
    book.active.append(["a", "a.mp4"])
    book.active["Z1048576"].number_format = "0.0"
    book.save(tmp_path / "videos.xlsx")
    assert [row.cells["video"] for row in Sheet(tmp_path / "videos.xlsx", ["video"])] == ["a"]


@pytest.mark.parametrize(
    ("gres", "gpus"),
    [("gpu", 1), ("'gpu'", 1), ("gpu:4", 4), ("'gpu:a100:2'", 2), ("gpu:2080ti", 1), ("ssd:9", 0)],
)
def test_a_job_learns_of_its_gpus_however_they_were_asked_for(gres, gpus):
    assert allocation(None, {"gres": gres})[1] == str(gpus)


def test_requests_follow_the_size_of_the_work(here):
    def asked(seconds, **settings):
        phantom = {"mine": {"kind": "phantom", "patients": 20, "seconds": seconds}}
        plan = planned(small(settings, datasets=phantom, clip={"frames": 16, "size": 224}))
        needs = Needs(plan.jobs, plan.data)
        jobs = {rule: plan.of(rule)[0] for rule in ("pretrain", "embed", "evaluate_linear")}
        return {
            r: (needs.megabytes(job), needs.minutes(job, True), needs.work(job))
            for r, job in jobs.items()
        }

    short = asked(60, pretrain={"model": "small", "mask_ratio": 0.9})
    long = asked(3600, pretrain={"model": "large", "steps": 10**5})
    for rule in short:
        assert short[rule][0] < long[rule][0] and short[rule][1] < long[rule][1]
    # The arithmetic of ViT-S on 16 frames, when each operation is counted.
    assert short["embed"][2].flop == pytest.approx(113.8e9, rel=0.05)
    assert short["pretrain"][2].flop == pytest.approx(40.7e9, rel=0.15)
