"""The component's exports. `wasmill build` gives this module to componentize-py.

The interpreter is stored as it stands once this module has been imported. After that there are no
files, so everything that is needed later is imported here.
"""

import importlib
import inspect
import json
import logging
import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from componentize_py_types import Err
from wit_world.imports import host
from wit_world.imports import types as abi

from ._context import context, from_millis
from ._declare import FUNCTIONS, Function
from ._errors import failure_of, keep_sources, printable
from ._runners import ERRORS, Stateful, Stateless

T = TypeVar("T")

#: Modules that the standard library itself imports on first use.
IMPORTED_LATE = """
    _strptime ast difflib tokenize unicodedata warnings encodings.ascii encodings.cp1252
    encodings.idna encodings.latin_1 encodings.punycode encodings.raw_unicode_escape
    encodings.unicode_escape encodings.utf_8_sig encodings.utf_16 encodings.utf_16_be
    encodings.utf_16_le encodings.utf_32
"""


class HostLog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        severity = sum(record.levelno >= n for n in (logging.INFO, logging.WARNING, logging.ERROR))
        host.log(abi.Level(severity), printable(self.format(record)))


def signature_of(function: Function, target: object | None) -> abi.Signature:
    state = [
        abi.StateVariable(
            name,
            abi.StateKind[variable.kind.upper()],
            variable.key_row.columns(),
            variable.value_row.columns(),
            variable.ttl_ms(target),
        )
        for name, variable in function.state.items()
    ]
    return abi.Signature(
        abi.FunctionKind[function.kind.upper()],
        function.input.columns() if function.input else "",
        function.output.columns(),
        state,
        function.initial.columns() if function.initial else None,
    )


def describe(name: str, function: Function) -> abi.FunctionInfo:
    doc = inspect.cleandoc(function.body.__doc__ or "")
    # A dataclass without a docstring is given its own signature as one.
    doc = "" if doc.startswith(function.body.__name__ + "(") else doc
    params = [abi.Param(*param) for param in function.params()]
    return abi.FunctionInfo(name, doc, params, signature_of(function, None), [])


def attempt(moment: abi.Moment, work: Callable[[], T]) -> T:
    """Runs the user's code in a call that can fail as a whole."""
    try:
        context.batch_id, context.time = moment.batch_id, from_millis(moment.time_ms)
        watermark = moment.watermark_ms
        context.watermark = None if watermark is None else from_millis(watermark)
        return work()
    except ERRORS as error:
        raise Err(failure_of(error)) from None
    finally:
        sys.stdout.flush()
        sys.stderr.flush()


class Instance:
    """componentize-py makes a `Functions` for every call, so what lasts is kept here."""

    function: Function
    #: The user's object, or their function with its params filled in.
    target: Any
    stateless: Stateless
    stateful: Stateful


class Functions:
    def describe(self) -> list[abi.FunctionInfo]:
        return DESCRIPTIONS

    def configure(self, name: str, params: str) -> abi.Signature:
        try:
            function, arguments = FUNCTIONS[name], json.loads(params)
            if inspect.isclass(function.body):
                target = function.body(**arguments)
            else:
                target = partial(function.body, **arguments) if arguments else function.body
            Instance.function, Instance.target = function, target
            return signature_of(function, target)
        except ERRORS as error:
            raise Err(failure_of(error).message) from None

    def start(self, given: abi.Context) -> None:
        logging.basicConfig(level=logging.INFO, format="%(message)s", handlers=[HostLog()])
        context.query_id, context.partition = given.query_id, given.partition
        if Instance.function.kind == "stateful":
            Instance.stateful = Stateful(Instance.function, Instance.target, given.key)
        else:
            Instance.stateless = Stateless(Instance.function, Instance.target, given.input)

    def transform(self, moment: abi.Moment, rows: abi.Table) -> abi.Outcome:
        return attempt(moment, lambda: Instance.stateless.run(rows))

    def process(self, moment: abi.Moment, groups: abi.Groups) -> abi.Outcome:
        return attempt(moment, lambda: Instance.stateful.run(groups))

    def open_partition(self, moment: abi.Moment) -> bool:
        return attempt(moment, getattr(Instance.target, "open", lambda: True)) is not False

    def close_partition(self, moment: abi.Moment, error: str | None) -> None:
        if hasattr(Instance.target, "close"):
            attempt(moment, lambda: Instance.target.close(error))


for module in IMPORTED_LATE.split():
    importlib.import_module(module)
keep_sources(os.path.dirname(importlib.import_module("main").__file__ or ""))
DESCRIPTIONS = [describe(name, function) for name, function in FUNCTIONS.items()]
