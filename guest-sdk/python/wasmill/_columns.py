"""Arrow buffers to Python values and back, a whole column at a time.

A value that Python cannot hold is a *fault* of its row. It is reported beside the values rather
than raised, so that the other rows go on.
"""

import decimal
import reprlib
from array import array
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from datetime import date, datetime, timedelta
from itertools import accumulate, chain, pairwise
from typing import Any

from ._context import EPOCH
from ._schema import Type

Faults = dict[int, str]

CODES = {
    "TINYINT": "b",
    "SMALLINT": "h",
    "INT": "i",
    "BIGINT": "q",
    "FLOAT": "f",
    "DOUBLE": "d",
    "DATE": "i",
    "TIMESTAMP": "q",
    "TIMESTAMP_NTZ": "q",
    "INTERVAL DAY TO SECOND": "q",
    "INTERVAL YEAR TO MONTH": "i",
}
#: Each kind of time is a count of units from an origin.
TIMES: dict[str, tuple[Any, timedelta]] = {
    "DATE": (date(1970, 1, 1), timedelta(days=1)),
    "TIMESTAMP": (EPOCH, timedelta(microseconds=1)),
    "TIMESTAMP_NTZ": (datetime(1970, 1, 1), timedelta(microseconds=1)),
    "INTERVAL DAY TO SECOND": (timedelta(), timedelta(microseconds=1)),
}
#: What takes the slot of a NULL, where that is not 0.
BLANKS: dict[str, Any] = {"STRING": "", "BINARY": b"", "ARRAY": (), "MAP": {}}
BLANKS |= {kind: origin for kind, (origin, _) in TIMES.items()}
DIGITS = {True: "1", False: "0"}
EXACT = decimal.Context(prec=38)


class Unfit(ValueError):
    """A value that does not fit its column."""


def decode_rows(row: Type, count: int, buffers: Sequence[bytes]) -> tuple[list[Any], Faults]:
    columns, faults = decode_columns(row, count, iter(buffers))
    return _convert(row, row.build, columns, count, (), faults), faults


def decode_columns(
    row: Type, count: int, buffers: Iterator[bytes]
) -> tuple[list[list[Any]], Faults]:
    columns: list[list[Any]] = []
    faults: Faults = {}
    for child in row.children:
        values, more = _decode(child, count, buffers) if count else ([], {})
        columns.append(values)
        faults = more | faults
    return columns, faults


def _decode(type_: Type, count: int, buffers: Iterator[bytes]) -> tuple[list[Any], Faults]:
    validity = next(buffers)
    nulls = {i for i, bit in enumerate(_bits(validity, count)) if bit == "0"} if validity else set()
    faults: Faults = {}
    values: list[Any]
    kind = type_.kind
    if kind in CODES:
        values = _numbers(CODES[kind], next(buffers), count)
        if kind in TIMES:
            origin, unit = TIMES[kind]
            values = _convert(type_, lambda n: origin + unit * n, [values], count, nulls, faults)
    elif kind == "BOOLEAN":
        values = [bit == "1" for bit in _bits(next(buffers), count)]
    elif kind == "DECIMAL":
        data = next(buffers)
        whole = (
            int.from_bytes(data[i * 16 : i * 16 + 16], "little", signed=True) for i in range(count)
        )
        values = [EXACT.scaleb(number, -type_.scale) for number in whole]
    elif kind == "STRUCT":
        columns, faults = decode_columns(type_, count, buffers)
        values = _convert(type_, type_.build, columns, count, nulls, faults)
    else:
        offsets = _numbers("i", next(buffers), count + 1)
        if kind in ("STRING", "BINARY"):
            values = _slices(next(buffers), offsets, text=kind == "STRING")
        else:
            values = _collections(type_, offsets, buffers, nulls, faults)
    for index in nulls:
        values[index] = None
        faults.pop(index, None)
    if nulls and not type_.nullable:
        message = f"`{type_.path}` is NULL; add `| None` to its annotation, or filter such rows out"
        faults |= dict.fromkeys(nulls, message)
    return values, faults


def _bits(data: bytes, count: int) -> str:
    return f"{int.from_bytes(data, 'little'):0{count}b}"[::-1][:count]


def _numbers(code: str, data: bytes, count: int) -> list[Any]:
    numbers = array(code)
    numbers.frombytes(data[: count * numbers.itemsize])
    return numbers.tolist()


def _slices(data: bytes, offsets: list[int], *, text: bool) -> list[Any]:
    if text and not data.isascii():
        return [data[start:end].decode() for start, end in pairwise(offsets)]
    # In ASCII an offset counts characters too, so the column is decoded once.
    whole = data.decode() if text else data
    return [whole[start:end] for start, end in pairwise(offsets)]


def _collections(
    type_: Type, offsets: list[int], buffers: Iterator[bytes], nulls: set[int], faults: Faults
) -> list[Any]:
    parts = []
    for child in type_.children:
        flat, inner = _decode(child, offsets[-1], buffers)
        parts.append([flat[start:end] for start, end in pairwise(offsets)])
        faults |= {bisect_right(offsets, index) - 1: fault for index, fault in inner.items()}
    if type_.kind == "ARRAY":
        return parts[0]
    count = len(offsets) - 1
    return _convert(type_, lambda k, v: dict(zip(k, v, strict=True)), parts, count, nulls, faults)


def _convert(
    type_: Type,
    make: Callable[..., Any],
    columns: list[list[Any]],
    count: int,
    nulls: Collection[int],
    faults: Faults,
) -> list[Any]:
    """Calls `make` on each row that is neither NULL nor at fault, and adds the faults it raises."""
    values: list[Any] = []
    for index, arguments in enumerate(zip(*columns, strict=True) if columns else [()] * count):
        try:
            values.append(None if index in nulls or index in faults else make(*arguments))
        except Exception as error:  # noqa: BLE001 (a record's constructor may raise anything)
            values.append(None)
            faults[index] = f"cannot read {_place(type_)}: {type(error).__name__}: {error}"
    return values


def _place(type_: Type) -> str:
    return f"`{type_.path}`" if type_.path else "the row"


def encode_rows(columns: Sequence[Type], rows: Sequence[tuple[Any, ...]]) -> list[bytes]:
    """The buffers for rows given as tuples. Raises `Unfit` for the first value that is."""
    buffers: list[bytes] = []
    for index, column in enumerate(columns):
        _encode(column, [row[index] for row in rows], buffers)
    return buffers


def _encode(type_: Type, values: list[Any], buffers: list[bytes]) -> None:
    try:
        _encode_unchecked(type_, values, buffers)
    except Unfit:
        raise
    except Exception as error:  # noqa: BLE001 (the values may be of any type)
        if len(values) > 1:
            for value in values:
                _encode(type_, [value], [])
        raise Unfit(
            f"{_place(type_)} is {type_.ddl()} and cannot hold {reprlib.repr(values[0])}: {error}"
        ) from None


def _encode_unchecked(type_: Type, values: list[Any], buffers: list[bytes]) -> None:
    kind = type_.kind
    has_nulls = None in values
    buffers.append(_pack([DIGITS[v is not None] for v in values]) if has_nulls else b"")
    if kind == "STRUCT":
        blank = (None,) * len(type_.children)
        rows = [blank if value is None else type_.split(value) for value in values]
        buffers += encode_rows(type_.children, rows)
        return
    if has_nulls:
        filler = BLANKS.get(kind, 0)
        values = [filler if value is None else value for value in values]
    if kind in TIMES:
        origin, unit = TIMES[kind]
        values = [(value - origin) // unit for value in values]
    if kind in CODES:
        buffers.append(array(CODES[kind], values).tobytes())
    elif kind == "BOOLEAN":
        buffers.append(_pack([DIGITS[value] for value in values]))
    elif kind == "DECIMAL":
        buffers.append(b"".join(_unscaled(type_, value) for value in values))
    elif kind == "STRING" and (text := "".join(values)).isascii():
        buffers += (_offsets(values), text.encode())
    elif kind in ("STRING", "BINARY"):
        values = [v.encode() if kind == "STRING" else bytes(memoryview(v)) for v in values]
        buffers += (_offsets(values), b"".join(values))
    else:
        _encode_collections(type_, values, buffers)


def _encode_collections(type_: Type, values: list[Any], buffers: list[bytes]) -> None:
    if type_.kind == "ARRAY" and any(isinstance(v, str | bytes | Mapping) for v in values):
        raise TypeError("give a list")
    buffers.append(_offsets(values))
    flat = list(chain.from_iterable(values))
    _encode(type_.children[0], flat, buffers)
    if type_.kind == "MAP":
        if None in flat:
            raise TypeError("a key is None")
        _encode(type_.children[1], [v for value in values for v in value.values()], buffers)


def _pack(bits: list[str]) -> bytes:
    return int("0" + "".join(reversed(bits)), 2).to_bytes((len(bits) + 7) // 8, "little")


def _offsets(values: list[Any]) -> bytes:
    return array("i", accumulate(map(len, values), initial=0)).tobytes()


def _unscaled(type_: Type, value: Any) -> bytes:
    number = decimal.Decimal(value)
    if number.is_finite() and (not number or number.adjusted() < type_.precision):
        sign, digits, exponent = number.as_tuple()
        shifted = decimal.Decimal((sign, digits, int(exponent) + type_.scale))
        whole = int(shifted.to_integral_value(decimal.ROUND_HALF_UP))
        if abs(whole) < 10**type_.precision:
            return whole.to_bytes(16, "little", signed=True)
    raise OverflowError("it is out of range")
