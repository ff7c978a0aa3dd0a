"""The decorators. Each reads a function's annotations and adds it to the module."""

import inspect
import re
import typing
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from inspect import Parameter
from types import NoneType, UnionType
from typing import Any, TypeVar

from ._schema import Type, from_hint, is_record, row_of
from ._state import NO_COLUMNS, Variable

F = TypeVar("F", bound=Callable[..., Any])

PARAM_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean"}
POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)


@dataclass(frozen=True)
class Function:
    kind: str
    #: The user's function, or class.
    body: Any
    #: None for a sink that takes every column.
    input: Type | None
    output: Type = NO_COLUMNS
    state: dict[str, Variable] = field(default_factory=dict)
    initial: Type | None = None

    def params(self) -> list[tuple[str, str, bool]]:
        """Name, type and whether it is required: a class's arguments, or keyword-only ones."""
        is_class = inspect.isclass(self.body)
        hints = typing.get_type_hints(self.body.__init__ if is_class else self.body)
        params = []
        for name, parameter in inspect.signature(self.body).parameters.items():
            if parameter.kind == Parameter.VAR_KEYWORD:
                params.append(("*", "json", False))
            elif is_class or parameter.kind == Parameter.KEYWORD_ONLY:
                required = parameter.default is Parameter.empty
                hint = hints.get(name, type(parameter.default))
                params.append((name, _param_type(hint), required))
        return params


FUNCTIONS: dict[str, Function] = {}


def scalar(function: F) -> F:
    """A function for SQL. Where an argument without `| None` is NULL, so is the result."""
    arguments = {name: from_hint(hint, name) for name, hint in _arguments(function).items()}
    result = row_of({"result": from_hint(_hint(function, "return"), "result")})
    return _add(function, Function("scalar", function, row_of(arguments), result))


def map(function: F) -> F:
    """`(row: In, *, params…) -> Out`: one row for each row."""
    (row,) = _expect(function, "row")
    output = _row(function, _hint(function, "return"))
    return _add(function, Function("map", function, _row(function, row), output))


def flat_map(function: F) -> F:
    """`(row: In, *, params…) -> Iterator[Out]`: any number of rows for each row."""
    (row,) = _expect(function, "row")
    output = _rows(function, _hint(function, "return"))
    return _add(function, Function("flat_map", function, _row(function, row), output))


def foreach(sink: F) -> F:
    """A sink: `(row: In, *, params…)`, or a class that has `process(self, row: In)`.

    A class is made from the params, and may have `open(self) -> bool` and `close(self, error)`,
    which surround a partition's rows in each batch. A `dict[str, Any]` row has every column.
    """
    method = _method(sink, "process") if inspect.isclass(sink) else sink
    (row,) = _expect(method, "row")
    return _add(sink, Function("foreach", sink, None if _is_dict(row) else _row(method, row)))


def foreach_batch(sink: F) -> F:
    """As `foreach`, for `rows: list[In]`. A batch may arrive in several such lists."""
    method = _method(sink, "process") if inspect.isclass(sink) else sink
    (rows,) = _expect(method, "rows")
    takes_all = any(_is_dict(row) for row in typing.get_args(rows))
    return _add(sink, Function("foreach_batch", sink, None if takes_all else _rows(method, rows)))


def stateful(cls: F) -> F:
    """A class for `transformWithState`, made from the params and named in snake case.

    Its state variables are class attributes. Its handlers, of which only the first is required:

        def on_rows(self, key: Key, rows: Iterator[In]) -> Iterator[Out] | None
        def on_timer(self, key: Key, expiry: datetime) -> Iterator[Out] | None
        def on_initial(self, key: Key, row: Initial) -> None
    """
    on_rows = _method(cls, "on_rows")
    _, rows = _expect(on_rows, "key", "rows")
    emitters = [on_rows]
    if hasattr(cls, "on_timer"):
        emitters.append(_method(cls, "on_timer"))
    returned = [
        _without_none(typing.get_type_hints(e, include_extras=True).get("return", NoneType))
        for e in emitters
    ]
    outputs = [_rows(on_rows, hint) for hint in returned if hint is not NoneType]
    if len({output.columns() for output in outputs}) != 1:
        raise TypeError(
            f"{cls.__name__} needs one output: annotate its handlers `-> Iterator[Row]`"
        )
    state = dict(inspect.getmembers(cls, lambda member: isinstance(member, Variable)))
    function = Function("stateful", cls, _rows(on_rows, rows), outputs[0], state)
    if hasattr(cls, "on_initial"):
        on_initial = _method(cls, "on_initial")
        function = replace(function, initial=_row(on_initial, _expect(on_initial, "key", "row")[1]))
    return _add(cls, function)


def _add(body: F, function: Function) -> F:
    name = body.__name__
    if inspect.isclass(body):
        name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()
    earlier = FUNCTIONS.get(name, function).body
    if earlier.__module__ != body.__module__:
        raise TypeError(f"{earlier.__module__} has a function named `{name}` too; rename one")
    FUNCTIONS[name] = function
    return body


def _method(cls: Any, name: str) -> Any:
    if not inspect.isclass(cls) or not hasattr(cls, name):
        raise TypeError(f"{cls.__name__} must be a class with the method `{name}`")
    # Binding it to anything at all hides `self` from its signature.
    return getattr(cls, name).__get__(cls)


def _hint(function: Callable[..., Any], name: str) -> Any:
    hints = typing.get_type_hints(function, include_extras=True)
    if name not in hints:
        raise TypeError(f"{function.__qualname__} needs an annotation for `{name}`")
    return hints[name]


def _positional(function: Callable[..., Any]) -> list[str]:
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(f"{function.__qualname__} is async, but nothing awaits it; use plain `def`")
    parameters = inspect.signature(function).parameters.values()
    return [parameter.name for parameter in parameters if parameter.kind in POSITIONAL]


def _arguments(function: Callable[..., Any]) -> dict[str, Any]:
    return {name: _hint(function, name) for name in _positional(function)}


def _expect(function: Callable[..., Any], *expected: str) -> list[Any]:
    """The annotations of a function that must have these arguments. The key needs none."""
    names = _positional(function)
    if len(names) != len(expected):
        raise TypeError(
            f"{function.__qualname__} must take ({', '.join(expected)}); "
            "params come after a `*`, or are the arguments of a class"
        )
    pairs = zip(names, expected, strict=True)
    return [None if role == "key" else _hint(function, name) for name, role in pairs]


def _row(function: Callable[..., Any], hint: Any) -> Type:
    if not is_record(hint):
        raise TypeError(
            f"{function.__qualname__} has {hint!r} where a row belongs; "
            "use a dataclass, a NamedTuple or a TypedDict"
        )
    return from_hint(hint, "")


def _rows(function: Callable[..., Any], hint: Any) -> Type:
    if not typing.get_args(hint):
        raise TypeError(
            f"{function.__qualname__} has {hint!r} where rows belong; use Iterator[Row]"
        )
    return _row(function, typing.get_args(hint)[0])


def _is_dict(hint: Any) -> bool:
    return hint is dict or typing.get_origin(hint) is dict


def _without_none(hint: Any) -> Any:
    present = [choice for choice in typing.get_args(hint) if choice is not NoneType]
    is_optional = typing.get_origin(hint) in (typing.Union, UnionType) and len(present) == 1
    return present[0] if is_optional else hint


def _param_type(hint: Any) -> str:
    return PARAM_TYPES.get(_without_none(hint), "json")
