import { asSent } from '../../files/attachments.js';
import type { SessionFiles } from '../../files/temporal.js';
import { partsOfEntry } from '../../context/attachment-ids.js';
import { withParts, type WithParts } from '../../messages/attachments.js';
import type { Attachment, Content } from '../../messages/values.js';
import type { ImportedMessage } from '../../session/log/imports.js';
import { hasChecks } from '../../session/state/pin.js';
import { attachmentOf } from '../../store/attachments.js';
import type { ReadEntry } from '../../store/losses.js';
import { Past } from '../../store/past.js';
import { filesAt, type Address } from '../transport/address.js';
import type { Look } from './look.js';
import { itemsOf } from './transcript.js';

export function pastOf({ state: { pin }, log }: Look): Past {
  // Until a worker has pinned the loop, nobody knows whether it has checks.
  return new Past(log, { hasChecks: !pin || hasChecks(pin, 'message', 'result', 'answer'), seesQueue: true });
}

export async function readAttachments(address: Address, seen: Look): Promise<Attachment[]> {
  const [past, files] = [pastOf(seen), filesAt(address, seen.log.nonce)];
  return (await past.attachments()).map((part) => attachmentOf(part, past, files));
}

/** Gives entries with the bytes of their messages' attachments, and if `ofResults`, with those of their results' too. */
export async function* withBytes(
  entries: AsyncIterable<ReadEntry>,
  files: SessionFiles,
  ofResults: boolean,
): AsyncGenerator<ReadEntry> {
  for await (const entry of entries) {
    const isWanted = entry.type !== 'notified' && (ofResults || !('attachments' in entry));
    const given = isWanted ? partsOfEntry(entry) : [];
    const parts: Content[] = [];
    for (const part of given) parts.push(await asSent(part, files));
    yield parts.length > 0 ? withParts(entry as ReadEntry & WithParts, parts) : entry;
  }
}

/** The conversation of a log as an export has it: with the bytes of all attachments. */
export async function* exportOf(
  entries: AsyncIterable<ReadEntry>,
  files: SessionFiles,
  openResult?: string,
): AsyncGenerator<ImportedMessage> {
  for await (const { message, attachments } of itemsOf(withBytes(entries, files, true), openResult)) {
    const isResult = message.role === 'tool';
    yield isResult && attachments?.length ? { ...message, attachments } : message;
    // The outcome of a call in the background is a system message, which can have no parts.
    if (!isResult && attachments?.length) yield { role: 'user', parts: attachments };
  }
}
