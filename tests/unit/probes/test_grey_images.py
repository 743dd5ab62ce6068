"""Fine-tuning keeps its images' colour, unless the study's stored fine-tunings did not."""

import json

import numpy as np
import pytest

from endostride.data.view_draws import VIEW_FIELDS
from endostride.jobs import paths
from endostride.probes.finetune import recipe
from support.studies import DATA_RULES, NO_EXTRAS, planned, run_jobs, small, write_sheet_study

RULES = (*DATA_RULES, "prepare_baseline", "finetune")


def study(**settings):
    return small(
        NO_EXTRAS,
        pretrain=False,
        strides=[1],
        baselines=["untrained"],
        evaluate={"tasks": ["polyp"], "probes": ["finetune"]},
        probes={"finetune": {"epochs": 1, "learning_rate": [1e-3], **settings}},
    )


def fine_tuning(**settings):
    """Returns the job's name, whether it turns images grey, and whether the user is told so."""
    plan = planned(study(**settings))
    (job,) = plan.of("finetune")
    return job.name, job.settings["grey"], any("grey" in told for told in plan.names.notices)


@pytest.mark.parametrize(("settings", "share"), [({}, 0), ({"grey": True}, 0.2)])
def test_a_job_draws_grey_images_only_if_it_is_asked_to(here, monkeypatch, settings, share):
    def draw_and_stop(make, *_):
        batches = make(recipe.Trial(1e-3, 0, 1, 0, np.mean)).batches
        draws = np.concatenate([batches(step, range(32))["draws"] for step in range(10)])
        raise InterruptedError(np.mean(draws[..., VIEW_FIELDS.index("saturation")] == 0))

    write_sheet_study(here)
    monkeypatch.setattr(recipe, "best_of_grid", draw_and_stop)
    with pytest.raises(InterruptedError) as stopped:
        run_jobs(planned(study(**settings)), *RULES)
    assert stopped.value.args[0] == pytest.approx(share, rel=0.3)


def test_stored_grey_fine_tunings_are_kept_and_new_ones_are_like_them_until_asked(here):
    write_sheet_study(here)
    plain, *_ = fine_tuning()
    (job,) = planned(study()).of("finetune")
    job.save()
    job.output.parent.mkdir(parents=True)
    paths.NAMES.unlink()
    assert fine_tuning() == fine_tuning(grey=False) == (plain, False, False)
    assert fine_tuning(grey=True)[0] != plain

    earlier = json.loads(job.file.read_text())
    del earlier["settings"]["grey"]
    job.file.write_text(json.dumps(earlier))
    paths.NAMES.unlink()
    assert fine_tuning() == (plain, True, True)
    assert fine_tuning(epochs=2)[1:] == (True, True)
    assert fine_tuning(grey=True) == (plain, True, False)
    name, *in_colour = fine_tuning(grey=False)
    assert name != plain and in_colour == [False, False]
