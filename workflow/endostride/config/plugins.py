"""A user's own code, named as my_module:Thing."""

import sys
from importlib import import_module
from importlib.util import find_spec
from inspect import signature
from pathlib import Path
from typing import Any

from endostride.errors import StudyError


def _module_file(name: str) -> Path:
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    module = name.partition(":")[0]
    try:
        found = find_spec(module)
    except (ImportError, ValueError):
        found = None
    if found is None or not found.origin:
        raise StudyError(
            f"{name}: there is no module {module}. Put it in the study's folder, or install it."
        )
    return Path(found.origin)


def plugin_files(name: str) -> tuple[Path, list[Path]]:
    """The module's own file, and all the Python files of the package that it belongs to."""
    file, module = _module_file(name), name.partition(":")[0]
    depth = module.count(".") + (file.name == "__init__.py")
    return file, sorted(file.parents[depth - 1].rglob("*.py")) if depth else [file]


def find_plugin(name: str) -> Any:
    file, (module, _, attribute) = _module_file(name), name.partition(":")
    if not callable(found := getattr(import_module(module), attribute, None)):
        raise StudyError(f"{file} has no class or function {attribute}. Check the name.")
    return found


def require_fitting(name: str, arguments: dict[str, Any]) -> None:
    try:
        signature(find_plugin(name)).bind(**arguments)
    except TypeError as error:
        raise StudyError(f"The options of {name} do not fit it: {error}.") from error


def create_plugin(name: str, arguments: dict[str, Any]) -> Any:
    require_fitting(name, arguments)
    return find_plugin(name)(**arguments)
