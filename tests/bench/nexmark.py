#!/usr/bin/env python3
"""Run Nexmark's queries on Flink and on wasmill, and compare rates and output.

Usage: nexmark.py DATA_FOLDER --bin WASMILL [--cores N] [QUERY...]

The queries are in nexmark.toml, and nexmark_events.py writes the input. Both engines get the same
cores and files, read only the streams and columns that a query uses, and discard their output
while they are timed. A rate is the events of all three kinds, over the time from the first read
to the last checkpoint, so start-up and planning count against neither.

Flink has a new JVM for each query. A first run warms it up and keeps its output, and the better of
the next two counts. It is set up for throughput: state on the heap, reuse of objects, the parallel
collector, and an exactly-once checkpoint on local disk every ten seconds. Mini-batches are off,
since no query has an updating aggregate. wasmill checkpoints every batch, and its figure is the
median of three runs.

wasmill's output, from one more run, must have the same rows as Flink's. Only Flink closes the last
windows at the end of its input, so the rows of the generator's closing round are left out.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import tomllib
from importlib import resources
from pathlib import Path

import harness
import outputs
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from harness import Json, Wasmill
from nexmark_events import CLOSING
from ratios import Ratio

HERE = Path(__file__).resolve().parent
NEXMARK = tomllib.loads((HERE / "nexmark.toml").read_text())
DELAY_SECONDS = 4
TIMED_FLINK_RUNS = 2
CONNECTORS = [
    "org.apache.flink:flink-sql-parquet:2.3.0",
    "org.apache.hadoop:hadoop-client-runtime:3.4.2",
]
JAVA_OPTIONS = ["-Xms4g", "-Xmx8g", "-XX:+UseParallelGC", "-Duser.timezone=UTC"]
FLINK_SETTINGS = {
    "execution.runtime-mode": "streaming",
    "execution.checkpointing.interval": "10 s",
    "execution.checkpointing.mode": "EXACTLY_ONCE",
    "state.backend.type": "hashmap",
    "pipeline.object-reuse": "true",
    "restart-strategy.type": "none",
    "taskmanager.memory.managed.size": "1g",
    "taskmanager.memory.network.min": "256m",
    "taskmanager.memory.network.max": "256m",
    "jobmanager.bind-host": "127.0.0.1",
    "taskmanager.bind-host": "127.0.0.1",
    "rest.bind-address": "127.0.0.1",
    "rest.bind-port": "0",
}


def views(query: Json, engine: str) -> dict[str, str]:
    return query.get(engine) or {"answer": query["sql"]}


def query_file(query: Json, data: Path) -> Json:
    sources: Json = {}
    steps: list[Json] = []
    watermark = {"column": "ts", "delay": f"{DELAY_SECONDS} seconds"}
    for stream in query["reads"]:
        source, schema = f"{stream}_files", NEXMARK["streams"][stream]
        sources[source] = {"format": "parquet", "schema": schema, "options": {"path": stream}}
        steps.append({"name": stream, "from": source, "withWatermark": watermark})
    steps += [{"name": name, "sql": sql} for name, sql in views(query, "wasmill").items()]
    sink = {"format": "noop", "outputMode": "append"}
    file = {"sources": sources, "tables": query.get("tables", {}), "steps": steps, "sink": sink}
    return harness.locate(file, data)


def flink_script(query: Json, data: Path, sink: str) -> str:
    statements = ["CREATE TEMPORARY FUNCTION labels AS 'Labels'"]
    for stream in query["reads"]:
        columns = NEXMARK["streams"][stream].replace("TIMESTAMP", "TIMESTAMP(3)")
        watermark = f"WATERMARK FOR ts AS ts - INTERVAL '{DELAY_SECONDS}' SECOND"
        options = f"'connector' = 'ordered-parquet', 'path' = '{data / stream}'"
        statements.append(f"CREATE TABLE {stream} ({columns}, {watermark}) WITH ({options})")
    statements += [f"CREATE VIEW {name} AS {sql}" for name, sql in views(query, "flink").items()]
    return ";\n".join([*statements, f"CREATE TABLE sink WITH ({sink}) AS SELECT * FROM answer"])


def compile_jobs(classes: Path) -> str:
    """Returns the class path that runs them."""
    fetch = HERE.parent / "kafka" / "fetch.sh"
    folders = [subprocess.check_output([fetch, name], text=True).strip() for name in CONNECTORS]
    jars = ":".join(f"{folder}/*" for folder in [resources.files("pyflink") / "lib", *folders])
    sources = sorted((HERE / "flink").glob("*.java"))
    subprocess.run(["javac", "-proc:none", "-cp", jars, "-d", classes, *sources], check=True)
    services = classes / "META-INF" / "services"
    services.mkdir(parents=True)
    (services / "org.apache.flink.table.factories.Factory").write_text("OrderedParquet\n")
    return f"{classes}:{jars}"


def on_flink(query: Json, data: Path, cores: int, class_path: str) -> tuple[float, pa.Table]:
    """The seconds that the query takes, and its rows."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        settings = FLINK_SETTINGS | {
            "parallelism.default": cores,
            "execution.checkpointing.dir": (folder / "checkpoints").as_uri(),
            "pipeline.global-job-parameters": json.dumps({"labels": str(data / "labels.csv")}),
        }
        (folder / "config.yaml").write_text(json.dumps(settings))
        kept, timed, output = folder / "kept.sql", folder / "timed.sql", folder / "out"
        files = f"'connector' = 'filesystem', 'format' = 'parquet', 'path' = '{output}'"
        kept.write_text(flink_script(query, data, files))
        timed.write_text(flink_script(query, data, "'connector' = 'blackhole'"))
        java = ["java", *JAVA_OPTIONS, f"-Djava.io.tmpdir={folder}", "-cp", class_path, "Jobs"]
        scripts = [kept, *[timed] * TIMED_FLINK_RUNS]
        printed = subprocess.check_output([*java, folder, *scripts], text=True).splitlines()
        return min(map(float, printed[-TIMED_FLINK_RUNS:])), pq.read_table(output)


def before_closing(rows: pa.Table) -> pa.Table:
    # A window that holds the closing round may start a little before it.
    limit = pa.scalar(CLOSING - 60, pa.timestamp("s"))
    for field in rows.schema:
        if pa.types.is_timestamp(field.type):
            rows = rows.filter(pc.less(rows[field.name], limit.cast(field.type)))
    return rows


def compare(name: str, data: Path, wasmill: Wasmill, cores: int, class_path: str) -> bool:
    query = NEXMARK["queries"][name]
    seconds, expected = on_flink(query, data, cores, class_path)
    file = query_file(query, data)
    ours = wasmill.median_run(file)
    found = wasmill.output(file, expected.schema)
    difference = outputs.difference(before_closing(found), before_closing(expected))
    if not difference and ours.rows_written != found.num_rows:
        difference = "the timed run wrote another number of rows"
    events = sum(pq.read_metadata(path).num_rows for path in data.glob("*/*.parquet"))
    rates = events / ours.seconds, events / seconds
    Ratio("Events/s, to Flink's", name, *rates, at_least=3, difference=difference).record()
    return difference is None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("queries", nargs="*", default=list(NEXMARK["queries"]))
    parser.add_argument("--bin", required=True)
    parser.add_argument("--cores", type=int, default=2)
    args = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory() as classes, harness.on_cores(args.cores):
        class_path = compile_jobs(Path(classes))
        agreed = [
            compare(name, args.data.resolve(), Wasmill(args.bin), args.cores, class_path)
            for name in args.queries
        ]
    return 0 if all(agreed) else 1


if __name__ == "__main__":
    sys.exit(main())
