"""Column types: from annotations, and from and to Spark's DDL."""

import dataclasses
import re
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from decimal import Decimal
from operator import attrgetter
from types import NoneType, UnionType
from typing import Annotated, Any


@dataclass(frozen=True)
class Sql:
    """Chooses a column's SQL type, as in `Annotated[Decimal, Sql("DECIMAL(18,4)")]`."""

    ddl: str


TinyInt = Annotated[int, Sql("TINYINT")]
SmallInt = Annotated[int, Sql("SMALLINT")]
Int = Annotated[int, Sql("INT")]
Float = Annotated[float, Sql("FLOAT")]
TimestampNtz = Annotated[datetime, Sql("TIMESTAMP_NTZ")]

#: The SQL types that each Python type can stand for, its default first.
LEAVES: dict[type, tuple[str, ...]] = {
    bool: ("BOOLEAN",),
    int: ("BIGINT", "INT", "SMALLINT", "TINYINT", "INTERVAL YEAR TO MONTH"),
    float: ("DOUBLE", "FLOAT"),
    Decimal: ("DECIMAL",),
    str: ("STRING",),
    bytes: ("BINARY",),
    date: ("DATE",),
    datetime: ("TIMESTAMP", "TIMESTAMP_NTZ"),
    timedelta: ("INTERVAL DAY TO SECOND",),
}
TOKEN = re.compile(r"`(?:[^`]|``)*`|INTERVAL (?:DAY TO SECOND|YEAR TO MONTH)|[^\s`<>(),:]+|\S")


def as_tuple(*values: Any) -> tuple[Any, ...]:
    return values


@dataclass(frozen=True)
class Type:
    """A SQL type and its Python form. A row is a STRUCT."""

    kind: str
    #: The column's path, for messages.
    path: str = ""
    nullable: bool = True
    children: tuple["Type", ...] = ()
    #: A STRUCT's field names, how its Python value is made from them, and how it is taken apart.
    names: tuple[str, ...] = ()
    build: Callable[..., Any] = as_tuple
    split: Callable[[Any], tuple[Any, ...]] = tuple
    precision: int = 38
    scale: int = 18

    def ddl(self) -> str:
        if self.kind == "STRUCT":
            return f"STRUCT<{self.columns(': ')}>"
        if self.kind == "DECIMAL":
            return f"DECIMAL({self.precision},{self.scale})"
        inner = ",".join(child.ddl() for child in self.children)
        return f"{self.kind}<{inner}>" if inner else self.kind

    def columns(self, between: str = " ") -> str:
        quoted = (n if n.isidentifier() else f"`{n.replace('`', '``')}`" for n in self.names)
        return ", ".join(n + between + c.ddl() for n, c in zip(quoted, self.children, strict=True))


def row_of(columns: Mapping[str, Type], **forms: Any) -> Type:
    return Type("STRUCT", children=tuple(columns.values()), names=tuple(columns), **forms)


def is_record(hint: Any) -> bool:
    named_tuple = isinstance(hint, type) and issubclass(hint, tuple) and hasattr(hint, "_fields")
    return named_tuple or dataclasses.is_dataclass(hint) or typing.is_typeddict(hint)


def record_or_column(hint: Any, name: str) -> Type:
    """The row for a record class, or else a row of one column that stands for its value."""
    if is_record(hint):
        return from_hint(hint, "")
    return row_of({name: from_hint(hint, name)}, build=lambda v: v, split=lambda v: (v,))


def from_hint(hint: Any, path: str, within: tuple[type, ...] = ()) -> Type:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if alias := getattr(hint, "__value__", None) or getattr(hint, "__supertype__", None):
        return from_hint(alias, path, within)
    if origin in (typing.Required, typing.NotRequired):
        return from_hint(arguments[0], path, within)
    if origin in (typing.Union, UnionType) and len(arguments) == 2 and NoneType in arguments:
        (present,) = set(arguments) - {NoneType}
        return replace(from_hint(present, path, within), nullable=True)
    if origin is Annotated:
        plain = from_hint(arguments[0], path, within)
        chosen = [note.ddl for note in arguments[1:] if isinstance(note, Sql)]
        return _refine(plain, chosen[-1]) if chosen else plain
    if origin in (list, Sequence) and len(arguments) == 1:
        return Type("ARRAY", path, False, (from_hint(arguments[0], f"{path}[]", within),))
    if origin in (dict, Mapping) and len(arguments) == 2:
        return Type("MAP", path, False, tuple(from_hint(a, f"{path}[]", within) for a in arguments))
    if is_record(hint):
        return _record(hint, path, within)
    if isinstance(hint, type) and hint in LEAVES:
        return Type(LEAVES[hint][0], path, False)
    raise TypeError(
        f"`{path}` is annotated with {hint!r}, which has no SQL type; use one of "
        f"{', '.join(leaf.__name__ for leaf in LEAVES)}, list[T], dict[K, V], a dataclass, T | None"
    )


def _refine(plain: Type, ddl: str) -> Type:
    chosen = _Parser(ddl.upper()).type(plain.path)
    choices = next((kinds for kinds in LEAVES.values() if plain.kind in kinds), ())
    if chosen.kind not in choices:
        way_out = f"choose from {', '.join(choices)}" if choices else "annotate its parts instead"
        raise TypeError(f"`{plain.path}` cannot have the type {ddl}; {way_out}")
    return replace(chosen, nullable=plain.nullable)


def _record(cls: Any, path: str, within: tuple[type, ...]) -> Type:
    if cls in within:
        raise TypeError(f"{cls.__name__} contains itself, which no SQL type can; flatten it")
    hints = typing.get_type_hints(cls, include_extras=True)
    fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    names = [field.name for field in fields] if dataclasses.is_dataclass(cls) else list(hints)
    columns = {n: from_hint(hints[n], f"{path}.{n}".lstrip("."), (*within, cls)) for n in names}
    computed = {field.name for field in fields if not field.init}

    def by_name(*values: Any) -> Any:
        return cls(**{n: v for n, v in zip(names, values, strict=True) if n not in computed})

    def items(row: Any) -> tuple[Any, ...]:
        return tuple(row[n] if n in cls.__required_keys__ else row.get(n) for n in names)

    def attributes(row: Any) -> tuple[Any, ...]:
        return tuple(getattr(row, name) for name in names)

    if typing.is_typeddict(cls):
        return row_of(columns, path=path, nullable=False, build=by_name, split=items)
    build = by_name if computed or any(field.kw_only for field in fields) else cls
    # attrgetter is far faster, but gives a tuple only for several names.
    split = attrgetter(*names) if len(names) > 1 else attributes
    return row_of(columns, path=path, nullable=False, build=build, split=split)


def parse_columns(ddl: str) -> Type:
    """The row for the host's canonical DDL. It and its structs are read as dicts."""
    return _Parser(ddl).fields("")


class _Parser:
    def __init__(self, ddl: str) -> None:
        self.tokens = ["", *reversed(TOKEN.findall(ddl))]

    def eat(self, symbol: str) -> bool:
        found = self.tokens[-1] == symbol
        if found:
            self.tokens.pop()
        return found

    def fields(self, path: str) -> Type:
        columns: dict[str, Type] = {}
        while self.tokens[-1] not in ("", ">"):
            name = self.tokens.pop()
            name = name[1:-1].replace("``", "`") if name.startswith("`") else name
            self.eat(":")
            columns[name] = self.type(f"{path}.{name}".lstrip("."))
            self.eat(",")
        return row_of(columns, path=path, build=lambda *v: dict(zip(columns, v, strict=True)))

    def type(self, path: str) -> Type:
        parsed = Type(self.tokens.pop(), path)
        if self.eat("("):
            precision = int(self.tokens.pop())
            scale = int(self.tokens.pop()) if self.eat(",") else 0
            parsed = replace(parsed, precision=precision, scale=scale)
            self.eat(")")
        elif self.eat("<"):
            if parsed.kind == "STRUCT":
                parsed = self.fields(path)
            while not self.eat(">"):
                parsed = replace(parsed, children=(*parsed.children, self.type(f"{path}[]")))
                self.eat(",")
        return parsed
