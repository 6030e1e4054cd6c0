import { jsonBytes } from '../messages/text.js';
import type { LogRecord } from '../session/log/entries.js';
import { withSegment, type SegmentLink } from '../session/log/segment-links.js';
import { SEGMENT_BYTES } from '../session/log/sizes.js';
import type { Segments } from './segments.js';

/** The JSON in a segment of a log. */
export interface SealedPart {
  readonly v: 1;
  /** The log's links before this segment was added. */
  readonly earlier: readonly SegmentLink[];
  readonly records: readonly LogRecord[];
}

/** Seals consecutive records onto the end of a log, and gives its new links. Sealing them again writes nothing new. */
export async function sealRecords(
  segments: Segments,
  links: readonly SegmentLink[],
  records: AsyncIterable<LogRecord>,
): Promise<readonly SegmentLink[]> {
  let batch: LogRecord[] = [];
  let bytes = 0;
  const flush = async (): Promise<void> => {
    const last = batch.at(-1);
    if (!last) return;
    const part: SealedPart = { v: 1, earlier: links, records: batch };
    links = withSegment(links, await segments.write(Buffer.from(JSON.stringify(part))), last.offset + 1);
    batch = [];
    bytes = 0;
  };
  for await (const record of records) {
    const size = jsonBytes(record);
    if (bytes + size > SEGMENT_BYTES) await flush();
    batch.push(record);
    bytes += size;
  }
  await flush();
  return links;
}
