"""Functions for wasmill, written as ordinary annotated Python.

    @wasmill.scalar
    def domain_of(email: str) -> str:
        return email.rpartition("@")[2]

Annotations give the columns, keyword-only arguments are the query's `params`, and an exception
fails the row that raised it. The decorators return what they are given, so a function can also be
called and tested outside the sandbox.
"""

from . import http
from ._context import Context, Retryable, context
from ._declare import flat_map, foreach, foreach_batch, map, scalar, stateful
from ._schema import Float, Int, SmallInt, Sql, TimestampNtz, TinyInt
from ._state import Key, ListState, MapState, ValueState, timers

__all__ = [
    "Context",
    "Float",
    "Int",
    "Key",
    "ListState",
    "MapState",
    "Retryable",
    "SmallInt",
    "Sql",
    "TimestampNtz",
    "TinyInt",
    "ValueState",
    "context",
    "flat_map",
    "foreach",
    "foreach_batch",
    "http",
    "map",
    "scalar",
    "stateful",
    "timers",
]
