import { useSyncExternalStore } from "react";

/** A string in the browser's storage that components can watch. Where storage is blocked, it lasts until a reload. */
export class Stored {
  private value: string | null = null;
  private readonly listeners = new Set<() => void>();

  constructor(
    private readonly area: "localStorage" | "sessionStorage",
    name: string,
    // Servers behind one proxy share an origin, and so its storage.
    private readonly key = `wasmill:${location.pathname}:${name}`,
  ) {
    this.value = this.access((storage) => storage.getItem(this.key));
  }

  get = () => this.value;

  set = (value: string | null) => {
    this.value = value;
    this.access((storage) =>
      value === null ? storage.removeItem(this.key) : storage.setItem(this.key, value),
    );
    this.listeners.forEach((listener) => listener());
  };

  subscribe = (listener: () => void) => {
    this.listeners.add(listener);
    return () => void this.listeners.delete(listener);
  };

  private access<T>(action: (storage: Storage) => T): T | null {
    try {
      return action(window[this.area]);
    } catch {
      return null;
    }
  }
}

export function useStored(stored: Stored): string | null {
  return useSyncExternalStore(stored.subscribe, stored.get);
}
