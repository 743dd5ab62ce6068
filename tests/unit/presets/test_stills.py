"""Still images share a store. What is true of one video's store must hold for each image in it."""

import shutil
from pathlib import Path

import pytest
import yaml

from endostride.cli import main
from endostride.config.load import load_config
from endostride.errors import StudyError
from endostride.formats.dataset import DatasetIndex
from endostride.jobs import paths
from endostride.running.exposure import Exposure
from endostride.running.irreplaceable import irreplaceable
from endostride.running.outdated import edited_since_the_run
from endostride.tasks.samples import load_samples
from support.shapes import write_outlined_images
from support.studies import DATA_RULES, NO_EXTRAS, edit, planned, run_jobs, small

FROZEN = {
    "pretrain": False,
    "strides": [1],
    "clip": {"frames": 2, "size": 32},
    "baselines": ["colour"],
    "evaluate": {"tasks": ["shown"], "probes": ["linear"]},
}


def study_of(dataset, *changes, **more):
    config = small(NO_EXTRAS, FROZEN, *changes, **more)
    config["datasets"]["mine"] = dataset
    return config


@pytest.fixture
def stored(here):
    """Returns a study whose images are stored, with the name of the last image in the store."""
    config = study_of(write_outlined_images(Path("own"), 18))
    plan = planned(config)
    run_jobs(plan, *DATA_RULES)
    return config, plan.data[0].videos[-1].video.name


def with_a_mask_on(image):
    sheet = Path("own/sheet.csv")
    heading, *rows = sheet.read_text().splitlines()
    rows = [row + (",0 0 20 20" if row.startswith(f"{image},") else ",") for row in rows]
    sheet.write_text("\n".join([f"{heading},mask", *rows]))


def test_a_new_mask_on_any_image_marks_the_old_store_as_exposed(stored):
    config, last = stored
    (store,) = paths.FRAMES.glob("*.arrow")
    with_a_mask_on(last)
    assert Exposure([planned(config)]).exposed() == {store: last}


def test_a_store_is_kept_if_any_of_its_images_is_gone(stored):
    config, last = stored
    stores = list(paths.FRAMES.glob("*.arrow"))
    sheet = Path("own/sheet.csv")
    rows = sheet.read_text().splitlines()
    sheet.write_text("\n".join(row for row in rows if not row.startswith(f"{last},")))
    assert not irreplaceable([planned(config)], stores)
    Path("own/images", last).unlink()
    Path("own/masks", last).unlink()
    (kept,) = irreplaceable([planned(config)], stores)
    assert f"{last} is gone" in kept.reason


def test_a_mask_that_is_added_after_the_run_is_noticed_without_planning(stored):
    config, last = stored
    study = planned(config).study
    assert edited_since_the_run(study) == []
    with_a_mask_on(last)
    assert edited_since_the_run(study) == [last]


def test_an_image_that_is_only_pretrained_on_is_no_edit(here):
    config = study_of(write_outlined_images(Path("own"), 18))
    edit(Path("own/sheet.csv"), "\n0.png,own0,train", "\n0.png,extra,pretrain")
    plan = planned(config)
    run_jobs(plan, *DATA_RULES)
    assert edited_since_the_run(plan.study) == []


def test_every_fold_leaves_out_the_same_external_copy(here):
    own = write_outlined_images(Path("own"), 18)
    sheet = Path("own/sheet.csv")
    rows = [row.split(",") for row in sheet.read_text().splitlines()]
    sheet.write_text("\n".join(",".join(row[:2] + row[3:]) for row in rows))
    other = write_outlined_images(Path("other"), 6, first_seed=500)
    shutil.copy("own/images/0.png", "other/images/0.png")
    more = {"datasets": {"other": other}, "evaluate": {"external": ["other"]}}
    plan = planned(study_of(own, more, split={"folds": 3}))
    jobs = run_jobs(plan, *DATA_RULES)
    indices = [DatasetIndex.read(job.output) for job in jobs if job.rule == "index_dataset"]
    assert len(indices) == 3
    for index in indices:
        copies = {video.name: video.copy_of for video in index.videos if video.copy_of}
        assert copies["other/0.png"] == "0.png"
        assert any(caveat.startswith("Of the external images, 1 ") for caveat in index.caveats)


def test_fine_tuning_stores_a_feature_for_every_image(here):
    tuning = {
        "baselines": ["untrained"],
        "evaluate": {"probes": ["finetune"]},
        "probes": {"finetune": {"epochs": 1, "batch_size": 4}},
    }
    plan = planned(study_of(write_outlined_images(Path("own"), 18), tuning))
    *_, job = run_jobs(plan, *DATA_RULES, "prepare_baseline", "finetune")
    (part,) = job.parts
    assert load_samples(job.task, part.sampling, part.features).vectors.shape[0] == 18


def test_check_gpu_tries_the_encoder_of_a_probe_of_outlines(here, capsys):
    outlines = {
        "baselines": ["untrained"],
        "evaluate": {"tasks": ["outline"]},
        "tasks": {"outline": {"kind": "segmentation"}},
        "compute": {"embed_batch_size": 2},
    }
    config = study_of(write_outlined_images(Path("own"), 18), outlines)
    Path("study.yaml").write_text(yaml.safe_dump(config))
    assert main(["check", "--gpu"]) == 0
    assert "finetune untrained" in capsys.readouterr().out.partition("On the CPU")[2]


def test_tasks_that_name_their_own_data_do_not_get_the_sizes_of_the_demonstration():
    own = {
        "datasets": {"mine": {"kind": "images", "root": "."}},
        "evaluate": {"tasks": ["class"]},
        "tasks": {"class": {"dataset": "mine"}},
    }
    assert load_config(own) == load_config(own | {"dataset": "mine"})


def test_a_leak_into_the_external_data_of_a_later_task_is_found(here):
    other = write_outlined_images(Path("other"), 6, first_seed=500)
    edit(Path("other/sheet.csv"), "shown,area", "unrelated,area")
    third = write_outlined_images(Path("third"), 18, first_seed=900)
    # Only the task area is scored on the external data, which is also what is trained on.
    more = {
        "datasets": {"other": other, "archive": other, "third": third},
        "tasks": {
            "area": {"kind": "regression"},
            "again": {"dataset": "third", "columns": ["shown"]},
        },
        "evaluate": {"tasks": ["shown", "area", "again"], "external": ["other"]},
    }
    config = study_of(write_outlined_images(Path("own"), 18), more)
    config["pretrain"] = {"objective": "msn", "epochs": 1, "batch_size": 4, "datasets": ["archive"]}
    with pytest.raises(StudyError, match="Leakage: with the data set archive"):
        planned(config)
