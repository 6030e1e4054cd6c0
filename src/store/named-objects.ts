import type { ObjectRef } from '../files/objects.js';
import type { JsonObject } from '../messages/values.js';
import { storeOf, type LogRecord } from '../session/log/entries.js';
import type { Segments } from './segments.js';

/** The stored JSON of a message, a result or an event, as far as it has parts. */
export interface BodyJson {
  readonly parts?: readonly JsonObject[];
  readonly attachments?: readonly JsonObject[];
}

export function refIn(part: JsonObject): (ObjectRef & { readonly store: string }) | undefined {
  const { file, size } = part as { file?: Omit<ObjectRef, 'size'> & { store: string }; size: number };
  return file && { ...file, size };
}

/** The objects that an entry names, which a fork copies and a sweep spares. Rejects with `log_lost` if its body is lost. */
export async function objectsOf(record: LogRecord, segments: Segments): Promise<ObjectRef[]> {
  if (storeOf(record) === undefined || !('body' in record) || !record.body) return [];
  const { body } = record;
  const { parts = [], attachments = [] } = (
    'value' in body ? body.value : await segments.load(body.segments)
  ) as BodyJson;
  return [...parts, ...attachments].flatMap((part) => refIn(part) ?? []);
}
