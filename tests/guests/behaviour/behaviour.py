"""Functions that show how the SDK behaves. test.yaml says what each must do."""

import logging
import random
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Annotated, Any, NamedTuple, TypedDict

import wasmill
from wasmill import Key, ListState, MapState, Sql, ValueState, context, timers

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MILLISECOND = timedelta(milliseconds=1)


class Order(TypedDict):
    value: str


class Reply(NamedTuple):
    parts: list[str]
    amount: Annotated[Decimal, Sql("DECIMAL(4,2)")]


@wasmill.map
def obey(order: Order, *, word: str = "") -> Reply:
    parts = [order["value"]]
    match order["value"]:
        case "throw":
            raise RuntimeError("boom")
        case "huge":
            return Reply(parts, Decimal(100))
        case "speak":
            print("printed é")
            logging.getLogger(__name__).warning("warned")
        case "word":
            parts = [word]
        case "where":
            millis = (context.time - EPOCH) // MILLISECOND
            parts = [context.query_id, str(context.batch_id), str(millis)]
        case "random":
            parts = [str(random.random())]
    return Reply(parts, Decimal("-1.25"))


@dataclass(kw_only=True)
class Number:
    n: int


@dataclass(slots=True)
class Padded:
    i: int
    pad: str


@wasmill.flat_map
def fan_out(row: Number) -> Iterator[Padded]:
    yield from (Padded(i, "x" * 100) for i in range(abs(row.n)))
    if row.n < 0:
        raise ValueError("changed my mind")


@wasmill.foreach
@dataclass
class Relay:
    url: str

    def open(self) -> bool:
        print("opened")
        return self.url != "skip"

    def process(self, row: dict[str, Any]) -> None:
        headers = {"X-Columns": ",".join(sorted(row))}
        response = wasmill.http.post(self.url, headers=headers, body=row["value"])
        response.raise_for_status()
        print(response.status, response.headers["x-echo"], response.text)

    def close(self, error: str | None) -> None:
        print("closed", error or "cleanly")


@dataclass
class Command:
    op: str
    n: int | None


@dataclass
class Summary:
    rows: int
    listed: int
    mapped: int
    timers: int
    last: int | None


@wasmill.stateful
@dataclass
class Ledger:
    ttl_ms: int = 1_000_000
    last = ValueState(int, ttl=lambda self: self.ttl_ms * MILLISECOND)
    entries = ListState(int)
    doubles = MapState(int, int)

    def on_rows(self, key: Key, commands: Iterator[Command]) -> Iterator[Summary]:
        rows = 0
        for command in commands:
            rows += 1
            self.apply(command.op, command.n or 0)
        yield self.summary(rows)

    def on_timer(self, key: Key, expiry: datetime) -> Iterator[Summary]:
        self.last.set((expiry - EPOCH) // MILLISECOND)
        yield self.summary(0)

    def apply(self, op: str, n: int) -> None:
        match op:
            case "set":
                self.last.set(n)
            case "fill":
                for i in range(n):
                    self.entries.append(i)
                    self.doubles[i] = 2 * i
            case "take":
                self.last.set(self.doubles.get(n, -1))
                del self.doubles[n]
            case "timer":
                timers.register(EPOCH + n * MILLISECOND)
            case "clear":
                for variable in (self.last, self.entries, self.doubles, timers):
                    variable.clear()
            case "fail":
                raise ValueError("told to fail")

    def summary(self, rows: int) -> Summary:
        listed, mapped = sum(self.entries), sum(self.doubles.values())
        return Summary(rows, listed, mapped, len(list(timers)), self.last.get())
