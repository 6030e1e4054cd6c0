import { asAttachment, partsIn, withParts, type WithParts } from '../messages/attachments.js';
import type { Content } from '../messages/values.js';
import type { LogEntry } from '../session/log/log-entry.js';

// An attachment's id is its place in the log: the offset of its entry, and its number there. So it needs no storing, it
// holds in a fork and after an erasure, and what earlier releases logged has ids too.

export function attachmentId(offset: number, index: number): string {
  return `att_${offset}_${index}`;
}

export function offsetOfId(id: string): number {
  return Number(id.split('_')[1]);
}

/** The `message` of a `taken` entry is a position, in which `partsIn` finds nothing. */
export function partsOfEntry(entry: Pick<LogEntry, 'offset'>): readonly Content[] {
  return partsIn(entry as WithParts);
}

/** Gives an entry whose every image and file is an `attachment` with an id. One that came from another entry keeps its id. */
export function withIds<Entry extends Pick<LogEntry, 'offset'>>(entry: Entry): Entry {
  const parts = partsOfEntry(entry);
  if (parts.every(({ type }) => type === 'text')) return entry;
  const named = parts.map((given, index): Content => {
    const part = asAttachment(given);
    return part.type === 'attachment' ? { ...part, id: part.id ?? attachmentId(entry.offset, index) } : part;
  });
  return withParts(entry as Entry & WithParts, named);
}
