"""Finds and calls a plug-in: a user's own class or function, named as my_module:Thing."""

import random
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from importlib.util import find_spec
from inspect import signature
from pathlib import Path
from typing import Any

from endostride.config.plugin_files import imported_names, is_installed, named_files, own_modules
from endostride.errors import StudyError


@contextmanager
def fixed_seed(seed: int = 0) -> Iterator[None]:
    """Seeds Python's, NumPy's and torch's random numbers, and restores their states afterwards.

    torch is seeded on the CPU, and only if it has been imported.
    """
    import numpy as np

    with ExitStack() as restore:
        restore.callback(random.setstate, random.getstate())
        random.seed(seed)
        restore.callback(np.random.set_state, np.random.get_state())
        np.random.seed(seed % 2**32)
        if torch := sys.modules.get("torch"):
            restore.callback(torch.set_rng_state, torch.get_rng_state())
            torch.default_generator.manual_seed(seed)
        yield


def _module_file(name: str) -> Path:
    """Returns the file of a plug-in's module, and lets Python import from the study's folder."""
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
    """Returns the file of a plug-in's module, and all Python files of the package that it is in."""
    file = _module_file(name)
    module = name.partition(":")[0]
    depth = module.count(".")
    if file.name == "__init__.py":
        depth += 1
    if depth == 0:
        return file, [file]
    top_package = file.parents[depth - 1]
    return file, sorted(top_package.rglob("*.py"))


def outside_files(name: str, arguments: Mapping[str, Any]) -> list[Path]:
    """Returns the user's other modules that a plug-in imports, and the files its arguments name."""
    defaults = {}
    # Importing it may add to the places where modules are looked for. It may also fail on a machine
    # that only plans; whoever builds the plug-in reports that.
    with suppress(Exception):
        parameters = signature(find_plugin(name)).parameters
        defaults = {key: parameter.default for key, parameter in parameters.items()}
    given = dict(sorted({**defaults, **arguments}.items()))
    _, package = plugin_files(name)
    return [*own_modules(package, given), *named_files(given)]


def _import(name: str) -> Any:
    """Imports a plug-in's module under a fixed seed, since it may draw numbers as it loads."""
    module = name.partition(":")[0]
    if module in sys.modules:
        return sys.modules[module]
    _, package = plugin_files(name)
    own_files = [file for file in package if not is_installed(file)]
    own_files += own_modules(own_files, {})
    imports = [imported for file in own_files for imported in imported_names(file)]
    if any(imported.partition(".")[0] == "torch" for imported in imports):
        import_module("torch")  # Only then can it be seeded.
    with fixed_seed():
        return import_module(module)


def find_plugin(name: str) -> Any:
    """Returns the class or function that "my_module:Thing" names."""
    file = _module_file(name)
    attribute = name.partition(":")[2]
    found = getattr(_import(name), attribute, None)
    if not callable(found):
        raise StudyError(f"{file} has no class or function {attribute}. Check the name.")
    return found


def require_fitting(name: str, arguments: dict[str, Any]) -> None:
    """Raises StudyError unless the plug-in's signature takes these arguments."""
    try:
        signature(find_plugin(name)).bind(**arguments)
    except TypeError as error:
        raise StudyError(f"The options of {name} do not fit it: {error}.") from error


def create_plugin(name: str, arguments: dict[str, Any], seed: int = 0) -> Any:
    """Calls the plug-in under a fixed seed, so that every process gets the same thing."""
    require_fitting(name, arguments)
    with fixed_seed(seed):
        return find_plugin(name)(**arguments)
