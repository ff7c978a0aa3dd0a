import { flatMap, t } from "wasmill";

export const words = flatMap(
  { doc: "A row for each word of the note.", input: { note: t.string.nullable() }, output: { word: t.string } },
  function* ({ note }) {
    for (const word of note?.match(/\S+/g) ?? []) yield { word };
  },
);
