import { randomUUID } from 'node:crypto';
import { hasBytes, keep, storeIn } from '../../files/attachments.js';
import { findStore } from '../../files/temporal.js';
import { partsIn, withParts } from '../../messages/attachments.js';
import { errorText } from '../../messages/text.js';
import type { Content } from '../../messages/values.js';
import { append, apply } from '../../session/state/apply.js';
import { segmentsOf, storeOf, type LogRecord } from '../../session/log/entries.js';
import { LongloopError } from '../../session/errors.js';
import { forkEntries } from '../../session/rules/fork.js';
import { newNonce } from '../../session/frozen/ids.js';
import { exportedJson, importError, type ImportedMessage, type Sourced } from '../../session/log/imports.js';
import type { Expectation } from '../../session/protocol/inputs.js';
import { hasFactoryTools, settingsOfTool } from '../../session/state/settings.js';
import { initialState, type SessionState } from '../../session/state/state.js';
import { readEntries, readRecords } from '../../store/log-reader.js';
import { sealRecords } from '../../store/log-writer.js';
import { isGap, lostError } from '../../store/losses.js';
import { objectsOf } from '../../store/named-objects.js';
import { lostSegmentIn, refuseOversized, type Segments } from '../../store/segments.js';
import { describe, filesAt, segmentsAt, type Address } from '../../client/transport/address.js';
import { existsError, hasCode, startRefusal } from '../../client/transport/failures.js';
import { look } from '../../client/read/look.js';
import { applyFact } from '../../session/state/facts.js';
import { startSession, type Start } from '../../client/write/starting.js';
import { exportOf } from '../../client/read/attachments.js';
import { ForkedWorkspace } from './workspace.js';

const OPEN_AT_FORK = 'Outcome unknown: the session was forked before its result.';

/** Writes a new session's log to segments of its own, then starts the session on top of them. */
async function seed(
  target: Address,
  start: Start,
  records: (state: SessionState, segments: Segments) => AsyncIterable<LogRecord>,
): Promise<void> {
  if ((await describe(target)) && !(await startRefusal(target))) throw existsError(target);
  const state = initialState({ ...start.origin, nonce: newNonce(target.id, randomUUID()) });
  const segments = segmentsAt(target, state.origin.nonce);
  const sealed = await sealRecords(segments, [], records(state, segments));
  await startSession(target, start, { v: 2, state, sealed, tail: [] });
}

async function* imported(
  target: Address,
  state: SessionState,
  segments: Segments,
  messages: Iterable<ImportedMessage> | AsyncIterable<ImportedMessage>,
): AsyncGenerator<LogRecord> {
  for await (const message of messages) {
    const given = { message, attachments: message.attachments };
    const objects =
      partsIn(given).some(hasBytes) && (await filesAt(target, state.origin.nonce).forWriting(state.store));
    const parts: Content[] = [];
    for (const part of partsIn(given)) parts.push(objects ? (await keep(part, objects)).part : part);
    const kept = withParts(given, parts);
    const json = exportedJson({ ...kept.message, attachments: kept.attachments });
    const body = { ...(await segments.store(json, 'A message')), ...storeIn(parts) };
    yield append(state, { type: 'imported', body }, Date.now());
  }
}

export async function importInto(target: Address, start: Start, messages: readonly ImportedMessage[]): Promise<void> {
  // A file store takes the attachments, so a message's size is then known only once those are written.
  const mayShrink = !!(await findStore(target.endpoint.client, target.endpoint.files));
  messages.forEach((message, index) => {
    if (mayShrink && partsIn({ message, attachments: message.attachments }).some(hasBytes)) return;
    refuseOversized(JSON.stringify(exportedJson(message)), `Message ${index + 1}`);
  });
  await seed(target, start, (state, segments) => imported(target, state, segments, messages));
}

/** Starts a copy of a session, cut at `at`. The fork gets a copy of every byte, so it outlives its source. */
export async function forkInto(target: Address, source: Address, expect: Expectation, at?: number): Promise<void> {
  const { state: now, log, run } = await look(source, { expect });
  const { origin, length, pin, settings, values, valuesAt, mode: modeNow } = now;
  if (at !== undefined && at > length) {
    throw new LongloopError('invalid_input', `at: the log has ${length} entries, so a fork cannot keep ${at}.`);
  }
  const { loop, context, mode, runtime, labels } = origin;
  const start = { origin: { loop, context, mode, runtime, labels }, priority: run.priority };

  const workspace = new ForkedWorkspace(source, now, target, at);
  const files = filesAt(source, log.nonce);

  function* ending(state: SessionState, hadInstance: boolean): Generator<LogRecord> {
    for (const entry of forkEntries(state, source.id)) yield append(state, entry, Date.now());
    if (hadInstance) yield append(state, { type: 'instance_lost' }, Date.now());
    // Until its first exchange asks a worker, the fork goes by its source's settings, such as the defaults of the state.
    applyFact(state, { fact: 'settings', settings: settings && { ...settings, digest: undefined } }, Date.now());
  }
  async function* copied(state: SessionState, segments: Segments): AsyncGenerator<LogRecord> {
    let hadInstance = false;
    for await (const record of readRecords(log, 0, at ?? length)) {
      if (isGap(record)) throw lostError(record);
      await log.segments.copyTo(segments, segmentsOf(record));
      workspace.note(record);
      hadInstance ||=
        record.type === 'turn' && record.calls.some(({ name }) => settingsOfTool(settings, name).fromFactory);
      const store = storeOf(record);
      const refs = await objectsOf(record, log.segments).catch((error: unknown) => (lostSegmentIn(error), []));
      if (store !== undefined && refs.length > 0)
        await files.in(store).copyTo(filesAt(target, state.origin.nonce).in(store), refs);
      apply(state, record);
      yield record;
    }
    await workspace.copyTo(state);
    yield* ending(state, hadInstance);
  }
  // A log with a gap cannot be folded into a state, so its fork imports what remains of the conversation.
  async function* salvaged(state: SessionState, segments: Segments): AsyncGenerator<LogRecord> {
    yield* imported(target, state, segments, exportOf(readEntries(log, 0, at ?? length), files, OPEN_AT_FORK));
    // The entries that made the session's state may be lost, so the fork takes the state that its source has now.
    Object.assign(state, { values, valuesAt });
    if (pin) yield append(state, { type: 'pinned', pin, mode: modeNow }, Date.now());
    for (const entry of await workspace.salvage(state)) yield append(state, entry, Date.now());
    yield* ending(state, hasFactoryTools(settings));
  }
  await seed(target, start, copied).catch((error: unknown) => {
    if (!hasCode(error, 'log_lost')) throw error;
    return seed(target, start, salvaged);
  });
}

/** Reads JSON Lines, or one JSON array. Trimming also removes a byte order mark. */
export function storedMessages(text: string): Sourced[] {
  const parse = (where: string, json: string): unknown => {
    try {
      return JSON.parse(json);
    } catch (error) {
      throw importError(
        where,
        `it is not JSON (${errorText(error)}). Give one message a line, or one array, in UTF-8.`,
      );
    }
  };
  if (text.trimStart().startsWith('[')) {
    return (parse('the array', text.trim()) as unknown[]).map((json, index) => ({ where: `item ${index + 1}`, json }));
  }
  return text.split(/\r\n|\n|\r/).flatMap((line, index) => {
    const where = `line ${index + 1}`;
    return line.trim() === '' ? [] : [{ where, json: parse(where, line.trim()) }];
  });
}
