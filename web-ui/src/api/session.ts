import { createContext, useContext } from "react";

import { cache } from "./cache";
import { lastingToken, tabToken } from "./client";
import type { Role, ServerInfo } from "./types";

export const ROLES: Role[] = ["viewer", "deployer", "admin"];

export const ServerContext = createContext<ServerInfo | null>(null);

export function useServer(): ServerInfo {
  return useContext(ServerContext)!;
}

/** Whether the caller has at least this role. It only hides controls: the server decides. */
export function hasRole(server: ServerInfo, role: Role): boolean {
  return ROLES.indexOf(server.role) >= ROLES.indexOf(role);
}

export function useRole(role: Role): boolean {
  return hasRole(useServer(), role);
}

/** Signs in, or with `null` out, and forgets all that the last token could see. */
export function setToken(token: string | null, lasting = false) {
  tabToken.set(lasting ? null : token);
  lastingToken.set(lasting ? token : null);
  void cache.resetQueries();
}
