import type { Loss } from '../session/log/entries.js';
import type { LogEntry } from '../session/log/log-entry.js';

/**
 * Finds the messages, imports and briefings that have yet to be checked. A pass is not logged, but the checks go in order.
 * So a message has passed if a turn follows it, or a verdict on a later one, unless a loss between may hide its own.
 */
export function uncheckedIn<Entry extends LogEntry>(
  entries: readonly Entry[],
  lost: readonly Loss[],
): Map<number | undefined, Entry> {
  const unchecked = new Map<number | undefined, Entry>();
  for (const entry of entries) {
    if (entry.type === 'taken' || entry.type === 'imported' || (entry.type === 'note' && entry.kind === 'briefing'))
      unchecked.set(entry.offset, entry);
    if (entry.type === 'checked') unchecked.delete(entry.of);
    const reached = entry.type === 'turn' ? entry.offset : entry.type === 'checked' ? (entry.of ?? -1) : -1;
    for (const { offset, type } of unchecked.values()) {
      if (offset > reached) break;
      // Briefings are checked last, so only a turn shows that one has passed.
      if (type === 'note' && entry.type !== 'turn') continue;
      if (!lost.some(({ from }) => from > offset && from < entry.offset)) unchecked.delete(offset);
    }
  }
  return unchecked;
}
