#!/usr/bin/env python3
"""Measure how cost follows the size of the state, the query's age and the number of files.

Usage: scale.py WASMILL [keys] [memory] [age] [files]
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

Json = dict[str, Any]


class Run:
    """A running query, and the progress that it has reported."""

    def __init__(self, binary: str, folder: Path, query: Json) -> None:
        file, progress = folder / "query.json", folder / "progress.jsonl"
        file.write_text(json.dumps(dict(query, checkpointLocation="checkpoint")))
        progress.write_text("")
        self.began = time.monotonic()
        command = [binary, "run", str(file), "--progress", str(progress)]
        self.process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        self.lines = progress.open()
        self.reports: list[Json] = []
        self.partial = ""

    def until(self, done: Callable[[Json], bool]) -> float:
        """Waits for such a report, and returns the seconds since the start."""
        while True:
            self.partial += self.lines.readline()
            if self.partial.endswith("\n"):
                self.reports.append(json.loads(self.partial))
                self.partial = ""
                if done(self.reports[-1]):
                    return time.monotonic() - self.began
            elif self.process.poll() is not None:
                sys.exit(self.process.communicate()[1])
            else:
                time.sleep(0.002)

    def stop(self) -> float:
        """Returns the peak resident memory in MiB."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        self.process.terminate()
        self.process.communicate()
        self.lines.close()
        return int(status.split("VmHWM:")[1].split()[0]) / 1024


def counts(keys: int, rows_per_batch: int) -> Json:
    """A count for each key. The multiplier is prime, so it scatters the rows over all keys."""
    sql = f"SELECT value * 104729 % {keys} AS k, count(*) AS n FROM ticks GROUP BY k"
    source = {"format": "rate-micro-batch", "options": {"rowsPerBatch": rows_per_batch}}
    sink = {"format": "noop", "outputMode": "update"}
    return {"sources": {"ticks": source}, "steps": [{"sql": sql}], "sink": sink}


def fill(binary: str, folder: Path, keys: int) -> tuple[float, float]:
    run = Run(binary, folder, counts(keys, min(keys, 1_000_000)))
    seconds = run.until(lambda report: report["stateOperators"][0]["numRowsTotal"] == keys)
    return seconds, run.stop()


def small_batch(binary: str, folder: Path, keys: int) -> float:
    folder.mkdir()
    fill(binary, folder, keys)
    run = Run(binary, folder, counts(keys, 1000))
    run.until(lambda _: len(run.reports) == 1200)
    run.stop()
    return statistics.mean(1e6 / report["processedRowsPerSecond"] for report in run.reports[200:])


def keys(binary: str, folder: Path) -> None:
    few, many = (small_batch(binary, folder / str(n), n) for n in (10_000, 10_000_000))
    print(f"1,000-row batch: {few:.2f} ms over 10,000 keys, {many:.2f} ms over 10 million", end="")
    print(f": {many / few:.2f}x")


def memory(binary: str, folder: Path) -> None:
    seconds, peak = fill(binary, folder, 50_000_000)
    print(f"50 million keys: {peak:,.0f} MiB at the peak, loaded in {seconds:.0f} s")


def age(binary: str, folder: Path) -> None:
    query = counts(100_000, 1000)
    for batches in (2_500, 5_000, 10_000, 20_000):
        run = Run(binary, folder, query)
        run.until(lambda report, batches=batches: report["batchId"] >= batches)  # type: ignore[misc]
        run.stop()
        files = (path for path in (folder / "checkpoint").rglob("*") if path.is_file())
        size = sum(path.stat().st_size for path in files) / 1024
        run = Run(binary, folder, query)
        restart = run.until(lambda _: True)
        run.stop()
        print(f"after {batches:,} batches: checkpoint {size:,.0f} KiB, restart {restart:.3f} s")


def files(binary: str, folder: Path) -> None:
    count, inbox = 1_000_000, folder / "in"
    inbox.mkdir()
    for index in range(count):
        name = inbox / f"events-{index:07}.txt"
        if index % 50_000 == 0:  # File systems limit the links to one file.
            name.write_text("x\n")
            original = name
        else:
            os.link(original, name)
    source = {"format": "text", "options": {"path": "in", "maxFilesPerTrigger": 50_000}}
    query = {"sources": {"lines": source}, "sink": {"format": "noop"}}
    run = Run(binary, folder, query)
    run.until(lambda _: sum(report["numInputRows"] for report in run.reports) == count)
    run.stop()

    def add(name: str) -> None:
        (folder / name).write_text("x\n")
        (folder / name).rename(inbox / name)

    add("first.txt")
    run = Run(binary, folder, query)
    started = run.until(lambda report: report["numInputRows"] == 1)
    add("second.txt")
    picked_up = run.until(lambda report: report["numInputRows"] == 1) - started
    print(
        f"1,000,000 files seen: {run.stop():.0f} MiB at the peak, restart {started:.1f} s", end=""
    )
    print(f", a new file read in {picked_up:.3f} s")


def main() -> None:
    parts = {part.__name__: part for part in (keys, memory, age, files)}
    for name in sys.argv[2:] or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](sys.argv[1], Path(folder))
        sys.stdout.flush()


if __name__ == "__main__":
    main()
