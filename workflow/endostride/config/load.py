"""Lays a study over config.yaml, and words each mistake with its fix."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from endostride.config.base import Record
from endostride.config.msn import TASKS, MsnStudy
from endostride.config.schema import Config
from endostride.config.sources import DATASET_KINDS, ENCODER_KINDS, PluginOptions
from endostride.errors import StudyError, raise_all, suggest


def workflow_root() -> Path:
    """The folder of the Snakefile: the checkout if there is one, else the wheel's copy."""
    package = Path(__file__).resolve().parents[1]
    return package.parents[1] if package.parent.name == "workflow" else package / "bundle"


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        content = yaml.safe_load(path.read_bytes())
        _refuse_repeated_keys(yaml.compose(path.read_bytes(), yaml.SafeLoader), set())
    except (OSError, yaml.YAMLError) as error:
        raise StudyError(f"{path} cannot be read as YAML: {error}") from error
    if not isinstance(content, dict | None):
        raise StudyError(f"{path} must hold 'key: value' lines, as config.yaml does.")
    return content or {}


def _refuse_repeated_keys(node: yaml.Node | None, seen: set[int]) -> None:
    """YAML readers keep the last of two, so a second pretrain: would silently undo the first."""
    if not isinstance(node, yaml.MappingNode) or id(node) in seen:
        return
    seen.add(id(node))
    names = [key.value for key, _ in node.value]
    for position, (key, value) in enumerate(node.value):
        if key.value in names[:position]:
            raise yaml.YAMLError(
                f"line {key.start_mark.line + 1} repeats '{key.value}'. Join the two."
            )
        _refuse_repeated_keys(value, seen)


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


def load_config(overrides: Mapping[str, Any], files: Sequence[Path | str] = ()) -> Config:
    """The checked settings. `files` are where the overrides came from, for messages."""
    defaults = read_yaml(workflow_root() / "config.yaml")
    raw = merged(defaults, overrides)
    raw["baselines"] = raw["baselines"] or []
    problems: list[str] = []
    datasets = {str(raw["dataset"]): "dataset"}
    encoders = dict.fromkeys(
        map(str, raw["baselines"] if isinstance(raw["baselines"], list) else ()), "baselines"
    )
    if isinstance(raw["pretrain"], Mapping) and raw["pretrain"].get("start"):
        encoders[str(raw["pretrain"]["start"])] = "pretrain.start"
    msn = _validated(MsnStudy, raw["msn"], ("msn",), problems)
    raw["msn"] = msn or defaults["msn"]
    if msn:
        datasets = dict.fromkeys(msn.datasets_named(), "msn") | datasets
        encoders = dict.fromkeys(msn.encoders_named(), "msn") | encoders
    raw["datasets"] = _chosen(raw, "datasets", datasets, DATASET_KINDS, problems)
    raw["encoders"] = _chosen(raw, "encoders", encoders, ENCODER_KINDS, problems)
    config = _validated(Config, raw, (), problems)
    origin = ", ".join(map(str, files)) or "config.yaml or --config"
    raise_all([f"{origin}: {problem}" for problem in problems])
    return config


def _chosen(
    raw: Mapping[str, Any],
    section: str,
    names: Mapping[str, str],
    kinds: Mapping[str, type[Record]],
    problems: list[str],
) -> dict[str, Record]:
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
        entry = entries[name] if isinstance(entries[name], Mapping) else {}
        kind = str(entry.get("kind", "")).strip()
        kind, model = (
            (kind, PluginOptions) if ":" in kind else (kind.lower(), kinds.get(kind.lower()))
        )
        if model is None:
            problems.append(
                f"{section}.{name}.kind is {repr(kind) if kind else 'missing'}. "
                + suggest(kind, list(kinds))
            )
        elif options := _validated(model, {**entry, "kind": kind}, (section, name), problems):
            chosen[name] = options
    return chosen


def _validated(
    model: type[Record], raw: Mapping[str, Any], place: tuple[str, ...], problems: list[str]
) -> Any:
    try:
        return model.model_validate(raw)
    except ValidationError as error:
        errors = error.errors()
        # A list whose items are all wrong is also reported as too short, which would mislead.
        errors = [e for e in errors if not (e["type"] == "too_short" and e["input"])]
        # Every row and cell repeats a mistake in the settings that it overrides.
        inherited = any(e["loc"][:1] == ("pretrain",) for e in errors)
        errors = [e for e in errors if not (e["loc"][:1] in (("rows",), ("panels",)) and inherited)]
        problems.extend(_explain(model, place, details) for details in errors)
        return None


def _record_in(annotation: Any) -> Any:
    """The record inside a type such as dict[str, tuple[Variant, ...]]."""
    if isinstance(annotation, type) and issubclass(annotation, Record):
        return annotation
    return next(filter(None, map(_record_in, get_args(annotation))), None)


def _explain(model: Any, place: tuple[str, ...], error: ErrorDetails) -> str:
    location = (*place, *error["loc"])
    key = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in location).lstrip(".")
    message = error["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if error["type"] == "extra_forbidden":
        for part in error["loc"][:-1]:
            if part in model.model_fields:
                model = _record_in(model.model_fields[part].annotation)
        return f"{key} is not a setting. {suggest(str(location[-1]), list(model.model_fields))}"
    if error["type"] == "missing":
        return f"{key} is missing; add it."
    if error["type"] == "tuple_type":
        message = f"write a list, such as [{error['input']}]"
    if error["type"] == "model_type":
        message = "it should hold 'key: value' lines, as in config.yaml"
    if isinstance(error["input"], Mapping):
        return f"{key}: {message}." if key else f"{message}."
    return f"{key} is {error['input']!r}: {message}."
