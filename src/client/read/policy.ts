import type { LogRecord } from '../../session/log/entries.js';
import { LongloopError } from '../../session/errors.js';
import type { Pin } from '../../session/state/pin.js';
import { readable, textChanges, textDigests, textKey } from '../../session/log/policy-texts.js';
import type { TextChange, Texts } from '../../session/log/policy-texts.js';
import type { Head } from '../../session/protocol/queries.js';
import type { Status } from '../../session/views/status.js';
import { readBackwards, readRecords, type LogSource } from '../../store/log-reader.js';
import { isGap, lostError } from '../../store/losses.js';
import type { Address } from '../transport/address.js';
import { logAt, query, queryHead } from './queries.js';

/** A loop's texts by their fields of drift, such as `system` or `tools.refund.input`. Null means not recorded. */
export type Policy = Readonly<Record<string, string | null>>;

async function recordAt(log: LogSource, offset: number): Promise<LogRecord | undefined> {
  for await (const record of readRecords(log, offset, offset + 1)) return record;
  return undefined;
}

/** Reads the entries that hold these texts, and no others. A text that was not recorded, or is lost, is absent. */
export async function loggedTexts(address: Address, head: Head, digests: Iterable<string | null>): Promise<Texts> {
  const log = logAt(address, head.origin.nonce);
  const offsets = new Set([...digests].flatMap((digest) => head.textIndex?.[textKey(digest ?? '')] ?? []));
  const texts = {};
  for (const offset of offsets) {
    const record = await recordAt(log, offset);
    if (record && 'texts' in record) Object.assign(texts, record.texts);
  }
  return texts;
}

function refusePastEnd({ length }: Head, at: number | undefined): void {
  if (at === undefined || at < length) return;
  throw new LongloopError('invalid_input', `at: the log has ${length} entries, so it has none at offset ${at}.`);
}

/** Gives the texts that the entry at `at` changes, or else those of the drift that blocks the session or its delegate. */
export async function readTextChanges(address: Address, head: Head, at?: number): Promise<TextChange[]> {
  refusePastEnd(head, at);
  if (at === undefined && head.blockedSince === undefined) {
    const delegate = (await query<Status>(address, 'status', [])).drift?.delegate;
    if (delegate === undefined) return [];
    const below = { ...address, id: delegate };
    return readTextChanges(below, await queryHead(below));
  }
  const offset = at ?? head.editsAt;
  const record = offset === undefined ? undefined : await recordAt(logAt(address, head.origin.nonce), offset);
  const edits = (record && 'edits' in record && record.edits) || [];
  const digests = edits.flatMap(({ was, now }) => [was, now]);
  return textChanges(edits, await loggedTexts(address, head, digests));
}

/** The entries before the first pin count as being under it, since that pin is what answered them. */
async function pinAt(address: Address, head: Head, at: number): Promise<Pin | undefined> {
  if (head.left.length === 0) return head.pin;
  const log = logAt(address, head.origin.nonce);
  for await (const record of readBackwards(log, at + 1)) {
    if ('pin' in record) return record.pin;
    if (isGap(record)) throw lostError(record);
  }
  for await (const record of readRecords(log, at)) if ('pin' in record) return record.pin;
  return undefined;
}

/** Gives the texts that the session was pinned to at offset `at`, or is now. */
export async function readPolicy(address: Address, head: Head, at?: number): Promise<Policy> {
  refusePastEnd(head, at);
  const pin = at === undefined ? head.pin : await pinAt(address, head, at);
  const digests = pin ? textDigests(pin) : new Map<string, string>();
  const texts = await loggedTexts(address, head, digests.values());
  return Object.fromEntries(
    Array.from(digests, ([field, digest]) => [
      field,
      texts[digest] === undefined ? null : readable(field, texts[digest]),
    ]),
  );
}
