import { autocompletion } from "@codemirror/autocomplete";
import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import { bracketMatching } from "@codemirror/language";
import { setDiagnostics } from "@codemirror/lint";
import { searchKeymap } from "@codemirror/search";
import { Compartment, EditorState, type Extension, type Text } from "@codemirror/state";
import { EditorView, highlightActiveLine, keymap, lineNumbers } from "@codemirror/view";
import { useEffect, useEffectEvent, useImperativeHandle, useLayoutEffect, useRef, type Ref } from "react";

import type { Diagnostic } from "../api/types";
import { style } from "./style";

export interface EditorHandle {
  goTo: (diagnostic: Diagnostic) => void;
}

export interface EditorProps {
  ref?: Ref<EditorHandle>;
  value: string;
  /** Without it the text is read-only. */
  onChange?: (value: string) => void;
  /** On Ctrl+Enter. */
  onSubmit?: (value: string) => void;
  /** For the present `value`; leave it out while they are not known. */
  diagnostics?: Diagnostic[];
}

interface CodeEditorProps extends EditorProps {
  label: string;
  className: string;
  language: Extension;
}

const languageSlot = new Compartment();

/** From the place that the server names to the end of its line. */
function rangeOf(text: Text, { line, column }: Diagnostic) {
  const { from, to, text: content } = text.line(Math.min(Math.max(line ?? 1, 1), text.lines));
  const start = from + (column ? [...content].slice(0, column - 1).join("").length : content.search(/\S|$/));
  return { from: start < to ? start : from, to };
}

/** Tab is not captured, so the keyboard can always leave; Ctrl+] and Ctrl+[ indent. */
export function CodeEditor({
  ref,
  label,
  className,
  language,
  value,
  onChange,
  onSubmit,
  diagnostics,
}: CodeEditorProps) {
  const holder = useRef<HTMLDivElement>(null);
  const view = useRef<EditorView>(null);
  const changed = useEffectEvent((text: string) => onChange?.(text));
  const submitted = useEffectEvent((text: string) => onSubmit?.(text));

  const create = useEffectEvent(() => {
    const submit = ({ state }: EditorView) => {
      submitted(state.doc.toString());
      return true;
    };
    return new EditorView({
      parent: holder.current!,
      doc: value,
      extensions: [
        style,
        lineNumbers(),
        history(),
        bracketMatching(),
        highlightActiveLine(),
        autocompletion({ icons: false }),
        languageSlot.of([]),
        keymap.of([{ key: "Mod-Enter", run: submit }, ...defaultKeymap, ...historyKeymap, ...searchKeymap]),
        EditorState.readOnly.of(!onChange),
        EditorView.lineWrapping,
        EditorView.contentAttributes.of({ "aria-label": label }),
        EditorView.updateListener.of(({ docChanged, state }) => docChanged && changed(state.doc.toString())),
      ],
    });
  });

  useEffect(() => {
    const created = (view.current = create());
    return () => created.destroy();
  }, []);

  useEffect(() => view.current!.dispatch({ effects: languageSlot.reconfigure(language) }), [language]);

  useLayoutEffect(() => {
    // Not a passive effect: by the time that one ran, more keys could have been typed.
    const editor = view.current;
    if (editor && !editor.state.doc.eq(editor.state.toText(value))) {
      editor.dispatch({ changes: { from: 0, to: editor.state.doc.length, insert: value } });
    }
  }, [value]);

  useEffect(() => {
    if (!diagnostics) return;
    const { state } = view.current!;
    const marks = diagnostics
      .filter(({ line }) => line)
      .map((each) => ({ ...rangeOf(state.doc, each), severity: "error" as const, message: each.message }));
    view.current!.dispatch(setDiagnostics(state, marks));
  }, [diagnostics]);

  useImperativeHandle(ref, () => ({
    goTo(diagnostic) {
      const editor = view.current!;
      editor.dispatch({
        selection: { anchor: rangeOf(editor.state.doc, diagnostic).from },
        scrollIntoView: true,
      });
      editor.focus();
    },
  }));

  return <div ref={holder} className={`code ${className}`} />;
}
