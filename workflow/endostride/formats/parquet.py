"""Parquet files that carry their format version, and a checksum for each page."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from endostride.formats.atomic import replacing
from endostride.formats.damage import reading
from endostride.formats.versions import check_stamp, stamp


def write_parquet(path: Path, kind: str, table: pa.Table, **facts: str | None) -> None:
    """The `facts` that are given go into the file's metadata."""
    metadata = {"format": stamp(kind)} | {key: fact for key, fact in facts.items() if fact}
    with replacing(path) as temporary:
        pq.write_table(table.replace_schema_metadata(metadata), temporary, write_page_checksum=True)


def read_parquet(path: Path, kind: str) -> pa.Table:
    with reading(path, pa.ArrowException):
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            table, rows = file.read(), file.metadata.num_rows
        # The checksums cover neither the pages' headers nor the footer.
        table.validate(full=True)
        if table.num_rows != rows or not table.num_columns:
            raise ValueError("rows are missing")
        check_stamp((table.schema.metadata or {}).get(b"format", b"").decode(), kind, path)
    return table
