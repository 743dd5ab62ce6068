"""Parquet files that carry their format version."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from endostride.errors import StudyError
from endostride.formats.atomic import replacing
from endostride.formats.versions import check_stamp, stamp


def write_parquet(path: Path, kind: str, table: pa.Table) -> None:
    with replacing(path) as temporary:
        pq.write_table(table.replace_schema_metadata({"format": stamp(kind)}), temporary)


def read_parquet(path: Path, kind: str) -> pa.Table:
    try:
        table = pq.ParquetFile(path).read()
    except (OSError, pa.ArrowInvalid) as error:
        raise StudyError(
            f"{path} cannot be read: {error}. Delete {path.parent} and the files beside it "
            "to have them made anew."
        ) from error
    check_stamp((table.schema.metadata or {}).get(b"format", b"").decode(), kind, path)
    return table
