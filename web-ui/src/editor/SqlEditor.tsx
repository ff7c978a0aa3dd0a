import { sql } from "@codemirror/lang-sql";
import { useMemo } from "react";

import type { SqlTable } from "../api/types";
import { CodeEditor, type EditorProps } from "./CodeEditor";
import { sparkSql } from "./sparkSql";

export default function SqlEditor({ tables, ...editor }: EditorProps & { tables: SqlTable[] }) {
  const language = useMemo(() => {
    const schema = Object.fromEntries(
      tables.map(({ name, columns }) => [name, columns.map(({ name }) => name)]),
    );
    return sql({ dialect: sparkSql, schema, defaultTable: tables[0]?.name, upperCaseKeywords: true });
  }, [tables]);
  return <CodeEditor label="SQL" className="short" language={language} {...editor} />;
}
