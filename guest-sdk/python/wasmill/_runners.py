"""Runs each kind of function over the rows of a call."""

import inspect
from array import array
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

from wit_world.imports import host
from wit_world.imports.types import Groups, Outcome, Phase, Table

from ._call import NO_ROWS, Call, Store, checked, each_row
from ._columns import Faults, Unfit, decode_columns, decode_rows
from ._context import from_millis
from ._declare import Function
from ._schema import Type, as_tuple, parse_columns
from ._state import Key, timers

#: `sys.exit` fails its row like any exception.
ERRORS = (Exception, SystemExit)


class Stateless:
    def __init__(self, function: Function, target: Any, columns: str) -> None:
        self.kind = function.kind
        self.body = target.process if inspect.isclass(function.body) else target
        self.input = function.input or parse_columns(columns)
        self.call = Call(function.output)

    def run(self, table: Table) -> Outcome:
        self.call.begin()
        if self.kind == "scalar":
            return self.call.finish(self.scalar(table))
        rows, faults = decode_rows(self.input, table.rows, table.buffers)
        for item, fault in faults.items():
            self.call.fail(item, Unfit(fault))
        run = self.together if self.kind == "foreach_batch" else self.one_by_one
        return self.call.finish(run(rows, faults))

    def scalar(self, table: Table) -> int:
        """Needs no row objects, and so goes straight from the arguments' columns to the result."""
        call, body = self.call, self.body
        lenient = tuple(replace(child, nullable=True) for child in self.input.children)
        row = replace(self.input, children=lenient)
        columns, faults = decode_columns(row, table.rows, iter(table.buffers))
        for item, fault in faults.items():
            call.fail(item, Unfit(fault))
        skipped = set(faults)
        for child, values in zip(self.input.children, columns, strict=True):
            if not child.nullable and None in values:
                skipped.update(item for item, value in enumerate(values) if value is None)
        results = call.rows
        calls = zip(*columns, strict=True) if columns else [()] * table.rows
        for item, arguments in enumerate(calls):
            try:
                results.append((None if item in skipped else body(*arguments),))
            except ERRORS as error:
                results.append((None,))
                if call.fail(item, error):
                    break
        call.owners = list(range(len(results)))
        return len(results)

    def one_by_one(self, rows: list[Any], faults: Faults) -> int:
        call, body, kind = self.call, self.body, self.kind
        for item, row in enumerate(rows):
            call.item = item
            try:
                if item in faults:
                    continue
                result = body(row)
                if kind == "map":
                    call.emit((result,))
                elif kind == "flat_map":
                    call.emit(result)
            except ERRORS as error:
                if call.fail(item, error):
                    return item + 1
        return len(rows)

    def together(self, rows: list[Any], faults: Faults) -> int:
        """An exception blames no row, so it is left to fail the whole call."""
        if readable := [row for item, row in enumerate(rows) if item not in faults]:
            self.body(readable)
        return len(rows)


class Stateful:
    def __init__(self, function: Function, target: Any, key: str) -> None:
        self.target = target
        self.key = replace(parse_columns(key), build=as_tuple)
        self.call = Call(function.output)
        for number, variable in enumerate([*function.state.values(), timers]):
            variable.bound = Store(self.call, number, variable)
            self.call.stores.append(variable.bound)
        self.phases: dict[Phase, tuple[Type | None, Callable[[Key, Iterator[Any]], Any]]] = {
            Phase.INITIAL: (function.initial, self.on_initial),
            Phase.INPUT: (function.input, target.on_rows),
            Phase.TIMERS: (timers.key_row, self.on_timers),
        }

    def on_initial(self, key: Key, rows: Iterator[Any]) -> None:
        for row in rows:
            if self.target.on_initial(key, row) is not None:
                raise TypeError("on_initial cannot emit rows; it must return None")

    def on_timers(self, key: Key, expiries: Iterator[int]) -> None:
        if not hasattr(self.target, "on_timer"):
            raise TypeError(f"a timer fired, but {type(self.target).__name__} has no `on_timer`")
        for expiry in expiries:
            self.call.emit(self.target.on_timer(key, from_millis(expiry)))

    def run(self, groups: Groups) -> Outcome:
        call = self.call
        call.begin()
        for store, given in zip(call.stores, [*groups.values, NO_ROWS], strict=True):
            store.begin(given)
        row, handler = self.phases[groups.phase]
        assert row is not None, "the host sends only the phases that the signature allows"
        keys, key_faults = decode_rows(self.key, groups.keys.rows, groups.keys.buffers)
        rows, faults = decode_rows(row, groups.rows.rows, groups.rows.buffers)
        offsets = array("I", groups.offsets)
        for item, key in enumerate(keys):
            call.item = item
            start, end = offsets[item], offsets[item + 1]
            own = checked(rows, faults, start, end) if faults else iter(rows[start:end])
            if groups.more:
                pages = (each_row(row, page) for page in iter(host.next_rows, None) if page)
                own = chain(own, chain.from_iterable(pages))
            try:
                if item in key_faults:
                    raise Unfit(key_faults[item])
                call.emit(handler(key, own))
            except ERRORS as error:
                if call.fail(item, error):
                    return call.finish(item + 1)
        return call.finish(len(keys))
