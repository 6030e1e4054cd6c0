import { messageToJson, turnReplayToJson } from '../messages/codecs.js';
import { toolResult } from '../messages/values.js';
import type { LogRecord, Loss, ResultBody, TurnBody } from '../session/log/entries.js';
import { LongloopError } from '../session/errors.js';
import { decodeRecord, type LogEntry } from '../session/log/log-entry.js';
import { lostSegmentIn, type Segments } from './segments.js';

/** An entry as a reader gets it. It has `lost` if it is a placeholder, or if its body is. A cache may hold it `abridged`. */
export type ReadEntry = LogEntry & { readonly lost?: Loss; readonly abridged?: true };

export const LOST_MESSAGE = '[This message is lost: the storage that held it is gone.]';
export const LOST_RESULT =
  '[The result of this call is lost: the storage that held it is gone. The call may have run.]';
const LOST_TURN = '[The rest of this turn is lost: the storage that held it is gone.]';

/** Makes the records that stand in for those of a lost segment, one for each offset. */
export function gapRecords(loss: Loss): LogRecord[] {
  return Array.from({ length: loss.to - loss.from }, (_, index) => {
    const offset = loss.from + index;
    return { v: 1, offset, digest: `lost-${offset}`, time: 0, type: 'log_lost', ...loss };
  });
}

/** True if an entry stands in for a lost one. A `log_lost` entry that the session logged comes after its range. */
export function isGap<T extends { type: string; offset: number }>(entry: T): entry is T & Loss & { type: 'log_lost' } {
  return entry.type === 'log_lost' && entry.offset < (entry as T & Loss).to;
}

export function lostError({ segment }: Loss): LongloopError {
  return new LongloopError('log_lost', `Part of the session's log is gone: the workflow ${segment} held it.`);
}

/** Decodes a record. If the segments that hold its body are lost, the entry has a placeholder for it. */
export async function entryOf(record: LogRecord, segments: Segments): Promise<ReadEntry> {
  const { offset, time } = record;
  if (isGap(record)) return gapEntry(offset, time, record);
  const entry = await decodeRecord(record, segments.load).catch(lostSegmentIn);
  if (typeof entry !== 'string') return entry;

  const lost = { from: offset, to: offset + 1, segment: entry };
  // Only the body of an imported message tells its role, so nothing of it is left.
  if (record.type === 'imported') return gapEntry(offset, time, lost);
  if (record.type === 'approval_requested' || record.type === 'decision')
    return { ...(await decodeRecord({ ...record, input: undefined }, segments.load)), lost };
  return { ...(await decodeRecord(record, () => Promise.resolve(placeholderBody(record)))), lost };
}

function gapEntry(offset: number, time: number, { from, to, segment }: Loss): ReadEntry {
  return { offset, time, type: 'log_lost', from, to, segment, lost: { from, to, segment } };
}

function placeholderBody(record: LogRecord): unknown {
  if (record.type === 'message') return messageToJson({ role: 'user', text: LOST_MESSAGE });
  if (record.type === 'notified') return messageToJson({ role: 'user', parts: [{ type: 'text', text: LOST_MESSAGE }] });
  if (record.type === 'checked') return LOST_MESSAGE;
  // The call's id was in the body. `Mender` restores it from the turn.
  if (record.type !== 'turn') return { message: messageToJson(toolResult('lost', LOST_RESULT)) } satisfies ResultBody;
  // The record of a large turn has the start of its text and of each call's arguments.
  const text = `${record.text}\n${LOST_TURN}`.trimStart();
  const calls = record.calls.map((call) => ({ ...call, arguments: isJson(call.arguments) ? call.arguments : '{}' }));
  return { text, calls, replay: turnReplayToJson({ text, calls }) } satisfies TurnBody;
}

function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}
