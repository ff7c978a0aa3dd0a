import { SQLDialect } from "@codemirror/lang-sql";

/** Only the words that shape a query: the standard's list would colour many a column's name. */
export const sparkSql = SQLDialect.define({
  keywords:
    "all and anti as asc between by case cast cross desc distinct else end except exists filter from full group " +
    "having ilike in inner intersect interval is join lateral left like limit not nulls on or order outer over " +
    "partition right rlike select semi then try_cast union using values view when where with",
  types: "array bigint binary boolean decimal double float int map smallint string struct tinyint",
  identifierQuotes: "`",
  doubleQuotedStrings: true,
  backslashEscapes: true,
});
