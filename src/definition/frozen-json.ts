const ESCAPE = /\\(?:(ud[89a-f]..)|.)/g;

/**
 * A deep, frozen copy with well-formed text, which neither canonical JSON nor a provider refuses. `JSON.stringify`
 * escapes a surrogate only when it is a lone one.
 */
export function frozenJson<T>(value: T): T {
  const text = JSON.stringify(value).replace(ESCAPE, (escape, surrogate) => (surrogate ? '\uFFFD' : escape));
  return JSON.parse(text, (_key, item: unknown) => Object.freeze(item)) as T;
}
