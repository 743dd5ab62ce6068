"""Settings, commands and programs that follow the second release's docs still work.

What that release offered is read from its own files.
"""

import json
import re
import shlex
import subprocess
import sys

import pandas as pd
import pytest
import yaml

from endostride.cli import _parser, main
from endostride.config.load import load_config, merged
from endostride.config.yaml_files import read_yaml
from support import outputs
from support.studies import (
    DATA_RULES,
    ENCODER_RULES,
    EVALUATION_RULES,
    NO_EXTRAS,
    planned,
    run_jobs,
    small,
    snakemake,
    would_run,
    write_sheet_study,
)

pytestmark = pytest.mark.slow


def code_blocks(release, language):
    """The text of each block in the README and the docs, with the name of its page."""
    for page in (release.root / "README.md", *sorted(release.root.glob("docs/*.md"))):
        for found, text in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S):
            if found == language:
                yield page.name, text


def named_files(release, language):
    """The examples that begin with their file's name, in the page on extending."""
    blocks = (text for page, text in code_blocks(release, language) if page == "extending.md")
    return {text.split()[1]: text for text in blocks}


@pytest.fixture
def plug_ins(second_release, here, monkeypatch):
    """A folder with the modules that the docs ask a user to write."""
    monkeypatch.syspath_prepend(here)
    for name, text in named_files(second_release, "python").items():
        if name.startswith("my_"):
            (here / name).write_text(text)
            monkeypatch.delitem(sys.modules, name.removesuffix(".py"), raising=False)
    return here


def setting_names(schema, node, prefix=""):
    """The dotted name of every key that a JSON Schema allows, for each kind that has it."""
    if "$ref" in node:
        node = schema["$defs"][node["$ref"].rpartition("/")[2]]
    properties = node.get("properties", {})
    if kind := properties.get("kind", {}).get("const"):
        prefix += f"({kind})"
    for name, child in properties.items():
        yield f"{prefix}.{name}"
        yield from setting_names(schema, child, f"{prefix}.{name}")
    children = [*node.get("anyOf", ()), node.get("items"), node.get("additionalProperties")]
    for child in children:
        if isinstance(child, dict):
            yield from setting_names(schema, child, prefix)


def test_every_setting_is_still_one(second_release, here, capsys):
    old = json.loads(second_release.python(here, "-m", "endostride", "schema"))
    assert main(["schema"]) == 0
    new = json.loads(capsys.readouterr().out)
    released = set(setting_names(old, old))
    assert {".split.folds", ".datasets(sheet).labels", ".probes(knn).k"} <= released
    assert released - set(setting_names(new, new)) == set()


def test_the_defaults_and_the_shipped_studies_load(second_release):
    studies = sorted(second_release.root.glob("workflow/studies/*.yaml"))
    assert len(studies) == 10
    for file in (second_release.root / "config.yaml", *studies):
        settings = read_yaml(file)
        assert load_config(settings, [file]).dataset == settings.get("dataset", "phantom")


def test_the_examples_of_settings_load(second_release, plug_ins):
    examples = [
        yaml.safe_load(text)
        for page, text in code_blocks(second_release, "yaml")
        if page != "cluster.md"  # Its example is a Snakemake profile.
        if not text.startswith("# parts.yaml")  # This one needs changes to the package.
    ]
    assert len(examples) >= 15
    for settings in examples:
        assert load_config(settings).dataset == settings.get("dataset", "phantom")


def test_the_plug_ins_of_the_docs_fill_the_table(second_release, plug_ins):
    (recordings := plug_ins / "recordings").mkdir()
    write_sheet_study(recordings)
    for video in sorted(recordings.glob("*.mp4")):
        video.rename(recordings / f"p{video.stem}_first.mp4")
        (recordings / f"p{video.stem}_first.json").write_text('{"polyps": [[0.6, 1.0]]}')
    study = small(NO_EXTRAS, strides=[3], evaluate={"tasks": ["polyp"]})
    del study["pretrain"]["mask_ratio"]
    for name in ("study.yaml", "own.yaml"):
        study = merged(study, yaml.safe_load(named_files(second_release, "yaml")[name]))

    run_jobs(planned(study), *DATA_RULES, *ENCODER_RULES, *EVALUATION_RULES, "aggregate")
    rows = pd.read_csv(outputs.METRICS).query("metric == 'my_metrics:specificity'")
    assert set(rows["encoder"]) == {"my_objective:ArrowOfTime", "thumbnails"}
    assert set(rows["protocol"]) == {"linear", "forest"}
    assert rows["value"].between(0, 1).all()


def test_every_rule_and_target_is_still_one(second_release, here):
    files = [second_release.root / "Snakefile", *second_release.root.glob("workflow/rules/*.smk")]
    rules = {name for file in files for name in re.findall(r"^rule (\w+):", file.read_text(), re.M)}
    assert {"all", "frames", "weights", "encoders", "pretrain"} <= rules
    assert rules <= set(re.findall(r"^\w+", snakemake(here, {}, "--list-rules"), re.M))

    code = "from endostride.plan.paths import *; print(REPORT, *FINAL['stride'], *FINAL['msn'])"
    targets = second_release.script(here, code).split()
    assert "results/msn/table1.tex" in targets
    study = {"datasets": {"phantom": {"patients": 10}}, "seeds": [0], "msn": {"ablations": []}}
    jobs = would_run(here, study, *targets, "frames", "weights", "encoders")
    assert {"write_tables", "write_msn_tables", "write_report"} <= set(jobs)


PRINT_HELP = """
import contextlib, io, json, re
from endostride.cli import main

def help_of(*command):
    with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
        main([*command, "--help"])
    return text.getvalue()

commands = re.search(r"{(.*?)}", help_of())[1].split(",")
print(json.dumps({command: help_of(command) for command in commands}))
"""


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--?[a-zA-Z][\w-]*", text))


def test_every_command_keeps_its_flags(second_release, here, capsys):
    released = json.loads(second_release.script(here, PRINT_HELP))
    assert "--out" in flags_in(released["score"])
    for command, text in released.items():
        with pytest.raises(SystemExit, match="0"):
            main([command, "--help"])
        assert flags_in(text) <= flags_in(capsys.readouterr().out), command


def test_the_command_lines_of_the_docs_are_understood(second_release):
    text = "".join(text for _, text in code_blocks(second_release, ""))
    # The flags of `run` go on to Snakemake, and brackets mark what is optional.
    lines = re.findall(r"^endostride (?!run)(.*)", re.sub(r"[][]", "", text), re.M)
    assert len(lines) >= 8
    for line in lines:
        words = shlex.split(line, comments=True)
        assert _parser().parse_args(words).command == words[0]


PRINT_SIGNATURES = """
import inspect, json
import endostride
from endostride.notebook import OpenStudy

public = {name: getattr(endostride, name) for name in endostride.__all__} | {"study": OpenStudy}
for owner, thing in list(public.items()):
    if inspect.isclass(thing):
        own = (name for name in vars(thing) if not name.startswith("_"))
        public |= {f"{owner}.{name}": getattr(thing, name) for name in own}

def parameters(thing):
    try:
        found = inspect.signature(thing).parameters.values()
    except (TypeError, ValueError):  # It is a property, or an exception.
        return []
    return [[p.name, p.kind is not p.KEYWORD_ONLY, p.default is p.empty] for p in found]

print(json.dumps({name: parameters(thing) for name, thing in public.items()}))
"""


def by_position(parameters):
    return [name for name, positional, _ in parameters if positional]


def required(parameters):
    return {name for name, _, is_required in parameters if is_required}


def test_every_public_function_takes_the_calls_that_it_took(second_release, here):
    released = json.loads(second_release.script(here, PRINT_SIGNATURES))
    present = json.loads(subprocess.check_output([sys.executable, "-c", PRINT_SIGNATURES]))
    assert {"load_encoder", "Predictions", "study.embeddings"} <= released.keys() <= present.keys()
    for name, old in released.items():
        new = present[name]
        assert {each[0] for each in old} <= {each[0] for each in new}, name
        assert by_position(new)[: len(by_position(old))] == by_position(old), name
        assert required(new) <= required(old), name
