import type { CompletionSource } from "@codemirror/autocomplete";
import { yamlLanguage } from "@codemirror/lang-yaml";

import { lintGutter } from "@codemirror/lint";
import { EditorState } from "@codemirror/state";
import { parseMixed } from "@lezer/common";
import { useMemo } from "react";

import type { Module } from "../api/types";
import { CodeEditor, type EditorProps } from "./CodeEditor";
import { sparkSql } from "./sparkSql";

/** YAML in which the value of `sql` is SQL. */
const queryLanguage = yamlLanguage.configure({
  wrap: parseMixed(({ name, node }, input) => {
    const value = name === "BlockLiteralContent" ? node.parent : name === "Literal" ? node : null;
    const key = value?.parent?.name === "Pair" ? value.parent.firstChild : null;
    return key && input.read(key.from, key.to) === "sql" ? { parser: sparkSql.language.parser } : null;
  }),
});

const FIELDS = `
  name vars modules sources tables steps sink sinks deadLetters trigger checkpointLocation parallelism timeZone
  minBatchesToRetain format table schema options from outputMode partitionBy maxRatio sql withWatermark column delay
  dropDuplicates dropDuplicatesWithinWatermark map flatMap transformWithState function params keep key timeMode
  eventTimeColumn initialState orderBy processingTime realTime keys sequenceBy deleteWhen exceptColumns storage`
  .trim()
  .split(/\s+/)
  .map((label) => ({ label, apply: `${label}: ` }));

/** Offers the query file's fields where a key can stand, and after `alias.` the functions of that module. */
function completions(modules: Module[]): CompletionSource {
  return (context) => {
    const call = context.matchBefore(/\w+\.\w*/);
    if (call) {
      const alias = call.text.split(".")[0]!;
      const declared = [...context.state.doc.toString().matchAll(/(\w+):[ \t]*["']?([\w-]+)/g)];
      const module = modules.find(({ name }) =>
        declared.some(([, key, value]) => key === alias && value === name),
      );
      const options = module?.functions.map(({ name, kind, input }) => ({
        label: name,
        detail: `${kind} (${input})`,
      }));
      return options ? { from: call.from + alias.length + 1, options, validFor: /^\w*$/ } : null;
    }
    const word = context.matchBefore(/\w*/)!;
    const line = context.state.doc.lineAt(word.from);
    const isKey = /(^\s*(- )?|\{\s*)$/.test(line.text.slice(0, word.from - line.from));
    const inSql = sparkSql.language.isActiveAt(context.state, context.pos, -1);
    if (!isKey || inSql || (!word.text && !context.explicit)) return null;
    return { from: word.from, options: FIELDS, validFor: /^\w*$/ };
  };
}

export default function YamlEditor({ modules, ...editor }: EditorProps & { modules?: Module[] }) {
  const language = useMemo(() => {
    const data = [{ autocomplete: completions(modules ?? []) }];
    return [queryLanguage, lintGutter(), EditorState.languageData.of(() => data)];
  }, [modules]);
  return (
    <CodeEditor
      label="Query file"
      className={editor.onChange ? "tall" : ""}
      language={language}
      {...editor}
    />
  );
}
