"""Parquet, through pyarrow, a batch of rows at a time."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
from pyarrow.parquet import ParquetFile

from turnlog.attachments.extractors import limits
from turnlog.attachments.extractors.failures import encrypted
from turnlog.attachments.extractors.tables import Row, shown, table

_ENCRYPTED = b"PARE"


def read(path: Path) -> Iterator[str]:
    with path.open("rb") as file:
        if file.read(4) == _ENCRYPTED:
            raise encrypted()
        with ParquetFile(file, buffer_size=2**20, pre_buffer=False) as source:
            limits.CELLS.check(source.metadata.num_rows * source.metadata.num_columns)
            yield from table(_rows(source))


def _rows(source: ParquetFile) -> Iterator[Row]:
    yield source.schema_arrow.names
    for batch in source.iter_batches(1024, use_threads=False):
        yield from zip(*map(_cells, batch.columns), strict=True)


def _cells(column: pa.Array) -> list[str]:
    """Arrow writes floats and times in full, where Python's types would round or refuse them."""
    if pa.types.is_floating(column.type) or pa.types.is_temporal(column.type):
        column = column if pa.types.is_duration(column.type) else column.cast(pa.string())
    return [shown(value) for value in column.to_pylist()]
