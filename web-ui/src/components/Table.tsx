import { ArrowDown, ArrowUp } from "lucide-react";
import { useState, type Key, type ReactNode } from "react";

export interface Column<T> {
  title: string;
  /** A second line of the heading. */
  note?: string;
  cell: (row: T) => ReactNode;
  /** `number`, `actions`, `fill`, `top`, `wide-only` and so on. */
  className?: string;
  sortBy?: (row: T) => string | number;
}

interface TableProps<T> {
  label: string;
  columns: Column<T>[];
  rows: readonly T[];
  rowKey?: (row: T) => Key;
  /** Scroll inside the table rather than lengthen the page. */
  bounded?: boolean;
  empty?: ReactNode;
}

export function Table<T>({ label, columns, rows, rowKey, bounded, empty }: TableProps<T>) {
  const [sort, setSort] = useState<{ column: number; descending: boolean }>();
  if (rows.length === 0 && empty) return empty;

  const sortBy = sort && columns[sort.column]?.sortBy;
  const sorted = sortBy
    ? rows.toSorted((a, b) => compare(sortBy(a), sortBy(b)) * (sort.descending ? -1 : 1))
    : rows;

  function heading({ title, note, className, sortBy }: Column<T>, column: number) {
    const order = sort?.column === column ? (sort.descending ? "descending" : "ascending") : undefined;
    return (
      <th key={column} scope="col" className={className} aria-sort={order}>
        {sortBy ? (
          <button type="button" onClick={() => setSort({ column, descending: order !== "descending" })}>
            {title}
            {order && (order === "descending" ? <ArrowDown /> : <ArrowUp />)}
          </button>
        ) : (
          <span className={className === "actions" ? "visually-hidden" : undefined}>{title}</span>
        )}
        {note && (
          <div className="type clip" title={note}>
            {note}
          </div>
        )}
      </th>
    );
  }

  return (
    <div className={`table-scroll ${bounded ? "bounded" : ""}`}>
      <table className="table" aria-label={label}>
        <thead>
          <tr>{columns.map(heading)}</tr>
        </thead>
        <tbody>
          {sorted.map((row, index) => (
            <tr key={rowKey?.(row) ?? index}>
              {columns.map(({ cell, className }, column) => (
                <td key={column} className={className}>
                  {cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

function compare(a: string | number, b: string | number): number {
  return typeof a === "number" && typeof b === "number" ? a - b : String(a).localeCompare(String(b));
}
