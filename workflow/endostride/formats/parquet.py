"""Reads and writes Parquet files that carry their format version and a checksum.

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

_MARK = b"crc32-of-file:"
"""What stands before the checksum in the footer."""
_BLANK = b"00000000"
"""Keeps the checksum's place until all other bytes are known."""


def write_parquet(path: Path, kind: str, table: pa.Table, **facts: str | None) -> None:
    """Writes `table` as a file of the format `kind`. Non-empty `facts` go into its metadata."""
    metadata = {"format": stamp(kind)} | {key: fact for key, fact in facts.items() if fact}
    table = table.replace_schema_metadata(metadata)
    sink = pa.BufferOutputStream()
    # A dictionary of values only slows down lists of numbers, such as embeddings.
    plain = [field.name for field in table.schema if not pa.types.is_nested(field.type)]
    with pq.ParquetWriter(sink, table.schema, use_dictionary=plain) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({"checksum": _MARK + _BLANK})
    before, _, after = sink.getvalue().to_pybytes().rpartition(_MARK + _BLANK)
    with replacing(path) as temporary:
        temporary.write_bytes(before + _MARK + _checksum(before, after) + after)


def read_parquet(path: Path, kind: str) -> pa.Table:
    """Returns the table in a file of the format `kind`. Its checksum is verified if it has one."""
    with reading(path, pa.ArrowException):
        content = path.read_bytes()
        before, mark, rest = content.rpartition(_MARK)
        if mark:
            recorded = rest[: len(_BLANK)]
            after = rest[len(_BLANK) :]
            if recorded != _checksum(before, after):
                raise ValueError("it differs from its checksum")
        table = pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False)
        metadata = table.schema.metadata or {}
        check_stamp(metadata.get(b"format", b"").decode(), kind, path)
    return table


def _checksum(before: bytes, after: bytes) -> bytes:
    """Returns the CRC-32 of the bytes on both sides of the checksum and its mark."""
    return b"%08x" % zlib.crc32(after, zlib.crc32(before))
