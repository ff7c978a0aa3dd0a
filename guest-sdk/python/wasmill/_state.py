"""State variables and timers. Each acts on the key whose handler is running."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, Generic, TypeVar, overload

from ._context import MILLISECOND, from_millis, to_millis
from ._schema import Type, record_or_column, row_of

if TYPE_CHECKING:
    from ._call import Store

T = TypeVar("T")
K = TypeVar("K")
D = TypeVar("D")

#: The values of the query's `key` columns, in its order.
Key = tuple[Any, ...]
#: How long state lives after its last write. A callable is given the function's object, and so
#: can read its params.
Ttl = timedelta | Callable[[Any], timedelta | None] | None

NO_COLUMNS = row_of({})


class Variable:
    kind: str

    def __init__(self, key: Type, value: Type, ttl: Ttl) -> None:
        self.key_row, self.value_row, self.ttl = key, value, ttl
        self.bound: Store | None = None

    def ttl_ms(self, owner: object | None) -> int:
        """0 for ever, and for a TTL that depends on params which are not yet known."""
        ttl = self.ttl
        if callable(ttl):
            ttl = None if owner is None else ttl(owner)
        if ttl is not None and ttl < MILLISECOND:
            raise ValueError(f"a TTL of {ttl} is too short; give at least a millisecond, or None")
        return 0 if ttl is None else ttl // MILLISECOND

    @property
    def store(self) -> "Store":
        if self.bound is None:
            raise RuntimeError(
                "state and timers work only in the handlers of a @wasmill.stateful class, "
                "and a variable must be an attribute of that class"
            )
        return self.bound

    def clear(self) -> None:
        """Removes all that this key holds here."""
        self.store.clear()


class ValueState(Variable, Generic[T]):
    """One value for each key: a record, or a plain type kept in a column named `value`."""

    kind = "value"

    def __init__(self, value: type[T], *, ttl: Ttl = None) -> None:
        super().__init__(NO_COLUMNS, record_or_column(value, "value"), ttl)

    @overload
    def get(self) -> T | None: ...
    @overload
    def get(self, default: D) -> T | D: ...
    def get(self, default: Any = None) -> Any:
        return self.store.get_value(default)

    def set(self, value: T) -> None:
        """Stores the value and restarts its TTL. Changing what `get` gave stores nothing."""
        self.store.set_value(value)


class ListState(Variable, Generic[T]):
    """A list for each key. It is read in pages, and appending does not read it."""

    kind = "list"

    def __init__(self, element: type[T], *, ttl: Ttl = None) -> None:
        super().__init__(NO_COLUMNS, record_or_column(element, "value"), ttl)

    def __iter__(self) -> Iterator[T]:
        return (element for _, element in self.store.scan())

    def append(self, element: T) -> None:
        self.store.put((), element)

    def extend(self, elements: Iterable[T]) -> None:
        for element in elements:
            self.append(element)

    def replace(self, elements: Iterable[T]) -> None:
        # `elements` may be reading this very list.
        kept = list(elements)
        self.clear()
        self.extend(kept)


class MapState(Variable, Generic[K, T]):
    """A map for each key, read by entry or in pages, in no particular order."""

    kind = "map"

    def __init__(self, key: type[K], value: type[T], *, ttl: Ttl = None) -> None:
        super().__init__(record_or_column(key, "key"), record_or_column(value, "value"), ttl)

    @overload
    def get(self, key: K) -> T | None: ...
    @overload
    def get(self, key: K, default: D) -> T | D: ...
    def get(self, key: K, default: Any = None) -> Any:
        return next(iter(self.store.lookup(key)), default)

    def __getitem__(self, key: K) -> T:
        found: list[T] = self.store.lookup(key)
        if not found:
            raise KeyError(key)
        return found[0]

    def __contains__(self, key: K) -> bool:
        return bool(self.store.lookup(key))

    def __setitem__(self, key: K, value: T) -> None:
        self.store.put(key, value)

    def __delitem__(self, key: K) -> None:
        """Removes the entry if there is one."""
        self.store.remove(key)

    def __iter__(self) -> Iterator[K]:
        return (key for key, _ in self.items())

    def items(self) -> Iterator[tuple[K, T]]:
        return self.store.scan()

    def values(self) -> Iterator[T]:
        return (value for _, value in self.items())


class Timers(Variable):
    """The key's timers, to the millisecond, on the clock that the step's `timeMode` names."""

    kind = "map"

    def __init__(self) -> None:
        super().__init__(record_or_column(int, "expiry"), NO_COLUMNS, None)

    def register(self, expiry: datetime) -> None:
        self.store.put(to_millis(expiry), ())

    def delete(self, expiry: datetime) -> None:
        self.store.remove(to_millis(expiry))

    def __iter__(self) -> Iterator[datetime]:
        return (from_millis(expiry) for expiry, _ in self.store.scan())


timers = Timers()
