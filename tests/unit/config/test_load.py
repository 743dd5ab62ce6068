import json
import re

import pytest
import yaml
from jsonschema import Draft202012Validator

from endostride.cli.schema import schema_text
from endostride.config.load import load_config
from endostride.config.yaml_files import read_yaml
from endostride.errors import StudyError
from support.studies import ROOT, videomae_settings


@pytest.mark.parametrize(
    ("study", "message"),
    [
        ("stride: [1]", "stride is not a setting. Did you mean 'strides'?"),
        ("pretrain: {step: 3}", "pretrain.step is not a setting. Did you mean 'steps'?"),
        ("pretrain: {model: huge}", "'tiny', 'small', 'base' or 'large'"),
        ("pretrain: {steps: yes}", "write a number"),
        ("pretrain: {learning_rate: .nan}", "pretrain.learning_rate"),
        ("strides: [0]", "strides[0] is 0: write a whole number of frames"),
        ("strides: [1.5]", "whole number"),
        ("strides: []", "is empty. Give it at least one"),
        ("seeds: 3", "write a list, such as [3]"),
        ("seeds: [1, 1]", "1 is listed twice"),
        ("clip: {size: 48}", "multiple of 32"),
        ("clip: {frames: 5}", "multiple of pretrain.tubelet"),
        ("dataset: fantom", "Did you mean 'phantom'?"),
        ("{dataset: a, datasets: {a: {kind: sheet}}}", "datasets.a.videos is missing"),
        ("{dataset: a, datasets: {a: {kind: realcolon}}}", "Did you mean 'real-colon'?"),
        ("baselines: [color]", "Did you mean 'colour'?"),
        (
            "msn: {rows: [{name: a, epoch: 1}]}",
            "msn.rows[0].epoch is not a setting. Did you mean 'epochs'?",
        ),
        ("msn: {phases: {lable: x}}", "Did you mean 'label'?"),
        ("msn: {ablations: [colapse]}", "Did you mean 'collapse'"),
        ("msn: {frozen: [dino-smal]}", "Did you mean 'dino-small'?"),
        (
            "{baselines: [videomae 30], encoders: {videomae 30: {kind: colour}}}",
            "'videomae 30' and the encoder of stride 30 would both be 'videomae-30'",
        ),
        (
            "{baselines: [色, 形], encoders: {色: {kind: colour}, 形: {kind: untrained}}}",
            "'形' and '色' would both be '-'",
        ),
        ("pretrain: maybe", "write false, or 'key: value' lines"),
        ("pretrain: {objective: videmae}", "Did you mean 'videomae'?"),
        ("pretrain: {objective: msn, steps: 9}", "pretrain.steps is not a setting"),
        ("pretrain: {objective: 'nowhere:Thing'}", "there is no module nowhere"),
        ("pretrain: {objective: 'json:loads'}", "json:loads is no endostride.Method"),
        ("{pretrain: false, baselines: []}", "name encoders to compare"),
        ("{pretrain: false, baselines: [msn]}", "would have to be pre-trained"),
        (
            "{pretrain: false, sweep: {pretrain.steps: [1, 2]}}",
            "no effect, since pretrain is false",
        ),
        ("sweep: {pretrain.mask_ration: [0.5]}", "Did you mean 'mask_ratio'?"),
        ("sweep: {pretrain.mask_ratio: 0.5}", "write a list of the values"),
        ("sweep: {pretrain.mask_ratio: [0.5, 2]}", "with sweep's pretrain.mask_ratio=2"),
        ("sweep: {pretrain.mask_ratio: [0.5, '0.50']}", "are the same"),
        ("sweep: {clip.frame: [4]}", "Did you mean 'frames'?"),
        ("sweep: {clip.frames: [4, 5]}", "multiple of pretrain.tubelet"),
        ("sweep: {evaluate.hop: [1, 2]}", "is no key of pretrain or clip"),
        (f"sweep: {{pretrain.steps: {list(range(1, 52))}}}", "at most 50 are allowed"),
        ("evaluate: {probes: [liner]}", "Did you mean 'linear'?"),
        ("evaluate: {tasks: []}", "is empty. Give it at least one"),
        ("{evaluate: {probes: [temporal]}, probes: {temporal: {epoch: 1}}}", "mean 'epochs'?"),
        ("{evaluate: {tasks: [a]}, tasks: {a: {kind: ordnal}}}", "'ordinal', 'multilabel'"),
        ("{evaluate: {tasks: [a]}, tasks: {a: {colums: [b]}}}", "Did you mean 'columns'?"),
        ("statistics: {primary: {eval_stride: 7}}", "names stride 7"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_fix(study, message):
    with pytest.raises(StudyError, match=f"^study.yaml: .*{re.escape(message)}"):
        load_config(yaml.safe_load(study), ["study.yaml"])


def test_all_mistakes_come_at_once():
    with pytest.raises(StudyError) as error:
        load_config({"seeds": [-1], "device": "tpu", "dataset": "none"})
    assert len(str(error.value).splitlines()) == 3


def test_values_as_people_type_them_equal_the_clean_ones():
    typed = (
        "pretrain: {learning_rate: 1e-4, model: Small, steps: '20'}\nstrides: ['3', 1.0, 2.0 "
        "S]\nclip:"
    )
    clean = {
        "pretrain": {"learning_rate": 0.0001, "model": "small", "steps": 20},
        "strides": [1, 3, "2s"],
    }
    first, second = (load_config(each) for each in (yaml.safe_load(typed), clean))
    assert first.model_copy(update={"pretrain": second.pretrain}) == second


def test_a_sweep_may_be_nested_and_crosses_its_keys():
    dotted = load_config({"sweep": {"pretrain.mask_ratio": [0.5, 0.9], "clip.frames": [4, 8]}})
    nested = load_config(
        {"sweep": {"pretrain": {"mask_ratio": [0.5, 0.9]}, "clip": {"frames": [4, 8]}}}
    )
    assert dotted == nested
    assert [(arm.pretrain["mask_ratio"], arm.clip.frames) for arm in dotted.arms] == [
        *((0.5, 4), (0.5, 8), (0.9, 4), (0.9, 8))
    ]
    assert dotted.arms[1].label == "pretrain.mask_ratio=0.5, clip.frames=8"


def test_a_setting_that_follows_the_model_does_so_in_each_arm():
    arms = load_config({"sweep": {"pretrain.model": ["tiny", "small"]}}).arms
    assert [arm.pretrain["learning_rate"] for arm in arms] == [3e-3, 1.5e-4]


def test_clips_of_one_frame_have_one_stride():
    assert load_config({"pretrain": False, "clip": {"frames": 1}}).strides == (1,)


def test_a_data_set_that_is_not_chosen_is_not_checked():
    assert "other" not in load_config({"datasets": {"other": {"kind": "nonsense"}}}).datasets


@pytest.mark.parametrize(
    ("settings", "patients", "frames"),
    [
        ({}, 400, 2),
        (
            {"strides": [1, "2s"], "datasets": {"phantom": {"seed": 1}}, "pretrain": {"steps": 5}},
            400,
            2,
        ),
        ({"strides": [1, 100]}, 20, 16),
        ({"clip": {"size": 32}}, 20, 16),
        ({"sweep": {"clip.size": [32, 64]}}, 20, 16),
        ({"datasets": {"phantom": {"patients": 8}}}, 8, 16),
    ],
)
def test_the_demonstration_has_its_own_sizes_only_where_they_fit(settings, patients, frames):
    config = load_config(settings)
    assert (config.datasets["phantom"].patients, config.clip.frames) == (patients, frames)


def test_the_papers_studies_have_its_settings_and_share_their_encoders():
    paper, sweep = (
        load_config(read_yaml(ROOT / f"workflow/studies/real-colon{s}.yaml"))
        for s in ("", "-sweep")
    )
    train = videomae_settings(**paper.pretrain)
    assert (train.model, train.steps, train.batch_size, train.learning_rate) == (
        "small",
        31250,
        16,
        1.5e-4,
    )
    assert (paper.strides, sweep.strides) == ((1, 30), (1, 4, 8, 15, 30))
    assert sweep.model_dump() | {"strides": paper.strides} == paper.model_dump()


def test_a_repeated_key_is_refused(tmp_path):
    (tmp_path / "s.yaml").write_text("pretrain: {steps: 5}\nseeds: [0]\npretrain: {model: small}\n")
    with pytest.raises(StudyError, match="line 3 repeats 'pretrain'"):
        read_yaml(tmp_path / "s.yaml")


def test_the_json_schema_accepts_every_study_and_no_typo():
    validator = Draft202012Validator(json.loads(schema_text()))
    for file in (ROOT / "config.yaml", *ROOT.glob("workflow/studies/*.yaml")):
        validator.validate(read_yaml(file))
    for right in (
        {"pretrain": False, "sweep": {"clip.frames": [1, 4]}, "tasks": {"a": {"kind": "ordinal"}}},
        {"pretrain": {"objective": "mine:Thing", "temperature": 0.1}},
    ):
        validator.validate(right)
    for wrong in (
        {"pretrain": {"step": 1}},
        {"pretrain": {"model": "huge"}},
        {"msn": {"size": "big"}},
    ):
        assert not validator.is_valid(wrong)
