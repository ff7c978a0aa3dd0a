#!/usr/bin/env python3
"""Measure an idle server, then its memory and its API's latency under many small queries.

Usage: server.py [--bin WASMILL] [--module REFERENCE.wasm] [--queries 100] [--seconds 20]

Each query reads 10 generated rows a second, calls a function, keeps a windowed count and commits
once a second. One client calls the API without pause meanwhile. It reads /proc, so it needs Linux.
"""

import argparse
import http.client
import itertools
import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

DIST = Path(__file__).resolve().parents[2] / "dist"
IDLE_SECONDS = 5

QUERY = """
name: q{number}
modules: {{r: reference}}
sources:
  ticks: {{format: rate, options: {{rowsPerSecond: 10}}}}
steps:
  - {{name: timed, withWatermark: {{column: timestamp, delay: 5 seconds}}}}
  - sql: >
      SELECT window.start, r.shout(CAST(value % 5 AS STRING)) AS key, count(*) AS n
      FROM timed GROUP BY window(timestamp, '10 seconds'), r.shout(CAST(value % 5 AS STRING))
sink: {{format: noop, outputMode: update}}
trigger: {{processingTime: 1 second}}
"""


class Server:
    def __init__(self, pid: int, port: int) -> None:
        self.proc = Path("/proc", str(pid))
        self.connection = http.client.HTTPConnection("127.0.0.1", port)

    def call(self, method: str, path: str, body: bytes | None = None) -> bytes:
        self.connection.request(method, f"/api/v1/{path}", body)
        response = self.connection.getresponse()
        reply = response.read()
        if response.status >= 300:
            raise SystemExit(f"{method} {path}: {reply.decode()}")
        return reply

    def queries(self) -> Any:
        return json.loads(self.call("GET", "queries"))

    def mebibytes(self, field: str) -> float:
        lines = (self.proc / "status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024

    def cpu_seconds(self) -> float:
        fields = (self.proc / "stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@contextmanager
def serve(binary: Path, folder: Path) -> Iterator[Server]:
    log = folder / "server.log"
    command = [str(binary), "serve", "--listen", "127.0.0.1:0", "--data", str(folder / "data")]
    environment = {name: value for name, value in os.environ.items() if name != "WASMILL_TOKEN"}
    with (
        log.open("w") as errors,
        subprocess.Popen(command, stderr=errors, env=environment) as child,
    ):
        try:
            while not (found := re.search(r"127\.0\.0\.1:(\d+)/", log.read_text())):
                if child.poll() is not None:
                    raise SystemExit(log.read_text())
                time.sleep(0.05)
            yield Server(child.pid, int(found[1]))
        finally:
            child.terminate()


def measure_idle(server: Server) -> None:
    before = server.cpu_seconds()
    time.sleep(IDLE_SECONDS)
    load = (server.cpu_seconds() - before) / IDLE_SECONDS
    print(f"idle: {server.mebibytes('VmRSS'):.0f} MiB, {load:.1%} of a core")


def measure_busy(server: Server, count: int, seconds: float) -> None:
    for number in range(count):
        server.call("POST", "queries", QUERY.format(number=number).encode())
    before = sum((query["lastProgress"] or {}).get("batchId", 0) for query in server.queries())
    paths = ("queries", "queries/q{}", "queries/q{}/progress", "queries/q{}/logs", "modules")
    latencies: list[float] = []
    deadline = time.monotonic() + seconds
    for turn, path in enumerate(itertools.cycle(paths)):
        began = time.monotonic()
        if began > deadline:
            break
        server.call("GET", path.format(turn % count))
        latencies.append(1000 * (time.monotonic() - began))
    queries = server.queries()
    if ailing := [query for query in queries if query["state"] != "running"]:
        raise SystemExit(f"{ailing[0]['name']} is {ailing[0]['state']}: {ailing[0]['error']}")
    batches = sum(query["lastProgress"]["batchId"] for query in queries) - before
    latencies.sort()
    p50, p99 = (latencies[int(share * len(latencies))] for share in (0.5, 0.99))
    peak = server.mebibytes("VmHWM")
    print(f"{count} queries: {peak:.0f} MiB at the peak, {batches / seconds:.0f} batches a second")
    print(f"API: p50 {p50:.1f} ms, p99 {p99:.1f} ms over {len(latencies)} calls")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, default=DIST / "wasmill")
    parser.add_argument("--module", type=Path, default=DIST / "reference-rust.wasm")
    parser.add_argument("--queries", type=int, default=100)
    parser.add_argument("--seconds", type=float, default=20)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, serve(args.bin, Path(folder)) as server:
        measure_idle(server)
        server.call("PUT", "modules/reference", args.module.read_bytes())
        measure_busy(server, args.queries, args.seconds)


if __name__ == "__main__":
    main()
