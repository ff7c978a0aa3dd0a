#!/usr/bin/env python3
"""Measure wasmill against DataFusion, against itself, and from a standing start.

Usage: targets.py PART DATA_FOLDER --bin WASMILL --module REFERENCE.wasm [--large FOLDER] [QUERY...]

The queries are those of compare.py, with a checkpoint for every batch. The two sides of a ratio are
run in turns, and each is the median of its runs. The parts are:

datafusion    The time of all of a stream's batches, against DataFusion's for the same aggregation
              of the same files as one batch, with no state to save; nine runs each. The last
              value that the stream wrote for each group must be DataFusion's.
cores         Rows a second on two cores against one; nine runs each.
tenfold       Rows a second and peak memory on the input in --large against the usual one, for the
              queries whose state a watermark bounds. Three runs each.
first-result  The time from starting `wasmill run`, on a new checkpoint and a file of 100 rows, to
              its first line of output. It is the median of 11 runs, after one that compiles the
              module.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import datafusion
import harness
import outputs
import pyarrow as pa
import pyarrow.parquet as pq
from harness import Json, Wasmill
from ratios import Ratio

CORES = 2
ROUNDS = 9
BATCH_SQL = {
    "campaigns": """
        SELECT date_bin(INTERVAL '10 seconds', ts) AS start, campaign, count(*) AS views
        FROM events JOIN ads USING (ad) WHERE kind = 'view' GROUP BY 1, 2""",
    "many-keys": """
        SELECT date_bin(INTERVAL '1 minute', ts) AS start, account, count(*) AS n, sum(amount) AS total
        FROM events GROUP BY 1, 2""",
}
#: What the stream wrote and what the batch gave, in one shape. In update mode a group's count is
#: written each time that it grows. In append mode the windows that are still open are not written.
COMPARED_SQL = {
    "campaigns": (
        "SELECT w['start'] AS start, campaign, max(views) AS views FROM stream GROUP BY 1, 2",
        "SELECT * FROM batch",
    ),
    "many-keys": (
        "SELECT w['start'] AS start, account, n, total FROM stream",
        """SELECT * FROM batch
        WHERE start + INTERVAL '1 minute' <= (SELECT max(ts) - INTERVAL '5 seconds' FROM events)""",
    ),
}
WINDOW = pa.struct(dict.fromkeys(["start", "end"], pa.timestamp("us", "UTC")))
STARTS = 11


def against_datafusion(name: str, data: Path, wasmill: Wasmill) -> Ratio:
    config = datafusion.SessionConfig().with_target_partitions(CORES)
    session = datafusion.SessionContext(config)
    session.register_parquet("events", data / "parquet")
    session.register_parquet("ads", data / "ads.parquet")
    query = harness.load_query(name, data)

    def as_batch() -> float:
        began = time.perf_counter()
        _kept_until_timed = session.sql(BATCH_SQL[name]).collect()
        return time.perf_counter() - began

    times = harness.in_turns(ROUNDS, lambda: wasmill.run(query).seconds, as_batch)
    ours, theirs = (statistics.median(seconds) * 1000 for seconds in times)

    written = wasmill.output(query, pa.schema({"w": WINDOW}))
    session.register_record_batches("stream", [written.to_batches()])
    session.register_record_batches("batch", [session.sql(BATCH_SQL[name]).collect()])
    found, expected = (session.sql(sql).to_arrow_table() for sql in COMPARED_SQL[name])
    difference = outputs.difference(found, expected.cast(found.schema))
    return Ratio(
        "Milliseconds, to DataFusion's", name, ours, theirs, at_most=2, difference=difference
    )


def against_one_core(name: str, data: Path, wasmill: Wasmill) -> Ratio:
    query = harness.load_query(name, data)

    def rate(cores: int) -> float:
        with harness.on_cores(cores):
            return wasmill.run(query).warm_rate(data)

    two, one = map(statistics.median, harness.in_turns(ROUNDS, lambda: rate(2), lambda: rate(1)))
    return Ratio("Rows/s on two cores, to one", name, two, one, at_least=1.7)


def tenfold(name: str, data: Path, large: Path, wasmill: Wasmill) -> Iterator[Ratio]:
    def figures(folder: Path) -> tuple[float, float]:
        run = wasmill.run(harness.load_query(name, folder))
        return run.warm_rate(folder), run.peak_mib

    runs = harness.in_turns(harness.REPEATS, lambda: figures(large), lambda: figures(data))
    longer, usual = ([statistics.median(run[i] for run in side) for i in (0, 1)] for side in runs)
    yield Ratio("Rows/s at ten times the input", name, longer[0], usual[0], at_least=0.8)
    yield Ratio("Peak MiB at ten times the input", name, longer[1], usual[1], at_most=1.2)


def first_result(name: str, data: Path, wasmill: Wasmill) -> Ratio:
    with tempfile.TemporaryDirectory() as scratch:
        small = Path(scratch)
        (small / "parquet").mkdir()
        rows = pq.read_table(min((data / "parquet").iterdir())).slice(0, 100)
        pq.write_table(rows, small / "parquet" / "0.parquet")
        query = harness.load_query(name, small)
        query["sink"] |= {"format": "console", "options": {"jsonLines": True}}
        times = [seconds_to_first_line(query, wasmill) for _ in range(1 + STARTS)]
    millis = statistics.median(times[1:]) * 1000
    return Ratio("Milliseconds to a first result, to 200", name, millis, 200, at_most=1)


def seconds_to_first_line(query: Json, wasmill: Wasmill) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        command = wasmill.command(query, Path(scratch))
        began = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        assert process.stdout is not None
        line = process.stdout.readline()
        seconds = time.perf_counter() - began
        _, messages = process.communicate()
    if process.returncode != 0 or not line:
        raise SystemExit(f"the query gave no result: {messages.decode()}")
    return seconds


def measure(args: argparse.Namespace) -> Iterator[Ratio]:
    data, wasmill = args.data.resolve(), Wasmill(args.bin, args.module)
    for name in args.queries or harness.query_names():
        query = harness.load_query(name, data)
        match args.part:
            case "datafusion" if name in BATCH_SQL:
                yield against_datafusion(name, data, wasmill)
            case "cores":
                yield against_one_core(name, data, wasmill)
            case "tenfold" if any("withWatermark" in step for step in query["steps"]):
                yield from tenfold(name, data, args.large.resolve(), wasmill)
            case "first-result" if "modules" in query:
                yield first_result(name, data, wasmill)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["datafusion", "cores", "tenfold", "first-result"])
    parser.add_argument("data", type=Path)
    parser.add_argument("queries", nargs="*", default=[])
    parser.add_argument("--bin", required=True)
    parser.add_argument("--module")
    parser.add_argument("--large", type=Path)
    args = parser.parse_intermixed_args()
    if args.part == "tenfold" and args.large is None:
        parser.error("tenfold needs --large, a folder with ten times the files")
    agreed = True
    with harness.on_cores(CORES):
        for ratio in measure(args):
            ratio.record()
            agreed &= ratio.difference is None
    return 0 if agreed else 1


if __name__ == "__main__":
    sys.exit(main())
