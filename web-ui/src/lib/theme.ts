import { useSyncExternalStore } from "react";

import { Stored } from "./stored";

const chosen = new Stored("localStorage", "theme");
const listeners = new Set<() => void>();
const applied = () => document.documentElement.dataset.theme;

/** Follows the user's choice, or else the system's. The styles change before any chart reads its colours. */
export function followTheme() {
  const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
  function apply() {
    // Read here alone: in Chromium, reading `matches` just after a change can swallow the change's event.
    document.documentElement.dataset.theme = chosen.get() ?? (systemIsDark.matches ? "dark" : "light");
    listeners.forEach((listener) => listener());
  }
  apply();
  chosen.subscribe(apply);
  systemIsDark.addEventListener("change", apply);
}

function subscribe(listener: () => void) {
  listeners.add(listener);
  return () => void listeners.delete(listener);
}

export function useTheme() {
  return useSyncExternalStore(subscribe, applied);
}

export function toggleTheme() {
  chosen.set(applied() === "dark" ? "light" : "dark");
}

const SERIES_COLOURS = 6;

export const seriesVariable = (index: number) => `--series-${index % SERIES_COLOURS}`;
export const seriesColour = (index: number) => `var(${seriesVariable(index)})`;
