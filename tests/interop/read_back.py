#!/usr/bin/env python3
"""Check that other programs read every format and codec that wasmill writes.

Usage: read_back.py --bin PATH [--spark]

One query copies seeded rows from Parquet to a sink for each format and codec, and pyarrow reads
them back. With --spark, which needs pyspark and Java, Spark reads them too.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.orc
import pyarrow.parquet

ROWS = 3000
INSTANT = pa.timestamp("us", "UTC")
COLUMNS = {
    "id": ("BIGINT", pa.int64()),
    "flag": ("BOOLEAN", pa.bool_()),
    "small": ("SMALLINT", pa.int16()),
    "n": ("INT", pa.int32()),
    "big": ("BIGINT", pa.int64()),
    "x": ("DOUBLE", pa.float64()),
    "s": ("STRING", pa.string()),
    "day": ("DATE", pa.date32()),
    "at": ("TIMESTAMP", INSTANT),
    "bytes": ("BINARY", pa.binary()),
    "price": ("DECIMAL(30,4)", pa.decimal128(30, 4)),
    "items": ("ARRAY<STRUCT<qty: INT>>", pa.list_(pa.struct([("qty", pa.int32())]))),
    "tags": ("MAP<STRING,INT>", pa.map_(pa.string(), pa.int32())),
}
SIMPLE = ["id", "flag", "small", "n", "big", "x", "s", "day", "at"]
# pyarrow knows only this way to write a quote, which is not Spark's default.
RFC_4180 = {"escape": '"'}
TEXT_CODECS = ["none", "gzip", "bzip2", "zstd", "deflate"]
FORMATS = {
    "text": (["line"], TEXT_CODECS),
    "csv": ([*SIMPLE, "price"], TEXT_CODECS),
    "json": ([*SIMPLE, "price", "items"], TEXT_CODECS),
    "parquet": (list(COLUMNS), ["none", "snappy", "gzip", "zstd", "lz4"]),
    "orc": ([*SIMPLE, "bytes"], ["none", "snappy", "zlib", "zstd", "lz4"]),
}
COLUMNS["line"] = ("STRING", pa.string())


@dataclass(frozen=True)
class Output:
    format: str
    codec: str
    columns: list[str]

    @property
    def name(self) -> str:
        return f"{self.format}_{self.codec}"

    @property
    def schema(self) -> pa.Schema:
        return pa.schema([(name, COLUMNS[name][1]) for name in self.columns])


def ddl(columns: list[str]) -> str:
    return ", ".join(f"{name} {COLUMNS[name][0]}" for name in columns)


def integers(rng: random.Random, bits: int) -> Iterator[int]:
    """Runs of each kind that ORC and Parquet encode in their own way, and the extremes."""
    high = 2 ** (bits - 1) - 1
    # The ORC sink refuses the smallest BIGINT.
    low = -high if bits == 64 else -high - 1
    while True:
        base, step = rng.randint(low // 2, high // 2), rng.randint(-3, 3)
        kinds: list[Callable[[int], int]] = [
            lambda i, base=base, step=step: base + i * step,
            lambda _: rng.choice([low, high, 0, -1]),
            lambda _: rng.randint(low, high),
            lambda _: rng.randint(-50, 50) if rng.random() < 0.97 else rng.randint(0, high),
        ]
        yield from map(rng.choice(kinds), range(rng.choice([2, 9, 200, 600])))


def sample() -> pa.Table:
    rng = random.Random(7)
    small, medium, big = (integers(rng, bits) for bits in (16, 32, 64))

    def text(pieces: str) -> str:
        return "<" + "".join(rng.choices(pieces, k=rng.randint(0, 8))) + ">"

    def instant() -> datetime:
        return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(
            milliseconds=rng.randint(-(10**12), 4 * 10**12)
        )

    values: dict[str, Callable[[], Any]] = {
        "flag": lambda: rng.random() < 0.5,
        "small": lambda: next(small),
        "n": lambda: next(medium),
        "big": lambda: next(big),
        "x": lambda: rng.uniform(-1, 1) * 10 ** rng.randint(-12, 12),
        "s": lambda: text("ab ,\"\\'\n\té😀"),
        "day": lambda: date(1970, 1, 1) + timedelta(days=rng.randint(-30_000, 80_000)),
        "at": instant,
        "bytes": lambda: rng.randbytes(rng.randint(0, 5)),
        "price": lambda: Decimal(rng.randint(-(10**25), 10**25)).scaleb(-4),
        "items": lambda: [{"qty": i or None} for i in range(rng.randint(0, 3))],
        "tags": lambda: [(f"k{i}", i or None) for i in range(rng.randint(0, 3))],
    }
    columns = {
        name: [make() if rng.random() < 0.9 else None for _ in range(ROWS)]
        for name, make in values.items()
    }
    columns |= {"id": list(range(ROWS)), "line": [text('ab ,"é😀') for _ in range(ROWS)]}
    return pa.table(columns, pa.schema([(name, types[1]) for name, types in COLUMNS.items()]))


def write(binary: str, root: Path, rows: pa.Table, outputs: list[Output]) -> None:
    pyarrow.parquet.write_table(rows, root / "rows.parquet")
    source = {"format": "parquet", "schema": ddl(list(COLUMNS)), "options": {"path": "rows.*"}}
    query = {
        "sources": {"input": source},
        "steps": [
            {"name": f"for_{name}", "sql": f"SELECT {', '.join(columns)} FROM input"}
            for name, (columns, _) in FORMATS.items()
        ],
        "sinks": {
            output.name: {
                "from": f"for_{output.format}",
                "format": output.format,
                "options": {"path": output.name, "compression": output.codec}
                | (RFC_4180 if output.format == "csv" else {}),
            }
            for output in outputs
        },
        "trigger": "availableNow",
        "checkpointLocation": "checkpoint",
    }
    (root / "query.json").write_text(json.dumps(query))
    subprocess.run([binary, "run", str(root / "query.json")], check=True, timeout=600)


def read_file(path: Path, output: Output) -> pa.Table:
    if output.format == "parquet":
        return pyarrow.parquet.read_table(path)
    if output.format == "orc":
        return pyarrow.orc.read_table(path)
    deflated = output.codec == "deflate"
    data = zlib.decompress(path.read_bytes()) if deflated else pa.input_stream(path).read()
    if output.format == "text":
        return pa.table({"line": data.decode().splitlines()})
    if output.format == "json":
        # pyarrow reads a JSON date only by way of a timestamp.
        schema = output.schema
        schema = schema.set(schema.get_field_index("day"), pa.field("day", pa.timestamp("s")))
        options = pyarrow.json.ParseOptions(explicit_schema=schema)
        return pyarrow.json.read_json(pa.BufferReader(data), parse_options=options)
    return pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(column_names=output.columns),
        pyarrow.csv.ParseOptions(newlines_in_values=True),
        pyarrow.csv.ConvertOptions(column_types=output.schema, strings_can_be_null=True),
    )


def pyarrow_reader(folder: Path, output: Output) -> pa.Table:
    return pa.concat_tables(read_file(path, output) for path in folder.iterdir())


def spark_reader(folder: Path, output: Output) -> pa.Table:
    from pyspark.sql import SparkSession  # Only --spark needs it installed.

    builder = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false")
    spark = builder.config("spark.sql.session.timeZone", "UTC").getOrCreate()
    reader = spark.read.format(output.format)
    if output.format == "csv":
        reader = reader.options(multiLine=True, **RFC_4180)
    if output.format not in ("parquet", "orc"):
        reader = reader.schema(ddl(output.columns))
    return reader.load(str(folder)).toArrow()


def difference(expected: pa.Table, found: pa.Table) -> str | None:
    key = expected.column_names[0]
    wanted = expected.sort_by(key).to_pylist()
    got = found.cast(expected.schema).sort_by(key).to_pylist()
    if len(wanted) != len(got):
        return f"{len(got)} rows, not {len(wanted)}"
    for want, row in zip(wanted, got, strict=True):
        for name, value in want.items():
            if row[name] != value:
                return f"row {want[key]} has {name} = {row[name]!r}, not {value!r}"
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", required=True)
    parser.add_argument("--spark", action="store_true")
    args = parser.parse_args()
    readers = [pyarrow_reader, spark_reader] if args.spark else [pyarrow_reader]
    outputs = [
        Output(name, codec, columns)
        for name, (columns, codecs) in FORMATS.items()
        for codec in codecs
    ]
    rows, failed = sample(), 0
    with tempfile.TemporaryDirectory() as scratch:
        write(args.bin, Path(scratch), rows, outputs)
        for reader in readers:
            for output in outputs:
                found = reader(Path(scratch) / output.name, output)
                if fault := difference(rows.select(output.columns), found):
                    failed += 1
                    print(f"FAIL {reader.__name__} {output.name}: {fault}")
    print(f"{len(readers) * len(outputs) - failed} read back, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
