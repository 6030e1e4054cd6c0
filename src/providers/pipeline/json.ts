/** A JSON object on its way to or from a provider. An `undefined` field is not sent. */
export type Fields = Readonly<Record<string, unknown>>;

export function isFields(value: unknown): value is Fields {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** `undefined` if the text is not JSON. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

export function nestsDeeperThan(levels: number, value: unknown): boolean {
  if (typeof value !== 'object' || value === null) return false;
  return levels === 0 || Object.values(value).some((item) => nestsDeeperThan(levels - 1, item));
}

/** Objects merge, `null` removes a field that `base` has, and anything else replaces. */
export function merge(base: Fields, patch: Fields): Fields {
  const merged = Object.entries(patch).map(([key, value]): [string, unknown] => {
    const old = base[key];
    if (value === null && old !== undefined) return [key, undefined];
    return [key, isFields(old) && isFields(value) ? merge(old, value) : value];
  });
  return { ...base, ...Object.fromEntries(merged) };
}

/** Some servers refuse an empty list where they accept none. */
export function nonEmpty<T>(list: readonly T[]): readonly T[] | undefined {
  return list.length > 0 ? list : undefined;
}
