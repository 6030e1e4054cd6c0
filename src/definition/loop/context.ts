import { errorText } from '../../messages/text.js';
import { LongloopError, parseInput } from '../../session/errors.js';
import type { Definition } from './loop.js';
import { entriesOf, isToolSource, type SessionContext } from '../tools/tool-entry.js';

/**
 * Parses a session's context, or throws `invalid_input`. An absent context that the schema does not accept is read as
 * `{}`, so that defaults apply and the error names the missing fields.
 */
export function parseContext({ context: schema }: Definition, json: unknown): unknown {
  if (!schema) return json;
  try {
    if (json !== undefined && json !== null) return parseInput('context', schema, json);
    const absent = [json, undefined].map((value) => schema.safeParse(value)).find(({ success }) => success);
    return absent ? absent.data : parseInput('context', schema, {});
  } catch (error) {
    if (error instanceof LongloopError) throw error;
    throw new LongloopError('invalid_input', `Invalid context: its schema threw: ${errorText(error)}`);
  }
}

/** Gives a session's context as it was sent, before parsing. */
export type ReadContext = () => unknown;

/** Reads and parses a session's context, but only if one of the loop's tool sources needs it. */
export async function contextForSources(
  definition: Definition,
  read?: ReadContext,
): Promise<SessionContext | undefined> {
  if (!entriesOf(definition).some((entry) => isToolSource(entry) && entry.needsContext)) return undefined;
  const json = await read?.();
  return { key: JSON.stringify([definition.name, json]), value: parseContext(definition, json) };
}
