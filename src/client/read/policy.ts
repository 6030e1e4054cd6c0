import type { LogRecord } from '../../session/log/entries.js';
import { LongloopError } from '../../session/errors.js';
import type { Pin } from '../../session/state/pin.js';
import { readable, textChanges, textDigests, textKey } from '../../session/log/policy-texts.js';
import type { TextChange, Texts } from '../../session/log/policy-texts.js';
import { driftOf } from '../../session/views/status.js';
import { readBackwards, readRecords, type LogSource } from '../../store/log-reader.js';
import { isGap, lostError } from '../../store/losses.js';
import type { Address } from '../transport/address.js';
import { look, type Look } from './look.js';

/** A loop's texts by their fields of drift, such as `system` or `tools.refund.input`. Null means not recorded. */
export type Policy = Readonly<Record<string, string | null>>;

async function recordAt(log: LogSource, offset: number): Promise<LogRecord | undefined> {
  for await (const record of readRecords(log, offset, offset + 1)) return record;
  return undefined;
}

/** Reads the entries that hold these texts, and no others. A text that was not recorded, or is lost, is absent. */
export async function loggedTexts({ state, log }: Look, digests: Iterable<string | null>): Promise<Texts> {
  const wanted = [...digests].filter((digest) => digest !== null);
  const byKey = new Map<string, string>();
  for (const offset of new Set(wanted.flatMap((digest) => state.textIndex?.[textKey(digest)] ?? []))) {
    const record = await recordAt(log, offset);
    const texts = record && 'texts' in record ? record.texts : undefined;
    for (const [digest, text] of Object.entries(texts ?? {})) byKey.set(textKey(digest), text);
  }
  return Object.fromEntries(
    wanted.flatMap((digest) => {
      const text = byKey.get(textKey(digest));
      return text === undefined ? [] : [[digest, text]];
    }),
  );
}

function refusePastEnd({ state: { length } }: Look, at: number | undefined): void {
  if (at === undefined || at < length) return;
  throw new LongloopError('invalid_input', `at: the log has ${length} entries, so it has none at offset ${at}.`);
}

/** Gives the texts that the entry at `at` changes, or else those of the drift that blocks the session or its delegate. */
export async function readTextChanges(address: Address, seen: Look, at?: number): Promise<TextChange[]> {
  refusePastEnd(seen, at);
  const delegate = at === undefined ? driftOf(seen.state)?.delegate : undefined;
  if (delegate !== undefined) return readTextChanges(address, await look({ ...address, id: delegate }));
  const offset = at ?? seen.state.blocked?.editsAt;
  const record = offset === undefined ? undefined : await recordAt(seen.log, offset);
  const edits = (record && 'edits' in record && record.edits) || [];
  const digests = edits.flatMap(({ was, now }) => [was, now]);
  return textChanges(edits, await loggedTexts(seen, digests));
}

/** The entries before the first pin count as being under it, since that pin is what answered them. */
async function pinAt({ state, log }: Look, at: number): Promise<Pin | undefined> {
  if (state.left.length === 0) return state.pin;
  for await (const record of readBackwards(log, at + 1)) {
    if ('pin' in record) return record.pin;
    if (isGap(record)) throw lostError(record);
  }
  for await (const record of readRecords(log, at)) if ('pin' in record) return record.pin;
  return undefined;
}

/** Gives the texts that the session was pinned to at offset `at`, or is now. */
export async function readPolicy(seen: Look, at?: number): Promise<Policy> {
  refusePastEnd(seen, at);
  const pin = at === undefined ? seen.state.pin : await pinAt(seen, at);
  const digests = pin ? textDigests(pin) : new Map<string, string>();
  const texts = await loggedTexts(seen, digests.values());
  return Object.fromEntries(
    Array.from(digests, ([field, digest]) => [
      field,
      texts[digest] === undefined ? null : readable(field, texts[digest]),
    ]),
  );
}
