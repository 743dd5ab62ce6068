"""endostride schema: a JSON Schema of study files, which gives editors completion."""

import json
from argparse import Namespace
from typing import Any, Literal, Union

from pydantic import create_model

from endostride.config.load import default_settings
from endostride.config.parts import DATASETS, PROBES, dataset_named, objective_named, probe_named
from endostride.config.schema import Config, Unusable
from endostride.config.sources import PluginOptions


def run(arguments: Namespace) -> int:
    """Prints the schema, and returns the exit status."""
    print(schema_text())
    return 0


def _as_written() -> Any:
    """Returns a model of the settings as a study file has them, with every kind's options."""

    def with_kind(name: str, model: Any) -> Any:
        """Returns the options `model`, with a `kind` that can only be `name`."""
        kind: Any = Literal[name]
        return create_model(f"{name} options", __base__=model, kind=(kind, ...))

    datasets = [with_kind(kind, dataset_named(kind).Options) for kind in DATASETS]
    probes = [with_kind(kind, probe_named(kind).Settings) for kind in PROBES]
    usual: Any = objective_named("videomae").Settings
    pretrain: Any = create_model(
        "Pretrain",
        __base__=usual,
        objective=(str, ...),
        datasets=(list[str], ...),
        skip=(list[Unusable], ...),
    )
    return create_model(
        "Study",
        __base__=Config,
        datasets=(dict[str, Union[*datasets, PluginOptions]], ...),  # type: ignore[valid-type]
        probes=(dict[str, Union[*probes, PluginOptions]], ...),  # type: ignore[valid-type]
        pretrain=(pretrain | Literal[False], ...),
        sweep=(dict[str, Any], ...),
    )


def schema_text() -> str:
    """Returns the JSON Schema of a study file, with the defaults of config.yaml."""
    schema = _as_written().model_json_schema()
    definitions = schema["$defs"]
    # The arms follow from other settings, and cannot be written.
    del schema["properties"]["arms"]
    del definitions["Arm"]
    # Another objective has keys of its own, so any are allowed.
    other_objective = {
        "type": "object",
        "properties": {"objective": {"not": {"const": "videomae"}}},
        "required": ["objective"],
    }
    schema["properties"]["pretrain"]["anyOf"].append(other_objective)
    for record in (schema, *definitions.values()):
        record.pop("required", None)  # A study file holds only what it changes.
        for name, field in record.get("properties", {}).items():
            _allow_written_forms(name, field)
    _add_defaults(schema, default_settings(), definitions)
    schema |= {"title": "An endostride study", "description": "Overrides config.yaml."}
    return json.dumps(
        {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}, indent=1
    )


def _allow_written_forms(name: str, field: dict[str, Any]) -> None:
    """Widens a field's type to what users may write, where the settings convert that."""
    if name == "name":
        field["type"] = ["string", "number"]
    elif name in ("crop", "mask"):
        field.pop("anyOf", None)
        field.pop("items", None)
        field["type"] = ["string", "array", "null"]


def _add_defaults(
    record: dict[str, Any], defaults: dict[str, Any], definitions: dict[str, Any]
) -> None:
    """Writes `defaults` into a record's fields, and allows "auto" where that is the default."""
    for name, field in record["properties"].items():
        if name not in defaults:
            continue
        first_choice = field.get("anyOf", [{}])[0]
        reference = field.get("$ref") or first_choice.get("$ref")
        if reference:
            section = definitions[reference.rpartition("/")[2]]
            _add_defaults(section, defaults[name], definitions)
        elif defaults[name] == "auto" and "enum" not in field:
            record["properties"][name] = {"anyOf": [field, {"const": "auto"}], "default": "auto"}
        elif not isinstance(defaults[name], dict):
            field["default"] = defaults[name]
