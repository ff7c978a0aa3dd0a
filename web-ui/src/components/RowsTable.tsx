import type { ReactNode } from "react";

import type { Column, Rows } from "../api/types";
import { Notice } from "./feedback";
import { Table } from "./Table";

const NUMERIC = /^(TINYINT|SMALLINT|INT|BIGINT|FLOAT|DOUBLE|DECIMAL)\b/i;
const LONGEST_CELL = 4000;

export function Cell({ value }: { value: unknown }) {
  if (value == null) return <div className="cell null">NULL</div>;
  const text = typeof value === "string" ? value : JSON.stringify(value);
  return (
    <div className="cell">
      {text.slice(0, LONGEST_CELL)}
      {text.length > LONGEST_CELL && (
        <span className="muted">… and {text.length - LONGEST_CELL} more characters</span>
      )}
    </div>
  );
}

interface RowsTableProps extends Pick<Rows, "columns" | "rows"> {
  label: string;
  empty: ReactNode;
}

export function RowsTable({ label, columns, rows, empty }: RowsTableProps) {
  const repeated = columns.find(
    ({ name }, index) => columns.findIndex((other) => other.name === name) < index,
  );
  if (repeated) {
    // A row is a JSON object, so one of the two would show the other's values.
    return (
      <div className="padded">
        <Notice tone="warn">
          Two columns are named “{repeated.name}”. Rename one with AS to see the rows.
        </Notice>
      </div>
    );
  }
  return (
    <Table<Rows["rows"][number]>
      label={label}
      bounded
      rows={rows}
      empty={empty}
      columns={columns.map(({ name, type }) => ({
        title: name,
        note: type,
        className: NUMERIC.test(type) ? "number top" : "top",
        cell: (row) => <Cell value={row[name]} />,
      }))}
    />
  );
}

export function SchemaTable({ label, columns }: { label: string; columns: Column[] }) {
  return (
    <Table
      label={label}
      bounded
      rows={columns}
      columns={[
        { title: "Column", className: "top", cell: ({ name }) => <Cell value={name} /> },
        { title: "Type", className: "muted", cell: ({ type }) => <Cell value={type} /> },
      ]}
    />
  );
}
