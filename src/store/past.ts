import { LRUCache } from 'lru-cache';
import { partsOfEntry, withIds } from '../context/attachment-ids.js';
import { itemText } from '../context/compaction.js';
import type { ConversationItem } from '../context/conversation.js';
import { attachmentsOf, sourceOf, visibleIn, type Sight } from '../context/visible.js';
import { withoutBytes, withParts, type Identified, type WithParts } from '../messages/attachments.js';
import type { Content, Message } from '../messages/values.js';
import type { LogEntry } from '../session/log/log-entry.js';
import { readRecord, readRecords, type LogSource } from './log-reader.js';
import { entryOf, type ReadEntry } from './losses.js';
import { Mender } from './mender.js';

/** A log without its texts and bytes. It is enough to say what may be seen, and which attachments there are. */
interface Outline {
  readonly entries: readonly ReadEntry[];
  readonly length: number;
  readonly digest?: string;
}

/** The entries that bear on what may be seen, and have no text to leave out. */
const MARKS = new Set(['taken', 'told', 'hidden', 'resumed', 'exchange', 'log_lost']);
const CACHED_ENTRIES = 200_000;

/** By nonce. Each is used only if the log still has its last digest, so a reset cannot make one stale. */
const outlines = new LRUCache<string, Outline>({
  maxSize: CACHED_ENTRIES,
  sizeCalculation: ({ entries }) => entries.length + 1,
});
const readings = new Map<string, Promise<unknown>>();

function blank(message: Message): Message {
  if (message.role === 'tool') return { ...message, content: '' };
  if ('parts' in message) return message;
  if ('text' in message) return { ...message, text: '' };
  const calls = message.turn.calls.map(({ id, name }) => ({ id, name, arguments: '' }));
  return { role: 'assistant', turn: { text: '', calls } };
}

/** Undefined for an entry that has no bearing on what may be seen. */
function outlineOf(whole: ReadEntry): ReadEntry | undefined {
  if (MARKS.has(whole.type)) return whole;
  const { offset, time } = whole;
  if (whole.type === 'note') return { ...whole, text: '' };
  // An approver's edit opens the text of the call's result, so places in that text count it.
  if (whole.type === 'decision') return whole.edited === undefined ? undefined : whole;
  if (whole.type === 'checked')
    return whole.of === undefined ? undefined : { ...whole, replacement: whole.replacement && ' ' };
  if (whole.type === 'turn') {
    const { turn } = blank({ role: 'assistant', turn: whole.turn }) as Extract<Message, { turn: unknown }>;
    return { offset, time, type: 'turn', stop: whole.stop, turn };
  }
  if (!['message', 'imported', 'result', 'late_result'].includes(whole.type)) return undefined;
  const entry = withIds(whole) as ReadEntry & Required<Pick<WithParts, 'message'>>;
  const parts = partsOfEntry(entry).flatMap((part): Content[] =>
    part.type === 'text' ? [] : [part.type === 'attachment' ? { ...part, data: undefined } : part],
  );
  return {
    ...withParts(entry, parts),
    ...(!('parts' in entry.message) && { message: blank(entry.message) }),
    state: undefined,
  } as ReadEntry;
}

/** Reads on from `known`, or from the start if the log is no longer the one that it outlines. */
async function readOutline(log: LogSource, known?: Outline, visit?: (entry: ReadEntry) => void): Promise<Outline> {
  const added: ReadEntry[] = [];
  let { length = 0, digest } = known ?? {};
  let isKnown = length === 0;
  for await (const record of readRecords(log, Math.max(0, length - 1))) {
    if (!isKnown) {
      isKnown = record.digest === digest;
      if (isKnown) continue;
      break;
    }
    const entry = await entryOf(record, log.segments);
    visit?.(entry);
    const outlined = outlineOf(entry);
    if (outlined) added.push(outlined);
    [length, digest] = [record.offset + 1, record.digest];
  }
  if (!isKnown) return readOutline(log, undefined, visit);
  const outline = known?.length === length ? known : { entries: [...(known?.entries ?? []), ...added], length, digest };
  // What is lost may come back, as when a segment is restored.
  if (!added.some(({ lost }) => lost)) outlines.set(log.nonce, outline);
  return outline;
}

/** A page with many images asks many times at once. Those take turns, so that only the first reads the whole log. */
function currentOutline(log: LogSource): Promise<Outline> {
  const read = (): Promise<Outline> => readOutline(log, outlines.get(log.nonce));
  const reading = (readings.get(log.nonce) ?? Promise.resolve()).then(read, read);
  readings.set(log.nonce, reading);
  return reading.finally(() => readings.get(log.nonce) === reading && readings.delete(log.nonce));
}

/** All the text of an entry that a search may match. */
function searchText(entry: LogEntry): string {
  if (entry.type === 'checked') return entry.replacement ?? '';
  if (entry.type === 'note') return entry.text;
  if (entry.type === 'turn') return itemText({ offset: 0, message: { role: 'assistant', turn: entry.turn } });
  if (!['message', 'imported', 'result', 'late_result'].includes(entry.type)) return '';
  return itemText(withoutBytes(withIds(entry) as ConversationItem));
}

/** The key under which a tool's `attachments` function carries what `recall` needs. Other tools have no use for it. */
export const RECALLING: unique symbol = Symbol.for('longloop.recalling');

export interface Recalling {
  readonly past: Past;
  /** The least of the loop's modes, so that a page of text is not itself cut. */
  readonly resultBytes: number;
}

/** A session's whole past, as far as it may be seen. Whatever shows more than the model's context goes through this. */
export class Past {
  readonly #log: LogSource;
  readonly #sight: Sight;

  constructor(log: LogSource, sight: Sight) {
    this.#log = log;
    this.#sight = sight;
  }

  /** Oldest first. One whose bytes are in the log itself comes without them: `withBytes` gets those. */
  async attachments(): Promise<Identified[]> {
    return [...attachmentsOf(this.#visible(await currentOutline(this.#log))).values()].map(({ part }) => part);
  }

  /** Gives an attachment with its `file` or its `data`, or undefined if none with this id may be seen. */
  async withBytes(id: string): Promise<Identified | undefined> {
    const outline = await currentOutline(this.#log);
    const found = attachmentsOf(this.#visible(outline)).get(id);
    if (!found || found.part.file || found.part.data !== undefined) return found?.part;
    const item = await this.#item(outline, found.offset);
    return item && attachmentsOf([item]).get(id)?.part;
  }

  /** Gives the whole of the message or the result that joined the conversation at this offset, if it may be seen. */
  async item(offset: number): Promise<ConversationItem | undefined> {
    return this.#item(await currentOutline(this.#log), offset);
  }

  /**
   * Reads the whole log, and gives the items that score above 0, the best first and of those the newest. It holds about
   * `most` entries at a time. `leavesOut` keeps an entry from being scored at all.
   */
  async search(
    score: (text: string) => number,
    most: number,
    leavesOut: (entry: LogEntry) => boolean,
  ): Promise<ConversationItem[]> {
    type Scored<T> = readonly [score: number, found: T];
    const best = <T extends { offset: number }>(all: Scored<T>[], count: number): Scored<T>[] =>
      all.sort(([a, one], [b, other]) => b - a || other.offset - one.offset).slice(0, count);
    // Some of the candidates may turn out to be hidden.
    const candidates = 3 * most;
    let found: Scored<ReadEntry>[] = [];
    const outline = await readOutline(this.#log, undefined, (entry) => {
      const points = leavesOut(entry) ? 0 : score(searchText(entry));
      if (points > 0 && found.push([points, entry]) > 2 * candidates) found = best(found, candidates);
    });
    const whole = best(found, candidates).map(([, entry]) => entry);
    const offsets = new Set(whole.map((entry) => (entry.type === 'checked' ? entry.of : entry.offset)));
    for (const entry of outline.entries) if (offsets.has(sourceOf(entry))) offsets.add(entry.offset);
    const items = this.#visible(outline, whole).filter(({ offset }) => offsets.has(offset));
    const scored = items.map((item): Scored<ConversationItem> => [score(itemText(withoutBytes(item))), item]);
    return best(scored, most).flatMap(([points, item]) => (points > 0 ? item : []));
  }

  async #item(outline: Outline, offset: number): Promise<ConversationItem | undefined> {
    const joining = outline.entries.find((entry) => entry.offset === offset);
    if (!joining || joining.lost) return undefined;
    const verdict = outline.entries.findLast((entry) => entry.type === 'checked' && entry.of === offset);
    const read = async (at: number): Promise<ReadEntry> => entryOf(await readRecord(this.#log, at), this.#log.segments);
    const whole = await Promise.all([sourceOf(joining), ...(verdict ? [verdict.offset] : [])].map(read));
    return this.#visible(outline, whole).find((item) => item.offset === offset);
  }

  /** The items of the outline. Those that `whole` has entries for have their texts and bytes. */
  #visible({ entries }: Outline, whole: readonly ReadEntry[] = []): ConversationItem[] {
    const read = new Map(whole.map((entry) => [entry.offset, entry]));
    const mender = new Mender(() => true);
    const mended = entries.flatMap((entry) => [...mender.add(read.get(entry.offset) ?? entry)]);
    const losses = new Map(entries.flatMap(({ lost }) => (lost ? [[lost.from, lost]] : [])));
    return visibleIn(mended, [...losses.values()], this.#sight);
  }
}
