import { keepPreviousData, useQuery } from "@tanstack/react-query";

import { api, body, verbatim } from "../../api/client";
import { useDebounced } from "../../lib/hooks";

/** A query file, and the values that override its `vars`. */
export interface Draft {
  text: string;
  vars: Record<string, string>;
}

const asBody = ({ text }: Draft) => verbatim(text, "application/yaml");
const assignments = ({ vars }: Draft) => Object.entries(vars).map(([name, value]) => `${name}=${value}`);

export function deploy(draft: Draft) {
  return body(
    api.POST("/api/v1/queries", { ...asBody(draft), params: { query: { var: assignments(draft) } } }),
  );
}

export function upgrade(name: string, draft: Draft) {
  const params = { path: { name }, query: { var: assignments(draft) } };
  return body(api.PUT("/api/v1/queries/{name}", { ...asBody(draft), params }));
}

/** Validates the text once typing pauses: as an upgrade, if it bears the name of a deployed query. */
export function useValidation(draft: Draft, deployed?: string) {
  const text = useDebounced(draft.text, 350);
  const validation = useQuery({
    queryKey: ["validation", text, draft.vars, deployed],
    async queryFn({ signal }) {
      const validate = (upgrade?: string) =>
        body(
          api.POST("/api/v1/validate", {
            ...asBody({ ...draft, text }),
            params: { query: { upgrade, var: assignments(draft) } },
            signal,
          }),
        );
      const first = await validate(deployed);
      const upgrades = deployed ?? (first.exists ? (first.name ?? undefined) : undefined);
      return { ...(upgrades === deployed ? first : await validate(upgrades)), upgrades };
    },
    placeholderData: keepPreviousData,
    gcTime: 0,
    refetchInterval: ({ state }) => (state.error ? 2000 : false),
  });
  return {
    validation,
    isCurrent: text === draft.text && validation.isSuccess && !validation.isPlaceholderData,
  };
}
