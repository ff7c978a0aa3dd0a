#!/usr/bin/env python3
"""Use one language's SDK as an author does: new, build, test and run.

Usage: check_sdk.py WASMILL LANGUAGE

A component is slow to compile, so the six templates and the functions in behaviour/ are built as one.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any, ClassVar

BEHAVIOUR = Path(__file__).resolve().parent / "behaviour"
#: Each kind, with something that its query prints.
KINDS = {
    "scalar": "example.org",
    "map": "large",
    "flatMap": "tickets",
    "foreach": "card-2 paid 480.00",
    "foreachBatch": "payments came to",
    "transformWithState": "42.5",
}
#: A project's source file, and the line by which it takes in another.
SOURCES = {
    "rust": ("src/lib.rs", "mod {};\n"),
    "python": ("main.py", "import {}\n"),
    "js": ("main.ts", 'export * from "./{}";\n'),
    "go": ("main.go", ""),
    "c": ("main.c", ""),
}


class Echo(BaseHTTPRequestHandler):
    """Refuses the body "bad", and is unavailable for "flaky" the first time."""

    bodies: ClassVar[list[str]] = []

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        is_unavailable = body == "flaky" and body not in self.bodies
        self.bodies.append(body)
        answer = f"got {body}".encode()
        self.send_response(503 if is_unavailable else 400 if body == "bad" else 201)
        self.send_header("X-Echo", self.headers.get("X-Columns", ""))
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, format: str, *args: Any) -> None:
        pass


class Author:
    def __init__(self, binary: str, language: str, folder: Path) -> None:
        self.binary, self.language, self.folder = binary, language, folder
        self.module = folder / "scalar" / "module.wasm"

    def wasmill(self, *arguments: str, inside: str = "") -> str:
        done = subprocess.run(
            [self.binary, *arguments],
            cwd=self.folder / inside,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            check=False,
        )
        assert done.returncode == 0, f"{arguments} gave {done.returncode}:\n{done.stdout}"
        return done.stdout

    def build(self) -> None:
        for kind in KINDS:
            self.wasmill("new", kind, "--lang", self.language, "--kind", kind)
        source, include = SOURCES[self.language]
        main = self.folder / "scalar" / source
        others = {f"kind_{kind.lower()}": self.folder / kind / source for kind in list(KINDS)[1:]}
        others |= {path.stem: path for path in BEHAVIOUR.glob(f"*{main.suffix}")}
        for name, path in others.items():
            main.with_stem(name).write_text(path.read_text().replace("func main() {}", ""))
            main.write_text(main.read_text() + include.format(name))
        self.wasmill("build", inside="scalar")

    def check_templates(self) -> None:
        for kind, printed in KINDS.items():
            if kind != "scalar":
                shutil.copy(self.module, self.folder / kind)
            expect(printed, self.wasmill("run", "query.yaml", inside=kind))
        expect("6 passed", self.wasmill("test", *KINDS))

    def run(self, schema: str, rows: list[Any], query: dict[str, Any], *flags: str) -> str:
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        (folder / "in").mkdir()
        (folder / "in" / "rows.json").write_text("".join(json.dumps(row) + "\n" for row in rows))
        console = {"format": "console", "options": {"jsonLines": True}}
        common = {
            "modules": {"udf": str(self.module)},
            "sources": {"input": {"format": "json", "schema": schema, "options": {"path": "in"}}},
            "sink": console | {"outputMode": "update"},
            "deadLetters": console,
            "trigger": "availableNow",
            "parallelism": 1,
        }
        (folder / "query.json").write_text(json.dumps(common | query))
        return self.wasmill("run", str(folder / "query.json"), *flags)

    def check_behaviour(self) -> None:
        self.wasmill("test", str(BEHAVIOUR), "--module", str(self.module))

    def check_large_key_and_output(self) -> None:
        steps = [
            {"name": "fanned", "flatMap": {"function": "udf.fan_out"}},
            {"sql": "SELECT 1 AS id, pad AS op, i AS n FROM fanned"},
            {
                "transformWithState": {
                    "function": "udf.ledger",
                    "key": ["id"],
                    "outputMode": "update",
                }
            },
        ]
        expect('"rows":100001,', self.run("n BIGINT", [{"n": 100_000}, {"n": 1}], {"steps": steps}))

    def check_random_differs(self) -> None:
        query = {"steps": [{"map": {"function": "udf.obey"}}]}
        outputs = [self.run("value STRING", [{"value": "random"}], query) for _ in range(2)]
        first, second = ([line for line in o.splitlines() if "parts" in line] for o in outputs)
        assert first and first != second, outputs

    def check_http(self) -> None:
        with HTTPServer(("127.0.0.1", 0), Echo) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            origin = f"http://127.0.0.1:{server.server_port}"
            schema = "`a b` STRUCT<m: MAP<STRING,ARRAY<DECIMAL(5,2)>>, d: DATE>, value STRING"
            nested = {"m": {"1": [1.5, None]}, "d": "2026-03-01"}
            rows = [{"a b": nested, "value": value} for value in ("é", "flaky", "bad", "last")]
            sink = {"format": "foreach", "function": "udf.relay", "params": {"url": origin}}
            granted = self.run(schema, rows, {"sink": sink}, "--allow-http", origin)
            refused = self.run(schema, rows, {"sink": sink})
            server.shutdown()
        assert Echo.bodies == ["é", "flaky", "flaky", "bad", "last"], Echo.bodies
        for text in ("opened", "201 a b,value got é", "answered 400: got bad", "closed cleanly"):
            expect(text, granted)
        expect("--allow-http", refused)


def expect(text: str, output: str) -> None:
    assert text in output, f"{text!r} is not in:\n{output}"


def main() -> None:
    binary, language = sys.argv[1:]
    with tempfile.TemporaryDirectory(prefix="an author's é ") as folder:
        author = Author(str(Path(binary).resolve()), language, Path(folder))
        author.build()
        author.check_templates()
        # The Rust SDK's behaviour is tested by tests/all.
        if language != "rust":
            author.check_behaviour()
            author.check_large_key_and_output()
            author.check_random_differs()
            author.check_http()
    print(f"ok the {language} SDK")


if __name__ == "__main__":
    main()
