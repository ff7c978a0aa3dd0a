import { MutationCache, QueryCache, QueryClient } from "@tanstack/react-query";

import { hasStatus } from "./client";

export const SERVER_KEY = ["server"];

/** For a mutation that changes nothing on the server. */
export const READ_ONLY = { meta: { readOnly: true } };

function recheckToken(error: Error) {
  if (hasStatus(error, 401)) void cache.invalidateQueries({ queryKey: SERVER_KEY });
}

export const cache: QueryClient = new QueryClient({
  defaultOptions: {
    // Polling is the retry. A server on this machine is within reach even when the browser is offline.
    queries: { retry: false, networkMode: "always" },
    mutations: { networkMode: "always" },
  },
  queryCache: new QueryCache({
    onError(error, query) {
      if (query.queryKey[0] !== SERVER_KEY[0]) recheckToken(error);
    },
  }),
  mutationCache: new MutationCache({
    onError: recheckToken,
    onSuccess(_data, _variables, _result, mutation) {
      if (!mutation.meta?.readOnly) void cache.invalidateQueries();
    },
  }),
});
