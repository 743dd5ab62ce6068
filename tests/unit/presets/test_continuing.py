"""Going on from a start: its row, its defaults, and what is said when it did harm."""

from contextlib import chdir

import pandas as pd
import pytest
import torch

import endostride
from endostride.config.architectures import image_architecture
from endostride.config.continuing import Protection
from endostride.config.load import load_config
from endostride.formats.encoder import read_card
from endostride.metrics.intervals import Interval
from endostride.models.image_vit import seeded_image_vit
from endostride.report.continuing import made_worse
from endostride.report.results import Results
from endostride.study.needs import Needs
from endostride.training.layer_rates import LayerRates
from support.starts import write_image_start
from support.studies import (
    DATA_RULES,
    ENCODER_RULES,
    EVALUATION_RULES,
    NO_EXTRAS,
    SMALL,
    planned,
    run_jobs,
    small,
    write_sheet_study,
)

FROM_DINOV2 = {
    "dataset": "mine",
    "datasets": SMALL["datasets"],
    "pretrain": {"objective": "msn", "start": "dinov2-small"},
}


def rows_of(plan):
    return list(dict.fromkeys(row.encoder for row in plan.study.rows))


@pytest.fixture(scope="module")
def unmoved(tmp_path_factory):
    """MSN goes on at a learning rate of 0, from a start with a size and pixels of its own."""
    folder = tmp_path_factory.mktemp("unmoved")
    with chdir(folder):
        write_sheet_study(folder)
        write_image_start(folder / "start", size=42, patch=14, mean=(0.2, 0.5, 0.7), seed=5)
        study = small(NO_EXTRAS, strides=[1], clip={"size": 64}, evaluate={"probes": ["linear"]})
        study["encoders"] = {"theirs": {"kind": "saved", "path": "start"}}
        study["pretrain"] = {"objective": "msn", "start": "theirs", "learning_rate": 0}
        study["pretrain"] |= {"epochs": 2, "batch_size": 8, "every": 4}
        plan = planned(study)
        run_jobs(plan, *DATA_RULES, *ENCODER_RULES, *EVALUATION_RULES, "aggregate", "write_tables")
    return folder, plan


def test_at_a_rate_of_zero_the_encoder_is_its_start(unmoved):
    folder, plan = unmoved
    continued = folder / plan.of("pretrain")[0].output.parent
    clips = torch.randint(256, (3, 2, 3, 50, 50), dtype=torch.uint8)
    theirs = endostride.load_encoder(folder / "start")(clips)
    assert torch.equal(endostride.load_encoder(continued)(clips), theirs)
    assert read_card(continued).training["focal_size"] == 14

    gaps = pd.read_csv(folder / "results/differences.csv")
    assert gaps.loc[gaps["primary"], "against"].tolist() == ["theirs"]
    assert gaps["mean"].abs().max() == 0
    assert "Going on" not in (folder / "results/table1.md").read_text()


def test_the_methods_give_the_start_the_settings_and_the_data(unmoved):
    methods = (unmoved[0] / "results/methods.tex").read_text()
    for words in (
        " with MSN",
        "from the encoder",
        "0.9 times the learning rate",
        r"first 10\% of the steps only the new layers",
        "momentum at 0.9.",
        "the training patients of mine, and no more.",
        "MSN took images 4 frames apart",
    ):
        assert words in methods


@pytest.mark.parametrize(
    ("p", "words"), [(0.01, "made the encoder worse"), (0.4, "cannot tell that from chance")]
)
def test_a_loss_against_the_start_is_said_plainly(unmoved, monkeypatch, p, words):
    folder, plan = unmoved
    monkeypatch.chdir(folder)
    results = Results(plan.study)
    monkeypatch.setattr(results, "mean", lambda score: 0.7 if results.is_own(score) else 0.9)
    gap = Interval(-0.2, 0, -0.3, -0.1)._replace(p=p)
    monkeypatch.setattr(results, "difference", lambda first, second: gap)
    first, other_task = made_worse(results)
    assert first.startswith("Going on from theirs") and words in first
    assert "brightness" in other_task


def test_the_start_alone_makes_a_study(here):
    write_sheet_study(here)
    plan = planned(FROM_DINOV2)
    assert rows_of(plan) == ["msn", "dinov2-small", "colour"]
    assert plan.study.primary.second.encoder == "dinov2-small"
    assert {data.size for data in plan.data} == {224}

    # 256 tokens, of which the anchor sees half, and four focal views of 49.
    work = Needs(plan.jobs, plan.data).work(plan.of("pretrain")[0])
    forward = image_architecture("small", 224).encoder.flop(256)
    assert work.flop == pytest.approx(forward * (1 + 3 * (128 + 4 * 49) / 256))


def test_a_larger_baseline_retrains_nothing_and_untrained_is_not_the_start(here):
    write_sheet_study(here)
    large = {"kind": "timm", "name": "resnet18.a1_in1k", "size": 320}
    plan = planned(
        FROM_DINOV2 | {"baselines": ["untrained", "large"], "encoders": {"large": large}}
    )
    assert plan.of("pretrain")[0].name == planned(FROM_DINOV2).of("pretrain")[0].name
    assert plan.study.primary.second.encoder == "dinov2-small"
    assert any("did not begin from it" in caveat for caveat in plan.study.caveats)


def test_only_the_main_study_gets_the_gentler_defaults_and_the_user_has_the_last_word():
    start = {"start": "dinov2-small"}
    config = load_config(
        {"pretrain": {"objective": "msn", "layer_decay": None} | start, "msn": {"pretrain": start}}
    )
    settings = config.arms[0].pretrain
    assert (settings["learning_rate"], settings["layer_decay"]) == (1e-4, None)
    assert (config.msn.pretrain.learning_rate, config.msn.pretrain.head_warmup) == (1e-3, None)


@pytest.mark.parametrize(("frames", "against"), [(4, "old"), (8, "untrained")])
def test_a_video_start_is_a_row_unless_it_takes_other_clips(here, frames, against):
    write_sheet_study(here)
    (here / "old.pth").write_text("Planning does not read the weights.")
    old = {"kind": "checkpoint", "path": "old.pth", "frames": frames, "size": 32}
    pretrain = {"start": "old", "learning_rate": 0}
    study = small(strides=[1], baselines=["untrained"], encoders={"old": old}, pretrain=pretrain)
    plan = planned(study)
    assert plan.study.primary.second.encoder == against
    is_left_out = any("clips of 8 frames" in caveat for caveat in plan.study.caveats)
    assert is_left_out == ("old" not in rows_of(plan)) == (frames == 8)


def test_the_encoder_waits_for_the_head_and_its_early_blocks_learn_more_slowly():
    network = seeded_image_vit(image_architecture("tiny", 32), 0)
    rates = LayerRates(network, Protection(layer_decay=0.5, head_warmup=0.2), 10, warmup=0.2)

    def shares(parameter):
        return [rates.share(rates.depth_of(parameter), step) for step in range(5)]

    assert shares(torch.nn.Parameter(torch.zeros(1))) == [1] * 5
    assert shares(network.norm.weight) == [0, 0, 0.5, 1, 1]
    assert [shares(block.norm1.weight)[-1] for block in network.blocks] == [
        1 / 16,
        1 / 8,
        1 / 4,
        0.5,
    ]
    assert shares(network.pos_embed)[-1] == 1 / 32
