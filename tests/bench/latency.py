#!/usr/bin/env python3
"""Measure Kafka to Kafka latency: a bare relay, wasmill's real-time mode and Spark's.

Usage: latency.py RELEASE_FOLDER [--rates N...] [--seconds N] [--only ENGINE...]

All share one broker on loopback and one set of client settings. wasmill commits every 5 seconds,
so its commits are in the figures. Spark's batches last 5 minutes, so the pause between them is
not. It also gets a longer warm-up for the JVM, a shuffle that flushes after 1 ms, and plain SQL
where wasmill runs a WASM map.
"""

import argparse
import json
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pyspark
from pyspark.sql import DataFrame, SparkSession

HERE = Path(__file__).resolve().parent
KAFKA = HERE.parent / "kafka"
sys.path.insert(0, str(HERE.parent / "conformance"))
import spark_query

ENGINES = ["relay", "wasmill", "spark"]
WARM_UP_SECONDS = {"relay": 2, "wasmill": 2, "spark": 10}
PRODUCER = {"linger.ms": "0", "acks": "all", "enable.idempotence": "true"}
CONSUMER = {"fetch.min.bytes": "1", "isolation.level": "read_committed"}
FETCH_WAIT_MS = "100"
CONNECTOR = f"org.apache.spark:spark-sql-kafka-0-10_2.13:{pyspark.__version__}"
# The connector's other dependencies come with Spark.
CONNECTOR_JARS = [
    "spark-sql-kafka-*",
    "spark-token-provider-*",
    "kafka-clients-*",
    "commons-pool2-*",
]
ROCKSDB = "org.apache.spark.sql.execution.streaming.state.RocksDBStateStoreProvider"

WINDOW_COUNT = "SELECT name, count(*) AS rows, max(id) AS id FROM timed GROUP BY window(ts, '10 seconds'), name"
TOTAL = {"function": "ref.running_total", "key": ["name"], "timeMode": "none"}
STEPS: dict[str, list[dict[str, Any]]] = {
    "map": [
        {"name": "mapped", "map": {"function": "ref.trivial"}},
        {"sql": "SELECT name, id - 1 AS id, amount FROM mapped"},
    ],
    "window count": [
        {"name": "timed", "withWatermark": {"column": "ts", "delay": "5 seconds"}},
        {"sql": WINDOW_COUNT},
    ],
    "transformWithState": [
        {"name": "totals", "transformWithState": TOTAL | {"outputMode": "update"}},
        {"sql": "SELECT key AS name, total AS id FROM totals"},
    ],
}
TO_RECORDS = ["name AS key", "to_json(struct(*)) AS value"]

Figures = dict[str, float | None]


def schema(workload: str) -> str:
    amount = "DOUBLE" if workload == "map" else "BIGINT"
    return f"id BIGINT, ts TIMESTAMP, name STRING, amount {amount}"


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
        return [stack.enter_context(listener).getsockname()[1] for listener in listeners]


@contextmanager
def broker(folder: Path) -> Iterator[str]:
    ports = free_ports(3)
    command = [str(part) for part in [KAFKA / "broker.sh", folder, *ports]]
    environment = os.environ | {"BROKER_JAVA_OPTIONS": "-Xms1g -Xmx1g -XX:MaxGCPauseMillis=20"}
    # Leaving the block closes the script's input, which ends the broker.
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment
    ) as script:
        if not (script.stdout and script.stdout.readline()):
            sys.exit("the broker did not start")
        yield f"127.0.0.1:{ports[0]}"


@contextmanager
def background(command: list[str]) -> Iterator[None]:
    with subprocess.Popen(command) as process:
        try:
            yield
        finally:
            process.terminate()


def start_spark(classes: Path) -> SparkSession:
    fetched = subprocess.check_output([KAFKA / "fetch.sh", CONNECTOR], text=True).strip()
    jars = [str(jar) for pattern in CONNECTOR_JARS for jar in Path(fetched).glob(pattern)]
    own, source = Path(pyspark.__file__).parent / "jars" / "*", HERE / "JvmFunctions.java"
    subprocess.run(["javac", "-proc:none", "-cp", own, "-d", classes, source], check=True)
    path = os.pathsep.join([str(classes), *jars])
    # By default a row may wait tens of milliseconds in a shuffle's buffer.
    prompt = "spark.shuffle.streaming.networkBufferMaxWaitTimeMs=1"
    os.environ["PYSPARK_SUBMIT_ARGS"] = f"--driver-class-path {path} --conf {prompt} pyspark-shell"
    # Its real-time tasks all run at once: one for each Kafka partition, and one for each shuffle's.
    spark = spark_query.start_spark(cores=4, memory="4g")
    spark.conf.set("spark.sql.shuffle.partitions", "2")
    spark.conf.set("spark.sql.streaming.stateStore.providerClass", ROCKSDB)
    spark.conf.set("spark.sql.streaming.stateStore.checkpointFormatVersion", "2")
    spark.conf.set("spark.sql.streaming.stateStore.rocksdb.changelogCheckpointing.enabled", "true")
    return spark


class Trial:
    """One engine running one workload, between two new topics."""

    def __init__(self, arguments: argparse.Namespace, servers: str, folder: Path) -> None:
        self.arguments, self.folder = arguments, folder
        topics = [f"{folder.name}-in", f"{folder.name}-out"]
        common = {"bootstrap.servers": servers}
        settings = common | PRODUCER | CONSUMER | {"fetch.wait.max.ms": FETCH_WAIT_MS}
        self.clients = [str(arguments.release / "examples/latency"), json.dumps(settings), *topics]
        reading = common | CONSUMER | {"fetch.max.wait.ms": FETCH_WAIT_MS}
        self.source = {f"kafka.{name}": value for name, value in reading.items()}
        self.source |= {"subscribe": topics[0], "startingOffsets": "earliest"}
        self.sink = {f"kafka.{name}": value for name, value in (common | PRODUCER).items()}
        self.sink |= {"topic": topics[1]}
        subprocess.run([*self.clients, "create"], check=True)

    def relay(self) -> AbstractContextManager[None]:
        return background([*self.clients, "relay"])

    def wasmill(self, workload: str) -> AbstractContextManager[None]:
        source = {"format": "kafka", "schema": schema(workload)}
        *steps, last = STEPS[workload]
        query = {
            "modules": {"ref": str(self.arguments.module.resolve())},
            "sources": {"events": source | {"options": self.source | {"valueFormat": "json"}}},
            "steps": [*steps, {"sql": f"SELECT {', '.join(TO_RECORDS)} FROM ({last['sql']})"}],
            "sink": {"format": "kafka", "outputMode": "update", "options": self.sink},
            "trigger": {"realTime": "5 seconds"},
            "checkpointLocation": "checkpoint",
        }
        file = self.folder / "query.json"
        file.write_text(json.dumps(query))
        return background([str(self.arguments.release / "wasmill"), "run", str(file)])

    @contextmanager
    def spark(self, spark: SparkSession, workload: str) -> Iterator[None]:
        records = spark.readStream.format("kafka").options(**self.source).load()
        parsed = f"from_json(CAST(value AS STRING), '{schema(workload)}') AS event"
        events = records.selectExpr(parsed).select("event.*")
        if workload == "map":
            rows = events.selectExpr("name", "id", "amount * 2 AS amount")
        elif workload == "window count":
            events.withWatermark("ts", "5 seconds").createOrReplaceTempView("timed")
            rows = spark.sql(WINDOW_COUNT)
        else:
            accounts = events.withColumnRenamed("name", "account")._jdf
            rows = DataFrame(spark._jvm.JvmFunctions.runningTotal(accounts), spark)
            rows = rows.toDF("name", "id")
        query = (
            rows.selectExpr(*TO_RECORDS)
            .writeStream.format("kafka")
            .options(**self.sink, checkpointLocation=str(self.folder / "checkpoint"))
            .outputMode("update")
            .trigger(realTime="5 minutes")
            .start()
        )
        try:
            yield
        finally:
            failure = query.exception()
            query.stop()
            if failure:
                raise failure

    def measure(self, rate: int, warm_up: int, seconds: int) -> Figures:
        command = [*self.clients, "measure", str(rate), str(warm_up), str(seconds)]
        return json.loads(subprocess.check_output(command))


def show(rate: int, workload: str, engine: str, figures: Figures) -> None:
    times = [figures[name] for name in ["p50", "p99", "p99.9", "max"]]
    cells = ["never" if time is None else f"{time:.1f}" for time in times]
    row = [f"{rate:,}", workload, engine, *cells, str(figures["missing"])]
    print(f"| {' | '.join(row)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", type=Path, help="the folder with `wasmill` and `examples`")
    parser.add_argument("--module", type=Path, default=HERE / "../../dist/reference-rust.wasm")
    parser.add_argument("--rates", type=int, nargs="+", default=[1_000, 20_000])
    parser.add_argument("--seconds", type=int, default=10, help="how long each is measured")
    parser.add_argument("--warm-up", type=int, help="seconds, instead of each engine's own")
    parser.add_argument("--only", nargs="+", choices=ENGINES, default=ENGINES)
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch, broker(Path(scratch, "broker")) as servers:

        def trial() -> Trial:
            return Trial(arguments, servers, Path(tempfile.mkdtemp(prefix="trial", dir=scratch)))

        # The broker is a JVM too, and whoever went first would otherwise pay for its warm-up.
        warming = trial()
        with warming.relay():
            warming.measure(max(arguments.rates), 0, 2 * arguments.seconds)

        print("| Rows/s | Query | Engine | p50 ms | p99 ms | p99.9 ms | max ms | Missing rows |")
        print("|---|---|---|---|---|---|---|---|")
        for engine in arguments.only:
            spark = start_spark(Path(scratch)) if engine == "spark" else None
            warm_up = WARM_UP_SECONDS[engine] if arguments.warm_up is None else arguments.warm_up
            for rate in arguments.rates:
                for workload in ["none"] if engine == "relay" else STEPS:
                    one = trial()
                    if engine == "relay":
                        running = one.relay()
                    else:
                        running = one.spark(spark, workload) if spark else one.wasmill(workload)
                    with running:
                        show(rate, workload, engine, one.measure(rate, warm_up, arguments.seconds))
            if spark:
                spark.stop()


if __name__ == "__main__":
    main()
