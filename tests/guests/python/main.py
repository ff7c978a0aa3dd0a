"""The reference functions, as tests/conformance/reference_functions.py specifies them."""

import string
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Annotated

import wasmill
from wasmill import Float, Int, Key, SmallInt, Sql, TinyInt

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MILLISECOND = timedelta(milliseconds=1)
ASCII_UPPER = str.maketrans(string.ascii_lowercase, string.ascii_uppercase)


@wasmill.scalar
def shout(s: str) -> str:
    """Upper-cases a to z and adds "!"."""
    return s.translate(ASCII_UPPER) + "!"


@wasmill.scalar
def add_tax(amount: float, percent: Int) -> float:
    return amount * (100.0 + percent) / 100.0


@dataclass
class Line:
    value: str | None


@dataclass
class Access:
    ip: str
    method: str
    path: str
    status: Int
    bytes: int | None


@wasmill.map
def parse_access_line(line: Line) -> Access:
    try:
        ip, _, _, _, _, method, path, _, status, size = (line.value or "").split(" ")
        sent = None if size == "-" else int(size)
        return Access(ip, method.removeprefix('"'), path, int(status), sent)
    except ValueError:
        raise ValueError("malformed access line") from None


@dataclass
class Point:
    x: Int | None
    label: str | None


@dataclass
class AllTypes:
    flag: bool | None
    i8: TinyInt | None
    i16: SmallInt | None
    i32: Int | None
    i64: int | None
    f32: Float | None
    f64: float | None
    amount: Annotated[Decimal, Sql("DECIMAL(18,4)")] | None
    name: str | None
    raw: bytes | None
    day: date | None
    ts: datetime | None
    numbers: list[Int | None] | None
    scores: dict[str, Int | None] | None
    point: Point | None
    points: list[Point | None] | None


@wasmill.map
def echo_types(row: AllTypes) -> AllTypes:
    return row


@wasmill.map
def fail_on(line: Line, *, value: str) -> Line:
    if line.value == value:
        raise ValueError(f"refused value: {value}")
    return line


@dataclass
class Word:
    word: str
    position: Int


@wasmill.flat_map
def split_words(line: Line, *, min_length: int = 1) -> Iterator[Word]:
    for position, word in enumerate(filter(None, (line.value or "").split(" "))):
        if len(word) >= min_length:
            yield Word(word, position)


def label(key: Key) -> str:
    return "/".join(["null" if value is None else str(value) for value in key])


@dataclass
class Amount:
    amount: int | None


@dataclass
class Total:
    total: int


@dataclass
class KeyTotal:
    key: str
    total: int


@wasmill.stateful
@dataclass
class RunningTotal:
    reset_at: int | None = None
    total = wasmill.ValueState(Total)

    def on_initial(self, key: Key, row: Total) -> None:
        self.total.set(row)

    def on_rows(self, key: Key, rows: Iterator[Amount]) -> Iterator[KeyTotal]:
        before = self.total.get()
        total = before.total if before else 0
        for row in rows:
            total += row.amount or 0
        if self.reset_at is not None and total >= self.reset_at:
            self.total.clear()
        else:
            self.total.set(Total(total))
        yield KeyTotal(label(key), total)


@dataclass
class Numbered:
    seq: int
    item: str | None


@dataclass
class Item:
    item: str | None


@dataclass
class Items:
    key: str
    items: list[str | None]


@wasmill.stateful
class LastThree:
    recent = wasmill.ListState(Item)

    def on_rows(self, key: Key, rows: Iterator[Numbered]) -> Iterator[Items]:
        self.recent.extend(Item(row.item) for row in sorted(rows, key=lambda row: row.seq))
        recent = list(self.recent)
        if len(recent) > 3:
            self.recent.replace(recent[-3:])
        yield Items(label(key), [kept.item for kept in recent[-3:]])


@dataclass
class Change:
    item: str | None
    delta: int | None


@dataclass
class Count:
    n: int


@dataclass
class ItemCount:
    key: str
    item: str | None
    n: int


@wasmill.stateful
class ItemCounts:
    counts = wasmill.MapState(Item, Count)

    def on_rows(self, key: Key, rows: Iterator[Change]) -> Iterator[ItemCount]:
        deltas: Counter[str] = Counter()
        for row in rows:
            if row.item is not None and row.delta is not None:
                deltas[row.item] += row.delta
        for name, delta in deltas.items():
            n = self.counts.get(Item(name), Count(0)).n + delta
            if n > 0:
                self.counts[Item(name)] = Count(n)
            else:
                del self.counts[Item(name)]
        for item, count in self.counts.items():
            yield ItemCount(label(key), item.item, count.n)


@dataclass
class Event:
    ts: datetime | None


@dataclass
class Session:
    first_ms: int
    last_ms: int
    n: int


@dataclass
class Closed:
    key: str
    first_seen: datetime
    last_seen: datetime
    closed_at: datetime
    n: int


def at(millis: int) -> datetime:
    return EPOCH + millis * MILLISECOND


@wasmill.stateful
@dataclass
class IdleSessions:
    gap_ms: int
    session = wasmill.ValueState(Session)

    def on_rows(self, key: Key, rows: Iterator[Event]) -> None:
        times = [(row.ts - EPOCH) // MILLISECOND for row in rows if row.ts]
        if not times:
            return
        first, last, n = min(times), max(times), len(times)
        if old := self.session.get():
            wasmill.timers.delete(at(old.last_ms + self.gap_ms))
            first, last, n = min(first, old.first_ms), max(last, old.last_ms), n + old.n
        self.session.set(Session(first, last, n))
        wasmill.timers.register(at(last + self.gap_ms))

    def on_timer(self, key: Key, expiry: datetime) -> Iterator[Closed]:
        if session := self.session.get():
            self.session.clear()
            yield Closed(label(key), at(session.first_ms), at(session.last_ms), expiry, session.n)
