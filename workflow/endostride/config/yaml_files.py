"""Reads a YAML file of settings, and refuses one that is ambiguous or too large."""

from pathlib import Path
from typing import Any

import yaml

from endostride.errors import StudyError

MOST_YAML_BYTES = 1_000_000
MOST_YAML_VALUES = 100_000
_MOST_YAML_LEVELS = 30


def read_yaml(path: Path) -> dict[str, Any]:
    """Returns the mapping in a YAML file. Raises StudyError if there is none, or it is unsafe."""
    try:
        if path.stat().st_size > MOST_YAML_BYTES:
            raise ValueError(f"it is over {MOST_YAML_BYTES:,} bytes")
        loader = yaml.SafeLoader(path.read_bytes())
        root = loader.get_single_node()
        _require_plain(root)
        content = root and loader.construct_document(root)
    except RecursionError:
        raise StudyError(f"{path} cannot be read as YAML: it is nested too deeply.") from None
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise StudyError(f"{path} cannot be read as YAML: {error}") from error
    if not isinstance(content, dict | None):
        raise StudyError(f"{path} must hold 'key: value' lines, as config.yaml does.")
    return content or {}


def _require_plain(root: yaml.Node | None) -> None:
    """Refuses YAML that repeats a key, or that is huge once its aliases are written out.

    YAML readers keep the last of two keys, so a second pretrain: would silently undo the first.
    And a few lines of aliases can stand for billions of values.
    """
    waiting = [(root, 0)]
    visited = 0
    while waiting:
        node, depth = waiting.pop()
        visited += 1
        if visited + len(waiting) > MOST_YAML_VALUES or depth > _MOST_YAML_LEVELS:
            raise ValueError(
                f"with its aliases written out, it has over {MOST_YAML_VALUES:,} values or "
                f"{_MOST_YAML_LEVELS} levels. Simplify it."
            )
        if isinstance(node, yaml.SequenceNode):
            waiting += [(item, depth + 1) for item in node.value]
        elif isinstance(node, yaml.MappingNode):
            _require_distinct_keys(node)
            for key, value in node.value:
                waiting += [(key, depth + 1), (value, depth + 1)]


def _require_distinct_keys(mapping: yaml.MappingNode) -> None:
    seen = set()
    for key, _ in mapping.value:
        if not isinstance(key, yaml.ScalarNode):
            continue
        if key.value in seen:
            raise ValueError(f"line {key.start_mark.line + 1} repeats '{key.value}'. Join the two.")
        seen.add(key.value)
