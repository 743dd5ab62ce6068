"""A plug-in is one network, and all that it depends on is part of its name."""

import os
import random
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch

import endostride
from endostride.config.plugins import outside_files
from endostride.config.sources import PluginOptions
from endostride.formats.encoder import CARD, EncoderCard
from endostride.jobs import paths
from endostride.jobs.identity import digest
from endostride.jobs.names import Names
from support.studies import (
    NO_EXTRAS,
    edit,
    folders,
    planned,
    run_jobs,
    small,
    write_sheet_study,
)

NET = """
import random
import numpy, torch
{top}
class Net(torch.nn.Module):
    def __init__(self, weights=None):
        super().__init__()
        self.layer = {layer}
    def forward(self, clips):
        colour = clips.float().mean(dim=(1, 3, 4))
        return self.layer(colour) if callable(self.layer) else colour @ self.layer.float()
"""
FROM_FILE = "torch.from_numpy(numpy.load(weights))"
CLIPS = torch.arange(48, dtype=torch.uint8).view(2, 2, 3, 2, 2)


def as_in_a_new_process():
    for name, module in list(sys.modules.items()):
        if Path.cwd() in Path(vars(module).get("__file__") or "/").parents:
            del sys.modules[name]


@pytest.fixture
def own(here, monkeypatch):
    monkeypatch.syspath_prepend(here)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    write_sheet_study(here)
    yield here
    as_in_a_new_process()


def write_net(layer, top=""):
    Path("net.py").write_text(NET.format(layer=layer, top=top))


def plan_of(**arguments):
    as_in_a_new_process()
    encoders = {"net": {"kind": "net:Net", **arguments}}
    return planned(small(NO_EXTRAS, pretrain=False, baselines=["net"], encoders=encoders))


@pytest.mark.parametrize(
    ("layer", "top"),
    [
        ("torch.nn.Linear(3, 4)", ""),
        ("torch.tensor(numpy.random.rand(3, 4) * random.random())", ""),
        ("TABLE", "TABLE = torch.randn(3, 4)"),
    ],
)
def test_random_layers_are_always_the_same_and_leave_the_callers_numbers_alone(own, layer, top):
    write_net(layer, top)
    features = []
    for seed in (1, 2):
        as_in_a_new_process()
        draws = []
        for loads in (False, True):
            random.seed(seed)
            np.random.seed(seed)
            torch.manual_seed(seed)
            if loads:
                features.append(endostride.load_encoder("net:Net", plugin="net:Net")(CLIPS))
            draws.append((random.random(), np.random.rand(), torch.rand(1).item()))
        assert draws[0] == draws[1]
    assert torch.equal(*features)


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        ("torch.tensor(numpy.random.default_rng().random((3, 4)))", "other weights each time"),
        ("torch.nn.LazyLinear(4)", "has a lazy layer"),
    ],
)
def test_what_no_seed_can_fix_is_refused(own, layer, message):
    write_net(layer)
    with pytest.raises(endostride.StudyError, match=message):
        plan_of()


@pytest.mark.parametrize("layer", [FROM_FILE, "torch.from_numpy(numpy.load('w.npy'))"])
def test_other_weights_are_another_encoder_however_they_are_named(own, layer):
    write_net(layer)
    arguments = {"weights": "w.npy"} if layer == FROM_FILE else {}
    np.save("w.npy", np.eye(3))
    plan = plan_of(**arguments)
    run_jobs(plan, "prepare_baseline")
    np.save("w.npy", 2 * np.eye(3))
    assert folders(plan_of(**arguments)) != folders(plan)
    with pytest.raises(endostride.StudyError, match="now has other weights"):
        endostride.load_encoder(folders(plan)[0], plugin="net:Net")
    np.save("w.npy", np.eye(3))
    assert folders(plan_of(**arguments)) == folders(plan)


def test_a_plugin_depends_on_what_it_imports_and_names_and_on_nothing_else(own):
    wanted = {
        "layers.py": "def later():\n    from parts.deep import thing",
        "parts/deep.py": "from . import near\nimport importlib\nimportlib.import_module('dynamic')",
        "parts/near.py": "import net, yaml",
        "dynamic.py": "",
        "by_argument.py": "",
        "model/inner/w.bin": "",
        "listed.txt": "",
    }
    others = ["parts/unused.py", "metric.py", "model/.lock", "logs/net.log", "results/a"]
    for name, text in (wanted | dict.fromkeys(others, "")).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    write_net("None", "import layers")
    paths_given = ["model", {"a": "listed.txt"}, "logs/net.log", ".", "", "results", "x" * 999]
    found = outside_files("net:Net", {"weights": [*paths_given, "by_argument:Thing"]})
    assert {file.absolute() for file in found} == {own / name for name in wanted}


@pytest.mark.parametrize(
    ("layer", "replaced", "notice"),
    [
        ("torch.eye(3)", False, None),
        (
            "torch.nn.Linear(3, 4).apply(lambda m: [p.data.fill_(1) for p in m.parameters()])",
            False,
            None,
        ),
        (FROM_FILE, False, None),
        (FROM_FILE, True, "w.npy is newer than"),
        ("torch.nn.Linear(3, 4)", False, "it has random layers"),
    ],
)
def test_what_the_first_release_stored_is_kept_if_it_can_be_trusted(own, layer, replaced, notice):
    write_net(layer)
    np.save("w.npy", np.eye(3))
    options = PluginOptions(kind="net:Net", weights="w.npy")
    identity = digest("baseline", options=options, code=Names().checksum(Path("net.py"))[:20])
    stored = paths.RESULTS / "baselines" / f"net-{identity}"
    EncoderCard(kind="plugin", plugin=options).write(stored / CARD)
    if replaced:
        os.utime("w.npy", (time.time() + 9,) * 2)
    plan = plan_of(weights="w.npy")
    assert (folders(plan) == [stored]) == (notice is None)
    assert [notice in each for each in plan.names.notices] == ([True] if notice else [])
    assert folders(plan_of(weights="w.npy")) == folders(plan)


PARTS = """
import endostride
import helper
class Objective(endostride.Method):
    def __init__(self, encoder, table="table.txt"):
        super().__init__(encoder)
class Probe:
    def __init__(self, table):
        pass
def metric(predictions, table="table.txt"):
    return 0
"""


@pytest.mark.parametrize("changed", ["helper.py", "table.txt"])
@pytest.mark.parametrize(
    ("rule", "settings"),
    [
        ("pretrain", {"pretrain": {"objective": "parts:Objective", "steps": 4, "batch_size": 4}}),
        ("study", {"evaluate": {"metrics": ["parts:metric"]}}),
        (
            "prepare_baseline",
            {"baselines": ["n"], "encoders": {"n": {"kind": "net:Net", "weights": "table.txt"}}},
        ),
        (
            "evaluate_probe",
            {
                "evaluate": {"probes": ["p"]},
                "probes": {"p": {"kind": "parts:Probe", "table": "table.txt"}},
            },
        ),
    ],
)
def test_every_kind_of_plugin_is_redone_when_one_of_its_files_changes(own, rule, settings, changed):
    write_net("torch.eye(3)", "import helper")
    Path("parts.py").write_text(PARTS)
    for name in ("helper.py", "table.txt"):
        Path(name).write_text("A = 1")
    config = small(NO_EXTRAS, strides=[1]) | {"pretrain": {"steps": 4, "batch_size": 4}} | settings

    def names():
        plan = planned(config)
        return {job.name for job in plan.of(rule)} if rule != "study" else {plan.study.name}

    before = names()
    assert before and names() == before
    edit(Path(changed), "1", "2")
    assert not names() & before
