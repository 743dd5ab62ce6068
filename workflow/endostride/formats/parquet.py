"""Parquet files that carry their format version and a checksum.

Parquet's own checksums leave out the pages' headers, where one wrong byte gives other numbers. So
the footer holds one of all the other bytes.
"""

import zlib
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from endostride.formats.atomic import replacing
from endostride.formats.damage import reading
from endostride.formats.versions import check_stamp, stamp

_MARK, _BLANK = b"crc32-of-file:", b"00000000"


def write_parquet(path: Path, kind: str, table: pa.Table, **facts: str | None) -> None:
    """The `facts` that are given go into the file's metadata."""
    metadata = {"format": stamp(kind)} | {key: fact for key, fact in facts.items() if fact}
    table, sink = table.replace_schema_metadata(metadata), pa.BufferOutputStream()
    with pq.ParquetWriter(sink, table.schema) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({"checksum": _MARK + _BLANK})
    before, _, after = sink.getvalue().to_pybytes().rpartition(_MARK + _BLANK)
    with replacing(path) as temporary:
        temporary.write_bytes(before + _MARK + _checksum(before, after) + after)


def read_parquet(path: Path, kind: str) -> pa.Table:
    with reading(path, pa.ArrowException):
        content = path.read_bytes()
        before, mark, rest = content.rpartition(_MARK)  # The first release's files have none.
        if mark and rest[: len(_BLANK)] != _checksum(before, rest[len(_BLANK) :]):
            raise ValueError("it differs from its checksum")
        table = pq.ParquetFile(pa.BufferReader(content)).read()
        check_stamp((table.schema.metadata or {}).get(b"format", b"").decode(), kind, path)
    return table


def _checksum(before: bytes, after: bytes) -> bytes:
    return b"%08x" % zlib.crc32(after, zlib.crc32(before))
