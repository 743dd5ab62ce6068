"""Lays a study over config.yaml."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from endostride.config.arms import arms_of, read_sweep
from endostride.config.base import Record
from endostride.config.demonstration import is_the_demonstration
from endostride.config.endossl import TASKS, EndoSslSettings
from endostride.config.mistakes import is_slip, validated
from endostride.config.parts import (
    DATASETS,
    OBJECTIVES,
    PROBES,
    dataset_named,
    is_plugin,
    objective_named,
    probe_named,
)
from endostride.config.schema import Config
from endostride.config.sources import ENCODER_KINDS, PluginOptions
from endostride.errors import StudyError, raise_all, suggest

MOST_YAML_BYTES, MOST_YAML_VALUES, _DEEPEST = 1_000_000, 100_000, 30


def workflow_root() -> Path:
    """The folder of the Snakefile: the checkout if there is one, else the wheel's copy."""
    package = Path(__file__).resolve().parents[1]
    return package.parents[1] if package.parent.name == "workflow" else package / "bundle"


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MOST_YAML_BYTES:
            raise ValueError(f"it is over {MOST_YAML_BYTES:,} bytes")
        _require_plain(yaml.compose(path.read_bytes(), yaml.SafeLoader))
        content = yaml.safe_load(path.read_bytes())
    except RecursionError:
        raise StudyError(f"{path} cannot be read as YAML: it is nested too deeply.") from None
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise StudyError(f"{path} cannot be read as YAML: {error}") from error
    if not isinstance(content, dict | None):
        raise StudyError(f"{path} must hold 'key: value' lines, as config.yaml does.")
    return content or {}


def _require_plain(root: yaml.Node | None) -> None:
    """YAML readers keep the last of two keys, so a second pretrain: would silently undo the first.
    And a few lines of aliases can stand for billions of values."""
    waiting, count = [(root, 0)], 0
    while waiting:
        (node, depth), count = waiting.pop(), count + 1
        if count + len(waiting) > MOST_YAML_VALUES or depth > _DEEPEST:
            raise ValueError(
                f"with its aliases written out, it has over {MOST_YAML_VALUES:,} values or "
                f"{_DEEPEST} levels. Simplify it."
            )
        if isinstance(node, yaml.SequenceNode):
            waiting += [(item, depth + 1) for item in node.value]
        elif isinstance(node, yaml.MappingNode):
            seen = set()
            for key, value in node.value:
                if isinstance(key, yaml.ScalarNode) and key.value in seen:
                    raise ValueError(
                        f"line {key.start_mark.line + 1} repeats '{key.value}'. Join the two."
                    )
                seen |= {key.value} if isinstance(key, yaml.ScalarNode) else set()
                waiting += [(key, depth + 1), (value, depth + 1)]


def merged(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Mappings are merged and all else is replaced, as Snakemake does."""
    result = dict(base)
    for key, value in overrides.items():
        old = result.get(key)
        if isinstance(old, Mapping) and value is None and key not in TASKS:
            continue  # A section whose lines are all commented out. For a task, null means "none".
        if isinstance(old, Mapping) and isinstance(value, Mapping):
            same_kind = value.get("kind", old.get("kind")) == old.get("kind")
            value = merged(old, value) if same_kind else value
        result[key] = value
    return result


def default_settings() -> dict[str, Any]:
    return read_yaml(workflow_root() / "config.yaml")


def load_config(overrides: Mapping[str, Any], files: Sequence[Path | str] = ()) -> Config:
    """The checked settings. `files` are where the overrides came from, for messages."""
    defaults = default_settings()
    if is_the_demonstration(overrides):
        demonstration = read_yaml(workflow_root() / "workflow/studies/demonstration.yaml")
        overrides = merged(demonstration, overrides)
    raw = merged(defaults | {"pretrain": {}}, overrides)
    raw["baselines"] = raw["baselines"] or []
    split = overrides.get("split")
    if isinstance(split, Mapping) and "test" in split and "folds" not in split:
        raw["split"]["folds"] = None  # A share of test patients asks for one fixed split.
    problems: list[str] = []
    if "arms" in raw:
        problems.append("arms is not a setting. Did you mean 'sweep'?")
    _add_arms(raw, defaults, problems)
    entries = [raw[section] for section in ("datasets", "encoders", "tasks", "probes")]
    datasets = {str(raw["dataset"]): "dataset"}
    if isinstance(raw["evaluate"], Mapping):
        datasets = (
            dict.fromkeys(_listed(raw["evaluate"]["external"]), "evaluate.external") | datasets
        )
    encoders = dict.fromkeys(_listed(raw["baselines"]), "baselines")
    sections = [raw["pretrain"] or {}, *(arm.pretrain for arm in raw["arms"])]
    encoders |= {str(each["start"]): "pretrain.start" for each in sections if each.get("start")}
    msn = validated(EndoSslSettings, raw["msn"], ("msn",), problems)
    raw["msn"] = msn or defaults["msn"]
    if msn:
        datasets = dict.fromkeys(msn.datasets_named(), "msn") | datasets
        encoders = dict.fromkeys(msn.encoders_named(), "msn") | encoders
    raw["datasets"] = _chosen(
        raw, "datasets", datasets, DATASETS, lambda kind: dataset_named(kind).Options, problems
    )
    raw["encoders"] = _chosen(
        raw,
        "encoders",
        encoders,
        ENCODER_KINDS,
        lambda kind: ENCODER_KINDS.get(kind, PluginOptions),
        problems,
    )
    _add_tasks_and_probes(raw, problems)
    # Without its arms and entries, the checks of the whole would only add false complaints.
    config = validated(Config, raw, (), problems, as_a_whole=not problems)
    if config and not problems:
        problems += _names_of_nothing(config, [*entries, defaults["report"]["names"]])
        problems += _shared_names(config)
        problems += _strangers_among_different_people(config, [*entries[0], *entries[1]])
        problems += _misspelt_entries("tasks", entries[2], config.evaluate.tasks, ())
        own_probes = [name for name in entries[3] if name not in defaults["probes"]]
        problems += _misspelt_entries("probes", own_probes, config.evaluate.probes, PROBES)
    origin = ", ".join(map(str, files)) or "config.yaml or --config"
    raise_all([f"{origin}: {problem}" for problem in dict.fromkeys(problems)])
    return config


def _names_of_nothing(config: Config, sections: Sequence[Iterable[Any]]) -> Iterator[str]:
    objectives = [arm.objective for arm in config.arms if arm.objective]
    used = config.tasks, config.probes, objectives, [row.name for row in config.msn.rows]
    known = [str(name).lower() for names in (*sections, *used, OBJECTIVES) for name in names]
    for name in config.report.names:
        if name.lower() not in known:
            yield (
                f"report.names: '{name}' is no data set, encoder, objective, task or probe. "
                + suggest(name, list(dict.fromkeys(known)))
            )


def _shared_names(config: Config) -> Iterator[str]:
    """Two encoders of one study that report.names would show alike."""
    objectives = [arm.objective for arm in config.arms if arm.objective]
    msn = config.msn
    rows_by_study = {
        "stride": [*objectives, *config.baselines],
        "msn": [*(row.name for row in msn.rows), *msn.supervised, *msn.frozen],
    }
    for study in config.studies:
        owners: dict[str, str] = {}
        for name in dict.fromkeys(rows_by_study[study]):
            shown = config.report.shown(name)
            if shown == name and name in objectives and name in OBJECTIVES:
                shown = objective_named(name).title
            owner = owners.setdefault(shown.casefold(), name)
            is_renamed = any(config.report.shown(each) != each for each in (owner, name))
            if owner != name and is_renamed:
                yield (
                    f"report.names: '{owner}' and '{name}' would both be called '{shown}'. Give "
                    "each a name of its own."
                )


def _strangers_among_different_people(config: Config, entries: Iterable[Any]) -> Iterator[str]:
    known = list(map(str, entries))
    for name in config.different_people:
        if name not in known:
            yield (
                f"different_people: '{name}' is not an entry of datasets or of encoders. "
                + suggest(name, known)
            )


def _misspelt_entries(
    section: str, entries: Iterable[Any], used: Sequence[str], built_in: Iterable[str]
) -> Iterator[str]:
    """An entry that is not used is allowed, unless it looks meant for a name that has none."""
    written = [str(entry).casefold() for entry in entries]
    meant = {name.casefold() for name in (*used, *built_in)}
    for name in used:
        if name.casefold() in written:
            continue
        for entry in written:
            if entry not in meant and is_slip(entry, name.casefold()):
                yield (
                    f"{section}.{entry} has no effect, since evaluate.{section} does not name it. "
                    f"Did you mean '{name}'? Correct it, or remove it."
                )


def _listed(names: Any) -> list[str]:
    return list(map(str, names)) if isinstance(names, list | tuple) else []


def _add_arms(raw: dict[str, Any], defaults: Mapping[str, Any], problems: list[str]) -> None:
    pretrain = {} if raw["pretrain"] is True else raw["pretrain"]
    sweep, raw["sweep"], raw["arms"], raw["pretrain"] = raw["sweep"], {}, [], False
    if pretrain is not False and not isinstance(pretrain, Mapping):
        problems.append(f"pretrain is {pretrain!r}: write false, or 'key: value' lines.")
        return
    if not isinstance(raw["clip"], Mapping):
        return
    try:
        raw["pretrain"], raw["sweep"] = pretrain, read_sweep(sweep, pretrain is not False)
        given = None if pretrain is False else pretrain
        raw["arms"] = arms_of(raw["clip"], given, raw["sweep"], defaults)
    except StudyError as error:
        problems += str(error).splitlines()
    if raw["arms"] and all(arm.clip.frames == 1 for arm in raw["arms"]):
        raw["strides"] = [1]  # One frame has no stride.


def _add_tasks_and_probes(raw: dict[str, Any], problems: list[str]) -> None:
    evaluate = raw["evaluate"] if isinstance(raw["evaluate"], Mapping) else {}
    if isinstance(raw["tasks"], Mapping):
        entries = {str(name).casefold(): entry for name, entry in raw["tasks"].items()}
        names = _listed(evaluate.get("tasks"))
        own = raw["datasets"].get(str(raw["dataset"]))
        brought = dataset_named(own["kind"]).usual_tasks if own else {}
        raw["tasks"] = merged(
            {name: brought.get(name.casefold(), {}) for name in names},
            {name: entries.get(name.casefold()) or {} for name in names},
        )
    names = _listed(evaluate.get("probes"))
    if isinstance(raw["probes"], Mapping):
        usual: dict[str, Any] = {kind: {} for kind in PROBES} | {"linear": evaluate.get("probe")}
        usual = merged(
            {k: v if isinstance(v, Mapping) else {} for k, v in usual.items()}, raw["probes"]
        )
        for name in names:
            entry = usual.get(name, usual.get(name.lower(), {} if is_plugin(name) else None))
            if isinstance(entry, Mapping):
                kind = str(entry.get("kind", name))
                inherited = usual.get(kind.lower())
                usual[name] = {**(inherited if isinstance(inherited, Mapping) else {}), **entry}
                usual[name]["kind"] = kind
        raw["probes"] = usual
    raw["probes"] = _chosen(
        raw,
        "probes",
        dict.fromkeys(names, "evaluate.probes"),
        PROBES,
        lambda kind: probe_named(kind).Settings,
        problems,
    )


def _chosen(
    raw: Mapping[str, Any],
    section: str,
    names: Mapping[str, str],
    kinds: Mapping[str, Any],
    options_of: Callable[[str], type[Record]],
    problems: list[str],
) -> dict[str, Any]:
    """The entries of `section` that are in use. `names` says which setting chose each."""
    if not isinstance(raw[section], Mapping):
        problems.append(f"{section}: write it as 'name: {{kind: ...}}' lines.")
        return {}
    entries = {str(name): entry for name, entry in raw[section].items()}
    chosen = {}
    for name, chooser in names.items():
        if name not in entries:
            problems.append(
                f"{chooser}: '{name}' is not an entry of {section}. {suggest(name, list(entries))}"
            )
            continue
        entry = dict(entries[name]) if isinstance(entries[name], Mapping) else {}
        kind = str(entry.pop("kind", "")).strip()
        kind = kind if is_plugin(kind) else kind.lower()
        if not is_plugin(kind) and kind not in kinds:
            problems.append(
                f"{section}.{name}.kind is {repr(kind) if kind else 'missing'}. "
                + suggest(kind, list(kinds))
            )
            continue
        model = options_of(kind)
        entry |= {"kind": kind} if "kind" in model.model_fields else {}
        if options := validated(model, entry, (section, name), problems):
            chosen[name] = {"kind": kind, **options.model_dump(mode="json")}
    return chosen
