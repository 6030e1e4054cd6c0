import { useEffect, useState } from 'preact/hooks';

/** A value that lives outside the components, which render again when it changes. */
export class Store<T> {
  #value: T;
  readonly #listeners = new Set<(value: T) => void>();

  constructor(value: T) {
    this.#value = value;
  }

  get value(): T {
    return this.#value;
  }

  set(value: T): void {
    this.#value = value;
    for (const listener of this.#listeners) listener(value);
  }

  use(): T {
    const [, setSeen] = useState(this.#value);
    useEffect(() => {
      setSeen(this.#value);
      this.#listeners.add(setSeen);
      return () => this.#listeners.delete(setSeen);
    }, [this]);
    return this.#value;
  }
}

const stores = new Map<string, Store<unknown>>();

/** Gives the one store of this name, which outlives the view that uses it. It is for drafts and places. */
export function kept<T>(name: string, initial: T): Store<T> {
  if (!stores.has(name)) stores.set(name, new Store<unknown>(initial));
  return stores.get(name) as Store<T>;
}

/** A hidden tab makes no requests, since each is work for Temporal, and a browser has few connections to a host. */
export const isVisible = new Store(!document.hidden);
document.addEventListener('visibilitychange', () => {
  isVisible.set(!document.hidden);
});

/** Ticks, so that ages stay true. */
export const clock = new Store(0);
setInterval(() => {
  clock.set(clock.value + 1);
}, 5_000);
