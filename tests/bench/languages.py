#!/usr/bin/env python3
"""Measure each language's rows a second and memory, and the same Python UDF on Spark.

Usage: languages.py WASMILL [LANGUAGE...]

It runs dist/reference-LANGUAGE.wasm. The rates are those of compare.py's queries user-scalar and
user-state. Spark gets the better of its two ways to call a Python UDF, with and without Arrow.
"""

import argparse
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import generate
import harness
import numpy as np
import pyarrow.parquet as pq
from scale import Run

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "conformance"))
import spark_query

LANGUAGES = ["rust", "c", "go", "python", "js"]
FILES = (harness.WARM_UP_BATCHES + 2) * harness.FILES_PER_BATCH
#: The stateful query, which Spark does not run, gets this much less input.
STATEFUL_DIVISOR = 5
QUARTERS = 4


def module_of(language: str) -> str:
    return str(HERE.parent.parent / "dist" / f"reference-{language}.wasm")


def write_events(data: Path, rows_per_file: int) -> Path:
    (data / "parquet").mkdir(parents=True)
    rng = np.random.default_rng(7)
    for index in range(FILES):
        path = data / "parquet" / f"{index:04}.parquet"
        pq.write_table(generate.events(rng, index).slice(0, rows_per_file), path)
        generate.stamp(path, index)
    return data


def rate(binary: str, language: str, name: str, data: Path) -> float:
    wasmill = harness.Wasmill(binary, module_of(language))
    return wasmill.run(harness.load_query(name, data)).warm_rate(data)


def spark_rates(data: Path) -> dict[str, float]:
    spark = spark_query.start_spark(os.cpu_count() or 1, memory="4g")
    rates = {}
    for way in ("pickle", "arrow"):
        spark.conf.set("spark.sql.execution.pythonUDF.arrow.enabled", way == "arrow")
        with tempfile.TemporaryDirectory() as scratch:
            frame = spark_query.build(spark, harness.load_query("user-scalar", data), Path())
            writer = frame.writeStream.format("noop").option("checkpointLocation", scratch)
            running = writer.trigger(availableNow=True).start()
            running.awaitTermination()
            rates[way] = harness.Run([dict(p) for p in running.recentProgress]).warm_rate(data)
    spark.stop()
    return rates


def memory_peaks(binary: str, language: str, batches: int) -> list[float]:
    """The most MiB of heap in each quarter of the batches, each of which passes 20 KB and state."""
    rows = "SELECT concat(value % 10, repeat('x', 1000)) AS value FROM ticks"
    stateful = {"function": "ref.running_total", "key": ["value"], "outputMode": "update"}
    query = {
        "modules": {"ref": module_of(language)},
        "sources": {"ticks": {"format": "rate-micro-batch", "options": {"rowsPerBatch": 20}}},
        "steps": [
            {"sql": rows},
            {"name": "passed", "map": {"function": "ref.fail_on", "params": {"value": ""}}},
            {"sql": "SELECT left(value, 1) AS value, 1 AS amount FROM passed"},
            {"transformWithState": stateful},
        ],
        "sink": {"format": "noop", "outputMode": "update"},
        "parallelism": 1,
    }
    peaks = [0.0] * QUARTERS
    # In memory if it can be, so that the time goes to functions rather than to syncing files.
    with tempfile.TemporaryDirectory(
        dir="/dev/shm" if Path("/dev/shm").is_dir() else None
    ) as scratch:
        run = Run(binary, Path(scratch), query)

        def sample(report: dict[str, Any]) -> bool:
            batch: int = report["batchId"]
            if batch % 10 == 0:
                status = Path(f"/proc/{run.process.pid}/status").read_text()
                quarter = batch * QUARTERS // batches
                heap = int(status.split("RssAnon:")[1].split()[0]) / 1024
                peaks[quarter] = max(peaks[quarter], heap)
            return batch + 1 == batches

        run.until(sample)
        run.stop()
    return peaks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("languages", nargs="*", default=LANGUAGES)
    parser.add_argument("--rows-per-file", type=int, default=generate.ROWS_PER_FILE // 2)
    parser.add_argument("--batches", type=int, default=20_000)
    parser.add_argument("--no-spark", action="store_true")
    args = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory() as scratch:
        large = write_events(Path(scratch, "large"), args.rows_per_file)
        small = write_events(Path(scratch, "small"), args.rows_per_file // STATEFUL_DIVISOR)
        for language in args.languages:
            scalar = rate(args.binary, language, "user-scalar", large)
            stateful = rate(args.binary, language, "user-state", small)
            print(
                f"{language:7} scalar {scalar:>12,.0f} rows/s  stateful {stateful:>12,.0f}",
                flush=True,
            )
        for way, scalar in ({} if args.no_spark else spark_rates(large)).items():
            print(
                f"{'spark':7} scalar {scalar:>12,.0f} rows/s  (a Python UDF, by {way})", flush=True
            )
    print(f"peak heap in MiB, for each quarter of {args.batches:,} batches")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        found = pool.map(lambda name: memory_peaks(args.binary, name, args.batches), args.languages)
        for language, peaks in zip(args.languages, found, strict=True):
            print(f"{language:7}", *(f"{peak:6.0f}" for peak in peaks), flush=True)


if __name__ == "__main__":
    main()
