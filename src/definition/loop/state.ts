import { z } from 'zod';
import { canonicalJson } from '../../messages/digest.js';
import { errorText, issuesText, jsonBytes, wellFormedJson } from '../../messages/text.js';
import { isPlainObject, toJson } from '../../messages/to-json.js';
import type { JsonObject } from '../../messages/values.js';
import { LongloopError, parseInput } from '../../session/errors.js';
import { isRemoved, REMOVED, withChanges } from '../../session/state/values.js';
import { withoutAbsentNulls } from '../tools/absent-nulls.js';
import { quoted } from '../fields.js';
import { jsonSchemaOf, zodSchema } from '../schema.js';

const STATE_BYTES = 64 * 1024;

/** The state as a tool sees it unless its options are annotated. A tool is defined before the loop that has the schema. */
// eslint-disable-next-line @typescript-eslint/no-explicit-any -- with `unknown`, no field could be used without a cast
export type UntypedState = Record<string, any>;

export interface StateAccess<State = UntypedState> {
  /** A copy of the session's state from when the call started. Changing the copy changes nothing: use `setState`. */
  readonly state: State;
  /**
   * Replaces the top-level keys that it is given; `undefined` removes one. The change is stored with the call's result
   * or wait, and is dropped if the call throws. It throws unless the tool has `writesState` and the new state is valid.
   */
  readonly setState: (changes: Partial<State>) => void;
}

/** The state as one attempt at a call reads and changes it. */
export interface StateDraft extends StateAccess {
  /** Gives the keys whose values now differ from the stored ones, if any do. A removed key is `REMOVED`. */
  readonly changes: () => JsonObject | undefined;
}

export interface StateSchema {
  readonly schema: z.ZodType;
  readonly jsonSchema: JsonObject;
}

export const stateSchema = zodSchema.transform((schema, context): StateSchema => {
  try {
    const jsonSchema = jsonSchemaOf(schema, { unrepresentable: 'any' });
    const { error } = schema.safeParse({});
    if (jsonSchema.type !== 'object') context.addIssue('expected an object schema, such as z.object({})');
    else if (error) context.addIssue(`a session starts with {}, so give each field a default (${issuesText(error)})`);
    return Object.freeze({ schema, jsonSchema });
  } catch (error) {
    context.addIssue(`must be synchronous and must not throw (${errorText(error)})`);
    return z.NEVER;
  }
});

function invalidState(reason: string): LongloopError {
  return new LongloopError('invalid_input', `Invalid state: ${reason}`);
}

/** Gives a fresh copy of the stored state, with its defaults. Throws `invalid_input`, naming each bad field. */
export function parseState(described: StateSchema | undefined, stored: unknown): UntypedState {
  const copy = structuredClone(stored ?? {});
  if (!described) return copy;
  try {
    return parseInput('state', described.schema, withoutAbsentNulls(copy, described.jsonSchema)) as UntypedState;
  } catch (error) {
    throw error instanceof LongloopError ? error : invalidState(`its schema threw: ${errorText(error)}`);
  }
}

function changesAsJson({ jsonSchema }: StateSchema, changes: unknown): JsonObject {
  if (!isPlainObject(changes)) throw invalidState('setState takes an object with the keys to replace.');
  const entries = Object.entries(changes);
  const isDeclared = (key: string): boolean =>
    Boolean(jsonSchema.additionalProperties) || Object.hasOwn((jsonSchema.properties ?? {}) as JsonObject, key);
  const unknown = entries.filter(([key, value]) => value !== undefined && !isDeclared(key)).map(([key]) => key);
  if (unknown.length > 0) throw invalidState(`the loop's state schema has no field ${quoted(unknown)}.`);
  const methods = entries.filter(([, value]) => typeof value === 'function').map(([key]) => key);
  if (methods.length > 0) throw invalidState(`${quoted(methods)} must be JSON, not a function.`);
  try {
    return wellFormedJson(
      toJson(new Map(entries.map(([key, value]) => [key, value === undefined ? REMOVED : value]))) as JsonObject,
    );
  } catch (error) {
    throw invalidState(errorText(error));
  }
}

/** Throws `invalid_input` if the schema refuses the stored state. */
export function draftState(described: StateSchema | undefined, stored: JsonObject, writesState: boolean): StateDraft {
  let written: JsonObject = {};
  return {
    state: parseState(described, stored),
    setState(changes) {
      if (!described || !writesState) throw invalidState('only a tool that has writesState: true may call setState.');
      const added = changesAsJson(described, changes);
      const next = withChanges(stored, { ...written, ...added });
      const bytes = jsonBytes(next);
      if (bytes > STATE_BYTES) {
        const keys = quoted(Object.keys(added));
        throw invalidState(`with ${keys} it would be ${bytes} bytes, and the limit is 64 KB. Keep the rest elsewhere.`);
      }
      parseState(described, next);
      written = { ...written, ...added };
    },
    changes() {
      const changed = Object.entries(written).filter(([key, value]) =>
        Object.hasOwn(stored, key) ? canonicalJson(stored[key]) !== canonicalJson(value) : !isRemoved(value),
      );
      return changed.length > 0 ? Object.fromEntries(changed) : undefined;
    },
  };
}
