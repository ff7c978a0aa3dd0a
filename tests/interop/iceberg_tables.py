#!/usr/bin/env python3
"""Check wasmill's Iceberg tables against pyiceberg, both ways, on one SQLite catalog file.

Usage: iceberg_tables.py --bin PATH
"""

import argparse
import json
import random
import subprocess
import tempfile
import uuid
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.conversions import from_bytes
from pyiceberg.expressions import EqualTo, IsNaN, IsNull
from pyiceberg.expressions.literals import literal
from pyiceberg.table import Table
from pyiceberg.transforms import BucketTransform, DayTransform
from pyiceberg.types import DoubleType, IntegerType, LongType, StringType

Row = dict[str, Any]
RANDOM = random.Random(9)
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def instant() -> datetime:
    return EPOCH + timedelta(microseconds=RANDOM.randrange(-(10**15), 2 * 10**15))


def text() -> str:
    return "".join(RANDOM.choices("aZ /=%é漢🙂", k=RANDOM.choice([0, 3, 90])))


COLUMNS: dict[str, tuple[pa.DataType, Callable[[], Any]]] = {
    "flag": (pa.bool_(), lambda: RANDOM.random() < 0.5),
    "n": (pa.int32(), lambda: RANDOM.randrange(-(2**30), 2**30)),
    "big": (pa.int64(), lambda: RANDOM.randrange(-(2**62), 2**62)),
    "f": (pa.float32(), lambda: RANDOM.randrange(-999, 999) / 4),
    # pyiceberg reads a manifest's doubles in single precision.
    "x": (pa.float64(), lambda: RANDOM.randrange(-(2**23), 2**23) * 2.0**60),
    "price": (pa.decimal128(9, 2), lambda: Decimal(RANDOM.randrange(-(10**8), 10**8)) / 100),
    "sum": (pa.decimal128(18, 0), lambda: Decimal(RANDOM.randrange(-(10**17), 10**17))),
    "huge": (pa.decimal128(38, 0), lambda: Decimal(RANDOM.randrange(-(10**37), 10**37))),
    "s": (pa.string(), text),
    "raw": (pa.binary(), lambda: RANDOM.randbytes(RANDOM.choice([0, 5, 90]))),
    "day": (pa.date32(), lambda: date(1970, 1, 1) + timedelta(RANDOM.randrange(-9999, 30000))),
    "ts": (pa.timestamp("us", "UTC"), instant),
    "local": (pa.timestamp("us"), lambda: instant().replace(tzinfo=None)),
    "items": (pa.list_(pa.string()), lambda: [text(), None][: RANDOM.randrange(3)]),
    "pairs": (pa.map_(pa.string(), pa.int64()), lambda: [("a", 1), ("b", None)]),
    "user": (pa.struct({"home town": pa.string()}), lambda: {"home town": RANDOM.choice("xy")}),
}
SCHEMA = pa.schema({"id": pa.int64()} | {name: kind for name, (kind, _) in COLUMNS.items()})
SIMPLE = [name for name, (kind, _) in COLUMNS.items() if not pa.types.is_nested(kind)]


def make_rows(ids: range) -> list[Row]:
    return [
        {"id": id}
        | {name: make() if RANDOM.random() < 0.85 else None for name, (_, make) in COLUMNS.items()}
        for id in ids
    ]


def expect(found: Any, expected: Any, what: str) -> None:
    if found != expected:
        raise SystemExit(f"{what}:\nfound    {found!r:.2000}\nexpected {expected!r:.2000}")


def by_id(table: pa.Table) -> list[Row]:
    return sorted(table.to_pylist(), key=lambda row: row["id"])


class Lake:
    def __init__(self, binary: str, folder: Path) -> None:
        self.binary, self.folder = binary, folder
        self.uri = f"sqlite:///{folder}/catalog.db"

    def catalog(self) -> SqlCatalog:
        return SqlCatalog("default", uri=self.uri, warehouse=f"file://{self.folder}")

    def create(self, name: str, schema: pa.Schema, **properties: str) -> Table:
        self.catalog().create_namespace_if_not_exists("py")
        return self.catalog().create_table(name, schema, properties=properties)

    def run(self, name: str, query: Row) -> None:
        path = self.folder / f"{name}.json"
        query |= {"trigger": "availableNow", "checkpointLocation": f"checkpoint-{name}"}
        path.write_text(json.dumps(query))
        done = subprocess.run(
            [self.binary, "run", path], capture_output=True, text=True, check=False
        )
        expect(done.returncode, 0, done.stderr)

    def write(self, name: str, batches: list[pa.Table], sql: str = "", **sink: Any) -> Table:
        folder = self.folder / f"in-{name}"
        folder.mkdir(exist_ok=True)
        for batch in batches:
            pq.write_table(batch, folder / f"{uuid.uuid4()}.parquet")
        source = {"path": str(folder), "maxFilesPerTrigger": 1}
        options = {"uri": self.uri, "table": name} | sink.pop("options", {})
        query = {
            "sources": {"rows": {"format": "parquet", "options": source}},
            "steps": [{"sql": sql or "SELECT * EXCEPT (_rescued_data) FROM rows"}],
            "sink": {"format": "iceberg", "options": options} | sink,
        }
        self.run(f"write-{name}", query)
        return self.catalog().load_table(name)

    def stream(self, name: str, sql: str = "SELECT * FROM rows") -> list[Row]:
        """The rows that are new since the last call."""
        folder = self.folder / f"out-{name}"
        before = set(folder.glob("*.parquet"))
        source = {"format": "iceberg", "options": {"uri": self.uri, "table": name}}
        sink = {"format": "parquet", "options": {"path": str(folder)}}
        self.run(
            f"read-{name}", {"sources": {"rows": source}, "steps": [{"sql": sql}], "sink": sink}
        )
        new = set(folder.glob("*.parquet")) - before
        return by_id(pa.concat_tables(pq.read_table(file) for file in new))


def stored(value: Any) -> Any:
    """A value as Iceberg holds it: dates and times are numbers."""
    if isinstance(value, datetime):
        return (value.replace(tzinfo=UTC) - EPOCH) // timedelta(microseconds=1)
    return (value - EPOCH.date()).days if isinstance(value, date) else value


def check_manifests(table: Table) -> None:
    """Each file's partition, counts and bounds agree with its rows."""
    schema = table.schema()
    for task in table.scan().plan_files():
        entry = task.file
        rows = pq.read_table(entry.file_path.removeprefix("file://")).flatten()
        expect(entry.record_count, rows.num_rows, "rows")
        for position, key in enumerate(table.spec().fields):
            transform = key.transform.transform(schema.find_type(key.source_id))
            values = rows[schema.find_column_name(key.source_id)].to_pylist()
            expect({entry.partition[position]}, {transform(stored(v)) for v in values}, key.name)
        for field in map(schema.find_field, SIMPLE):
            id, column = field.field_id, rows[field.name]
            expect(entry.null_value_counts[id], column.null_count, f"nulls of {field.name}")
            if values := [stored(value) for value in column.drop_null().to_pylist()]:
                low = from_bytes(field.field_type, entry.lower_bounds[id])
                high = from_bytes(field.field_type, entry.upper_bounds[id])
                # Long values have shorter bounds around them.
                if field.name in ("s", "raw"):
                    low, high = max(low, min(values)), min(high, max(values))
                expect((low, high), (min(values), max(values)), f"bounds of {field.name}")


def pyiceberg_reads_every_type_and_partitioning(lake: Lake) -> None:
    partitionings = [
        [],
        [*SIMPLE, "user.home town"],
        ["years(local)", "months(day)", "days(ts)", "truncate(2, s)", "truncate(1000, price)"],
        ["hours(ts)", "truncate(7, n)", "truncate(1, raw)"],
        [f"bucket(16, {name})" for name in SIMPLE if name not in ("flag", "f", "x")],
    ]
    for number, partitioning in enumerate(partitionings):
        rows = make_rows(range(24 if partitioning else 3000))
        batches = [pa.Table.from_pylist(rows[start::3], SCHEMA) for start in range(3)]
        options = {"table-property.commit.manifest.min-count-to-merge": 2}
        table = lake.write(f"ours.t{number}", batches, partitionBy=partitioning, options=options)
        expect(by_id(table.scan().to_arrow()), rows, f"rows by {partitioning}")
        check_manifests(table)
        wanted = next(row for row in rows if row["n"] is not None)
        found = table.scan(row_filter=EqualTo("n", literal(wanted["n"]))).to_arrow()
        expect(by_id(found), [wanted], "a filtered scan")
    expect(lake.catalog().list_namespaces(), [("ours",)], "namespaces")


def nans_and_nulls_are_not_skipped(lake: Lake) -> None:
    rows = pa.table({"id": [1, 2, 3], "x": [1.0, float("nan"), None]})
    table = lake.write("ours.nans", [rows])
    for condition, ids in [(IsNaN("x"), [2]), (IsNull("x"), [3])]:
        expect(table.scan(row_filter=condition).to_arrow()["id"].to_pylist(), ids, str(condition))


def both_write_to_one_table(lake: Lake) -> None:
    totals = {"sql": "SELECT id, count(*) AS n FROM rows GROUP BY id", "outputMode": "complete"}
    table = lake.write("ours.totals", [pa.table({"id": [1, 1, 2]})], **totals)
    table.append(pa.table({"id": [9], "n": [9]}))
    expect(table.scan().count(), 3, "rows after pyiceberg's append")
    table = lake.write("ours.totals", [pa.table({"id": [2]})], **totals)
    expect(by_id(table.scan().to_arrow()), [{"id": 1, "n": 2}, {"id": 2, "n": 2}], "totals")


def every_type_streams_in(lake: Lake) -> None:
    for version in "12":
        name = f"py.v{version}"
        table = lake.create(name, SCHEMA, **{"format-version": version})
        rows = make_rows(range(40))
        table.append(pa.Table.from_pylist(rows[:20], SCHEMA))
        expect(lake.stream(name), rows[:20], "the first snapshot")
        with table.update_spec() as spec:
            spec.add_field("ts", DayTransform()).add_field("s", BucketTransform(4))
            spec.add_identity("price").add_identity("user.home town")
        table.append(pa.Table.from_pylist(rows[20:], SCHEMA))
        expect(lake.stream(name), rows[20:], "a partitioned snapshot")


def uuids_and_fixed_bytes_go_both_ways(lake: Lake) -> None:
    schema = pa.schema({"id": pa.int64(), "token": pa.uuid(), "code": pa.binary(3)})
    token = uuid.UUID(int=RANDOM.getrandbits(128))
    row = {"id": 1, "token": token, "code": b"abc"}
    lake.create("py.fixed", schema).append(
        pa.Table.from_pylist([row | {"token": token.bytes}], schema)
    )
    plain = row | {"token": str(token)}
    expect(lake.stream("py.fixed"), [plain], "a UUID as text")
    table = lake.write("py.fixed", [pa.Table.from_pylist([plain])])
    expect(by_id(table.scan().to_arrow()), [row, row], "a UUID from text")


def nested_columns_are_followed_by_id(lake: Lake) -> None:
    point = pa.struct({"a": pa.int32(), "b": pa.int32(), "c": pa.float32()})
    schema = pa.schema({"id": pa.int32(), "at": point, "path": pa.list_(point)})
    table = lake.create("py.evolved", schema)
    old = {"a": 1, "b": 2, "c": 0.5}
    table.append(pa.Table.from_pylist([{"id": 1, "at": old, "path": [old]}], schema))
    for place in [("at",), ("path", "element")]:
        table.update_schema().delete_column((*place, "a")).commit()
        table.update_schema().add_column((*place, "a"), IntegerType()).commit()
        table.update_schema().rename_column((*place, "b"), "renamed").commit()
        table.update_schema().update_column((*place, "c"), DoubleType()).commit()
    table.update_schema().update_column("id", LongType()).add_column("new", StringType()).commit()
    new = {"renamed": 2, "c": 0.5, "a": None}
    expect(lake.stream("py.evolved"), [{"id": 1, "at": new, "path": [new], "new": None}], "rows")


def a_large_imported_file_is_read_once_by_its_name_mapping(lake: Lake) -> None:
    count = 400
    noise = [RANDOM.randbytes(100_000) for _ in range(count)]
    rows = pa.table({"id": range(count), "noise": noise, "at": [{"old": 7}] * count})
    file = lake.folder / "imported.parquet"
    pq.write_table(rows, file, row_group_size=30)
    table = lake.create("py.imported", rows.schema)
    table.add_files([f"file://{file}"])
    table.update_schema().rename_column("at.old", "new").commit()
    expected = [{"id": id, "new": 7} for id in range(count)]
    expect(lake.stream("py.imported", "SELECT id, at.new FROM rows"), expected, "rows")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", required=True)
    binary = parser.parse_args().bin
    for check in [
        pyiceberg_reads_every_type_and_partitioning,
        nans_and_nulls_are_not_skipped,
        both_write_to_one_table,
        every_type_streams_in,
        uuids_and_fixed_bytes_go_both_ways,
        nested_columns_are_followed_by_id,
        a_large_imported_file_is_read_once_by_its_name_mapping,
    ]:
        with tempfile.TemporaryDirectory() as folder:
            check(Lake(binary, Path(folder)))
        print("ok", check.__name__)


if __name__ == "__main__":
    main()
