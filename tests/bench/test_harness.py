"""The parts of the benchmark that need neither Spark nor Flink. WASMILL names the binary."""

import os
import tempfile
import unittest
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import nexmark
import nexmark_events
import pyarrow as pa
import pyarrow.parquet as pq
from harness import Wasmill
from outputs import difference


def table(**columns: Any) -> pa.Table:
    return pa.table(columns)


class Outputs(unittest.TestCase):
    def test_order_and_rounding_do_not_matter(self) -> None:
        ours = table(x=[0.1 + 0.2, 0.3, None, float("nan")], k=["b", "a", None, "c"])
        theirs = table(x=[float("nan"), 0.1 + 0.2, 0.3, None], k=["c", "a", "b", None])
        self.assertIsNone(difference(ours, theirs))

    def test_the_way_a_value_is_stored_does_not_matter(self) -> None:
        time, price = datetime(2026, 3, 1, tzinfo=UTC), Decimal("1.250")
        ours = table(w=[{"start": time}], price=pa.array([price], pa.decimal128(24, 3)))
        theirs = table(w=pa.array([{"start": time}], pa.struct({"start": pa.timestamp("ns")})))
        self.assertIsNone(difference(ours, theirs.append_column("price", [[price]])))

    def test_all_else_does(self) -> None:
        pairs = {
            "a value": (table(k=[1, 2]), table(k=[1, 3])),
            "a count": (table(k=[1, 1, 2]), table(k=[1, 2, 2])),
            "a missing row": (table(k=[1]), table(k=[1, 2])),
            "the pairing": (table(k=[1, 2], v=["a", "b"]), table(k=[1, 2], v=["b", "a"])),
            "a float": (table(x=[1.0]), table(x=[1.00001])),
            "a null": (table(k=[1, None]), table(k=[1, 2])),
            "null for NaN": (table(x=[1.0, None]), table(x=[1.0, float("nan")])),
            "a fraction": (table(k=[1.5]), table(k=[1])),
            "a field": (table(w=[{"start": 1}]), table(w=[{"start": 2}])),
            "a name": (table(k=[1]), table(key=[1])),
            "no rows": (table(k=[]), table(k=[])),
        }
        for name, (ours, theirs) in pairs.items():
            with self.subTest(name):
                self.assertIsNotNone(difference(ours, theirs))


class Nexmark(unittest.TestCase):
    def setUp(self) -> None:
        self.data = Path(self.enterContext(tempfile.TemporaryDirectory()))
        nexmark_events.write(self.data, files=3, rows_per_file=2000)

    def test_the_events_have_their_proportions(self) -> None:
        counts = [pq.read_table(self.data / kind).num_rows for kind in ("person", "auction", "bid")]
        self.assertEqual(counts, [121, 3 * 121, 46 * 121])

    def test_every_query_gives_rows_and_drops_none_as_late(self) -> None:
        for name, query in nexmark.NEXMARK["queries"].items():
            with self.subTest(name):
                run = Wasmill(os.environ["WASMILL"]).run(nexmark.query_file(query, self.data))
                self.assertGreater(run.rows_written, 0)
                operators = [found for report in run.reports for found in report["stateOperators"]]
                self.assertFalse(any(found["numRowsDroppedByWatermark"] for found in operators))
