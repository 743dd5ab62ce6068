"""Opens the XML and JSON files of annotation tools, within limits of size and nesting.

No message quotes a file's text, which may hold the names and addresses of annotators.
"""

import json
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Annotated, Any, Literal, TypeVar
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from endostride.errors import StudyError
from endostride.formats.workbooks import is_workbook

MOST_XML_BYTES = 500_000_000
MOST_JSON_BYTES = 200_000_000
MOST_DEPTH = 50
"""Real exports are nested about 10 deep."""
LARGEST_NUMBER = 10**7
"""No time in seconds and no coordinate is further from 0 than this."""
_HEAD_BYTES = 4096
_AGAIN = "Export it again."
_SMALLER = "Export fewer videos at a time, and list all the files under labels."
_UNPACKING_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    OSError,
    RuntimeError,  # It has a password, or is packed in a way that Python lacks.
    ValueError,
)

Syntax = Literal["xml", "json", "zip"]
Number = Annotated[float, Field(ge=-LARGEST_NUMBER, le=LARGEST_NUMBER)]
FAIL_FAST = Field(fail_fast=True)
"""Keeps a long list of faulty items from giving an error for each."""


class Part(BaseModel):
    """Those keys of an object in a JSON file that are read. All others are passed over."""

    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True)


PartType = TypeVar("PartType", bound=Part)


def syntax_of(path: Path) -> Syntax | None:
    """Returns how a file is written, by its first bytes; or None if it may be a table."""
    if is_workbook(path):
        return None
    head = _head(path)
    if head.startswith(b"PK\x03\x04"):
        return "zip"
    if re.match(rb"<(?:\?xml|!|annotations?\b)", head):
        return "xml"
    if re.match(rb'\{\s*["}]|\[\s*[{\]]', head):
        return "json"
    return None


def _head(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(_HEAD_BYTES).removeprefix(b"\xef\xbb\xbf").lstrip()
    except OSError as error:
        raise StudyError(f"{path} cannot be read: {error.strerror}. Check the path.") from error


def read_json(path: Path) -> Any:
    """Returns the content of a JSON file."""
    _require_size(path, path.stat().st_size, MOST_JSON_BYTES)
    try:
        content = json.loads(path.read_text(encoding="utf-8-sig"))
    except json.JSONDecodeError as error:
        raise StudyError(
            f"{path}, line {error.lineno}, column {error.colno}: this is not valid JSON, or it is "
            f"cut off. {_AGAIN}"
        ) from error
    except UnicodeDecodeError as error:
        raise StudyError(f"{path} is not UTF-8 text. {_AGAIN}") from error
    except ValueError as error:
        raise StudyError(f"{path} has a number with thousands of digits. {_AGAIN}") from error
    except RecursionError as error:
        raise _too_deep(path) from error
    level = [content]
    for _ in range(MOST_DEPTH):
        level = [inner for outer in level for inner in _containers_in(outer)]
    if level:
        raise _too_deep(path)
    return content


def _containers_in(outer: Any) -> list[Any]:
    items = outer.values() if isinstance(outer, dict) else outer
    return [item for item in items if isinstance(item, dict | list)]


def checked(model: type[PartType], content: Any, place: str) -> PartType:
    """Returns a part of a JSON file as `model`, or raises a StudyError that says what is wrong."""
    try:
        return model.model_validate(content)
    except ValidationError as error:
        first = error.errors(include_input=False, include_url=False)[0]
        # Any other key may be a path, with a user's name in it.
        keys = [str(key) for key in first["loc"] if re.fullmatch(r"[\w ]{1,40}", str(key))]
        where = f"{place}, at {'/'.join(keys)}" if keys else place
        fault = "this should be an object" if first["type"] == "model_type" else first["msg"]
        raise StudyError(f"{where}: {fault[0].lower()}{fault[1:]}. {_AGAIN}") from None


def xml_root(path: Path) -> str | None:
    """Returns the name of the outermost element of an XML file, or of the one in a zip file."""
    if not path.is_file() or syntax_of(path) not in ("xml", "zip"):
        return None
    with _xml_file(path) as file:
        if file is None:
            return None
        _, root = next(_events(file, path))
        return root.tag


def xml_children(path: Path) -> Iterator[Element]:
    """Yields each child of the outermost element, and keeps only one in memory at a time."""
    with _xml_file(path) as file:
        assert file
        events = _events(file, path)
        _, root = next(events)
        depth = 1
        for event, element in events:
            depth += 1 if event == "start" else -1
            if depth > MOST_DEPTH:
                raise _too_deep(path)
            if event == "end" and depth == 1:
                yield element
                root.clear()


def xml_members(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    """Returns the XML files in a zip file, without the hidden copies that macOS adds."""
    return [
        member
        for member in archive.infolist()
        if member.filename.lower().endswith(".xml")
        if not member.filename.rpartition("/")[2].startswith(".")
    ]


@contextmanager
def opened_zip(path: Path) -> Iterator[zipfile.ZipFile]:
    """Opens a zip file. Any damage that shows while it is open becomes a StudyError."""
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except _UNPACKING_ERRORS as error:
        raise StudyError(f"{path} is damaged, cut off or locked by a password. {_AGAIN}") from error


@contextmanager
def _xml_file(path: Path) -> Iterator[IO[bytes] | None]:
    """Opens an XML file, or the one in a zip file. Gives None if that has none or several."""
    if syntax_of(path) != "zip":
        _require_size(path, path.stat().st_size, MOST_XML_BYTES)
        with path.open("rb") as file:
            yield file
        return
    with opened_zip(path) as archive:
        members = xml_members(archive)
        if len(members) != 1:
            yield None
            return
        _require_size(path, members[0].file_size, MOST_XML_BYTES)
        with archive.open(members[0]) as member:
            yield member


def _events(file: IO[bytes], path: Path) -> Iterator[tuple[str, Element]]:
    """Yields the start and the end of each element."""
    try:
        yield from iterparse(file, events=("start", "end"), forbid_dtd=True)
    except ParseError as error:
        line, _ = error.position
        raise StudyError(
            f"{path}, line {line}: this is not valid XML, or it is cut off. {_AGAIN}"
        ) from error
    except DefusedXmlException as error:
        raise StudyError(
            f"{path} has a DOCTYPE, which no annotation tool writes. Remove it."
        ) from error
    except (LookupError, ValueError) as error:
        raise StudyError(f"{path} names an encoding that is not read. Save it as UTF-8.") from error


def _require_size(path: Path, size: int, limit: int) -> None:
    if size > limit:
        raise StudyError(f"{path} holds {size:,} bytes, and at most {limit:,} are read. {_SMALLER}")


def _too_deep(path: Path) -> StudyError:
    return StudyError(f"{path} is nested more than {MOST_DEPTH} deep, as no export is. {_AGAIN}")
