"""One call from the host: what its items emit, write and fail with."""

import reprlib
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from wit_world.imports import host
from wit_world.imports.types import (
    Effects,
    Failure,
    ItemFailure,
    Outcome,
    OwnedRows,
    Table,
    Writes,
)

from ._columns import Faults, Unfit, decode_rows, encode_rows
from ._errors import failure_of
from ._schema import Type
from ._state import Variable

PAGE_ROWS = 4096
PUT, REMOVE, CLEAR = range(3)
NO_ROWS = OwnedRows(Table(0, []), b"")


def each_row(row: Type, table: Table) -> Iterator[Any]:
    rows, faults = decode_rows(row, table.rows, table.buffers)
    return checked(rows, faults, 0, len(rows))


def checked(rows: list[Any], faults: Faults, start: int, end: int) -> Iterator[Any]:
    """The rows in a range, raising on reaching one that could not be read."""
    for index in range(start, end):
        if index in faults:
            raise Unfit(faults[index])
        yield rows[index]


class Call:
    """Reused from call to call. Rows wait as tuples, and are encoded a page at a time."""

    def __init__(self, output: Type) -> None:
        self.output = output
        self.stores: list[Store] = []
        self.begin()

    def begin(self) -> None:
        self.item = 0
        self.rows: list[tuple[Any, ...]] = []
        self.owners: list[int] = []
        self.failures: dict[int, Failure] = {}

    def emit(self, rows: Iterable[Any] | None) -> None:
        for row in rows or ():
            try:
                self.rows.append(self.output.split(row))
            except (AttributeError, KeyError, TypeError) as error:
                wanted = self.output.columns()
                raise Unfit(f"{reprlib.repr(row)} is not a row of ({wanted}): {error}") from None
            self.owners.append(self.item)
            if len(self.rows) >= PAGE_ROWS:
                host.flush(Effects(self.take_output(), []))

    def fail(self, item: int, error: BaseException) -> bool:
        """Records the item's failure, and says whether the call must stop here."""
        return self.failures.setdefault(item, failure_of(error)).retryable

    def finish(self, handled: int) -> Outcome:
        writes = [store.take_writes() for store in self.stores if store.rows]
        effects = Effects(self.take_output(), writes)
        failures = [ItemFailure(i, self.failures[i]) for i in sorted(self.failures) if i < handled]
        return Outcome(handled, effects, failures)

    def take_output(self) -> OwnedRows:
        rows, owners, self.rows, self.owners = self.rows, self.owners, [], []
        return self.encode(self.output.children, rows, owners)[0]

    def encode(
        self, columns: Sequence[Type], rows: list[tuple[Any, ...]], owners: list[int]
    ) -> tuple[OwnedRows, Sequence[int]]:
        """Gives the table and the rows that it holds. A row that is unfit fails its owner."""
        kept: Sequence[int] = range(len(rows))
        try:
            buffers = encode_rows(columns, rows)
        except Unfit:
            kept = [index for index in kept if self.fits(columns, rows[index], owners[index])]
            buffers = encode_rows(columns, [rows[index] for index in kept])
            owners = [owners[index] for index in kept]
        return OwnedRows(Table(len(kept), buffers), array("I", owners).tobytes()), kept

    def fits(self, columns: Sequence[Type], row: tuple[Any, ...], owner: int) -> bool:
        try:
            encode_rows(columns, [row])
        except Unfit as error:
            self.fail(owner, error)
            return False
        return True


class Store:
    """The guest's side of one state variable: the call's values, and writes not yet flushed."""

    def __init__(self, call: Call, number: int, variable: Variable) -> None:
        self.call, self.number = call, number
        self.is_value = variable.kind == "value"
        self.key, self.value = variable.key_row, variable.value_row
        self.columns = self.key.children + self.value.children
        self.entry = replace(self.key, children=self.columns, build=self.build_entry)
        self.begin(NO_ROWS)

    def build_entry(self, *values: Any) -> tuple[Any, Any]:
        width = len(self.key.children)
        return self.key.build(*values[:width]), self.value.build(*values[width:])

    def begin(self, given: OwnedRows) -> None:
        self.rows: list[tuple[Any, ...]] = []
        self.owners: list[int] = []
        self.operations = bytearray()
        owners = array("I", given.owners)
        values, faults = decode_rows(self.value, given.data.rows, given.data.buffers)
        self.values = dict(zip(owners, values, strict=False))
        self.faults = {owners[index]: fault for index, fault in faults.items()}

    def get_value(self, default: Any) -> Any:
        if self.call.item in self.faults:
            raise Unfit(self.faults[self.call.item])
        return self.values.get(self.call.item, default)

    def set_value(self, value: Any) -> None:
        self.write(PUT, self.value.split(value))
        self.values[self.call.item] = value

    def put(self, key: Any, value: Any) -> None:
        self.write(PUT, self.key.split(key) + self.value.split(value))

    def remove(self, key: Any) -> None:
        self.write(REMOVE, self.key.split(key) + (None,) * len(self.value.children))

    def clear(self) -> None:
        self.write(CLEAR, (None,) * len(self.columns))
        self.values.pop(self.call.item, None)

    def write(self, operation: int, row: tuple[Any, ...]) -> None:
        item = self.call.item
        self.faults.pop(item, None)
        if self.is_value and self.owners and self.owners[-1] == item:
            self.rows[-1], self.operations[-1] = row, operation
            return
        self.rows.append(row)
        self.owners.append(item)
        self.operations.append(operation)
        if len(self.rows) >= PAGE_ROWS:
            self.flush()

    def take_writes(self) -> Writes:
        rows, kept = self.call.encode(self.columns, self.rows, self.owners)
        operations = self.operations
        if len(kept) < len(operations):
            operations = bytearray(operations[index] for index in kept)
        self.rows, self.owners, self.operations = [], [], bytearray()
        return Writes(self.number, bytes(operations), rows)

    def flush(self) -> None:
        host.flush(Effects(NO_ROWS, [self.take_writes()]))

    def show_writes(self) -> None:
        """Lets the host's next answer include what this key has written."""
        if self.owners and self.owners[-1] == self.call.item:
            self.flush()

    def lookup(self, key: Any) -> list[Any]:
        """The entry's value, in a list that is empty if there is none."""
        wanted = Table(1, encode_rows(self.key.children, [self.key.split(key)]))
        self.show_writes()
        found = host.lookup(self.call.item, self.number, wanted)
        return [] if found is None else list(each_row(self.value, found))

    def scan(self) -> Iterator[tuple[Any, Any]]:
        self.show_writes()
        item, cursor = self.call.item, b""
        while True:
            page = host.read(item, self.number, cursor)
            yield from each_row(self.entry, page.rows)
            if not (cursor := page.next):
                return
