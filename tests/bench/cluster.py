#!/usr/bin/env python3
"""Measure what a cluster costs: for each batch, and for each row.

Usage: cluster.py DATA_FOLDER --bin WASMILL --module REFERENCE.wasm [QUERY...]

The driver and the workers are processes on this machine and share its cores, so this shows the
overhead and not the speed-up. The checkpoint is on the local disk.

The fixed cost is that of a keyed count over batches of 100 rows, on one process and on growing
numbers of workers. The cost of a row is the processor time of all processes together for a query
of compare.py on three workers, against one process, each the median of three runs.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import harness
import pyarrow.parquet as pq
from harness import Json, Run, Wasmill
from ratios import Ratio

SMALL_BATCHES = 300
WORKER_COUNTS = [0, 2, 3, 4, 8]


@dataclass
class Cost:
    run: Run
    driver_seconds: float
    all_seconds: float


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


@contextmanager
def workers(binary: str, count: int, data: Path) -> Iterator[None]:
    """Has every `wasmill run` in the block use so many workers, or none."""
    os.environ["WASMILL_CLUSTER_TOKEN"] = "benchmark"
    command = [binary, "worker", "--listen", "127.0.0.1:0"]
    command += ["--allow-path", str(data), "--allow-path", tempfile.gettempdir()]
    with ExitStack() as stack:
        addresses = []
        for _ in range(count):
            process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
            stack.enter_context(process)
            stack.callback(process.kill)
            assert process.stderr is not None
            addresses.append(process.stderr.readline().removeprefix("listening on ").strip())
        if addresses:
            os.environ["WASMILL_WORKERS"] = ",".join(addresses)
            stack.callback(os.environ.pop, "WASMILL_WORKERS")
        yield


def cost(wasmill: Wasmill, query: Json, count: int, data: Path) -> Cost:
    # A child's time is counted once it has been waited for, which tells the driver's apart.
    before = children_seconds()
    with workers(wasmill.binary, count, data):
        run = wasmill.run(query)
        driver = children_seconds() - before
    return Cost(run, driver, children_seconds() - before)


def fixed_costs(wasmill: Wasmill) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for batch in range(SMALL_BATCHES):
            rows = [json.dumps({"k": key}) for key in range(100)]
            (folder / f"{batch}.json").write_text("\n".join(rows))
        options = {"path": scratch, "maxFilesPerTrigger": 1}
        query = {
            "sources": {"rows": {"format": "json", "schema": "k BIGINT", "options": options}},
            "steps": [{"sql": "SELECT k, count(*) FROM rows GROUP BY k"}],
            "sink": {"format": "noop", "outputMode": "update"},
        }
        print("| Workers | A batch, ms | The driver's processor time, ms | Everyone's, ms |")
        print("|--:|--:|--:|--:|")
        for count in WORKER_COUNTS:
            found = cost(wasmill, query, count, folder)
            times = found.run.seconds, found.driver_seconds, found.all_seconds
            cells = [f"{seconds * 1000 / SMALL_BATCHES:.1f}" for seconds in times]
            print(f"| {count or 'none'} | {' | '.join(cells)} |", flush=True)


def row_cost(name: str, data: Path, wasmill: Wasmill) -> Ratio:
    query = harness.load_query(name, data)
    rows = sum(pq.read_metadata(file).num_rows for file in (data / "parquet").iterdir())
    costs = [
        [cost(wasmill, query, count, data) for _ in range(harness.REPEATS)] for count in [3, 0]
    ]
    nanos = [statistics.median(one.all_seconds for one in runs) * 1e9 / rows for runs in costs]
    written = {one.run.rows_written for runs in costs for one in runs}
    difference = None if len(written) == 1 else "the numbers of rows differ"
    what = "CPU ns a row on three workers, to one process"
    return Ratio(what, name, nanos[0], nanos[1], at_most=2, difference=difference)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("queries", nargs="*", default=["many-keys"])
    parser.add_argument("--bin", required=True)
    parser.add_argument("--module")
    args = parser.parse_intermixed_args()
    wasmill = Wasmill(args.bin, args.module)
    fixed_costs(wasmill)
    ratios = [row_cost(name, args.data.resolve(), wasmill) for name in args.queries]
    for ratio in ratios:
        ratio.record()
    return 0 if all(ratio.difference is None for ratio in ratios) else 1


if __name__ == "__main__":
    sys.exit(main())
