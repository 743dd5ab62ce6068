"""Gathers the labels of still images from class folders, from sheets and from annotations.

A *cell* is a label's value for one image. An annotation's label is a yes/no column, whose cell is 1
where the image has a shape or a tag of it. A label that nothing gives for an image is unknown.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from endostride.datasets.image_annotations import read_image_annotations
from endostride.datasets.image_annotations.records import AnnotatedImage, Drawn
from endostride.datasets.image_files import ImageFiles
from endostride.datasets.image_folders import place_of
from endostride.datasets.image_sheet import NO_LABELS, ImageSheet, image_of
from endostride.errors import StudyError
from endostride.formats.sheets import Row, Sheet, as_flag, class_key, column_name, is_placeholder

CLASS = "class"
CORNERS = ("x1", "y1", "x2", "y2")
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm")
_FORMATS = (
    "Give a COCO file, CVAT's XML for images, a folder of YOLO or Pascal VOC files, or a table "
    "with the column image."
)

Corners = tuple[float, float, float, float]


class BoxRow(NamedTuple):
    """A box in a table of labels, whose cells describe that box."""

    corners: Corners
    row: Row


class ImageLabels:
    """All labels of a data set but its outline files. What is wrong is noted in `problems`."""

    def __init__(
        self,
        files: ImageFiles,
        sheet: ImageSheet | None,
        sources: Sequence[Path],
        headings: Mapping[str, str],
    ) -> None:
        """`sources` are the files and folders of the option labels."""
        self._files = files
        self.problems: list[str] = []
        self.table_columns: list[str] = []
        self.annotations: dict[str, list[AnnotatedImage]] = defaultdict(list)
        """By the image's name, as `box_rows` is. Their labels are written as columns."""
        self.box_rows: dict[str, list[BoxRow]] = defaultdict(list)
        self.annotated: dict[str, None] = {}
        """The columns that annotations give, in order."""
        self._written: dict[str, dict[str, tuple[str, Row | None]]] = defaultdict(dict)
        """By column and then by image: the cell, and its row unless a folder gives it."""
        self._spellings: dict[tuple[str, str], str] = {}
        self._as_columns: dict[tuple[str, ...], tuple[str, ...]] = {}

        if sheet:
            self._add_sheet(sheet)
        for source in sources:
            try:
                self._add_source(source, headings)
            except StudyError as error:
                self.problems.append(str(error))
        self._check_agreement()
        self.has_class_folders = CLASS not in self.columns and self._add_class_folders()

    @property
    def columns(self) -> list[str]:
        """Returns the names of all labels."""
        return list(dict.fromkeys([*self._written, *self.annotated]))

    def has(self, column: str) -> bool:
        """Tells whether there is such a label."""
        return column in self._written or column in self.annotated

    def cell(self, name: str, column: str) -> str:
        """Returns an image's label, which is empty if it is unknown."""
        if annotation := self.annotation_of(name, column):
            return "1" if any(drawn.label == column for drawn in annotation.shapes) else "0"
        cell, _ = self._written.get(column, {}).get(name, ("", None))
        return cell

    def place(self, name: str, column: str) -> str:
        """Returns where an image's label is given."""
        if annotation := self.annotation_of(name, column):
            return annotation.place
        _, row = self._written[column][name]
        return row.place() if row else str((self._files.root / name).parent)

    def annotation_of(self, name: str, column: str) -> AnnotatedImage | None:
        """Returns the annotation that has looked for this label in the image, if one has."""
        for annotation in self.annotations.get(name, ()):
            if column in annotation.labels:
                return annotation
        return None

    def _add_cell(self, name: str, column: str, cell: str, row: Row | None) -> None:
        """Keeps a cell, as its column first spells it. Raises if the image has another."""
        if not cell:
            return
        if (column, cell) not in self._spellings:
            first_spelling = self._spellings.setdefault((column, class_key(cell)), cell)
            self._spellings[column, cell] = first_spelling
        cell = self._spellings[column, cell]
        earlier, earlier_row = self._written[column].setdefault(name, (cell, row))
        if earlier != cell and row and earlier_row and not _are_same_flag(earlier, cell):
            raise _disagreement(earlier_row.place(), row.place(), column, name)

    def _add_class_folders(self) -> bool:
        """Gives each image its innermost class folder. Returns whether any has one."""
        for name in self._files.names:
            if classes := place_of(name).classes:
                self._add_cell(name, CLASS, classes[-1].strip(), None)
        return CLASS in self._written

    def _add_sheet(self, sheet: ImageSheet) -> None:
        for column in sheet.columns:
            if column not in NO_LABELS:
                self._written.setdefault(column, {})
                for name, row in sheet.rows.items():
                    self._add_cell(name, column, row.cells.get(column, ""), row)

    def _add_source(self, source: Path, headings: Mapping[str, str]) -> None:
        if not source.exists():
            raise StudyError(f"The labels {source} are missing. Check the path.")
        if source.is_file() and source.suffix.lower() in _TABLE_SUFFIXES:
            self._add_table(Sheet(source, ("image",), headings))
            return
        annotations = read_image_annotations(source)
        if annotations is None:
            raise StudyError(f"{source} holds no labels of images that can be read. {_FORMATS}")
        if not annotations:
            raise StudyError(f"{source} lists no images. Export it again, or leave it out.")
        finder = self._files.finder
        folder = self._folder_under_root(source)
        for annotation in annotations:
            # Roboflow names an image without the folder of its split, in which both lie.
            beside = finder.with_whole_path(folder + annotation.name) if folder else []
            images = beside or finder.fitting(annotation.name)
            if len(images) == 1:
                self._add_annotation(images[0], annotation)
            else:
                why = finder.why_not(annotation.name, "Put it there, or remove its annotation.")
                self.problems.append(f"{annotation.place}: {why}")

    def _folder_under_root(self, source: Path) -> str:
        """Returns the folder of `source` with a final slash, if that lies under the root."""
        folder = source if source.is_dir() else source.parent
        with suppress(ValueError):
            if parts := folder.resolve().relative_to(self._files.root.resolve()).parts:
                return "/".join(parts) + "/"
        return ""

    def _add_annotation(self, name: str, annotation: AnnotatedImage) -> None:
        labels = self._columns_for(tuple(annotation.labels), annotation.place)
        shapes = [drawn._replace(label=column_name(drawn.label)) for drawn in annotation.shapes]
        annotation = annotation._replace(labels=labels, shapes=shapes)
        for earlier in self.annotations[name]:
            for column in sorted(set(earlier.labels).intersection(labels)):
                if _shapes_of(earlier, column) != _shapes_of(annotation, column):
                    error = _disagreement(earlier.place, annotation.place, column, name)
                    self.problems.append(str(error))
                    return
            if earlier.labels == labels:
                return  # It only repeats that one.
        self.annotations[name].append(annotation)

    def _columns_for(self, labels: tuple[str, ...], place: str) -> tuple[str, ...]:
        """Returns the labels as columns. Images that have the same labels share the result."""
        if labels not in self._as_columns:
            columns = tuple(dict.fromkeys(map(column_name, labels)))
            for column in columns:
                if column in ("", "image", *CORNERS):
                    raise StudyError(f"{place}: a label cannot be called '{column}'. Rename it.")
            self._as_columns[labels] = columns
            self.annotated.update(dict.fromkeys(columns))
        return self._as_columns[labels]

    def _add_table(self, table: Sheet) -> None:
        """Reads a table that has a row for each image or box, as `endostride labels` writes."""
        self.table_columns += table.columns
        columns = [name for name in table.columns if name not in ("", "image", *CORNERS)]
        rows = list(table)
        for column in ("patient", "split", "crop", "mask"):
            # Passing these over could leak a patient, or show what is to be hidden.
            if any(as_flag(row.text(column) or "0") is None for row in rows):
                raise StudyError(
                    f"{table.path} has the column {column}, which is not read from labels. Give "
                    "the file as the data set's sheet, or remove the column."
                )
        by_image: dict[str, list[tuple[Corners | None, Row]]] = defaultdict(list)
        for row in rows:
            try:
                entry = _corners(row), row
                by_image[image_of(row, self._files.finder)].append(entry)
            except StudyError as error:
                self.problems.append(str(error))

        entries = [entry for own in by_image.values() for entry in own]
        marked = [column for column in columns if _is_marked(column, entries)]
        for name, own in by_image.items():
            self.box_rows[name] += [BoxRow(corners, row) for corners, row in own if corners]
            try:
                if marked:
                    self._add_annotation(name, _annotation(name, own, marked))
                for column in columns:
                    if column not in marked:
                        self._written.setdefault(column, {})
                        for row in _rows_about_image(column, own):
                            self._add_cell(name, column, row.cells[column], row)
            except StudyError as error:
                self.problems.append(str(error))

    def _check_agreement(self) -> None:
        """Notes each cell of a sheet that an annotation contradicts."""
        for column in self.annotated:
            for name, (cell, row) in self._written.get(column, {}).items():
                annotation = self.annotation_of(name, column)
                if not (annotation and row) or is_placeholder(cell):
                    continue
                if not _are_same_flag(cell, self.cell(name, column)):
                    error = _disagreement(row.place(), annotation.place, column, name)
                    self.problems.append(str(error))


def _disagreement(first: str, second: str, column: str, name: str) -> StudyError:
    return StudyError(f"{first} and {second} disagree on '{column}' of {name}. Correct one.")


def _are_same_flag(first: str, second: str) -> bool:
    return as_flag(first) is not None and as_flag(first) == as_flag(second)


def _shapes_of(annotation: AnnotatedImage, column: str) -> set[tuple]:
    """Returns what can be compared of one label's shapes."""
    return {(drawn.box, drawn.polygon) for drawn in annotation.shapes if drawn.label == column}


def _corners(row: Row) -> Corners | None:
    """Returns the box in a row of a table, or None if it has none."""
    numbers = [row.number(column, signed=True) for column in CORNERS]
    given = [number for number in numbers if number is not None]
    if not given:
        return None
    if len(given) == len(CORNERS):
        x1, y1, x2, y2 = given
        if x1 < x2 and y1 < y2:
            return x1, y1, x2, y2
    raise row.error(
        "a box needs x1 below x2, and y1 below y2, in pixels. If x2 and y2 hold its width and "
        "height, add x1 and y1 to them."
    )


def _is_marked(column: str, entries: Sequence[tuple[Corners | None, Row]]) -> bool:
    """Tells whether a table's column is a yes/no label, and some box has a yes in it."""
    cells = {row.text(column) or "0" for _, row in entries}
    if None in map(as_flag, cells):
        return False
    return any(corners and row.flag(column) for corners, row in entries)


def _annotation(
    name: str, entries: Sequence[tuple[Corners | None, Row]], marked: Sequence[str]
) -> AnnotatedImage:
    """Returns one image's rows as an annotation. A no beside a box is only about that box."""
    shapes = []
    labels = []
    for column in marked:
        said = [(corners, row, row.flag(column)) for corners, row in entries]
        with_yes = [(corners, row) for corners, row, flag in said if flag]
        image_has_none = [row for corners, row, flag in said if flag is False and not corners]
        if with_yes and image_has_none:
            raise _disagreement(with_yes[0][1].place(), image_has_none[0].place(), column, name)
        shapes += [Drawn(column, corners) for corners, _ in with_yes]
        if any(flag is not None for _, _, flag in said):
            labels.append(column)
    return AnnotatedImage(name, None, shapes, labels, entries[0][1].place())


def _rows_about_image(column: str, entries: Sequence[tuple[Corners | None, Row]]) -> Iterator[Row]:
    """Yields the rows whose cell is the whole image's: those without a box, or boxes that agree."""
    filled = [(corners, row) for corners, row in entries if row.cells.get(column)]
    without_box = [row for corners, row in filled if corners is None]
    if without_box:
        yield from without_box
    elif len({class_key(row.cells[column]) for _, row in filled}) == 1:
        yield filled[0][1]
