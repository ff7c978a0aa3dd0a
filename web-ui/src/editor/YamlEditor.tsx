import type { CompletionSource } from "@codemirror/autocomplete";
import { yaml, yamlLanguage } from "@codemirror/lang-yaml";
import { syntaxTree } from "@codemirror/language";
import { lintGutter } from "@codemirror/lint";
import { useMemo } from "react";

import type { Module } from "../api/types";
import { CodeEditor, type EditorProps } from "./CodeEditor";

const FIELDS = `
  name vars modules sources tables steps sink sinks deadLetters trigger checkpointLocation parallelism timeZone
  minBatchesToRetain format schema options from outputMode partitionBy maxRatio sql withWatermark column delay
  dropDuplicates dropDuplicatesWithinWatermark map flatMap transformWithState function params keep key timeMode
  eventTimeColumn initialState orderBy processingTime`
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
    const inText = syntaxTree(context.state).resolveInner(context.pos, -1).name.startsWith("BlockLiteral");
    if (!isKey || inText || (!word.text && !context.explicit)) return null;
    return { from: word.from, options: FIELDS, validFor: /^\w*$/ };
  };
}

export default function YamlEditor({ modules, ...editor }: EditorProps & { modules?: Module[] }) {
  const language = useMemo(
    () => [yaml(), lintGutter(), yamlLanguage.data.of({ autocomplete: completions(modules ?? []) })],
    [modules],
  );
  return (
    <CodeEditor
      label="Query file"
      className={editor.onChange ? "tall" : ""}
      language={language}
      {...editor}
    />
  );
}
