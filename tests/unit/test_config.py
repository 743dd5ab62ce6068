import json
import re

import pytest
import yaml
from jsonschema import Draft202012Validator

from endostride.cli.schema import schema_text
from endostride.config.load import load_config, read_yaml
from endostride.errors import StudyError
from support.studies import ROOT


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
        ("strides: []", "at least 1 item"),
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
    assert load_config(yaml.safe_load(typed)) == load_config(clean)


def test_a_data_set_that_is_not_chosen_is_not_checked():
    assert list(load_config({"datasets": {"other": {"kind": "nonsense"}}}).datasets) == ["phantom"]


def test_the_papers_studies_have_its_settings_and_share_their_encoders():
    paper, sweep = (
        load_config(read_yaml(ROOT / f"workflow/studies/real-colon{s}.yaml"))
        for s in ("", "-sweep")
    )
    train = paper.pretrain
    assert (train.model, train.steps, train.batch_size, train.learning_rate) == (
        "small",
        31250,
        16,
        1.5e-4,
    )
    assert (paper.strides, sweep.strides) == ((1, 30), (1, 4, 8, 15, 30))
    assert sweep.model_copy(update={"strides": paper.strides}) == paper


def test_a_repeated_key_is_refused(tmp_path):
    (tmp_path / "s.yaml").write_text("pretrain: {steps: 5}\nseeds: [0]\npretrain: {model: small}\n")
    with pytest.raises(StudyError, match="line 3 repeats 'pretrain'"):
        read_yaml(tmp_path / "s.yaml")


def test_the_json_schema_accepts_every_study_and_no_typo():
    validator = Draft202012Validator(json.loads(schema_text()))
    for file in (ROOT / "config.yaml", *ROOT.glob("workflow/studies/*.yaml")):
        validator.validate(read_yaml(file))
    for wrong in (
        {"pretrain": {"step": 1}},
        {"pretrain": {"model": "huge"}},
        {"msn": {"size": "big"}},
    ):
        assert not validator.is_valid(wrong)
