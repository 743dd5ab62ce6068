"""A user's own data set or encoder, named as my_module:Thing."""

import sys
from importlib import import_module
from importlib.util import find_spec
from inspect import signature
from pathlib import Path
from typing import Any

from endostride.config.sources import PluginOptions
from endostride.errors import StudyError


def _module_file(options: PluginOptions) -> Path:
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    module = options.kind.partition(":")[0]
    try:
        found = find_spec(module)
    except ImportError:
        found = None
    if found is None or not found.origin:
        raise StudyError(
            f"{options.kind}: there is no module {module}. Put it in the study's folder, or "
            "install it."
        )
    return Path(found.origin)


def plugin_files(options: PluginOptions) -> tuple[Path, list[Path]]:
    """The module's own file, and all the Python files of the package that it belongs to."""
    file, module = _module_file(options), options.kind.partition(":")[0]
    depth = module.count(".") + (file.name == "__init__.py")
    return file, sorted(file.parents[depth - 1].rglob("*.py")) if depth else [file]


def create_plugin(options: PluginOptions) -> Any:
    file, (module, _, name) = _module_file(options), options.kind.partition(":")
    if not callable(factory := getattr(import_module(module), name, None)):
        raise StudyError(f"{file} has no class or function {name}. Check the name.")
    arguments = options.model_extra or {}
    try:
        signature(factory).bind(**arguments)
    except TypeError as error:
        raise StudyError(f"The options of {options.kind} do not fit it: {error}.") from error
    return factory(**arguments)
