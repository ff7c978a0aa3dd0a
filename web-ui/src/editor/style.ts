import { HighlightStyle, syntaxHighlighting } from "@codemirror/language";
import { EditorView } from "@codemirror/view";
import { tags } from "@lezer/highlight";

const tint = (colour: string, percent: number) =>
  `color-mix(in srgb, var(${colour}) ${percent}%, transparent)`;

/** Written in the page's CSS variables, so it follows the theme. */
export const style = [
  EditorView.theme({
    "&": { fontSize: "13px" },
    "&.cm-focused": { outline: "none" },
    ".cm-scroller": { fontFamily: "var(--mono)", fontVariantLigatures: "none", lineHeight: "1.6" },
    ".cm-content": { padding: "10px 0", caretColor: "var(--text)" },
    // A wrapped line hangs, so that it does not look like a key of the top level.
    ".cm-line": { paddingLeft: "calc(8ch + 6px)", textIndent: "-8ch" },
    ".cm-gutters": { border: "none", background: "var(--surface)", color: "var(--muted)" },
    ".cm-lineNumbers .cm-gutterElement": { padding: "0 6px 0 12px" },
    "&.cm-focused .cm-activeLine": { background: tint("--accent", 6) },
    ".cm-activeLine": { background: "none" },
    ".cm-lintRange-error": { backgroundColor: tint("--bad", 14) },
    ".cm-tooltip, .cm-panels": {
      border: "1px solid var(--line-strong)",
      background: "var(--surface)",
      color: "var(--text)",
    },
    ".cm-tooltip-lint": { maxWidth: "min(560px, 90vw)" },
    ".cm-tooltip-autocomplete ul li[aria-selected]": { background: "var(--accent-fill)", color: "#fff" },
    ".cm-button, .cm-textfield": { height: "auto", background: "var(--sunken)" },
  }),
  syntaxHighlighting(
    HighlightStyle.define([
      { tag: [tags.keyword, tags.propertyName], color: "var(--accent)" },
      { tag: tags.string, color: "var(--good)" },
      { tag: [tags.number, tags.bool, tags.null, tags.typeName], color: "var(--warn)" },
      { tag: [tags.comment, tags.punctuation], color: "var(--muted)" },
    ]),
  ),
];
