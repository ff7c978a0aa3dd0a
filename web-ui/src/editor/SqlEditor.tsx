import { sql, SQLDialect, StandardSQL } from "@codemirror/lang-sql";
import { useMemo } from "react";

import type { SqlTable } from "../api/types";
import { CodeEditor, type EditorProps } from "./CodeEditor";

const dialect = SQLDialect.define({
  ...StandardSQL.spec,
  identifierQuotes: "`",
  doubleQuotedStrings: true,
  backslashEscapes: true,
});

export default function SqlEditor({ tables, ...editor }: EditorProps & { tables: SqlTable[] }) {
  const language = useMemo(() => {
    const schema = Object.fromEntries(
      tables.map(({ name, columns }) => [name, columns.map(({ name }) => name)]),
    );
    return sql({ dialect, schema, defaultTable: tables[0]?.name, upperCaseKeywords: true });
  }, [tables]);
  return <CodeEditor label="SQL" className="short" language={language} {...editor} />;
}
