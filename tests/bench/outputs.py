"""Whether two engines wrote the same rows, in any order, with floats equal to a tolerance."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

RELATIVE_TOLERANCE = 1e-9


def difference(ours: pa.Table, theirs: pa.Table) -> str | None:
    """The first way in which the tables differ, if any. Empty ones prove nothing, and differ."""
    if ours.num_rows != theirs.num_rows or ours.num_rows == 0:
        return f"{ours.num_rows:,} rows against {theirs.num_rows:,}"
    ours, theirs = _flat(ours), _flat(theirs)
    if ours.column_names != theirs.column_names:
        return f"the columns {ours.column_names} against {theirs.column_names}"
    try:
        # Engines store times, strings and decimals differently. A cast that loses anything fails.
        ours = ours.cast(theirs.schema)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        return f"other types: {error}"
    # Floats come last, so that their rounding cannot reorder rows that differ in anything else.
    fields = sorted(theirs.schema, key=lambda field: pa.types.is_floating(field.type))
    order = [(field.name, "ascending") for field in fields]
    ours, theirs = ours.sort_by(order), theirs.sort_by(order)
    for name in theirs.column_names:
        row = pc.index(_equal(ours[name], theirs[name]), False).as_py()
        if row >= 0:
            return f"`{name}` in {ours.take([row]).to_pylist()[0]} against {theirs[name][row]}"
    return None


def _flat(table: pa.Table) -> pa.Table:
    """With a column for each field of a struct, and every column nullable."""
    table = table.flatten()
    return pa.table(table.columns, names=table.column_names)


def _equal(ours: pa.ChunkedArray, theirs: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_floating(theirs.type):
        close = np.isclose(ours, theirs, rtol=RELATIVE_TOLERANCE, atol=0, equal_nan=True)
        same = pa.array(close)
    else:
        same = pc.equal(ours, theirs).fill_null(True)
    return pc.and_(same, pc.equal(ours.is_null(), theirs.is_null()))
