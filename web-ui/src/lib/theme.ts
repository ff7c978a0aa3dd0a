import { useSyncExternalStore } from "react";

import { Stored } from "./stored";

const chosen = new Stored("localStorage", "theme");
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

function current(): string {
  return chosen.get() ?? (systemIsDark.matches ? "dark" : "light");
}

function subscribe(listener: () => void) {
  const unsubscribe = chosen.subscribe(listener);
  systemIsDark.addEventListener("change", listener);
  return () => {
    unsubscribe();
    systemIsDark.removeEventListener("change", listener);
  };
}

/** Call before the first render, so that the styles change before any chart reads its colours. */
export function applyTheme() {
  const apply = () => (document.documentElement.dataset.theme = current());
  apply();
  subscribe(apply);
}

export function useTheme(): string {
  return useSyncExternalStore(subscribe, current);
}

export function toggleTheme() {
  chosen.set(current() === "dark" ? "light" : "dark");
}

const SERIES_COLOURS = 6;

export const seriesVariable = (index: number) => `--series-${index % SERIES_COLOURS}`;
export const seriesColour = (index: number) => `var(${seriesVariable(index)})`;
