import { isIdentified, partsIn, type Identified } from '../messages/attachments.js';
import type { Loss } from '../session/log/entries.js';
import type { LogEntry } from '../session/log/log-entry.js';
import { withIds } from './attachment-ids.js';
import { contextOf } from './context.js';
import type { ConversationItem } from './conversation.js';
import { uncheckedIn } from './unchecked.js';

export interface Sight {
  /** True if the loop checks messages or imports, so that one which no check has seen yet is not to be shown. */
  readonly hasChecks: boolean;
  /** True for people, who may see a message while it is still in the queue. */
  readonly seesQueue: boolean;
}

/** The offset of the entry that holds the content which `entry` brings into the conversation. */
export function sourceOf(entry: LogEntry): number {
  return entry.type === 'taken' ? entry.message.offset : entry.type === 'told' ? entry.result.offset : entry.offset;
}

/**
 * All that the model may see of a whole log, whatever a compaction has summarised. It is what `contextOf` leaves of it,
 * so nothing that was refused, replaced or hidden, less what no check has seen yet. A result counts as soon as it is
 * logged, since it was checked before that.
 */
export function visibleIn(entries: readonly LogEntry[], lost: readonly Loss[], sight: Sight): ConversationItem[] {
  const items = contextOf(entries.filter(({ type }) => type !== 'compaction'));
  const joined = new Set([
    ...items.map(({ offset }) => offset),
    ...entries.flatMap((entry) => (sourceOf(entry) === entry.offset ? [] : sourceOf(entry))),
  ]);
  const waiting = entries.flatMap((entry): ConversationItem[] => {
    if (joined.has(entry.offset)) return [];
    const isResult = entry.type === 'result' || entry.type === 'late_result';
    if (!isResult && !(entry.type === 'message' && sight.seesQueue && !sight.hasChecks)) return [];
    const { offset, message, ...others } = withIds(entry);
    return [{ offset, message, attachments: 'attachments' in others ? others.attachments : undefined }];
  });
  const unchecked = sight.hasChecks ? uncheckedIn(entries, lost) : undefined;
  return [...items.filter(({ offset }) => !unchecked?.has(offset)), ...waiting];
}

/** The attachments of these items by their ids, oldest first, each with the offset of its item. */
export function attachmentsOf(items: readonly ConversationItem[]): Map<string, { part: Identified; offset: number }> {
  return new Map(
    items.flatMap((item) =>
      partsIn(item)
        .filter(isIdentified)
        .flatMap((part) => (part.again ? [] : [[part.id, { part, offset: item.offset }] as const])),
    ),
  );
}
