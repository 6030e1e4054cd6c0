import type { LogRecord } from '../session/log/entries.js';
import { LongloopError } from '../session/errors.js';
import type { TailPage } from '../session/log/tail.js';
import { sealedLength, withSegment, type SegmentLink } from '../session/log/segment-links.js';
import type { SealedPart } from './log-writer.js';
import { entryOf, gapRecords, isGap, lostError, type ReadEntry } from './losses.js';
import { lostSegmentIn, type Segments } from './segments.js';
import { refuseNewerVersion } from './versions.js';

/** The log of one incarnation of a session. Its sealed part is in segments, and its tail is in the history of a run. */
export interface LogSource {
  readonly nonce: string;
  readonly segments: Segments;
  readTail(range: { from: number; to?: number }): Promise<TailPage>;
}

export function replacedError(): LongloopError {
  return new LongloopError(
    'log_lost',
    'The log was replaced while it was being read: a text was erased from it, its workflow was reset, or the session was deleted and its id used again. Read it afresh.',
  );
}

/**
 * Reads the records from `from` up to `to`, or up to where the log ended when the reading began. It holds a few
 * segments at a time. A `log_lost` record stands in for each one whose segment is lost, so no offset is skipped.
 */
export async function* readRecords(source: LogSource, from: number, to?: number): AsyncGenerator<LogRecord> {
  let next = from;
  let end = to ?? Infinity;
  function* unread(records: readonly LogRecord[]): Generator<LogRecord> {
    for (const record of records) {
      if (record.offset !== next || next >= end) continue;
      refuseNewerVersion('An entry of the log', record);
      next += 1;
      yield record;
    }
  }
  while (next < end) {
    const page = await source.readTail({ from: next, to: end === Infinity ? undefined : end });
    if (page.nonce !== source.nonce) throw replacedError();
    end = Math.min(end, page.length);
    for await (const records of sealedBetween(source.segments, page.sealed, next, end)) yield* unread(records);
    if (next < Math.min(end, sealedLength(page.sealed)))
      throw new LongloopError('log_lost', `No segment of the session's log holds the entry at offset ${next}.`);
    yield* unread(page.records);
  }
}

/** Reads and decodes the same range as `readRecords`. A body that is lost reads as a placeholder. */
export async function* readEntries(source: LogSource, from: number, to?: number): AsyncGenerator<ReadEntry> {
  for await (const record of readRecords(source, from, to)) yield await entryOf(record, source.segments);
}

/** Gives what `read` has before offset `end`, newest first. What is looked for is mostly near, so the reads start small. */
export async function* newestFirst<T>(
  read: (from: number, to: number) => AsyncIterable<T>,
  end: number,
): AsyncGenerator<T> {
  for (let to = end, size = 64; to > 0; to -= size, size = Math.min(2 * size, 1_024)) {
    const page: T[] = [];
    for await (const item of read(Math.max(0, to - size), to)) page.push(item);
    yield* page.reverse();
  }
}

export function readBackwards(source: LogSource, end: number): AsyncGenerator<LogRecord> {
  return newestFirst((from, to) => readRecords(source, from, to), end);
}

/** Reads one record. Rejects with `log_lost` if it is lost. */
export async function readRecord(source: LogSource, offset: number): Promise<LogRecord> {
  for await (const record of readRecords(source, offset, offset + 1)) {
    if (isGap(record)) throw lostError(record);
    return record;
  }
  throw new LongloopError('log_lost', `The session's log has no entry at offset ${offset}.`);
}

/**
 * Gives the records of each segment that has some from `from` up to `to`, in order. A link leads to its own segment and to
 * those since the link before it, so all the links that are needed are read at once, and each segment only once.
 */
async function* sealedBetween(
  segments: Segments,
  links: readonly SegmentLink[],
  from: number,
  to: number,
): AsyncGenerator<readonly LogRecord[]> {
  const reads = links.flatMap((link, index) => {
    const start = Math.max(from, links[index - 1]?.to ?? 0);
    if (start >= Math.min(to, link.to)) return [];
    const reading = segments.read(link.hash).catch(lostSegmentIn);
    // A failure is met in its turn, if the caller reads that far.
    reading.catch(() => undefined);
    return [{ link, start, reading }];
  });
  for (const { link, start, reading } of reads) {
    const found = await reading;
    const part =
      typeof found === 'string'
        ? { records: gapRecords({ from: link.from, to: link.to, segment: found }) }
        : parsePart(found);
    if (start < link.from)
      yield* sealedBetween(segments, 'earlier' in part ? part.earlier : await linksBefore(segments, link), start, to);
    if (link.from < to) yield part.records;
  }
}

export function parsePart(bytes: Buffer): SealedPart {
  const part = JSON.parse(bytes.toString()) as SealedPart;
  refuseNewerVersion('A segment', part);
  return part;
}

/** How a sealed part begins, which tells it from a piece of a large value. */
const PART_START = '{"v":1,"earlier":';

/**
 * Rebuilds the links that a lost segment held, since the older log is reached through them. It searches the session's
 * segments for the sealed part that ends nearest before the lost one. Whatever lies between the two is lost as well.
 */
async function linksBefore(segments: Segments, lost: SegmentLink): Promise<readonly SegmentLink[]> {
  let links: readonly SegmentLink[] = [];
  for await (const { hash, bytes } of segments.readAll()) {
    if (bytes.toString('utf8', 0, PART_START.length) !== PART_START) continue;
    const { earlier, records } = parsePart(bytes);
    const end = sealedLength(earlier) + records.length;
    if (end <= lost.from && end > sealedLength(links)) links = withSegment(earlier, hash, end);
    if (end === lost.from) return links;
  }
  return [...links, { ...lost, from: sealedLength(links), to: lost.from }];
}
