#!/usr/bin/env python3
"""Check Delta tables in both directions against the Python deltalake package.

Usage: delta_tables.py --bin PATH
"""

import argparse
import json
import subprocess
import tempfile
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet
from deltalake import DeltaTable, QueryBuilder, write_deltalake

Row = dict[str, Any]

TEXTS = ["a/b", "50% off", "%2F", "a=b:c?#+", "é ✓", "it's", "..", None]
NOON = datetime(2026, 3, 1, 12, 0, 0, 123456)
COLUMNS: dict[str, tuple[pa.DataType, list[Any]]] = {
    "id": (pa.int64(), list(range(8))),
    "flag": (pa.bool_(), [True, False, None]),
    "tiny": (pa.int8(), [-128, 127, None]),
    "small": (pa.int16(), [-32768, None, 5]),
    "n": (pa.int32(), [None, -(2**31), 7]),
    "f": (pa.float32(), [0.5, -1e10, None]),
    "x": (pa.float64(), [1e-300, 2.5, None]),
    "s": (pa.string(), TEXTS),
    "day": (pa.date32(), [date(1500, 1, 1), date(2026, 3, 1), None]),
    "at": (
        pa.timestamp("us", "UTC"),
        [NOON.replace(tzinfo=UTC), None, datetime(1969, 1, 1, tzinfo=UTC)],
    ),
    "local": (pa.timestamp("us"), [NOON, datetime(2000, 1, 1), None]),
    "price": (pa.decimal128(9, 2), [Decimal("1.50"), None, Decimal("0.00")]),
    "huge": (pa.decimal128(38, 4), [Decimal("-" + "9" * 34 + ".0001"), Decimal("0.0001"), None]),
    "bytes": (pa.binary(), [b"\x00\xff", b"", None]),
    "items": (pa.list_(pa.struct([("qty", pa.int32())])), [[{"qty": 1}, None], [], None]),
    "tags": (pa.map_(pa.string(), pa.int32()), [[("a", 1), ("b", None)], None]),
    "place": (
        pa.struct([("city", pa.string()), ("zip", pa.int32())]),
        [{"city": "Oslo", "zip": None}, None],
    ),
}
SAMPLE = pa.table(
    {
        name: pa.array([own[i % len(own)] for i in range(8)], kind)
        for name, (kind, own) in COLUMNS.items()
    }
)
PARTITIONINGS = [[], ["s"], ["flag", "tiny", "day"], ["at", "local"], ["price", "f"]]


@dataclass
class Folder:
    binary: str
    path: Path

    def table(self) -> DeltaTable:
        return DeltaTable(self.path / "table")

    def run(self, source: Row, sink: Row, checkpoint: str) -> subprocess.CompletedProcess[str]:
        query = {"sources": {"s": source}, "sink": sink, "trigger": "availableNow"}
        (self.path / "query.json").write_text(
            json.dumps({**query, "checkpointLocation": checkpoint})
        )
        command = [self.binary, "run", str(self.path / "query.json")]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    def try_write(self, rows: pa.Table, fields: Row) -> subprocess.CompletedProcess[str]:
        """Has wasmill put the rows into the table."""
        (self.path / "in").mkdir(exist_ok=True)
        pyarrow.parquet.write_table(
            rows, self.path / f"in/{len(list((self.path / 'in').iterdir()))}.parquet"
        )
        sink = {
            "format": "delta",
            **fields,
            "options": {"path": "table", **fields.get("options", {})},
        }
        source = {"format": "parquet", "options": {"path": "in", "schemaEvolutionMode": "none"}}
        return self.run(source, sink, "writing")

    def write(self, rows: pa.Table, fields: Row) -> None:
        done = self.try_write(rows, fields)
        assert done.returncode == 0, done.stderr

    def stream(self, name: str, options: Row) -> list[Row]:
        """The rows that wasmill's stream of this name has not given before."""
        before = set((self.path / name).glob("*.parquet"))
        source = {"format": "delta", "options": {"path": "table", **options}}
        done = self.run(
            source, {"format": "parquet", "options": {"path": name}}, f"{name}-checkpoint"
        )
        assert done.returncode == 0, done.stderr
        new = set((self.path / name).glob("*.parquet")) - before
        return [row for file in new for row in pyarrow.parquet.read_table(file).to_pylist()]

    def select(self, condition: str = "true") -> list[Row]:
        answer = (
            QueryBuilder().register("t", self.table()).execute(f"SELECT * FROM t WHERE {condition}")
        )
        return pa.table(answer.read_all()).to_pylist()

    def changes(self, version: int) -> list[Row]:
        return without_time(
            pa.table(self.table().load_cdf(starting_version=version).read_all()).to_pylist()
        )


def without_time(changes: list[Row]) -> list[Row]:
    return [
        {name: value for name, value in row.items() if name != "_commit_timestamp"}
        for row in changes
    ]


def same(found: list[Row], expected: list[Row]) -> None:
    def order(row: Row) -> str:
        return str([row.get(name) for name in ["id", "_commit_version", "_change_type", "s"]])

    assert len(found) == len(expected), f"\n{found}\n{expected}"
    for own, wanted in zip(sorted(found, key=order), sorted(expected, key=order), strict=True):
        assert own == wanted, f"\n{own}\n{wanted}"


def pairs(*rows: tuple[int, str]) -> pa.Table:
    return pa.table({"id": [n for n, _ in rows], "s": [s for _, s in rows]})


def they_read_every_type(folder: Folder, partitions: list[str]) -> None:
    fields = {
        "partitionBy": partitions,
        "options": {"delta.checkpointInterval": 2, "maxRecordsPerFile": 1},
    }
    for part in [SAMPLE.slice(0, 3), SAMPLE.slice(3, 3), SAMPLE.slice(6)]:
        folder.write(part, fields)
    # From here on the first rows are known only through our checkpoint.
    for version in range(2):
        (folder.path / f"table/_delta_log/{version:020}.json").unlink()
    rows = SAMPLE.to_pylist()
    same(folder.table().to_pyarrow_table().to_pylist(), rows)
    # These skip files by our statistics.
    for column, literal, value in [
        ("s", "'é ✓'", "é ✓"),
        ("n", "7", 7),
        ("day", "'1500-01-01'", date(1500, 1, 1)),
        ("at", f"'{NOON.isoformat()}Z'", NOON.replace(tzinfo=UTC)),
        ("local", f"'{NOON.isoformat()}'", NOON),
        ("price", "1.50", Decimal("1.50")),
    ]:
        same(
            folder.select(f'"{column}" = {literal}'), [row for row in rows if row[column] == value]
        )


def we_read_every_type(folder: Folder, partitions: list[str]) -> None:
    write_deltalake(folder.path / "table", SAMPLE.slice(0, 5), partition_by=partitions)
    folder.table().create_checkpoint()
    same(folder.stream("out", {}), SAMPLE.slice(0, 5).to_pylist())
    write_deltalake(folder.path / "table", SAMPLE.slice(5), mode="append")
    same(folder.stream("out", {}), SAMPLE.slice(5).to_pylist())
    # Our upsert must find each row by their statistics, and remove their files by their spelling.
    folder.write(SAMPLE, {"keys": ["id"]})
    same(folder.table().to_pyarrow_table().to_pylist(), SAMPLE.to_pylist())


def their_changes_stream_into_us(folder: Folder, partitions: list[str]) -> None:
    path, feed = folder.path / "table", {"delta.enableChangeDataFeed": "true"}
    write_deltalake(
        path, pairs((1, "a"), (2, "a"), (3, "b")), partition_by=partitions, configuration=feed
    )
    assert len(folder.stream("out", {})) == 3
    write_deltalake(path, pairs((4, "a")), mode="append")
    assert folder.table().optimize.compact()["numFilesRemoved"] == 2
    same(folder.stream("out", {}), [{"id": 4, "s": "a"}])

    folder.table().delete("s = 'b'")
    folder.table().delete("id = 1")
    folder.table().update({"s": "'c'"}, predicate="id = 2")
    merge = folder.table().merge(
        pairs((4, "d"), (5, "e")), "t.id = s.id", source_alias="s", target_alias="t"
    )
    merge.when_matched_update_all().when_not_matched_insert_all().execute()
    folder.table().create_checkpoint()
    write_deltalake(path, pairs((6, "f")), mode="append")
    same(folder.stream("out", {"skipChangeCommits": True}), [{"id": 6, "s": "f"}])
    same(folder.stream("whole", {}), folder.select())
    write_deltalake(path, pairs((7, "g")), mode="overwrite")
    ours = folder.stream(
        "feed", {"readChangeFeed": True, "startingVersion": 0, "maxFilesPerTrigger": 2}
    )
    assert {row["_change_type"] for row in ours} == {
        "insert",
        "delete",
        "update_preimage",
        "update_postimage",
    }
    same(without_time(ours), folder.changes(0))


def they_read_our_upserts(folder: Folder, partitions: list[str]) -> None:
    fields = {
        "keys": ["id"],
        "sequenceBy": "seq",
        "deleteWhen": "s = 'gone'",
        "exceptColumns": ["seq"],
        "partitionBy": partitions,
        "options": {"delta.enableChangeDataFeed": True},
    }

    def change(seq: int, *rows: tuple[int, str]) -> None:
        folder.write(pairs(*rows).append_column("seq", pa.array([seq] * len(rows))), fields)

    change(1, (1, "a"), (2, "a"), (3, "a"))
    change(3, (1, "b"), (2, "gone"), (4, "c"))
    folder.table().vacuum(
        retention_hours=0, enforce_retention_duration=False, dry_run=False, full=False
    )
    kinds = [
        (1, "a", "update_preimage"),
        (1, "b", "update_postimage"),
        (2, "a", "delete"),
        (4, "c", "insert"),
    ]
    same(
        folder.changes(2),
        [{"id": n, "s": s, "_change_type": c, "_commit_version": 2} for n, s, c in kinds],
    )
    folder.table().vacuum(
        retention_hours=0, enforce_retention_duration=False, dry_run=False, full=True
    )
    folder.table().create_checkpoint()
    change(2, (2, "late"), (3, "d"))
    same(folder.select(), pairs((1, "b"), (3, "d"), (4, "c")).to_pylist())


def their_constraint_holds_for_us(folder: Folder, partitions: list[str]) -> None:
    write_deltalake(folder.path / "table", pairs((1, "a")), partition_by=partitions)
    folder.table().alter.add_constraint({"positive": "id > 0 AND s IN ('a', 'b')"})
    folder.write(pairs((2, "b")), {})
    refused = folder.try_write(pairs((-1, "a")), {})
    assert refused.returncode == 1 and "constraint `positive`" in refused.stderr, refused.stderr
    same(folder.select(), pairs((1, "a"), (2, "b")).to_pylist())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", required=True)
    binary = parser.parse_args().bin
    for check, partitionings in [
        (they_read_every_type, PARTITIONINGS),
        (we_read_every_type, PARTITIONINGS),
        (their_changes_stream_into_us, PARTITIONINGS[:2]),
        (they_read_our_upserts, PARTITIONINGS[:2]),
        (their_constraint_holds_for_us, PARTITIONINGS[:1]),
    ]:
        for partitions in partitionings:
            print(check.__name__, partitions, flush=True)
            with tempfile.TemporaryDirectory() as folder:
                check(Folder(binary, Path(folder)), partitions)


if __name__ == "__main__":
    main()
