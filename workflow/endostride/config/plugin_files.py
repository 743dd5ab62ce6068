"""Finds the files that a plug-in's results depend on, beyond its own module or package.

A plug-in is a user's own code, named as my_module:Thing. Its arguments are the options that the
study passes to it.
"""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

_IMPORTING_FUNCTIONS = ("import_module", "__import__")
_PACKAGE = Path(__file__).parents[1]


def imported_names(file: Path) -> set[str]:
    """Returns all names that `file` may import, also inside its functions.

    Relative names begin with dots.
    """
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):
        return set()  # It is compiled, or importing it reports the mistake.
    names: set[str] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parent = "." * node.level + (f"{node.module}." if node.module else "")
            names.update(parent + alias.name for alias in node.names)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(_IMPORTING_FUNCTIONS):
            names.update(str(arg.value) for arg in node.args if isinstance(arg, ast.Constant))
    return names


def is_installed(file: Path) -> bool:
    """Tells whether a file belongs to a library, to Python or to this package.

    Lying in the study's folder does not tell, since an environment may well lie there too.
    """
    in_library = {"site-packages", "dist-packages"} & set(file.parts)
    in_python = file.is_relative_to(Path(ast.__file__).parent)
    return bool(in_library) or in_python or file.is_relative_to(_PACKAGE)


def own_modules(package: list[Path], arguments: Mapping[str, Any]) -> list[Path]:
    """Returns the user's modules that the files of `package` import, directly or indirectly.

    Those are the modules in the study's folder or beside the plug-in. One that an argument names
    counts as imported.
    """
    own_folders = {Path.cwd(), *(file.parent for file in package)}

    def is_own(file: Path) -> bool:
        return not is_installed(file) and any(map(file.is_relative_to, own_folders))

    named = [text.partition(":")[0] for text in _texts(arguments)]
    waiting = [*package, *(file for name in named for file in _module_files(name, None))]
    found: set[Path] = set()
    while waiting:
        file = waiting.pop()
        if file not in found and is_own(file):
            found.add(file)
            for name in imported_names(file):
                waiting += _module_files(name, file)
    return sorted(found - set(package))


def _module_files(name: str, importer: Path | None) -> Iterator[Path]:
    """Yields the files that `import name` would run in `importer`. None of them is run here."""
    plain = name.lstrip(".")
    dots = len(name) - len(plain)
    if not re.fullmatch(r"[\w.*]+", plain):
        return
    parts = plain.split(".")
    folders: list[Path] = []
    if dots and importer:
        if dots <= len(importer.parents):
            folders.append(importer.parents[dots - 1])
    elif not dots:
        with suppress(ImportError, ValueError):
            top_level = parts.pop(0)
            if spec := find_spec(top_level):
                locations = spec.submodule_search_locations or ()
                folders += [Path(location).absolute() for location in locations]
                if spec.has_location and spec.origin:
                    yield Path(spec.origin).absolute()
    for folder in folders:
        for part in parts:
            yield from filter(Path.is_file, (folder / f"{part}.py", folder / part / "__init__.py"))
            folder = folder / part


def named_files(arguments: Mapping[str, Any]) -> list[Path]:
    """Returns the files that the arguments name, and those in the folders that they name.

    Left out is what every run changes: the logs, and any folder that holds the results.
    """
    results = Path("results").resolve()
    logs = Path("logs").resolve()
    files: list[Path] = []
    for text in _texts(arguments):
        with suppress(OSError, RuntimeError, ValueError):  # Most text is no path at all.
            path = Path(text).expanduser()
            if path.resolve().is_relative_to(logs) or results.is_relative_to(path.resolve()):
                continue
            if path.is_file():
                files.append(path)
            else:
                files += _visible_files(path)
    return list(dict.fromkeys(files))


def _visible_files(folder: Path) -> list[Path]:
    """Returns the files at any depth in a folder, but for hidden ones and Python's caches."""

    def is_visible(file: Path) -> bool:
        parts = file.relative_to(folder).parts
        return not any(part.startswith(".") or part == "__pycache__" for part in parts)

    return sorted(file for file in folder.rglob("*") if file.is_file() and is_visible(file))


def _texts(value: Any) -> Iterator[str]:
    """Yields every piece of text in an argument, however deep in lists and mappings."""
    if isinstance(value, str | Path):
        yield str(value)
    elif isinstance(value, Mapping | list | tuple):
        items: Iterable[Any] = value.values() if isinstance(value, Mapping) else value
        for item in items:
            yield from _texts(item)
