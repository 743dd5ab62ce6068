"""Pascal VOC annotations."""

from xml.etree import ElementTree

from endostride.errors import StudyError

MAX_XML_BYTES = 1_000_000


def objects(content: bytes, place: str) -> list[dict[str, str]]:
    """The text fields of each object, by lower-case tag. `place` names the file in an error."""
    try:
        if len(content) > MAX_XML_BYTES:
            raise ValueError(f"it is over {MAX_XML_BYTES:,} bytes")
        root = ElementTree.fromstring(content.lstrip())
        if _tag(root) != "annotation":
            raise ValueError(f"it starts with <{root.tag}>, not <annotation>")
    except (ElementTree.ParseError, ValueError) as error:
        raise StudyError(
            f"{place} is not a Pascal VOC annotation: {error}. Replace it with a good copy."
        ) from error
    return [
        {_tag(field): (field.text or "").strip() for field in element.iter()}
        for element in root
        if _tag(element) == "object"
    ]


def _tag(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2].lower()
