"""endostride schema: a JSON Schema of study files, which gives editors completion."""

import json
from argparse import Namespace
from typing import Any, Literal, Union

from pydantic import create_model

from endostride.config.load import default_settings
from endostride.config.parts import DATASETS, PROBES, dataset_named, objective_named, probe_named
from endostride.config.schema import Config
from endostride.config.sources import PluginOptions


def run(arguments: Namespace) -> int:
    print(schema_text())
    return 0


def _as_written() -> Any:
    """The settings as a study file has them, before their parts are looked up."""

    def with_kind(name: str, model: Any) -> Any:
        kind: Any = Literal[name]
        return create_model(f"{name} options", __base__=model, kind=(kind, ...))

    datasets = [with_kind(kind, dataset_named(kind).Options) for kind in DATASETS]
    probes = [with_kind(kind, probe_named(kind).Settings) for kind in PROBES]
    usual: Any = objective_named("videomae").Settings
    pretrain: Any = create_model("Pretrain", __base__=usual, objective=(str, ...))
    return create_model(
        "Study",
        __base__=Config,
        datasets=(dict[str, Union[*datasets, PluginOptions]], ...),  # type: ignore[valid-type]
        probes=(dict[str, Union[*probes, PluginOptions]], ...),  # type: ignore[valid-type]
        pretrain=(pretrain | Literal[False], ...),
        sweep=(dict[str, Any], ...),
    )


def schema_text() -> str:
    schema = _as_written().model_json_schema()
    del schema["properties"]["arms"], schema["$defs"]["Arm"]
    # Another objective has keys of its own.
    own = {"properties": {"objective": {"not": {"const": "videomae"}}}, "required": ["objective"]}
    schema["properties"]["pretrain"]["anyOf"].append({"type": "object", **own})
    definitions = schema["$defs"]
    for record in (schema, *definitions.values()):
        record.pop("required", None)  # A study file holds only what it changes.
        for field in record.get("properties", {}).values():
            _as_typed(field)
    _add_defaults(schema, default_settings(), definitions)
    schema |= {"title": "An endostride study", "description": "Overrides config.yaml."}
    return json.dumps(
        {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}, indent=1
    )


def _as_typed(field: dict[str, Any]) -> None:
    """Allows what the settings accept besides the value that they turn it into."""
    if field.get("title") == "Name":
        field["type"] = ["string", "number"]
    elif field.get("title") in ("Crop", "Mask"):
        field.pop("anyOf", None)
        field.pop("items", None)
        field["type"] = ["string", "array", "null"]


def _add_defaults(
    record: dict[str, Any], defaults: dict[str, Any], definitions: dict[str, Any]
) -> None:
    for name, field in record["properties"].items():
        target = field.get("$ref") or field.get("anyOf", [{}])[0].get("$ref")
        if target:
            _add_defaults(definitions[target.rpartition("/")[2]], defaults[name], definitions)
        elif defaults[name] == "auto" and "enum" not in field:
            record["properties"][name] = {"anyOf": [field, {"const": "auto"}], "default": "auto"}
        elif not isinstance(defaults[name], dict):
            field["default"] = defaults[name]
