"""What the comparisons share: their query files, running wasmill, and reading its progress."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq

QUERIES = Path(__file__).resolve().parent / "queries"
WARM_UP_BATCHES = 3
FILES_PER_BATCH = 2
REPEATS = 3

Json = dict[str, Any]
T = TypeVar("T")


def query_names() -> list[str]:
    return sorted(path.stem for path in QUERIES.iterdir())


def load_query(name: str, data: Path) -> Json:
    return locate(json.loads((QUERIES / f"{name}.json").read_text()), data)


def locate(query: Json, data: Path) -> Json:
    """Points a query's relative paths into `data`, and sets the size of its batches."""

    def placed(specs: Json, **options: int) -> Json:
        return {
            name: spec
            | {"options": spec["options"] | options | {"path": str(data / spec["options"]["path"])}}
            for name, spec in specs.items()
        }

    sources = placed(query["sources"], maxFilesPerTrigger=FILES_PER_BATCH)
    return query | {"sources": sources, "tables": placed(query.get("tables", {}))}


def peak_mib(pid: int) -> float:
    """The most memory that a process has had resident, or 0 if it has just ended."""
    _, found, rest = Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")
    return int(rest.split()[0]) / 1024 if found else 0


def _began(report: Json) -> float:
    return datetime.fromisoformat(report["timestamp"]).timestamp()


def _ended(report: Json) -> float:
    return _began(report) + report["durationMs"]["triggerExecution"] / 1000


@dataclass
class Run:
    """One run of a query, on Spark or on wasmill, by its progress reports."""

    reports: list[Json]
    peak_mib: float = 0

    def __post_init__(self) -> None:
        self.reports = [report for report in self.reports if "addBatch" in report["durationMs"]]

    @property
    def seconds(self) -> float:
        """From the start of the first batch to the commit of the last."""
        return _ended(self.reports[-1]) - _began(self.reports[0])

    @property
    def rows_written(self) -> int:
        return sum(report["sink"]["numOutputRows"] for report in self.reports)

    def warm_rate(self, data: Path) -> float:
        """Input rows a second after the warm-up, for the files that generate.py wrote to `data`."""
        skipped = WARM_UP_BATCHES * FILES_PER_BATCH
        files = sorted((data / "parquet").iterdir())[skipped:]
        if not files:
            raise SystemExit(f"the warm-up takes {skipped} files, and {data} has no more")
        rows = sum(pq.read_metadata(file).num_rows for file in files)
        return rows / (_ended(self.reports[-1]) - _ended(self.reports[WARM_UP_BATCHES - 1]))


@dataclass
class Wasmill:
    """Runs queries to the end of their input, with a checkpoint on the local disk."""

    binary: str
    module: str | None = None

    def command(self, query: Json, folder: Path) -> list[str]:
        query = query | {"name": "bench", "trigger": "availableNow"}
        if "modules" in query:
            if self.module is None:
                raise SystemExit("this query calls a function: give --module")
            query["modules"] = {"ref": str(Path(self.module).resolve())}
        file = folder / "query.json"
        file.write_text(json.dumps(query | {"checkpointLocation": "checkpoint"}))
        return [self.binary, "run", str(file)]

    def run(self, query: Json) -> Run:
        with tempfile.TemporaryDirectory() as scratch:
            return self._run_in(Path(scratch), query)

    def median_run(self, query: Json) -> Run:
        runs = [self.run(query) for _ in range(REPEATS)]
        return sorted(runs, key=lambda run: run.seconds)[REPEATS // 2]

    def output(self, query: Json, schema: pa.Schema) -> pa.Table:
        """Every row that the query writes, from a run of its own that is not timed."""
        mode = query["sink"]["outputMode"]
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            if mode == "append":
                sink: Json = {"format": "parquet", "options": {"path": "out"}}
                self._run_in(folder, query | {"sink": sink})
                return pq.read_table(folder / "out")
            # Files can only be appended to. JSON does not tell every type, so `schema` does.
            sink = {"format": "console", "outputMode": mode, "options": {"jsonLines": True}}
            self._run_in(folder, query | {"sink": sink})
            options = pyarrow.json.ParseOptions(explicit_schema=schema)
            return pyarrow.json.read_json(folder / "stdout", parse_options=options)

    def _run_in(self, folder: Path, query: Json) -> Run:
        progress, messages = folder / "progress.jsonl", folder / "stderr"
        command = [*self.command(query, folder), "--progress", str(progress)]
        peak = 0.0
        with (folder / "stdout").open("w") as stdout, messages.open("w") as stderr:
            process = subprocess.Popen(command, stdout=stdout, stderr=stderr)
            # The peak that `wait` reports would include this process's, from before the exec.
            while process.poll() is None:
                peak = max(peak, peak_mib(process.pid))
                time.sleep(0.01)
        if process.returncode != 0:
            raise SystemExit(messages.read_text() or f"wasmill ended with {process.returncode}")
        return Run([json.loads(line) for line in progress.read_text().splitlines()], peak)


def in_turns(rounds: int, *measures: Callable[[], T]) -> list[tuple[T, ...]]:
    """Each measure's results. Taking turns lets a shared machine's slow spells fall on all alike."""
    return list(zip(*([measure() for measure in measures] for _ in range(rounds)), strict=True))


@contextmanager
def on_cores(count: int) -> Iterator[None]:
    """Keeps this thread, and the threads and processes that it starts, to so many cores."""
    allowed = os.sched_getaffinity(0)
    if len(allowed) < count:
        raise SystemExit(f"this needs {count} cores, and there are {len(allowed)}")
    os.sched_setaffinity(0, sorted(allowed)[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)
