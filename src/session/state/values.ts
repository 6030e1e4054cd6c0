import type { Json, JsonObject } from '../../messages/values.js';

// The loop's own state is called its values here, since `state` is what the rules know of the whole session.

/** The loop's own state as it is stored, and the digest of the entry that last changed it. */
export interface Values {
  readonly values?: JsonObject;
  readonly valuesAt?: string;
}

const REMOVED_KEY = 'longloop.removed';

/** In a change to the values, this stands for a key that was removed. Null cannot, since it may be a key's value. */
export const REMOVED: JsonObject = { [REMOVED_KEY]: true };

export function isRemoved(value: Json): boolean {
  return typeof value === 'object' && value !== null && REMOVED_KEY in value;
}

export function withChanges(values: JsonObject | undefined, changes: JsonObject): JsonObject {
  return Object.fromEntries(Object.entries({ ...values, ...changes }).filter(([, value]) => !isRemoved(value)));
}
