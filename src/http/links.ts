import { partsOfEntry, withIds } from '../context/attachment-ids.js';
import { nameOf, withParts, type WithParts } from '../messages/attachments.js';
import type { Content } from '../messages/values.js';
import type { LogEntry } from '../session/log/log-entry.js';

/** Gives an entry in which a link stands for each attachment. `links` is the path before an attachment's id. */
export function linked<Entry extends LogEntry>(entry: Entry, links: string): Entry {
  const named = withIds(entry);
  if (named === entry) return entry;
  const parts = partsOfEntry(named).map((part): Content => {
    if (part.type !== 'attachment') return part;
    const { type, id = '', mimeType, size } = part;
    return { type, id, name: nameOf(part), mimeType, size, url: links + id };
  });
  return withParts(named as Entry & WithParts, parts);
}
