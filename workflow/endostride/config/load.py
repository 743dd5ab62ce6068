"""Reads a study's settings, lays them over the defaults in config.yaml, and checks the result.

The sections datasets, encoders, tasks and probes hold entries: options under a name of the user's
choice. An entry's `kind` tells which options it has. Only the entries that a study uses are checked
and kept. Mistakes are collected in a list, `problems`, so that one run reports them all.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from endostride.config.arms import arms_of, read_sweep
from endostride.config.base import Record, lower_case
from endostride.config.demonstration import is_the_demonstration
from endostride.config.endossl import TASKS, EndoSslSettings
from endostride.config.mistakes import is_slip, validated
from endostride.config.parts import (
    DATASETS,
    OBJECTIVES,
    PROBES,
    TARGET_KINDS,
    dataset_named,
    is_plugin,
    kind_named,
    objective_named,
    probe_named,
)
from endostride.config.report import ReportSettings
from endostride.config.schema import Config
from endostride.config.sources import ENCODER_KINDS, PluginOptions
from endostride.config.yaml_files import read_yaml
from endostride.errors import StudyError, raise_all, suggest


class _Section(NamedTuple):
    """A section whose entries each have a kind."""

    name: str
    kinds: Collection[str]
    """The built-in kinds. A user's own is written "my_module:Thing"."""
    options_of: Callable[[str], type[Record]]
    """Returns the class that checks an entry of that kind."""


_DATASET_SECTION = _Section("datasets", DATASETS, lambda kind: dataset_named(kind).Options)
_ENCODER_SECTION = _Section(
    "encoders", ENCODER_KINDS, lambda kind: ENCODER_KINDS.get(kind, PluginOptions)
)
_PROBE_SECTION = _Section("probes", PROBES, lambda kind: probe_named(kind).Settings)


def workflow_root() -> Path:
    """Returns the Snakefile's folder: the checkout if there is one, else the wheel's copy."""
    package = Path(__file__).resolve().parents[1]
    return package.parents[1] if package.parent.name == "workflow" else package / "bundle"


def merged(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Returns `base` with `overrides` laid over it.

    Mappings are merged and all else is replaced, as Snakemake does. A mapping with another `kind`
    replaces the old one too.
    """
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
    """Returns the content of config.yaml, unchecked."""
    return read_yaml(workflow_root() / "config.yaml")


class _WrittenEntries(NamedTuple):
    """The sections of entries as they are written, with the entries that the study does not use."""

    datasets: Any
    encoders: Any
    tasks: Any
    probes: Any


def load_config(overrides: Mapping[str, Any], files: Sequence[Path | str] = ()) -> Config:
    """Returns the checked settings, or raises StudyError with every mistake that it finds.

    `files` are where the overrides came from, for messages.
    """
    defaults = default_settings()
    raw = _over_defaults(overrides, defaults)
    written = _WrittenEntries(raw["datasets"], raw["encoders"], raw["tasks"], raw["probes"])
    problems: list[str] = []
    if "arms" in raw:
        problems.append("arms is not a setting. Did you mean 'sweep'?")
    _add_arms(raw, defaults, problems)
    has_networks_of_starts = all(arm.takes_images and arm.pretrain["start"] for arm in raw["arms"])
    if "baselines" not in overrides and has_networks_of_starts:
        # It would have another architecture, and could be taken for the start.
        raw["baselines"] = [name for name in raw["baselines"] if name != "untrained"]
    msn = validated(EndoSslSettings, raw["msn"], ("msn",), problems)
    raw["msn"] = msn or defaults["msn"]
    raw["datasets"] = _checked_entries(
        _DATASET_SECTION, written.datasets, _datasets_in_use(raw, msn), problems
    )
    raw["encoders"] = _checked_entries(
        _ENCODER_SECTION, written.encoders, _encoders_in_use(raw, msn), problems
    )
    _add_tasks(raw)
    _add_probes(raw, problems)

    # Without its arms and entries, the checks of the whole would only add false complaints.
    config = validated(Config, raw, (), problems, as_a_whole=not problems)
    if config and not problems:
        problems += _mistakes_in_names(config, written, defaults)
    origin = ", ".join(map(str, files)) or "config.yaml or --config"
    raise_all([f"{origin}: {problem}" for problem in dict.fromkeys(problems)])
    return config


def _over_defaults(overrides: Mapping[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    """Returns all settings, unchecked. `pretrain` gets no defaults, as they vary by objective."""
    if "dataset" not in overrides:
        # A study whose tasks all name their data has no use for the usual data set.
        of_tasks = list(_task_datasets(merged(defaults, overrides)).values())
        if of_tasks and defaults["dataset"] not in of_tasks:
            overrides = {**overrides, "dataset": of_tasks[0]}
    if is_the_demonstration(overrides):
        demonstration = read_yaml(workflow_root() / "workflow/studies/demonstration.yaml")
        overrides = merged(demonstration, overrides)
    raw = merged(defaults | {"pretrain": {}}, overrides)
    raw["baselines"] = raw["baselines"] or []
    split = overrides.get("split")
    if isinstance(split, Mapping) and "test" in split and "folds" not in split:
        raw["split"]["folds"] = None  # A share of test patients asks for one fixed split.
    return raw


def _mistakes_in_names(
    config: Config, written: _WrittenEntries, defaults: Mapping[str, Any]
) -> Iterator[str]:
    """Yields a message for each name that is valid by itself, but does not fit the others."""
    objectives = [arm.objective for arm in config.arms if arm.objective]
    msn_rows = [row.name for row in config.msn.rows]
    nameable: list[Iterable[Any]] = [
        *written,
        defaults["report"]["names"],
        config.tasks,
        config.probes,
        objectives,
        msn_rows,
        OBJECTIVES,
    ]
    yield from _unknown_report_names(config.report, nameable)

    encoders_by_study = {
        "stride": [*objectives, *config.baselines],
        "msn": [*msn_rows, *config.msn.supervised, *config.msn.frozen],
    }
    for study in config.studies:
        yield from _shared_report_names(config.report, encoders_by_study[study], objectives)

    sources = [*written.datasets, *written.encoders]
    yield from _unknown_different_people(config.different_people, sources)
    yield from _misspelt_entries("tasks", written.tasks, config.evaluate.tasks, ())
    own_probes = [name for name in written.probes if name not in defaults["probes"]]
    yield from _misspelt_entries("probes", own_probes, config.evaluate.probes, PROBES)


def _unknown_report_names(report: ReportSettings, groups: Sequence[Iterable[Any]]) -> Iterator[str]:
    """Yields a message for each key of report.names that is in none of these groups of names."""
    known = [str(name).lower() for names in groups for name in names]
    for name in report.names:
        if name.lower() not in known:
            yield (
                f"report.names: '{name}' is no data set, encoder, objective, task or probe. "
                + suggest(name, list(dict.fromkeys(known)))
            )


def _shared_report_names(
    report: ReportSettings, encoders: Sequence[str], objectives: Sequence[str]
) -> Iterator[str]:
    """Yields a message if report.names would show two of one study's `encoders` alike."""
    first_shown_as: dict[str, str] = {}
    for name in dict.fromkeys(encoders):
        shown = report.shown(name)
        if shown == name and name in objectives and name in OBJECTIVES:
            shown = objective_named(name).title
        first = first_shown_as.setdefault(shown.casefold(), name)
        is_renamed = report.shown(first) != first or report.shown(name) != name
        if first != name and is_renamed:
            yield (
                f"report.names: '{first}' and '{name}' would both be called '{shown}'. Give "
                "each a name of its own."
            )


def _unknown_different_people(names: Sequence[str], entries: Iterable[Any]) -> Iterator[str]:
    """Yields a message for each of the `names` under different_people that is no entry."""
    known = list(map(str, entries))
    for name in names:
        if name not in known:
            yield (
                f"different_people: '{name}' is not an entry of datasets or of encoders. "
                + suggest(name, known)
            )


def _misspelt_entries(
    section: str, entries: Iterable[Any], used: Sequence[str], built_in: Iterable[str]
) -> Iterator[str]:
    """Yields a message for each unused entry that looks meant for a used name that has none.

    Any other unused entry is allowed.
    """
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
    """Returns the items of a list as text, or nothing if it is no list, which `Config` reports."""
    return list(map(str, names)) if isinstance(names, list | tuple) else []


def _as_mapping(section: Any) -> Mapping[Any, Any]:
    """Returns a section as it is, or an empty one if it is no mapping."""
    return section if isinstance(section, Mapping) else {}


def _add_arms(raw: dict[str, Any], defaults: Mapping[str, Any], problems: list[str]) -> None:
    """Sets `raw["arms"]`, the checked settings for each combination of the swept values."""
    pretrain = {} if raw["pretrain"] is True else raw["pretrain"]
    written_sweep = raw["sweep"]
    # These stay after a mistake, so that `Config` does not report it again.
    raw.update(sweep={}, arms=[], pretrain=False)
    pretrains = pretrain is not False
    if pretrains and not isinstance(pretrain, Mapping):
        problems.append(f"pretrain is {pretrain!r}: write false, or 'key: value' lines.")
        return
    if not isinstance(raw["clip"], Mapping):
        return
    trained_on = []
    if pretrains:
        trained_on = _listed(pretrain.get("datasets")) or [raw["dataset"]]
    if any(_has_stills(raw, name) for name in trained_on):
        pretrain = {"objective": "msn", **pretrain}  # The usual one needs clips.
    try:
        raw["sweep"] = read_sweep(written_sweep, pretrains)
        raw["pretrain"] = pretrain
        raw["arms"] = arms_of(raw["clip"], pretrain if pretrains else None, raw["sweep"], defaults)
    except StudyError as error:
        problems += str(error).splitlines()
    only_stills = all(
        _has_stills(raw, name) for name in (*trained_on, *_task_datasets(raw).values())
    )
    if only_stills or (raw["arms"] and all(arm.clip.frames == 1 for arm in raw["arms"])):
        raw["strides"] = [1]  # One frame has no stride.


def _datasets_in_use(raw: Mapping[str, Any], msn: EndoSslSettings | None) -> dict[str, str]:
    """Returns the name of each data set in use, with the setting that names it."""
    named_by = {}
    if msn:
        named_by = dict.fromkeys(msn.datasets_named(), "msn")
    for name in _listed(_as_mapping(raw["evaluate"]).get("external")):
        named_by[name] = "evaluate.external"
    for arm in raw["arms"]:
        named_by |= dict.fromkeys(arm.datasets, "pretrain.datasets")
    for task, dataset in _task_datasets(raw).items():
        named_by[dataset] = f"tasks.{task}.dataset"
    named_by[str(raw["dataset"])] = "dataset"
    return named_by


def _task_datasets(raw: Mapping[str, Any]) -> dict[str, str]:
    """Returns the name of the data set of each task in use."""
    entries = {str(name).casefold(): entry for name, entry in _as_mapping(raw["tasks"]).items()}
    datasets = {}
    for name in _listed(_as_mapping(raw["evaluate"]).get("tasks")):
        named = _as_mapping(entries.get(name.casefold())).get("dataset")
        datasets[name] = str(raw["dataset"] if lower_case(named) in (None, "auto") else named)
    return datasets


def _encoders_in_use(raw: Mapping[str, Any], msn: EndoSslSettings | None) -> dict[str, str]:
    """Returns the name of each entry of encoders in use, with the setting that names it."""
    named_by = {}
    if msn:
        named_by = dict.fromkeys(msn.encoders_named(), "msn")
    for name in _listed(raw["baselines"]):
        named_by[name] = "baselines"
    pretrain_sections = [raw["pretrain"] or {}, *(arm.pretrain for arm in raw["arms"])]
    for pretrain in pretrain_sections:
        if pretrain.get("start"):
            named_by[str(pretrain["start"])] = "pretrain.start"
    return named_by


def _has_stills(raw: Mapping[str, Any], dataset: Any) -> bool:
    """Tells whether the entry of datasets with that name, checked or not, has still images."""
    entry = _as_mapping(_as_mapping(raw["datasets"]).get(str(dataset)))
    kind = str(entry.get("kind", "")).strip().lower()
    return kind in DATASETS and dataset_named(kind).has_stills


def _add_tasks(raw: dict[str, Any]) -> None:
    """Gives each task in use an entry: its own keys, over those that the data set brings."""
    if not isinstance(raw["tasks"], Mapping):
        return
    entries = {str(name).casefold(): entry for name, entry in raw["tasks"].items()}
    tasks = {}
    for name, dataset in _task_datasets(raw).items():
        options = raw["datasets"].get(dataset)
        usual_tasks = dataset_named(options["kind"]).usual_tasks if options else {}
        entry = merged(
            {name: usual_tasks.get(name.casefold(), {})}, {name: entries.get(name.casefold()) or {}}
        )[name]
        tasks[name] = _with_level(entry, _has_stills(raw, dataset))
    raw["tasks"] = tasks


def _with_level(task: Any, has_stills: bool) -> Any:
    """Returns a task's entry with the level frame, where its samples can only be single images."""
    if not isinstance(task, Mapping):
        return task
    if has_stills and lower_case(task.get("level")) != "box":
        return {**task, "level": "frame"}
    kind = lower_case(task.get("kind"))
    if isinstance(kind, str) and kind in TARGET_KINDS and kind_named(kind).shape:
        return {"level": "frame", **task}
    return task


def _add_probes(raw: dict[str, Any], problems: list[str]) -> None:
    """Gives each probe in use a checked entry, with its kind and all its settings."""
    evaluate = _as_mapping(raw["evaluate"])
    names = _listed(evaluate.get("probes"))
    entries = raw["probes"]
    if isinstance(entries, Mapping):
        entries = _completed_probes(entries, names, _as_mapping(evaluate.get("probe")))
    named_by = dict.fromkeys(names, "evaluate.probes")
    raw["probes"] = _checked_entries(_PROBE_SECTION, entries, named_by, problems)


def _completed_probes(
    written: Mapping[str, Any], names: Sequence[str], linear: Mapping[str, Any]
) -> dict[str, Any]:
    """Returns the entries of probes, in which those of `names` have their kind and its settings.

    Without a `kind`, an entry's name is its kind. It inherits from the entry that is named after
    its kind. `linear` is evaluate.probe, where the linear probe's settings stand.
    """
    built_in: dict[str, Any] = {kind: {} for kind in PROBES}
    built_in["linear"] = linear
    entries = merged(built_in, written)
    for name in names:
        if name in entries:
            entry = entries[name]
        elif name.lower() in entries:
            entry = entries[name.lower()]
        elif is_plugin(name):
            entry = {}
        else:
            continue
        if isinstance(entry, Mapping):
            kind = str(entry.get("kind", name))
            inherited = _as_mapping(entries.get(kind.lower()))
            entries[name] = {**inherited, **entry, "kind": kind}
    return entries


def _checked_entries(
    section: _Section, written: Any, named_by: Mapping[str, str], problems: list[str]
) -> dict[str, Any]:
    """Returns the entries that are in use, checked and with their defaults.

    `written` is the whole section. `named_by` holds each name in use, with the setting that has it.
    """
    if not isinstance(written, Mapping):
        problems.append(f"{section.name}: write it as 'name: {{kind: ...}}' lines.")
        return {}
    entries = {str(name): entry for name, entry in written.items()}
    checked = {}
    for name, setting in named_by.items():
        if name not in entries:
            hint = suggest(name, list(entries))
            problems.append(f"{setting}: '{name}' is not an entry of {section.name}. {hint}")
        elif entry := _checked_entry(section, name, _as_mapping(entries[name]), problems):
            checked[name] = entry
    return checked


def _checked_entry(
    section: _Section, name: str, written: Mapping[str, Any], problems: list[str]
) -> dict[str, Any] | None:
    """Checks an entry by the options of its kind. Returns None after adding to `problems`."""
    fields = dict(written)
    kind = str(fields.pop("kind", "")).strip()
    if not is_plugin(kind):
        kind = kind.lower()
        if kind not in section.kinds:
            shown = repr(kind) if kind else "missing"
            hint = suggest(kind, list(section.kinds))
            problems.append(f"{section.name}.{name}.kind is {shown}. {hint}")
            return None
    model = section.options_of(kind)
    if "kind" in model.model_fields:  # A probe's settings do not hold their kind.
        fields["kind"] = kind
    options = validated(model, fields, (section.name, name), problems)
    if not options:
        return None
    return {"kind": kind, **options.model_dump(mode="json")}
