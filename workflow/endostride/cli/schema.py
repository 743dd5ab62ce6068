"""endostride schema: a JSON Schema of study files, which gives editors completion."""

import json
from argparse import Namespace
from typing import Any

from endostride.config.load import read_yaml, workflow_root
from endostride.config.schema import Config


def run(arguments: Namespace) -> int:
    print(schema_text())
    return 0


def schema_text() -> str:
    schema = Config.model_json_schema()
    definitions = schema["$defs"]
    for record in (schema, *definitions.values()):
        record.pop("required", None)  # A study file holds only what it changes.
        for field in record.get("properties", {}).values():
            _as_typed(field)
    _add_defaults(schema, read_yaml(workflow_root() / "config.yaml"), definitions)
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
